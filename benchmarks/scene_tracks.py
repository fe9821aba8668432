"""The scene's tracks against labelled traffic.

    python benchmarks/scene_tracks.py junction DATA [--boxes FILE.npz] [--unsurveyed]
    python benchmarks/scene_tracks.py street DATA [--unsurveyed]

DATA is the real junction.zip, or a folder from `beamsight simulate --preset busy`. The detectors
are fitted to all of it without labels, which serve only for the scores. FILE.npz has a box
finder's boxes by frame number; without it one is fitted, for which the junction needs the teacher.
`--unsurveyed` withholds the LiDAR's pose and scores that sensor alone.
"""

import argparse
import time
from dataclasses import fields, replace

import numpy as np
import pandas as pd

import beamsight
from beamsight.calibration.camera import fit_camera
from beamsight.calibration.lidar import fit_lidar
from beamsight.calibration.radar import fit_radar
from beamsight.formats.native import read_context
from beamsight.perception.camera.settings import CameraSettings
from beamsight.recording.recording import group_rows
from beamsight.tracking.assignment import assign
from beamsight.tracking.scene import CONFIRMED, SceneTracker
from beamsight.training.camera.fit import fit_to_recording

SENSOR_SETS = {
    "junction": ("lidar", "camera", "lidar camera"),
    "street": ("lidar", "boxes", "radar", "lidar boxes radar", "lidar boxes camera radar"),
}
VEHICLES = ("car", "van", "bus", "truck")
MATCH_M = 2.0
"""For recall and precision."""
FOLLOW_M = 4.0
"""For the connected vehicles' errors: wider, so that a poor track counts as poor."""
NEAR_M = 40
RANGE_M, HALF_ANGLE_DEG = (15, 100), 22
VEHICLE_WIDTH_M = 1.2
"""Narrower tracks are pedestrians and cyclists."""
CHI2_95, CHI2_999 = 5.99, 13.8


def detected(recording, options):
    """For each frame, the detections by sensor."""
    recording, references_m = replace(recording, position_m=None), recording.gnss_m
    rows = [rows[0] for rows in group_rows(recording.instant)]
    site = None if options.unsurveyed else recording.site
    lidar = fit_lidar(replace(recording, site=site), references_m)
    found, spent_s = {"lidar": []}, []
    for cloud in map(recording.lidar.get, rows):
        start_s = time.process_time()
        found["lidar"].append(lidar.detect(cloud))
        spent_s.append(time.process_time() - start_s)
    print(f"LiDAR: {1e3 * np.median(spent_s):.2f} ms of CPU a scan")
    if options.unsurveyed:
        return [{"lidar": each} for each in found["lidar"]]
    if options.boxes:
        by_frame = np.load(options.boxes)
        boxes = {"camera": [by_frame[str(recording.frame[row])] for row in rows]}
    else:
        finder = fit_to_recording(recording, CameraSettings(), seed=0).finder
        boxes = {"camera": [finder.find(recording.camera.get(row)).boxes for row in rows]}
    if recording.boxes is not None:
        boxes["boxes"] = [recording.boxes.get(row) for row in rows]
    height_px, width_px, _ = recording.camera.get(0).shape
    for name, frames in boxes.items():
        camera = fit_camera(
            recording,
            lambda row, frames=frames: frames[recording.instant[row]],
            references_m,
            aspect=width_px / height_px,
            landmarks=lambda row: found["lidar"][recording.instant[row]].position_m,
        )
        found[name] = [camera.detect(each) for each in frames]
    if recording.radar is not None:
        radar = fit_radar(recording, references_m)
        found["radar"] = [radar.detect(recording.radar.get(row)) for row in rows]
    return [dict(zip(found, frame, strict=True)) for frame in zip(*found.values(), strict=True)]


def tracked(recording, detections, sensors):
    """Each frame's rows and tracks. `detections` has a dict by sensor for each frame."""
    drive, last_s = None, 0.0
    for rows, found in zip(group_rows(recording.instant), detections, strict=True):
        time_s = recording.time_s[rows[0]]
        if recording.drive[rows[0]] != drive:
            tracker, drive, last_s = SceneTracker(), recording.drive[rows[0]], time_s
        given = {name: found[name] for name in sensors if found.get(name) is not None}
        yield rows, tracker.step(time_s - last_s, given)
        last_s = time_s


