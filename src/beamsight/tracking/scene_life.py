"""The life of tracks: birth, existence, size and heading, merging and death.

The functions work in place on arrays of `TRACK` and `DETECTION` records.
"""

import numpy as np
from jaxtyping import Float, Int
from numba import njit

from beamsight.perception.detections import CAR_SIZE_M
from beamsight.tracking import kalman
from beamsight.tracking.scene_filter import (
    GATE,
    SENSORS,
    correct,
is_near, match_scale,    shape_noise,
    start,
    surprise,
)

FIRST_EXISTENCE = (0.3, 0.2, 0.2, 0.1)
"""By sensor: the chance that a detection which fits no track is a road user."""
CLUTTER_PER_M2 = 1e-3
"""Density of detections that belong to no track, in one frame."""
MOST_EVIDENCE = (8.0, 3.0, 3.0, 2.0)
"""By sensor: the largest likelihood ratio of one detection, as false ones come in runs."""
LIFETIME_S = 10.0
"""Mean time for which a road user stays in view."""
LEAST_EXISTENCE = 0.03
COAST_S = 3.0
"""The longest time for which a track goes on without a detection."""
FIRST_CHANCE, MOST_CHANCE, CHANCE_GAIN = 0.6, 0.9, 0.3
"""Each track follows each sensor's chance of detecting it, since occlusions last."""
FIRST_SIZE_WEIGHT, SIZE_MEMORY = 1e-3, 20
"""A size is a weighted mean of about this many measurements. A car's stands in before any."""
MOST_SIZE_MISFIT = 3.0
MOVING_MPS = 1.0
INSIDE_RATIO = 0.2
MERGE_GATE = 4.0
APART_S = 0.35
"""Two tracks are two road users if one sensor has detected both within this time."""


@njit(cache=True)
def predict(
    tracks: np.ndarray,
    step_s: float,
    transition: Float[np.ndarray, "state state"],
    noise: Float[np.ndarray, "state state"],
) -> None:
    own = noise.copy()
    for track in tracks:
        shape_noise(track, noise, own)
        kalman.predict(track["mean"][:], track["covariance"][:], transition, own)
        track["miss_ratio"] = 1.0
        for i in range(2):
            track["surprise"][i] *= np.exp(-step_s / 0.5)
        track["existence"] *= np.exp(-step_s / LIFETIME_S)
        for sensor in range(len(SENSORS)):
            track["unseen_s"][sensor] += step_s


@njit(cache=True)
def costs(tracks: np.ndarray, detections: np.ndarray) -> Float[np.ndarray, "track detection"]:
    """-log(existence N(y; 0, S) / clutter density) within the gate, and 0 outside it."""
    cost = np.zeros((len(tracks), len(detections)))
    rows = np.empty((2, tracks["mean"].shape[1]))
    for i, track in enumerate(tracks):
        for j, found in enumerate(detections):
            if is_near(track, found, 0.0):
                distance2, unlikelihood = surprise(track, found, rows)
                if distance2 < GATE:
                    unlikelihood += _size_misfit(track, found)
                    cost[i, j] = unlikelihood + np.log(CLUTTER_PER_M2 / track["existence"])
    return cost


@njit(cache=True)
def _size_misfit(track: np.void, found: np.void) -> float:
    """-log likelihood of the width and height, with a cap, since partial views mislead."""
    misfit = 0.0
    for i in (1, 2):
        if found["size_m"][i] > 0:
            variance_m2 = found["size_error_m"][i] ** 2 + track["size_weight"][i] ** -0.5
            misfit += (found["size_m"][i] - track["size_m"][i]) ** 2 / (2 * (variance_m2 + 0.1))
    return min(misfit, MOST_SIZE_MISFIT)


