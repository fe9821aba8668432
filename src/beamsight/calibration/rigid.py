"""A sensor's pose in the plane, from what it detects and where the connected vehicles were.

Nothing says which detection is which vehicle. RANSAC (Fischler and Bolles 1981) proposes poses
from two random pairs each, and iterative closest points (ICP) refines the best few. Inside this
module a point is the complex number x + j y, so that a pose is `factor * point + shift`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Complex, Float, Int

NUM_DRAWS, NUM_HYPOTHESES, NUM_REFINED = 300_000, 2000, 6
MOST_SCORED_VEHICLES, MOST_VEHICLES = 200, 4000
LEAST_VEHICLES = 8
TOLERANCE_M = 3.0
"""The distance between a vehicle and its detection that is allowed for at first."""
LEAST_TOLERANCE_M = 0.5
ICP_STEPS = 25
OUTLIER_DISTANCE = 2.5
"""In tolerances: a detection that is farther is more likely not the vehicle's."""
USUAL_OFFSET_M = 200.0
"""Of two poses that fit equally well, the one that puts the sensor nearer the array wins."""
LEAST_SIGNIFICANCE = 0.05
STEADY_M, LEAST_STEADY_SHARE, LEAST_STEADY_FRAMES = 0.8, 0.4, 4
"""A vehicle's own detections keep this close to one offset from it, in this many of its frames."""
STEADY_REACH = 3.0
"""In tolerances: the largest such offset."""
STEADY_STEPS, MOST_STEADY_PAIRS = 3, 600


@dataclass(frozen=True, kw_only=True)
class PlanarPose:
    """A point (x, y) of the sensor's lies at `scale * R(rotation_rad) (x, +-y) + shift_m`."""

    rotation_rad: float = 0.0
    shift_m: tuple[float, float] = (0.0, 0.0)
    scale: float = 1.0
    is_mirrored: bool = False
    """Whether y changes sign first."""
    residual_m: float = np.nan
    """Between the vehicles and their detections: RMS along each axis."""
    error_m: float = np.nan
    """Of the pose itself, along each axis, if each vehicle's own error lasts."""

    @property
    def matrix(self) -> Float[np.ndarray, "2 2"]:
        cos, sin = np.cos(self.rotation_rad), np.sin(self.rotation_rad)
        return self.scale * np.array([[cos, -sin], [sin, cos]]) * [1, -1 if self.is_mirrored else 1]

    def apply(self, points: Float[np.ndarray, "*batch 2"]) -> Float[np.ndarray, "*batch 2"]:
        """From the sensor's axes to metres east and north."""
        return points @ self.matrix.T + self.shift_m


