"""A native folder or zip as a `Recording`, and what it knows beyond one."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from beamsight.formats.beams import labelled_beams
from beamsight.formats.decoders import decode_npy, present_files, scene_column
from beamsight.formats.native import manifest as spec
from beamsight.formats.native.sweeps import sweeps_of_rows
from beamsight.formats.native.tables import (
    KNOWN_COLUMNS,
    decode_table,
    is_falling,
    real_columns,
    unknown_columns,
)
from beamsight.formats.options import ReadOptions, Units
from beamsight.formats.source import Source, open_source, resolve
from beamsight.formats.units import in_db, in_seconds, refuse_doubtful_steps
from beamsight.geometry.arrays import CsiLayout
from beamsight.recording.frame import SCENE_SENSORS
from beamsight.recording.lazy import LazyColumn
from beamsight.recording.problem import Problem
from beamsight.recording.recording import SIMULATED_NOTE, Recording
from beamsight.support.errors import BeamsightError
from beamsight.support.limits import BEAMS, TooLargeError

if TYPE_CHECKING:
    from beamsight.recording.survey import Survey

_LABEL_COLUMNS = [name for names in spec.LABEL_COLUMNS.values() for name in names]


@dataclass(frozen=True)
class Context:
    """What a native recording knows beyond its `Recording`. Only `site` may serve as an input."""

    simulated: bool
    site: Survey | None
    night: dict[int, bool]
    """For each drive of which it is known."""
    traffic: pd.DataFrame | None
    """Every road user in every frame, connected or not."""


def read(source: Source, indexes: list[str], options: ReadOptions) -> Recording:
    if chosen := options.model_dump(exclude_defaults=True):
        raise BeamsightError(
            f"{source.describe()}: {next(iter(chosen))} applies to data that stores rays, "
            "which a native recording does not"
        )
    source.expect_sensor_folders(f"inputs/[^/]+/({'|'.join(spec.FILE_SENSORS)})")
    folder = _Folder(source, indexes)
    manifest = folder.manifest
    parts = [folder.part(name) for name in manifest.parts]
    table = pd.concat([part.rows for part in parts], ignore_index=True)
    if (twice := table.duplicated(spec.KEY_COLUMNS)).any():
        drive, frame, _ = table[spec.KEY_COLUMNS][twice].iloc[0]
        raise BeamsightError(f"{source.describe()}: drive {drive}, frame {frame} is in two parts")
    columns = {
        **real_columns(table),
        **folder.beams(parts, table, options),
        **folder.measurements(table),
    }
    if "time_s" in columns:
        where = f"{source.describe()}: time_s"
        columns["time_s"] = in_seconds(columns["time_s"], options.time_unit, where)
        if not (options.time_unit or manifest.time_unit):
            refuse_doubtful_steps(columns["time_s"], table["drive"].to_numpy(), where)
    if "block" in table:
        if table["block"].isna().any():
            raise BeamsightError(f"{source.describe()}: only some of its parts have a block column")
        columns["block"] = table["block"].to_numpy(np.int64)
    if "published_split" in table:
        columns["published_split"] = table["published_split"].fillna("").to_numpy(str)
    notes = (SIMULATED_NOTE,) * manifest.simulated + manifest.notes
    notes += unknown_columns(table, KNOWN_COLUMNS)
    recording = Recording(
        name=source.describe(),
        path=source.path,
        linked_folders=tuple(source.followed.values()),
        frame=table["frame"].to_numpy(np.int64),
        drive=table["drive"].to_numpy(np.int64),
        vehicle=table["vehicle"].to_numpy(str),
        target_given=manifest.target_given,
        position_reference=manifest.position_reference,
        problems=(*manifest.problems, *folder.problems),
        notes=notes,
        site=manifest.site,
        **columns,
    )
    if is_falling(table).any():
        return recording.select(np.lexsort((recording.frame, recording.drive)))
    return recording


def read_context(path: str | PathLike[str]) -> Context:
    """The site's facts and the further truth of DATA. Any other format has none."""
    from beamsight.recording.survey import Survey  # Its imports are slow, and `read` needs none.

    source = open_source(Path(path))
    if not (indexes := source.find(spec.MANIFEST)):
        return Context(simulated=False, site=None, night={}, traffic=None)
    folder = _Folder(source, indexes)
    night = {
        int(drive): bool(flag)
        for labels in folder.tables(spec.LABELS)
        if "night" in labels
        for drive, flag in labels[["drive", "night"]].dropna().drop_duplicates().to_numpy()
    }
    site, traffic = folder.manifest.site, list(folder.tables(spec.TRAFFIC))
    return Context(
        simulated=folder.manifest.simulated,
        site=None if site is None else Survey.checked(site, f"{source.describe(indexes[0])}: site"),
        night=night,
        traffic=pd.concat(traffic, ignore_index=True) if traffic else None,
    )


class _Part(NamedTuple):
    rows: pd.DataFrame
    power_db: np.ndarray | None
    """(row, beam)"""


