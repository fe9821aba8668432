"""The site of a `kalman` or `fusion` model, with its camera detector and notes."""

from typing import NamedTuple

from beamsight.calibration.site import fit_site
from beamsight.methods.kalman_settings import KalmanSettings
from beamsight.recording.frame import SCENE_SENSORS
from beamsight.recording.labels import Labelled
from beamsight.support.errors import BeamsightError
from beamsight.tracking.site import Site
from beamsight.training.camera.fit import fit_to_recording


class FittedSite(NamedTuple):
    site: Site
    sensors: tuple[str, ...]
    """Those that could be calibrated."""
    tasks: tuple[str, ...]
    """Those that have labels, from which a network could learn to correct the filters."""
    notes: tuple[str, ...]


def fitted_site(
    training: Labelled,
    validation: Labelled,
    sensors: tuple[str, ...],
    settings: KalmanSettings,
    seed: int,
) -> FittedSite:
    recording, finder, notes = training.recording, None, []
    if "camera" in sensors:
        camera = fit_to_recording(recording, settings.camera, seed)
        finder, notes = camera.finder, [camera.note] if camera.note else []
    site = fit_site(training, validation, sensors, settings, finder)
    lost = [name for name in sensors if name in SCENE_SENSORS and name not in site.detectors]
    cause = f"the traffic does not show the pose of {' or '.join(lost)}; give it in the site"
    if len(lost) == len(sensors):
        raise BeamsightError(f"{recording.name}: {cause}")
    notes += [f"Left out: {cause}."] * bool(lost)
    if not site.is_located:
        notes.append("Nothing ties the scene to the RSU, so the model gives no positions.")

    used = tuple(name for name in sensors if name not in lost)
    # GNSS that is the only reference can be learnt only from other sensors; and beams and blockage
    # only from earlier CSI, which links that stand alone do not have.
    can_place = recording.position_reference != "gnss" or used != ("gnss",)
    has_grounds = used != ("csi",) or bool((recording.previous_row >= 0).any())
    tasks = {
        "position": site.is_located and site.has_position_labels(training.labels) and can_place,
        "beam": site.codebook is not None and has_grounds,
        "blockage": site.blockage_weights is not None and has_grounds,
    }
    if not has_grounds:
        site = site.changed(codebook=None, beam_map=None, blockage_weights=None)
    if not any(tasks.values()) and not (
        (site.is_located and len(site.road.mean)) or site.detectors
    ):
        cause = "; its blockage labels are all of one class" * bool(training.one_class)
        raise BeamsightError(
            f"{recording.name}: has no beams, blockage or positions to learn{cause}"
        )
    return FittedSite(site, used, tuple(name for name, can in tasks.items() if can), tuple(notes))
