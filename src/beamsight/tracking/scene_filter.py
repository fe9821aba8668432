"""One track's Kalman filter: constant velocity, and a slow error for each sensor.

A detector makes much the same error in one frame as in the next, so averaging does not remove
it. The state is therefore x = (p, v, b_1 ... b_4): position, velocity, and for each sensor a
first-order Gauss-Markov process b of unit variance (Bar-Shalom et al. 2001, section 8.2).
A detection of covariance R, taken `age` ago, of which the share c is slow, is

    z = p - age v + (c R)^(1/2) b + white noise of covariance (1 - c) R.

While a good sensor sees the track, a poor one mostly learns its own b and does not move p.
"""

from functools import lru_cache

import numpy as np
from jaxtyping import Float
from numba import njit

from beamsight.tracking import kalman

SENSORS = ("lidar", "boxes", "camera", "radar")
"""In the order in which they are taken in: the most exact first."""
SLOW_SHARE = (0.5, 0.6, 0.6, 0.5)
"""Of the variance of each sensor's detections."""
SLOW_MEMORY_S = (1.5, 2.0, 2.0, 2.0)
REGISTRATION_RAD = (0.0, 0.006, 0.006, 0.006)
"""By sensor: the error of its calibration against the LiDAR's, which no detector knows of."""
ACCELERATION_M2PS3 = 1.0
"""Power spectral density of the white acceleration, along each axis."""
SIDEWAYS_SHARE = 0.3
SURPRISE_GAIN, CALM, MANOEUVRE_GAIN = 0.3, 0.7, 20.0
FIRST_SPEED_MPS = 9.0
"""Standard deviation of a new track's velocity, along each axis."""
RADIAL_SPEED_ERROR_MPS = 0.6
SLIP_MPS, SLIP_RAD, SLIP_GATE = 0.5, 0.08, 9.0
"""How far a vehicle's velocity departs from a measured heading, beyond that one's own error."""
MOST_HEADING_ERROR_RAD = 0.4
HUBER = 5.0
MEDIAN_SQUARE, SCALE_STEP, MOST_SCALE = 0.455, 1.05, 50.0
TAIL = 6.0
"""Degrees of freedom of Student's t distribution, which the detections' errors follow."""
GATE = 25.0
"""Squared Mahalanobis distance, which 99.9% of right detections keep within."""

STATES = 4 + 2 * len(SENSORS)
TRACK = np.dtype(
    [
        ("number", int),
        ("mean", float, STATES),
        ("covariance", float, (STATES, STATES)),
        ("size_m", float, 3),
        ("size_weight", float, 3),
        ("heading_rad", float),
        ("has_moved", bool),
        ("surprise", float, 2),  # Running mean of the innovations, in standard deviations.
        ("existence", float),
        ("miss_ratio", float),  # This frame's likelihood ratio if nothing detects it, else 0.
        ("confidence", float),
        ("unseen_s", float, len(SENSORS)),
        ("detection_chance", float, len(SENSORS)),
    ],
    align=True,
)
DETECTION = np.dtype(
    [
        ("position_m", float, 2),
        ("axes", float, (2, 2)),  # The covariance's eigenvectors, as rows.
        ("variance_m2", float, 2),  # Along them, of the whole error.
        ("slow_m", float, 2),
        ("confidence", float),
        ("size_m", float, 3),
        ("size_error_m", float, 3),
        ("heading_rad", float),
        ("heading_error_rad", float),
        ("sight", float, 2),  # Unit vector from the sensor.
        ("range_m", float),
        ("radial_speed_mps", float),
        ("age_s", float),
        ("sensor", int),
        ("repeats_boxes", bool),
    ],
    align=True,
)


@lru_cache(maxsize=16)
def motion_model(
    step_s: float,
) -> tuple[Float[np.ndarray, "state state"], Float[np.ndarray, "state state"]]:
    """The transition F and the process noise Q (Bar-Shalom et al. 2001, section 6.2.2)."""
    kept = np.exp(-step_s / np.repeat([np.inf, np.inf, *SLOW_MEMORY_S], 2))
    transition, noise = np.diag(kept), np.diag(1 - kept**2)
    for position, velocity in ((0, 2), (1, 3)):
        transition[position, velocity] = step_s
        noise[position, position] = ACCELERATION_M2PS3 * step_s**3 / 3
        noise[position, velocity] = noise[velocity, position] = ACCELERATION_M2PS3 * step_s**2 / 2
        noise[velocity, velocity] = ACCELERATION_M2PS3 * step_s
    return transition, noise