def matched(true_m, tracks_m, within_m):
    distance_m = np.linalg.norm(true_m[:, None] - tracks_m, axis=-1)
    return assign(distance_m - within_m)


def in_sector(points_m):
    range_m, angle_deg = np.hypot(*points_m.T), np.degrees(np.arctan2(*points_m.T[::-1]))
    return (range_m >= RANGE_M[0]) & (range_m <= RANGE_M[1]) & (abs(angle_deg) <= HALF_ANGLE_DEG)


def sector_counts(true_m, tracks_m):
    """The sector's vehicles, those found, its tracks, and those that are right."""
    i, j = matched(true_m, tracks_m, MATCH_M)
    parts = {"true": true_m, "found": true_m[i], "tracks": tracks_m, "right": tracks_m[j]}
    return {name: in_sector(part).sum() for name, part in parts.items()}


def detection_counts(recording, traffic, frames):
    """The `sector_counts` of each frame."""
    counts, truth = [], traffic[traffic.kind.isin(VEHICLES)].groupby(["drive", "frame"])
    for rows, tracks in frames:
        frame = recording.frame[rows[0]]
        true_m = truth.get_group((recording.drive[rows[0]], frame))[["east_m", "north_m"]].values
        shown = (tracks.existence >= CONFIRMED) & (tracks.size_m[:, 1] >= VEHICLE_WIDTH_M)
        counts.append({"frame": frame} | sector_counts(true_m, tracks.mean[shown, :2]))
    return pd.DataFrame(counts)


def connected_errors(recording, traffic, frames):
    """A line for each connected vehicle in each frame, with its track if it has one.

    All road users compete for the tracks, so a neighbour's track is not taken for its own.
    """
    lines, truth = [], dict(iter(traffic.groupby(["drive", "frame"])))
    for rows, tracks in frames:
        drive, frame = recording.drive[rows[0]], recording.frame[rows[0]]
        users = truth[drive, frame]
        true_m, names = users[["east_m", "north_m"]].values, list(users.vehicle)
        size_m = users[["length_m", "width_m", "height_m"]].values
        # Confirmed tracks choose first: a crowd of doubtful ones must not flatter the error.
        track_of = {}
        for offered in (tracks.existence >= CONFIRMED, tracks.existence < CONFIRMED):
            left = np.array([i for i in range(len(names)) if i not in track_of], int)
            i, j = matched(true_m[left], tracks.mean[offered, :2], FOLLOW_M)
            track_of |= dict(zip(left[i], np.flatnonzero(offered)[j], strict=True))
        for name in recording.vehicle[rows]:
            i = names.index(name)
            line = {
                "drive": drive,
                "frame": frame,
                "vehicle": name,
                "range_m": np.hypot(*true_m[i]),
            }
            if (j := track_of.get(i)) is not None:
                miss_m = tracks.mean[j, :2] - true_m[i]
                line |= {
                    "track": tracks.number[j],
                    "error_m": np.hypot(*miss_m),
                    "distance2": miss_m @ np.linalg.solve(tracks.covariance[j, :2, :2], miss_m),
                    "length_error_m": abs(tracks.size_m[j, 0] - size_m[i, 0]),
                    "height_error_m": abs(tracks.size_m[j, 2] - size_m[i, 2]),
                }
            lines.append(line)
    return pd.DataFrame(lines)


def summary(errors):
    found = errors.dropna()
    steps = found.groupby(["drive", "vehicle"]).track.diff().dropna()
    return {
        "rows": len(errors),
        "has a track": len(found) / len(errors),
        "median m": found.error_m.median(),
        "RMSE m": np.sqrt((found.error_m**2).mean()),
        "in 95% ellipse": (found.distance2 < CHI2_95).mean(),
        "switches": (steps != 0).sum(),
        "vehicles": errors.groupby(["drive", "vehicle"]).ngroups,
        "length m": found.length_error_m.median(),
        "height m": found.height_error_m.median(),
    }


