"""Channels worked out from antenna positions and distances, without the package's own model."""

from dataclasses import replace

import numpy as np
import toy

from beamsight.geometry.arrays import CsiLayout, PlanarArray
from beamsight.recording.lazy import LazyColumn
from beamsight.sensors.observations import Observations

LIGHT_M_S = 299_792_458.0
ROTATIONS_DEG = [(0, 0, 0), (0, 0, -45.04), (0, 15, 90), (20, 10, 200)]


def layout_of(columns=4, rows=4, rotation_deg=(0, 0, 0), spacing=0.5, **others):
    array = PlanarArray(
        columns=columns, rows=rows, rotation_deg=rotation_deg, spacing_wavelengths=spacing
    )
    usual = {
        "carrier_hz": 60e9,
        "bandwidth_hz": 50e6,
        "num_subcarriers": 512,
        "subcarriers": tuple(range(0, 512, 64)),
        "array_height_m": 5.0,
    }
    return CsiLayout(array=array, **usual | others)


def turned(points, rotation_deg):
    """Points rotated about x, then y, then z."""
    points = np.array(points, float)
    for (one, other), angle in zip([(1, 2), (2, 0), (0, 1)], np.radians(rotation_deg), strict=True):
        moved = (points[..., one] + 1j * points[..., other]) * np.exp(1j * angle)
        points[..., one], points[..., other] = moved.real, moved.imag
    return points


def in_front(layout, ahead_m, left_m, up_m=-3.4):
    return turned([ahead_m, left_m, up_m], (0, 0, layout.array.rotation_deg[2]))


def csi_of(layout, position_m, strength=1.0):
    """(..., antenna, subcarrier) of a spherical wave from (..., 3)."""
    array = layout.array
    on_panel = np.array([[0, y, z] for z in range(array.rows) for y in range(array.columns)])
    step_m = array.spacing_wavelengths * LIGHT_M_S / layout.carrier_hz
    antennas_m = turned((on_panel - on_panel.mean(axis=0)) * step_m, array.rotation_deg)
    range_m = np.linalg.norm(np.array(position_m)[..., None, :] - antennas_m, axis=-1)[..., None]
    spacing_hz = layout.bandwidth_hz / layout.num_subcarriers
    frequency_hz = layout.carrier_hz + np.array(layout.subcarriers) * spacing_hz
    return strength * 1e-5 / range_m * np.exp(-2j * np.pi * frequency_hz * range_m / LIGHT_M_S)


def without_delay(layout, csi, first_m):
    """As a receiver gives it that takes the arrival from `first_m` for time zero."""
    offsets_hz = np.array(layout.subcarriers) * layout.bandwidth_hz / layout.num_subcarriers
    return csi * np.exp(2j * np.pi * offsets_hz * np.linalg.norm(first_m) / LIGHT_M_S)


def estimate(method, *links):
    seen = Observations(
        step_s=np.full(len(links), np.nan),
        step_frames=np.zeros(len(links)),
        csi=np.array(links, np.complex64),
    )
    return method.step(seen, method.initial_state(len(links)))[0]


def road_with_csi(**how):
    """The toy road with a wall 25 m east of the RSU. A blocked link keeps little but the bounce."""
    road, layout = toy.road(**how), layout_of()
    position_m = np.column_stack([road.position_m[:, :2], np.full(len(road), -3.4)])
    direct = np.where(road.blocked, 0.02, 1.0)[:, None, None] * csi_of(layout, position_m)
    csi = direct + csi_of(layout, position_m * [-1, 1, 1] + [50, 0, 0], 0.4)
    column = LazyColumn.from_array(csi.astype(np.complex64))
    return replace(road, position_m=position_m, csi=column, csi_layout=layout)


def matrices(recording):
    return np.array([recording.csi.get(row) for row in range(len(recording))])
