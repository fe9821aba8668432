"""A radar's calibration: what the site states, and the rest from the connected vehicles."""

import numpy as np
from jaxtyping import Float

from beamsight.calibration.rigid import TOLERANCE_M, PlanarPose, fit_pose
from beamsight.perception import radar_cube
from beamsight.perception.detections import Detections
from beamsight.perception.radar import RadarDetector
from beamsight.recording.recording import NOMINAL_STEP_S, Recording, group_rows
from beamsight.recording.survey import Fmcw, Survey
from beamsight.sensors.front_end import sampled
from beamsight.support.errors import BeamsightError

POSE_FRAMES, TRANSMITTER_FRAMES = 300, 24
ECHO_HEIGHT_M = 0.8
"""Above the road: half way up a car."""
MOST_TRANSMITTERS = 4
LEAST_COHERENCE_GAIN = 0.005
LASTING_SHARE = 0.35
"""Of the references' error, which stays in the pose since GNSS errs alike for many vehicles."""
SPEED_ROWS = 5
"""A vehicle's speed is measured from this many rows before to as many after."""
LEAST_SPEED_MPS, LEAST_SPEEDS = 2.0, 8
RANGE_SETTINGS = {"slope_hz_per_s", "sample_rate_hz"}
SPEED_SETTINGS = {"carrier_hz", "chirp_period_s"}

type _Measurements = dict[int, radar_cube.Echoes | np.ndarray]
"""By row: a cube's echoes, or a list of detections."""


def fit_radar(
    training: Recording, references_m: Float[np.ndarray, "row 2"] | None
) -> RadarDetector:
    """`references_m` is where each row's vehicle was, east and north, or NaN.

    It gives what the site leaves out: the pose, the handedness, and the scales of range and speed.
    """
    survey = Survey.checked(training.site or {}, f"{training.name}: site")
    radar = survey.radar or Fmcw(position_m=(0, 0, 0))
    first = next(sampled(training, "radar", TRANSMITTER_FRAMES))[1]
    is_cube = first.ndim == 3
    knows_range = not is_cube or bool(RANGE_SETTINGS & radar.model_fields_set)
    knows_speed = not is_cube or bool(SPEED_SETTINGS & radar.model_fields_set)
    is_given = survey.radar is not None and knows_range and knows_speed
    measurements = _measurements(training, TRANSMITTER_FRAMES if is_given else POSE_FRAMES, first)
    height_m = survey.array_height_m
    detector = RadarDetector(
        rotation=radar.world_from_sensor,
        position_m=np.array(radar.position_m),
        echo_up_m=radar.position_m[2] if height_m is None else ECHO_HEIGHT_M - height_m,
        is_placed=survey.radar is not None,
        cube_shape=first.shape if is_cube else None,
        num_transmitters=_count_transmitters(measurements, len(first)) if is_cube else 1,
        max_range_m=radar.max_range_m,
        max_speed_mps=radar.wavelength_m / (4 * radar.chirp_period_s),
    )
    if references_m is not None and not is_given:
        # Points are clustered in metres, so a second round gains from the first one's scales.
        for _ in range(2 if is_cube else 1):
            if not (detector.is_placed and knows_range):
                found = _detections(detector, measurements)
                pose = _pose(training, references_m, found, not knows_range, survey.radar is None)
                if pose is None:
                    break
                detector = _moved(detector, pose, keeps_pose=survey.radar is not None)
            if is_cube and not SPEED_SETTINGS & radar.model_fields_set:
                scale = _speed_scale(training, references_m, _detections(detector, measurements))
                if knows_speed := scale is not None:
                    speed_mps = scale * detector.max_speed_mps
                    detector = detector.model_copy(update={"max_speed_mps": speed_mps})
    # A site that gives a pose and no chirp stands for the default chirp.
    return detector.model_copy(update={"knows_speed": knows_speed or survey.radar is not None})


