"""Recognising frames by their content, whatever their path, number or order."""

from dataclasses import fields
from hashlib import blake2b

import numpy as np

from beamsight.recording.joining import LEAST_STRIDE
from beamsight.recording.lazy import LazyColumn
from beamsight.recording.recording import Recording, group_rows

MIN_SHARED_FRAMES = 3
"""Two drives may report the same fix or two by chance."""
SAMPLED_FILES = 16


def fingerprints(recording: Recording) -> dict[int, list[np.ndarray]]:
    """For each split unit and each kind of measurement, the distinct hashes of its rows.

    The kinds are hashed apart so that a copy with fewer sensors is still recognised. Values are
    rounded first so that a copy saved with fewer digits mostly is too.
    """
    position_m = None if recording.position_m is None else recording.position_m[:, :2]
    columns = [(recording.power_db, 1e-2), (recording.gnss_deg, 1e-8), (position_m, 1e-3)]
    if all(values is None for values, _ in columns):  # Then a row's numbers must do.
        own_drive = recording.drive % LEAST_STRIDE
        numbers = [own_drive, recording.frame, recording.best_beam, recording.blocked]
        columns = [(np.column_stack([x for x in numbers if x is not None]), 1.0)]
    units = {int(recording.split_unit[rows[0]]): rows for rows in group_rows(recording.split_unit)}
    prints: dict[int, list[np.ndarray]] = {unit: [] for unit in units}
    for values, resolution in columns:
        if values is None:
            continue
        known = np.isfinite(values)
        steps = np.round(np.where(known, values, 0) / resolution).astype("<i8", order="C")
        hashes = np.array([blake2b(row, digest_size=8).digest() for row in steps], "S8").view("<u8")
        distinct = [np.unique(hashes[rows][known[rows].any(axis=1)]) for rows in units.values()]
        # What most drives share, such as the position of a fixed link, tells none apart.
        value, count = np.unique(np.concatenate(distinct), return_counts=True)
        common = value[count > max(2, len(units) / 2)]
        for unit, own in zip(units, distinct, strict=True):
            prints[unit].append(own[~np.isin(own, common)] if len(common) else own)
    return prints


def merged(prints: dict[int, list[np.ndarray]], units: list[int]) -> set[int]:
    return {value for unit in units for kind in prints[unit] for value in kind.tolist()}


def is_among(kinds: list[np.ndarray], known: set[int]) -> bool:
    """Whether a unit shares more frames with `known` than chance would explain."""
    return any(
        len(known.intersection(kind.tolist())) >= min(MIN_SHARED_FRAMES, len(kind) / 2)
        for kind in kinds
        if len(kind)
    )


def data_digest(recording: Recording) -> str:
    """Of every column in memory, which heavy files there are, and a sample of their contents."""
    digest = blake2b(repr((recording.read_options, recording.csi_layout)).encode(), digest_size=16)
    rows = np.linspace(0, len(recording) - 1, SAMPLED_FILES).astype(int)
    for column in (getattr(recording, field.name) for field in fields(recording)):
        if isinstance(column, np.ndarray):
            digest.update(
                np.ascontiguousarray(column, str if column.dtype == object else None).data
            )
        elif isinstance(column, LazyColumn):
            digest.update(bytes(key is None for key in column.keys))
            for measurement in map(column.get, rows):
                digest.update(b"" if measurement is None else measurement.tobytes())
    return digest.hexdigest()
