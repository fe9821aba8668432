"""Self-calibration: what the sizes and the motion of cars tell of a camera, with no reference."""

from collections.abc import Callable, Collection
from functools import lru_cache
from itertools import product

import numpy as np
from jaxtyping import Float
from scipy.optimize import least_squares

from beamsight.calibration.camera_sample import Sample, smooth_map, thinned
from beamsight.perception.boxes import USUAL_ASPECT, BoxesDetector
from beamsight.perception.boxes_geometry import BLUR

TILT = ("height", "pitch", "roll")
CAR_SIZE = ("car_length", "car_width", "car_height")
_PRIORS = {
    # Mean and standard deviation; of the logarithm, for a length or a ratio.
    "east": (0.0, 1e3),
    "north": (0.0, 1e3),
    "yaw": (0.0, 1e3),
    "pitch": (0.2, 0.6),
    "roll": (0.0, 0.05),
    "distortion": (0.0, 0.15),
    "height": (np.log(5), 1.0),
    "focal": (np.log(0.8), 0.5),
    "aspect": (np.log(USUAL_ASPECT), 0.03),
    **dict.fromkeys(CAR_SIZE, (0.0, 0.06)),
}
_ASPECT = list(_PRIORS).index("aspect")
"""Its prior has heavy tails: most pictures are 16:9, and the others far from it."""
_NUM_JUDGED = 300
_INDEPENDENT_BOXES = 40
"""What all the boxes' sizes count for: the same cars recur, and their shape is only a model."""
_PITCHES_RAD = np.radians([-10, -5, 0, 3, 6, 10, 14, 18, 23, 28, 35, 45, 60, 75])
_HEIGHTS_M = (1.5, 2.5, 4.0, 6.0, 9.0, 14.0, 25.0)
_FLOW_FRAMES = 4
_MOVED_M = 1.0
_MOST_CERTAIN = 0.97
_EDGE_NOISES = (0.015, 0.1)
_MAD_TO_SIGMA = 1.4826

type Residuals = Callable[[BoxesDetector], np.ndarray]


def size_residuals(sample: Sample, most: int = _NUM_JUDGED) -> Residuals:
    """How badly the boxes suit cars on the road, with a Cauchy loss for those that are not cars."""
    whole = np.flatnonzero(sample.is_whole)
    judged = thinned(whole if len(whole) else np.arange(len(sample.boxes)), most)
    boxes, hidden = sample.boxes[judged], sample.hidden[judged]
    weight = np.sqrt(min(_INDEPENDENT_BOXES / len(judged), 1))
    usual = BoxesDetector().place(boxes, hidden, cars_only=True).car_log_spread.mean()

    def residuals(camera: BoxesDetector) -> np.ndarray:
        placed = camera.place(boxes, hidden, cars_only=True)
        # The profile likelihood. Without this factor a camera would gain by making all vague.
        spread = np.exp((placed.car_log_spread.mean() - usual) / 2)
        return weight * cauchy(spread * placed.car_misfit).ravel()

    return residuals


def cauchy(residuals: Float[np.ndarray, "*batch k"], scale: float = 2.0) -> np.ndarray:
    """Each vector shortened, so that its squared length is c^2 log(1 + |r|^2 / c^2)."""
    squared = (residuals**2).sum(axis=-1, keepdims=True) / scale**2 + 1e-12
    return residuals * np.sqrt(np.log1p(squared) / squared)


