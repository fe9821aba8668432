"""Each score as a function of the drives that were drawn, so one resampling serves them all."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from beamsight.methods.estimator import ranked_beams
from beamsight.methods.probing import GOOD_ENOUGH_DB, served_loss_db
from beamsight.recording.labels import HORIZONS_FRAMES, has_both_classes
from beamsight.recording.recording import NO_BEAM, peak_db


class Draws(NamedTuple):
    counts: np.ndarray
    """(sample, drive) how often each drive was drawn."""
    drive_of_row: np.ndarray

    @classmethod
    def once(cls, num_rows: int) -> Draws:
        return cls(np.ones((1, 1)), np.zeros(num_rows, int))


Metric = Callable[[Draws], np.ndarray]
"""Gives (sample,) scores; NaN where no frame counts."""

DBA_BEAMS = 5
"""A guess this many beams off, or more, earns nothing."""
SNR_DB = 20.0
"""The spectral efficiency's noise is fixed this far below the median best beam of training."""
USUAL_THRESHOLDS = (0.5,) * len(HORIZONS_FRAMES)
"""For each horizon, the least probability that calls the link blocked."""


def mean(values: np.ndarray) -> Metric:
    """Rows that are NaN do not count."""
    known = ~np.isnan(values)
    return _ratio(np.where(known, values, 0), known)


def root_mean_square(values: np.ndarray) -> Metric:
    mean_square = mean(values**2)
    return lambda draws: np.sqrt(mean_square(draws))


