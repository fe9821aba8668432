"""DeepSense's index CSVs, in all their layouts, as one table with a row a frame."""

import posixpath
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from beamsight.formats.source import Source
from beamsight.formats.tables import numbers_in, parse_table, whole_numbers_in
from beamsight.recording.blocks import contiguous_blocks
from beamsight.support.errors import BeamsightError

FILE_COLUMNS = {
    "unit1_pwr_60ghz": "sweep",
    "unit1_pwr": "sweep",
    "unit1_loc": "origin",
    "unit2_loc": "gnss",
    "unit2_loc_cal": "corrected track",
    "unit1_blockage": "blockage",
    "unit1_rgb": "camera",
    "unit1_bbox": "boxes",
    "unit1_lidar": "lidar",
    "unit1_radar": "radar",
}
VALUE_COLUMNS = {
    "index": "frame",
    "seq_index": "drive",
    "unit1_beam": "beam",
    "unit1_beam_index": "beam",
    "beam_index": "beam",
    "blockage_final": "later blockage",
    "time_stamp": "time",
    "time_stamp[utc]": "time",
}

_TASK_FILE = re.compile(r"(.+)_(train|val|test)\.csv", re.IGNORECASE)
_TASK_PARTS = {"train": "train", "val": "validation", "test": "test"}


@dataclass(frozen=True)
class Index:
    name: str
    table: pd.DataFrame
    """`frame` and `drive`; perhaps `block` and `part`; and the roles named in the tables above."""
    notes: tuple[str, ...]
    is_numbered: bool
    """If not, frames are taken in the order of the rows."""


def read_index(source: Source, candidates: list[str]) -> Index:
    names = _choose(source, candidates)
    parts = [_read_csv(source, name) for name in names]
    notes = []
    if len(names) > 1:
        parts = [
            part.assign(part=_task_part(name)) for part, name in zip(parts, names, strict=True)
        ]
        notes.append(f"Read together: {', '.join(map(posixpath.basename, names))}.")
    rows = pd.concat(parts, ignore_index=True)
    where = source.describe(names[0])
    if "drive" in rows and not _window_length(rows):
        table = _in_drives(rows, where)
    else:
        table = _in_blocks(rows, where)
        notes.append(
            "No drive numbers: each row of the index is a drive of its own, with no history "
            f"before it, and {table['block'].nunique()} contiguous blocks are held out whole."
        )
    return Index(names[0], table, tuple(notes), "frame" in rows)


def _task_part(name: str) -> str | None:
    match = _TASK_FILE.fullmatch(name)
    return _TASK_PARTS[match[2].lower()] if match else None


def _choose(source: Source, candidates: list[str]) -> list[str]:
    """One recording's CSVs. A task's parts interleave in time, so one never comes alone."""
    usable = [name for name in candidates if _is_index(source, name)]
    if not usable:
        raise BeamsightError(
            f"{source.describe(candidates[0])}: not a DeepSense index: it has no column such as "
            "unit1_pwr_60ghz or unit2_loc, or is not saved as UTF-8"
        )
    # A task download also holds an unlabelled challenge set, which is read only when named.
    labelled = [name for name in usable if not name.lower().endswith("_challenge.csv")] or usable
    recordings = {_TASK_FILE.sub(r"\1", name) for name in labelled}
    if len(recordings) > 1:
        raise BeamsightError(
            f"{source.describe()}: holds several recordings; name one of {', '.join(labelled)}"
        )
    if not _task_part(labelled[0]):
        return labelled
    folder = posixpath.dirname(labelled[0])
    beside = [posixpath.join(folder, leaf) for leaf in sorted(source.listing(folder))]
    return [
        name for name in beside if _TASK_FILE.sub(r"\1", name) in recordings and source.has(name)
    ]


def _is_index(source: Source, name: str) -> bool:
    header = source.decode(name, lambda content: _parse(content, rows=0))
    return any(_role(column).split("#")[0] in FILE_COLUMNS.values() for column in header.columns)


def _parse(content: bytes, rows: int | None = None) -> pd.DataFrame:
    # Free text in the GNSS telemetry columns is never used, so its encoding does not matter.
    return parse_table(content.decode("utf-8-sig", "replace"), lambda name: bool(_role(name)), rows)