def adjusted(
    camera: BoxesDetector, free: Collection[str], *terms: Residuals, steps: int = 12
) -> tuple[BoxesDetector, float]:
    """The most probable values of the `free` parameters, and their sum of squared residuals."""
    start = np.array(
        [
            *camera.position_m, camera.yaw_rad, camera.pitch_rad, camera.roll_rad,
            camera.distortion,
            *np.log([camera.height_m, camera.focal, camera.aspect, *camera.car_scale]),
        ]
    )  # fmt: skip
    is_free = np.array([name in free for name in _PRIORS])
    mean, sigma = np.array(list(_PRIORS.values())).T

    doubled = camera.flow @ [1, 1j]
    heading = np.sqrt(doubled)

    @lru_cache(maxsize=2)
    def zoomed_flow(zoom: float) -> np.ndarray:
        """What the picture fixes is the traffic's vanishing point, at focal * tan(heading)."""
        turned = (heading.real + 1j * heading.imag / zoom) ** 2
        turned *= np.abs(doubled) / (np.abs(turned) + 1e-12)
        return np.stack([turned.real, turned.imag], axis=-1)

    def moved(change: np.ndarray) -> tuple[BoxesDetector, np.ndarray]:
        values = start.copy()
        values[is_free] += change
        east, north, yaw, pitch, roll, distortion = values[:6].tolist()
        height, focal, aspect, *car = np.exp(values[6:].clip(-5, 5)).tolist()
        fields = {
            "position_m": (east, north),
            "yaw_rad": yaw,
            "pitch_rad": pitch,
            "roll_rad": roll,
            "distortion": min(max(distortion, -0.5), 3.0),
            "height_m": height,
            "focal": focal,
            "aspect": aspect,
            "car_scale": tuple(car),
            "flow": zoomed_flow(focal / camera.focal),
        }
        from_prior = (values - mean) / sigma
        from_prior[_ASPECT] = cauchy(from_prior[_ASPECT, None])[0]
        return camera.model_copy(update=fields), from_prior

    def residuals(change: np.ndarray) -> np.ndarray:
        trial, from_prior = moved(change)
        return np.concatenate([from_prior, *(term(trial) for term in terms)])

    step = np.where(np.arange(len(start)) < 2, 5.0, 0.1)[is_free]
    fit = least_squares(residuals, np.zeros(len(step)), x_scale=step, max_nfev=steps, ftol=1e-3)
    return moved(fit.x)[0], 2 * fit.cost


def self_calibrated(
    camera: BoxesDetector, sample: Sample, free: Collection[str]
) -> tuple[BoxesDetector, float]:
    """For the camera's focal length, the tilt and height that make most boxes those of cars."""
    few = size_residuals(sample, _NUM_JUDGED // 5)
    trials = (
        camera.model_copy(update={"pitch_rad": float(pitch_rad), "height_m": height_m})
        for pitch_rad, height_m in product(_PITCHES_RAD, _HEIGHTS_M)
    )
    camera = min(trials, key=lambda trial: float(np.sum(few(trial) ** 2)))
    camera, _ = adjusted(camera, TILT, few)
    return adjusted(with_flow(camera, sample), free, size_residuals(sample))


def with_flow(camera: BoxesDetector, sample: Sample) -> BoxesDetector:
    """The camera with the heading of the traffic in each part of its picture."""
    later, is_whole = sample.later(_FLOW_FRAMES), sample.is_whole
    start = np.flatnonzero((later >= 0) & is_whole & is_whole[later])
    start = thinned(start, 5 * _NUM_JUDGED)
    before, after = (
        camera.place(sample.boxes[boxes], sample.hidden[boxes]) for boxes in (start, later[start])
    )
    moved_m = (after.position_m - before.position_m) @ [1, 1j] * np.exp(-1j * camera.yaw_rad)
    noise_m2 = np.trace(before.covariance_m2 + after.covariance_m2, axis1=1, axis2=2)
    # Jitter along the line of sight must not pass for motion.
    weight = np.clip(np.abs(moved_m) ** 2 / (noise_m2 + _MOVED_M**2) - 1, 0, 1)
    doubled = 2 * np.angle(moved_m)
    heading = np.column_stack([np.cos(doubled), np.sin(doubled)])
    usual = weight @ heading / (weight.sum() + 1)
    middle = (sample.boxes[start] + sample.boxes[later[start]]) / 2
    flow = _MOST_CERTAIN * smooth_map(middle, heading, weight, usual, prior_weight=3.0)
    return camera.model_copy(update={"flow": flow})


def with_edge_noise(camera: BoxesDetector, sample: Sample) -> BoxesDetector:
    """From the second difference of a box's size in time, whose variance is 12 times an edge's."""
    second, third = sample.later(1), sample.later(2)
    first = np.flatnonzero((third >= 0) & sample.is_whole)
    if len(first) < _INDEPENDENT_BOXES:
        return camera
    size = sample.boxes[:, 2:] / (1, camera.aspect)
    bend = size[first] - 2 * size[second[first]] + size[third[first]]
    noise = _MAD_TO_SIGMA * np.median(np.abs(bend) / (size[first] + BLUR)) / np.sqrt(12)
    return camera.model_copy(update={"edge_noise": float(np.clip(noise, *_EDGE_NOISES))})
