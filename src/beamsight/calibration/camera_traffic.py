"""Self-calibration: what the sizes and the motion of cars tell of a camera, with no reference."""

from collections.abc import Callable, Collection
from functools import lru_cache
from itertools import product
from typing import NamedTuple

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
    "distortion": (0.0, 0.05),
    "lag": (0.0, 0.1),
    "height": (np.log(5), 1.0),
    "focal": (np.log(0.8), 0.5),
    "aspect": (np.log(USUAL_ASPECT), 0.03),
    **dict.fromkeys(CAR_SIZE, (0.0, 0.06)),
}
_HEAVY_TAILED = [list(_PRIORS).index(name) for name in ("aspect", "distortion", "lag")]
"""Most cameras are close to the mean, and the others far from it."""
_NUM_JUDGED = 300
_TRACKLETS_A_CAR, _INDEPENDENT_CARS = 20, (8, 40)
"""What all the boxes' sizes count for: the same cars recur, and their shape is only a model."""
_PITCHES_RAD = np.radians([-10, -5, 0, 3, 6, 10, 14, 18, 23, 28, 35, 45, 60, 75])
_HEIGHTS_M = (1.5, 2.5, 4.0, 6.0, 9.0, 14.0, 25.0)
_FLOW_FRAMES = 5
_MOVED = 3.0
"""A squared Mahalanobis distance."""
_USUAL_MOVE_M = 5.0
_FASTEST_MPS = 60.0
_MOST_CERTAIN = 0.97
_LEAST_TRIPLES = 40
_EDGE_NOISES = (0.03, 0.1)
"""A steady detector errs too, in ways that jitter does not show."""
MAD_TO_SIGMA = 1.4826

type Residuals = Callable[[BoxesDetector], np.ndarray]


class Fit(NamedTuple):
    camera: BoxesDetector
    cost: float
    """The sum of the squared residuals."""
    deviates: list[BoxesDetector]
    """One standard deviation away, along each axis of the posterior (Laplace's approximation)."""


