"""How well a radio's CSI places vehicles, from links whose position is known."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float

from beamsight.calibration.assumed import assumed_radio
from beamsight.calibration.statistics import deviation, frame_noise
from beamsight.recording.recording import Recording
from beamsight.sensors.csi import CsiFrontEnd
from beamsight.sensors.observations import in_batches, observe_rows
from beamsight.tracking.rays import by_strength
from beamsight.tracking.site import CsiRadio

MOST_ROWS, ROWS_AT_ONCE, FEWEST_ROWS, FEWEST_TRACKS = 4000, 256, 20, 3
LEAST_AZIMUTH_RAD, LEAST_RANGE_M, LEAST_LEVEL_DB = 0.001, 0.03, 3.0
SHARED_CLOCK_M = 0.5
"""Ranges that stray less than this are taken to come from a shared clock."""
LOST_RANGE_SHARE = 0.15
"""Of the wrap: ranges that change by more from frame to frame are noise."""
UNKNOWN_CLOCK_M = 10.0
SINGLE_PATH_GAIN = 0.7
"""One path is fitted, and not several, if that leaves at most this share of the bearing's error."""


def fit_radio(
    training: Recording, references_m: Float[np.ndarray, "row 3"] | None, is_exact: bool
) -> CsiRadio:
    """Unless the references are `is_exact`, their own slow errors are kept out of the noise."""
    assert training.csi_layout is not None
    layout = training.csi_layout
    front_end = CsiFrontEnd.fit(replace(training, position_m=references_m))
    radio = assumed_radio(layout).changed(front_end=front_end)
    if references_m is None:
        return radio
    rows = np.concatenate(training.tracks[:: -(-len(training) // MOST_ROWS)])[: 2 * MOST_ROWS]
    true_m, left = np.linalg.norm(references_m, axis=1), layout.array.world_from_panel[:, 1]
    rows = rows[true_m[rows] > 0]
    true_m[~(true_m > 0)] = np.nan

    def missed_rad(paths: np.ndarray) -> np.ndarray:
        sines = (paths[:, 2:5] @ left, references_m @ left / true_m)
        return np.subtract(*np.arcsin(np.clip(sines, -1, 1)))

    front_ends = [front_end, front_end.changed(most_paths=1)]
    several, single = _strongest_paths(training, rows, front_ends)
    is_split = deviation(missed_rad(single)) < SINGLE_PATH_GAIN * deviation(missed_rad(several))
    radio, paths = (
        (radio.changed(front_end=front_ends[1]), single) if is_split else (radio, several)
    )
    if np.isfinite(paths[:, 1]).sum() < FEWEST_ROWS:
        return radio

    def noise(missed: np.ndarray, least: float) -> float:
        lasting = deviation(missed)
        return max(lasting if is_exact else 2 * frame_noise(training, missed, lasting), least)

    level_db = paths[:, 1] + 20 * np.log10(true_m)
    direct_db = float(np.nanquantile(level_db, 0.6))  # Blocked links lie below.
    radio = radio.changed(
        azimuth_rad=noise(missed_rad(paths), LEAST_AZIMUTH_RAD),
        direct_level_db=direct_db,
        level_db=max(deviation((level_db - direct_db)[level_db > direct_db]), LEAST_LEVEL_DB),
    )
    # A band that cannot tell the vehicle's range from the array's own gives the reflections' mean.
    if radio.range_m is None or layout.range_resolution_m > 2 * np.nanmax(true_m):
        return radio.changed(range_m=None)

    def wrapped_m(range_m: np.ndarray) -> np.ndarray:
        return (range_m + layout.wrap_m / 2) % layout.wrap_m - layout.wrap_m / 2

    missed_m = paths[:, 5] - true_m
    mean_m = np.angle(np.nanmean(np.exp(2j * np.pi * missed_m / layout.wrap_m)))
    missed_m = wrapped_m(missed_m - (mean_m := mean_m * layout.wrap_m / (2 * np.pi)))
    missed_m -= (middle_m := np.nanmedian(missed_m))
    spread_m = deviation(missed_m)
    jitter_m = deviation(wrapped_m(missed_m - training.previous(missed_m)) / np.sqrt(2), spread_m)
    if jitter_m > LOST_RANGE_SHARE * layout.wrap_m:
        return radio.changed(range_m=None)
    num_tracks = len(np.unique(training.track_of_row[np.isfinite(missed_m)]))
    clock_m = np.sqrt(max(spread_m**2 - jitter_m**2, 0))
    if num_tracks < FEWEST_TRACKS and abs(mean_m + middle_m) > SHARED_CLOCK_M:
        clock_m = UNKNOWN_CLOCK_M  # So few cannot tell a fixed delay from each one's own.
    is_shared = clock_m < SHARED_CLOCK_M
    return radio.changed(
        range_m=max(spread_m if is_shared else 2 * jitter_m, LEAST_RANGE_M),
        range_offset_m=float(mean_m + middle_m),
        clock_m=0.0 if is_shared else float(clock_m),
    )


def _strongest_paths(
    training: Recording, rows: np.ndarray, front_ends: list[CsiFrontEnd]
) -> Float[np.ndarray, "front_end row 7"]:
    """As `by_strength` gives them; NaN for the other rows, and where there is no signal."""
    paths = np.full((len(front_ends), len(training), 7), np.nan)
    for some in in_batches(rows, training, ROWS_AT_ONCE):
        seen = observe_rows(training, some, {"csi"})
        paths[:, some] = [by_strength(each.features(seen))[:, 0] for each in front_ends]
    return np.where(np.isnan(paths[..., 1:2]), np.nan, paths)