class _Candidates(NamedTuple):
    """Each vehicle with every detection of its frame, padded with NaN."""

    vehicle_m: Complex[np.ndarray, " vehicle"]
    detections: Complex[np.ndarray, "vehicle object"]
    number: Int[np.ndarray, " vehicle"]

    def thinned(self, most: int) -> _Candidates:
        step = -(-len(self.vehicle_m) // most)
        return _Candidates(*(part[::step] for part in self))


def fit_pose(
    vehicles_m: Sequence[Float[np.ndarray, "_vehicle 2"]],
    detections: Sequence[Float[np.ndarray, "_object 2"]],
    *,
    numbers: Sequence[Int[np.ndarray, " _vehicle"]] | None = None,
    free_scale: bool = False,
    may_mirror: bool = False,
) -> PlanarPose | None:
    """The pose that puts a detection on each vehicle. None if no pose does better than chance.

    Both lists have one entry a frame. The vehicles' positions, east and north, may be GNSS fixes
    with errors of metres, or NaN. Detections are in the sensor's own axes, and in metres unless
    the scale is free; most may be of other traffic. `numbers` tells the vehicles apart from frame
    to frame, which makes the pose more exact in dense traffic.
    """
    given = _candidates(vehicles_m, detections, numbers)
    if given is None:
        return None
    best_score, best = 0.0, None
    for is_mirrored in (False, True) if may_mirror else (False,):
        pairs = given._replace(detections=given.detections.conj()) if is_mirrored else given
        for factor, shift_m in _ransac(pairs, free_scale):
            factor, shift_m, residual_m = _icp(pairs, factor, shift_m, free_scale)
            significance = _significance(pairs, np.array([factor]), np.array([shift_m]))[0]
            # One straight track fits its mirror image too, with the sensor across the road.
            score = significance / (1 + abs(shift_m) / USUAL_OFFSET_M)
            if significance > LEAST_SIGNIFICANCE and score > best_score:
                best_score, best = score, (pairs, is_mirrored, factor, shift_m, residual_m)
    if best is None:
        return None
    pairs, is_mirrored, factor, shift_m, residual_m = best
    count = len(np.unique(pairs.number))
    tolerance_m = min(max(residual_m, LEAST_TOLERANCE_M), TOLERANCE_M)
    for _ in range(0 if numbers is None else STEADY_STEPS):
        to_m, seen, weight, steady = _steady_pairs(pairs, factor, shift_m, tolerance_m)
        if steady >= 2:
            factor, shift_m = _procrustes(to_m, seen, weight, free_scale)
            miss_m2 = np.abs(factor * seen + shift_m - to_m) ** 2
            residual_m, count = float(np.sqrt(np.average(miss_m2, weights=weight) / 2)), steady
    return PlanarPose(
        rotation_rad=float(np.angle(factor)),
        shift_m=(shift_m.real, shift_m.imag),
        scale=abs(factor) if free_scale else 1.0,
        is_mirrored=is_mirrored,
        residual_m=residual_m,
        # The rotation's error moves the traffic about as much as the shift's does.
        error_m=float(residual_m * np.sqrt(2 / count)),
    )


def _candidates(
    vehicles_m: Sequence[np.ndarray],
    detections: Sequence[np.ndarray],
    numbers: Sequence[np.ndarray] | None,
) -> _Candidates | None:
    frames = []
    numbers = [np.arange(len(each)) for each in vehicles_m] if numbers is None else numbers
    for known_m, found, number in zip(vehicles_m, detections, numbers, strict=True):
        is_known, is_found = np.isfinite(known_m).all(axis=1), np.isfinite(found).all(axis=1)
        if is_known.any() and is_found.any():
            frames.append(
                (known_m[is_known] @ [1, 1j], found[is_found] @ [1, 1j], number[is_known])
            )
    counts = [len(frame[0]) for frame in frames]
    if sum(counts) < LEAST_VEHICLES:
        return None
    places_m, founds, known_numbers = zip(*frames, strict=True)
    padded = np.full((len(frames), max(map(len, founds))), np.nan, complex)
    for row, found in zip(padded, founds, strict=True):
        row[: len(found)] = found
    vehicle_m, number = np.concatenate(places_m), np.concatenate(known_numbers)
    return _Candidates(vehicle_m, np.repeat(padded, counts, axis=0), number).thinned(MOST_VEHICLES)


def _ransac(pairs: _Candidates, free_scale: bool) -> list[tuple[complex, complex]]:
    """The few best poses among those that put two random detections on their vehicles."""
    random = np.random.default_rng(0)
    vehicle, detection = np.nonzero(np.isfinite(pairs.detections))
    picks = random.integers(len(vehicle), size=(2, NUM_DRAWS))
    to_m, seen = pairs.vehicle_m[vehicle[picks]], pairs.detections[vehicle, detection][picks]
    apart_m, apart = np.abs(to_m[0] - to_m[1]), np.abs(seen[0] - seen[1])
    usable = (apart_m > TOLERANCE_M) & (apart > 0)
    if not free_scale:
        usable &= np.abs(apart_m - apart) < TOLERANCE_M
    to_m, seen = to_m[:, usable], seen[:, usable]
    factor = (to_m[0] - to_m[1]) / (seen[0] - seen[1])
    factor = factor if free_scale else factor / np.abs(factor)
    shift_m = to_m.mean(axis=0) - factor * seen.mean(axis=0)
    # Most of the trials go to poses near the array, where sensors usually stand.
    chosen = np.argsort(np.abs(shift_m) * random.exponential(size=len(factor)))[:NUM_HYPOTHESES]
    sample = pairs.thinned(MOST_SCORED_VEHICLES)
    batches = np.array_split(chosen, 40)
    scores = np.concatenate([_significance(sample, factor[i], shift_m[i]) for i in batches])
    return [(factor[i], shift_m[i]) for i in chosen[np.argsort(-scores)[:NUM_REFINED]]]


def _significance(
    pairs: _Candidates, factor: Complex[np.ndarray, " pose"], shift_m: Complex[np.ndarray, " pose"]
) -> Float[np.ndarray, " pose"]:
    """The share of vehicles that meet a detection of their frame, less that for another frame.

    Counting inliers alone would favour a pose that fits only the places where traffic usually is.
    """
    factor, shift_m, vehicle_m, found = (
        part.astype(np.complex64) for part in (factor, shift_m, *pairs[:2])
    )
    placed_m = factor[:, None, None] * found + shift_m[:, None, None]
    own, other = (
        np.exp(-((np.fmin.reduce(np.abs(placed_m - to_m[:, None]), -1) / TOLERANCE_M) ** 2) / 2)
        for to_m in (vehicle_m, np.roll(vehicle_m, len(vehicle_m) // 3))
    )
    return (own - other).mean(axis=-1)


def _icp(
    pairs: _Candidates, factor: complex, shift_m: complex, free_scale: bool
) -> tuple[complex, complex, float]:
    """ICP with soft matches, whose tolerance follows the residuals (expectation-maximisation)."""
    vehicle, detection = np.nonzero(np.isfinite(pairs.detections))
    to_m, seen = pairs.vehicle_m[vehicle], pairs.detections[vehicle, detection]
    residual_m = TOLERANCE_M
    for _ in range(ICP_STEPS):
        miss_m2 = np.abs(factor * seen + shift_m - to_m) ** 2
        tolerance_m = np.clip(residual_m, LEAST_TOLERANCE_M, TOLERANCE_M)
        weight = np.exp(-np.minimum(miss_m2 / tolerance_m**2 / 2, 50))
        weight /= np.bincount(vehicle, weight)[vehicle] + np.exp(-(OUTLIER_DISTANCE**2) / 2)
        residual_m = float(np.sqrt(np.average(miss_m2, weights=weight) / 2))
        factor, shift_m = _procrustes(to_m, seen, weight, free_scale)
    return factor, shift_m, residual_m


def _steady_pairs(
    pairs: _Candidates, factor: complex, shift_m: complex, tolerance_m: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Vehicles' positions, their own detections, weights, and how many vehicles have such pairs.

    A GNSS error changes slowly, so a vehicle's own detections are the mode of the offsets from it
    to all that are near. Each vehicle weighs the same, as it has one draw of that error.
    """
    offset_m = factor * pairs.detections + shift_m - pairs.vehicle_m[:, None]
    is_near = np.abs(offset_m) < STEADY_REACH * tolerance_m
    weight, steady = np.zeros(offset_m.shape), 0
    for number in np.unique(pairs.number):
        row, column = np.nonzero(is_near & (pairs.number == number)[:, None])
        if len(row) < LEAST_STEADY_FRAMES:
            continue
        own_m = offset_m[row, column]
        tried_m = own_m[:: -(-len(own_m) // MOST_STEADY_PAIRS)]
        agree = np.exp(-((np.abs(tried_m[:, None] - own_m) / STEADY_M) ** 2) / 2)
        prior = np.exp(-((np.abs(tried_m) / tolerance_m) ** 2) / 2)
        best = agree[np.argmax(agree.sum(axis=1) ** 2 * prior)]
        if best.sum() >= max(LEAST_STEADY_SHARE * len(np.unique(row)), LEAST_STEADY_FRAMES):
            weight[row, column], steady = best / best.sum(), steady + 1
    row, column = np.nonzero(weight)
    return pairs.vehicle_m[row], pairs.detections[row, column], weight[row, column], steady


def _procrustes(
    to_m: Complex[np.ndarray, " pair"],
    seen: Complex[np.ndarray, " pair"],
    weight: Float[np.ndarray, " pair"],
    free_scale: bool,
) -> tuple[complex, complex]:
    """The a and b that minimise sum w |a s + b - t|^2, in closed form (Umeyama 1991).

    With s and t centred, a = sum w t s* / sum w |s|^2, or its phase alone at a fixed scale.
    """
    to_centre_m, centre = np.average(to_m, weights=weight), np.average(seen, weights=weight)
    tiny = np.finfo(float).tiny
    factor = np.sum(weight * (to_m - to_centre_m) * (seen - centre).conj()) + tiny
    factor /= np.sum(weight * np.abs(seen - centre) ** 2) + tiny if free_scale else abs(factor)
    return complex(factor), complex(to_centre_m - factor * centre)
