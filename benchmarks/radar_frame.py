"""The radar detector on one real cube, and against the truth of a simulated street.

    python benchmarks/radar_frame.py DATA_FOLDER [STREET]

DATA_FOLDER holds radar-frame.zip. STREET is from `beamsight simulate --preset busy --drives 12`.
"""

import argparse
import io
import time
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.stats import chi2

import beamsight
from beamsight.calibration.radar import fit_radar
from beamsight.formats.native import read_context
from beamsight.recording.lazy import LazyColumn

REAL_RADAR = {
    "position_m": (0, 0, 0),
    "carrier_hz": 77e9,
    "slope_hz_per_s": 21e12,
    "sample_rate_hz": 4e6,
    "chirp_period_s": 120e-6,
}
WANTED_RANGE_M, WANTED_DEG, WANTED_MPS = 45.0, 60.0, 1.0
"""Recall is of the road users this near, this close to the axis and this fast, hidden or not."""
MATCH_M, MATCH_MPS = 2.0, 2.0
"""A detection matches within this distance of half a body's length, and this radial speed."""
EVERY = 2


def real_frame(folder):
    with zipfile.ZipFile(folder / "radar-frame.zip") as archive:
        parts = np.load(io.BytesIO(archive.read("radar-frame/cube.npy"))).astype(np.float32)
    cube, one = parts[..., 0] + 1j * parts[..., 1], np.ones(1, int)
    recording = beamsight.Recording(
        name="radar-frame",
        drive=one,
        frame=one,
        vehicle=np.array(["none"], object),
        radar=LazyColumn.from_array(cube[None]),
        site={"radar": REAL_RADAR},
    )
    detector = fit_radar(recording, None)
    found = detector.detect(cube)
    print(f"Real: radar-frame. {detector.num_transmitters} transmitters in turn were found.\n")
    print("| Range, m | Bearing, degrees | Radial speed, m/s |\n|---|---|---|")
    for place_m, speed_mps in zip(found.position_m @ [1, 1j], found.radial_speed_mps, strict=True):
        print(f"| {abs(place_m):.1f} | {np.angle(place_m, deg=True):+.0f} | {speed_mps:+.1f} |")


def matched(found, traffic, radar):
    """A row for each road user, and the number of detections that are left over."""
    truth_m = traffic[["east_m", "north_m"]].to_numpy()
    offset_m = (truth_m - radar.position_m[:2]) @ [1, 1j]
    speed_mps = traffic["speed_mps"].to_numpy() * np.cos(
        np.radians(traffic["heading_deg"].to_numpy()) - np.angle(offset_m)
    )
    aside_deg = np.angle(offset_m * np.exp(-1j * np.radians(radar.rotation_deg[2])), deg=True)
    miss_m = found.position_m - truth_m[:, None]
    distance_m = np.linalg.norm(miss_m, axis=2)
    miss_mps = np.abs(found.radial_speed_mps - speed_mps[:, None])
    fits = distance_m < MATCH_M + traffic[["length_m"]].to_numpy() / 2
    fits &= ~(miss_mps > MATCH_MPS)
    users, detections = linear_sum_assignment(np.where(fits, distance_m, 1e3))
    users, detections = users[fits[users, detections]], detections[fits[users, detections]]
    error_m = miss_m[users, detections]
    inverse = np.linalg.inv(found.covariance_m2[detections])
    table = pd.DataFrame({"kind": traffic["kind"].to_numpy(), "m": np.nan, "mps": np.nan})
    table["wanted"] = (abs(offset_m) < WANTED_RANGE_M) & (abs(aside_deg) < WANTED_DEG)
    table["wanted"] &= abs(speed_mps) > WANTED_MPS
    table.loc[users, "m"] = distance_m[users, detections]
    table.loc[users, "mps"] = miss_mps[users, detections]
    table["squared"] = pd.Series(np.einsum("di,dij,dj->d", error_m, inverse, error_m), users)
    return table, len(found) - len(users)


def simulated_street(path):
    street, context = beamsight.load(path), read_context(path)
    is_test = street.drive % 4 == 3
    training, test = street.select(~is_test), street.select(is_test)
    bare = replace(training, site=None)
    detectors = {
        "Given": fit_radar(training, None),
        "From labels": fit_radar(bare, training.position_m[:, :2]),
        "From GNSS": fit_radar(bare, training.gnss_m[:, :2]),
    }
    traffic, tables, spare = context.traffic.groupby(["drive", "frame"]), [], []
    rows = np.unique(test.instant, return_index=True)[1][::EVERY]
    for row in rows:
        cube, users = test.radar.get(row), traffic.get_group((test.drive[row], test.frame[row]))
        for name, detector in detectors.items():
            found = detector.detect(cube)
            table, left_over = matched(found, users, context.site.radar)
            tables.append(table.assign(calibration=name))
            spare.append((name, left_over, len(found)))
    table = pd.concat(tables)
    table["kind"] = table["kind"].replace(
        {"van": "car or van", "car": "car or van", "bus": "truck or bus", "truck": "truck or bus"}
    )
    print(f"\nSimulated: {len(rows)} frames of drives that were not calibrated on.\n")
    print("| Calibration | Road user | Recall | Median error, m | m/s | Within the 95% ellipse |")
    print("|---|---|---|---|---|---|")
    for (name, kind), part in table.groupby(["calibration", "kind"], sort=False):
        recall, hits = part["m"][part["wanted"]].notna().mean(), part.dropna(subset="m")
        inside = (hits["squared"] < chi2.ppf(0.95, 2)).mean()
        errors = f"{hits['m'].median():.2f} | {hits['mps'].median():.2f}"
        print(f"| {name} | {kind} | {recall:.0%} | {errors} | {inside:.0%} |")
    print()
    for name, (left_over, total) in pd.DataFrame(spare).groupby(0, sort=False).mean().iterrows():
        print(f"{name}: {left_over:.1f} of {total:.1f} detections a frame are false or repeated.")
    for chirps in (128, cube.shape[2]):
        part = np.ascontiguousarray(cube[:, :, :chirps])
        detector = detectors["Given"].model_copy(update={"cube_shape": part.shape})
        started_s = time.process_time()
        for _ in range(100):
            detector.detect(part)
        print(f"A cube of {part.shape} takes {10 * (time.process_time() - started_s):.2f} ms.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("street", type=Path, nargs="?")
    arguments = parser.parse_args()
    real_frame(arguments.folder)
    if arguments.street:
        simulated_street(arguments.street)


if __name__ == "__main__":
    main()
