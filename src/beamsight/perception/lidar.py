"""LiDAR: a box round each cluster of the points that are neither ground nor background."""

from functools import cached_property
from typing import Self

import numpy as np
from jaxtyping import Float, Int, UInt16
from numba import njit
from pydantic import model_validator

from beamsight.perception import lidar_grid
from beamsight.perception.detections import Detections, Detector
from beamsight.perception.lidar_boxes import (
    BOX,
    LARGE,
    LARGEST_FOOTPRINT_M,
    LEAST_TOP_M,
    VAN,
    extent,
    fit_box,
)
from beamsight.perception.lidar_grid import CELL_M, CELLS, ROAD, TILE_M, TILES, square
from beamsight.sensors.raw import valid_points

MOST_CLUSTERS = 256
LEAST_POINTS, MOST_CLEARANCE_M = 3, 1.8
"""A road user has this many points, reaches down this far, and is on the road: any two will do."""
DOUBTFUL_POINTS = 4
"""A cluster of this many has a confidence of one half."""
LONGEST_M, QUEUE_GAP_M = 26.0, 1.5
FAMILIAR_SHARE = 1 / 3
"""Of the usual share of background points, below which the sensor has probably been moved."""


class LidarDetector(Detector):
    """`calibration.lidar.fit_lidar` makes one. The maps are on the grids of `lidar_grid`."""

    rotation: np.ndarray
    """(3, 3) from the cloud's axes to east, north and up; a reflection if they are left-handed."""
    position_m: np.ndarray
    """(3,) of the cloud's origin, from the array."""
    is_placed: bool
    """Whether the pose was given or found. If not, the cloud is only levelled."""
    pose_error_m: float = 0.0
    """Along each axis, of a pose that was found. It moves all detections alike, so their
    covariances leave it out."""
    road_up_m: float
    """The height of the road above the array, so usually negative."""
    ground_m: np.ndarray
    """(tile,) the height of the ground above the cloud's origin."""
    flow: np.ndarray
    """(tile, 2) the mean of (cos 2h, sin 2h) over the headings h of the traffic."""
    mapped_cells: np.ndarray
    """The cells that are road or hold background."""
    mapped_flags: np.ndarray
    usual_still_share: float = 0.0

    @model_validator(mode="after")
    def _check_maps(self) -> Self:
        """The compiled functions index them without checks."""
        shapes = (self.rotation.shape, self.ground_m.shape, self.flow.shape)
        if shapes != ((3, 3), (TILES**2,), (TILES**2, 2)):
            raise ValueError("its maps have the wrong shapes")
        return self

    def detect(self, measurement: np.ndarray) -> Detections | None:
        points_m, cell, is_still = self.raised(measurement)
        if not len(cell) and not len(valid_points(measurement)):
            return None
        boxes = self.boxes(points_m.compress(~is_still, axis=0), cell[~is_still])
        still_share = np.count_nonzero(is_still) / max(len(cell), 1)
        return Detections(
            position_m=boxes["centre_m"] + self.position_m[:2],
            covariance_m2=boxes["covariance_m2"].copy(),
            size_m=boxes["size_m"].copy(),
            size_error_m=boxes["size_error_m"].copy(),
            heading_rad=boxes["heading_rad"].copy(),
            heading_error_rad=boxes["heading_error_rad"].copy(),
            confidence=boxes["points"] / (boxes["points"] + DOUBTFUL_POINTS),
            radial_speed_mps=np.full(len(boxes), np.nan),
            sensor_m=self.position_m[:2].copy(),
            is_unfamiliar=bool(still_share < FAMILIAR_SHARE * self.usual_still_share),
        )

    def raised(self, cloud: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The points above the ground, their cells, and whether each is background."""
        cloud = np.ascontiguousarray(cloud, np.float32)
        points_m, cell, bit = lidar_grid.raised_points(cloud, self.rotation, self.ground_m)
        return points_m, cell, self._flags[cell] & bit != 0

    def boxes(
        self, points_m: Float[np.ndarray, "point 3"], cell: Int[np.ndarray, " point"]
    ) -> np.ndarray:
        """A `BOX` record for each road user among some raised points."""
        cluster = lidar_grid.connected(cell)
        counts = np.bincount(cluster)
        ends = np.cumsum(counts)
        largest = np.argsort(-counts, kind="stable")[:MOST_CLUSTERS]
        spans = np.column_stack([ends - counts, ends])[largest]
        ordered_m = points_m.take(np.argsort(cluster, kind="stable"), axis=0)
        return _boxes(ordered_m, spans, self.flow, self._flags)

    def still_points_m(self, cloud: np.ndarray) -> Float[np.ndarray, "point 3"]:
        """The background and the ground: east, north and up from the array."""
        level_m = valid_points(cloud) @ self.rotation.T
        level_m = level_m[np.abs(level_m[:, :2]).max(axis=1) < lidar_grid.REACH_M]
        height_m = level_m[:, 2] - self.ground_m[lidar_grid.squares(level_m, TILE_M)]
        layer = np.floor((height_m - lidar_grid.LOWEST_M) / lidar_grid.LAYER_M).astype(int)
        is_raised = (layer >= 0) & (layer < lidar_grid.LAYERS)
        flags = self._flags[lidar_grid.squares(level_m, CELL_M)]
        return level_m[~is_raised | (flags >> (layer * is_raised) & 1 == 1)] + self.position_m

    @cached_property
    def _flags(self) -> UInt16[np.ndarray, " cell"]:
        flags = np.zeros(CELLS * CELLS, np.uint16)
        flags[self.mapped_cells] = self.mapped_flags
        return flags


@njit(cache=True)
def _boxes(
    points_m: Float[np.ndarray, "point 3"],
    spans: Int[np.ndarray, "cluster 2"],
    flow: Float[np.ndarray, "tile 2"],
    flags: UInt16[np.ndarray, " cell"],
) -> np.ndarray:
    """From the largest cluster down: fit a box, join the clusters that fit in, and fit again.

    Glass, shadows and grazing rays cut one vehicle's points into several clusters.
    """
    boxes, count = np.empty(len(spans), BOX), 0
    is_joined, own_m = np.zeros(len(spans), np.bool_), np.empty(points_m.shape)
    for i in range(len(spans)):
        if is_joined[i]:
            continue
        size = _append(own_m, 0, points_m[spans[i, 0] : spans[i, 1]])
        east_m, north_m = own_m[size // 2, 0], own_m[size // 2, 1]
        is_on_road = flags[square(east_m, north_m, CELL_M)] & ROAD != 0
        box, usual = boxes[count], flow[square(east_m, north_m, TILE_M)]
        fit_box(own_m[:size], usual, is_on_road, box)
        fitted = size
        for j in range(i + 1, len(spans)):
            other_m = points_m[spans[j, 0] : spans[j, 1]]
            if not is_joined[j] and _fit_together(own_m[:size], other_m, box):
                size, is_joined[j] = _append(own_m, size, other_m), True
        if size > fitted:
            fit_box(own_m[:size], usual, is_on_road, box)
        is_solid = size >= LEAST_POINTS
        is_grounded = extent(own_m[:size], 0.0, 0.0, 1.0)[0] < MOST_CLEARANCE_M
        if is_on_road + is_solid + is_grounded >= 2 and box["size_m"][0] < LONGEST_M:
            count += 1
    return boxes[:count]


@njit(cache=True)
def _append(
    own_m: Float[np.ndarray, "room 3"], size: int, more_m: Float[np.ndarray, "point 3"]
) -> int:
    for i in range(len(more_m)):
        for j in range(3):
            own_m[size + i, j] = more_m[i, j]
    return size + len(more_m)


@njit(cache=True)
def _fit_together(
    own_m: Float[np.ndarray, "point 3"], other_m: Float[np.ndarray, "other 3"], box: np.void
) -> bool:
    """Whether one vehicle of the box's class and heading could hold both clusters."""
    largest_m = LARGEST_FOOTPRINT_M[box["kind"]]
    if max(abs(own_m[0, 0] - other_m[0, 0]), abs(own_m[0, 1] - other_m[0, 1])) > largest_m[0]:
        return False
    cos, sin = np.cos(box["heading_rad"]), np.sin(box["heading_rad"])
    is_low = extent(other_m, 0.0, 0.0, 1.0)[1] < LEAST_TOP_M[VAN]
    for side, (east, north) in enumerate(((cos, sin), (-sin, cos))):
        low_m, high_m = extent(own_m, east, north, 0.0)
        other_low_m, other_high_m = extent(other_m, east, north, 0.0)
        most_m = max(largest_m[side], high_m - low_m)
        if side == 0 and box["kind"] == LARGE and is_low:  # It may be the car in front.
            most_m = max(box["size_m"][0], high_m - low_m + QUEUE_GAP_M)
        if max(high_m, other_high_m) - min(low_m, other_low_m) > most_m:
            return False
    return True
