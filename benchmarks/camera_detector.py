"""The camera's detector, its teacher and background subtraction, on frames that were not fitted.

    python benchmarks/camera_detector.py DATA_FOLDER [--street RECORDING] [--seeds N]

DATA_FOLDER holds junction.zip (DAIR-V2X) and highway.zip (changedetection.net), both real and
labelled by their authors. Each is fitted on its first half, without those labels, and scored on
its second. RECORDING is a simulated street with camera and boxes. Needs the extra `teacher`.
A box and an object match one to one, at an IoU of 0.5. Prints a Markdown table.
"""

import argparse
import shutil
import tempfile
import time
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

import beamsight
from beamsight.perception.camera.overlap import corners_of, iou
from beamsight.perception.camera.settings import DEFAULT_TEACHER, CameraSettings
from beamsight.training.camera.fit import fit_box_finder, fit_to_recording
from beamsight.training.camera.teachers import load_teacher

MATCH_IOU = 0.5
VEHICLES, REACH_M = ("car", "van", "bus", "truck"), 100
MOVING = 255
"""In highway's masks. Shadows and the rim of unknown pixels have other values."""
HIGHWAY_STEP = 10
"""Between the scored frames. Neighbouring ones are nearly the same."""
LEAST_HEIGHT = 0.04
"""Of a simulated box that is scored, as a share of the picture. Smaller ones are mostly hidden."""
_labels = {}


@cache
def teacher():
    return load_teacher(DEFAULT_TEACHER, CameraSettings().teacher_confidence)


def remembered_teacher(picture):
    """The default teacher, asked once for each picture so that the seeds share its time."""
    key = hash(picture.tobytes())
    if key not in _labels:
        _labels[key] = teacher()(picture)
    return _labels[key]


def matches(true, found):
    """The indices of the pairs, in each."""
    is_close = iou(true, found) >= MATCH_IOU
    rows, columns = linear_sum_assignment(is_close, maximize=True)
    return rows[is_close[rows, columns]], columns[is_close[rows, columns]]


def read(files):
    return [cv2.imread(str(file), cv2.IMREAD_COLOR_RGB) for file in files]


def junction_scores(folder, frames, found):
    """Recall is of the vehicles within reach; precision counts any labelled road user."""
    truth = pd.read_csv(folder / "image-boxes.csv").merge(pd.read_csv(folder / "traffic.csv"))
    truth = truth[truth.frame.isin(frames) & (truth.kind != "trafficcone")]
    is_wanted = truth.kind.isin(VEHICLES) & (np.hypot(truth.east_m, truth.north_m) <= REACH_M)
    corners = truth[["xmin_px", "ymin_px", "xmax_px", "ymax_px"]] / [960, 540, 960, 540]
    recalled = right = 0
    for frame, boxes in zip(frames, map(corners_of, found), strict=True):
        recalled += len(matches(corners[is_wanted & (truth.frame == frame)].to_numpy(), boxes)[0])
        right += len(matches(corners[truth.frame == frame].to_numpy(), boxes)[0])
    return {"recall": recalled / is_wanted.sum(), "precision": right / sum(map(len, found))}


def highway_scores(masks, found):
    """Vehicles that touch are one region of a mask, so a box for each counts as a miss and as
    false boxes. The second F1 first joins the boxes whose centres lie in one region."""
    counts = np.zeros((2, 3))
    for mask, boxes in zip(masks, found, strict=True):
        size_px = mask.shape[1::-1]
        _, regions, stats, _ = cv2.connectedComponentsWithStats(np.uint8(mask[..., 0] == MOVING))
        true = np.hstack([stats[1:, :2], stats[1:, :2] + stats[1:, 2:4]]) / (2 * size_px)
        x, y = (boxes[:, :2] * size_px).astype(int).clip(0, np.subtract(size_px, 1)).T
        corners, region = corners_of(boxes), regions[y, x]
        groups = [corners[region == each] for each in np.unique(region[region > 0])]
        hulls = [[*group[:, :2].min(axis=0), *group[:, 2:].max(axis=0)] for group in groups]
        joined = np.vstack([corners[region == 0], *hulls])
        counts += [(len(matches(true, x)[0]), len(true), len(x)) for x in (corners, joined)]
    hits, num_true, num_found = counts.T
    f1 = 2 * hits / (num_true + num_found)
    scores = {"recall": hits[0] / num_true[0], "precision": hits[0] / num_found[0]}
    return scores | {"F1": f1[0], "F1, joined": f1[1]}