def quantile(values: np.ndarray, share: float) -> Metric:
    """The least value at or below which `share` of the frames lie."""
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]

    def score(draws: Draws) -> np.ndarray:
        counts, num_drives = draws.counts, draws.counts.shape[1]
        if not len(order):
            return np.full(len(counts), np.nan)
        # First the stretch of sorted rows that holds it, so that no sample has to visit all rows.
        drive, width = draws.drive_of_row[order], max(math.isqrt(len(order)), num_drives)
        in_stretch = np.zeros((math.ceil(len(order) / width), num_drives))
        np.add.at(in_stretch, (np.arange(len(order)) // width, drive), 1)
        ends = np.pad(counts @ in_stretch.T, ((0, 0), (1, 0))).cumsum(axis=1)
        wanted, samples = share * ends[:, -1:], np.arange(len(counts))
        stretch = (ends[:, 1:] >= wanted).argmax(axis=1)
        places = np.minimum(stretch[:, None] * width + np.arange(width), len(order) - 1)
        below = ends[samples, stretch, None] + np.take_along_axis(counts, drive[places], 1).cumsum(
            1
        )
        reached = places[samples, (below >= wanted).argmax(axis=1)]
        return np.where(ends[:, -1] > 0, values[order[reached]], np.nan)

    return score


def f1(called: np.ndarray, label: np.ndarray) -> Metric:
    """Of the blocked class. Rows whose label is NaN do not count."""
    called, blocked = called & ~np.isnan(label), label == 1
    return _ratio(2.0 * (called & blocked), called.astype(float) + blocked)


def _ratio(above: np.ndarray, below: np.ndarray) -> Metric:
    def score(draws: Draws) -> np.ndarray:
        numerator, denominator = (
            draws.counts @ np.bincount(draws.drive_of_row, part, draws.counts.shape[1])
            for part in (above, below)
        )
        return numerator / np.where(denominator > 0, denominator, np.nan)

    return score


def guesses(beam_scores: np.ndarray) -> np.ndarray:
    """As `ranked_beams`, but `NO_BEAM` in a row that has no answer."""
    return np.where(np.isnan(beam_scores).all(1, keepdims=True), NO_BEAM, ranked_beams(beam_scores))


def power_loss_db(served: np.ndarray, power_db: np.ndarray) -> np.ndarray:
    """A row with no beam loses as much as its weakest would."""
    weakest = np.fmin(power_db, np.inf).argmin(axis=1)
    return served_loss_db(np.where(served == NO_BEAM, weakest, served), power_db)


def errors(answer: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """The distance between (row, axis) vectors; NaN only where there is no reference.

    A row with no answer gets the span of the scene, which is the diagonal of the box round the
    references and the origin, or the worst error if that is more. So silence never pays.
    """
    error = np.linalg.norm(answer - reference, axis=1)
    known = np.isfinite(reference).all(axis=1)
    corners = reference[known].max(axis=0, initial=0), reference[known].min(axis=0, initial=0)
    miss = error[np.isfinite(error)].max(initial=np.linalg.norm(corners[0] - corners[1]))
    return np.where(np.isfinite(error), error, np.where(known, miss, np.nan))


def beam_metrics(
    ranked: np.ndarray, best_beam: np.ndarray, power_db: np.ndarray | None, noise_db: float | None
) -> dict[str, Metric]:
    """`ranked` is (row, guess), best first, or `NO_BEAM`. Every row has a best beam."""
    off = np.where(ranked[:, :5] == NO_BEAM, DBA_BEAMS, np.abs(ranked[:, :5] - best_beam[:, None]))
    nearest = np.minimum.accumulate(off, axis=1)
    metrics = {f"top{k}": mean(1.0 * (nearest[:, :k] == 0).any(axis=1)) for k in (1, 3, 5)}
    metrics["dba"] = mean(1 - np.minimum(nearest[:, :3] / DBA_BEAMS, 1).mean(axis=1))
    if power_db is not None:
        metrics |= power_metrics(ranked[:, 0], power_db, noise_db)
    return metrics


def power_metrics(
    served: np.ndarray, power_db: np.ndarray, noise_db: float | None
) -> dict[str, Metric]:
    loss_db = power_loss_db(served, power_db)
    is_good = np.where(np.isnan(loss_db), np.nan, loss_db <= GOOD_ENOUGH_DB)
    metrics = {"power_loss_db": mean(loss_db), "within_1_db": mean(is_good)}
    if noise_db is not None:
        snr_db = peak_db(power_db) - noise_db
        lost = spectral_efficiency(snr_db) - spectral_efficiency(snr_db - loss_db)
        metrics["se_loss_bps_per_hz"] = mean(lost)
    return metrics


def spectral_efficiency(snr_db: np.ndarray) -> np.ndarray:
    return np.log2(1 + 10 ** (snr_db / 10))


def position_metrics(
    position_m: np.ndarray,
    reference_m: np.ndarray,
    radius95_m: np.ndarray | None,
    *,
    in_3d: bool = False,
) -> dict[str, Metric]:
    """Errors are horizontal unless `in_3d`; the radius always is. Every row has a reference."""
    horizontal_m = np.linalg.norm((position_m - reference_m)[:, :2], axis=1)
    axes = 3 if in_3d else 2
    error_m = errors(position_m[:, :axes], reference_m[:, :axes])
    metrics = {
        "mean_m": mean(error_m),
        "median_m": quantile(error_m, 0.5),
        "rmse_m": root_mean_square(error_m),
        "p90_m": quantile(error_m, 0.9),
        "p95_m": quantile(error_m, 0.95),
    }
    if radius95_m is not None:
        metrics["within_radius95"] = mean(1.0 * (horizontal_m <= radius95_m))
        metrics["median_radius95_m"] = quantile(radius95_m, 0.5)
    return metrics | {"placed": mean(1.0 * np.isfinite(position_m[:, :axes]).all(axis=1))}


def blockage_metrics(
    blocked_prob: np.ndarray,
    labels: dict[str, np.ndarray],
    thresholds: Sequence[float] = USUAL_THRESHOLDS,
) -> dict[str, Metric]:
    """F1 against each of `blockage_labels` that the method has a horizon for.

    A row with no answer counts as called wrongly, whichever its label.
    """
    columns = {"now": 0, "within_5": 1, "within_10": 2, "within_5_clear": 1}
    called = {
        name: np.where(np.isnan(prob), labels[name] == 0, prob >= thresholds[column])
        for name, column in columns.items()
        for prob in blocked_prob.T[column : column + 1]
    }
    correct = np.where(np.isnan(labels["now"]), np.nan, called["now"] == labels["now"])
    scores = {f"f1_{name}": f1(calls, labels[name]) for name, calls in called.items()}
    return scores | {"accuracy_now": mean(correct)}


def blockage_labels(within: np.ndarray, was_blocked: np.ndarray) -> dict[str, np.ndarray]:
    """By horizon, and within 5 on frames whose previous frame was clear: a true warning.

    A label with one class is all NaN, since a constant answer would get it right.
    """
    now, within_5, within_10 = within.T
    clear = np.where(was_blocked == 0, within_5, np.nan)
    labels = {"now": now, "within_5": within_5, "within_10": within_10, "within_5_clear": clear}
    return {name: np.where(has_both_classes(y), y, np.nan) for name, y in labels.items()}


def epoch_scores(rows: dict[str, np.ndarray], noise_db: float | None) -> dict[str, float]:
    """The few scores that training records, from a network's outputs and "label.<name>"."""
    metrics: dict[str, np.ndarray] = {}
    if "beam_scores" in rows:
        best_beam, power_db = rows["label.best_beam"].astype(int), rows.get("label.power_db")
        known = best_beam != NO_BEAM
        ranked, power_db = ranked_beams(rows["beam_scores"][known]), _masked(power_db, known)
        scores = beam_metrics(ranked, best_beam[known], power_db, noise_db)
        metrics |= {name: metric(Draws.once(known.sum())) for name, metric in scores.items()}
    every_row = Draws.once(len(next(iter(rows.values()))))
    if "position_m" in rows:
        miss_m = rows["position_m"][:, :2] - rows["label.position_m"][:, :2]
        error_m = np.linalg.norm(miss_m, axis=1)
        metrics["mean_m"] = mean(error_m)(every_row)
        metrics["rmse_m"] = root_mean_square(error_m)(every_row)
    if "blocked_prob" in rows and "label.blocked_within" in rows:
        called, label = rows["blocked_prob"][:, 0] >= 0.5, rows["label.blocked_within"][:, 0]
        metrics["f1_now"] = f1(called, label)(every_row)
    return {name: float(value[0]) for name, value in metrics.items()}


def _masked(values: np.ndarray | None, rows: np.ndarray) -> np.ndarray | None:
    return None if values is None else values[rows]
