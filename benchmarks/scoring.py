"""What the accuracy benchmarks share: their options, training over seeds, and their table.

A cell is the mean over the seeds, with their range in round brackets if they differ. Square
brackets hold the 95% interval from resampling drives, averaged over the seeds.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import beamsight
from beamsight.evaluation.held_out import HeldOut
from beamsight.methods.replay import replay

COLUMNS = ("fusion", "kalman", "knn")
PLACE = ["east_m", "north_m"]


def run(doc, parts, optional=(), **flags):
    """Print the table of the chosen `parts`. `flags` are a script's own, as for `add_argument`."""
    parser = argparse.ArgumentParser(
        description=doc, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    usual = ",".join(name for name in parts if name not in optional)
    parser.add_argument("--only", default=usual, help=f"any of {','.join(parts)}")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE")
    for name, how in flags.items():
        parser.add_argument(f"--{name}", **how)
    options = parser.parse_args()
    names = options.only.split(",")
    if unknown := [name for name in names if name not in parts]:
        parser.error(f"--only {unknown[0]}: choose from {', '.join(parts)}")
    options.settings = dict(each.partition("=")[::2] for each in options.set)
    print("| Measure |", *(f"`{name}` |" for name in COLUMNS), "Others |")
    print("|---" * (len(COLUMNS) + 2) + "|", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        options.scratch = Path(scratch)
        for name in names:
            parts[name](options)


def fresh_folder(options):
    return Path(tempfile.mkdtemp(dir=options.scratch))


def trained(options, recording, seed=0, **how):
    out = fresh_folder(options) / "model"
    return beamsight.train(recording, out, seed=seed, settings=options.settings, **how)


def models(options, recording, **how):
    """One for each seed."""
    return [trained(options, recording, seed, **how) for seed in range(options.seeds)]


def evaluated(trained_models, recording, **how):
    return [beamsight.evaluate(model, recording, **how) for model in trained_models]


def held_out_answers(model, recording):
    """The test rows, and by method the table of its positions, as `predict` gives it."""
    held_out, sensors = HeldOut(model, recording), model.card.sensors
    test = recording.select(held_out.rows)
    tables = {"fusion": beamsight.predict(model, test)}
    for name, baseline in held_out.baselines(sensors).items():
        found = replay(baseline, test, sensors)
        if found.position_m is not None:
            tables[name] = pd.DataFrame(found.position_m[:, :2], columns=PLACE).assign(
                frame=test.frame,
                drive=test.drive,
                vehicle=test.vehicle,
                radius95_m=np.nan if found.radius95_m is None else found.radius95_m,
                status="ok" if found.status is None else found.status,
            )
    return test, tables


def rms(values):
    return np.sqrt(np.mean(values**2))


def row(measure, runs, form=".2f"):
    """`runs` has, for each seed, by method: a value, or a value and the ends of its interval."""
    cells = {}
    for method in dict.fromkeys(method for each in runs for method in each):
        scores = np.array([np.atleast_1d(each[method]) for each in runs if method in each], float)
        if np.isnan(scores[:, 0]).all():
            continue
        value, *interval = (format(mean, form) for mean in scores.mean(axis=0))
        least, most = (format(end(scores[:, 0]), form) for end in (np.min, np.max))
        cells[method] = value + f" ({least} to {most})" * (least != most)
        cells[method] += f" [{', '.join(interval)}]" * bool(interval)
    own = [cells.pop(method, "") for method in COLUMNS]
    others = "; ".join(f"{method} {cell}" for method, cell in cells.items())
    print(f"| {measure} | {' | '.join(own)} | {others} |", flush=True)


def scores_of(evaluation, table, metric):
    """By method, the value and its interval; nothing if the evaluation lacks that score."""
    scores = evaluation.tables[table].scores if table in evaluation.tables else {}
    return {
        method: (score.value, score.low, score.high)
        for method, own in scores.items()
        if (score := own.get(metric)) is not None and score.value is not None
    }


def show(measure, evaluations, table, metric, form=".2f"):
    """One score, from an evaluation for each seed."""
    row(measure, [scores_of(each, table, metric) for each in evaluations], form)


def show_mean(measure, groups, table, metric, form=".2f", *, pooled=False):
    """The mean over `groups`, each an evaluation for each seed; `pooled` weighs them by frames."""
    runs = []
    for evaluations in zip(*groups, strict=True):
        scores = [scores_of(each, table, metric) for each in evaluations]
        weights = [each.tables[table].frames for each in evaluations] if pooled else None
        runs.append(
            {
                method: np.average([each[method][0] for each in scores], weights=weights)
                for method in scores[0]
                if all(method in each for each in scores)
            }
        )
    row(measure, runs, form)
