"""Position, tracks and beams from real cameras, LiDAR, boxes and CSI.

    python benchmarks/real_scenes.py DATA_FOLDER [--only PARTS] [--seeds N] [--draws N]

DATA_FOLDER holds junction.zip, scenario41-target.zip, scenario41-traffic.zip, scenario5.zip and
array8.zip. The junction's GNSS is simulated, and its cells are over draws of it in place of
seeds. The part `masks` runs only when named. Prints a Markdown table.
"""

import zipfile
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
from camera_calibration import gnss_draw, vote
from scene_tracks import VEHICLE_WIDTH_M, VEHICLES, sector_counts
from scoring import (
    PLACE,
    evaluated,
    held_out_answers,
    models,
    rms,
    row,
    run,
    scores_of,
    show,
    trained,
)

import beamsight
from beamsight.evaluation.metrics import errors
from beamsight.formats.native import read_context
from beamsight.geometry.geodesy import geodetic_from_local
from beamsight.workflows import site_fitting

JUNCTION_SENSORS = {"camera, LiDAR and GNSS": "gnss,camera,lidar", "camera and GNSS": "gnss,camera"}
SETTLED_FROM = 3
"""The frame of a drive, counted from 1."""


def errors_m(answers, recording):
    """A row with no answer counts as a miss, as in `evaluate`."""
    return errors(answers[PLACE].to_numpy(), recording.position_m[:, :2])


def show_errors(name, runs):
    """`runs` has, for each seed or draw, the errors by method."""
    for measure, score in (("median", np.median), ("RMSE", rms)):
        row(f"{name}, {measure} m", [{m: score(e) for m, e in each.items()} for each in runs])


def teaching_once():
    """Within it, only the first training teaches the camera's finder, which GNSS has no part in."""
    teach, taught = site_fitting.fit_to_recording, []

    def first_taught(*arguments):
        if not taught:
            taught.append(teach(*arguments))
        return taught[0]

    return patch.object(site_fitting, "fit_to_recording", first_taught)


def unlabelled_draws(recording, count):
    """The first has the recording's own GNSS."""
    yield (unlabelled := replace(recording, position_m=None))
    for seed in range(1, count):
        fix_m = np.column_stack([gnss_draw(recording, seed), np.zeros(len(recording))])
        yield replace(unlabelled, gnss_deg=geodetic_from_local(fix_m, recording.origin_deg)[:, :2])


def track_counts(tracks, users):
    tracks = tracks[tracks.width_m >= VEHICLE_WIDTH_M]
    counts = {
        frame: sector_counts(true[PLACE].to_numpy(), tracks[tracks.frame == frame][PLACE].values)
        for frame, true in users[users.kind.isin(VEHICLES)].groupby("frame")
    }
    return pd.DataFrame(counts).T


def junction_run(options, recording, drawn, sensors, users):
    """The errors of each row, and the counts of each frame's tracks."""
    model = trained(options, drawn, sensors=sensors, test_fraction=0)
    path = options.scratch / "tracks.csv"
    answers = beamsight.predict(model, drawn, tracks=path)
    answers["error_m"] = errors_m(answers, recording)
    answers["gnss_error_m"] = errors(drawn.gnss_m, recording.position_m[:, :2])
    return answers, track_counts(pd.read_csv(path), users)


def show_junction(name, runs, first_frame):
    """With no labels there is no network, so `fusion` is `kalman`."""
    tables = [answers[answers.frame >= first_frame] for answers, _ in runs]
    show_errors(name, [{"fusion": t.error_m, "raw GNSS": t.gnss_error_m} for t in tables])
    oks = [table[table.status == "ok"] for table in tables]
    totals = [counts.loc[first_frame:].sum() for _, counts in runs]
    shares = {
        "RMSE below GNSS's": [1 - rms(t.error_m) / rms(t.gnss_error_m) for t in tables],
        "`ok` rows": [(table.status == "ok").mean() for table in tables],
        "`ok` rows within radius": [(ok.error_m <= ok.radius95_m).mean() for ok in oks],
        "tracks' recall": [total["found"] / total["true"] for total in totals],
        "tracks' precision": [total["right"] / total["tracks"] for total in totals],
    }
    for measure, values in shares.items():
        row(f"{name}, {measure}", [{"fusion": value} for value in values], ".1%")


