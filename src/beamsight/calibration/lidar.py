"""A LiDAR's calibration from its own scans: pose, ground, road and background. Needs no labels."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from beamsight.calibration import lidar_map
from beamsight.calibration.lidar_ground import ground_plane, ground_surface
from beamsight.calibration.rigid import fit_pose
from beamsight.perception import lidar_grid
from beamsight.perception.lidar import LidarDetector
from beamsight.perception.lidar_grid import CELLS, LAYERS, ROAD, TILE_M, TILES
from beamsight.recording.recording import NOMINAL_STEP_S, Recording, group_rows
from beamsight.recording.survey import Survey
from beamsight.sensors.front_end import sampled
from beamsight.sensors.raw import valid_points
from beamsight.support.errors import BeamsightError
from beamsight.tracking.scene import SceneTracker
from beamsight.tracking.tracks import Tracks

GROUND_SCANS, BACKGROUND_SCANS, POSE_SCANS = 24, 240, 400
TRAFFIC_RUNS, RUN_SCANS = 16, 60
"""The traffic is followed through this many runs of consecutive scans, at most."""
PLANAR_HEIGHT_M = 0.9
"""Above the road, of a scanner that sees no ground, unless the site says otherwise."""


def fit_lidar(
    training: Recording, references_m: Float[np.ndarray, "row 2"] | None
) -> LidarDetector:
    """`references_m` is where each row's vehicle was, east and north, or NaN.

    It serves only to find the pose, where the site gives none.
    """
    survey = Survey.checked(training.site or {}, f"{training.name}: site")
    if survey.lidar is not None:
        rotation, position_m = survey.lidar.world_from_sensor, np.array(survey.lidar.position_m)
        return _fit_at(training, rotation, position_m, survey.array_height_m, is_placed=True)
    plane = ground_plane(np.concatenate(_scans(training, np.eye(3))))
    up, above_m = plane or (np.array([0.0, 0.0, 1.0]), PLANAR_HEIGHT_M)
    rotation = Rotation.align_vectors([[0, 0, 1]], [up])[0].as_matrix()
    array_height_m = survey.array_height_m or above_m
    position_m = np.array([0, 0, above_m - array_height_m])
    levelled = _fit_at(training, rotation, position_m, array_height_m, is_placed=False)
    if references_m is None:
        return levelled
    frames, rows, detections = group_rows(training.instant), [], []
    for row, cloud in sampled(training, "lidar", POSE_SCANS):
        if (found := levelled.detect(cloud)) is not None:
            rows.append(frames[training.instant[row]])
            detections.append(found.position_m)
    vehicles_m, numbers = (
        [column[r] for r in rows] for column in (references_m, training.track_of_row)
    )
    if (pose := fit_pose(vehicles_m, detections, numbers=numbers, may_mirror=True)) is None:
        return levelled
    rotation = np.vstack([pose.matrix @ rotation[:2], rotation[2]])
    position_m = np.array([*pose.shift_m, position_m[2]])
    placed = _fit_at(training, rotation, position_m, array_height_m, is_placed=True)
    return placed.model_copy(update={"pose_error_m": pose.error_m})


def _scans(training: Recording, rotation: np.ndarray) -> list[Float[np.ndarray, "_point 3"]]:
    scans_m = [valid_points(cloud) for _, cloud in sampled(training, "lidar", GROUND_SCANS)]
    if not any(map(len, scans_m)):
        raise BeamsightError(f"{training.name}: the lidar scans of these drives have no points")
    return [points_m @ rotation.T for points_m in scans_m if len(points_m)]


def _fit_at(
    training: Recording,
    rotation: Float[np.ndarray, "3 3"],
    position_m: Float[np.ndarray, " 3"],
    array_height_m: float | None,
    *,
    is_placed: bool,
) -> LidarDetector:
    """Follow the traffic against a rough background, and so learn the road and a better one."""
    rotation, scans_m = np.ascontiguousarray(rotation), _scans(training, rotation)
    if plane := ground_plane(np.concatenate(scans_m)):
        ground_m = ground_surface(scans_m, *plane)
    else:
        above_m = PLANAR_HEIGHT_M if array_height_m is None else array_height_m + position_m[2]
        ground_m = np.full(TILES * TILES, -max(above_m, 2 * lidar_grid.LOWEST_M), np.float32)
    hits = [
        lidar_grid.raised_points(np.ascontiguousarray(cloud, np.float32), rotation, ground_m)[1:]
        for _, cloud in sampled(training, "lidar", BACKGROUND_SCANS)
    ]
    voxels = [cell * LAYERS + np.log2(bit).astype(int) for cell, bit in hits if len(cell)]
    occupancy = lidar_map.Occupancy.of(voxels)

    def detector(
        paths: np.ndarray, is_road: np.ndarray, is_still: np.ndarray, origin_m: np.ndarray
    ) -> LidarDetector:
        flags = (is_still @ (1 << np.arange(LAYERS, dtype=np.uint16)) + ROAD * is_road).ravel()
        under_m = ground_m[lidar_grid.squares(paths if len(paths) else np.zeros((1, 2)), TILE_M)]
        still_shares = [is_still.ravel()[hit].mean() for hit in voxels]
        return LidarDetector(
            rotation=rotation,
            position_m=origin_m,
            is_placed=is_placed,
            road_up_m=float(np.median(under_m) + origin_m[2]),
            ground_m=ground_m,
            flow=lidar_map.flow_tiles(paths),
            mapped_cells=np.flatnonzero(flags).astype(np.int32),
            mapped_flags=flags[flags != 0].astype(np.uint16),
            usual_still_share=float(np.median(still_shares or 0)),
        )

    paths, everywhere = np.zeros((0, 4)), np.ones((CELLS, CELLS), bool)
    is_still = lidar_map.rough_background(occupancy)
    for _ in range(2):  # The first round's headings make the second's boxes, and paths, exact.
        rough = detector(paths, everywhere, is_still, np.zeros(3))  # The maps are round the sensor.
        paths = lidar_map.driven_paths(_followed(training, rows, rough) for rows in _runs(training))
    is_road = lidar_map.swept_cells(paths, lidar_map.ROAD_ASIDE_M)
    return detector(paths, is_road, lidar_map.background(occupancy, paths), position_m)


def _runs(training: Recording) -> list[np.ndarray]:
    """One row of each frame, in runs of consecutive frames spread over the recording."""
    rows = np.unique(training.instant, return_index=True)[1]
    runs = [
        run
        for drive in group_rows(training.drive[rows])
        for run in np.array_split(rows[drive], max(len(drive) // RUN_SCANS, 1))
    ]
    return runs[:: -(-len(runs) // TRAFFIC_RUNS)]


def _followed(
    training: Recording, rows: np.ndarray, detector: LidarDetector
) -> Iterator[tuple[float, Tracks]]:
    tracker = SceneTracker()
    steps_s = np.full(len(rows), NOMINAL_STEP_S)
    if training.time_s is not None:
        steps_s[1:] = np.nan_to_num(np.diff(training.time_s[rows]), nan=NOMINAL_STEP_S).clip(0)
    for row, step_s, time_s in zip(rows, steps_s, steps_s.cumsum(), strict=True):
        cloud = training.lidar.get(row) if training.lidar else None
        found = None if cloud is None else detector.detect(cloud)
        yield time_s, tracker.step(step_s, {} if found is None else {"lidar": found})