def _role(column: str) -> str:
    """ "gnss" for unit2_loc, "gnss#2" for its second frame in a window, "" for an unused column."""
    base, step = re.fullmatch(r"(.*?)(?:_(\d+))?", column, re.DOTALL).groups()  # type: ignore[union-attr]
    role = (FILE_COLUMNS | VALUE_COLUMNS).get(base, "")
    return f"{role}#{step}" if role and step else role


def _read_csv(source: Source, name: str) -> pd.DataFrame:
    rows, folder = source.decode(name, _with_numbers), posixpath.dirname(name)
    for column in rows.columns:
        if column.split("#")[0] in FILE_COLUMNS.values():
            written = rows[column].dropna().unique()
            rows[column] = rows[column].map({cell: source.locate(folder, cell) for cell in written})
    return rows


def _with_numbers(content: bytes) -> pd.DataFrame:
    rows = _parse(content).rename(columns=_role)
    rows = rows.loc[:, (rows.columns != "") & ~rows.columns.duplicated()].dropna(how="all")
    if rows.empty:
        raise ValueError("has no rows")
    for column in rows.columns:
        role = column.split("#")[0]
        if role in ("frame", "drive"):
            rows[column] = whole_numbers_in(rows, column)
        elif role in ("beam", "later blockage"):  # A label may be left empty.
            rows[column] = numbers_in(rows, column)
    return rows


def _window_length(rows: pd.DataFrame) -> int:
    return max((int(column.split("#")[1]) for column in rows.columns if "#" in column), default=0)


def _in_drives(rows: pd.DataFrame, where: str) -> pd.DataFrame:
    if "frame" not in rows:
        rows = rows.assign(frame=np.arange(1, len(rows) + 1))
    twice = rows.duplicated(["drive", "frame"])
    if twice.any():
        raise BeamsightError(f"{where}: index {rows['frame'][twice].iloc[0]:.0f} appears twice")
    return rows.sort_values(["frame", "drive"], ignore_index=True)


def _in_blocks(rows: pd.DataFrame, where: str) -> pd.DataFrame:
    """Each row is a drive: one frame, or the frames of its window."""
    length = _window_length(rows)
    if length > 1 and "beam#1" in rows:
        raise BeamsightError(
            f"{where}: its labels are beams some frames ahead; use the scenario's full download"
        )
    site, file_number = _place_in_time(rows)
    if "part" in rows or "frame" not in rows:
        # Each part of a task counts its rows from 1, so only the files' numbers are unique.
        unique = not pd.Series(file_number).duplicated().any()
        rows = rows.assign(frame=file_number if unique else np.arange(1, len(rows) + 1))
    if rows["frame"].duplicated().any():
        twice = rows["frame"][rows["frame"].duplicated()].iloc[0]
        raise BeamsightError(f"{where}: index {twice:.0f} appears twice")
    rank = np.argsort(np.lexsort((file_number, site)))
    rows = rows.assign(drive=rows["frame"], block=contiguous_blocks(rank))
    if length <= 1:
        rows = rows.rename(columns=lambda column: column.removesuffix("#1"))
        return rows.sort_values("frame", ignore_index=True)
    return _unroll(rows, length)


def _place_in_time(rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Rows may be shuffled, but a site's files are numbered in the order of recording."""
    files = [column for column in rows.columns if column.split("#")[0] in FILE_COLUMNS.values()]
    names = rows[min(files, key=lambda column: (column.startswith("origin"), column))]
    names = names.fillna("").astype(str)
    numbers = names.str.extract(r"_(\d{1,15})(?:_\d\d_\d\d_\d\d)?\.\w+$")[0].astype(float)
    site = pd.factorize(names.map(posixpath.dirname), sort=True)[0]
    return site, np.arange(len(rows)) if numbers.isna().any() else numbers.to_numpy()


def _unroll(rows: pd.DataFrame, length: int) -> pd.DataFrame:
    """A frame for each step of each window. Columns without a step label the last frame."""
    if "later blockage" in rows:
        length += 1  # That label is about what follows the window's last sweep.
    everywhere = [column for column in ("drive", "block", "part", "origin") if column in rows]
    frames = []
    for step in range(1, length + 1):
        own = [column for column in rows.columns if column.endswith(f"#{step}")]
        shared = (
            [column for column in rows.columns if "#" not in column]
            if step == length
            else everywhere
        )
        frame = rows[shared + own].rename(columns=lambda column: column.split("#")[0])
        frames.append(frame.loc[:, ~frame.columns.duplicated(keep="last")].assign(frame=step))
    return pd.concat(frames).sort_values(["drive", "frame"], ignore_index=True)
