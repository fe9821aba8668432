"""One track's Kalman filter: constant velocity, and a slow error for each sensor.

A detector makes much the same error in one frame as in the next, so averaging does not remove
it. The state is therefore x = (p, v, b_1 ... b_4): position, velocity, and for each sensor a
first-order Gauss-Markov process b of unit variance (Bar-Shalom et al. 2001, chapter 8).
A detection taken `age` ago, whose error has a slow part of covariance B and a white one, is

    z = p - age v + B^(1/2) b + white noise.

While a good sensor sees the track, a poor one mostly learns its own b and hardly moves p.
"""

from functools import lru_cache

import numpy as np
from jaxtyping import Float
from numba import njit

from beamsight.tracking import kalman
from beamsight.tracking.scene_records import STATES

SLOW_MEMORY_S = (1.5, 2.0, 2.0, 2.0)
"""By sensor: the correlation time of its slow error."""
ACCELERATION_M2PS3, SIDEWAYS_SHARE = 1.0, 0.3
"""Power spectral density of the white acceleration, and its share across a vehicle's heading."""
LAG_GAIN, LAG_MEMORY_S, CALM_LAG2, MANOEUVRE_GAIN = 0.3, 0.5, 0.7, 20.0
"""Innovations that keep their sign show a manoeuvre, and raise the process noise."""
FIRST_POSITION_M, FIRST_SPEED_MPS = 1000.0, 9.0
"""Standard deviations of a new track's state, along each axis."""
RADIAL_SPEED_ERROR_MPS = 0.6
SLIP_MPS, SLIP_RAD, SLIP_GATE = 0.5, 0.08, 9.0
"""How far a vehicle's velocity departs from a measured heading, beyond that one's own error."""
MOST_HEADING_ERROR_RAD = 0.4
GATE = 25.0
"""The largest squared Mahalanobis distance of a track's own detection."""
TAIL = 6.0
"""Degrees of freedom of Student's t distribution, which real detections' errors follow."""
OUTLIER_DISTANCE2 = 5.0
"""An innovation beyond this has its variance raised until it is not."""
MEDIAN_DISTANCE2, SCALE_STEP, MOST_SCALE = 0.455, 1.05, 50.0
"""The median of chi-squared with one degree of freedom, at which `match_scale` aims."""


@lru_cache(maxsize=16)
def motion_model(
    step_s: float,
) -> tuple[Float[np.ndarray, "state state"], Float[np.ndarray, "state state"]]:
    """The transition F and the process noise Q (Bar-Shalom et al. 2001, chapter 6)."""
    kept = np.exp(-step_s / np.repeat([np.inf, np.inf, *SLOW_MEMORY_S], 2))
    transition, noise = np.diag(kept), np.diag(1 - kept**2)
    for position, velocity in ((0, 2), (1, 3)):
        transition[position, velocity] = step_s
        noise[position, position] = ACCELERATION_M2PS3 * step_s**3 / 3
        noise[position, velocity] = noise[velocity, position] = ACCELERATION_M2PS3 * step_s**2 / 2
        noise[velocity, velocity] = ACCELERATION_M2PS3 * step_s
    return transition, noise


@njit(cache=True)
def start(track: np.void, found: np.void) -> None:
    """The prior of a new track, which says nothing of its position. `correct` comes next."""
    track["lag"][0] = track["lag"][1] = 0.0
    for i in range(STATES):
        track["mean"][i] = found["position_m"][i] if i < 2 else 0.0
        for j in range(STATES):
            track["covariance"][i, j] = 0.0
        deviation = FIRST_POSITION_M if i < 2 else FIRST_SPEED_MPS if i < 4 else 1.0
        track["covariance"][i, i] = deviation**2


@njit(cache=True)
def predict(
    track: np.void,
    step_s: float,
    transition: Float[np.ndarray, "state state"],
    noise: Float[np.ndarray, "state state"],
    own: Float[np.ndarray, "state state"],
) -> None:
    """With the track's own Q, as vehicles brake harder than they swerve. `own` is a copy of Q."""
    cos, sin, lag = np.cos(track["heading_rad"]), np.sin(track["heading_rad"]), track["lag"]
    aside = SIDEWAYS_SHARE if track["has_moved"] else 1.0
    skew = (1 - aside) * cos * sin
    shape = ((cos**2 + aside * sin**2, skew), (skew, sin**2 + aside * cos**2))
    boost = 1 + MANOEUVRE_GAIN * max(lag[0] ** 2 + lag[1] ** 2 - CALM_LAG2, 0.0)
    for i in range(4):
        for j in range(4):
            own[i, j] = boost * noise[i - i % 2, j - j % 2] * shape[i % 2][j % 2]
    kalman.predict(track["mean"][:], track["covariance"][:], transition, own)
    for i in range(2):
        lag[i] *= np.exp(-step_s / LAG_MEMORY_S)


@njit(cache=True)
def _residual(track: np.void, found: np.void, axis: int) -> tuple[float, float]:
    """Along one principal axis, z - p and its variance, as if the slow error were unknown."""
    mean, covariance, age_s = track["mean"], track["covariance"], found["age_s"]
    east, north = found["axes"][axis, 0], found["axes"][axis, 1]
    miss_m = east * (found["position_m"][0] - mean[0] + age_s * mean[2])
    miss_m += north * (found["position_m"][1] - mean[1] + age_s * mean[3])
    variance_m2 = found["variance_m2"][axis] + age_s**2 * (covariance[2, 2] + covariance[3, 3])
    variance_m2 += east**2 * covariance[0, 0] + north**2 * covariance[1, 1]
    return miss_m, variance_m2 + 2 * east * north * covariance[0, 1]


