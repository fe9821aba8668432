"""A camera's calibration from passing traffic, with no labels. See docs/camera-calibration.md."""

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from beamsight.calibration.camera_references import FIRST_BIAS_M, Matches, References
from beamsight.calibration.camera_sample import RUN_FRAMES, RowReader, Sample, thinned
from beamsight.calibration.camera_traffic import (
    CAR_SIZE,
    TILT,
    Fit,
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
_NUM_POSE_FRAMES = 200
_NUM_TRIED = 3
_NUM_ROUNDS = 4
_NUM_ERROR_BOXES = 100
_SAME_POLE_M = 1.0
_CONVINCING_Z, _CONVINCING_PRODUCT = 5.0, 1.2
"""A gain over chance convinces by its z-score over the runs. A short clip has too few runs for
that, so its z-score times the mean gain, a log likelihood, may do instead."""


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
    starts = [fit.camera for fit in sorted(fits, key=lambda fit: fit.cost)]

    known = [] if landmarks is None else [References.of_landmarks(sample, landmarks)]
    if references_m is not None:
        known.append(References.of_vehicles(sample, training, references_m))
    known = [each for each in known if len(each.frame) >= _LEAST_MATCHES]
    located = _located(starts, sample, known, ("east", "north", "yaw", "lag", "focal", *shape))
    if located is not None:
        return located
    return with_flow(adjusted(starts[0], ("focal", *shape), size_residuals(sample)).camera, sample)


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
        camera = adjusted(with_flow(camera, sample), free, size_residuals(sample)).camera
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
        if _is_convincing(fitted, sample, references, matches.bias_m()):
            changes: dict[str, object] = {"is_located": True}
            if (correction_m := matches.correction_m()) is not None:
                changes["correction_m"] = correction_m
            return fitted.model_copy(update=changes)
    return None


def _found(
    starts: list[BoxesDetector], sample: Sample, references: References, free: tuple[str, ...]
) -> BoxesDetector | None:
    """The best of the self-calibrated cameras, turned and shifted onto the references."""
    frames = thinned(np.unique(references.frame), _NUM_POSE_FRAMES)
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
        return float(_gains(camera, sample, references, FIRST_BIAS_M / 2).mean())

    tried = sorted(posed, key=significance, reverse=True)[:_NUM_TRIED]
    refined = [_refined(each, sample, references, (*free, *CAR_SIZE), 1) for each in tried]
    if not refined:
        return None
    best, matches = max(refined, key=lambda each: significance(each[0]))
    # Exact references convince in a short clip only if they are not given the slack of GNSS.
    bias_m = min(matches.bias_m(), FIRST_BIAS_M / 2)
    return best if _is_convincing(best, sample, references, bias_m) else None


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
        fit = adjusted(camera, free, matches.residuals(bias_m), sizes, _off_pole, steps=6)
        camera = with_flow(_with_pose_error(fit, matches), sample)
        matches = Matches.of(camera, sample, references, bias_m)
    return camera, matches


def _with_pose_error(fit: Fit, matches: Matches) -> BoxesDetector:
    box = thinned(matches.box[matches.is_matched], _NUM_ERROR_BOXES)
    centre_m, *others_m = (
        camera.place(matches.sample.boxes[box], matches.sample.hidden[box]).position_m
        for camera in (fit.camera, *fit.deviates)
    )
    variance_m2 = ((np.array(others_m) - centre_m) ** 2).sum(axis=0).mean()
    return fit.camera.model_copy(update={"pose_error_m": float(np.sqrt(variance_m2))})


def _off_pole(camera: BoxesDetector) -> np.ndarray:
    """Most cameras hang by the array. The heavy tail leaves any other free to stand elsewhere."""
    up_m = 0.0 if camera.road_up_m is None else camera.height_m + camera.road_up_m
    offsets_m = (np.array(camera.position_m), np.array([up_m]))
    return np.concatenate([cauchy(offset_m / _SAME_POLE_M) for offset_m in offsets_m])


def _gains(
    camera: BoxesDetector, sample: Sample, references: References, bias_m: float
) -> Float[np.ndarray, " reference"]:
    """How much better each reference fits the boxes of its own frame than those of another."""
    own, chance = (
        Matches.of(camera, sample, each, bias_m).evidence
        for each in (references, references.out_of_step())
    )
    return own - chance


def _is_convincing(
    camera: BoxesDetector, sample: Sample, references: References, bias_m: float
) -> bool:
    gains = _gains(camera, sample, references, bias_m)
    if gains.sum() <= 0:
        return False
    z = gains.sum() / np.linalg.norm(np.bincount(references.frame // RUN_FRAMES, gains))
    return bool(z > _CONVINCING_Z or z * gains.mean() > _CONVINCING_PRODUCT)
