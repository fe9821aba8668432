"""From a radar's points to road users: single-linkage clusters in range, bearing and speed."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int
from numba import njit

NEIGHBOURS = (2.5, 1.8, 0.8)
"""Half axes of the ellipsoid in which points are linked: metres along and across, and m/s."""
PARTS = (4.5, 2.4, 0.6)
"""The same for clusters' means. Two vehicles' lie further apart, so these are one's two ends."""
LINK_DEVIATIONS = 2.0
"""Of the bearings' noise, by which that ellipsoid widens."""
CROSSING_SPEED_MPS = 8.0
"""A body that crosses the view shows other radial speeds at other bearings: dv = v d(bearing)."""
LIMB_SHARE, LIMBS = 0.25, (5.0, 3.6, np.inf)
"""A cluster with less than this share of a body's weight, within this ellipsoid of it, is a
wheel, a limb or a second bounce, whatever its speed."""
DEEPER_SHARE, MOST_DEEPER_M = 0.3, 1.0
"""Echoes come from the near side, so the middle lies deeper by this share of their depth."""
RANGE_ERROR_M, ACROSS_ERROR_M = 0.9, 1.0
"""Standard deviations of a car's middle about its echoes'."""
CALIBRATION_RAD = np.radians(1.5)
"""What the antennas' own phase errors add to every bearing."""


class Points(NamedTuple):
    """On the ground, as seen from the sensor."""

    range_m: Float[np.ndarray, " point"]
    bearing_rad: Float[np.ndarray, " point"]
    """From east towards north."""
    bearing_rad2: Float[np.ndarray, " point"]
    """The variance of the bearing."""
    speed_mps: Float[np.ndarray, " point"]
    weight: Float[np.ndarray, " point"]


@njit(cache=True)
def bodies(
    points: Points, still_mps: float
) -> tuple[
    Float[np.ndarray, "object 2"], Float[np.ndarray, "object 2 2"], Float[np.ndarray, " object"]
]:
    """Each moving body's offset from the sensor, the covariance of that, and its radial speed.

    The covariance is polar: with u along the line of sight and t across it,
    R = var(range) u u' + (range^2 var(bearing) + var(width)) t t'.
    """
    parts = _link(points, NEIGHBOURS)
    means, depth_m = _means(points, _link(_means(points, parts)[0], PARTS)[parts])
    kept = np.flatnonzero(np.abs(means.speed_mps) > still_mps)
    kept = kept[np.array([not _is_limb(means, int(body)) for body in kept], np.bool_)]
    offset_m, covariance_m2 = np.empty((len(kept), 2)), np.empty((len(kept), 2, 2))
    for index, body in enumerate(kept):
        range_m = means.range_m[body] + min(DEEPER_SHARE * depth_m[body], MOST_DEEPER_M)
        cos, sin = np.cos(means.bearing_rad[body]), np.sin(means.bearing_rad[body])
        of_bearing_m2 = range_m**2 * (means.bearing_rad2[body] + CALIBRATION_RAD**2)
        along_m2 = RANGE_ERROR_M**2
        across_m2 = ACROSS_ERROR_M**2 + of_bearing_m2
        offset_m[index, 0], offset_m[index, 1] = range_m * cos, range_m * sin
        covariance_m2[index, 0, 0] = along_m2 * cos**2 + across_m2 * sin**2
        covariance_m2[index, 1, 1] = along_m2 * sin**2 + across_m2 * cos**2
        covariance_m2[index, 0, 1] = covariance_m2[index, 1, 0] = (along_m2 - across_m2) * cos * sin
    return offset_m, covariance_m2, means.speed_mps[kept]


@njit(cache=True)
def _means(
    points: Points, cluster: Int[np.ndarray, " point"]
) -> tuple[Points, Float[np.ndarray, " cluster"]]:
    """Each cluster's weighted mean, and its depth along the line of sight."""
    table = np.empty((6, cluster.max() + 1 if len(cluster) else 0))
    means, depth_m = Points(table[0], table[1], table[2], table[3], table[4]), table[5]
    for body in range(len(depth_m)):
        members = np.flatnonzero(cluster == body)
        means.weight[body] = points.weight[members].sum()
        share, range_m = points.weight[members] / means.weight[body], points.range_m[members]
        first_rad = points.bearing_rad[members[0]]
        turned_rad = _wrapped(points.bearing_rad[members] - first_rad)
        means.range_m[body] = (share * range_m).sum()
        means.bearing_rad[body] = first_rad + (share * turned_rad).sum()
        means.bearing_rad2[body] = (share**2 * points.bearing_rad2[members]).sum()
        means.speed_mps[body] = (share * points.speed_mps[members]).sum()
        depth_m[body] = range_m.max() - range_m.min()
    return means, depth_m


@njit(cache=True)
def _is_limb(means: Points, body: int) -> bool:
    for other in range(len(means.weight)):
        is_heavier = LIMB_SHARE * means.weight[other] > means.weight[body]
        if is_heavier and _are_within(means, body, other, LIMBS):
            return True
    return False


@njit(cache=True)
def _link(points: Points, ellipsoid: tuple[float, float, float]) -> Int[np.ndarray, " point"]:
    """Number the clusters from 0. It is DBSCAN in which one point is enough (Ester et al. 1996)."""
    cluster, count = np.full(len(points.range_m), -1), 0
    for seed in range(len(cluster)):
        if cluster[seed] < 0:
            cluster[seed], waiting = count, [seed]
            while waiting:
                one = waiting.pop()
                for other in range(seed + 1, len(cluster)):
                    if cluster[other] < 0 and _are_within(points, one, other, ellipsoid):
                        cluster[other] = count
                        waiting.append(other)
            count += 1
    return cluster


@njit(cache=True)
def _are_within(
    points: Points, one: int, other: int, ellipsoid: tuple[float, float, float]
) -> bool:
    along_m, across_m, speed_mps = ellipsoid
    along = (points.range_m[one] - points.range_m[other]) / along_m
    if abs(along) > 1:
        return False
    apart_rad = abs(_wrapped(points.bearing_rad[one] - points.bearing_rad[other]))
    range_m = (points.range_m[one] + points.range_m[other]) / 2
    noise_m2 = range_m**2 * (points.bearing_rad2[one] + points.bearing_rad2[other])
    across = (range_m * apart_rad) ** 2 / (across_m**2 + LINK_DEVIATIONS**2 * noise_m2)
    allowed_mps = speed_mps + CROSSING_SPEED_MPS * min(apart_rad, across_m / range_m)
    in_speed = (points.speed_mps[one] - points.speed_mps[other]) / allowed_mps
    return along**2 + across + in_speed**2 < 1


@njit(cache=True)
def _wrapped(angle_rad: Any) -> Any:
    """Of one angle or of an array, to within half a turn of zero."""
    return (angle_rad + np.pi) % (2 * np.pi) - np.pi
