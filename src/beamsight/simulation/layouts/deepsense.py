"""The layout of DeepSense scenario 31, which follows one vehicle: each drive's longest track."""

import io
from collections.abc import Iterable
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd

from beamsight.formats.encoders import encode_jpeg, encode_npy
from beamsight.formats.native.writer import write_measurements, write_table
from beamsight.geometry.geodesy import geodetic_from_local
from beamsight.recording.recording import Recording
from beamsight.simulation.street import SimulatedPart, Street
from beamsight.support.outputs import files_matching

BYTES_A_PIXEL, BYTES_A_POINT, BYTES_A_RADAR_SAMPLE = 0.35, 32, 8
HOLDS = ("gnss", "sweep", "camera", "lidar", "radar")
"""Not boxes: DeepSense's are of the target alone."""

_PAUSE_S = 30.0
_INDEX = "simulated_dev.csv"
_FILES = (
    rf"{_INDEX}|unit1/GPS_data/gps_location\.txt|unit2/GPS_data(_calibrated)?/GPS_location_\d+\.txt"
    r"|unit1/(camera_data/image_\d+\.jpg|lidar_data/lidar_data_\d+\.ply|label_data/label_\d+\.txt"
    r"|radar_data/radar_data_\d+\.npy|mmWave_data/mmWave_power_\d+\.txt)"
)
_PLY_HEADER = """ply
format ascii 1.0
element vertex {}
property double x
property double y
property double z
property ushort intensity
end_header"""


def own_files(folder: Path) -> list[Path]:
    return files_matching(folder, _FILES) if (folder / _INDEX).is_file() else []


def write(street: Street, parts: Iterable[SimulatedPart], folder: Path) -> None:
    origin = "unit1/GPS_data/gps_location.txt"
    _write_numbers(folder / origin, np.array(street.settings.origin_deg))
    tables, last_index, start_s = [], 0, 0.0
    for part in parts:
        track = part.recording.select(max(part.recording.tracks, key=len))
        assert track.time_s is not None
        index = last_index + 1 + np.arange(len(track))
        time_s = start_s + track.time_s
        table = pd.DataFrame({"index": index, "unit1_loc": f"./{origin}"})
        for column, names in _write_files(track, index, folder).items():
            table[column] = [f"./{name}" for name in names]
        if track.power_db is not None and track.best_beam is not None:
            table["unit1_beam"] = track.best_beam + 1
            table["unit1_max_pwr"] = 10 ** (track.power_db.max(axis=1) / 10)
        table["time_stamp"] = [f"{datetime.min + timedelta(0, s):%H:%M:%S-%f}" for s in time_s]
        tables.append(table.assign(seq_index=track.drive))
        last_index, start_s = index[-1], np.ceil(time_s[-1]) + _PAUSE_S
    write_table(pd.concat(tables), folder / _INDEX)


def _write_files(track: Recording, index: np.ndarray, folder: Path) -> dict[str, list[str]]:
    """The names that go in each column of the index."""

    def named(pattern: str) -> list[str]:
        return [pattern.format(number) for number in index]

    scene = {
        "camera": ("unit1_rgb", "unit1/camera_data/image_{}.jpg", encode_jpeg),
        "lidar": ("unit1_lidar", "unit1/lidar_data/lidar_data_{}.ply", _encode_ply),
        "radar": ("unit1_radar", "unit1/radar_data/radar_data_{}.npy", encode_npy),
    }
    scene = {sensor: how for sensor, how in scene.items() if getattr(track, sensor) is not None}
    write_measurements(
        track,
        folder,
        {name: (named(pattern), encode) for name, (_, pattern, encode) in scene.items()},
    )
    columns = {column: named(pattern) for column, pattern, _ in scene.values()}

    assert track.position_m is not None and track.origin_deg is not None
    power = None if track.power_db is None else 10 ** (track.power_db / 10)
    truth_deg = geodetic_from_local(track.position_m, track.origin_deg)
    for column, pattern, values in (
        ("unit1_pwr_60ghz", "unit1/mmWave_data/mmWave_power_{}.txt", power),
        ("unit2_loc", "unit2/GPS_data/GPS_location_{}.txt", track.gnss_deg),
        ("unit2_loc_cal", "unit2/GPS_data_calibrated/GPS_location_{}.txt", truth_deg),
        ("unit1_blockage", "unit1/label_data/label_{}.txt", track.blocked),
    ):
        if values is not None:
            columns[column] = named(pattern)
            for name, numbers in zip(columns[column], values, strict=True):
                _write_numbers(folder / name, numbers)
    return columns


def _write_numbers(path: Path, numbers: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, np.atleast_1d(numbers), fmt="%.15g")


def _encode_ply(cloud: np.ndarray) -> bytes:
    content = io.BytesIO()
    header = _PLY_HEADER.format(len(cloud))
    np.savetxt(content, cloud.tolist(), fmt="%.6f %.6f %.6f %d", header=header, comments="")
    return content.getvalue()
