"""The radio of a DeepVerse scenario: what config.m says, and what the user's options override."""

from dataclasses import dataclass

import numpy as np

from beamsight.formats.deepverse.matlab_script import MatlabScript
from beamsight.formats.options import ReadOptions, parse_array, parse_subcarriers
from beamsight.geometry.arrays import CsiLayout, PlanarArray
from beamsight.support.errors import BeamsightError

WHOLE_SPHERE_DEG = [360.0, 180.0]


@dataclass(frozen=True)
class FieldOfView:
    array: PlanarArray
    extent_deg: list[float]
    """Horizontal and vertical, centred on the panel's normal."""

    def sees(self, direction: np.ndarray) -> np.ndarray:
        """(...,) whether each world-frame unit vector (..., 3) is inside."""
        ahead, left, up = np.moveaxis(direction @ self.array.world_from_panel, -1, 0)
        horizontal_rad, vertical_rad = np.deg2rad(self.extent_deg) / 2
        return (np.abs(np.arctan2(left, ahead)) <= horizontal_rad) & (
            np.abs(np.arctan2(up, np.hypot(ahead, left))) <= vertical_rad
        )


@dataclass(frozen=True)
class RadioConfig:
    base_station: int
    """Counted from 1."""
    layout: CsiLayout
    num_paths: int
    station_view: FieldOfView | None
    vehicle_view: FieldOfView | None
    """None where the antenna sees all round."""
    notes: tuple[str, ...]


def radio_config(script: MatlabScript, carrier_hz: float, options: ReadOptions) -> RadioConfig:
    stations = script.numbers("dv.basestations", [1]) or [1]
    station = options.base_station or int(stations[0])
    comm = _CommSettings(script, stations, station)

    columns, rows = parse_array(options.array) if options.array else comm.get("bs_antenna.shape", 2)
    (num_subcarriers,) = comm.get("OFDM.subcarriers", 1)
    (bandwidth_ghz,) = comm.get("OFDM.bandwidth", 1)
    if bandwidth_ghz * 1e9 >= carrier_hz:
        raise BeamsightError(
            f"{script.where}: dv.comm.OFDM.bandwidth: expected GHz, such as 0.05, "
            f"but found {bandwidth_ghz:g}"
        )
    array = {
        "columns": columns,
        "rows": rows,
        "spacing_wavelengths": comm.get("bs_antenna.spacing", 1, [0.5])[0],
        "rotation_deg": comm.get("bs_antenna.rotation", 3),
    }
    layout = CsiLayout.checked(
        {
            "array": array,
            "carrier_hz": carrier_hz,
            "bandwidth_hz": bandwidth_ghz * 1e9,
            "num_subcarriers": num_subcarriers,
            "subcarriers": _subcarriers(script, int(num_subcarriers), options),
        },
        script.where,
    )
    num_paths = options.num_paths or int(comm.get("num_paths", 1)[0])
    if num_paths < 1:
        raise BeamsightError(f"{script.where}: dv.comm.num_paths: expected 1 or more")
    east_deg, north_deg, up_deg = comm.get("ue_antenna.rotation", 3, [0, 0, 0])
    vehicle_array = PlanarArray(columns=1, rotation_deg=(east_deg, north_deg, up_deg))
    return RadioConfig(
        base_station=station,
        layout=layout,
        num_paths=num_paths,
        station_view=comm.field_of_view("bs_antenna", layout.array),
        vehicle_view=comm.field_of_view("ue_antenna", vehicle_array),
        notes=_notes(comm),
    )


@dataclass(frozen=True)
class _CommSettings:
    """The values under `dv.comm`, of which a matrix has one row for each listed base station."""

    script: MatlabScript
    stations: list[float]
    station: int

    def get(self, key: str, length: int, default: list[float] | None = None) -> list[float]:
        values = self.script.numbers(f"dv.comm.{key}", default)
        if len(values) == length * len(self.stations) and self.station in self.stations:
            return values[length * self.stations.index(self.station) :][:length]
        if len(values) != length:
            raise BeamsightError(
                f"{self.script.where}: dv.comm.{key}: expected {length} "
                f"{'number' if length == 1 else 'numbers'}, but found {len(values)}"
            )
        return values

    def field_of_view(self, antenna: str, array: PlanarArray) -> FieldOfView | None:
        extent_deg = self.get(f"{antenna}.FoV", 2, WHOLE_SPHERE_DEG)
        return None if extent_deg == WHOLE_SPHERE_DEG else FieldOfView(array, extent_deg)


def _subcarriers(script: MatlabScript, band: int, options: ReadOptions) -> tuple[float, ...]:
    if options.subcarriers:
        return parse_subcarriers(options.subcarriers, band)
    chosen = script.numbers("dv.comm.OFDM.selected_subcarriers")
    # A config written for DeepVerse's MATLAB generator counts from 1, and so may reach `band`.
    if not chosen or min(chosen) < 0 or max(chosen) > band:
        raise BeamsightError(
            f"{script.where}: dv.comm.OFDM.selected_subcarriers: expected some of 0 to {band - 1}"
        )
    return tuple(sorted(set(chosen)))


def _notes(comm: _CommSettings) -> tuple[str, ...]:
    notes = []
    if comm.get("ue_antenna.shape", 2, [1, 1]) != [1, 1]:
        notes.append("config.m gives the vehicle several antennas; CSI is that of the first.")
    if comm.get("activate_RX_filter", 1, [0]) != [0]:
        notes.append("config.m turns the receive filter on; CSI is computed without it.")
    return tuple(notes)
