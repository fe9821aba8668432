"""`fusion` with camera, boxes, LiDAR and radar: against the papers, in traffic, and when one fails.

    python benchmarks/scene_sensors.py WORK_FOLDER [--data DATA_FOLDER] [--only PARTS] [--seeds N]

The simulated streets (about 15 GB) and the models stay in WORK_FOLDER and are reused, so delete
the models after changing the code. DATA_FOLDER holds scenario5.zip, for the part `real`.
Prints a Markdown table.
"""

import argparse
import shutil
import zipfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import beamsight
from beamsight.formats.native import read_context
from beamsight.methods.registry import METHODS
from beamsight.recording.frame import SCENE_SENSORS, SENSORS
from beamsight.simulation.settings import SECOND_STREET

DRIVES = 40
PAPERS = {"quiet": "csi-vision", "busy": "beam-transformer"}


def row(measure, value, target=""):
    print(f"| {measure} | {value} | {target} |", flush=True)


@cache
def street(work, preset, second=False):
    folder = work / (f"second-{preset}" if second else preset)
    if not folder.exists():
        sensors = "gnss,sweep,csi,camera" if preset == "quiet" else None
        settings = SECOND_STREET if second else None
        beamsight.simulate(folder, preset=preset, drives=DRIVES, sensors=sensors, settings=settings)
    return beamsight.load(folder).with_caches()


def against_paper(options, preset, second=False):
    recording, paper = street(options.work, preset, second), PAPERS[preset]
    name = f"{'Second street, ' * second}`{preset}`"
    ours = []
    for seed in range(options.seeds):
        out = options.work / f"compare-{recording.path.name}-{seed}"
        methods = ["fusion", paper][: 1 if seed else 2]
        how = {"paper": paper, "budget": "cpu", "methods": methods, "seed": seed}
        ours.append(beamsight.compare(recording, out, **how))
    results = pd.DataFrame([each.results.loc["fusion"] for each in ours])
    theirs = ours[0].results.loc[paper].copy()
    metrics = ["mean_m", "p95_m"]
    if preset == "busy":
        metrics = ["rmse_m", "se_loss_bps_per_hz", "1 - F1"]
        results["1 - F1"], theirs["1 - F1"] = 1 - results["f1_now"], 1 - theirs["f1_now"]
    for metric in metrics:
        values = ", ".join(f"{value:.3f}" for value in results[metric])
        ratio = results[metric].mean() / theirs[metric]
        row(f"{name}, {metric}", f"{values} against {theirs[metric]:.3f}: {ratio:.2f}", "0.5")

    model = ours[0].models["fusion"]
    if preset == "busy":
        clear = beamsight.evaluate(model, recording, by="blocked")
        floor = f"{clear.value('beam_clear', 'se_loss_bps_per_hz'):.3f}"
        row(f"{name}, SE loss on clear frames alone", floor)
    watched = f"validation_{metrics[0]}"
    own, other = model.history, ours[0].models[paper].history
    best = other.loc[other[watched].idxmin()]
    own_s = own.loc[own[watched] <= best[watched], "cpu_s"].min()
    spent = f"{own_s:.0f} against {best['cpu_s']:.0f}: {own_s / best['cpu_s']:.2f}"
    row(f"{name}, CPU s to reach the best validation error of `{paper}`", spent, "0.1")
    if preset == "quiet":
        snapshots = replace(recording, drive=recording.instant, block=recording.drive)
        for case, data, sensors in (
            ("no history", snapshots, None),
            ("CSI alone", recording, "csi"),
        ):
            scores = beamsight.evaluate(model, data, sensors=sensors)
            values = ", ".join(f"{scores.value('position', metric):.3f}" for metric in metrics)
            row(f"{name}, the same model with {case}: mean_m, p95_m", values)


def on_busy(work, *left_out):
    """With the test drives of the comparison, on which no setting was chosen."""
    folder = work / "-".join(["fusion-without", *left_out])
    if folder.exists():
        return beamsight.Model(folder)
    sensors = [name for name in SENSORS if name not in left_out]
    return beamsight.train(street(work, "busy"), folder, sensors=sensors, test_fraction=0.15)


def traffic(options):
    busy = street(options.work, "busy")
    every, radio = (
        beamsight.evaluate(on_busy(options.work, *left_out), busy)
        for left_out in ((), ("camera", "boxes", "lidar", "radar"))
    )
    ours, theirs = (each.value("position", "rmse_m") for each in (every, radio))
    change = f"{ours:.2f} against {theirs:.2f}: {1 - ours / theirs:.0%} lower"
    row("`busy`, all sensors against radio and GNSS, RMSE m", change, "40% lower")
    ours, theirs = (each.value("blockage", "f1_within_5_clear") for each in (every, radio))
    row("The same, F1 within 5 from clear", f"{ours:.2f} against {theirs:.2f}", "0.15 higher")


def no_gnss(options):
    busy, model = street(options.work, "busy"), on_busy(options.work, "gnss")
    scores = beamsight.evaluate(model, busy)
    values = (f"{scores.value('position', metric):.2f}" for metric in ("rmse_m", "median_m"))
    row("`busy`, no GNSS, RMSE and median m", ", ".join(values), "RMSE 0.6")
    answers = beamsight.predict(model, busy.select(np.isin(busy.drive, model.split.test)))
    others = read_context(busy.path).traffic.query("kind != 'pedestrian'")
    pairs = answers.merge(others, on=["drive", "frame"], suffixes=("", "_other"))
    pairs["apart_m"] = np.hypot(
        pairs.east_m - pairs.east_m_other, pairs.north_m - pairs.north_m_other
    )
    nearest = pairs.sort_values("apart_m").drop_duplicates(["drive", "frame", "vehicle"])
    right = (nearest["vehicle"] == nearest["vehicle_other"]) & nearest["apart_m"].notna()
    row("The same, nearest to the right vehicle", f"{right.mean():.1%}", "98%")