@njit(cache=True)
def absorb(
    table: np.ndarray,
    count: int,
    detections: np.ndarray,
    sensor: int,
    scale: Float[np.ndarray, " 2"],
    cost: Float[np.ndarray, "track detection"],
    rows: Int[np.ndarray, " pair"],
    columns: Int[np.ndarray, " pair"],
) -> int:
    """Take one sensor's assigned detections into the first `count` tracks. Returns the new count.

    The odds of existence are multiplied by the likelihood ratio of the hit, or by 1 - P_D after
    a miss: the sequential probability ratio test of Blackman and Popoli (1999, section 6.2).
    """
    row = np.empty(table["mean"].shape[1])
    detection_of, is_used = np.full(count, -1), np.zeros(len(detections), np.bool_)
    for pair in range(len(rows)):
        detection_of[rows[pair]], is_used[columns[pair]] = columns[pair], True
    for i in range(count):
        track, j = table[i], detection_of[i]
        chance, existence = track["detection_chance"], track["existence"]
        if j < 0:
            track["miss_ratio"] = min(track["miss_ratio"], 1 - chance[sensor])
            chance[sensor] -= CHANCE_GAIN * chance[sensor]
        else:
            ratio = min(np.exp(-cost[i, j]) / existence, MOST_EVIDENCE[sensor] ** np.sqrt(detections[j]["confidence"]))
            chance[sensor] += CHANCE_GAIN * (MOST_CHANCE - chance[sensor])
            if sensor > 0 and track["unseen_s"][0] < APART_S:
                match_scale(track, detections[j], scale)
            if not (detections[j]["repeats_boxes"] and track["unseen_s"][1] < 0.05):
                _take_in(track, detections[j], row)
                _weigh(track, ratio)
            track["unseen_s"][sensor] = 0.0
    for j, found in enumerate(detections):
        if not is_used[j] and count < len(table) and _is_new(found, table[:count]):
            _begin(table[count], found, table[:count])
            _take_in(table[count], found, row)
            count += 1
    return count


@njit(cache=True)
def _weigh(track: np.void, ratio: float) -> None:
    existence = track["existence"]
    track["existence"] = ratio * existence / (ratio * existence + 1 - existence)
    if not track["has_moved"]:  # Seeing the same motionless thing again is no new evidence.
        track["existence"] = min(track["existence"], track["confidence"])


@njit(cache=True)
def _begin(track: np.void, found: np.void, others: np.ndarray) -> None:
    start(track, found)
    track["number"], track["heading_rad"], track["has_moved"] = 0, 0.0, False
    track["existence"], track["confidence"] = FIRST_EXISTENCE[found["sensor"]], 0.0
    track["surprise"][0] = track["surprise"][1] = 0.0
    nearest_m = np.inf
    for other in others:  # Until more is known, it lies like the nearest one that has moved.
        apart_m = np.hypot(other["mean"][0] - track["mean"][0], other["mean"][1] - track["mean"][1])
        if other["has_moved"] and apart_m < nearest_m:
            nearest_m, track["heading_rad"] = apart_m, other["heading_rad"]
    for i in range(3):
        track["size_m"][i], track["size_weight"][i] = CAR_SIZE_M[i], FIRST_SIZE_WEIGHT
    for sensor in range(len(SENSORS)):
        track["unseen_s"][sensor] = np.inf
        track["detection_chance"][sensor] = FIRST_CHANCE if sensor == found["sensor"] else 0.0


@njit(cache=True)
def _take_in(track: np.void, found: np.void, row: Float[np.ndarray, " state"]) -> None:
    correct(track, found, row)
    track["miss_ratio"] = 0.0
    track["confidence"] = max(track["confidence"], found["confidence"])
    track["unseen_s"][found["sensor"]] = found["age_s"]
    size_m, total = track["size_m"], track["size_weight"]
    for i in range(3):
        if found["size_m"][i] > 0:
            # Steeper than inverse variance, since the poor views' errors do not average out.
            weight = found["size_error_m"][i] ** -4
            size_m[i] += (found["size_m"][i] - size_m[i]) * weight / (total[i] + weight)
            total[i] = max(min(total[i] + weight, SIZE_MEMORY * weight), total[i])
    mean, covariance = track["mean"], track["covariance"]
    if mean[2] ** 2 + mean[3] ** 2 > MOVING_MPS**2 + 4 * (covariance[2, 2] + covariance[3, 3]):
        track["heading_rad"], track["has_moved"] = np.arctan2(mean[3], mean[2]), True
    elif not track["has_moved"] and not np.isnan(found["heading_rad"]):
        track["heading_rad"] = found["heading_rad"]


