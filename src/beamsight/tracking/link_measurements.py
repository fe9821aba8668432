"""What a GNSS fix, a ray and the road say about a link's state.

Each sensor's function gives the log of the measurement's likelihood over that of clutter, and
updates the hypothesis only if the measurement is likelier to be the vehicle's than clutter.
"""

import math

import numpy as np

from beamsight.support.compiled import compiled
from beamsight.tracking.link_model import (
    CLOCK,
    GNSS_BIAS,
    LATENCY,
    POINTING,
    POSITION,
    STATE_SIZE,
    VELOCITY,
    LinkModel,
    Measurement,
    correct,
    expected,
    innovation_terms,
)
from beamsight.tracking.road import SLOWEST_MPS, likeliest_component

FIX = np.dtype([("position_m", float, 2), ("age_s", float), ("variance_factor", float)])
"""The position is NaN where there is no fix."""
RAY = np.dtype(
    [
        ("prior", float),
        ("origin_m", float, 2),
        ("azimuth_rad", float),
        ("azimuth_variance", float),
        ("is_beam", bool),
        ("lead_s", float),
        ("left_azimuth_rad", float),
        ("rise", float),
        ("rise_variance", float),
        ("range_m", float),
        ("range_variance", float),
        ("level_db", float),
    ]
)
"""A direction from the array: a beam's, or that of one path of the CSI.

`prior` is the probability that it points at the vehicle, and 0 for none. A beam points to where
the vehicle's reference position will be in `lead_s`. `rise` is the sine of the elevation, or NaN.
An array of one row measures only the angle from its axis, which points to `left_azimuth_rad`
(otherwise NaN). `range_m` is known but for wraps, or NaN. `level_db` is against a direct path
of one metre.
"""

GNSS_OUTLIER_SHARE, GNSS_OUTLIER_AREA_M2 = 0.05, 400.0
MOST_JUMP_NATS = 2.0
CLUTTER_SPAN_RAD = math.pi / 2
"""Over which reflections arrive."""
ANTENNA_HEIGHT_DEVIATION_M = 0.6
"""Vehicles differ, and a bounce off the road that is not resolved moves the elevation."""
RISE_OUTLIER_SHARE = 0.1
FADED_RATIO = 0.1
"""A direct path may be diffracted round a blocker, and stay weak; it is never too strong."""
TOO_STRONG_RATIO, FADED_DEVIATIONS = 0.01, 1.5
NEAREST_M = 1.0
NO_ROW_VARIANCE = 1 / (2 * math.pi)
"""Of an empty row of a `Measurement`, so that its density is 1."""
ROAD_GATE = 9.0
"""A squared Mahalanobis distance, beyond which a vehicle has left the road."""
OFF_ROAD_NATS_PER_S = 5.0
ROAD_MEMORY_S = 2.0
"""A vehicle's place within its lane is a new draw about this often."""


@compiled
def fix_measurement(hypothesis: np.ndarray, fix: np.ndarray, model: LinkModel) -> Measurement:
    """z = p - (latency + age) v + bias, linearised in the latency."""
    rows, mean = np.zeros((2, STATE_SIZE)), hypothesis["mean"]
    for axis in range(2):
        rows[axis, POSITION + axis] = rows[axis, GNSS_BIAS + axis] = 1.0
        rows[axis, VELOCITY + axis] = -(mean[LATENCY] + fix["age_s"])
        rows[axis, LATENCY] = -mean[VELOCITY + axis]
    values = (
        fix["position_m"][0] - model.gnss_mean_east_m - mean[LATENCY] * mean[VELOCITY],
        fix["position_m"][1] - model.gnss_mean_north_m - mean[LATENCY] * mean[VELOCITY + 1],
    )
    variance_m2 = fix["variance_factor"] * model.gnss_noise_m**2
    return Measurement(rows, values, (variance_m2, variance_m2))


@compiled
def take_fix(hypothesis: np.ndarray, fix: np.ndarray, model: LinkModel, always: bool) -> float:
    measurement = fix_measurement(hypothesis, fix, model)
    log_density = innovation_terms(hypothesis, measurement)[1]
    log_ratio = log_density + math.log(GNSS_OUTLIER_AREA_M2 / GNSS_OUTLIER_SHARE)
    if log_ratio > 0 or always:
        correct(hypothesis, measurement)
    return log_ratio