class _Folder:
    """A manifest's files, and the problems met while reading them."""

    def __init__(self, source: Source, indexes: list[str]) -> None:
        self.source = source
        self.manifest = spec.read_manifest(source, indexes)
        self.index = indexes[0]
        self.problems: list[Problem] = []

    def name(self, template: str, part: str) -> str:
        return resolve(posixpath.dirname(self.index), template.format(part=part))

    def tables(self, template: str) -> Iterator[pd.DataFrame]:
        for part in self.manifest.parts:
            if self.source.has(name := self.name(template, part)):
                yield self.source.decode(name, decode_table)

    def part(self, part: str) -> _Part:
        """A part's inputs, with its labels where it has them."""
        name, labels_name = self.name(spec.ROWS, part), self.name(spec.LABELS, part)
        where = self.source.describe(name)
        rows = self.source.decode(name, decode_table)
        rows = rows.drop(columns=_LABEL_COLUMNS, errors="ignore")
        if rows.empty:
            raise BeamsightError(f"{where}: has no rows")
        for sensor in rows.columns.intersection(list(spec.FILE_SENSORS)):
            locate = partial(self.source.locate, posixpath.dirname(name))
            rows[sensor] = rows[sensor].map({c: locate(c) for c in rows[sensor].dropna().unique()})
        has_labels = self.source.has(labels_name)
        labels = self.source.decode(labels_name, decode_table) if has_labels else None
        if (power_db := self._sweeps(self.name(spec.SWEEPS, part), rows)) is not None:
            if "best_beam" not in rows:
                rows["best_beam"] = np.nan
            power_db = sweeps_of_rows(rows, power_db, labels, where)
        if labels is None:
            return _Part(rows, power_db)
        matched = labels.merge(
            rows[spec.KEY_COLUMNS], how="left", on=spec.KEY_COLUMNS, indicator=True
        )
        if stray := int((matched["_merge"] == "left_only").sum()):
            where = self.source.describe(labels_name)
            self.problems.append(Problem("label that matches no row", "truth", stray, where))
        wanted = labels[spec.KEY_COLUMNS + [name for name in _LABEL_COLUMNS if name in labels]]
        return _Part(rows.merge(wanted, on=spec.KEY_COLUMNS, how="left"), power_db)

    def _sweeps(self, name: str, rows: pd.DataFrame) -> np.ndarray | None:
        """As they are stored."""
        if not self.source.has(name):
            others = (self.name(spec.SWEEPS, part) for part in self.manifest.parts)
            if spec.SWEEP_ID in rows or ("best_beam" in rows and any(map(self.source.has, others))):
                self.problems.append(Problem("missing file", "sweep", len(rows), name))
            return None
        shape = (None, self.manifest.num_beams)
        try:
            return self.source.decode(name, lambda content: _parse_array(content, shape, "f"))
        except TooLargeError:
            raise
        except BeamsightError as error:
            self.problems.append(Problem("damaged file", "sweep", len(rows), str(error)))
            return None

    def beams(self, parts: list[_Part], table: pd.DataFrame, units: Units) -> dict[str, Any]:
        num_beams = self.manifest.num_beams
        if "best_beam" not in table:
            return {"num_beams": num_beams}
        where = f"{self.source.describe(self.index)}, with num_beams {num_beams}"
        BEAMS.check(num_beams, where)
        power_db = None
        if any(part.power_db is not None for part in parts):
            power_db = np.concatenate(
                [
                    np.full((len(rows), num_beams), np.nan) if own is None else own
                    for rows, own in parts
                ]
            )
            if units.power_unit == "linear":
                power_db = in_db(power_db, "linear")
        label = table["best_beam"].to_numpy(float)
        best_beam = labelled_beams(label, power_db, num_beams, where, units.first_beam)
        return {"num_beams": num_beams, "best_beam": best_beam, "power_db": power_db}

    def measurements(self, table: pd.DataFrame) -> dict[str, Any]:
        columns: dict[str, Any] = {"csi_layout": self.manifest.csi_layout}
        for sensor in table.columns.intersection(list(spec.FILE_SENSORS)):
            names = [cell if isinstance(cell, str) else None for cell in table[sensor]]
            if sensor in SCENE_SENSORS:
                columns[sensor], missing = scene_column(self.source, sensor, names)
            else:
                columns[sensor], missing = self._csi(names, self.manifest.csi_layout)
            self.problems += missing
        return columns

    def _csi(
        self, names: list[str | None], layout: CsiLayout | None
    ) -> tuple[LazyColumn | None, list[Problem]]:
        keys, missing = present_files(self.source, "csi", names)
        if not any(keys):
            return None, []
        if layout is None:
            raise BeamsightError(f"{self.source.describe(self.index)}: has CSI but no csi_layout")

        def read_csi(name: str) -> np.ndarray:
            return self.source.decode(
                name, lambda content: _parse_array(content, layout.shape, "c")
            )

        return LazyColumn(np.array(keys, dtype=object), read_csi), missing


def _parse_array(content: bytes, shape: tuple[int | None, int], kind: str) -> np.ndarray:
    """None in `shape` stands for any number of rows."""
    array = decode_npy(content)
    expected = (shape[0] or len(array), shape[1])
    if array.shape != expected or array.dtype.kind != kind:
        numbers = "complex" if kind == "c" else "floating-point"
        raise ValueError(f"holds {array.dtype} of shape {array.shape}, not {numbers} of {expected}")
    return array
