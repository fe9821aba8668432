"""A whole `Site` from traffic. It needs no labels, and uses those that there are."""

import math
from collections.abc import Collection

import numpy as np
from jaxtyping import Float

from beamsight.calibration import gnss
from beamsight.calibration.assumed import CAR_ANTENNA_M
from beamsight.calibration.beam_map import fit_beam_map
from beamsight.calibration.blockage import fit_blockage
from beamsight.calibration.by_beams import places_by_beams
from beamsight.calibration.codebook import fit_codebook
from beamsight.calibration.csi import fit_radio
from beamsight.calibration.road import fit_road
from beamsight.calibration.scene import fit_detectors
from beamsight.geometry.geodesy import MAX_RANGE_M
from beamsight.methods.kalman import Kalman
from beamsight.methods.kalman_settings import KalmanSettings
from beamsight.methods.radius import conditions, radius_factors
from beamsight.methods.replay import replay
from beamsight.perception.camera.finder import BoxFinder
from beamsight.recording.labels import Labelled
from beamsight.recording.recording import Recording
from beamsight.tracking.directions import directions
from beamsight.tracking.site import ANCHORS, Site

RADIUS_ROWS = 4000
LEAST_TRACKED_SHARE = 0.3
"""Of the rows. With fewer on a track, GNSS stays the reference."""


def fit_site(
    training: Labelled,
    validation: Labelled | None,
    sensors: Collection[str],
    settings: KalmanSettings,
    finder: BoxFinder | None = None,
) -> Site:
    """Each part rests on those before it: the scene sensors' poses on the labels or on GNSS, the
    vehicles' positions on the scene, and the road, the beams and the CSI on those positions."""
    recording = training.labels
    labels_m = None if recording.position_m is None else recording.position_m[:, :2]
    is_exact = labels_m is not None and recording.position_reference != "gnss"
    references_m = _plausible(recording.gnss_m if labels_m is None else labels_m)
    site = Site(
        gnss=gnss.assumed_errors(recording, settings.gnss_error95_m, is_checked=False),
        usual_step_s=recording.usual_step_s,
        **fit_detectors(recording, sensors, references_m, finder),
    )
    has_beams = recording.best_beam is not None and recording.num_beams > 1
    direction = directions(recording)[0] if has_beams else None
    if is_exact and references_m is not None:
        site = site.changed(gnss=gnss.fit_errors(recording, references_m, settings.gnss_error95_m))
    elif site.detectors and "gnss" in sensors:
        checked = site.changed(gnss=gnss.assumed_errors(recording, settings.gnss_error95_m, True))
        if (tracked_m := _places_on_tracks(recording, checked)) is not None:
            site, references_m = checked, tracked_m
    elif site.detectors and references_m is None and direction is not None:
        references_m = places_by_beams(recording, site, direction)

    site = site.changed(**_heights(recording, site))
    if references_m is not None:
        site = site.changed(road=fit_road(recording, references_m))
    if direction is not None:
        site = site.changed(codebook=fit_codebook(recording))
    if direction is not None and references_m is not None:
        site = site.changed(
            beam_map=fit_beam_map(recording, references_m, direction, site.is_located)
        )
    if "csi" in sensors:
        site = site.changed(
            csi=fit_radio(recording, _in_3d(recording, references_m, site), is_exact)
        )
    if training.blocked_within is not None:
        signs = replay(Kalman(site, with_details=True), training.recording, sensors).details[
            "signs"
        ]
        site = site.changed(blockage_weights=fit_blockage(signs, training.blocked_within))
    if validation is not None and site.has_position_labels(validation.labels):
        site = site.changed(radius_factors=_radius_factors(site, training, validation, sensors))
    return site


def _plausible(places_m: Float[np.ndarray, "row 2"] | None) -> Float[np.ndarray, "row 2"] | None:
    if places_m is None or not (is_near := np.hypot(*places_m.T) < MAX_RANGE_M).any():
        return None
    return np.where(is_near[:, None], places_m, np.nan)


def _places_on_tracks(recording: Recording, site: Site) -> Float[np.ndarray, "row 2"] | None:
    found = replay(Kalman(site, with_details=True), recording, {"gnss", *site.detectors})
    is_tracked = found.details["anchor"] == ANCHORS.index("track")
    if found.position_m is None or is_tracked.mean() < LEAST_TRACKED_SHARE:
        return None
    return np.where(is_tracked[:, None], found.position_m[:, :2], np.nan)


def _heights(recording: Recording, site: Site) -> dict[str, float | bool | None]:
    """Fields of `Site`."""
    layout, road_up_m = recording.csi_layout, site.road_up_m
    stated_m = (recording.site or {}).get("array_height_m") or (layout and layout.array_height_m)
    road_up_m = -stated_m if stated_m and road_up_m is None else road_up_m
    if recording.position_m is not None and np.isfinite(recording.position_m[:, 2]).any():
        up_m = float(np.nanmedian(recording.position_m[:, 2]))
        road_up_m = up_m - CAR_ANTENNA_M if road_up_m is None else road_up_m
        return {"road_up_m": road_up_m, "antenna_up_m": up_m, "gives_height": True}
    return {"road_up_m": road_up_m, "antenna_up_m": road_up_m and road_up_m + CAR_ANTENNA_M}


def _in_3d(
    recording: Recording, references_m: Float[np.ndarray, "row 2"] | None, site: Site
) -> Float[np.ndarray, "row 3"] | None:
    if references_m is None or not site.is_located:
        return None
    up_m = np.full(len(recording), site.antenna_up_m or 0.0)
    if recording.position_m is not None:
        np.copyto(up_m, recording.position_m[:, 2], where=np.isfinite(recording.position_m[:, 2]))
    return np.column_stack([references_m, up_m])


def _radius_factors(
    site: Site, training: Labelled, validation: Labelled, sensors: Collection[str]
) -> tuple[float, ...]:
    """A few validation drives may be lucky or unlucky. The site has too few parameters to have
    learnt its training drives by heart, so some of those make up the number."""
    recording, ratios, anchors, tracks = training.recording, [], [], []
    drives = np.unique(recording.drive)
    every = math.ceil(len(recording) / max(RADIUS_ROWS - len(validation.recording), 1))
    some = np.isin(recording.drive, drives[every - 1 :: every])
    parts = [
        (validation.recording, validation.labels),
        (recording.select(some), training.labels.select(some)),
    ]
    for number, (inputs, labels) in enumerate(part for part in parts if len(part[0])):
        for each in conditions(inputs, sensors):
            found = replay(Kalman(site, with_details=True), inputs, each)
            if found.position_m is not None and labels.position_m is not None:
                ratios.append(
                    np.hypot(*(found.position_m - labels.position_m)[:, :2].T) / found.radius95_m
                )
                anchors.append(found.details["anchor"])
                tracks.append(2 * inputs.track_of_row + number)
    if not anchors:
        return site.radius_factors
    return radius_factors(*map(np.concatenate, (ratios, anchors, tracks)))
