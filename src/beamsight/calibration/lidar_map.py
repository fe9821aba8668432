"""Where a LiDAR's traffic drives, and what is background."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from beamsight.perception import lidar_grid
from beamsight.perception.lidar_grid import CELL_M, CELLS, LAYER_M, LAYERS, LOWEST_M, TILE_M, TILES
from beamsight.tracking.tracks import Tracks

WINDOW, MOST_WINDOW_FRAMES, MOST_MISFIT_M = 8, 11, 0.25
LEAST_JOURNEY_M, LEAST_SPEED_MPS = 6.0, 2.5
"""A track that does less than this may be a pedestrian, or leaves in the wind."""
AHEAD_M, LANE_ASIDE_M, ROAD_ASIDE_M = 8.0, 0.9, 1.6
"""Round a vehicle's middle, what is taken to be its lane, and what to be road."""
FLOW_SMOOTHING_M, FLOW_REACH_M = 2.5, 40.0
STILL_SHARE, STILL_SHARE_ON_ROAD, STILL_SHARE_IN_LANE = 0.25, 0.6, 0.95
"""Of the scans, in which a voxel of the background or one of its neighbours is hit."""
STANDING_SHARE = 0.25
STANDING_NEAR_ROAD_M = 4.0
STANDING_LENGTH_M, STANDING_WIDTH_M, STANDING_TOP_M = (2.0, 14.0), (1.2, 3.0), (1.3, 4.2)
"""The bounds of what is seen of a vehicle that waits or is parked."""


def driven_paths(runs: Iterable[Iterable[tuple[float, Tracks]]]) -> Float[np.ndarray, "sighting 4"]:
    """The position and the unit heading of each sighting of a vehicle that drove.

    A run gives each frame's time and tracks.
    """
    paths = [np.zeros((0, 4))]
    for run in runs:
        sightings = defaultdict(list)
        for frame, (time_s, tracks) in enumerate(run):
            is_seen = tracks.unseen_s == 0
            for number, mean in zip(tracks.number[is_seen], tracks.mean[is_seen], strict=True):
                sightings[number].append((frame, time_s, mean[0], mean[1]))
        paths += [_smooth_parts(np.array(s)) for s in sightings.values() if len(s) >= WINDOW]
    return np.concatenate(paths)


def _smooth_parts(sightings: Float[np.ndarray, "sighting 4"]) -> Float[np.ndarray, "part 4"]:
    """The windows of a track that a straight line at a vehicle's speed fits, seen nearly always.

    A track that hops between leaves has none.
    """
    windows = sliding_window_view(sightings, WINDOW, axis=0)
    frame, time_s, path_m = windows[:, 0], windows[:, 1:2], windows[:, 2:]
    time_s, off_m = (part - part.mean(axis=-1, keepdims=True) for part in (time_s, path_m))
    velocity_mps = np.sum(off_m * time_s, axis=-1) / (np.sum(time_s**2, axis=-1) + 1e-12)
    misfit_m = np.sqrt(np.mean((off_m - velocity_mps[..., None] * time_s) ** 2, axis=(1, 2)))
    speed_mps = np.hypot(*velocity_mps.T)
    drives = (speed_mps > LEAST_SPEED_MPS) & (misfit_m < MOST_MISFIT_M)
    drives &= np.ptp(frame, axis=1) < MOST_WINDOW_FRAMES
    middle_m = path_m[drives].mean(axis=-1)
    journey_m = np.sum(speed_mps * np.ptp(time_s, axis=(1, 2)) * drives) / WINDOW
    if journey_m < LEAST_JOURNEY_M:
        return np.zeros((0, 4))
    return np.column_stack([middle_m, velocity_mps[drives] / speed_mps[drives, None]])


def swept_cells(
    paths: Float[np.ndarray, "sighting 4"], aside_m: float
) -> Bool[np.ndarray, "cell cell"]:
    """The cells within `aside_m` of the paths, which are drawn on for a little at both ends."""
    ahead_m = np.arange(-AHEAD_M, AHEAD_M, CELL_M)[:, None, None]
    is_driven = np.zeros(CELLS * CELLS, bool)
    points_m = (paths[:, :2] + ahead_m * paths[:, 2:]).reshape(-1, 2)
    is_driven[lidar_grid.squares(points_m, CELL_M)] = True
    return _widened(is_driven.reshape(CELLS, CELLS), aside_m)


