"""The life of tracks: birth, existence, merging and death.

The odds of a track's existence are multiplied by the likelihood ratio of each hit, and by 1 - P_D
after a miss: the sequential test of Blackman and Popoli (1999, chapter 6). The functions work in
place on arrays of `TRACK` and `DETECTION` records.
"""

import numpy as np
from jaxtyping import Float, Int
from numba import njit

from beamsight.tracking import scene_filter, scene_shape
from beamsight.tracking.scene_records import BOXES, LIDAR, RADAR, SENSORS, STATES, unseen_s

CONFIRMED = 0.7
"""The existence from which a track is shown to users."""
FIRST_EXISTENCE = (0.3, 0.2, 0.2, 0.1)
"""By sensor: the chance that a detection which fits no track is a road user."""
LEAST_EXISTENCE = 0.03
CLUTTER_PER_M2 = 1e-3
"""Density of detections that belong to no track, in one frame."""
MOST_EVIDENCE = (8.0, 3.0, 3.0, 2.0)
"""By sensor: the largest likelihood ratio of one detection, as false ones come in runs."""
FIRST_CHANCE, MOST_CHANCE, CHANCE_GAIN = 0.6, 0.9, 0.3
"""Each track follows each sensor's chance P_D of detecting it, since occlusions last."""
LIFETIME_S = 10.0
"""Mean time for which a road user stays in view."""
COAST_S, WAIT_S = 3.0, 60.0
"""The longest time without a detection; and that for a vehicle that has stopped before a radar."""
RECENT_S = 0.35
BIRTH_MARGIN = (1.0, 1.0, 1.0, 2.0)
"""By sensor, in standard deviations: no track is born this close to another's footprint."""
MERGE_GATE, MERGE_SLACK = 4.0, 0.25
"""Squared Mahalanobis distance between duplicates, and a variance that is added for it."""
INSIDE_RATIO = 0.2
"""The likelihood ratio, each frame, of a track that lies inside a vehicle that the LiDAR sees."""


@njit(cache=True)
def predict(
    tracks: np.ndarray,
    step_s: float,
    transition: Float[np.ndarray, "state state"],
    noise: Float[np.ndarray, "state state"],
) -> None:
    own = noise.copy()
    for track in tracks:
        track["last_sensor"], track["miss_ratio"] = -1, 1.0
        if _is_waiting(track):
            track["mean"][2] = track["mean"][3] = 0.0
        else:
            scene_filter.predict(track, step_s, transition, noise, own)
            track["existence"] *= np.exp(-step_s / LIFETIME_S)
        for sensor in range(len(SENSORS)):
            track["unseen_s"][sensor] += step_s
        if unseen_s(track) > (WAIT_S if _is_waiting(track) else COAST_S):
            track["existence"] = 0.0


@njit(cache=True)
def _is_waiting(track: np.void) -> bool:
    """Whether it came to a stop while only a radar saw it, which is blind to what stands still."""
    for sensor in range(RADAR):
        if track["unseen_s"][sensor] < np.inf:
            return False
    is_slow = np.hypot(track["mean"][2], track["mean"][3]) < scene_shape.MOVING_MPS
    is_missed = track["unseen_s"][RADAR] > 0 and track["detection_chance"][RADAR] < FIRST_CHANCE
    return track["has_moved"] and is_slow and is_missed


@njit(cache=True)
def costs(tracks: np.ndarray, detections: np.ndarray) -> Float[np.ndarray, "track detection"]:
    """-log(existence * likelihood / clutter density): below zero where a pair is worth making."""
    cost, rows = np.full((len(tracks), len(detections)), np.inf), np.empty((2, STATES))
    for i, track in enumerate(tracks):
        for j, found in enumerate(detections):
            if track["existence"] > 0 and scene_filter.is_near(track, found):
                cost[i, j] = scene_filter.misfit(track, found, rows)
                cost[i, j] += scene_shape.size_misfit(track, found)
                cost[i, j] += np.log(CLUTTER_PER_M2 / track["existence"])
    return cost


@njit(cache=True)
def absorb(
    table: np.ndarray,
    count: int,
    detections: np.ndarray,
    sensor: int,
    repeats_boxes: bool,
    scale: Float[np.ndarray, " 2"],
    cost: Float[np.ndarray, "track detection"],
    rows: Int[np.ndarray, " pair"],
    columns: Int[np.ndarray, " pair"],
) -> int:
    """Take one sensor's assigned detections into the first `count` tracks, and start new ones.

    Returns the new count. A sensor that `repeats_boxes` adds nothing to a track that `boxes` saw.
    """
    row = np.empty(STATES)
    detection_of, is_used = np.full(count, -1), np.zeros(len(detections), np.bool_)
    for pair in range(len(rows)):
        detection_of[rows[pair]], is_used[columns[pair]] = columns[pair], True
    for i, j in enumerate(detection_of):
        track, chance = table[i], table[i]["detection_chance"]
        if j < 0:
            # One vehicle in the way hides it from every sensor, so a frame's misses count once.
            track["miss_ratio"] = min(track["miss_ratio"], 1 - chance[sensor])
            chance[sensor] -= CHANCE_GAIN * chance[sensor]
            continue
        found = detections[j]
        chance[sensor] += CHANCE_GAIN * (MOST_CHANCE - chance[sensor])
        if sensor != LIDAR and track["unseen_s"][LIDAR] < RECENT_S:
            scene_filter.match_scale(track, found, scale)
        if not (repeats_boxes and track["last_sensor"] == BOXES):
            _take_in(track, found, row)
            most = MOST_EVIDENCE[sensor] ** np.sqrt(found["confidence"])
            _weigh(track, min(np.exp(-cost[i, j]) / track["existence"], most))
        track["unseen_s"][sensor] = found["age_s"]
    for j, found in enumerate(detections):
        if not is_used[j] and count < len(table) and _is_new(found, table[:count]):
            _start(table[count], found, table[:count])
            _take_in(table[count], found, row)
            count += 1
    return count


