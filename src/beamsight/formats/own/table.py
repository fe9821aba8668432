"""A user's own table and arrays as a `Recording`."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from beamsight.formats.beams import labelled_beams
from beamsight.formats.decoders import read_scene_file
from beamsight.formats.native import manifest as spec
from beamsight.formats.native.tables import real_columns, unknown_columns
from beamsight.formats.options import PowerUnit, TimeUnit, Units
from beamsight.formats.own.streams import Stream, seconds
from beamsight.formats.source import FolderSource
from beamsight.formats.units import in_db, refuse_doubtful_steps, refuse_linear_powers
from beamsight.geometry.arrays import CsiLayout
from beamsight.geometry.geodesy import MAX_RANGE_M, is_fix, local_from_geodetic, without_height
from beamsight.recording.blocks import contiguous_blocks
from beamsight.recording.frame import MAX_GAP_S, checked_scene
from beamsight.recording.lazy import LazyColumn
from beamsight.recording.recording import Recording
from beamsight.support.errors import BeamsightError, one_line

Measurements = Sequence[Any] | np.ndarray | pd.DataFrame | Stream | None
"""One for each row of the table, or a `Stream` with times of its own."""

FEWEST_DRIVES = 4
"""With fewer, stretches of time are held out in their place."""
_NUMBERS = [*spec.REAL_COLUMNS, "best_beam", "drive", "frame"]


def from_table(
    table: pd.DataFrame | Mapping[str, ArrayLike],
    *,
    origin_deg: tuple[float, float] | None = None,
    gnss: Measurements = None,
    power_db: Measurements = None,
    num_beams: int | None = None,
    csi: Measurements = None,
    csi_layout: CsiLayout | None = None,
    camera: Measurements = None,
    boxes: Measurements = None,
    lidar: Measurements = None,
    radar: Measurements = None,
    name: str = "the table",
    time_unit: TimeUnit | None = None,
    power_unit: PowerUnit | None = None,
    first_beam: int | None = None,
) -> Recording:
    """A recording from a row for each vehicle in each frame, in any order.

    The columns are those of the native format, and each is optional. `origin_deg` is the RSU's
    latitude and longitude. A scene sensor's measurements are arrays, paths of files, or None.
    The last three say where times are not in seconds, powers not in dB, or beams count from 0.
    """
    stated = {"time_unit": time_unit, "power_unit": power_unit, "first_beam": first_beam}
    rows = _Rows(table, name, Units.checked(stated, name))
    columns: dict[str, Any] = real_columns(rows.table)
    if origin_deg is not None:
        columns["origin_deg"] = np.tile(_floats(origin_deg, "origin_deg"), (len(rows.table), 1))
    if gnss is not None:
        columns["gnss_deg"] = rows.numbers(gnss, "gnss")
    columns |= _positions(columns, name)
    columns |= _beams(rows, power_db, num_beams)
    if csi is not None:
        if csi_layout is None:
            raise BeamsightError("csi: needs csi_layout, to know what its axes mean")
        places, matrices = rows.places(csi, "csi", of_links=True)
        csi_layout.check(stack := np.asarray(matrices), "csi", stacked=True)
        keys = np.where(places < 0, np.array(None), places)
        columns["csi"] = LazyColumn(keys, lambda place: stack[place].astype(np.complex64))
    scenes = {"camera": camera, "boxes": boxes, "lidar": lidar, "radar": radar}
    columns |= {n: rows.scene(given, n) for n, given in scenes.items() if given is not None}
    if not np.isin(np.nan_to_num(columns.get("blocked", 0)), (0, 1)).all():
        raise BeamsightError(f"{name}: blocked must be 0, 1 or empty")
    notes = unknown_columns(rows.table, [*_NUMBERS, "vehicle"])
    recording = Recording(name=name, notes=notes, csi_layout=csi_layout, **rows.keys, **columns)
    return recording.select(np.lexsort((recording.frame, recording.drive)))


class _Rows:
    def __init__(
        self, given: pd.DataFrame | Mapping[str, ArrayLike], name: str, units: Units
    ) -> None:
        self.name = name
        self.units = units
        try:
            table = pd.DataFrame(given).rename(columns=lambda each: str(each).strip().lower())
            # Dates and durations carry their unit with them.
            has_bare_times = "time_s" in table and table["time_s"].dtype.kind not in "mM"
            if "time_s" in table:
                table["time_s"] = seconds(table["time_s"], name, units.time_unit)
            known = table.columns.intersection(_NUMBERS)
            table[known] = table[known].apply(pd.to_numeric)
        except (TypeError, ValueError) as error:
            raise BeamsightError(f"{name}: {one_line(error)}") from error
        if table.empty:
            raise BeamsightError(f"{name}: has no rows")
        for first, second in (("latitude", "longitude"), ("east_m", "north_m")):
            if (first in table) != (second in table):
                has, lacks = (first, second) if first in table else (second, first)
                raise BeamsightError(f"{name}: has {has} but no {lacks}")
        self.table = table.reset_index(drop=True)
        self.keys = self._keys()
        if has_bare_times and units.time_unit is None:
            drive = self.keys["drive"] if "drive" in table else None
            refuse_doubtful_steps(table["time_s"].to_numpy(), drive, f"{name}: time_s")

    def _keys(self) -> dict[str, Any]:
        """Without numbers of their own, frames follow the time and drives end at long gaps."""
        table = self.table
        for column in table.columns.intersection(["drive", "frame", "time_s"]):
            values = table[column].to_numpy(float, na_value=np.nan)
            if not np.isfinite(values).all() or (column != "time_s" and (values % 1).any()):
                kind = "time" if column == "time_s" else "whole number"
                raise BeamsightError(f"{self.name}: {column} must be a {kind} in every row")
        vehicle = table.get("vehicle", pd.Series("vehicle", table.index)).to_numpy().astype(str)
        order = table.get("frame", table.get("time_s"))
        if order is None and len(set(vehicle)) > 1:
            raise BeamsightError(f"{self.name}: has several vehicles, so it needs time_s or frame")
        moment = np.unique(table.index if order is None else order, return_inverse=True)[1]
        drive: np.ndarray = np.ones(len(table), np.int64)
        if "drive" in table:
            drive = table["drive"].to_numpy(np.int64)
        elif "time_s" in table:
            times_s, place = np.unique(table["time_s"], return_inverse=True)
            drive = np.cumsum(np.diff(times_s, prepend=-np.inf) > MAX_GAP_S)[place]
        frame = table["frame"].to_numpy(np.int64) if "frame" in table else moment + 1
        keys: dict[str, Any] = {"drive": drive, "frame": frame, "vehicle": vehicle}
        if (twice := pd.DataFrame(keys).duplicated()).any():
            raise BeamsightError(
                f"{self.name}: row {twice.argmax() + 1}: repeats a vehicle's frame"
            )
        self._instant = np.unique(np.c_[drive, frame], axis=0, return_inverse=True)[1]
        if len(set(drive)) < FEWEST_DRIVES:
            keys["block"] = contiguous_blocks(self._instant)
        return keys

    def places(self, given: Any, sensor: str, *, of_links: bool) -> tuple[np.ndarray, Any]:
        """Each row's place among the measurements, or -1; and those."""
        if isinstance(given, Stream):
            if "time_s" not in self.table:
                raise BeamsightError(f"{self.name}: needs time_s, to match {sensor} by time")
            vehicle = self.keys["vehicle"] if of_links else None
            frame_s = self.table["time_s"].to_numpy()
            return given.match(frame_s, vehicle, sensor, self.units.time_unit), given.values
        if len(given) != len(self.table):
            raise BeamsightError(
                f"{sensor}: has {len(given)} measurements for {len(self.table)} rows; "
                "give one a row, or a Stream with their times"
            )
        first_rows = np.unique(self._instant, return_index=True)[1]
        return np.arange(len(given)) if of_links else first_rows[self._instant], given

    def numbers(self, given: Measurements, sensor: str) -> np.ndarray:
        places, values = self.places(given, sensor, of_links=True)
        if (numbers := _floats(values, sensor)).ndim != 2:
            raise BeamsightError(f"{sensor}: has shape {numbers.shape}, and needs two axes")
        return np.where(places[:, None] < 0, np.nan, numbers[places])

    def scene(self, given: Measurements, sensor: str) -> LazyColumn:
        places, values = self.places(given, sensor, of_links=False)
        items = values.to_list() if isinstance(values, pd.Series) else values
        folders: dict[Path, FolderSource] = {}

        def read(place: int) -> np.ndarray:
            if not isinstance(item := items[place], str | PathLike):
                return checked_scene(sensor, item)
            path = Path(item).resolve()
            source = folders.setdefault(path.parent, FolderSource(path.parent))
            return read_scene_file(source, sensor, path.name)

        keys = [None if n < 0 or pd.isna(items[n]) is True else n for n in places.tolist()]
        # A wrong shape or path is refused now, and does not pass for damage in every frame.
        if (first := next((key for key in keys if key is not None), None)) is None:
            raise BeamsightError(f"{sensor}: has no measurement")
        read(first)
        return LazyColumn(np.array(keys, object), read)


