"""DeepSense's index CSVs, in all their layouts, as one table with a row a frame."""

import posixpath
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from beamsight.formats.deepsense import columns
from beamsight.formats.deepsense.windows import in_blocks
from beamsight.formats.source import Source, widened
from beamsight.formats.tables import numbers_in, parse_table, whole_numbers_in
from beamsight.recording.problem import Problem
from beamsight.support.errors import BeamsightError

SENSOR_FOLDERS = r"unit\d+(/[^/]+)?|resources(/[^/]+){0,2}"

_TASK_FILE = re.compile(r"(.+)_(train|val|test)\.csv", re.IGNORECASE)
_TASK_PARTS = {"train": "train", "val": "validation", "test": "test"}
_HORIZON_FOLDER = re.compile(r"future[-_ ]?(\d{1,9})", re.IGNORECASE)
_NAMED_COLUMNS = 6


@dataclass(frozen=True)
class Index:
    source: Source
    """One that reaches the files, which may lie beside the index's folder."""
    name: str
    folder: str
    """Where the paths in it start."""
    table: pd.DataFrame
    """`frame` and `drive`; perhaps `block` and `part`; and the other roles of `columns`."""
    is_numbered: bool
    """If not, frames are taken in the order of the rows."""
    first_beam: int | None
    codebook_size: int | None
    """Both by the name of the beam label's column, where that tells."""
    notes: tuple[str, ...]
    problems: tuple[Problem, ...]


def read_index(source: Source, candidates: list[str]) -> Index:
    names, notes = _choose(source, candidates)
    # The blockage task keeps each horizon's CSVs in a folder of its own, beside the sensors'.
    in_subfolder = _horizon(posixpath.join(source.path.resolve().name, names[0])) is not None
    if in_subfolder and not _has_sensors(source, posixpath.dirname(names[0])):
        source, names = widened(source, names)
        folder = posixpath.dirname(posixpath.dirname(names[0]))
    else:
        folder = posixpath.dirname(names[0])
    source.expect_sensor_folders(SENSOR_FOLDERS)
    where = source.describe(names[0])
    written, parts = zip(*(source.decode(name, _decode) for name in names), strict=True)
    rows = pd.concat(parts, ignore_index=True)
    if len(names) > 1:
        rows["part"] = np.repeat([_task_part(name) for name in names], list(map(len, parts)))
        notes.append(f"Read together: {', '.join(map(posixpath.basename, names))}.")
    _locate_files(source, folder, rows)
    if "drive" in rows and not any("#" in role for role in rows.columns):
        table = _in_drives(rows, where)
    else:
        table, note = in_blocks(rows, where)
        notes.append(note)
    roles = columns.roles_of(written[0].columns)
    labels, files = columns.unread_columns(written[0], roles)
    if files:
        notes.append(f"Columns of files that are not read: {', '.join(files)}.")
    problem = Problem("column that is not read", "labels", len(table), ", ".join(labels))
    beam_column = next((name for name, role in roles.items() if role in ("beam", "beam#1")), "")
    base, size = columns.split_number(beam_column)
    return Index(
        source=source,
        name=names[0],
        folder=folder,
        table=table,
        is_numbered="frame" in rows,
        first_beam=columns.FIRST_BEAMS.get(base, 1),
        codebook_size=None if size == 1 else size,
        notes=tuple(notes),
        problems=(problem,) * bool(labels),
    )


def _task_part(name: str) -> str:
    match = _TASK_FILE.fullmatch(name)
    return _TASK_PARTS[match[2].lower()] if match else ""


def _horizon(name: str) -> int | None:
    match = _HORIZON_FOLDER.fullmatch(posixpath.basename(posixpath.dirname(name)))
    return int(match[1]) if match else None


def _has_sensors(source: Source, folder: str) -> bool:
    return any(re.fullmatch(SENSOR_FOLDERS, leaf.lower()) for leaf in source.listing(folder))