@compiled
def jump_nats(hypothesis: np.ndarray, fix: np.ndarray, model: LinkModel) -> float:
    """What a fix costs as an outlier. A reflection throws it by metres, but not by many."""
    measurement, squared_m2 = fix_measurement(hypothesis, fix, model), 0.0
    for row in range(2):
        squared_m2 += (measurement.values[row] - expected(hypothesis, measurement.rows, row)) ** 2
    return min(squared_m2 / GNSS_OUTLIER_AREA_M2, MOST_JUMP_NATS)


@compiled
def take_rays(hypothesis: np.ndarray, rays: np.ndarray, model: LinkModel, always: bool) -> float:
    """Of several rays the likeliest is taken: the nearest-neighbour filter."""
    best, best_log, clutter = 0, -np.inf, 1.0
    for index in range(len(rays)):
        if rays[index]["prior"] > 0:
            clutter -= rays[index]["prior"]
            log_ratio = _ray_log_ratio(hypothesis, rays[index], model)
            if log_ratio > best_log:
                best, best_log = index, log_ratio
    best_log -= math.log(clutter)
    if best_log > 0 or always:
        correct(hypothesis, _ray_measurement(hypothesis, rays[best], model))
        if not rays[best]["is_beam"]:
            hypothesis["is_faded"] = (
                _excess_db(hypothesis, rays[best], model) < -FADED_DEVIATIONS * model.level_db
            )
    return best_log


@compiled
def _excess_db(hypothesis: np.ndarray, ray: np.ndarray, model: LinkModel) -> float:
    """Over a direct path in free space."""
    return float(ray["level_db"] + 20 * math.log10(_ranges_m(hypothesis, ray, model)[1]))


@compiled
def _ranges_m(hypothesis: np.ndarray, ray: np.ndarray, model: LinkModel) -> tuple[float, float]:
    """From the ray's origin to the vehicle: over the ground, and through the air."""
    mean, origin_m = hypothesis["mean"], ray["origin_m"]
    ground_m = max(math.hypot(mean[0] - origin_m[0], mean[1] - origin_m[1]), NEAREST_M)
    up_m = 0.0 if math.isnan(model.antenna_up_m) else model.antenna_up_m
    return ground_m, math.hypot(ground_m, up_m)


@compiled
def _ray_measurement(hypothesis: np.ndarray, ray: np.ndarray, model: LinkModel) -> Measurement:
    """The distances across and along a path, in which the state is linear.

    With n across the path and e along it:  n'p = 0,  e'p / cos(elevation) + clock = range.
    """
    ground_m, slant_m = _ranges_m(hypothesis, ray, model)
    azimuth_rad = ray["azimuth_rad"]
    if not math.isnan(ray["left_azimuth_rad"]):
        cosine = math.cos(ray["left_azimuth_rad"] - azimuth_rad) * slant_m / ground_m
        azimuth_rad = ray["left_azimuth_rad"] - math.acos(min(max(cosine, -1.0), 1.0))
    if math.isnan(ray["range_m"]):
        return _bearing_measurement(hypothesis, ray, float(azimuth_rad), ground_m)
    east, north = math.cos(azimuth_rad), math.sin(azimuth_rad)
    rows = np.zeros((2, STATE_SIZE))
    rows[0, POSITION], rows[0, POSITION + 1] = -north, east
    across_m2 = ray["azimuth_variance"] * ground_m**2
    stretch = slant_m / ground_m
    rows[1, POSITION], rows[1, POSITION + 1], rows[1, CLOCK] = stretch * east, stretch * north, 1.0
    wraps = math.floor((expected(hypothesis, rows, 1) - ray["range_m"]) / model.wrap_m + 0.5)
    height_m2 = ANTENNA_HEIGHT_DEVIATION_M**2 * (1 - 1 / stretch**2) / 4
    return Measurement(
        rows,
        (0.0, ray["range_m"] + wraps * model.wrap_m),
        (across_m2, ray["range_variance"] + height_m2),
    )


