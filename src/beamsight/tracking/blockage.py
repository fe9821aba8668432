"""When a track will cut the ray from the array to a vehicle's antenna."""

import math

import numpy as np
from jaxtyping import Float, Int

from beamsight.support.compiled import compiled

FRAMES = (-1, 0, 1, 2, 3, 4, 6, 9)
"""At which the ray is tested, from the present one."""
CLEAR_M = 10.0
"""A clearance that is larger than this tells nothing more."""
SIDE_DEVIATION_M, TOP_DEVIATION_M = 0.3, 0.25
"""Of a body's outline, beyond the error of its position."""
OWN_BODY_M = 1.5
"""A track that is this near the vehicle's position is the vehicle."""


@compiled
def ray_cuts(
    beliefs: np.ndarray,
    tracks: np.ndarray,
    track_spans: Int[np.ndarray, "link 2"],
    step_s: float,
    road_up_m: float,
    antenna_up_m: float,
) -> tuple[Float[np.ndarray, "link frame"], Float[np.ndarray, "link frame"]]:
    """For each of `FRAMES`: the probability that some track cuts the ray, and the clearance.

    Everything moves at constant velocity, and a track is an upright box. The clearance is from
    the ray to the side of the nearest track that may be tall enough; negative inside it.
    """
    cut = np.zeros((len(beliefs), len(FRAMES)))
    clearance_m = np.full((len(beliefs), len(FRAMES)), CLEAR_M)
    for link in range(len(beliefs)):
        own = beliefs[link]["mean"]
        for track in tracks[track_spans[link, 0] : track_spans[link, 1]]:
            at = track["mean"]
            is_own = math.hypot(at[0] - own[0], at[1] - own[1]) < OWN_BODY_M
            if is_own or track["number"] == beliefs[link]["track"] or math.isnan(own[0]):
                continue
            for index in range(len(FRAMES)):
                side_m, deviation_m, tall = _passing(
                    beliefs[link], track, FRAMES[index] * step_s, road_up_m, antenna_up_m
                )
                if side_m < CLEAR_M:
                    chance = track["existence"] * tall * _normal_cdf(-side_m / deviation_m)
                    cut[link, index] += (1 - cut[link, index]) * chance
                    if track["existence"] * tall > 0.2:
                        clearance_m[link, index] = min(clearance_m[link, index], side_m)
    return cut, clearance_m


@compiled
def _passing(
    belief: np.ndarray, track: np.ndarray, ahead_s: float, road_up_m: float, antenna_up_m: float
) -> tuple[float, float, float]:
    """How far the track's side is from the ray, the deviation of that, and the probability
    that the track reaches up to the ray."""
    own, at, size_m = belief["mean"], track["mean"], track["size_m"]
    east_m, north_m = own[0] + ahead_s * own[2], own[1] + ahead_s * own[3]
    range_m = math.hypot(east_m, north_m) + 1e-6
    east, north = east_m / range_m, north_m / range_m
    body_east_m, body_north_m = at[0] + ahead_s * at[2], at[1] + ahead_s * at[3]
    along_m = east * body_east_m + north * body_north_m
    across_m = east * body_north_m - north * body_east_m
    if abs(across_m) > CLEAR_M + size_m[0] or not 0 < along_m < range_m + size_m[0] / 2:
        return CLEAR_M, 1.0, 0.0
    heading = (math.cos(track["heading_rad"]), math.sin(track["heading_rad"]))
    cosine, sine = east * heading[0] + north * heading[1], east * heading[1] - north * heading[0]
    side_m = abs(across_m) - (size_m[0] * abs(sine) + size_m[1] * abs(cosine)) / 2
    # The ray falls on its way, so it is lowest where it leaves the body.
    toward = -across_m / sine if abs(sine) > 1e-6 else 0.0
    crossing_m = along_m + cosine * min(max(toward, -size_m[0] / 2), size_m[0] / 2)
    if crossing_m > range_m:
        return CLEAR_M, 1.0, 0.0
    depth_m = min(size_m[1] / (abs(sine) + 1e-6), size_m[0]) / 2
    ray_up_m = antenna_up_m * min((crossing_m + depth_m) / range_m, 1.0)
    tall = _normal_cdf((road_up_m + size_m[2] - ray_up_m) / TOP_DEVIATION_M)
    variance_m2 = SIDE_DEVIATION_M**2
    variance_m2 += _across_m2(track["covariance"], 0, east, north)
    variance_m2 += _across_m2(track["covariance"], 2, east, north) * ahead_s**2
    variance_m2 += _across_m2(belief["covariance_m2"], 0, east, north) * (along_m / range_m) ** 2
    return side_m, math.sqrt(variance_m2), tall


@compiled
def _across_m2(covariance: np.ndarray, i: int, east: float, north: float) -> float:
    return (
        north**2 * covariance[i, i]
        - 2 * east * north * covariance[i, i + 1]
        + east**2 * covariance[i + 1, i + 1]
    )


@compiled
def _normal_cdf(x: float) -> float:
    return 0.5 * math.erfc(-x / math.sqrt(2))
