"""Beams, probes, position and blockage on real DeepSense 6G recordings.

    python benchmarks/deepsense.py DATA_FOLDER [--only PARTS] [--seeds N] [--scenarios 1,4,5,7,9]

DATA_FOLDER holds scenario1.zip, scenario4.zip and so on. Prints a Markdown table.
"""

import zipfile

import numpy as np
from scoring import evaluated, models, run, show, show_mean

import beamsight

OPEN_LOOP = (
    ("top-1", "beam", "top1", ".1%"),
    ("power loss dB", "beam", "power_loss_db", ".3f"),
    ("top-1 without sweep", "beam_without_sweep", "top1", ".1%"),
    ("within radius", "position", "within_radius95", ".1%"),
)
AHEAD = (
    ("power loss 1 frame ahead, dB", "beam_ahead", "power_loss_in_1_db", ".3f"),
    ("power loss 5 frames ahead, dB", "beam_ahead", "power_loss_in_5_db", ".3f"),
    ("position 1 frame ahead, mean m", "position_ahead", "mean_in_1_m", ".2f"),
    ("position 5 frames ahead, mean m", "position_ahead", "mean_in_5_m", ".2f"),
)
CLOSED_LOOP = (
    ("power loss dB", "beam", "power_loss_db", ".3f"),
    ("within 1 dB", "beam", "within_1_db", ".1%"),
    ("probes a frame", "beam", "probes", ".2f"),
    ("net SE bit/s/Hz", "beam", "net_se_bps_per_hz", ".2f"),
)
MODES = {"4 probes": {"probes": 4}, "reliability 0.95": {"reliability": 0.95}}
F1_NAMES = {
    "f1_now": "now",
    "f1_within_5": "within 5",
    "f1_within_10": "within 10",
    "f1_within_5_clear": "within 5, previous frame clear",
}
NUM_FOLDS = 4


def driving(options):
    for number in options.scenarios.split(","):
        yield f"Scenario {number}", beamsight.load(options.folder / f"scenario{number}.zip")


def show_blockage(name, evaluations):
    table = evaluations[0].tables.get("blockage")
    for metric, blocked in table.positives.items() if table else ():
        measure = f"{name}, F1 {F1_NAMES[metric]} ({blocked} blocked)"
        show(measure, evaluations, "blockage", metric, ".3f")


def beams(options):
    open_loop, closed_loop = [], {mode: [] for mode in MODES}
    for name, recording in driving(options):
        own = models(options, recording)
        open_loop.append(scores := evaluated(own, recording))
        for measure, *score in OPEN_LOOP:
            show(f"{name}, {measure}", scores, *score)
        title = scores[0].tables["position"].title
        show(f"{name}, {title[0].lower()}{title[1:]}, RMSE m", scores, "position", "rmse_m")
        show_blockage(name, scores)
        for mode, how in MODES.items():
            closed_loop[mode].append(scores := evaluated(own, recording, **how))
            for measure, *score in CLOSED_LOOP[: 1 if "probes" in how else 3]:
                show(f"{name}, {mode}, {measure}", scores, *score)
            show_blockage(f"{name}, {mode}", scores)
    name = f"Mean of scenarios {options.scenarios}"
    for measure, *score in OPEN_LOOP + AHEAD:
        show_mean(f"**{name}, {measure}**", open_loop, *score)
    for mode, groups in closed_loop.items():
        for measure, *score in CLOSED_LOOP:
            show_mean(f"**{name}, {mode}, {measure}**", groups, *score)


def untrained(options):
    groups = []
    for name, recording in driving(options):
        groups.append(scores := evaluated(["kalman"], recording, probes=4))
        measure, *score = CLOSED_LOOP[0]
        show(f"{name}, every drive with no training, 4 probes, {measure}", scores, *score)
    for measure, *score in CLOSED_LOOP[:2]:
        show_mean(f"**Their mean, {measure}**", groups, *score)


def folds(options):
    recording = beamsight.load(options.folder / "scenario31.zip")
    drives = np.unique(recording.drive)
    groups = [
        evaluated(models(options, recording, test_drives=drives[fold::NUM_FOLDS]), recording)
        for fold in range(NUM_FOLDS)
    ]
    assert sum(group[0].frames for group in groups) == len(recording)
    for rank in (1, 3):
        measure = f"Scenario 31, four folds pooled, top-{rank}"
        show_mean(measure, groups, "beam", f"top{rank}", ".2%", pooled=True)


def blockage(options):
    recording = beamsight.load(options.folder / "scenario17.zip")
    show_blockage("Scenario 17", evaluated(models(options, recording), recording))


def task(options):
    with zipfile.ZipFile(options.folder / "scenario17-task.zip") as archive:
        archive.extractall(options.scratch)
    for horizon in ("future-1", "future-5", "future-10"):
        recording = beamsight.load(options.scratch / "scenario17-task" / horizon)
        scores = evaluated(models(options, recording), recording)
        show_blockage(f"Scenario 17's task, `{horizon}`", scores)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (beams, untrained, folds, blockage, task)}
    run(__doc__, parts, scenarios={"default": "1,4,5,7,9"})
