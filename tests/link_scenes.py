"""Fixes, tracks and boxes of known motions, for the link's filters and their calibration."""

from dataclasses import replace

import numpy as np
import toy
from camera_scenes import CAR_M, box_of

from beamsight.recording.lazy import LazyColumn
from beamsight.recording.recording import Recording
from beamsight.recording.survey import Pinhole
from beamsight.sensors.observations import Observations
from beamsight.tracking.pipeline import Pipeline
from beamsight.tracking.street import View
from beamsight.tracking.tracks import Tracks

STEP_S = 0.1
ARRAY_HEIGHT_M = 5.0
CAMERA = Pinhole(position_m=(-10, 0, ARRAY_HEIGHT_M), rotation_deg=(0, 12, 0), focal_px=700)


def moving(start_m, velocity_mps, frames):
    """(frame, 4) position and velocity."""
    path_m = start_m + np.outer(np.arange(frames) * STEP_S, velocity_mps)
    return np.hstack([path_m, np.tile(velocity_mps, (frames, 1))])


def tracks_at(states, size_m=CAR_M):
    """Sure tracks at (track, 4) positions and velocities, numbered from 1."""
    states = np.array(states, float).reshape(-1, 4)
    count = len(states)
    return Tracks(
        number=np.arange(count) + 1,
        mean=states,
        covariance=np.tile(np.diag([0.1, 0.1, 0.3, 0.3]) ** 2, (count, 1, 1)),
        size_m=np.broadcast_to(size_m, (count, 3)).astype(float),
        heading_rad=np.arctan2(states[:, 3], states[:, 2]),
        existence=np.full(count, 0.999),
        unseen_s=np.zeros(count),
    )


def filtered(site, fixes_m, scenes=None, steps_s=STEP_S, age_s=np.nan):
    """The findings of each frame, from fixes (frame, link, 2) and each frame's `Tracks`."""
    fixes_m = np.array(fixes_m, float).reshape(len(fixes_m), -1, 2)
    pipeline, links, found = Pipeline(site), fixes_m.shape[1], []
    state = pipeline.initial_state(links)
    for frame, step_s in enumerate(np.broadcast_to(steps_s, len(fixes_m))):
        seen = Observations(
            step_s=np.full(links, step_s if frame else np.nan),
            step_frames=np.full(links, float(frame > 0)),
            gnss_m=fixes_m[frame],
            gnss_age_s=np.full(links, age_s),
            views=() if scenes is None else [View(scenes[frame], False)],
        )
        found.append(pipeline.step(seen, state))
    return found


def passes(paths_m, fixes_m=None):
    """A recording with one vehicle a drive, from (drive, frame, 2); and its (row, 2) positions."""
    drive, frame = np.indices(np.shape(paths_m)[:2]).reshape(2, -1)
    recording = Recording(
        name="passes",
        drive=drive,
        frame=frame,
        vehicle=np.full(len(drive), "car"),
        time_s=100.0 * drive + STEP_S * frame,
        origin_deg=np.tile(toy.ORIGIN_DEG, (len(drive), 1)),
        gnss_deg=None if fixes_m is None else toy.degrees(np.reshape(fixes_m, (-1, 2))),
    )
    return recording, np.reshape(paths_m, (-1, 2))


def road_with_boxes(**how):
    """The toy road before a surveyed camera. A car with no link drives 24 m east of the RSU."""
    road, random = toy.road(**how), np.random.default_rng(1)
    boxes = []
    for drive in np.unique(road.drive):
        instants = np.unique(road.instant[road.drive == drive])
        start_m, step_m = random.uniform(-8, 8), random.choice([-1, 1]) * random.uniform(0.3, 0.5)
        for step, instant in enumerate(instants):
            places_m = [
                *road.position_m[road.instant == instant, :2],
                (24, start_m + step * step_m),
            ]
            exact = np.array([box_of(CAMERA, place_m, np.pi / 2) for place_m in places_m])
            noise = random.normal(0, 0.005, exact.shape) * exact[:, [2, 3, 2, 3]]
            boxes.append(random.permutation(exact + noise))
    camera = CAMERA.model_dump() | {"position_m": (*CAMERA.position_m[:2], 0.0)}
    return replace(
        road,
        boxes=LazyColumn.from_array(np.array(boxes, np.float32))[road.instant],
        site={"array_height_m": ARRAY_HEIGHT_M, "camera": camera},
    )


def without_labels(recording):
    """No positions, beams or blockage."""
    none = dict.fromkeys(["position_m", "power_db", "best_beam", "blocked"])
    return replace(recording, **none, num_beams=0)
