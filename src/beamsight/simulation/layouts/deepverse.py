"""The layout of DeepVerse scenario DT31. It stores rays, so its CSI and sweeps have no faults."""

import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from pypcd4 import Encoding, PointCloud
from scipy.io import savemat

from beamsight.formats.encoders import encode_png
from beamsight.formats.native.writer import write_measurements
from beamsight.geometry.arrays import CsiLayout
from beamsight.simulation.radio.links import Links
from beamsight.simulation.street import SimulatedPart, Street
from beamsight.support.outputs import FileKind, files_matching

BYTES_A_PIXEL, BYTES_A_POINT, BYTES_A_RADAR_SAMPLE = 2.2, 16, 0
HOLDS = ("sweep", "csi", "camera", "lidar")

_PAUSE_S = 30.0
_CAMERA, _LIDAR = "unit1_cam1", "unit1_lidar1"
_MAT_HEADER_BYTES = 116
_HEADING = "% Simulated by beamsight."
_FILES = (
    r"param/(config\.m|scenario\.yaml|trajectory\.mat)|wireless/params\.mat"
    r"|wireless/scene_\d+/BS1_UE_0-\d+\.mat"
    rf"|RGB_images/{_CAMERA}/\d+\.png|lidar/{_LIDAR}/\d+\.pcd"
)


def own_files(folder: Path) -> list[Path]:
    is_ours = FileKind("a simulation's script", _HEADING.encode()).matches(
        folder / "param/config.m"
    )
    return files_matching(folder, _FILES) if is_ours else []


def write(street: Street, parts: Iterable[SimulatedPart], folder: Path) -> None:
    station_m = np.array([0, 0, street.settings.radio.array.position_m[2]])
    moments: list[dict[str, Any]] = []
    layout, start_s = None, 0.0
    for part in parts:
        recording, layout = part.recording, part.recording.csi_layout
        assert recording.position_m is not None and recording.time_s is not None
        scene = len(moments) + recording.instant
        antenna_m = recording.position_m + station_m
        for number in np.unique(scene):
            rows = np.flatnonzero(scene == number)
            name = f"wireless/scene_{number}/BS1_UE_0-{len(rows)}.mat"
            _save(folder / name, _ray_file(part.links, rows, antenna_m[rows], station_m))
            objects = [
                {
                    "id": f"{recording.drive[row]}-{recording.vehicle[row]}",
                    "x": x,
                    "y": y,
                    "z": 0.0,
                    "tx_height": z,
                }
                for row, (x, y, z) in zip(rows, antenna_m[rows], strict=True)
            ]
            moments.append(
                {"time": start_s + recording.time_s[rows[0]], "objects": _cells(objects)}
            )
        start_s = moments[-1]["time"] + _PAUSE_S
        files = {
            "camera": ([f"RGB_images/{_CAMERA}/{number}.png" for number in scene], encode_png),
            "lidar": ([f"lidar/{_LIDAR}/{number}.pcd" for number in scene], _encode_pcd),
        }
        present = {name: file for name, file in files.items() if name in recording.sensors}
        write_measurements(recording, folder, present)
    assert layout is not None
    _save(folder / "param/trajectory.mat", {"scene": _cells(moments)})
    _write_parameters(street, layout, len(moments), folder)


def _ray_file(
    links: Links, rows: np.ndarray, antenna_m: np.ndarray, station_m: np.ndarray
) -> dict[str, Any]:
    gain = links.paths.gain[rows]
    with np.errstate(divide="ignore"):
        power_db = 20 * np.log10(np.abs(gain))
        loss_db = -10 * np.log10(np.sum(np.abs(gain) ** 2, axis=1))
    rays = np.stack(
        [
            np.angle(gain, deg=True),
            links.paths.delay_s[rows],
            power_db,
            *_angles_deg(links.arrival[rows]),
            *_angles_deg(links.paths.direction[rows]),
            links.direct[rows],
        ],
        axis=1,
    )
    range_m = np.linalg.norm(antenna_m - station_m, axis=1)
    return {
        "channels": _cells([{"p": link[:, np.isfinite(link[2])]} for link in rays]),
        "rx_locs": np.column_stack([antenna_m, range_m, loss_db]).astype(np.float32),
        "tx_loc": station_m.astype(np.float32),
    }


def _angles_deg(direction: np.ndarray) -> np.ndarray:
    """Azimuth and zenith."""
    east, north, up = np.moveaxis(direction, -1, 0)
    return np.rad2deg([np.arctan2(north, east), np.arctan2(np.hypot(east, north), up)])


def _write_parameters(street: Street, layout: CsiLayout, num_scenes: int, folder: Path) -> None:
    array = layout.array
    settings = {
        "scenario": "'simulated'",
        "scenes": f"[1:{num_scenes}]",
        "basestations": [1],
        "camera_id": f'["{_CAMERA}"]',
        "lidar_id": f'["{_LIDAR}"]',
        "comm.bs_antenna.shape": [array.columns, array.rows],
        "comm.bs_antenna.rotation": list(array.rotation_deg),
        "comm.bs_antenna.spacing": array.spacing_wavelengths,
        "comm.bs_antenna.FoV": [360, 180],
        "comm.OFDM.bandwidth": layout.bandwidth_hz / 1e9,
        "comm.OFDM.subcarriers": layout.num_subcarriers,
        "comm.OFDM.selected_subcarriers": list(layout.subcarriers),
        "comm.num_paths": street.settings.radio.num_paths,
    }
    script = "".join(f"dv.{key} = {value};\n" for key, value in settings.items())
    (folder / "param/config.m").write_text(f"{_HEADING}\n{script}")
    modalities = [
        {"name": "camera", "path": "RGB_images", "sensors": [{"id": _CAMERA}]},
        {"name": "LiDAR", "path": "lidar", "sensors": [{"id": _LIDAR}]},
        {"name": "dynamic_objects", "path": "param/trajectory.mat"},
    ]
    (folder / "param/scenario.yaml").write_text(yaml.safe_dump({"modalities": modalities}))
    parameters = {"carrier_freq": layout.carrier_hz, "transmit_power": 0, "num_BS": 1}
    _save(folder / "wireless/params.mat", parameters | {"doppler_available": 0})


def _cells(structs: list[dict[str, Any]]) -> np.ndarray:
    return np.array([structs], dtype=object)


def _save(path: Path, variables: dict[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    savemat(path, variables)
    # The header's free text holds the time of writing, and a seed must give the same bytes.
    with path.open("r+b") as file:
        file.write(b"MATLAB 5.0 MAT-file".ljust(_MAT_HEADER_BYTES))


def _encode_pcd(cloud: np.ndarray) -> bytes:
    content = io.BytesIO()
    PointCloud.from_xyzi_points(cloud).save(content, encoding=Encoding.BINARY)
    return content.getvalue()