def flow_tiles(paths: Float[np.ndarray, "sighting 4"]) -> Float[np.ndarray, "tile 2"]:
    """The mean of (cos 2h, sin 2h) of the nearest traffic, fading with the distance to it.

    Doubling the heading h makes opposite lanes agree; where roads cross, the mean is short.
    """
    tile, doubled = lidar_grid.squares(paths, TILE_M), (paths[:, 2:] @ [1, 1j]) ** 2
    count, cos, sin = (
        np.bincount(tile, weight, TILES * TILES).reshape(TILES, TILES).astype(float)
        for weight in (np.ones(len(tile)), doubled.real, doubled.imag)
    )
    distance, nearest = ndimage.distance_transform_edt(count == 0, return_indices=True)
    count, cos, sin = (
        ndimage.gaussian_filter(part, FLOW_SMOOTHING_M / TILE_M)[*nearest]
        for part in (count, cos, sin)
    )
    weight = np.exp(-((distance * TILE_M / FLOW_REACH_M) ** 2)) / (count + 1e-12)
    return np.column_stack([(cos * weight).ravel(), (sin * weight).ravel()]).astype(np.float32)


class Occupancy(NamedTuple):
    """For each voxel, the share of the scans in which it is hit, and in which a neighbour or it is.

    Far scenery is hit now here and now there, which only the second shows.
    """

    own: Float[np.ndarray, "cell cell layer"]
    near: Float[np.ndarray, "cell cell layer"]

    @classmethod
    def of(cls, scans: list[Int[np.ndarray, " _point"]]) -> Occupancy:
        """From each scan's voxels, as cell * LAYERS + layer."""
        own, near = np.zeros((2, CELLS, CELLS, LAYERS), np.float32)
        around = np.add.outer([-CELLS, 0, CELLS], [-1, 0, 1]).reshape(-1, 1, 1)
        for voxels in map(np.unique, scans):
            cell, layer = np.divmod(voxels, LAYERS)
            layers = (layer + np.c_[[-1, 0, 1]]).clip(0, LAYERS - 1)
            own.ravel()[voxels] += 1 / len(scans)
            near.ravel()[(cell + around) * LAYERS + layers] += 1 / len(scans)  # Once for repeats.
        return cls(own, near)


def rough_background(occupancy: Occupancy) -> Bool[np.ndarray, "cell cell layer"]:
    """The voxels to ignore while the road is unknown."""
    is_still = (occupancy.own > STILL_SHARE) | (occupancy.near > STILL_SHARE_ON_ROAD)
    return ndimage.maximum_filter(is_still & (occupancy.own > 0), 3)


def background(
    occupancy: Occupancy, paths: Float[np.ndarray, "sighting 4"]
) -> Bool[np.ndarray, "cell cell layer"]:
    """The voxels to ignore. Where vehicles drive, what stays for a while is one that waits."""
    is_road, is_lane = swept_cells(paths, ROAD_ASIDE_M), swept_cells(paths, LANE_ASIDE_M)
    least = np.select([is_lane, is_road], [STILL_SHARE_IN_LANE, STILL_SHARE_ON_ROAD], STILL_SHARE)
    is_still = (occupancy.near > least[..., None]) & (occupancy.own > 0)
    is_still[_standing_vehicles(occupancy.own > STANDING_SHARE, is_road)] = False
    # Leaves sway, and noise carries a wall's points into the next voxel.
    return ndimage.maximum_filter(is_still, 3)


def _standing_vehicles(
    is_lasting: Bool[np.ndarray, "cell cell layer"], is_road: Bool[np.ndarray, "cell cell"]
) -> Bool[np.ndarray, "cell cell"]:
    """What stays but has the shape of a vehicle, and stands by itself on or beside the road."""
    is_used = is_lasting.any(axis=-1)
    labels = ndimage.label(_widened(is_used, CELL_M), np.ones((3, 3)))[0]
    is_near_road, is_vehicle = _widened(is_road, STANDING_NEAR_ROAD_M), np.zeros_like(is_used)
    turns = np.exp(1j * np.linspace(0, np.pi, 36, endpoint=False))[:, None]
    for label, patch in enumerate(ndimage.find_objects(labels), 1):
        is_own = labels[patch] == label
        if not is_near_road[patch][is_own].any():
            continue
        layers = np.flatnonzero(is_lasting[patch][is_own].any(axis=0))
        turned_m = turns * (np.argwhere(is_own & is_used[patch]) @ [CELL_M, CELL_M * 1j])
        lengths_m, widths_m = np.ptp(turned_m.real, axis=1), np.ptp(turned_m.imag, axis=1)
        length_m, width_m = lengths_m[widths_m.argmin()], widths_m.min()
        top_m = LOWEST_M + (layers[-1] + 1) * LAYER_M
        bounds_m = (STANDING_LENGTH_M, STANDING_WIDTH_M, STANDING_TOP_M)
        fits = all(
            a <= x <= b for x, (a, b) in zip((length_m, width_m, top_m), bounds_m, strict=True)
        )
        # It reaches down to the ground, and is neither as tall as a tree nor as long as a hedge.
        if fits and layers[0] <= 1 and top_m < length_m < 4.5 * top_m:
            is_vehicle[patch] |= is_own
    return is_vehicle


def _widened(mask: Bool[np.ndarray, "cell cell"], by_m: float) -> Bool[np.ndarray, "cell cell"]:
    return ndimage.distance_transform_edt(~mask) <= by_m / CELL_M if mask.any() else mask
