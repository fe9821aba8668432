"""The frames that a camera is calibrated on, and its boxes followed from frame to frame."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.ndimage import gaussian_filter

from beamsight.perception.boxes_picture import hidden_edges, usable_boxes
from beamsight.recording.recording import NOMINAL_STEP_S, Recording, group_rows

NUM_RUNS = 75
RUN_FRAMES = 8
MOST_BOXES = 64
"""A frame; the largest are kept."""
MAP_NODES = 65
_MAP_BLUR = (0.02, 0.04)
"""Down and across the picture. Lanes lie closer together down it."""
_LEAST_OVERLAP = 0.2
_LONGEST_STEP = 3
"""In frames, since the camera may be slower than the radio."""

type RowReader = Callable[[int], np.ndarray | None]


@dataclass(frozen=True)
class Sample:
    rows: list[Int[np.ndarray, " _row"]]
    """Of the recording, for each frame."""
    time_s: Float[np.ndarray, " frame"]
    boxes: Float[np.ndarray, "box 4"]
    hidden: Float[np.ndarray, "box 4"]
    frame: Int[np.ndarray, " box"]
    tracklet: Int[np.ndarray, " box"]
    """Shared by the boxes of one road user in consecutive frames."""

    @classmethod
    def of(cls, training: Recording, read: RowReader) -> Sample:
        """Runs of frames, spread evenly over the recording."""
        instants = group_rows(training.instant)
        starts = np.linspace(0, max(len(instants) - RUN_FRAMES, 0), NUM_RUNS).astype(int)
        chosen = np.unique(starts[:, None] + np.arange(RUN_FRAMES))
        rows, times_s, found, tracklets = [], [], [np.zeros((0, 4))], [np.zeros(0, int)]
        last_drive, last_instant, num_boxes = None, 0, 0
        clock_s = training.time_s
        if clock_s is None or not np.isfinite(clock_s).all():
            clock_s = training.frame * NOMINAL_STEP_S
        for instant in chosen[chosen < len(instants)]:
            row = int(instants[instant][0])
            if (measurement := read(row)) is None:
                continue
            boxes = usable_boxes(np.ascontiguousarray(measurement, float))
            boxes = boxes[np.argsort(-boxes[:, 2] * boxes[:, 3], kind="stable")[:MOST_BOXES]]
            tracklet = num_boxes + np.arange(len(boxes))
            if training.drive[row] == last_drive and instant - last_instant <= _LONGEST_STEP:
                before, now = _continued(found[-1], boxes)
                tracklet[now] = tracklets[-1][before]
            last_drive, last_instant = training.drive[row], instant
            num_boxes += len(boxes)
            times_s.append(clock_s[row])
            rows.append(instants[instant])
            found.append(boxes)
            tracklets.append(tracklet)
        return cls(
            rows,
            np.array(times_s),
            np.concatenate(found),
            np.concatenate([hidden_edges(boxes) for boxes in found]),
            np.repeat(np.arange(len(rows)), [len(boxes) for boxes in found[1:]]),
            np.concatenate(tracklets),
        )

    @property
    def is_whole(self) -> Bool[np.ndarray, " box"]:
        return self.hidden.max(axis=1) < 0.2

    def later(self, frames: int) -> Int[np.ndarray, " box"]:
        """For each box, that of its tracklet so many frames on, or -1."""
        order = np.argsort(self.tracklet, kind="stable")
        same = self.tracklet[order[frames:]] == self.tracklet[order[:-frames]]
        later = np.full(len(order), -1)
        later[order[:-frames][same]] = order[frames:][same]
        return later


def overlaps(
    ones: Float[np.ndarray, "one 4"], others: Float[np.ndarray, "other 4"]
) -> Float[np.ndarray, "one other"]:
    """Intersection over union."""
    one, other = ones[:, None], others[None]
    apart = np.abs(one[..., :2] - other[..., :2])
    smaller = np.minimum(one[..., 2:], other[..., 2:])
    shared = ((one[..., 2:] + other[..., 2:]) / 2 - apart).clip(0, smaller).prod(axis=-1)
    return shared / (one[..., 2:].prod(axis=-1) + other[..., 2:].prod(axis=-1) - shared)


def _continued(before: np.ndarray, now: np.ndarray) -> tuple[np.ndarray, ...]:
    """Pairs of boxes that are each other's best by intersection over union."""
    if not len(before) or not len(now):
        return np.zeros(0, int), np.zeros(0, int)
    overlap = overlaps(before, now)
    is_best = (overlap.argmax(axis=0) == np.arange(len(before))[:, None]) & (
        overlap.argmax(axis=1)[:, None] == np.arange(len(now))
    )
    return np.nonzero(is_best & (overlap > _LEAST_OVERLAP))


def smooth_map(
    boxes: Float[np.ndarray, "box 4"],
    values: Float[np.ndarray, "box value"],
    weight: Float[np.ndarray, " box"],
    prior: Float[np.ndarray, "... value"],
    prior_weight: float,
    breadth: float = 1.0,
) -> Float[np.ndarray, "row column value"]:
    """Kernel regression over the picture, for `read_map`. Far from any box it gives `prior`."""
    foot = np.column_stack([boxes[:, 1] + boxes[:, 3] / 2, boxes[:, 0]])
    row, column = np.rint(foot * (MAP_NODES - 1)).astype(int).T
    sums = np.zeros((MAP_NODES, MAP_NODES, values.shape[1] + 1))
    np.add.at(sums, (row, column), np.column_stack([values * weight[:, None], weight]))
    blur = np.multiply(_MAP_BLUR, breadth * (MAP_NODES - 1))
    sums = gaussian_filter(sums, blur, mode="constant", axes=(0, 1)) * 2 * np.pi * blur.prod()
    return (sums[..., :-1] + prior_weight * prior) / (sums[..., -1:] + prior_weight)


def thinned(indices: Int[np.ndarray, " many"], most: int) -> Int[np.ndarray, " few"]:
    """A fixed random choice, since every n-th may be the same vehicle in each frame."""
    return np.sort(np.random.default_rng(0).permutation(indices)[:most])
