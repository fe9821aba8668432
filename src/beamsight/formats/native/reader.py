"""A native folder or zip as a `Recording`, and what it knows beyond one."""

import posixpath
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from beamsight.formats.beams import labelled_beams
from beamsight.formats.decoders import decode_npy, present_files, scene_column
from beamsight.formats.native import manifest as spec
from beamsight.formats.options import ReadOptions
from beamsight.formats.source import Source, open_source, resolve
from beamsight.formats.tables import numbers_in, parse_table, whole_numbers_in
from beamsight.geometry.arrays import CsiLayout
from beamsight.recording.frame import SCENE_SENSORS
from beamsight.recording.lazy import LazyColumn
from beamsight.recording.problem import Problem
from beamsight.recording.recording import SIMULATED_NOTE, Recording
from beamsight.support.errors import BeamsightError
from beamsight.support.limits import BEAMS, TooLargeError
from beamsight.support.text import from_cell

if TYPE_CHECKING:
    from beamsight.recording.survey import Survey

_WHOLE_COLUMNS = ["drive", "frame", "block"]
_LABEL_COLUMNS = [name for names in spec.LABEL_COLUMNS.values() for name in names]
_REAL_COLUMNS = [
    *spec.REAL_COLUMNS,
    *("best_beam", "night", "heading_deg", "speed_mps", "length_m", "width_m", "height_m"),
]
_KNOWN_COLUMNS = {*_WHOLE_COLUMNS, *_REAL_COLUMNS, *spec.FILE_SENSORS, "vehicle", "published_split"}


@dataclass(frozen=True)
class Context:
    """What a native recording knows beyond its `Recording`. Only `site` may serve as an input."""

    simulated: bool
    site: "Survey | None"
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
    folder = _Folder(source, indexes)
    manifest = folder.manifest
    parts = {part: folder.rows(part) for part in manifest.parts}
    table = pd.concat(parts.values(), ignore_index=True)
    columns = {
        **real_columns(table),
        **folder.beams(parts, table),
        **folder.measurements(table),
    }
    if "block" in table:
        if table["block"].isna().any():
            raise BeamsightError(f"{source.describe()}: only some of its parts have a block column")
        columns["block"] = table["block"].to_numpy(np.int64)
    if "published_split" in table:
        columns["published_split"] = table["published_split"].fillna("").to_numpy(str)
    notes = (SIMULATED_NOTE,) * manifest.simulated + manifest.notes
    notes += unknown_columns(table, _KNOWN_COLUMNS)
    return Recording(
        name=source.describe(),
        path=source.path,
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
                yield self.source.decode(name, _parse_table)

    def rows(self, part: str) -> pd.DataFrame:
        """A part's inputs, with its labels where it has them."""
        name, labels_name = self.name(spec.ROWS, part), self.name(spec.LABELS, part)
        rows = self.source.decode(name, _parse_table)
        rows = rows.drop(columns=_LABEL_COLUMNS, errors="ignore")
        if rows.empty:
            raise BeamsightError(f"{self.source.describe(name)}: has no rows")
        if (back := rows["frame"] < rows.groupby("drive")["frame"].cummax()).any():
            if self.source.has(self.name(spec.SWEEPS, part)):
                raise BeamsightError(
                    f"{self.source.describe(name)}: row {rows.index[back][0] + 1}: a drive's "
                    "frames must be in time order, since sweeps are matched to rows by their order"
                )
            rows = rows.sort_values(["drive", "frame"], kind="stable")
        for sensor in rows.columns.intersection(list(spec.FILE_SENSORS)):
            locate = partial(self.source.locate, posixpath.dirname(name))
            rows[sensor] = rows[sensor].map({c: locate(c) for c in rows[sensor].dropna().unique()})
        if not self.source.has(labels_name):
            return rows
        labels = self.source.decode(labels_name, _parse_table)
        matched = labels.merge(
            rows[spec.KEY_COLUMNS], how="left", on=spec.KEY_COLUMNS, indicator=True
        )
        if stray := int((matched["_merge"] == "left_only").sum()):
            where = self.source.describe(labels_name)
            self.problems.append(Problem("label that matches no row", "truth", stray, where))
        wanted = [column for column in _LABEL_COLUMNS if column in labels]
        return rows.merge(labels[spec.KEY_COLUMNS + wanted], on=spec.KEY_COLUMNS, how="left")

    def beams(self, parts: dict[str, pd.DataFrame], table: pd.DataFrame) -> dict[str, Any]:
        num_beams = self.manifest.num_beams
        if "best_beam" not in table:
            return {"num_beams": num_beams}
        where = f"{self.source.describe(self.index)}, with num_beams {num_beams}"
        BEAMS.check(num_beams, where)
        names, power_db = {part: self.name(spec.SWEEPS, part) for part in parts}, None
        if any(map(self.source.has, names.values())):
            power_db = np.concatenate([self._sweeps(names[p], rows) for p, rows in parts.items()])
        best_beam = labelled_beams(table["best_beam"].to_numpy(float), power_db, num_beams, where)
        return {"num_beams": num_beams, "best_beam": best_beam, "power_db": power_db}

    def _sweeps(self, name: str, rows: pd.DataFrame) -> np.ndarray:
        shape = (len(rows), self.manifest.num_beams)
        try:
            return self.source.decode(name, lambda content: _parse_array(content, shape, "f"))
        except TooLargeError:
            raise
        except BeamsightError as error:
            kind = "damaged file" if self.source.has(name) else "missing file"
            if "best_beam" in rows:  # Otherwise the part never had sweeps.
                self.problems.append(Problem(kind, "sweep", len(rows), str(error)))
            return np.full(shape, np.nan)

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


def _parse_table(content: bytes) -> pd.DataFrame:
    table = parse_table(content.decode("utf-8-sig"), _KNOWN_COLUMNS.__contains__)
    if absent := [column for column in spec.KEY_COLUMNS if column not in table]:
        raise ValueError(f"has no column {absent[0]}")
    for column in table.columns.intersection(_WHOLE_COLUMNS):
        table[column] = whole_numbers_in(table, column)
    for column in table.columns.intersection(_REAL_COLUMNS):
        table[column] = numbers_in(table, column).replace([np.inf, -np.inf], np.nan)
    table["vehicle"] = table["vehicle"].fillna("").str.strip(" ").map(from_cell)
    if (twice := table.duplicated(spec.KEY_COLUMNS)).any():
        raise ValueError(f"row {table.index[twice][0] + 1}: repeats a drive, frame and vehicle")
    return table


def _parse_array(content: bytes, shape: tuple[int, int], kind: str) -> np.ndarray:
    array = decode_npy(content)
    if array.shape != shape or array.dtype.kind != kind:
        numbers = "complex" if kind == "c" else "floating-point"
        raise ValueError(f"holds {array.dtype} of shape {array.shape}, not {numbers} of {shape}")
    return array


def unknown_columns(table: pd.DataFrame, known: Collection[str]) -> tuple[str, ...]:
    """A note that lists them, if there are any."""
    unknown = [column for column in table.columns if column not in known]
    return (f"Columns that were not understood: {', '.join(unknown)}.",) * bool(unknown)


def real_columns(table: pd.DataFrame) -> dict[str, np.ndarray]:
    """Those of `Recording`'s columns of real numbers that the table has."""
    columns = {}
    for field, names in (spec.INPUT_COLUMNS | spec.LABEL_COLUMNS).items():
        if names[0] in table:
            values = table.reindex(columns=names).to_numpy(float, copy=True, na_value=np.nan)
            columns[field] = values if len(names) > 1 else values[:, 0]
    return columns
