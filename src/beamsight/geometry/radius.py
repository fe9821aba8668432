"""The circle that holds 95% of a Gaussian in the plane."""

import math

from beamsight.support.compiled import compiled

RADIUS95_DEVIATIONS = 2.448
"""Of a circular Gaussian."""
LINE95_DEVIATIONS = 1.96


@compiled
def radius95_m(east_m2: float, both_m2: float, north_m2: float) -> float:
    """From the covariance. Exact for a line and for a circle, and within 1% between them."""
    major = abs((east_m2 + north_m2) / 2 + math.hypot((east_m2 - north_m2) / 2, both_m2)) + 1e-18
    minor = max(east_m2 + north_m2 - major, 0.0)
    roundness = (minor / major) ** 1.5
    return math.sqrt(major) * (
        LINE95_DEVIATIONS + (RADIUS95_DEVIATIONS - LINE95_DEVIATIONS) * roundness
    )
