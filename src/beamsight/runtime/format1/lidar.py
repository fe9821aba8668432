"""LiDAR: clusters of the points that are neither ground nor usually there."""

from functools import cached_property

import numpy as np

from beamsight.runtime.format1.objects import (
    ObjectFrontEnd,
    Objects,
    Regions,
    as_columns,
)
from beamsight.sensors.raw import valid_points

VOXEL_M = 0.4
REACH_VOXELS = np.array([320, 320, 40], np.float32)
"""Along each of the sensor's axes, to either side."""
CELL_M = 0.55
HEIGHTS_M = (0.25, 4.5)
"""Above the ground, between which a point may be of a road user."""
_SIDES = (2 * REACH_VOXELS).astype(int)


class LidarFrontEnd(ObjectFrontEnd):
    sensor = "lidar"
    most_objects = 32

    still_voxels: np.ndarray
    world_from_sensor: np.ndarray
    """(3, 4) affine."""
    ground: np.ndarray
    """(4,) whose product with a point x, y, z, 1 of the sensor's is its height above the road."""
    bounds_m: np.ndarray
    """(2, 2) the corners of the box that holds the RSU and the road."""
    usual_still_share: float

    def find(self, measurement: np.ndarray) -> tuple[Objects, bool] | None:
        points_m = valid_points(measurement)
        if not len(points_m):
            return None
        moving_m, still_share = self._split(points_m)
        world_m = self._in_world(moving_m)
        low_m, high_m = self.bounds_m
        inside = ((world_m[:, :2] > low_m) & (world_m[:, :2] < high_m)).all(axis=1)
        inside &= moving_m @ self.ground[:3] + self.ground[3] < HEIGHTS_M[1]
        world_m = world_m[inside]
        cells = ((world_m[:, :2] - low_m) / CELL_M).astype(int)
        regions = Regions(tuple(((high_m - low_m) / CELL_M).astype(int) + 1), *cells.T)
        return _clusters(world_m, regions, self.roof_m), still_share < self.usual_still_share / 3

    def _split(self, points_m: np.ndarray) -> tuple[np.ndarray, float]:
        """The raised points that are not background, and the share of them that is."""
        raised_m = points_m.compress(self._is_raised(points_m), axis=0)
        is_still = self._is_still[_voxels(raised_m)]
        return raised_m.compress(~is_still, axis=0), is_still.sum() / max(len(is_still), 1)

    def _is_raised(self, points_m: np.ndarray) -> np.ndarray:
        return points_m @ self.ground[:3].astype(np.float32) > HEIGHTS_M[0] - self.ground[3]

    def _in_world(self, points_m: np.ndarray) -> np.ndarray:
        return points_m @ self.world_from_sensor[:, :3].T + self.world_from_sensor[:, 3]

    @cached_property
    def _is_still(self) -> np.ndarray:
        is_still = np.zeros(_SIDES.prod(), bool)
        is_still[self.still_voxels] = True
        return is_still


def _voxels(points_m: np.ndarray) -> np.ndarray:
    x, y, z = (
        (along_m * (1 / VOXEL_M) + reach).clip(0, 2 * reach - 1).astype(np.int32)
        for along_m, reach in zip(points_m.T, REACH_VOXELS, strict=True)
    )
    return (x * int(_SIDES[1]) + y) * int(_SIDES[2]) + z


def _clusters(world_m: np.ndarray, regions: Regions, roof_m: float) -> Objects:
    flat_m, up_m = world_m[:, 0] + 1j * world_m[:, 1], world_m[:, 2]
    centre_m = regions.reduce(np.add, flat_m)[0] / regions.counts
    range_m = np.abs(centre_m) + 1e-6
    # Each point as seen along its cluster's bearing: ahead + j left.
    seen_m = flat_m * (centre_m.conj() / range_m)[regions.of_sample]
    spread_m = seen_m - range_m[regions.of_sample]
    extremes = (np.angle(seen_m), seen_m.real, up_m, up_m / (np.abs(seen_m) + 1e-6))
    least_rad, nearest_m, bottom_m, _ = regions.reduce(np.minimum, *extremes)
    most_rad, farthest_m, top_m, rise = regions.reduce(np.maximum, *extremes)
    lean_m2 = regions.reduce(np.add, spread_m.real * spread_m.imag)[0] / regions.counts
    looks = [
        np.log(regions.counts) / 2,
        np.arcsinh(nearest_m - range_m),
        np.arcsinh(farthest_m - range_m),
        np.arcsinh(3 * lean_m2),
        top_m - roof_m,
        bottom_m - roof_m,
    ]
    # By the area that faces the sensor, so that a far car comes before a near leaf.
    order = np.argsort(-regions.counts * range_m**1.5, kind="stable")
    edges_rad = np.column_stack([least_rad, most_rad])
    found = (as_columns(centre_m), edges_rad, rise[:, None], np.column_stack(looks))
    return Objects(*(part[order] for part in found))