def size_residuals(sample: Sample, most: int = _NUM_JUDGED) -> Residuals:
    """How badly the boxes suit cars on the road, with a Cauchy loss for those that are not cars."""
    whole = np.flatnonzero(sample.is_whole)
    judged = thinned(whole if len(whole) else np.arange(len(sample.boxes)), most)
    boxes, hidden = sample.boxes[judged], sample.hidden[judged]
    worth = np.clip(len(np.unique(sample.tracklet)) / _TRACKLETS_A_CAR, *_INDEPENDENT_CARS)
    weight = np.sqrt(min(worth / len(judged), 1))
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
) -> Fit:
    """The most probable values of the `free` parameters, given the terms and the priors."""
    start = np.array(
        [
            *camera.position_m, camera.yaw_rad, camera.pitch_rad, camera.roll_rad,
            camera.distortion, camera.lag_s,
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
        east, north, yaw, pitch, roll, distortion, lag = values[:7].tolist()
        height, focal, aspect, *car = np.exp(values[7:].clip(-5, 5)).tolist()
        fields = {
            "position_m": (east, north),
            "yaw_rad": yaw,
            "pitch_rad": pitch,
            "roll_rad": roll,
            "distortion": min(max(distortion, -0.5), 3.0),
            "lag_s": lag,
            "height_m": height,
            "focal": focal,
            "aspect": aspect,
            "car_scale": tuple(car),
            "flow": zoomed_flow(focal / camera.focal),
        }
        from_prior = (values - mean) / sigma
        from_prior[_HEAVY_TAILED] = cauchy(from_prior[_HEAVY_TAILED, None])[:, 0]
        return camera.model_copy(update=fields), from_prior

    def residuals(change: np.ndarray) -> np.ndarray:
        trial, from_prior = moved(change)
        return np.concatenate([from_prior, *(term(trial) for term in terms)])

    step = np.where(np.arange(len(start)) < 2, 5.0, 0.1)[is_free]
    fit = least_squares(residuals, np.zeros(len(step)), x_scale=step, max_nfev=steps, ftol=1e-3)
    _, sharpness, axes = np.linalg.svd(np.asarray(fit.jac), full_matrices=False)
    deviates = [moved(fit.x + axis)[0] for axis in axes / sharpness[:, None]]
    return Fit(moved(fit.x)[0], 2 * fit.cost, deviates)


def self_calibrated(camera: BoxesDetector, sample: Sample, free: Collection[str]) -> Fit:
    """For the camera's focal length, the tilt and height that make most boxes those of cars."""
    few = size_residuals(sample, _NUM_JUDGED // 5)
    trials = (
        camera.model_copy(update={"pitch_rad": float(pitch_rad), "height_m": height_m})
        for pitch_rad, height_m in product(_PITCHES_RAD, _HEIGHTS_M)
    )
    camera = min(trials, key=lambda trial: float(np.sum(few(trial) ** 2)))
    camera = adjusted(camera, TILT, few).camera
    return adjusted(with_flow(camera, sample), free, size_residuals(sample))


def with_flow(camera: BoxesDetector, sample: Sample) -> BoxesDetector:
    """The camera with the heading and the velocity of the traffic in each part of its picture."""
    later, is_whole = sample.later(_FLOW_FRAMES), sample.is_whole
    start = np.flatnonzero((later >= 0) & is_whole & is_whole[later])
    start = thinned(start, 5 * _NUM_JUDGED)
    took_s = sample.time_s[sample.frame[later[start]]] - sample.time_s[sample.frame[start]]
    start, took_s = start[took_s > 0], took_s[took_s > 0]
    own_axes = camera.model_copy(update={"yaw_rad": 0.0, "lag_s": 0.0})
    before, after = (
        own_axes.place(sample.boxes[each], sample.hidden[each]) for each in (start, later[start])
    )
    moved_m = after.position_m - before.position_m
    noise_m2 = before.covariance_m2 + after.covariance_m2
    distance = np.einsum("ni,nij,nj->n", moved_m, np.linalg.inv(noise_m2), moved_m)
    # Jitter along the line of sight must not pass for motion. Weighting by length makes the mean
    # that of the vectors, which such jitter does not turn.
    length_m = np.linalg.norm(moved_m, axis=1)
    weight = np.clip(distance / _MOVED - 1, 0, 1) * np.minimum(length_m / _USUAL_MOVE_M, 2)
    doubled = 2 * np.angle(moved_m @ [1, 1j])
    heading = np.column_stack([np.cos(doubled), np.sin(doubled)])
    usual = weight @ heading / (weight.sum() + 1)
    middle = (sample.boxes[start] + sample.boxes[later[start]]) / 2
    flow = _MOST_CERTAIN * smooth_map(middle, heading, weight, usual, prior_weight=3.0)
    ends = np.concatenate([sample.boxes[start], sample.boxes[later[start]]])
    each_mps = np.tile(moved_m / took_s[:, None], (2, 1))
    is_real = (np.linalg.norm(each_mps, axis=1) < _FASTEST_MPS).astype(float)
    velocity_mps = np.zeros(2)
    # Broadly first, to reach the picture's border, where boxes are cut and tell no velocity.
    for breadth in (4.0, 1.0):
        velocity_mps = smooth_map(ends, each_mps, is_real, velocity_mps, 0.5 / breadth**2, breadth)
    return camera.model_copy(update={"flow": flow, "velocity_mps": velocity_mps})


def with_edge_noise(camera: BoxesDetector, sample: Sample) -> BoxesDetector:
    """From the second difference of a box's size in time, whose variance is 12 times an edge's."""
    second, third = sample.later(1), sample.later(2)
    first = np.flatnonzero((third >= 0) & sample.is_whole)
    if len(first) < _LEAST_TRIPLES:
        return camera
    size = sample.boxes[:, 2:] / (1, camera.aspect)
    bend = size[first] - 2 * size[second[first]] + size[third[first]]
    noise = MAD_TO_SIGMA * np.median(np.abs(bend) / (size[first] + BLUR)) / np.sqrt(12)
    return camera.model_copy(update={"edge_noise": float(np.clip(noise, *_EDGE_NOISES))})
