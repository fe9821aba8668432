"""A codebook's patterns, noise floor and usual traffic, from sweeps alone."""

import numpy as np
from jaxtyping import Float
from scipy.special import softmax

from beamsight.calibration.statistics import deviation, rates
from beamsight.recording.recording import Recording, peak_db
from beamsight.tracking.codebook import STRAY_SHARE, Codebook, lobe_beams
from beamsight.tracking.directions import directions

MOST_VALUES = 2_000_000
"""Rows times beams, beyond which the rows are thinned."""
FLOOR_PERCENTILE = 2.0
FADED_DB = 3.0
PRIOR_FRAMES = 3.0
"""How many frames of its own a cell needs to outweigh the mean of all at the same offset."""
PRIOR_TRACKS = 3.0
SOFTNESS_DB = 0.15
"""A beam that is this much weaker than the best counts 1/e as much towards being the best."""
LEAST_MISFIT, LEAST_PATTERN = 0.03, 1e-3
LEAST_FADING_DB, LEAST_GAIN_DEVIATION_DB = 0.3, 1.0
LEAST_RATE_SHARE = 0.15
"""Of the mean rate, and of the usual one."""
SMOOTHING_LOBES = 1.5
"""The width of the kernel for what changes slowly with direction."""


def fit_codebook(training: Recording) -> Codebook:
    """Each table is a kernel regression on the direction (Nadaraya and Watson)."""
    assert training.best_beam is not None
    usual, (direction, is_own) = Codebook.usual(training.num_beams), directions(training)
    known = np.flatnonzero(np.isfinite(direction))
    if not len(known):
        return usual
    tables = _traffic(training, direction, usual)
    rows = known[:: -(-len(known) * training.num_beams // MOST_VALUES)]
    is_best = np.zeros((len(rows), training.num_beams))
    is_best[np.arange(len(rows)), training.best_beam[rows]] = 1
    if training.power_db is not None and np.isfinite(training.power_db[rows]).any():
        power_db = training.power_db[rows]
        is_swept = np.isfinite(power_db).any(axis=1)
        is_best[is_swept] = softmax(np.nan_to_num(power_db[is_swept], nan=-1e3) / SOFTNESS_DB, 1)
        if len(steady := rows[is_own[rows] & is_swept]):
            tables |= _patterns(training, direction, steady, usual)
    share = _by_cell(usual, direction[rows], is_best, np.ones_like(is_best), usual.best_share)
    share += STRAY_SHARE / 10 / training.num_beams
    return usual.changed(**tables, best_share=share / share.sum(axis=1, keepdims=True))


def _kernel(usual: Codebook, direction: np.ndarray, width: float) -> Float[np.ndarray, "cell row"]:
    return np.exp(-(((usual.grid[:, None] - direction) / width) ** 2) / 2)


def _by_cell(
    usual: Codebook,
    direction: Float[np.ndarray, " row"],
    values: Float[np.ndarray, "row beam"],
    weight: Float[np.ndarray, "row beam"],
    unseen: Float[np.ndarray, "cell beam"],
) -> Float[np.ndarray, "cell beam"]:
    """The weighted mean. A cell with few frames borrows from all that are as far from a beam."""
    step = usual.grid[1] - usual.grid[0]
    kernel, weight = _kernel(usual, direction, step), np.where(np.isnan(values), 0, weight)
    sums, counts = kernel @ (weight * np.nan_to_num(values)), kernel @ weight
    offset = np.round((usual.grid[:, None] - np.arange(usual.num_beams)) / step).astype(int)
    offset -= offset.min()
    shared, seen = (np.bincount(offset.ravel(), x.ravel())[offset] for x in (sums, counts))
    prior = (shared + PRIOR_FRAMES * unseen) / (seen + PRIOR_FRAMES)
    return (sums + PRIOR_FRAMES * prior) / (counts + PRIOR_FRAMES)


def _smooth(
    usual: Codebook, direction: np.ndarray, values: np.ndarray, prior: float, strength: float
) -> Float[np.ndarray, " cell"]:
    kernel = _kernel(usual, direction, SMOOTHING_LOBES * lobe_beams(usual.num_beams))
    return (kernel @ values + strength * prior) / (kernel.sum(axis=1) + strength)


def _patterns(
    training: Recording, direction: np.ndarray, rows: np.ndarray, usual: Codebook
) -> dict:
    """The tables of reading = gain * pattern + floor."""
    assert training.power_db is not None
    reference_db = float(np.nanmedian(peak_db(training.power_db)))
    power = 10 ** ((training.power_db[rows] - reference_db) / 10)
    floor = np.nanpercentile(np.where(np.isnan(power).all(0), 0, power), FLOOR_PERCENTILE, axis=0)
    # A fixed link never leaves its beams, so their weakest readings are no floor.
    floor = np.minimum(floor, 1.25 * np.median(floor)) * (1 - LEAST_MISFIT)
    signal, at = power - floor, direction[rows]
    gain = np.maximum(np.nanmax(signal, axis=1), LEAST_PATTERN)
    gain_db = 10 * np.log10(gain)
    middle_db = float(np.median(gain_db))
    usual_db = _smooth(usual, at, gain_db, middle_db, PRIOR_FRAMES)
    is_clear = gain_db > np.interp(at, usual.grid, usual_db) - FADED_DB
    usual_db = _smooth(usual, at[is_clear], gain_db[is_clear], middle_db, PRIOR_FRAMES)

    weight = np.broadcast_to(is_clear[:, None], power.shape).astype(float)
    pattern = _by_cell(usual, at, signal / gain[:, None], weight, usual.pattern)
    cell = np.abs(usual.grid[:, None] - at).argmin(axis=0)
    residual = ((signal - gain[:, None] * pattern[cell]) / power).clip(-1, 1)
    misfit = np.sqrt(_by_cell(usual, at, residual**2, weight, usual.misfit**2))
    level_db = peak_db(training.power_db)
    excess_db = gain_db - np.interp(at, usual.grid, usual_db)
    return {
        "pattern": np.maximum(pattern, LEAST_PATTERN),
        "misfit": np.maximum(misfit, LEAST_MISFIT),
        "floor": floor,
        "reference_db": reference_db,
        "gain_db": usual_db,
        "gain_deviation_db": max(deviation(excess_db), LEAST_GAIN_DEVIATION_DB),
        "fading_db": max(deviation(level_db - training.previous(level_db)), LEAST_FADING_DB),
    }


def _traffic(training: Recording, direction: np.ndarray, usual: Codebook) -> dict:
    """How fast the direction turns, and where and at what rate vehicles enter."""
    rate = rates(training, direction[:, None])[:, 0]
    if not (known := np.isfinite(rate + direction)).any():
        return {}
    least = LEAST_RATE_SHARE * max(
        np.abs(rate[known]).mean(), LEAST_RATE_SHARE * usual.usual_rate[0]
    )
    usual_rate = _smooth(usual, direction[known], np.abs(rate[known]), least, PRIOR_FRAMES)
    usual_rate = np.maximum(usual_rate, least)
    first = known & (training.previous_row < 0)
    at, pace = direction[first], rate[first] / np.interp(direction[first], usual.grid, usual_rate)
    share = _kernel(usual, at, lobe_beams(usual.num_beams) / 2)
    share = (share / share.sum(axis=0)).sum(axis=1) + PRIOR_TRACKS / len(usual.grid)
    mean, second = (_smooth(usual, at, pace**n, n - 1.0, PRIOR_TRACKS / 3) for n in (1, 2))
    return {
        "usual_rate": usual_rate,
        "entry_share": share / share.sum(),
        "entry_rate": np.column_stack([mean, np.sqrt(second - mean**2)]),
    }
