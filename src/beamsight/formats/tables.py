"""CSV as spreadsheets save it."""

import io
from collections.abc import Callable
from contextlib import suppress
from itertools import islice

import pandas as pd

SEPARATORS = ",;\t"
MOST_TITLE_LINES = 20


def parse_table(
    text: str, is_known: Callable[[str], bool], rows: int | None = None
) -> pd.DataFrame:
    """Cells as text, of which only an empty one is missing, under names_like_this.

    The heading is the line and separator that give the most known names, so titles are passed over.
    Rows keep their number below the heading, counted from 0.
    """
    body = io.StringIO(text, newline=None)
    lines = list(islice(body, MOST_TITLE_LINES + 1))
    known = {
        (number, separator): sum(is_known(_name(cell)) for cell in line.split(separator))
        for number, line in enumerate(lines)
        for separator in SEPARATORS
    }
    if not any(known.values()):
        return pd.DataFrame()
    title_lines, separator = max(known, key=known.__getitem__)
    body.seek(sum(map(len, lines[:title_lines])))
    # The heading is read as a row, so that a longer row is refused and never shifts the columns.
    cells = pd.read_csv(
        body,
        sep=separator,
        header=None,
        dtype=str,
        nrows=None if rows is None else rows + 1,
        keep_default_na=False,
        na_values=[""],
        skipinitialspace=True,
    )
    names = pd.Index([_name(cell) for cell in cells.iloc[0].fillna("")])
    if twice := [name for name in names[names.duplicated()] if is_known(name)]:
        raise ValueError(f"has the column {twice[0]} twice")
    table = cells.iloc[1:].set_axis(names, axis=1).reset_index(drop=True)
    table = table.loc[:, (names != "") & ~names.duplicated()].dropna(how="all")
    table.attrs["decimal_comma"] = separator != ","
    return table


def numbers_in(table: pd.DataFrame, column: str) -> pd.Series:
    """NaN where a cell is empty or says so. Anything else that is no number is refused."""
    with suppress(ValueError):  # A clean column needs none of the slow steps below.
        return table[column].astype(float)
    cells = table[column].str.strip()
    # With points in the same column, a comma could as well part the thousands.
    if table.attrs.get("decimal_comma") and not cells.str.contains(".", regex=False).any():
        cells = cells.str.replace(",", ".")
    cells = cells.mask(cells.str.lower().isin(["", "nan", "na", "n/a", "#n/a", "null", "none"]))
    if (wrong := pd.to_numeric(cells, errors="coerce").isna() & cells.notna()).any():
        row = cells.index[wrong][0]
        raise ValueError(f"row {row + 1}: {column} {table[column][row]!r} is not a number")
    return cells.astype(float)


def whole_numbers_in(table: pd.DataFrame, column: str) -> pd.Series:
    """Through text and not floats, which would round a frame that is numbered in nanoseconds."""
    with suppress(ValueError, TypeError, OverflowError):
        return table[column].astype("int64")
    digits = table[column].fillna("").str.extract(r"^\s*(-?\d{1,19})(?:[.,]0{1,2})?\s*$")[0]
    if (wrong := digits.isna()).any():
        row = table.index[wrong][0]
        cell = table[column].fillna("")[row]
        raise ValueError(f"row {row + 1}: {column} {cell!r} is not a whole number")
    return digits.astype("int64")


def _name(cell: str) -> str:
    return "_".join(cell.strip().strip('"').lower().split())
