"""Tracks and detections as NumPy records, which the tracker's compiled functions work on."""

import numpy as np
from jaxtyping import Float
from numba import njit

from beamsight.perception.detections import Detections

SENSORS = ("lidar", "boxes", "camera", "radar")
"""In the order in which they are taken in: the most exact first."""
LIDAR, BOXES, CAMERA, RADAR = range(len(SENSORS))
SLOW_SHARE = (0.5, 0.6, 0.6, 0.5)
"""By sensor: the share of its detections' variance that lasts from frame to frame."""
REGISTRATION_RAD = (0.0, 0.006, 0.006, 0.006)
"""By sensor: the error of its calibration against the LiDAR's, which no detector knows of."""
REGISTRATION_JITTER = 0.1
"""The white part of that error's variance, relative to the slow part."""
LEAST_VARIANCE_M2 = 1e-6
SIZE_ERROR_M, HEADING_ERROR_RAD = (3.0, 1.0, 0.6), 0.15
"""Of a size and of a heading from a sensor that states no error."""

STATES = 4 + 2 * len(SENSORS)
TRACK = np.dtype(
    [
        ("number", int),  # 0 until the end of its first frame.
        ("mean", float, STATES),
        ("covariance", float, (STATES, STATES)),
        ("lag", float, 2),  # Running mean of the innovations, in standard deviations.
        ("size_m", float, 3),
        ("size_weight", float, 3),
        ("heading_rad", float),
        ("has_moved", bool),
        ("existence", float),
        ("confidence", float),  # The highest of its detections'.
        ("miss_ratio", float),  # This frame's likelihood ratio, if nothing detects it.
        ("last_sensor", int),  # That has detected it in this frame, or -1.
        ("unseen_s", float, len(SENSORS)),
        ("detection_chance", float, len(SENSORS)),
    ],
    align=True,
)
DETECTION = np.dtype(
    [
        ("sensor", int),
        ("age_s", float),
        ("position_m", float, 2),
        ("axes", float, (2, 2)),  # The covariance's eigenvectors, as rows; the major one first.
        ("variance_m2", float, 2),  # Along them, of the whole error.
        ("slow_m", float, 2),  # Along them, the slow error's standard deviation.
        ("sight", float, 2),  # Unit vector from the sensor.
        ("range_m", float),
        ("radial_speed_mps", float),
        ("size_m", float, 3),
        ("size_error_m", float, 3),
        ("heading_rad", float),
        ("heading_error_rad", float),
        ("confidence", float),
    ],
    align=True,
)


def as_records(
    found: Detections, sensor: int, age_s: float, scale: Float[np.ndarray, " 2"]
) -> np.ndarray:
    """`scale` multiplies the stated variances along the major and the minor axis."""
    records = np.empty(len(found), DETECTION)
    records["position_m"], records["size_m"] = found.position_m, found.size_m
    records["radial_speed_mps"] = found.radial_speed_mps
    for name, unstated in _OPTIONAL:
        value = getattr(found, name)
        records[name] = unstated if value is None else value
    covariance_m2 = np.ascontiguousarray(found.covariance_m2, float)
    _complete(records, covariance_m2, np.array(found.sensor_m, float), sensor, age_s, scale)
    return records


_OPTIONAL = (
    ("size_error_m", np.array(SIZE_ERROR_M)),
    ("heading_rad", np.nan),
    ("heading_error_rad", HEADING_ERROR_RAD),
    ("confidence", 1.0),
)


@njit(cache=True)
def _complete(
    records: np.ndarray,
    covariance_m2: Float[np.ndarray, "object 2 2"],
    sensor_m: Float[np.ndarray, " 2"],
    sensor: int,
    age_s: float,
    scale: Float[np.ndarray, " 2"],
) -> None:
    """Add the line of sight, and the principal axes, along which the errors are independent."""
    for i, found in enumerate(records):
        found["sensor"], found["age_s"] = sensor, age_s
        east_m, north_m = found["position_m"][0] - sensor_m[0], found["position_m"][1] - sensor_m[1]
        found["range_m"] = range_m = max(np.hypot(east_m, north_m), 1e-3)
        found["sight"][0], found["sight"][1] = east_m / range_m, north_m / range_m

        xx_m2, xy_m2, yy_m2 = covariance_m2[i, 0, 0], covariance_m2[i, 0, 1], covariance_m2[i, 1, 1]
        angle_rad, axes = np.arctan2(2 * xy_m2, xx_m2 - yy_m2) / 2, found["axes"]
        axes[0, 0] = axes[1, 1] = np.cos(angle_rad)
        axes[0, 1], axes[1, 0] = np.sin(angle_rad), -np.sin(angle_rad)
        middle_m2, half_gap_m2 = (xx_m2 + yy_m2) / 2, np.hypot((xx_m2 - yy_m2) / 2, xy_m2)
        registration_m2 = (REGISTRATION_RAD[sensor] * range_m) ** 2
        for axis, sign in enumerate((1, -1)):
            own_m2 = scale[axis] * np.maximum(middle_m2 + sign * half_gap_m2, LEAST_VARIANCE_M2)
            found["variance_m2"][axis] = own_m2 + (1 + REGISTRATION_JITTER) * registration_m2
            found["slow_m"][axis] = np.sqrt(SLOW_SHARE[sensor] * own_m2 + registration_m2)


@njit(cache=True)
def unseen_s(track: np.void) -> float:
    """Since any sensor detected it."""
    least_s = np.inf
    for sensor in range(len(SENSORS)):
        least_s = min(least_s, track["unseen_s"][sensor])
    return least_s
