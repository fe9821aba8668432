"""A link's first hypotheses: the road's mixture times one measurement, reduced to a few modes."""

import math

import numpy as np

from beamsight.support.compiled import compiled
from beamsight.tracking.link_measurements import take_fix, take_rays
from beamsight.tracking.link_model import (
    HYPOTHESIS,
    STATE_SIZE,
    UNKNOWN_SPEED_MPS,
    LinkModel,
    start,
)
from beamsight.tracking.road import gaussian_terms

OFF_ROAD_SHARE = 0.01
OFF_ROAD_RANGES_M = (2.5, 150.0)
NUM_OFF_ROAD, OFF_ROAD_REACH_M = 16, 100.0
"""Gaussians along a ray; and the deviation of the one round a fix."""
RAY_GATE = 16.0
"""A squared Mahalanobis distance, beyond which a stretch of road is not on a ray."""
SAME_MODE = 4.0
"""A squared Mahalanobis distance, within which two Gaussians are merged."""
NEGLIGIBLE_NATS = 10.0


@compiled
def newborn(
    fix: np.ndarray, rays: np.ndarray, road: np.ndarray, is_entry: bool, model: LinkModel, most: int
) -> np.ndarray:
    """At most `most` hypotheses from a fix, from rays or from both; the likeliest first.

    Their weights are against clutter, as those that `take_fix` and `take_rays` give.
    """
    has_fix = not math.isnan(fix["position_m"][0])
    candidates, count = np.empty(len(road) + NUM_OFF_ROAD, HYPOTHESIS), 0
    for component in road:
        log_weight = component["log_entry"] if is_entry else component["log_traffic"]
        if log_weight > -np.inf and (has_fix or _is_on_a_ray(component, rays, model)):
            start(candidates[count], component["mean"], component["covariance"], model)
            candidates[count]["log_weight"] = log_weight
            count += 1
    for number in range(1 if has_fix else NUM_OFF_ROAD):
        _off_road(candidates[count], number, fix, rays, model)
        count += 1
    for candidate in candidates[:count]:
        if has_fix:
            candidate["log_weight"] += take_fix(candidate, fix, model, True)
        if len(rays):
            is_near = candidate["log_weight"] > -2 * NEGLIGIBLE_NATS
            candidate["log_weight"] += (
                take_rays(candidate, rays, model, True) if is_near else -np.inf
            )
    return reduced(candidates[:count], most)


@compiled
def _is_on_a_ray(component: np.ndarray, rays: np.ndarray, model: LinkModel) -> bool:
    """A cheap test, which spares most components the update."""
    mean, covariance = component["mean"], component["covariance"]
    for ray in rays:
        if ray["prior"] > 0:
            east_m = mean[0] + ray["lead_s"] * mean[2] - ray["origin_m"][0]
            north_m = mean[1] + ray["lead_s"] * mean[3] - ray["origin_m"][1]
            across_m = north_m * math.cos(ray["azimuth_rad"])
            across_m -= east_m * math.sin(ray["azimuth_rad"])
            angle = ray["azimuth_variance"] + ray["is_beam"] * model.pointing_rad**2
            spread_m2 = covariance[0, 0] + covariance[1, 1] + angle * (east_m**2 + north_m**2)
            if across_m**2 < RAY_GATE * spread_m2:
                return True
    return False


@compiled
def _off_road(
    candidate: np.ndarray, number: int, fix: np.ndarray, rays: np.ndarray, model: LinkModel
) -> None:
    """A vehicle may be where none has been: round its fix, or at some range along its ray."""
    mean, covariance = np.zeros(4), np.zeros((4, 4))
    log_weight, deviation_m = math.log(OFF_ROAD_SHARE), OFF_ROAD_REACH_M
    mean[0], mean[1] = fix["position_m"][0], fix["position_m"][1]
    if math.isnan(mean[0]):
        ray = rays[0]
        factor = (OFF_ROAD_RANGES_M[1] / OFF_ROAD_RANGES_M[0]) ** (1 / (NUM_OFF_ROAD - 1))
        range_m = OFF_ROAD_RANGES_M[0] * factor**number
        mean[0] = ray["origin_m"][0] + range_m * math.cos(ray["azimuth_rad"])
        mean[1] = ray["origin_m"][1] + range_m * math.sin(ray["azimuth_rad"])
        deviation_m = range_m * (factor - 1) / 2
        # It stands for its sector of a half plane, with as much weight in each octave of range.
        log_weight += math.log((factor - 1) / math.pi / NUM_OFF_ROAD)
    for axis in range(2):
        covariance[axis, axis] = deviation_m**2
        covariance[2 + axis, 2 + axis] = UNKNOWN_SPEED_MPS**2
    start(candidate, mean, covariance, model)
    candidate["log_weight"] = log_weight


@compiled
def reduced(candidates: np.ndarray, most: int) -> np.ndarray:
    """Gaussian mixture reduction: the heaviest absorbs those like it, and so on (Salmond 1990)."""
    modes, count = np.empty(most, HYPOTHESIS), 0
    while count < most:
        heaviest = 0
        for index in range(len(candidates)):
            if candidates[index]["log_weight"] > candidates[heaviest]["log_weight"]:
                heaviest = index
        top = candidates[heaviest]["log_weight"]
        if not top > (modes[0]["log_weight"] - NEGLIGIBLE_NATS if count else -np.inf):
            break
        modes[count] = candidates[heaviest]
        candidates[heaviest]["log_weight"] = -np.inf
        for candidate in candidates:
            is_heavy = candidate["log_weight"] > top - NEGLIGIBLE_NATS
            if is_heavy and _is_alike(candidates[heaviest], candidate):
                _absorb(modes[count], candidate)
                candidate["log_weight"] = -np.inf
        count += 1
    return modes[:count]


@compiled
def _is_alike(one: np.ndarray, other: np.ndarray) -> bool:
    squared, a, b = 0.0, one["covariance"], other["covariance"]
    for i in (0, 2):
        squared += gaussian_terms(
            one["mean"][i] - other["mean"][i],
            one["mean"][i + 1] - other["mean"][i + 1],
            a[i, i] + b[i, i],
            a[i, i + 1] + b[i, i + 1],
            a[i + 1, i + 1] + b[i + 1, i + 1],
        )[0]
    return squared < SAME_MODE


@compiled
def _absorb(mode: np.ndarray, other: np.ndarray) -> None:
    """Moment matching."""
    share = 1 / (1 + math.exp(mode["log_weight"] - other["log_weight"]))
    mean, covariance = mode["mean"], mode["covariance"]
    for i in range(STATE_SIZE):
        for j in range(STATE_SIZE):
            apart = (other["mean"][i] - mean[i]) * (other["mean"][j] - mean[j])
            change = other["covariance"][i, j] - covariance[i, j] + (1 - share) * apart
            covariance[i, j] += share * change
    for i in range(STATE_SIZE):
        mean[i] += share * (other["mean"][i] - mean[i])
    mode["log_weight"] -= math.log1p(-share)
    mode["support"] = max(mode["support"], other["support"])