def failures(options):
    busy = street(options.work, "busy")
    failed = beamsight.evaluate(on_busy(options.work), busy, by="sensor")
    for sensor in SENSORS:
        rmse_m, held = (
            failed.value(f"position_without_{sensor}", m) for m in ("rmse_m", "within_radius95")
        )
        alone_m = beamsight.evaluate(on_busy(options.work, sensor), busy).value(
            "position", "rmse_m"
        )
        value = f"{rmse_m:.2f} against {alone_m:.2f}: {rmse_m / alone_m:.2f}; {held:.1%}"
        row(f"`busy`, {sensor} failed against never trained: RMSE m; in radius", value, "1.25; 90%")


def unsurveyed(options):
    busy, sensors = street(options.work, "busy"), METHODS["beam-transformer"].sensors
    blind = replace(busy, site=None)
    model = beamsight.train(blind, options.work / "unsurveyed", sensors=sensors, test_fraction=0.15)
    rmse_m = beamsight.evaluate(model, blind).value("position", "rmse_m")
    row("`busy`, five sensors whose poses are found from the traffic: RMSE m", f"{rmse_m:.2f}")


def recovery(options):
    """Every scene sensor and GNSS fail for the middle fifth of each test drive."""
    busy, model = street(options.work, "busy"), on_busy(options.work)
    test = busy.select(np.isin(busy.drive, model.split.test))
    phase = np.digitize(test.frame / test.frame.max(), [0.2, 0.4, 0.6, 0.8])
    gone = {n: getattr(test, n) for n in SCENE_SENSORS}
    gone = {n: replace(c, keys=np.where(phase == 2, None, c.keys)) for n, c in gone.items()}
    failed = replace(test, gnss_deg=np.where(phase[:, None] == 2, np.nan, test.gnss_deg), **gone)
    usual_m, radius_m = (beamsight.predict(model, each)["radius95_m"] for each in (test, failed))
    ratios = (radius_m / usual_m).groupby(phase).median()[[2, 3, 4]]
    name = "`busy`, radius against no failure: in 2 s with radio alone, the next 2 s, and the next"
    row(name, ", ".join(f"{ratio:.2f}" for ratio in ratios))


def adapted(options):
    second, first = street(options.work, "busy", second=True), on_busy(options.work)
    few, test = second.select(second.drive <= 4), second.select(second.drive > 30)
    models = [first] + [
        beamsight.train(few, options.work / name, test_fraction=0, start_from=start)
        for name, start in (("from-nothing", None), ("adapted", first))
    ]
    scores = (beamsight.evaluate(model, test).value("position", "rmse_m") for model in models)
    name = "Second street, RMSE m: the first's model; four drives alone; four drives with `--from`"
    row(name, ", ".join(f"{rmse_m:.2f}" for rmse_m in scores))
    flagged = (beamsight.predict(first, test)["status"] == "unfamiliar site").mean()
    row("The same, rows that the first's model marks as an unfamiliar site", f"{flagged:.0%}")


def real(options):
    copy = options.work / "masks-as-camera"
    shutil.rmtree(copy, ignore_errors=True)
    with zipfile.ZipFile(options.data / "scenario5.zip") as archive:
        archive.extractall(copy)
    (copy / "scenario5/resources/masks").rename(copy / "scenario5/unit1/camera_data")
    recording = beamsight.load(copy)
    for sensor in ("boxes", "camera"):
        model = beamsight.train(
            recording, options.work / f"real-{sensor}", sensors=[sensor, "sweep"]
        )
        test = recording.select(np.isin(recording.drive, model.split.test))
        answers = beamsight.predict(model, test)
        error_m = np.hypot(*(answers[["east_m", "north_m"]].to_numpy() - test.position_m[:, :2]).T)
        boxed = [len(() if (x := test.boxes.get(n)) is None else x) > 0 for n in range(len(test))]
        settled = np.array(boxed) & (answers.groupby("drive").cumcount() >= 2)
        for frames, errors_m, target in (
            ("with a box, from the third", error_m[settled], "0.4, 1.0"),
            ("all", error_m, ""),
        ):
            values = f"{np.median(errors_m):.2f}, {np.sqrt(np.mean(errors_m**2)):.2f}"
            name = f"Real scenario 5, {sensor} and sweep (target given), {len(errors_m)} frames"
            row(f"{name} ({frames}): median and RMSE m from GNSS", values, target)


PARTS = {
    "quiet": lambda options: against_paper(options, "quiet"),
    "busy": lambda options: against_paper(options, "busy"),
    "second-quiet": lambda options: against_paper(options, "quiet", second=True),
    "second-busy": lambda options: against_paper(options, "busy", second=True),
    "traffic": traffic,
    "no-gnss": no_gnss,
    "failures": failures,
    "recovery": recovery,
    "unsurveyed": unsurveyed,
    "adapted": adapted,
    "real": real,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", type=Path)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--only", default=",".join(PARTS))
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    names = options.only.split(",")
    if "real" in names and options.data is None:
        parser.error("the part real needs --data")
    print("| Measure (simulated unless it says real) | `fusion` | Target |\n|---|---|---|")
    for name in names:
        PARTS[name](options)


if __name__ == "__main__":
    main()
