"""A camera's calibration from passing traffic, with no labels. See docs/camera-calibration.md."""

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from beamsight.calibration.camera_references import FIRST_BIAS_M, Matches, References
from beamsight.calibration.camera_sample import RowReader, Sample
from beamsight.calibration.camera_traffic import (
    CAR_SIZE,
    TILT,
    adjusted,
    cauchy,
    self_calibrated,
    size_residuals,
    with_edge_noise,
    with_flow,
)
from beamsight.calibration.rigid import fit_pose
from beamsight.perception.boxes import USUAL_ASPECT, BoxesDetector
from beamsight.recording.recording import Recording
from beamsight.recording.survey import Pinhole, Survey
from beamsight.support.errors import BeamsightError

_FOCALS = (0.35, 0.5, 0.75, 1.1, 1.7, 2.6)
"""In widths of the picture: fields of view from 110 down to 22 degrees."""
_LEAST_BOXES = 10
_LEAST_MATCHES = 15
_SCALES = (0.5, 2.0)
"""How far the references may contradict the sizes of cars."""
_NUM_TRIED = 3
_NUM_ROUNDS = 4
_SAME_POLE_M = 0.5
_CONVINCING = 0.15
"""The share of the references that meet a box, beyond those that do by chance."""


def fit_camera(
    training: Recording,
    boxes: RowReader,
    references_m: Float[np.ndarray, "row 2"] | None,
    *,
    aspect: float | None = None,
    landmarks: RowReader | None = None,
) -> BoxesDetector:
    """The camera that saw `boxes(row)`, of which a few hundred frames are read.

    `references_m` is where each row's vehicle was, by GNSS or by label; NaN where unknown.
    `landmarks(row)` gives (object, 2) positions of any road users in that frame, from a calibrated
    sensor. Neither says which box is which. If no pose explains them, or there are none, the
    camera is calibrated from the sizes of cars alone and `is_located` is false.
    """
    survey = Survey.checked(training.site or {}, f"{training.name}: site")
    sample = Sample.of(training, boxes)
    road_up_m = None if survey.array_height_m is None else -survey.array_height_m
    camera = BoxesDetector(aspect=aspect or USUAL_ASPECT, road_up_m=road_up_m)
    if survey.camera is not None:
        return _surveyed(camera, survey.camera, sample, training.name)
    if len(sample.boxes) < _LEAST_BOXES:
        return camera

    camera = with_edge_noise(camera, sample)
    shape = (*TILT, *(["aspect"] if aspect is None else []))
    fits = [self_calibrated(camera.model_copy(update={"focal": f}), sample, shape) for f in _FOCALS]
    starts = [start for start, _ in sorted(fits, key=lambda fit: fit[1])]

    known = [] if landmarks is None else [References.of_landmarks(sample, landmarks)]
    if references_m is not None:
        known.append(References.of_vehicles(sample, training, references_m))
    known = [each for each in known if len(each.frame) >= _LEAST_MATCHES]
    located = _located(starts, sample, known, ("east", "north", "yaw", "focal", *shape))
    if located is not None:
        return located
    camera, _ = adjusted(starts[0], ("focal", *shape), size_residuals(sample))
    return with_flow(camera, sample)


def _surveyed(camera: BoxesDetector, pose: Pinhole, sample: Sample, name: str) -> BoxesDetector:
    """The pose as given. The traffic adds its flow and size, and the height if that is missing."""
    roll_rad, pitch_rad, yaw_rad = Rotation.from_matrix(pose.world_from_sensor).as_euler("xyz")
    east_m, north_m, up_m = pose.position_m
    road_up_m = camera.road_up_m
    if road_up_m is not None and up_m <= road_up_m:
        raise BeamsightError(f"{name}: site: the camera's pose puts it below the road")
    camera = BoxesDetector(
        is_located=True,
        position_m=(east_m, north_m),
        yaw_rad=yaw_rad,
        pitch_rad=pitch_rad,
        roll_rad=roll_rad,
        height_m=camera.height_m if road_up_m is None else up_m - road_up_m,
        road_up_m=road_up_m,
        focal=pose.focal_px / pose.width_px,
        aspect=pose.width_px / pose.height_px,
    )
    if len(sample.boxes) < _LEAST_BOXES:
        return camera
    camera = with_edge_noise(camera, sample)
    for _ in range(2):
        free = ("height",) if road_up_m is None else CAR_SIZE
        camera, _ = adjusted(with_flow(camera, sample), free, size_residuals(sample))
    return camera.model_copy(update={"road_up_m": up_m - camera.height_m})


