"""The road, from where the connected vehicles have driven. It may bend, fork and cross."""

import numpy as np
from jaxtyping import Float, Int
from scipy.spatial import KDTree

from beamsight.calibration.statistics import rates
from beamsight.recording.recording import Recording
from beamsight.tracking.link_model import UNKNOWN_SPEED_MPS
from beamsight.tracking.road import SLOWEST_MPS, Road

CELL_M, ENTRY_CELL_M = 2.0, 4.0
MOST_CELLS = 600
SAME_WAY_COSINE = 0.5
LEAST_BLUR_M, BLUR_MPS = 0.2, 0.5
SPEED_SHARE = 0.25
"""By which the next vehicle's speed may differ from those that were seen."""
FEWEST_TRACKS = 3
"""Fewer say little of where others drive or enter; and their averages would give them away."""
UNSEEN_SHARE = 0.25
"""Of the range: how far the next vehicle may be from so few."""
SAMPLED_TRACKS = 30


def fit_road(training: Recording, references_m: Float[np.ndarray, "row 2"]) -> Road:
    velocity_mps = rates(training, references_m)
    known = np.isfinite(references_m).all(axis=1)
    if not known.any():
        return Road.unknown()
    states, track = np.hstack([references_m, velocity_mps])[known], training.track_of_row[known]
    blur_m = _blur_m(states[:, :2], track)

    cell_m = CELL_M
    while (cells := _cells(states, cell_m)).max() >= MOST_CELLS:
        cell_m *= 1.25
    # By passes and not by frames, so that a vehicle that waits does not make a place likely.
    passes = np.bincount(np.unique(np.column_stack([cells, track]), axis=0)[:, 0])
    tree, heading = KDTree(states[:, :2]), _headings(states)
    traffic = []
    for cell in range(len(passes)):
        # Its neighbourhood, so that a cell's edge does not cut a lane in two.
        centre_m, way = states[cells == cell, :2].mean(axis=0), heading[cells == cell].mean(axis=0)
        near = np.array(tree.query_ball_point(centre_m, cell_m), int)
        near = near[heading[near] @ way >= SAME_WAY_COSINE * (way @ way)]
        traffic.append(_gaussian(states[np.union1d(near, np.flatnonzero(cells == cell))], blur_m))

    is_first = (training.previous_row < 0)[known] & np.isfinite(states[:, 2])
    firsts = states[is_first]
    entries = _cells(firsts, ENTRY_CELL_M)
    counts = np.bincount(entries)
    common = np.flatnonzero(counts >= FEWEST_TRACKS)
    entering = [_gaussian(firsts[entries == cell], blur_m) for cell in common]
    mean, covariance = map(np.array, zip(*traffic, *entering, strict=True))
    return Road(
        mean=mean,
        covariance=covariance,
        traffic_share=np.pad(passes / passes.sum(), (0, len(common))),
        entry_share=np.pad(counts[common] / max(len(firsts), 1), (len(passes), 0)),
    )


def _headings(states: Float[np.ndarray, "row 4"]) -> Float[np.ndarray, "row 2"]:
    """Unit vectors, or zero."""
    speed_mps = np.hypot(*states[:, 2:].T)[:, None]
    return np.where(speed_mps > SLOWEST_MPS, states[:, 2:] / np.fmax(speed_mps, SLOWEST_MPS), 0)


def _cells(states: Float[np.ndarray, "row 4"], cell_m: float) -> Int[np.ndarray, " row"]:
    """By place, and by heading in quarters of a turn about the commonest axis of travel."""
    heading = _headings(states) @ [1, 1j]
    quarter = np.round((np.angle(heading) - np.angle((heading**4).sum()) / 4) / (np.pi / 2)) % 4
    keys = np.column_stack([np.floor(states[:, :2] / cell_m), np.where(heading, quarter, -1)])
    return np.unique(keys, axis=0, return_inverse=True)[1]


def _gaussian(states: Float[np.ndarray, "row 4"], blur_m: float) -> tuple[np.ndarray, np.ndarray]:
    mean, covariance = np.zeros(4), np.zeros((4, 4))
    mean[:2] = states[:, :2].mean(axis=0)
    covariance[:2, :2] = np.cov(states[:, :2].T, bias=True) + blur_m**2 * np.eye(2)
    covariance[2:, 2:] = UNKNOWN_SPEED_MPS**2 * np.eye(2)
    if len(moving := states[np.isfinite(states[:, 2]), 2:]):
        mean[2:] = moving.mean(axis=0)
        others = SPEED_SHARE**2 * np.outer(mean[2:], mean[2:]) + BLUR_MPS**2 * np.eye(2)
        covariance[2:, 2:] = np.cov(moving.T, bias=True) + others
    return mean, covariance


def _blur_m(places_m: Float[np.ndarray, "row 2"], track: Int[np.ndarray, " row"]) -> float:
    """How far a pass typically lies from all the others, and so the next one from these."""
    numbers = np.unique(track)
    if len(numbers) < FEWEST_TRACKS:
        return max(UNSEEN_SHARE * float(np.median(np.hypot(*places_m.T))), LEAST_BLUR_M)
    apart_m = [
        KDTree(places_m[track != number]).query(places_m[track == number])[0]
        for number in numbers[:: -(-len(numbers) // SAMPLED_TRACKS)]
    ]
    return max(float(np.quantile(np.concatenate(apart_m), 0.7)), LEAST_BLUR_M)
