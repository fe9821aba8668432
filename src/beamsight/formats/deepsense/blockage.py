"""DeepSense's blockage labels, also where the index names other frames' files for them."""

import posixpath

import numpy as np
import pandas as pd

from beamsight.formats.deepsense.files import Files
from beamsight.formats.deepsense.windows import LATER, file_numbers


def read_blockage(files: Files) -> np.ndarray | None:
    """(row,) 1, 0 or NaN."""
    blocked = files.scalars("blockage", _label_files(files))
    if LATER in files.table:
        later = files.table[LATER].to_numpy(float)
        blocked = later if blocked is None else np.where(np.isnan(later), blocked, later)
    if blocked is None:
        return None
    wrong = ~np.isnan(blocked) & ~np.isin(blocked, (0, 1))
    files.report("label other than 0 or 1", "blockage", wrong)
    return np.where(wrong, np.nan, blocked)


def _label_files(files: Files) -> list[str | None]:
    """Scenario 20 numbers its label files by row, but names them by `index`, which jumps.

    Rows that a user deleted leave a jump too, but one that passes over sweeps as well as labels.
    """
    names = files.names("blockage")
    number, on_disk = _numbering(files, "blockage")
    follows_index = np.ptp(number - files.table["frame"].to_numpy()) == 0
    if "block" in files.table or not on_disk or not follows_index:
        return names
    sweep_number, sweeps_on_disk = _numbering(files, "sweep")
    is_shorter = np.diff(sweep_number, prepend=-1) < np.diff(number, prepend=0)
    overruns = number.max() > max(on_disk) and ~_passes_over(sweep_number, sweeps_on_disk)
    shifted = np.logical_or.accumulate(_passes_over(number, on_disk) & (is_shorter | overruns))
    if not shifted.any():
        return names
    if len(on_disk) == len(names) == max(on_disk) - min(on_disk) + 1:
        files.report("files numbered by row, and so read, but named by index", "blockage", shifted)
        return [on_disk[each] for each in sorted(on_disk)]
    files.report("no label, as files are numbered by row but named by index", "blockage", shifted)
    return [None if is_shifted else name for name, is_shifted in zip(names, shifted, strict=True)]


def _numbering(files: Files, role: str) -> tuple[np.ndarray, dict[float, str]]:
    """The number of each row's file, and by number the files in the folder of the first."""
    names = files.names(role)
    folder = posixpath.dirname(names[0] or "")
    listed = [posixpath.join(folder, leaf) for leaf in files.source.listing(folder) if names[0]]
    on_disk = zip(file_numbers(pd.Series(listed, dtype=object)).tolist(), listed, strict=True)
    numbers = file_numbers(pd.Series(names, dtype=object))
    return numbers, {number: name for number, name in on_disk if not np.isnan(number)}


def _passes_over(number: np.ndarray, on_disk: dict[float, str]) -> np.ndarray:
    """For each row, whether a file on disk lies between its own and that of the row before."""
    present = np.sort(list(on_disk))
    after_previous = np.searchsorted(present, np.r_[-np.inf, number[:-1]], side="right")
    return np.searchsorted(present, number) > after_previous
