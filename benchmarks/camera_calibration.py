"""Boxes to metres: the camera's calibration with no labels, on real and simulated data.

    python benchmarks/camera_calibration.py [--only PARTS] [--data FOLDER] [--street FOLDER]
                                            [--junction-boxes FILE.npz] [--draws N]

The data FOLDER holds junction.zip, scenario5.zip, scenario7.zip and scenario41-target.zip. The
street is simulated into its FOLDER if that is missing. FILE.npz has a detector's boxes for the
junction by frame number; without it the data set's own boxes stand in. Prints a Markdown table.
The 95% ellipse is that of the detection's covariance and the calibration's `pose_error_m`.
"""

import argparse
import os
import time
import zipfile
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree
from scipy.stats import chi2, mode
from scoring import rms

import beamsight
from beamsight.calibration.camera import fit_camera
from beamsight.calibration.camera_sample import overlaps
from beamsight.calibration.lidar import fit_lidar
from beamsight.formats.native import read_context
from beamsight.perception.boxes_picture import usable_boxes
from beamsight.recording.splits import reference_test_units
from beamsight.recording.survey import Survey

JUNCTION_PX = np.array([960, 540])
DRIFT_M, DRIFT_MEMORY_S, NOISE_M = 2.0, 30.0, 0.3
NUM_VOTERS = 25


def row(measure, value):
    print(f"| {measure} | {value} |", flush=True)


def timed_fit(*arguments, **options):
    start_s = time.process_time()
    camera = fit_camera(*arguments, **options)
    return camera, time.process_time() - start_s


def as_boxes(low, high):
    return np.hstack([(low + high) / 2, high - low])


def errors(camera, boxes, true_boxes, truth, least_overlap):
    """`truth` of one frame with the errors of the boxes that overlap `true_boxes`."""
    found = camera.detect(boxes)
    overlap = overlaps(usable_boxes(boxes), true_boxes)
    box, true = linear_sum_assignment(overlap, maximize=True)
    box, true = (each[overlap[box, true] >= least_overlap] for each in (box, true))
    true_m = truth[["east_m", "north_m"]].to_numpy()[true]
    miss_m = found.position_m[box] - true_m
    covariance_m2 = found.covariance_m2[box] + camera.pose_error_m**2 * np.eye(2)
    distance = np.einsum("ni,nij,nj->n", miss_m, np.linalg.inv(covariance_m2), miss_m)
    return truth.iloc[true].assign(
        error_m=np.linalg.norm(miss_m, axis=1),
        range_m=np.linalg.norm(true_m, axis=1),
        is_held=distance < chi2.ppf(0.95, 2),
        found_height_m=found.size_m[box, 2],
    )


def summary(table):
    median_m, held = table.error_m.median(), table.is_held.mean()
    return f"median {median_m:.2f} m, RMS {rms(table.error_m):.2f} m, {held:.0%} in the 95% ellipse"


def gnss_draw(recording, seed):
    rng = np.random.default_rng(seed)
    drift_m = rng.normal(0, DRIFT_M, (len(recording), 2))
    for row_, before in enumerate(recording.previous_row):
        if before >= 0:
            kept = np.exp((recording.time_s[before] - recording.time_s[row_]) / DRIFT_MEMORY_S)
            drift_m[row_] = kept * drift_m[before] + np.sqrt(1 - kept**2) * drift_m[row_]
    return recording.position_m[:, :2] + drift_m + rng.normal(0, NOISE_M, drift_m.shape)