def _measurements(training: Recording, most: int, first: np.ndarray) -> _Measurements:
    measurements: _Measurements = {}
    for row, values in sampled(training, "radar", most):
        if values.shape[-1:] != first.shape[-1:] or (
            first.ndim == 3 and values.shape != first.shape
        ):
            raise BeamsightError(
                f"{training.name}: radar files differ in shape: {first.shape} and {values.shape}"
            )
        kept = values if values.ndim == 2 else radar_cube.find_echoes(values)
        if kept is not None:
            measurements[int(row)] = kept
    return measurements


def _count_transmitters(measurements: _Measurements, num_antennas: int) -> int:
    """The number of transmitters in turn for which moving echoes are most like plane waves."""
    echoes = [each for each in measurements.values() if isinstance(each, radar_cube.Echoes)]
    if not any(len(each.snr) for each in echoes):
        return 1
    joined = radar_cube.Echoes(*map(np.concatenate, zip(*echoes, strict=True)))
    best, most = 1, 0.0
    for count in range(1, min(MOST_TRANSMITTERS, max(num_antennas // 2, 1)) + 1):
        if num_antennas % count == 0:
            # Only fast echoes tell, since the phase between turns grows with the speed.
            coherence = radar_cube.directions(joined, count).coherence
            mean = float(np.average(coherence, weights=joined.speed_share**2))
            if mean > most + LEAST_COHERENCE_GAIN:
                best, most = count, mean
    return best


def _detections(detector: RadarDetector, measurements: _Measurements) -> dict[int, Detections]:
    found = {
        row: detector.detect(each) if isinstance(each, np.ndarray) else detector.from_echoes(each)
        for row, each in measurements.items()
    }
    return {row: each for row, each in found.items() if each is not None}


def _pose(
    training: Recording,
    references_m: Float[np.ndarray, "row 2"],
    found: dict[int, Detections],
    free_scale: bool,
    may_mirror: bool,
) -> PlanarPose | None:
    frames = group_rows(training.instant)
    return fit_pose(
        [references_m[frames[training.instant[row]]] for row in found],
        [each.position_m - each.sensor_m for each in found.values()],
        numbers=[training.track_of_row[frames[training.instant[row]]] for row in found],
        free_scale=free_scale,
        may_mirror=may_mirror,
    )


def _moved(detector: RadarDetector, pose: PlanarPose, *, keeps_pose: bool) -> RadarDetector:
    changes: dict[str, object] = {"max_range_m": detector.max_range_m * pose.scale}
    if not keeps_pose:
        turn = np.eye(3)
        turn[:2, :2] = pose.matrix / pose.scale
        position_m = np.array([*pose.shift_m, detector.position_m[2]])
        changes |= {"rotation": turn @ detector.rotation, "position_m": position_m}
        changes["pose_error_m"] = LASTING_SHARE * pose.residual_m
    return detector.model_copy(update=changes | {"is_placed": True})


def _speed_scale(
    training: Recording, references_m: Float[np.ndarray, "row 2"], found: dict[int, Detections]
) -> float | None:
    """The median of each vehicle's range rate over the radial speed of its nearest detection."""
    time_s = NOMINAL_STEP_S * training.frame if training.time_s is None else training.time_s
    earlier = later = np.arange(len(training))
    previous, following = training.previous_row, later.copy()
    following[previous[previous >= 0]] = np.flatnonzero(previous >= 0)
    for _ in range(SPEED_ROWS):
        earlier = np.where(previous[earlier] >= 0, previous[earlier], earlier)
        later = following[later]
    frames, ratios = group_rows(training.instant), []
    for sampled_row, each in found.items():
        for row in frames[training.instant[sampled_row]] if len(each) else ():
            miss_m = np.linalg.norm(each.position_m - references_m[row], axis=1)
            ends = [earlier[row], later[row]]
            (span_s,) = np.diff(time_s[ends])
            (grown_m,) = np.diff(np.linalg.norm(references_m[ends] - each.sensor_m, axis=1))
            if miss_m.min() < TOLERANCE_M and abs(grown_m) > LEAST_SPEED_MPS * span_s > 0:
                ratios.append(grown_m / span_s / each.radial_speed_mps[miss_m.argmin()])
    return float(np.median(ratios)) if len(ratios) >= LEAST_SPEEDS else None