def _floats(values: Any, what: str) -> np.ndarray:
    try:
        numbers = np.array(values, float)
    except (TypeError, ValueError) as error:
        raise BeamsightError(f"{what}: {one_line(error)}") from error
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _positions(columns: dict[str, Any], name: str) -> dict[str, Any]:
    """Where there are no position labels, the fixes stand in for them."""
    if (fix_deg := columns.get("gnss_deg")) is None:
        return {}
    origin_deg = columns.get("origin_deg")
    if origin_deg is None or origin_deg.shape[1:] != (2,) or not is_fix(origin_deg).all():
        raise BeamsightError(f"{name}: GNSS needs origin_deg, the RSU's latitude and longitude")
    if fix_deg.shape[1] != 2 or not is_fix(fix_deg).any():
        raise BeamsightError(f"{name}: GNSS must be latitude and then longitude, in degrees")
    fix_deg = np.where(is_fix(fix_deg)[:, None], fix_deg, np.nan)
    fix_m = local_from_geodetic(fix_deg, origin_deg)
    if (range_m := np.nanmedian(np.hypot(*fix_m.T))) > MAX_RANGE_M:
        raise BeamsightError(
            f"{name}: the fixes lie {range_m / 1e3:,.0f} km from origin_deg; "
            "both must be latitude and then longitude"
        )
    if "position_m" in columns:
        return {"gnss_deg": fix_deg}
    return {"gnss_deg": fix_deg, "position_m": without_height(fix_m), "position_reference": "gnss"}


def _beams(rows: _Rows, given: Measurements, num_beams: int | None) -> dict[str, Any]:
    if given is None and "best_beam" not in rows.table:
        return {}
    power_db = None if given is None else rows.numbers(given, "power_db")
    if power_db is not None:
        if rows.units.power_unit is None:
            refuse_linear_powers(power_db, "power_db")
        power_db = in_db(power_db, rows.units.power_unit or "db")
        num_beams = power_db.shape[1]
    if num_beams is None:
        raise BeamsightError(f"{rows.name}: best_beam without power_db needs num_beams")
    label = rows.table.reindex(columns=["best_beam"])["best_beam"].to_numpy(float, na_value=np.nan)
    best_beam = labelled_beams(label, power_db, num_beams, rows.name, rows.units.first_beam)
    return {"power_db": power_db, "best_beam": best_beam, "num_beams": num_beams}
