"""The ground under a LiDAR: a plane by RANSAC, and the road's smooth departures from it."""

import numpy as np
from jaxtyping import Float
from scipy import ndimage

from beamsight.perception.lidar_grid import REACH_M, TILE_M, TILES, squares

NUM_PLANES, MOST_POINTS = 400, 3000
MOST_TILT_DEG = 40.0
LEAST_SENSOR_HEIGHT_M = 0.3
ON_GROUND_M = 0.12
LEAST_GROUND_SHARE = 0.05
LASTING_SHARE = 0.3
"""Of the scans, in which a tile must be hit near its lowest point. Vehicles come and go."""
SMOOTHING_M, GROWTH_STEPS = 4.0, 25


def ground_plane(points_m: Float[np.ndarray, "point 3"]) -> tuple[np.ndarray, float] | None:
    """The upward normal, and the height of the origin above the plane. None if no ground is seen.

    The z axis of the points must be roughly up.
    """
    random = np.random.default_rng(0)
    points_m = random.permutation(points_m)[:MOST_POINTS].astype(float)
    below_m = points_m[points_m[:, 2] <= np.median(points_m[:, 2])]
    first, second, third = random.choice(below_m, (3, NUM_PLANES))
    normal = np.cross(second - first, third - first)
    normal *= np.sign(normal[:, 2:]) / (np.linalg.norm(normal, axis=1, keepdims=True) + 1e-12)
    offset_m = -np.sum(normal * first, axis=1)
    height_m = points_m @ normal.T + offset_m
    # Hardly anything lies under the true ground, unlike under the roofs of a queue.
    score = (np.abs(height_m) < ON_GROUND_M).mean(axis=0) - (height_m < -1).mean(axis=0)
    score *= (normal[:, 2] > np.cos(np.radians(MOST_TILT_DEG))) & (offset_m > LEAST_SENSOR_HEIGHT_M)
    if score.max() < LEAST_GROUND_SHARE:
        return None
    up, above_m = normal[score.argmax()], offset_m[score.argmax()]
    for _ in range(3):
        inliers_m = points_m[np.abs(points_m @ up + above_m) < ON_GROUND_M]
        least = np.linalg.eigh(np.cov(inliers_m.T))[1][:, 0]
        up = least * np.sign(least[2])
        above_m = -inliers_m.mean(axis=0) @ up
    return up, float(above_m)


def ground_surface(
    scans_m: list[Float[np.ndarray, "_point 3"]], up: Float[np.ndarray, " 3"], above_m: float
) -> Float[np.ndarray, " tile"]:
    """The z of the ground in each tile. It grows out from the plane, following gentle slopes."""
    middles_m = (np.arange(TILES) + 0.5) * TILE_M - REACH_M
    plane_m = -(np.add.outer(up[0] * middles_m, up[1] * middles_m) + above_m) / up[2]
    lowest_m = np.full((len(scans_m), TILES * TILES), np.inf)
    for tiles_m, points_m in zip(lowest_m, scans_m, strict=True):
        np.minimum.at(tiles_m, squares(points_m, TILE_M), (points_m @ up + above_m) / up[2])
    lasting_m = np.sort(lowest_m, axis=0)[int(LASTING_SHARE * len(scans_m))].reshape(TILES, TILES)
    rise_m = np.zeros((TILES, TILES))
    for _ in range(GROWTH_STEPS):
        # Going down is safer than going up, which might climb a parked car.
        is_ground = (lasting_m - rise_m < ON_GROUND_M) & (lasting_m - rise_m > -4 * ON_GROUND_M)
        if not is_ground.any():
            break
        total_m, weight = (
            ndimage.gaussian_filter(part, SMOOTHING_M / TILE_M)
            for part in (np.where(is_ground, lasting_m, 0), is_ground.astype(float))
        )
        nearest = ndimage.distance_transform_edt(
            ~is_ground, return_distances=False, return_indices=True
        )
        rise_m = (total_m / (weight + 1e-12))[*nearest]
    return (plane_m + rise_m).ravel().astype(np.float32)