@compiled
def _bearing_measurement(
    hypothesis: np.ndarray, ray: np.ndarray, measured_rad: float, ground_m: float
) -> Measurement:
    """The azimuth of p + lead v - origin, plus a beam's pointing error; times the range.

    It is linearised about the prediction. About the noisy ray, it would pull the range in.
    """
    mean, origin_m, lead_s = hypothesis["mean"], ray["origin_m"], ray["lead_s"]
    azimuth_rad = math.atan2(
        mean[1] + lead_s * mean[VELOCITY + 1] - origin_m[1],
        mean[0] + lead_s * mean[VELOCITY] - origin_m[0],
    )
    rows, across = np.zeros((2, STATE_SIZE)), (-math.sin(azimuth_rad), math.cos(azimuth_rad))
    for axis in range(2):
        rows[0, POSITION + axis], rows[0, VELOCITY + axis] = across[axis], lead_s * across[axis]
    rows[0, POINTING] = ground_m * ray["is_beam"]
    missed_rad = (measured_rad - azimuth_rad + math.pi) % (2 * math.pi) - math.pi
    across_m = across[0] * origin_m[0] + across[1] * origin_m[1] + ground_m * missed_rad
    return Measurement(
        rows, (across_m, 0.0), (ray["azimuth_variance"] * ground_m**2, NO_ROW_VARIANCE)
    )


@compiled
def _ray_log_ratio(hypothesis: np.ndarray, ray: np.ndarray, model: LinkModel) -> float:
    mean, azimuth_rad = hypothesis["mean"], ray["azimuth_rad"]
    east_m, north_m = mean[0] - ray["origin_m"][0], mean[1] - ray["origin_m"][1]
    if east_m * math.cos(azimuth_rad) + north_m * math.sin(azimuth_rad) <= 0:
        return -np.inf
    ground_m, slant_m = _ranges_m(hypothesis, ray, model)
    log_density = innovation_terms(hypothesis, _ray_measurement(hypothesis, ray, model))[1]
    ratio = ray["prior"] * ground_m * CLUTTER_SPAN_RAD
    if not math.isnan(ray["range_m"]):
        ratio *= model.wrap_m
    if not math.isnan(ray["rise"] + model.antenna_up_m):
        variance = ray["rise_variance"] + (ANTENNA_HEIGHT_DEVIATION_M / slant_m) ** 2
        squared = (ray["rise"] - model.antenna_up_m / slant_m) ** 2 / variance
        ratio *= RISE_OUTLIER_SHARE + math.exp(-squared / 2)
    if not ray["is_beam"] and model.level_db < np.inf:
        excess_db = _excess_db(hypothesis, ray, model)
        tail = 1.0 if hypothesis["is_faded"] else FADED_RATIO
        tail = tail if excess_db < 0 else TOO_STRONG_RATIO
        ratio *= max(tail, math.exp(-((excess_db / model.level_db) ** 2) / 2))
    return log_density + math.log(ratio)


@compiled
def keep_to_road(hypothesis: np.ndarray, road: np.ndarray, step_s: float) -> None:
    """A pseudo-measurement: across the lane, the vehicle is and moves as the traffic there does.

    It is spread over `ROAD_MEMORY_S`, so that the frame rate does not change its strength
    (Simon 2010, "Kalman filtering with state constraints", on soft constraints).
    """
    index = likeliest_component(road, hypothesis["mean"], hypothesis["covariance"], ROAD_GATE)[0]
    if index < 0:
        hypothesis["log_weight"] -= OFF_ROAD_NATS_PER_S * step_s * (len(road) > 0)
        return
    mean, covariance = road[index]["mean"], road[index]["covariance"]
    speed_mps = math.hypot(mean[2], mean[3])
    if step_s <= 0:
        return
    rows, values, variances = np.zeros((2, STATE_SIZE)), np.zeros(2), np.zeros(2)
    if speed_mps < SLOWEST_MPS:  # There is no lane to keep, but traffic here hardly moves.
        rows[0, VELOCITY] = rows[1, VELOCITY + 1] = 1.0
    else:
        for axis in (POSITION, VELOCITY):
            rows[axis // 2, axis], rows[axis // 2, axis + 1] = (
                -mean[3] / speed_mps,
                mean[2] / speed_mps,
            )
    for row in range(2):
        for i in range(4):
            values[row] += rows[row, i] * mean[i]
            for j in range(4):
                variances[row] += rows[row, i] * covariance[i, j] * rows[row, j]
    weak = max(ROAD_MEMORY_S / step_s, 1.0)
    correct(
        hypothesis,
        Measurement(rows, (values[0], values[1]), (weak * variances[0], weak * variances[1])),
    )