def junction(options):
    recording = beamsight.load(options.folder / "junction.zip").with_caches()
    users = read_context(recording.path).traffic
    spans = {"whole clip": 0, "second half": recording.frame.max() // 2 + 1}
    with teaching_once():
        for name, sensors in JUNCTION_SENSORS.items():
            draws = unlabelled_draws(recording, options.draws)
            runs = [junction_run(options, recording, each, sensors, users) for each in draws]
            for span, first_frame in spans.items():
                show_junction(f"Junction with no labels, {name}, {span}", runs, first_frame)


def single_boxes(recording):
    """(row, 4), NaN where a row has not exactly one box."""
    found = map(recording.boxes.get, range(len(recording)))
    return np.array(
        [box[0] if box is not None and len(box) == 1 else [np.nan] * 4 for box in found]
    )


def target(options):
    recording = beamsight.load(options.folder / "scenario41-target.zip").with_caches()
    own = models(options, recording, sensors="boxes")
    boxes, beam = single_boxes(recording), recording.best_beam
    is_test, has_box = np.isin(recording.drive, own[0].split.test), np.isfinite(boxes[:, 0])
    known, asked = has_box & ~is_test, has_box & is_test
    hits = np.sum(vote(boxes[known], beam[known], boxes[asked]) == beam[asked])
    voted = {"vote on the raw box": hits / is_test.sum()}
    runs = [scores_of(each, "beam", "top1") | voted for each in evaluated(own, recording)]
    row("Scenario 41, `boxes` alone (target given), top-1", runs, ".1%")


def traffic(options):
    recording = beamsight.load(options.folder / "scenario41-traffic.zip").with_caches()
    scores = evaluated(models(options, recording, sensors="boxes,sweep"), recording)
    name = "Scenario 41, every vehicle's `boxes`"
    show(f"{name} and `sweep`, top-1", scores, "beam", "top1", ".1%")
    show(f"{name}, the same model without `sweep`", scores, "beam_without_sweep", "top1", ".1%")


def show_scenario5(options, path, sensor):
    recording, runs = beamsight.load(path).with_caches(), []
    for model in models(options, recording, sensors=[sensor, "sweep"]):
        test, tables = held_out_answers(model, recording)
        runs.append({name: errors_m(table, test) for name, table in tables.items()})
    is_late = tables["fusion"].groupby("drive").cumcount().to_numpy() + 1 >= SETTLED_FROM
    settled = is_late & np.isfinite(single_boxes(test)[:, 0])
    for frames, rows in (
        ("with a box, from the third", settled),
        ("in all", np.ones_like(settled)),
    ):
        name = f"Scenario 5, `{sensor}` and `sweep` (target given), {rows.sum()} frames {frames}"
        show_errors(f"{name}, from GNSS", [{m: e[rows] for m, e in each.items()} for each in runs])


def scenario5(options):
    show_scenario5(options, options.folder / "scenario5.zip", "boxes")


def masks(options):
    """Scenario 5's masks of the target stand in for its pictures."""
    with zipfile.ZipFile(options.folder / "scenario5.zip") as archive:
        archive.extractall(options.scratch)
    copy = options.scratch / "scenario5"
    (copy / "resources/masks").rename(copy / "unit1/camera_data")
    show_scenario5(options, copy, "camera")


def array8(options):
    recording, bearings, ratios, oks = beamsight.load(options.folder / "array8.zip"), [], [], []
    for model in models(options, recording, test_drives=[2]):
        test, tables = held_out_answers(model, recording)
        true = test.position_m[:, :2] @ [1, 1j]
        turns = {name: table[PLACE].to_numpy() @ [1, 1j] / true for name, table in tables.items()}
        # A row with no answer is as wrong as a bearing can be.
        bearings.append(
            {name: np.nan_to_num(abs(np.angle(t, deg=True)), nan=180) for name, t in turns.items()}
        )
        is_ok = {name: table.status == "ok" for name, table in tables.items()}
        oks.append({name: rows.mean() for name, rows in is_ok.items()})
        ratios.append(
            {n: (errors_m(t, test) / t.radius95_m)[is_ok[n]].max() for n, t in tables.items()}
        )
    for measure, score in (("median", np.median), ("mean", np.mean), ("RMS", rms)):
        runs = [{name: score(off_deg) for name, off_deg in each.items()} for each in bearings]
        row(f"array8, drive 2, {measure} bearing error, degrees", runs)
    row("array8, drive 2, `ok` rows", oks, ".1%")
    row("array8, drive 2, largest error over radius among `ok` rows", ratios)


if __name__ == "__main__":
    parts = {each.__name__: each for each in (junction, target, traffic, scenario5, masks, array8)}
    run(__doc__, parts, optional=["masks"], draws={"type": int, "default": 5})