def street_scores(given, found):
    """Against the simulated `boxes` sensor, which has misses, false boxes and noise of its own."""
    hits = num_true = num_false = 0
    for true, boxes in zip(given, found, strict=True):
        rows, columns = matches(corners_of(true), corners_of(boxes))
        hits += (true[rows, 3] >= LEAST_HEIGHT).sum()
        num_true += (true[:, 3] >= LEAST_HEIGHT).sum()
        num_false += (np.delete(boxes, columns, axis=0)[:, 3] >= LEAST_HEIGHT).sum()
    return {"recall": hits / num_true, "precision": hits / (hits + num_false)}


def measured(fit, settings, seed, pictures, score):
    start_s = time.process_time()
    finder = fit(settings, seed).finder
    fit_s = time.process_time() - start_s
    finder.find(pictures[0])
    start_s = time.process_time()
    found = [finder.find(picture) for picture in pictures]
    return score([each.boxes for each in found]) | {
        "unfamiliar": np.mean([each.is_unfamiliar for each in found]),
        "CPU ms a picture": 1000 * (time.process_time() - start_s) / len(pictures),
        "CPU s to fit": fit_s,
    }


def row(data, detector, runs):
    """The mean over the seeds, and their range. The time to fit is the first's, which is whole."""
    cells = []
    for name, values in pd.DataFrame(runs).items():
        if name == "CPU s to fit":
            cells.append(f"{name} {values[0]:.0f}")
        else:
            spread = f" ({values.min():.3f} to {values.max():.3f})" if values.nunique() > 1 else ""
            cells.append(f"{name} {values.mean():.3f}{spread}")
    print(f"| {data} | {detector} | {'; '.join(cells)} |", flush=True)


def compare(data, fit, pictures, score, num_seeds, is_real=True):
    settings = (
        CameraSettings(teacher="__main__:remembered_teacher") if is_real else CameraSettings()
    )
    runs = [measured(fit, settings, seed, pictures, score) for seed in range(num_seeds)]
    row(data, "default", runs)
    row(
        data,
        "background",
        [measured(fit, CameraSettings(teacher="background"), 0, pictures, score)],
    )
    if is_real:
        row(data, "the teacher", [score([teacher()(picture) for picture in pictures])])


def junction(folder, num_seeds):
    pictures = read(sorted(folder.glob("**/camera/*.jpg")))
    half, truth = len(pictures) // 2, next(folder.glob("**/traffic.csv")).parent
    compare(
        "junction, real",
        lambda settings, seed: fit_box_finder(pictures[:half], settings, seed),
        pictures[half:],
        lambda found: junction_scores(truth, range(half + 1, len(pictures) + 1), found),
        num_seeds,
    )


def highway(folder, num_seeds):
    files = sorted(folder.glob("**/input/*.jpg"))
    scored = slice(len(files) // 2, None, HIGHWAY_STEP)
    first_half = read(files[: scored.start])
    masks = read(sorted(folder.glob("**/groundtruth/*.png"))[scored])
    compare(
        "highway, real",
        lambda settings, seed: fit_box_finder(first_half, settings, seed),
        read(files[scored]),
        lambda found: highway_scores(masks, found),
        num_seeds,
    )


def street(folder, num_seeds):
    """Every fourth drive from the third is held out, as in the reference split."""
    recording = beamsight.load(folder)
    is_test = np.isin(recording.drive, np.unique(recording.drive)[2::4])
    training, test = recording.select(~is_test), recording.select(is_test)
    rows = np.unique(test.instant, return_index=True)[1][::4]
    compare(
        "street, simulated",
        lambda settings, seed: fit_to_recording(training, settings, seed),
        [test.camera.get(row) for row in rows],
        lambda found: street_scores([test.boxes.get(row) for row in rows], found),
        num_seeds,
        is_real=False,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--street", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    cv2.setNumThreads(1)
    print("| Data | Detector | Scores |\n|---|---|---|")
    if options.street:
        street(options.street, options.seeds)
    for part in (junction, highway):
        with tempfile.TemporaryDirectory() as folder:
            shutil.unpack_archive(options.data / f"{part.__name__}.zip", folder)
            part(Path(folder), options.seeds)


if __name__ == "__main__":
    main()
