"""The grids on which a LiDAR's site is mapped, and the clustering of points on them.

Both grids are squares round the sensor. Points are east and north of it, and height above the
ground.
"""

import numpy as np
from jaxtyping import Float, Int
from numba import njit

REACH_M = 150.0
CELL_M, TILE_M = 0.4, 2.0
"""Cells are for the background and for clustering; tiles for the ground and the traffic's flow."""
CELLS, TILES = round(2 * REACH_M / CELL_M), round(2 * REACH_M / TILE_M)
LOWEST_M, LAYER_M, LAYERS = 0.25, 0.3, 15
"""A cell is cut into layers, which span the heights at which a point may be of a road user."""
ROAD = 1 << LAYERS
"""A cell's flags have one bit for each layer that is background, and this one if it is road."""


@njit(cache=True)
def square(east_m: float, north_m: float, side_m: float) -> int:
    """The number of the cell or the tile in which a point within reach lies."""
    per_row = round(2 * REACH_M / side_m)
    return int((east_m + REACH_M) / side_m) * per_row + int((north_m + REACH_M) / side_m)


@njit(cache=True)
def raised_points(
    cloud: Float[np.ndarray, "point channel"],
    rotation: Float[np.ndarray, "3 3"],
    ground_m: Float[np.ndarray, " tile"],
) -> tuple[Float[np.ndarray, "raised 3"], Int[np.ndarray, " raised"], Int[np.ndarray, " raised"]]:
    """The points within the layers, each one's cell, and its layer as a bit."""
    points_m = np.empty((len(cloud), 3))
    cell, bit, count = np.empty(len(cloud), np.int64), np.empty(len(cloud), np.int64), 0
    for i in range(len(cloud)):
        x, y, z = cloud[i, 0], cloud[i, 1], cloud[i, 2]
        east_m = rotation[0, 0] * x + rotation[0, 1] * y + rotation[0, 2] * z
        north_m = rotation[1, 0] * x + rotation[1, 1] * y + rotation[1, 2] * z
        # A ray with no return is stored as zeros or as NaN.
        if not (
            abs(east_m) + abs(north_m) > 0 and max(abs(east_m), abs(north_m)) < REACH_M - TILE_M
        ):
            continue
        up_m = rotation[2, 0] * x + rotation[2, 1] * y + rotation[2, 2] * z
        height_m = up_m - ground_m[square(east_m, north_m, TILE_M)]
        if LOWEST_M < height_m < LOWEST_M + LAYERS * LAYER_M:
            points_m[count, 0], points_m[count, 1], points_m[count, 2] = east_m, north_m, height_m
            cell[count] = square(east_m, north_m, CELL_M)
            bit[count] = 1 << int((height_m - LOWEST_M) / LAYER_M)
            count += 1
    return points_m[:count], cell[:count], bit[:count]


@njit(cache=True)
def connected(cell: Int[np.ndarray, " point"]) -> Int[np.ndarray, " point"]:
    """For each point, the number of its cluster of cells that touch, by flood fill."""
    label = np.zeros(CELLS * CELLS, np.int32)
    for here in cell:
        label[here] = -1
    stack, cluster, count = np.empty(len(cell), np.int64), np.empty(len(cell), np.int64), 0
    for i, seed in enumerate(cell):
        if label[seed] < 0:
            count += 1
            label[seed], stack[0], depth = count, seed, 1
            while depth:
                depth -= 1
                here = stack[depth]
                for row in (here - CELLS, here, here + CELLS):
                    for beside in range(row - 1, row + 2):
                        if label[beside] < 0:
                            label[beside], stack[depth] = count, beside
                            depth += 1
        cluster[i] = label[seed] - 1
    return cluster


def squares(points_m: Float[np.ndarray, "point axis"], side_m: float) -> Int[np.ndarray, " point"]:
    """As `square`, for many points. Those beyond reach go to the border."""
    per_row = round(2 * REACH_M / side_m)
    return ((points_m[:, :2] + REACH_M) / side_m).clip(0, per_row - 1).astype(int) @ [per_row, 1]
