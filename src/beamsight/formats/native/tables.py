"""The native format's tables, whose columns are also those of a user's own."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from beamsight.formats.native import manifest as spec
from beamsight.formats.tables import numbers_in, parse_table, whole_numbers_in
from beamsight.support.text import from_cell

_WHOLE_COLUMNS = ["drive", "frame", "block"]
_REAL_COLUMNS = [
    *spec.REAL_COLUMNS,
    *("best_beam", "night", "heading_deg", "speed_mps", "length_m", "width_m", "height_m"),
]
_TEXT_COLUMNS = [*spec.FILE_SENSORS, spec.SWEEP_ID, "vehicle", "published_split"]
KNOWN_COLUMNS = {*_WHOLE_COLUMNS, *_REAL_COLUMNS, *_TEXT_COLUMNS}


def decode_table(content: bytes) -> pd.DataFrame:
    table = parse_table(content.decode("utf-8-sig"), KNOWN_COLUMNS.__contains__)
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


def is_falling(table: pd.DataFrame) -> pd.Series:
    """For each row, whether a later frame of its drive stands above it."""
    return table["frame"] < table.groupby("drive")["frame"].cummax()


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