@njit(cache=True)
def _take_in(track: np.void, found: np.void, row: Float[np.ndarray, " state"]) -> None:
    scene_filter.correct(track, found, row)
    scene_shape.correct(track, found)
    track["last_sensor"] = found["sensor"]
    track["confidence"] = max(track["confidence"], found["confidence"])


@njit(cache=True)
def _weigh(track: np.void, ratio: float) -> None:
    existence = track["existence"]
    track["existence"] = ratio * existence / (ratio * existence + 1 - existence)
    if not track["has_moved"]:  # Seeing the same motionless thing again is no new evidence.
        track["existence"] = min(track["existence"], track["confidence"])


@njit(cache=True)
def _is_new(found: np.void, tracks: np.ndarray) -> bool:
    """Not if it lies on a road user that is tracked, as a second echo or a fragment does."""
    east_m, north_m = found["position_m"][0], found["position_m"][1]
    if not np.isfinite(east_m + north_m + found["variance_m2"][0]):
        return False
    margin_m = BIRTH_MARGIN[found["sensor"]] * np.sqrt(found["variance_m2"][1])
    for track in tracks:
        if unseen_s(track) < RECENT_S and scene_shape.covers(track, east_m, north_m, margin_m):
            return False
    return True


@njit(cache=True)
def _start(track: np.void, found: np.void, others: np.ndarray) -> None:
    scene_filter.start(track, found)
    scene_shape.start(track, others)
    track["number"], track["confidence"] = 0, LEAST_EXISTENCE
    track["existence"] = FIRST_EXISTENCE[found["sensor"]]
    for sensor in range(len(SENSORS)):
        is_own = sensor == found["sensor"]
        track["unseen_s"][sensor] = found["age_s"] if is_own else np.inf
        track["detection_chance"][sensor] = FIRST_CHANCE if is_own else 0.0


@njit(cache=True)
def prune(tracks: np.ndarray, last_number: int) -> tuple[int, int]:
    """End a frame: merge duplicates, drop the dead and number the new.

    Returns the count of tracks and the last number given.
    """
    for track in tracks:
        if track["last_sensor"] < 0 and not _is_waiting(track):
            _weigh(track, track["miss_ratio"])
    for i, older in enumerate(tracks):
        for j in range(i + 1, len(tracks)):
            newer = tracks[j]
            if older["existence"] > 0 and newer["existence"] > 0 and _is_duplicate(older, newer):
                _merge(older, newer)
            elif _lies_inside(older, newer):
                _weigh(older, INSIDE_RATIO)
            elif _lies_inside(newer, older):
                _weigh(newer, INSIDE_RATIO)
    count = 0
    for i, track in enumerate(tracks):
        if track["existence"] > LEAST_EXISTENCE:
            if track["number"] == 0:
                last_number += 1
                track["number"] = last_number
            if count < i:
                tracks[count] = track
            count += 1
    return count, last_number


@njit(cache=True)
def _lies_inside(track: np.void, other: np.void) -> bool:
    return (
        other["unseen_s"][LIDAR] < RECENT_S <= track["unseen_s"][LIDAR]
        and other["existence"] > CONFIRMED
        and scene_shape.covers(other, track["mean"][0], track["mean"][1], 0.0)
    )


@njit(cache=True)
def _is_duplicate(one: np.void, other: np.void) -> bool:
    """Whether two tracks agree in position and velocity, and no sensor has just seen both."""
    distance2 = 0.0
    for i in (0, 2):
        x, y = one["mean"][i] - other["mean"][i], one["mean"][i + 1] - other["mean"][i + 1]
        xx = one["covariance"][i, i] + other["covariance"][i, i] + MERGE_SLACK
        xy = one["covariance"][i, i + 1] + other["covariance"][i, i + 1]
        yy = one["covariance"][i + 1, i + 1] + other["covariance"][i + 1, i + 1] + MERGE_SLACK
        distance2 += (yy * x**2 - 2 * xy * x * y + xx * y**2) / (xx * yy - xy**2)
        if distance2 > MERGE_GATE:
            return False
    for sensor in range(len(SENSORS)):
        if one["unseen_s"][sensor] == other["unseen_s"][sensor] < RECENT_S:
            return False
    return True


@njit(cache=True)
def _merge(older: np.void, newer: np.void) -> None:
    """The older number goes on, unless it is much less likely, from the more exact state."""
    kept, lost = (newer, older) if newer["existence"] > 2 * older["existence"] else (older, newer)
    ours, theirs = kept["covariance"], lost["covariance"]
    if theirs[0, 0] + theirs[1, 1] < ours[0, 0] + ours[1, 1]:
        for i in range(STATES):
            kept["mean"][i] = lost["mean"][i]
            for j in range(STATES):
                ours[i, j] = theirs[i, j]
        for sensor in range(len(SENSORS)):
            kept["unseen_s"][sensor] = min(kept["unseen_s"][sensor], lost["unseen_s"][sensor])
    kept["existence"], lost["existence"] = max(kept["existence"], lost["existence"]), 0.0