def junction(options):
    recording = beamsight.load(options.data / "junction.zip")
    with zipfile.ZipFile(options.data / "junction.zip") as archive:
        labels, pixels = (
            pd.read_csv(archive.open(f"junction/truth/0001/{name}.csv"))
            for name in ("labels", "image-boxes")
        )
    low, high = pixels[["xmin_px", "ymin_px"]], pixels[["xmax_px", "ymax_px"]]
    sides = ["x", "y", "width", "height"]
    pixels[sides] = as_boxes(low.to_numpy() / JUNCTION_PX, high.to_numpy() / JUNCTION_PX)
    boxes = {frame: each[sides].to_numpy() for frame, each in pixels.groupby("frame")}
    if options.junction_boxes:
        boxes = {int(frame): each for frame, each in np.load(options.junction_boxes).items()}
    truth = labels.merge(pixels, on=["frame", "vehicle"]).groupby("frame")
    unlabelled = replace(recording, position_m=None)

    def score(name, draws, landmarks=None):
        tables, spent_s = [], []
        for references_m in draws:
            camera, fit_s = timed_fit(
                unlabelled,
                lambda row: boxes[recording.frame[row]],
                references_m,
                aspect=JUNCTION_PX[0] / JUNCTION_PX[1],
                landmarks=landmarks,
            )
            parts = [errors(camera, boxes[f], own[sides].to_numpy(), own, 0.5) for f, own in truth]
            tables.append(pd.concat(parts))
            spent_s.append(fit_s)
        whole = pd.concat(tables)
        each_m = ", ".join(f"{rms(table.error_m):.2f}" for table in tables)
        row(f"Real junction, {name}", f"{summary(whole)}; RMS {each_m}; {max(spent_s):.1f} s")
        row("The same, second half", summary(whole[whole.frame > recording.frame.max() / 2]))

    draws = [recording.gnss_m, *(gnss_draw(recording, seed) for seed in range(1, options.draws))]
    score("from simulated GNSS", draws)
    lidar = fit_lidar(unlabelled, recording.gnss_m)
    score("from LiDAR", draws[:1], lambda row: lidar.detect(recording.lidar.get(row)).position_m)


def street_boxes(pose, road_up_m, traffic):
    """The boxes round the true vehicles' cuboids."""
    corner = np.array(list(product((-0.5, 0.5), (-0.5, 0.5), (0, 1))))
    own_m = corner * traffic[["length_m", "width_m", "height_m"]].to_numpy()[:, None]
    turn = np.exp(1j * np.radians(traffic[["heading_deg"]].to_numpy()))
    centre_m = traffic[["east_m", "north_m"]].to_numpy() @ [[1], [1j]]
    ground_m = centre_m + turn * (own_m[..., :2] @ [1, 1j])
    points_m = np.stack([ground_m.real, ground_m.imag, own_m[..., 2] + road_up_m], axis=-1)
    share = (pose.project(points_m) / pose.size_px).clip(0, 1)
    return as_boxes(share.min(axis=1), share.max(axis=1))


def street(options):
    if not options.street.exists():
        beamsight.simulate(options.street, preset="busy", drives=12, sensors="gnss,sweep,boxes")
    recording = beamsight.load(options.street)
    survey, traffic = Survey(**recording.site), read_context(options.street).traffic
    traffic = traffic[traffic.kind != "pedestrian"].groupby(["drive", "frame"])
    is_test = np.isin(recording.drive, reference_test_units(recording.drive))
    training, test = recording.select(~is_test), recording.select(is_test)
    for name, site in (("given pose", recording.site), ("from GNSS, no site", None)):
        camera, fit_s = timed_fit(replace(training, site=site), training.boxes.get, training.gnss_m)
        parts = []
        for first in np.unique(test.instant, return_index=True)[1]:
            truth = traffic.get_group((test.drive[first], test.frame[first]))
            true_boxes = street_boxes(survey.camera, -survey.array_height_m, truth)
            parts.append(errors(camera, test.boxes.get(first), true_boxes, truth, 0.4))
        table = pd.concat(parts)
        row(f"Simulated street, {name}", f"{summary(table)}; {fit_s:.1f} s")
        for span, part in table.groupby(pd.cut(table.range_m, [0, 20, 40, 60, 80, 160])):
            row(f"The same, {span.left} to {span.right} m", summary(part))
        for kind, part in table[table.range_m < 80].groupby("kind"):
            off_m = (part.found_height_m - part.height_m).abs().median()
            row(f"The same, {kind} within 80 m", f"{summary(part)}; height off by {off_m:.2f} m")

    many = np.concatenate([test.boxes.get(0), test.boxes.get(len(test) - 1)])[:30]
    start_s = time.process_time()
    for _ in range(1000):
        camera.detect(many)
    row(f"CPU time for {len(many)} boxes", f"{time.process_time() - start_s:.3f} ms")