@njit(cache=True)
def _covers(track: np.void, east_m: float, north_m: float, margin_m: float) -> bool:
    """Whether a point is within a margin of the footprint."""
    east_m, north_m = east_m - track["mean"][0], north_m - track["mean"][1]
    length_m, width_m = track["size_m"][0], track["size_m"][1]
    if east_m**2 + north_m**2 > (length_m + width_m + 2 * margin_m) ** 2:
        return False
    cos, sin = np.cos(track["heading_rad"]), np.sin(track["heading_rad"])
    along_m, across_m = east_m * cos + north_m * sin, north_m * cos - east_m * sin
    return abs(along_m) < length_m / 2 + margin_m and abs(across_m) < width_m / 2 + margin_m


@njit(cache=True)
def _is_new(found: np.void, tracks: np.ndarray) -> bool:
    """Not if it lies on a road user that is tracked, as a second echo or a fragment does."""
    east_m, north_m = found["position_m"][0], found["position_m"][1]
    if not np.isfinite(east_m + north_m + found["variance_m2"][0]):
        return False
    margin_m = np.sqrt(found["variance_m2"][1])
    for track in tracks:
        if _least(track["unseen_s"]) < APART_S and _covers(track, east_m, north_m, margin_m):
            return False
    return True


@njit(cache=True)
def _least(values: Float[np.ndarray, " sensor"]) -> float:
    least = np.inf
    for value in values:
        least = min(least, value)
    return least


@njit(cache=True)
def _lies_inside(track: np.void, other: np.void) -> bool:
    return (other["unseen_s"][0] < APART_S <= track["unseen_s"][0] and other["existence"] > 0.7 and _covers(other, track["mean"][0], track["mean"][1], 0.0))


@njit(cache=True)
def _is_duplicate(one: np.void, other: np.void) -> bool:
    """Whether two tracks agree in position and velocity, and no sensor tells them apart."""
    distance2 = 0.0
    for i in (0, 2):
        x, y = one["mean"][i] - other["mean"][i], one["mean"][i + 1] - other["mean"][i + 1]
        xx = one["covariance"][i, i] + other["covariance"][i, i] + 0.25
        xy = one["covariance"][i, i + 1] + other["covariance"][i, i + 1]
        yy = one["covariance"][i + 1, i + 1] + other["covariance"][i + 1, i + 1] + 0.25
        distance2 += (yy * x**2 - 2 * xy * x * y + xx * y**2) / (xx * yy - xy**2)
        if distance2 > MERGE_GATE:
            return False
    for sensor in range(len(SENSORS)):
        if abs(one["unseen_s"][sensor] - other["unseen_s"][sensor]) < 1e-9:
            return one["unseen_s"][sensor] > APART_S
    return True


@njit(cache=True)
def prune(tracks: np.ndarray, last_number: int) -> tuple[int, int]:
    """Merge duplicates, drop the dead and number the new. Returns the count and the last number."""
    for track in tracks:
        if track["miss_ratio"] > 0:
            _weigh(track, track["miss_ratio"])
    for i, older in enumerate(tracks):
        for newer in tracks[i + 1 :]:
            if older["existence"] > 0 and newer["existence"] > 0 and _is_duplicate(older, newer):
                _merge(older, newer)
            elif _lies_inside(older, newer):
                _weigh(older, INSIDE_RATIO)
            elif _lies_inside(newer, older):
                _weigh(newer, INSIDE_RATIO)
    count = 0
    for i, track in enumerate(tracks):
        if track["existence"] > LEAST_EXISTENCE and _least(track["unseen_s"]) <= COAST_S:
            if track["number"] == 0:
                last_number += 1
                track["number"] = last_number
            if count < i:
                tracks[count] = track
            count += 1
    return count, last_number


@njit(cache=True)
def _merge(older: np.void, newer: np.void) -> None:
    """The likelier track goes on, from the more exact of the two states."""
    kept, lost = (newer, older) if newer["existence"] > 2 * older["existence"] else (older, newer)
    ours, theirs = kept["covariance"], lost["covariance"]
    if theirs[0, 0] + theirs[1, 1] < ours[0, 0] + ours[1, 1]:
        for i in range(len(ours)):
            kept["mean"][i] = lost["mean"][i]
            for j in range(len(ours)):
                ours[i, j] = theirs[i, j]
        for sensor in range(len(SENSORS)):
            kept["unseen_s"][sensor] = min(kept["unseen_s"][sensor], lost["unseen_s"][sensor])
    kept["existence"], lost["existence"] = max(kept["existence"], lost["existence"]), 0.0