@njit(cache=True)
def shape_noise(
    track: np.void, noise: Float[np.ndarray, "state state"], own: Float[np.ndarray, "state state"]
) -> None:
    """Fill in the motion's part of a track's own Q: vehicles brake harder than they swerve."""
    cos, sin = np.cos(track["heading_rad"]), np.sin(track["heading_rad"])
    aside = SIDEWAYS_SHARE if track["has_moved"] else 1.0
    boost = 1 + MANOEUVRE_GAIN * max(
        track["surprise"][0] ** 2 + track["surprise"][1] ** 2 - CALM, 0.0
    )
    skew = (1 - aside) * cos * sin
    shape = ((cos**2 + aside * sin**2, skew), (skew, sin**2 + aside * cos**2))
    for i in range(4):
        for j in range(4):
            own[i, j] = boost * noise[i - i % 2, j - j % 2] * shape[i % 2][j % 2]


@njit(cache=True)
def set_error(found: np.void, scale: Float[np.ndarray, " 2"], xx_m2: float, xy_m2: float, yy_m2: float) -> None:
    """Store a covariance by its principal axes, along which the errors are independent."""
    angle_rad = np.arctan2(2 * xy_m2, xx_m2 - yy_m2) / 2
    axes = found["axes"]
    axes[0, 0] = axes[1, 1] = np.cos(angle_rad)
    axes[0, 1] = np.sin(angle_rad)
    axes[1, 0] = -axes[0, 1]
    middle_m2, half_gap_m2 = (xx_m2 + yy_m2) / 2, np.hypot((xx_m2 - yy_m2) / 2, xy_m2)
    registration_m2 = (REGISTRATION_RAD[found["sensor"]] * found["range_m"]) ** 2
    for axis, sign in enumerate((1, -1)):
        own_m2 = scale[axis] * max(middle_m2 + sign * half_gap_m2, 1e-6)
        found["variance_m2"][axis] = own_m2 + 1.1 * registration_m2
        found["slow_m"][axis] = np.sqrt(SLOW_SHARE[found["sensor"]] * own_m2 + registration_m2)


@njit(cache=True)
def _position_row(
    found: np.void, axis: int, row: Float[np.ndarray, " state"]
) -> tuple[float, float]:
    """Fill in h for one principal axis. Returns z and the white noise's variance."""
    sensor, slow_m, measured_m = found["sensor"], found["slow_m"][axis], 0.0
    row[:] = 0.0
    for i in range(2):
        unit = found["axes"][axis, i]
        row[i], row[2 + i], row[4 + 2 * sensor + i] = unit, -found["age_s"] * unit, slow_m * unit
        measured_m += unit * found["position_m"][i]
    return measured_m, found["variance_m2"][axis] - slow_m**2


@njit(cache=True)
def _speed_row(track: np.void, found: np.void, row: Float[np.ndarray, " state"]) -> float:
    """Fill in h for the radial speed. Returns the noise's variance."""
    row[:] = 0.0
    row[2], row[3] = found["sight"][0], found["sight"][1]
    # Where the bearing is wrong, some of the speed across the line of sight appears along it.
    across_mps = track["mean"][3] * row[2] - track["mean"][2] * row[3]
    bearing_rad2 = min(found["variance_m2"][0] / found["range_m"] ** 2, 1.0)
    return RADIAL_SPEED_ERROR_MPS**2 + across_mps**2 * bearing_rad2


@njit(cache=True)
def _expected(track: np.void, row: Float[np.ndarray, " state"]) -> float:
    """h x."""
    total = 0.0
    for i in range(STATES):
        total += row[i] * track["mean"][i]
    return total


@njit(cache=True)
def _spread(
    track: np.void, left: Float[np.ndarray, " state"], right: Float[np.ndarray, " state"]
) -> float:
    """h_1 P h_2'."""
    total = 0.0
    for i in range(STATES):
        if left[i] != 0:
            for j in range(STATES):
                total += left[i] * track["covariance"][i, j] * right[j]
    return total


@njit(cache=True)
def match_scale(track: np.void, found: np.void, scale: Float[np.ndarray, " 2"]) -> None:
    """Covariance matching, on a track that another sensor holds: a step towards the scale at which
    half of the residuals along each axis lie within 0.67 standard deviations."""
    mean, covariance = track["mean"], track["covariance"]
    for axis in range(2):
        miss_m, variance_m2 = 0.0, found["variance_m2"][axis]
        for i in range(2):
            unit = found["axes"][axis, i]
            miss_m += unit * (found["position_m"][i] - mean[i] + found["age_s"] * mean[2 + i])
            variance_m2 += unit**2 * covariance[i, i]
        step = SCALE_STEP if miss_m**2 > MEDIAN_SQUARE * variance_m2 else 1 / SCALE_STEP
        scale[axis] = min(max(scale[axis] * step, 1.0), MOST_SCALE)


