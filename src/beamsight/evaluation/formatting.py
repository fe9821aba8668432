"""Scores as text, the same on the screen, in the report and in exported tables."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from beamsight.evaluation.intervals import Score
    from beamsight.evaluation.tables import ScoreTable

METRICS = {
    "top1": ("top-1, %", 100, 1),
    "top3": ("top-3, %", 100, 1),
    "top5": ("top-5, %", 100, 1),
    "dba": ("DBA", 1, 3),
    "power_loss_db": ("power loss, dB", 1, 2),
    "within_1_db": ("within 1 dB, %", 100, 1),
    "se_loss_bps_per_hz": ("SE loss, bit/s/Hz", 1, 3),
    "beams_measured": ("beams measured, %", 100, 0),
    "probes": ("beams measured a frame", 1, 2),
    "net_se_bps_per_hz": ("net SE, bit/s/Hz", 1, 3),
    "velocity_error_mps": ("velocity, m/s", 1, 2),
    **{f"mean_in_{n}_m": (f"mean at t+{n}, m", 1, 2) for n in range(1, 6)},
    **{f"top1_in_{n}": (f"top-1 at t+{n}, %", 100, 1) for n in range(1, 6)},
    **{f"power_loss_in_{n}_db": (f"power loss at t+{n}, dB", 1, 2) for n in range(1, 6)},
    "mean_m": ("mean, m", 1, 2),
    "median_m": ("median, m", 1, 2),
    "rmse_m": ("RMSE, m", 1, 2),
    "p90_m": ("90th percentile, m", 1, 2),
    "p95_m": ("95th percentile, m", 1, 2),
    "within_radius95": ("within radius95, %", 100, 1),
    "median_radius95_m": ("median radius95, m", 1, 2),
    "placed": ("links placed, %", 100, 1),
    "f1_now": ("F1 now", 1, 2),
    "f1_within_5": ("F1 within 5", 1, 2),
    "f1_within_10": ("F1 within 10", 1, 2),
    "f1_within_5_clear": ("F1 within 5, from clear", 1, 2),
    "accuracy_now": ("accuracy now, %", 100, 1),
}
"""Each metric's heading, scale and decimals."""


def as_rows(table: ScoreTable) -> list[list[str]]:
    """The headings, and then a row for each metric, with a column for each method."""
    rows = [[f"{table.frames} rows", *table.scores]]
    for metric in next(iter(table.scores.values())):
        heading = METRICS[metric][0]
        if metric in table.positives:
            heading += f" ({table.positives[metric]} blocked)"
        rows.append([heading, *(cell(metric, s.get(metric)) for s in table.scores.values())])
    return rows


def cell(metric: str, score: Score | None) -> str:
    if score is None or score.value is None:
        return "-"
    _, scale, decimals = METRICS[metric]
    text = f"{score.value * scale:.{decimals}f}"
    if score.low is None or score.high is None or score.low == score.high:
        return text
    return f"{text} [{score.low * scale:.{decimals}f},{score.high * scale:.{decimals}f}]"
