"""A track's size, heading and footprint."""

import numpy as np
from numba import njit

from beamsight.perception.detections import CAR_SIZE_M

FIRST_SIZE_WEIGHT, SIZE_MEMORY = 1e-3, 20
"""A size is a weighted mean of about this many measurements. A car's stands in before any."""
SIZE_JITTER_M2, MOST_SIZE_MISFIT = 0.1, 3.0
MOVING_MPS, MOVING_DEVIATIONS = 1.0, 2.0
"""A velocity gives the heading if it exceeds this speed, and this many times its own error."""


@njit(cache=True)
def start(track: np.void, others: np.ndarray) -> None:
    """Until more is known, it is a car that lies like the nearest track that has moved."""
    for i in range(3):
        track["size_m"][i], track["size_weight"][i] = CAR_SIZE_M[i], FIRST_SIZE_WEIGHT
    track["heading_rad"], track["has_moved"], nearest_m = 0.0, False, np.inf
    for other in others:
        apart_m = np.hypot(other["mean"][0] - track["mean"][0], other["mean"][1] - track["mean"][1])
        if other["has_moved"] and apart_m < nearest_m:
            nearest_m, track["heading_rad"] = apart_m, other["heading_rad"]


@njit(cache=True)
def correct(track: np.void, found: np.void) -> None:
    size_m, total = track["size_m"], track["size_weight"]
    for i in range(3):
        if found["size_m"][i] > 0 and found["size_error_m"][i] > 0:
            # Steeper than inverse variance, since the poor views' errors do not average out.
            weight = found["size_error_m"][i] ** -4
            size_m[i] += (found["size_m"][i] - size_m[i]) * weight / (total[i] + weight)
            total[i] = max(min(total[i] + weight, SIZE_MEMORY * weight), total[i])
    mean, covariance = track["mean"], track["covariance"]
    doubt2 = MOVING_DEVIATIONS**2 * (covariance[2, 2] + covariance[3, 3])
    if mean[2] ** 2 + mean[3] ** 2 > MOVING_MPS**2 + doubt2:
        track["heading_rad"], track["has_moved"] = np.arctan2(mean[3], mean[2]), True
    elif not track["has_moved"] and not np.isnan(found["heading_rad"]):
        track["heading_rad"] = found["heading_rad"]


@njit(cache=True)
def size_misfit(track: np.void, found: np.void) -> float:
    """-log likelihood of the width and height, with a cap, since partial views mislead."""
    misfit = 0.0
    for i in (1, 2):
        if found["size_m"][i] > 0 and found["size_error_m"][i] > 0:
            variance_m2 = found["size_error_m"][i] ** 2 + 1 / np.sqrt(track["size_weight"][i])
            gap_m = found["size_m"][i] - track["size_m"][i]
            misfit += gap_m**2 / (2 * (variance_m2 + SIZE_JITTER_M2))
    return min(misfit, MOST_SIZE_MISFIT)


@njit(cache=True)
def covers(track: np.void, east_m: float, north_m: float, margin_m: float) -> bool:
    """Whether a point is within a margin of the footprint."""
    east_m, north_m = east_m - track["mean"][0], north_m - track["mean"][1]
    along_m, across_m = track["size_m"][0] / 2 + margin_m, track["size_m"][1] / 2 + margin_m
    if east_m**2 + north_m**2 > along_m**2 + across_m**2:
        return False
    cos, sin = np.cos(track["heading_rad"]), np.sin(track["heading_rad"])
    return (
        abs(east_m * cos + north_m * sin) < along_m and abs(north_m * cos - east_m * sin) < across_m
    )
