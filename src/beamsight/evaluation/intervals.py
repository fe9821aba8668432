"""95% intervals from resampling drives, since the frames of one drive are far from independent."""

from dataclasses import dataclass

import numpy as np

from beamsight.evaluation.metrics import Draws, Metric
from beamsight.recording.blocks import contiguous_blocks
from beamsight.recording.labels import Labelled

NUM_RESAMPLES = 1000
COUNTS_AT_ONCE = 2_000_000
FEWEST_TO_RESAMPLE = 5
"""Fewer drives have too few distinct resamples to give a percentile."""
FRAMES_A_BLOCK = 20
"""At least, as errors within a second or two go together."""


@dataclass(frozen=True)
class Score:
    """None stands for a figure that the frames do not define, such as F1 with no blockage."""

    value: float | None
    low: float | None = None
    high: float | None = None


def resampled(test: Labelled) -> tuple[str, np.ndarray]:
    """What is resampled, "drive" or "block", and its number for each row.

    Few drives are cut into contiguous blocks: the block bootstrap (Carlstein 1986).
    """
    recording, counted = test.recording, test.counted
    units, kind = recording.split_unit, "drive" if recording.block is None else "block"
    if (num_units := len(np.unique(units[counted]))) >= FEWEST_TO_RESAMPLE:
        return kind, units
    instants, place = np.unique(recording.instant[counted], return_inverse=True)
    blocks = np.zeros(len(recording), int)
    whole = max(len(instants) // FRAMES_A_BLOCK, 1)
    blocks[counted] = contiguous_blocks(place * whole // len(instants))
    return ("block", blocks) if blocks.max() > num_units else (kind, units)


def with_intervals(metrics: dict[str, Metric], drive: np.ndarray) -> dict[str, Score]:
    """Score each metric. The resamples are the same for every method, and for every run."""
    drives, drive_of_row = np.unique(drive, return_inverse=True)
    scores = {name: metric(Draws.once(len(drive)))[0] for name, metric in metrics.items()}
    samples: dict[str, list[np.ndarray]] = {name: [] for name in metrics}
    random = np.random.default_rng(0)
    at_once = max(1, COUNTS_AT_ONCE // len(drives))
    for done in range(0, NUM_RESAMPLES, at_once):
        evenly = np.full(len(drives), 1 / len(drives))
        counts = random.multinomial(len(drives), evenly, min(at_once, NUM_RESAMPLES - done))
        draws = Draws(counts.astype(float), drive_of_row)
        for name, metric in metrics.items():
            samples[name].append(metric(draws))
    return {
        name: _score(scores[name], np.concatenate(samples[name]) if len(drives) > 1 else None)
        for name in metrics
    }


def _score(value: float, samples: np.ndarray | None) -> Score:
    if np.isnan(value):
        return Score(None)
    if samples is None:
        return Score(float(value))
    low, high = np.nanpercentile(samples, [2.5, 97.5])
    return Score(float(value), float(low), float(high))
