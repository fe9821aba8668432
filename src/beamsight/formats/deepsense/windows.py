"""Task downloads, whose rows are single frames or short windows, and have no drive numbers."""

import posixpath

import numpy as np
import pandas as pd

from beamsight.formats.deepsense.columns import holds_files
from beamsight.recording.blocks import NUM_BLOCKS, contiguous_blocks
from beamsight.support.errors import BeamsightError

LATER = "later blockage"
MOST_IN_A_CHAIN = 0.25
"""A chain of overlapping windows with a greater share of the rows is cut into blocks."""
FEWEST_SPANS_A_BLOCK = 4
"""A cut costs the windows across it, so a block is at least this many windows long."""


def window_length(rows: pd.DataFrame, *, of_labels: bool = False) -> int:
    """How many frames a row measures, or with `of_labels` how many after those it labels."""
    steps = (column.partition("#") for column in rows.columns if "#" in column)
    return max((int(step) for role, _, step in steps if (role == LATER) == of_labels), default=0)


def file_numbers(names: pd.Series) -> np.ndarray:
    """The number in each file's name, before a time of day if there is one; or NaN."""
    pattern = r"(?<!\d)(\d{1,15})(?:_\d\d_\d\d_\d\d)?\.\w+$"
    return names.fillna("").astype(str).str.extract(pattern)[0].to_numpy(float)


def in_blocks(rows: pd.DataFrame, where: str) -> tuple[pd.DataFrame, str]:
    """A drive for each row, in blocks that share no frame; and a note that says so."""
    length, horizon = window_length(rows), window_length(rows, of_labels=True)
    if length > 1 and "beam#1" in rows:
        raise BeamsightError(
            f"{where}: its labels are beams some frames ahead; use the scenario's full download"
        )
    site, first, last = _span(rows)
    if "part" in rows or "frame" not in rows:
        # Each part of a task counts its rows from 1, so only the files' numbers are unique.
        unique = not pd.Series(first).duplicated().any()
        rows = rows.assign(frame=first if unique else np.arange(1, len(rows) + 1))
    if (twice := rows["frame"].duplicated()).any():
        raise BeamsightError(f"{where}: index {rows['frame'][twice].iloc[0]:.0f} appears twice")
    offset = site * (last.max() + horizon + 1)  # Sites follow one another on one line of time.
    block = _blocks(offset + first, offset + last + horizon)
    rows = rows.assign(drive=rows["frame"], block=block)[block > 0]
    note = (
        "No drive numbers: each row of the index is a drive of its own, with no history before "
        f"it. {rows['block'].nunique()} contiguous blocks that share no frame are held out whole."
    )
    if dropped := int((block == 0).sum()):
        note += f" {dropped} rows that would lie in two blocks are left out."
    if length <= 1 and not horizon:
        rows = rows.rename(columns=lambda column: column.removesuffix("#1"))
        return rows.sort_values("frame", ignore_index=True), note
    return _unroll(rows, max(length, 1), horizon), note


def _span(rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's site, and its first and last frame there.

    Rows may be shuffled, but a site's files are numbered in the order of recording.
    """
    roles = pd.Index([column.partition("#")[0] for column in rows.columns])
    files = [role for role in roles if holds_files(role)]
    longest = min(files, key=lambda role: (role == "origin", -files.count(role), role))
    cells = rows.loc[:, roles == longest].ffill(axis=1).bfill(axis=1).fillna("").astype(str)
    place, names = pd.factorize(cells.to_numpy().ravel(), sort=True)
    numbers = file_numbers(pd.Series(names))
    if longest == "origin":  # One file for all rows, so their own order must do.
        frames = np.arange(1.0, len(rows) + 1)[:, None]
    else:
        numbers = np.where(names == "", 0, numbers)
        frames = (place + 1.0 if np.isnan(numbers).any() else numbers[place]).reshape(cells.shape)
    site = pd.factorize(cells.iloc[:, 0].map(posixpath.dirname), sort=True)[0]
    return site, frames.min(axis=1), frames.max(axis=1)


def _blocks(first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Each window's block, from 1. Windows that overlap share one; 0 marks one across a cut."""
    order = np.argsort(first, kind="stable")
    first, last = first[order], last[order]
    reach = np.maximum.accumulate(last)
    chain = np.cumsum(np.r_[True, first[1:] > reach[:-1]])
    span = int((last - first).max()) + 1
    count = min(NUM_BLOCKS, len(first) // (FEWEST_SPANS_A_BLOCK * span))
    if np.bincount(chain).max() > MOST_IN_A_CHAIN * len(first) and count > chain[-1]:
        block = 1 + np.arange(len(first)) * count // len(first)
        block[first <= np.r_[-np.inf, reach][np.searchsorted(block, block)]] = 0
    else:
        block = contiguous_blocks(chain)
    return block[np.argsort(order)]


def _unroll(rows: pd.DataFrame, length: int, horizon: int) -> pd.DataFrame:
    """A frame for each step of a window, then one for each later label.

    Columns without a step belong to the last frame that is measured.
    """
    everywhere = [column for column in ("drive", "block", "part", "origin") if column in rows]
    frames = []
    for step in range(1, length + horizon + 1):
        own = [c for c in rows.columns if c.endswith(f"#{step}") and not c.startswith(LATER)]
        shared = [c for c in rows.columns if "#" not in c] if step == length else everywhere
        frame = rows[shared + (own if step <= length else [f"{LATER}#{step - length}"])]
        frame = frame.rename(columns=lambda column: column.partition("#")[0])
        frames.append(frame.loc[:, ~frame.columns.duplicated(keep="last")].assign(frame=step))
    return pd.concat(frames).sort_values(["drive", "frame"], ignore_index=True)