def junction_scores(recording, traffic, frames):
    counts = detection_counts(recording, traffic, frames)
    errors = connected_errors(recording, traffic, frames)
    middle, last = recording.frame.max() // 2, recording.frame.max()
    for part, span in {
        "first half": (0, middle),
        "second half": (middle + 1, last),
        "whole": (0, last),
    }.items():
        total = counts[counts.frame.between(*span)].sum()
        shares = {"recall": total.found / total.true, "precision": total.right / total.tracks}
        yield part, shares | summary(errors[errors.frame.between(*span)])


def street_scores(recording, traffic, frames):
    errors = connected_errors(recording, traffic, frames)
    yield f"within {NEAR_M} m", summary(errors[errors.range_m < NEAR_M])
    yield "beyond", summary(errors[errors.range_m >= NEAR_M])
    yield "all", summary(errors)


def one_of(found, index):
    """A single detection."""
    arrays = [f.name for f in fields(found) if np.ndim(getattr(found, f.name))]
    arrays.remove("sensor_m")
    return replace(found, **{name: getattr(found, name)[index : index + 1] for name in arrays})


def print_bound(recording, traffic, detections, sensors):
    """What the sensors allow: each connected vehicle is tracked from its own detections alone."""
    trackers, lines, truth = {}, [], dict(iter(traffic.groupby(["drive", "frame"])))
    for rows, found in zip(group_rows(recording.instant), detections, strict=True):
        drive = recording.drive[rows[0]]
        users = truth[drive, recording.frame[rows[0]]]
        true_m, names = users[["east_m", "north_m"]].values, list(users.vehicle)
        own = [{} for _ in names]
        for name in sensors:
            miss_m = found[name].position_m - true_m[:, None]
            weight = np.linalg.inv(found[name].covariance_m2 + 0.2 * np.eye(2))
            distance2 = np.einsum("tda,dab,tdb->td", miss_m, weight, miss_m)
            for i, j in zip(*assign(distance2 - CHI2_999), strict=True):
                own[i][name] = one_of(found[name], j)
        for name in recording.vehicle[rows]:
            i = names.index(name)
            tracker = trackers[drive, name] = trackers.get((drive, name)) or SceneTracker()
            tracks = tracker.step(recording.usual_step_s, own[i])
            miss_m = (
                tracks.mean[tracks.existence.argmax(), :2] - true_m[i]
                if len(tracks)
                else [np.inf] * 2
            )
            lines.append(
                (np.hypot(*true_m[i]) >= NEAR_M, np.hypot(*miss_m), bool(own[i]), "lidar" in own[i])
            )
    is_far, error_m, by_any, by_lidar = map(np.array, zip(*lines, strict=True))
    has = error_m < FOLLOW_M
    print(
        f"With the true association ({', '.join(sensors)}): {has.mean():.0%} have a track, "
        f"RMSE {np.sqrt(np.mean(error_m[has] ** 2)):.2f} m. Beyond {NEAR_M} m, "
        f"{by_any[is_far].mean():.0%} are detected, and {by_lidar[is_far].mean():.0%} by the LiDAR."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("site", choices=SENSOR_SETS)
    parser.add_argument("data")
    parser.add_argument("--boxes")
    parser.add_argument("--unsurveyed", action="store_true")
    options = parser.parse_args()
    recording, traffic = beamsight.load(options.data), read_context(options.data).traffic
    detections, table = detected(recording, options), {}
    scores = junction_scores if options.site == "junction" else street_scores
    for sensors in ["lidar"] if options.unsurveyed else SENSOR_SETS[options.site]:
        start_s = time.process_time()
        frames = list(tracked(recording, detections, sensors.split()))
        cost = {"CPU ms": 1e3 * (time.process_time() - start_s) / len(frames)}
        table |= {(sensors, part): row | cost for part, row in scores(recording, traffic, frames)}
    print("Simulated" if recording.is_simulated else "Real sensors, with simulated GNSS")
    print(pd.DataFrame(table).T.round(3).to_string())
    if options.site == "street" and not options.unsurveyed:
        print_bound(recording, traffic, detections, ["lidar", "boxes", "radar"])


if __name__ == "__main__":
    main()
