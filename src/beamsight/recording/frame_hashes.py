"""How a MODEL of format 1 knows its drives: by a hash of each single sweep, fix and position."""

from collections.abc import Collection
from hashlib import blake2b

import numpy as np

from beamsight.recording.fingerprints import MIN_SHARED_FRAMES
from beamsight.recording.joining import LEAST_STRIDE
from beamsight.recording.recording import Recording, group_rows


def units_among(recording: Recording, known: Collection[int]) -> set[int]:
    """The split units that share more frames with the `known` hashes than chance would explain."""
    position_m = None if recording.position_m is None else recording.position_m[:, :2]
    columns = [(recording.power_db, 1e-2), (recording.gnss_deg, 1e-8), (position_m, 1e-3)]
    if all(values is None for values, _ in columns):  # Then a row's numbers must do.
        own_drive = recording.drive % LEAST_STRIDE
        numbers = [own_drive, recording.frame, recording.best_beam, recording.blocked]
        columns = [(np.column_stack([x for x in numbers if x is not None]), 1.0)]
    units: set[int] = set()
    for values, resolution in columns:
        if values is not None:
            units |= _sharing(recording, values, resolution, set(known))
            # Fixes with few digits repeat by chance, and sweeps do not.
            if units and values is recording.power_db:
                break
    return units


def _sharing(
    recording: Recording, values: np.ndarray, resolution: float, known: set[int]
) -> set[int]:
    is_known = np.isfinite(values)
    steps = np.round(np.where(is_known, values, 0) / resolution).astype("<i8", order="C")
    hashes = np.array([blake2b(row, digest_size=8).digest() for row in steps], "S8").view("<u8")
    distinct = {
        int(recording.split_unit[rows[0]]): np.unique(hashes[rows][is_known[rows].any(axis=1)])
        for rows in group_rows(recording.split_unit)
    }
    # What most drives share, such as the position of a fixed link, was not stored.
    value, count = np.unique(np.concatenate(list(distinct.values())), return_counts=True)
    common = set(value[count > max(2, len(distinct) / 2)].tolist())
    telling = {unit: set(own.tolist()) - common for unit, own in distinct.items()}
    return {
        unit
        for unit, own in telling.items()
        if own and len(own & known) >= min(MIN_SHARED_FRAMES, len(own) / 2)
    }