def placed(camera, recording):
    """The rows that have the target's box alone, that box, and where the camera puts it."""
    found = {row: recording.boxes.get(row) for row in range(len(recording))}
    found = {row: box for row, box in found.items() if box is not None and len(box) == 1}
    positions_m = [camera.detect(box).position_m for box in found.values()]
    return np.array(list(found)), np.concatenate(list(found.values())), np.concatenate(positions_m)


def deepsense(options):
    for number in (5, 7):
        recording = beamsight.load(options.data / f"scenario{number}.zip")
        is_test = np.isin(recording.drive, reference_test_units(recording.drive))
        training, test = recording.select(~is_test), recording.select(is_test)
        camera, fit_s = timed_fit(training, training.boxes.get, training.gnss_m)
        unadvanced = camera.model_copy(update={"velocity_mps": np.zeros((1, 1, 2))})
        for name, part in (("training", training), ("test", test)):
            rows, _, position_m = placed(camera, part)
            error_m = np.linalg.norm(position_m - part.gnss_m[rows], axis=1)
            figures = f"median {np.median(error_m):.2f} m, RMS {rms(error_m):.2f} m; {fit_s:.1f} s"
            row(f"Real scenario {number}, target given, from GNSS on {name} drives", figures)

            seen = pd.DataFrame(placed(unadvanced, part)[2]).assign(time_s=part.time_s[rows])
            drives = seen.groupby(part.drive[rows])
            moved = (seen - drives.shift(8).fillna(drives.transform("first"))).to_numpy()
            own_m = seen[[0, 1]] + camera.lag_s * moved[:, :2] / moved[:, 2:].clip(min=0.1)
            median_m = np.median(np.linalg.norm(own_m - part.gnss_m[rows], axis=1))
            row(
                f"The same, {name}, lag made up at the car's own velocity",
                f"median {median_m:.2f} m",
            )


def vote(known, beam, asked):
    """The commonest beam among the nearest of the `known` inputs."""
    return mode(beam[KDTree(known).query(asked, NUM_VOTERS)[1]], axis=1).mode


def unlocated(options):
    recording = beamsight.load(options.data / "scenario41-target.zip")
    recording = recording.select(~np.isin(recording.drive, reference_test_units(recording.drive)))
    rows, boxes, position_m = placed(fit_camera(recording, recording.boxes.get, None), recording)
    beam, fold = recording.best_beam[rows], np.unique(recording.drive[rows], return_inverse=True)[1]
    for name, inputs in (("raw box", boxes), ("unlocated position", position_m)):
        hits = 0
        for is_held_out in (fold % 4 == k for k in range(4)):
            voted = vote(inputs[~is_held_out], beam[~is_held_out], inputs[is_held_out])
            hits += np.sum(voted == beam[is_held_out])
        row(
            f"Real scenario 41, target given, top-1 of a vote on the {name}",
            f"{hits / len(beam):.1%}",
        )


PARTS = {part.__name__: part for part in (junction, street, deepsense, unlocated)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default=",".join(PARTS))
    parser.add_argument("--data", type=Path, default=os.environ.get("BEAMSIGHT_DATA"))
    parser.add_argument("--street", type=Path, default="build/camera-street")
    parser.add_argument("--junction-boxes", type=Path)
    parser.add_argument("--draws", type=int, default=5)
    chosen = parser.parse_args()
    print("| Measure | Value |\n|---|---|")
    for name in chosen.only.split(","):
        PARTS[name](chosen)
