"""Accuracy, probing and training time of `fusion` on real DeepSense 6G recordings.

    python benchmarks/deepsense.py DATA_FOLDER [--seed N] [--only beams,folds,blockage]

DATA_FOLDER holds scenario1.zip, scenario4.zip and so on. Prints Markdown tables.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

import beamsight

DRIVING = (1, 4, 5, 7, 9)
METHODS = ("fusion", "hold", "knn")
MODES = ({"probes": 4}, {"reliability": 0.95})


def row(measure, cells, target=""):
    print(f"| {measure} | {' | '.join(cells)} | {target} |", flush=True)


def show(measure, evaluation, table, metric, scale=1, decimals=2, target=""):
    """One score of each method, with its interval."""
    cells = []
    for method in METHODS:
        score = evaluation.tables[table].scores[method].get(metric)
        if score is None or score.value is None:
            cells.append("")
            continue
        value, low, high = (
            f"{x * scale:.{decimals}f}" for x in (score.value, score.low, score.high)
        )
        cells.append(f"{value} [{low}, {high}]")
    row(measure, cells, target)


def pooled(evaluations, table, metric, method="fusion"):
    values = [evaluation.value(table, metric, method) for evaluation in evaluations]
    return np.average(values, weights=[each.tables[table].frames for each in evaluations])


def beams(folder, scratch, seed):
    evaluations, sweep_only, closed_loop = [], [], {}
    for number in DRIVING:
        recording = beamsight.load(folder / f"scenario{number}.zip")
        start_s = time.perf_counter()
        model = beamsight.train(recording, scratch / f"scenario{number}", seed=seed)
        spent_s = time.perf_counter() - start_s
        scores = beamsight.evaluate(model, recording)
        evaluations.append(scores)
        sweep_only.append(beamsight.evaluate(model, recording, sensors="sweep"))
        name = f"Scenario {number}"
        closed_loop[name] = [beamsight.evaluate(model, recording, **mode) for mode in MODES]
        show(f"{name}, top-1 %", scores, "beam", "top1", 100, 1)
        show(f"{name}, top-1 % without sweep", scores, "beam_without_sweep", "top1", 100, 1)
        show(f"{name}, power loss dB", scores, "beam", "power_loss_db")
        target = {4: "at most 2.5", 9: "at most 0.6"}.get(number, "")
        title = scores.tables["position"].title
        show(
            f"{name}, {title[0].lower()}{title[1:]}, RMSE m",
            scores,
            "position",
            "rmse_m",
            target=target,
        )
        show(
            f"{name}, sweep alone, within radius %",
            sweep_only[-1],
            "position",
            "within_radius95",
            100,
            1,
        )
        show(f"{name}, fade F1 within 5", scores, "blockage", "f1_within_5")
        if number == 5:
            row(f"{name}, training s", [f"{spent_s:.0f}", "", ""], "at most 120")
    for measure, metric, form, target in (
        ("top-1", "top1", "{:.1%}", "at least 56%"),
        ("power loss dB", "power_loss_db", "{:.3f}", "at most 0.20"),
    ):
        means = [np.mean([e.value("beam", metric, name) for e in evaluations]) for name in METHODS]
        row(f"**Mean of the five, {measure}**", map(form.format, means), target)
    held = pooled(sweep_only, "position", "within_radius95")
    row("**The five pooled, sweep alone, within radius**", [f"{held:.1%}", "", ""], "92% to 98%")
    return [*closed_loop_table(closed_loop), "", *ahead_table(evaluations)]


def closed_loop_table(evaluations):
    """Loss, share within 1 dB, beams measured a frame, and net spectral efficiency."""
    methods = list(next(iter(evaluations.values()))[0].tables["beam"].scores)
    columns = [(0, method) for method in methods] + [(1, "fusion")]
    metrics = ("power_loss_db", "within_1_db", "probes", "net_se_bps_per_hz")
    values = {
        name: [[both[mode].value("beam", m, method) for m in metrics] for mode, method in columns]
        for name, both in evaluations.items()
    }
    values["Mean"] = np.mean(list(values.values()), axis=0)
    yield f"| 4 probes | {' | '.join(methods)} | reliability 0.95 |"
    yield "|---" * (len(columns) + 1) + "|"
    for name, cells in values.items():
        texts = ("{:.3f} dB, {:.1%}, {:.2f} probes, SE {:.2f}".format(*cell) for cell in cells)
        yield f"| {name} | {' | '.join(texts)} |"


def ahead_table(evaluations):
    methods = ("fusion", "constant velocity", "hold")
    yield f"| Mean of the five | {' | '.join(methods)} |\n|---|---|---|---|"
    for table, metric in (
        ("beam_ahead", "power_loss_in_1_db"),
        ("beam_ahead", "power_loss_in_5_db"),
        ("position_ahead", "mean_in_1_m"),
        ("position_ahead", "mean_in_5_m"),
    ):
        means = [np.mean([e.value(table, metric, name) for e in evaluations]) for name in methods]
        yield f"| {metric} | {' | '.join(f'{mean:.2f}' for mean in means)} |"


def folds(folder, scratch, seed):
    recording = beamsight.load(folder / "scenario31.zip")
    evaluations = []
    for fold in range(4):
        test_drives = np.unique(recording.drive)[fold::4]
        model = beamsight.train(
            recording, scratch / f"fold{fold}", seed=seed, test_drives=test_drives
        )
        evaluations.append(beamsight.evaluate(model, recording))
    assert sum(evaluation.frames for evaluation in evaluations) == len(recording)
    for metric, target in (("top1", "above 50.92%"), ("top3", "above 86.50%")):
        cells = [f"{pooled(evaluations, 'beam', metric, name):.2%}" for name in METHODS]
        row(f"**Scenario 31, four folds pooled, top-{metric[-1]}**", cells, target)


def blockage(folder, scratch, seed):
    recording = beamsight.load(folder / "scenario17.zip")
    model = beamsight.train(recording, scratch / "scenario17", seed=seed)
    scores = beamsight.evaluate(model, recording)
    for measure, metric, least in (
        ("now", "f1_now", 0.96),
        ("within 5", "f1_within_5", 0.90),
        ("within 5, previous frame clear", "f1_within_5_clear", 0.82),
    ):
        name = (
            f"**Scenario 17, F1 {measure}** ({scores.tables['blockage'].positives[metric]} blocked)"
        )
        show(name, scores, "blockage", metric, decimals=3, target=f"at least {least:.2f}")


def main():
    parts = {part.__name__: part for part in (beams, folds, blockage)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default=",".join(parts))
    arguments = parser.parse_args()
    row("Real data", [f"`{name}`" for name in METHODS], "Target")
    row("---", ["---"] * len(METHODS), "---")
    further_tables = []
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.only.split(","):
            further_tables += parts[name](arguments.folder, Path(scratch), arguments.seed) or []
    print("", *further_tables, sep="\n")


if __name__ == "__main__":
    main()
