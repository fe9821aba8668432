"""Each model's scores as a row of the comparison, and what the rows say of the papers' claims."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from beamsight.evaluation.intervals import Score
from beamsight.evaluation.tables import Scorer, ScoreTable
from beamsight.methods import music
from beamsight.methods.classical_settings import MusicSettings
from beamsight.recording.labels import Labelled
from beamsight.runtime.card import Size
from beamsight.runtime.model import Model
from beamsight.workflows.comparison.plan import Run

LAST_SHARE, FAST_GAIN = 0.2, 0.1
"""A model is still improving fast if this last share of its epochs cut its error by this share."""
CONSTANT_SHARE = 0.9
"""With this share of a constant guess's RMSE or more, a model is no better than one."""


@dataclass(frozen=True)
class Result:
    run: Run
    model: Model
    tables: dict[str, ScoreTable]
    """Of "beam", "position" and "blockage", those that apply."""
    trace: pd.DataFrame
    from_gnss_rmse_m: Score | None
    """With GNSS as both the input and the reference."""
    remark: str

    @property
    def scores(self) -> dict[str, Score]:
        return {m: s for t in self.tables.values() for m, s in t.scores[self.run.name].items()}

    def value(self, metric: str) -> float:
        score = self.scores.get(metric)
        return np.nan if score is None or score.value is None else score.value

    @property
    def size(self) -> Size | None:
        card = self.model.card
        if card.method == "music" and card.csi_layout:
            count = music.multiply_adds(card.csi_layout, MusicSettings(**card.settings))
            return Size(parameters=0, multiply_adds=count)
        return card.size


def score_runs(runs: list[Run], models: dict[str, Model], test: Labelled) -> list[Result]:
    # On the first paper's task errors are in 3D, but the second paper's network gives no height.
    in_3d = any("csi" in run.sensors for run in runs)
    in_3d &= all(run.job.method != "beam-transformer" for run in runs)
    results = {run.name: _score(run, models[run.name], test, in_3d) for run in runs}
    for run in runs:
        if run.position_of in results and "position" in (blind := results[run.name]).tables:
            table, owner = blind.tables["position"], results[run.position_of]
            table = replace(table, scores={owner.run.name: table.scores[run.name]})
            results[run.position_of] = replace(owner, tables=owner.tables | {"position": table})
    return list(results.values())


def _score(run: Run, model: Model, test: Labelled, in_3d: bool) -> Result:
    card, estimator = model.card, model.running_on(test.recording, None)
    thresholds = {run.name: own} if (own := card.blockage_thresholds.get(card.method)) else {}
    scorer = Scorer({run.name: estimator}, test, card, in_3d=in_3d, thresholds=thresholds)
    position = scorer.position(run.sensors, even_from_gnss="gnss" in run.sensors)
    trace, from_gnss = scorer.trace(run.sensors), None
    if position and "gnss" in run.sensors and test.recording.position_reference == "gnss":
        from_gnss = position.scores[run.name]["rmse_m"]
        position = None
        trace = trace.drop(columns="error_m", errors="ignore")
    tasks = {
        "beam": scorer.beam(run.sensors),
        "position": position,
        "blockage": scorer.blockage(run.sensors),
    }
    tables = {name: table for name, table in tasks.items() if table}
    remarks = _remarks(model, trace) + [
        f"{count} rows with no {task} answer count as misses"
        for task, table in tables.items()
        for count in table.unanswered.values()
    ]
    return Result(run, model, tables, trace, from_gnss, "; ".join(remarks))


def _remarks(model: Model, trace: pd.DataFrame) -> list[str]:
    remarks = []
    if (history := model.history) is not None:
        watched = "validation_rmse_m" if "error_m" in trace else "validation_loss"
        best = history[watched].cummin()
        earlier = best.iloc[max(int(len(best) * (1 - LAST_SHARE)) - 1, 0)]
        if "epochs" in model.card.settings and best.iloc[-1] < (1 - FAST_GAIN) * earlier:
            remarks.append("still improving fast")
        if "error_m" in trace:
            constant_m2 = trace[["east_m", "north_m"]].var(ddof=0).sum()
            if (trace["error_m"] ** 2).mean() >= CONSTANT_SHARE**2 * constant_m2:
                remarks.append("position no better than a constant")
    return remarks


def claims(results: list[Result]) -> list[str]:
    """Whether each claim of the papers that these models can test holds on this data."""
    by_name = {result.run.name: result for result in results}
    alone = [
        name
        for name, result in by_name.items()
        if result.run.job.method == "beam-transformer" and len(result.run.sensors) == 1
    ]
    tests = [
        ("Alignment helps", "csi-vision", ["csi-vision-unaligned"], "mean_m"),
        ("CSI with vision beats each alone", "csi-vision", ["csi-only", "vision-only"], "mean_m"),
        ("The Transformer beats each sensor in top-1", "beam-transformer", alone, "top1"),
        ("The Transformer beats each sensor in F1", "beam-transformer", alone, "f1_now"),
        ("The Transformer beats each sensor in RMSE", "beam-transformer", alone, "rmse_m"),
    ]
    lines = []
    for claim, name, rivals, metric in tests:
        values = pd.Series({n: r.value(metric) for n, r in by_name.items()}).dropna()
        # A model that fills this one's position column is no rival of it.
        is_own = [
            n == name or (metric.endswith("_m") and by_name[n].run.position_of == name)
            for n in values.index
        ]
        others = values[values.index.isin(rivals) & ~np.array(is_own, bool)]
        if name in values and len(others):
            sign = -1 if metric.endswith("_m") else 1
            rival = str((sign * others).idxmax())
            verdict = "holds" if sign * values[name] > sign * values[rival] else "does not hold"
            lines.append(
                f"{claim}: {verdict} here ({metric} {values[name]:.3f} against "
                f"{values[rival]:.3f} for {rival})."
            )
    return lines