@njit(cache=True)
def is_near(track: np.void, found: np.void) -> bool:
    """A coarse gate, so that most pairs cost little. What is not finite fails it."""
    for axis in (1, 0):
        miss_m, variance_m2 = _residual(track, found, axis)
        if not miss_m**2 < 2 * GATE * variance_m2 < np.inf:
            return False
    return True


@njit(cache=True)
def match_scale(track: np.void, found: np.void, scale: Float[np.ndarray, " 2"]) -> None:
    """Covariance matching: step a sensor's variances towards what its residuals show."""
    for axis in range(2):
        miss_m, variance_m2 = _residual(track, found, axis)
        step = SCALE_STEP if miss_m**2 > MEDIAN_DISTANCE2 * variance_m2 else 1 / SCALE_STEP
        scale[axis] = min(max(scale[axis] * step, 1.0), MOST_SCALE)


@njit(cache=True)
def _position_row(
    track: np.void, found: np.void, axis: int, row: Float[np.ndarray, " state"]
) -> tuple[float, float]:
    """Fill in h for one principal axis. Returns the innovation and the white noise's variance."""
    slow, slow_m, measured_m = 4 + 2 * found["sensor"], found["slow_m"][axis], 0.0
    row[:] = 0.0
    for i in range(2):
        unit = found["axes"][axis, i]
        row[i], row[2 + i], row[slow + i] = unit, -found["age_s"] * unit, slow_m * unit
        measured_m += unit * found["position_m"][i]
    for i in range(STATES):
        measured_m -= row[i] * track["mean"][i]
    return measured_m, found["variance_m2"][axis] - slow_m**2


@njit(cache=True)
def _speed_row(
    track: np.void, east: float, north: float, error_rad2: float, row: Float[np.ndarray, " state"]
) -> tuple[float, float]:
    """Fill in h for the speed along a unit vector whose direction has the given variance.

    Returns h x, and the variance that is added to it by the speed across that direction.
    """
    row[:] = 0.0
    row[2], row[3] = east, north
    mean, covariance = track["mean"], track["covariance"]
    across2 = (mean[3] * east - mean[2] * north) ** 2 + covariance[2, 2] + covariance[3, 3]
    return mean[2] * east + mean[3] * north, across2 * error_rad2


@njit(cache=True)
def _radial_row(
    track: np.void, found: np.void, row: Float[np.ndarray, " state"]
) -> tuple[float, float]:
    """As `_position_row`, for the radial speed."""
    bearing_rad2 = min(found["variance_m2"][0] / found["range_m"] ** 2, 1.0)
    speed_mps, added = _speed_row(track, found["sight"][0], found["sight"][1], bearing_rad2, row)
    return found["radial_speed_mps"] - speed_mps, RADIAL_SPEED_ERROR_MPS**2 + added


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
def misfit(track: np.void, found: np.void, rows: Float[np.ndarray, "2 state"]) -> float:
    """-log likelihood of the innovation y, or infinity outside the gate. `rows` is scratch.

    With S = H P H' + R and d^2 = y' S^-1 y, it is (n + 2) / 2 log(1 + d^2 / n) + log |2 pi S| / 2,
    for Student's t with n degrees of freedom.
    """
    first, second = rows[0], rows[1]
    y_1, s_11 = _position_row(track, found, 0, first)
    y_2, s_22 = _position_row(track, found, 1, second)
    s_11 += _spread(track, first, first)
    s_22 += _spread(track, second, second)
    s_12 = _spread(track, first, second)
    determinant = s_11 * s_22 - s_12**2
    distance2 = (s_22 * y_1**2 - 2 * s_12 * y_1 * y_2 + s_11 * y_2**2) / determinant
    if np.isfinite(found["radial_speed_mps"]):
        y_3, s_33 = _radial_row(track, found, first)
        s_33 += _spread(track, first, first)
        distance2 += y_3**2 / s_33
        # Relative to the speed of something unknown, so that all sensors' costs are alike.
        determinant *= s_33 / FIRST_SPEED_MPS**2
    if not distance2 < GATE:
        return np.inf
    return (TAIL + 2) / 2 * np.log1p(distance2 / TAIL) + np.log(2 * np.pi * np.sqrt(determinant))


@njit(cache=True)
def correct(track: np.void, found: np.void, row: Float[np.ndarray, " state"]) -> None:
    """The Kalman update with one detection. `row` is scratch."""
    mean, covariance, lag = track["mean"][:], track["covariance"][:], track["lag"]
    for axis in range(2):
        innovation, variance = _position_row(track, found, axis, row)
        total = variance + _spread(track, row, row)
        change = LAG_GAIN * (innovation / np.sqrt(total) - lag[0] * row[0] - lag[1] * row[1])
        lag[0], lag[1] = lag[0] + change * row[0], lag[1] + change * row[1]
        variance += max(innovation**2 / OUTLIER_DISTANCE2 - total, 0.0)
        kalman.update(mean, covariance, row, innovation, variance)
    if np.isfinite(found["radial_speed_mps"]):
        innovation, variance = _radial_row(track, found, row)
        kalman.update(mean, covariance, row, innovation, variance)
    if np.isfinite(found["heading_rad"]) and found["heading_error_rad"] < MOST_HEADING_ERROR_RAD:
        # A vehicle does not move sideways: its speed across the heading is measured as zero.
        heading_rad, error_rad2 = (
            found["heading_rad"],
            found["heading_error_rad"] ** 2 + SLIP_RAD**2,
        )
        across_mps, added = _speed_row(
            track, -np.sin(heading_rad), np.cos(heading_rad), error_rad2, row
        )
        variance = SLIP_MPS**2 + added
        if across_mps**2 < SLIP_GATE * (variance + _spread(track, row, row)):
            kalman.update(mean, covariance, row, -across_mps, variance)