def _located(
    starts: list[BoxesDetector], sample: Sample, known: list[References], free: tuple[str, ...]
) -> BoxesDetector | None:
    """`known` has the better references first. Any may find the pose that those then refine."""
    for references in reversed(known):
        camera = _found(starts, sample, references, free)
        if camera is not None:
            break
    else:
        return None
    free = (*free, "distortion", *CAR_SIZE)
    for references in known:
        fitted, matches = _refined(camera, sample, references, free, _NUM_ROUNDS)
        if _significance(fitted, sample, references, matches.bias_m()) > _CONVINCING:
            changes: dict[str, object] = {"is_located": True}
            if (correction_m := matches.correction_m()) is not None:
                changes["correction_m"] = correction_m
            return fitted.model_copy(update=changes)
    return None


def _found(
    starts: list[BoxesDetector], sample: Sample, references: References, free: tuple[str, ...]
) -> BoxesDetector | None:
    """The best of the self-calibrated cameras, turned and shifted onto the references."""
    frames = np.unique(references.frame)
    known_m = [references.position_m[references.frame == frame] for frame in frames]
    posed = []
    for start in starts:
        seen_m = start.place(sample.boxes, sample.hidden).position_m
        pose = fit_pose(known_m, [seen_m[sample.frame == f] for f in frames], free_scale=True)
        if pose is not None and _SCALES[0] < pose.scale < _SCALES[1]:
            fields = {
                "position_m": pose.shift_m,
                "yaw_rad": pose.rotation_rad,
                "height_m": start.height_m * pose.scale,
                "car_scale": (pose.scale,) * 3,
            }
            posed.append(start.model_copy(update=fields))

    def significance(camera: BoxesDetector) -> float:
        return _significance(camera, sample, references, FIRST_BIAS_M / 2)

    tried = sorted(posed, key=significance, reverse=True)[:_NUM_TRIED]
    tried = [_refined(each, sample, references, (*free, *CAR_SIZE), 1)[0] for each in tried]
    best = max(tried, key=significance, default=None)
    return best if best is not None and significance(best) > _CONVINCING else None


def _refined(
    camera: BoxesDetector,
    sample: Sample,
    references: References,
    free: tuple[str, ...],
    rounds: int,
) -> tuple[BoxesDetector, Matches]:
    """Match and fit in turns."""
    sizes = size_residuals(sample)
    matches = Matches.of(camera, sample, references, FIRST_BIAS_M)
    for _ in range(rounds):
        if matches.is_matched.sum() < _LEAST_MATCHES:
            break
        bias_m = matches.bias_m()
        camera, _ = adjusted(camera, free, matches.residuals(bias_m), sizes, _off_pole, steps=6)
        camera = with_flow(camera, sample)
        matches = Matches.of(camera, sample, references, bias_m)
    return camera, matches


def _off_pole(camera: BoxesDetector) -> np.ndarray:
    """Most cameras hang by the array. The heavy tail leaves any other free to stand elsewhere."""
    up_m = 0.0 if camera.road_up_m is None else camera.height_m + camera.road_up_m
    offsets_m = (np.array(camera.position_m), np.array([up_m]))
    return np.concatenate([cauchy(offset_m / _SAME_POLE_M) for offset_m in offsets_m])


def _significance(
    camera: BoxesDetector, sample: Sample, references: References, bias_m: float
) -> float:
    own, chance = (
        Matches.of(camera, sample, each, bias_m).evidence.mean()
        for each in (references, references.out_of_step())
    )
    return float(own - chance)