@njit(cache=True)
def is_near(track: np.void, found: np.void, margin_m: float) -> bool:
    """A quick test that nothing within the gate fails, so that most pairs cost little."""
    mean, covariance, age_s = track["mean"], track["covariance"], found["age_s"]
    for axis in range(2):
        east, north = found["axes"][axis, 0], found["axes"][axis, 1]
        miss_m = east * (found["position_m"][0] - mean[0] + age_s * mean[2])
        miss_m += north * (found["position_m"][1] - mean[1] + age_s * mean[3])
        spread_m2 = covariance[0, 0] + covariance[1, 1] + found["variance_m2"][axis]
        spread_m2 += age_s**2 * (covariance[2, 2] + covariance[3, 3])
        if not miss_m**2 < 2 * (GATE * spread_m2 + margin_m**2):
            return False
    return True


@njit(cache=True)
def surprise(
    track: np.void, found: np.void, rows: Float[np.ndarray, "2 state"]
) -> tuple[float, float]:
    """The squared Mahalanobis distance d^2 = y' S^-1 y, and -log N(y; 0, S). `rows` is scratch."""
    first, second = rows[0], rows[1]
    y_1, s_11 = _position_row(found, 0, first)
    y_2, s_22 = _position_row(found, 1, second)
    y_1 -= _expected(track, first)
    y_2 -= _expected(track, second)
    s_11 += _spread(track, first, first)
    s_22 += _spread(track, second, second)
    s_12 = _spread(track, first, second)
    determinant = s_11 * s_22 - s_12**2
    distance2 = (s_22 * y_1**2 - 2 * s_12 * y_1 * y_2 + s_11 * y_2**2) / determinant
    log_scale = np.log(2 * np.pi) + np.log(determinant) / 2
    if not np.isnan(found["radial_speed_mps"]):
        s_33 = _speed_row(track, found, first) + _spread(track, first, first)
        distance2 += (found["radial_speed_mps"] - _expected(track, first)) ** 2 / s_33
        # Relative to the speed of something unknown, so that all sensors' costs are alike.
        log_scale += np.log(s_33 / FIRST_SPEED_MPS**2) / 2
    return distance2, (TAIL + 2) / 2 * np.log1p(distance2 / TAIL) + log_scale


@njit(cache=True)
def correct(track: np.void, found: np.void, row: Float[np.ndarray, " state"]) -> None:
    """The Kalman update with one detection. `row` is scratch."""
    for axis in range(3):
        if axis < 2:
            measured, variance = _position_row(found, axis, row)
        else:
            measured, variance = found["radial_speed_mps"], _speed_row(track, found, row)
        if not np.isnan(measured):
            innovation = measured - _expected(track, row)
            total = variance + _spread(track, row, row)
            if axis < 2:
                east, north, surprise = row[0], row[1], track["surprise"]
                change = SURPRISE_GAIN * (
                    innovation / np.sqrt(total) - surprise[0] * east - surprise[1] * north
                )
                surprise[0] += change * east
                surprise[1] += change * north
            variance += max(innovation**2 / HUBER - total, 0.0)
            kalman.update(track["mean"][:], track["covariance"][:], row, innovation, variance)
    if found["heading_error_rad"] < MOST_HEADING_ERROR_RAD:
        # A vehicle does not move sideways: its speed across the heading is measured as zero.
        mean, covariance = track["mean"][:], track["covariance"][:]
        row[:] = 0.0
        row[2], row[3] = -np.sin(found["heading_rad"]), np.cos(found["heading_rad"])
        speed2 = mean[2] ** 2 + mean[3] ** 2 + covariance[2, 2] + covariance[3, 3]
        variance = SLIP_MPS**2 + speed2 * (SLIP_RAD**2 + found["heading_error_rad"] ** 2)
        across_mps = _expected(track, row)
        if across_mps**2 < SLIP_GATE * (variance + _spread(track, row, row)):
            kalman.update(mean, covariance, row, -across_mps, variance)


@njit(cache=True)
def start(track: np.void, found: np.void) -> None:
    """The prior of a new track, which says nothing of its position. `correct` comes next."""
    for i in range(STATES):
        track["mean"][i] = found["position_m"][i] if i < 2 else 0.0
        for j in range(STATES):
            track["covariance"][i, j] = 0.0
        track["covariance"][i, i] = 1e6 if i < 2 else FIRST_SPEED_MPS**2 if i < 4 else 1.0
