"""Traffic before a camera, boxed by projecting every corner with the survey's own pinhole."""

from itertools import product

import numpy as np

from beamsight.recording.recording import Recording

CAR_M, TRUCK_M = (4.4, 1.8, 1.5), (9.5, 2.5, 3.3)
_SIDE_VIEW = {
    CAR_M: [(0.62, 1, 0), (1, 0.92, 0.2), (0.95, 0.96, 0.6), (0.4, 0.7, 1)],
    TRUCK_M: [(0.62, 1, 0), (1, 1, 0.2), (1, 1, 1)],
}


def box_of(camera, position_m, heading_rad=0.0, size_m=CAR_M, scale=1.0):
    """The camera's height is above the road. The box is not cut at the picture's border."""
    signs = np.array(list(product((-0.5, 0.5), (-0.5, 0.5), (1,))))
    own_m = (np.array(_SIDE_VIEW[size_m])[:, None] * signs).reshape(-1, 3) * size_m * scale
    ground_m = complex(*position_m) + np.exp(1j * heading_rad) * (own_m[:, :2] @ [1, 1j])
    points_m = np.column_stack([ground_m.real, ground_m.imag, own_m[:, 2]])
    share = camera.project(points_m) / camera.size_px
    low, high = share.min(axis=0), share.max(axis=0)
    return np.concatenate([(low + high) / 2, high - low])


def straight(lane, along_m):
    """Two lanes each way, east and west: a position and a heading."""
    east_m = along_m if lane < 2 else 80 - along_m
    return (east_m, 8 + 3.5 * lane), 0.0 if lane < 2 else np.pi


def crossing(lane, along_m):
    """One road along north = 10 m, and one across it at east = 35 m."""
    return ((along_m, 10.0), 0.0) if lane < 2 else ((35.0, along_m / 2 + 14), np.pi / 2)


def traffic(camera, road=straight, drives=6, cars=3, frames=30, seed=0):
    """A recording whose every car is connected, with its true positions, and each row's boxes."""
    rng = np.random.default_rng(seed)
    keys, positions_m, boxes = [], [], []
    for drive in range(drives):
        lanes = rng.permutation(4)[:cars]
        start_m, step_m = rng.uniform(0, 45, cars), rng.uniform(0.6, 1.2, cars)
        scales = rng.normal(1, 0.04, cars)
        for frame in range(frames):
            places = [road(*each) for each in zip(lanes, start_m + frame * step_m, strict=True)]
            seen = np.array(
                [box_of(camera, *at, scale=s) for at, s in zip(places, scales, strict=True)]
            )
            seen += rng.normal(0, 0.015, seen.shape) * seen[:, [2, 3, 2, 3]]
            keys += [(drive, frame, car) for car in range(cars)]
            positions_m += [position_m for position_m, _ in places]
            boxes += [rng.permutation(seen)] * cars
    drive, frame, car = np.array(keys).T
    recording = Recording(name="traffic", drive=drive, frame=frame, vehicle=car.astype(str))
    return recording, np.array(positions_m), boxes