def _choose(source: Source, candidates: list[str]) -> tuple[list[str], list[str]]:
    """One recording's CSVs, and notes. A task's parts interleave in time, so none comes alone."""
    headings = {name: list(source.decode(name, _heading).columns) for name in candidates}
    usable = [
        name
        for name, heading in headings.items()
        if any(map(columns.holds_files, columns.roles_of(heading).values()))
    ]
    if not usable:
        raise BeamsightError(f"{source.describe(candidates[0])}: {_fault(headings[candidates[0]])}")
    # A task download also holds an unlabelled challenge set, which is read only when named.
    labelled = [name for name in usable if not name.lower().endswith("_challenge.csv")] or usable
    notes = []
    horizons = {posixpath.dirname(name): _horizon(name) or 0 for name in labelled}
    if (
        len(horizons) > 1
        and all(horizons.values())
        and len({*map(posixpath.dirname, horizons)}) == 1
    ):
        longest = max(horizons, key=horizons.__getitem__)
        labelled = [name for name in labelled if posixpath.dirname(name) == longest]
        others = " or ".join(source.describe(folder) for folder in horizons if folder != longest)
        notes.append(
            f"Of the task's horizons, {posixpath.basename(longest)} is read, whose labels cover "
            f"the shorter ones too. For their own windows, name {others}."
        )
    recordings = {_TASK_FILE.sub(r"\1", name) for name in labelled}
    if len(recordings) > 1:
        raise BeamsightError(
            f"{source.describe()}: holds several recordings; name one of {', '.join(labelled)}"
        )
    if not _task_part(labelled[0]):
        return labelled, notes
    folder = posixpath.dirname(labelled[0])
    beside = [posixpath.join(folder, leaf) for leaf in sorted(source.listing(folder))]
    parts = [name for name in beside if _TASK_FILE.sub(r"\1", name) in recordings]
    return list(filter(source.has, parts)), notes


def _fault(heading: list[str]) -> str:
    if units := [name for name in heading if name.startswith("unit")]:
        named = ", ".join(units[:_NAMED_COLUMNS])
        return f"this layout of DeepSense is unsupported: none of its sensors is read ({named})"
    return (
        "not a DeepSense index: it has no column such as unit1_pwr_60ghz or unit2_loc, or is not "
        "saved as UTF-8; a log of your own is read by beamsight.from_table"
    )


def _heading(content: bytes) -> pd.DataFrame:
    return _parse(content, rows=0)


def _parse(content: bytes, rows: int | None = None) -> pd.DataFrame:
    # Free text in the GNSS telemetry columns is never used, so its encoding does not matter.
    return parse_table(content.decode("utf-8-sig", "replace"), columns.is_of_deepsense, rows)


def _decode(content: bytes) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The table as it is written, and its columns that are read, under their roles."""
    written = _parse(content)
    roles = columns.roles_of(written.columns)
    rows = written[list(roles)].rename(columns=roles).dropna(how="all")
    if rows.empty:
        raise ValueError("has no rows")
    panels = {role.partition("#")[0] for role in rows.columns}.intersection(columns.PANELS)
    if panels and len(panels) < len(columns.PANELS):
        raise ValueError(
            f"this layout of DeepSense is unsupported: it has {len(panels)} of the columns "
            "unit1_pwr1 to unit1_pwr4, as where a base station has several arrays (scenario 41)"
        )
    for name, column in roles.items():
        role = column.partition("#")[0]
        if role in ("frame", "drive"):
            rows[column] = whole_numbers_in(rows, column)
        elif role in ("beam", "later blockage"):  # A label may be left empty.
            rows[column] = numbers_in(written, name)
        elif role in ("height", "blockage") and not columns.names_files(rows[column]):
            rows[f"{role} value{column.removeprefix(role)}"] = numbers_in(written, name)
            del rows[column]
    return written, rows


def _locate_files(source: Source, folder: str, rows: pd.DataFrame) -> None:
    names = list(filter(columns.holds_files, rows.columns))
    cells = pd.Series(rows[names].to_numpy().ravel()).dropna().unique()
    located = {cell: source.locate(folder, cell) for cell in cells}
    for name in names:
        rows[name] = rows[name].map(located)


def _in_drives(rows: pd.DataFrame, where: str) -> pd.DataFrame:
    if "frame" not in rows:
        rows = rows.assign(frame=np.arange(1, len(rows) + 1))
    twice = rows.duplicated(["drive", "frame"])
    if twice.any():
        raise BeamsightError(f"{where}: index {rows['frame'][twice].iloc[0]:.0f} appears twice")
    return rows.sort_values(["frame", "drive"], ignore_index=True)
