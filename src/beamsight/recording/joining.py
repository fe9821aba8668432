"""Several recordings as one, to train on."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from beamsight.geometry.geodesy import without_height
from beamsight.recording.lazy import LazyColumn
from beamsight.recording.recording import NO_BEAM, Recording
from beamsight.support.errors import BeamsightError

LEAST_STRIDE = 1000
_MUST_AGREE = ("num_beams", "csi_layout", "site", "read_options")
_BLANKS = {"best_beam": NO_BEAM, "published_split": ""}


def renumbered(recordings: Sequence[Recording]) -> list[Recording]:
    """With drive numbers below 500, drive 3 of the second recording becomes 2003."""
    largest = max(int(np.abs([each.drive, each.split_unit]).max()) for each in recordings)
    stride = max(10 ** len(str(2 * largest)), LEAST_STRIDE)
    has_blocks = any(each.block is not None for each in recordings)
    return [
        replace(
            each,
            drive=each.drive + number * stride,
            block=each.split_unit + number * stride if has_blocks else None,
        )
        for number, each in enumerate(recordings, start=1)
    ]


def joined(recordings: Sequence[Recording]) -> Recording:
    """Of recordings that share no drive number. What one of them lacks is missing in its rows."""
    references = {each.position_reference for each in recordings if each.position_m is not None}
    if "gnss" in references:  # Better labels cannot be mixed with the fixes themselves.
        recordings = [_with_gnss_as_reference(each) for each in recordings]
    columns: dict[str, Any] = {
        **{name: _agreed(recordings, name) for name in _MUST_AGREE},
        "name": " + ".join(each.name for each in recordings),
        "position_reference": next(
            (kind for kind in ("gnss", "corrected track") if kind in references), "truth"
        ),
    }
    for name in (column.name for column in fields(Recording)):
        values = [getattr(each, name) for each in recordings]
        first: Any = next((value for value in values if value is not None), None)
        if isinstance(first, np.ndarray):
            blank = _BLANKS.get(name, np.nan)
            columns[name] = np.concatenate(
                [
                    np.full((len(each), *first.shape[1:]), blank) if value is None else value
                    for each, value in zip(recordings, values, strict=True)
                ]
            )
        elif isinstance(first, LazyColumn):
            columns[name] = _joined_column(values, [len(each) for each in recordings])
        elif isinstance(first, tuple):
            columns[name] = tuple(dict.fromkeys(item for value in values for item in value))
    return Recording(**columns)


def _agreed(recordings: Sequence[Recording], name: str) -> Any:
    having = [each for each in recordings if getattr(each, name)] or recordings
    for each in having:
        if getattr(each, name) != getattr(having[0], name):
            raise BeamsightError(
                f"{each.name}: its {name} differs from that of {having[0].name}, "
                "so one model cannot learn from both"
            )
    return getattr(having[0], name)


def _with_gnss_as_reference(recording: Recording) -> Recording:
    fix_m = recording.gnss_m
    return replace(recording, position_m=None if fix_m is None else without_height(fix_m))


def _joined_column(columns: list[LazyColumn | None], lengths: list[int]) -> LazyColumn:
    keys = (
        None if column is None or column.keys[row] is None else (number, column.keys[row])
        for number, (column, length) in enumerate(zip(columns, lengths, strict=True))
        for row in range(length)
    )
    readers = {number: column.read for number, column in enumerate(columns) if column}
    return LazyColumn(np.fromiter(keys, object), lambda key: readers[key[0]](key[1]))
