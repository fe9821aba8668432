"""Recognising drives by their content, from hashes that do not give a track back.

A hash covers a run of consecutive frames of one vehicle, long enough to hold `RUN_BITS` that
cannot be foretold. So no other drive has the same run by chance, and trying likely values does not
undo the hash. That is one sweep, but dozens of fixes that were logged to a metre. Each run is
hashed at every usual rounding, so that a copy with fewer digits matches at one of them.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b

import numpy as np
from jaxtyping import Bool, Float, Int

from beamsight.recording.joining import LEAST_STRIDE
from beamsight.recording.recording import NO_BEAM, Recording, group_rows

type Fingerprints = dict[str, tuple[int, ...]]
"""Sorted hashes by "<column>/<steps a unit>/<span>": a number of frames, `WHOLE` or `NUMBERED`."""

STEPS_A_UNIT = {
    "power_db": (100, 10, 2, 1),
    "gnss_deg": (10**8, 10**7, 10**6, 10**5),
    "position_m": (1000, 100, 10),
    "labels": (1,),
}
"""The roundings of each column: to 0.01, 0.1, 0.5 and 1 dB, and so on."""
RUN_BITS = {"power_db": 128, "gnss_deg": 64, "position_m": 64, "labels": 24}
"""`_surprise_bits` overrates a sweep, whose beams move together, and underrates a label."""
WHOLE_BITS, WHOLE_STEPS = 16, 4096
"""A whole pass is told apart by this much surprise, or by covering this many steps of rounding."""
RUN_FRAMES = 2 ** np.arange(8)
"""Few lengths, as each must be looked for at every frame."""
WHOLE, NUMBERED = "whole", "numbered"
"""A vehicle's whole pass; and one that is too plain to tell apart but by its frames' numbers."""
MIN_SHARED_FRAMES = 3
_MISSING = np.iinfo(np.int32).min


def fingerprints(recording: Recording, rows: Bool[np.ndarray, " row"]) -> Fingerprints:
    """Of the masked rows, which make up whole split units."""
    hashes: dict[str, list[int]] = defaultdict(list)
    known_by_sweeps: set[int] = set()
    for name, sequence in _sequences(recording):
        is_label = name.startswith("labels")
        bits = np.append(0, _surprise_bits(sequence.values).cumsum())
        if not bits[-1] and not is_label:
            continue  # What never changes, such as a fixed link's place, tells no drive apart.
        for start, stop in sequence.passes(recording.split_unit):
            row = sequence.rows[start]
            unit = int(recording.split_unit[row])
            # Labels repeat by chance more readily than sweeps, and say nothing that those do not.
            if not rows[row] or (is_label and unit in known_by_sweeps):
                continue
            runs = list(_runs(bits, start, stop, RUN_BITS[name.partition("/")[0]]))
            for first, length in runs:
                hashes[f"{name}/{length}"].append(sequence.hash(first, first + length))
            if runs and name.startswith("power_db"):
                known_by_sweeps.add(unit)
            elif not is_label and _stands_out(sequence.values[start:stop], bits[start : stop + 1]):
                hashes[f"{name}/{WHOLE}"].append(sequence.hash(start, stop))
            elif unit not in known_by_sweeps:
                hashes[f"{name}/{NUMBERED}"].append(sequence.hash(start, stop, numbered=True))
    return united([hashes])


def united(parts: Iterable[Mapping[str, Iterable[int]]]) -> Fingerprints:
    """Sorted, so that nothing tells which hashes are of one drive, or in which order."""
    hashes: dict[str, set[int]] = defaultdict(set)
    for part in parts:
        for key, values in part.items():
            hashes[key].update(values)
    return {key: tuple(sorted(hashes[key])) for key in sorted(hashes)}


def recognised_rows(recording: Recording, known: Fingerprints) -> Bool[np.ndarray, " row"]:
    """The rows that lie in a run or a pass of `known`."""
    found = np.zeros(len(recording), bool)
    for name, sequence in _sequences(recording) if known else ():
        for key in (key for key in known if key.startswith(f"{name}/")):
            span, hashes = key.rpartition("/")[2], set(known[key])
            if span.isdigit():
                starts = range(len(sequence.rows) - int(span) + 1)
                spans = {(start, start + int(span)) for start in starts}
            else:
                spans = {*sequence.passes(recording.drive), *sequence.passes(recording.split_unit)}
            for start, stop in spans:
                if sequence.hash(start, stop, numbered=span == NUMBERED) in hashes:
                    found[sequence.rows[start:stop]] = True
    return found


def units_with(recording: Recording, shared: Bool[np.ndarray, " row"]) -> set[int]:
    """The split units in which more than a stray frame or two are `shared`."""
    return {
        int(recording.split_unit[rows[0]])
        for rows in group_rows(recording.split_unit)
        if shared[rows].sum() >= min(MIN_SHARED_FRAMES, len(rows) / 2)
    }


@dataclass(frozen=True)
class _Sequence:
    """One column at one rounding, without its empty rows, with each vehicle's frames in order."""

    recording: Recording
    rows: Int[np.ndarray, " place"]
    values: Int[np.ndarray, "place value"]

    @cached_property
    def _numbers(self) -> Int[np.ndarray, "place 2"]:
        own_drive = self.recording.drive % LEAST_STRIDE  # As it was before recordings were joined.
        return np.column_stack([own_drive, self.recording.frame]).astype("<i8")[self.rows]

    def passes(self, unit: Int[np.ndarray, " row"]) -> list[tuple[int, int]]:
        """Where each vehicle's stretch in each unit starts and stops."""
        unit, vehicle = unit[self.rows], self.recording.vehicle[self.rows]
        changes = np.flatnonzero((unit[1:] != unit[:-1]) | (vehicle[1:] != vehicle[:-1])) + 1
        return list(zip([0, *changes.tolist()], [*changes.tolist(), len(unit)], strict=True))

    def hash(self, start: int, stop: int, *, numbered: bool = False) -> int:
        digest = blake2b(self.values[start:stop].data, digest_size=8)
        if numbered:
            digest.update(self._numbers[start:stop].data)
        return int.from_bytes(digest.digest(), "little")


def _sequences(recording: Recording) -> Iterator[tuple[str, _Sequence]]:
    """Sweeps come first. Columns are hashed apart, so that a copy with fewer is still known."""
    is_own_label = recording.position_m is not None and recording.position_reference != "gnss"
    best_beam = recording.best_beam
    columns = {
        "power_db": recording.power_db,
        "gnss_deg": recording.gnss_deg,
        "position_m": recording.position_m[:, :2] if is_own_label else None,  # type: ignore[index]
        "labels": recording.blocked
        if best_beam is None
        else np.where(best_beam == NO_BEAM, np.nan, best_beam),
    }
    order = np.lexsort((recording.frame, recording.drive, recording.vehicle))
    for name, column in columns.items():
        if column is None:
            continue
        values = column.reshape(len(recording), -1)[order].astype(float)
        known = np.isfinite(values)
        kept = known.any(axis=1)
        for steps in STEPS_A_UNIT[name] if kept.any() else ():
            rounded = np.where(known, np.rint(values * steps), _MISSING)[kept]
            yield f"{name}/{steps}", _Sequence(recording, order[kept], rounded.astype("<i8", "C"))


def _surprise_bits(values: Int[np.ndarray, "place value"]) -> Float[np.ndarray, " place"]:
    """Roughly the bits that each row adds: the sum of log2(1 + |residual|) over its values.

    The residual is that of the best of three predictors, as in lossless coding: the previous row,
    the trend of the previous two, and the neighbouring beam.
    """
    counts = np.where(values == _MISSING, np.nan, values / _logged_step(values))
    change = np.diff(counts, axis=0, prepend=counts[1:2] if len(counts) > 1 else 0)
    residual = np.fmin(np.abs(change), np.abs(np.diff(change, axis=0, prepend=np.nan)))
    across = np.abs(np.diff(counts, prepend=np.nan))
    return np.nansum(np.log2(1 + np.where(across < residual, across, residual)), axis=1)


def _stands_out(values: Int[np.ndarray, "place value"], bits: Float[np.ndarray, " edge"]) -> bool:
    extent = np.ma.masked_equal(values, _MISSING).ptp(axis=0).max() / _logged_step(values)
    return bool(bits[-1] - bits[1] >= WHOLE_BITS or extent >= WHOLE_STEPS)  # Less the jump to it.


def _logged_step(values: Int[np.ndarray, "place value"]) -> int:
    """Data that was logged with fewer digits holds no more for being counted in finer steps."""
    return max(int(np.gcd.reduce(values[values != _MISSING])), 1)


def _runs(
    bits: Float[np.ndarray, " edge"], start: int, stop: int, least_bits: float
) -> Iterator[tuple[int, int]]:
    """Each run's start and length. They do not overlap, so that one is no clue to the next."""
    while start < stop:
        needed = np.searchsorted(bits, bits[start] + least_bits) - start
        length = int(RUN_FRAMES[min(np.searchsorted(RUN_FRAMES, needed), len(RUN_FRAMES) - 1)])
        if needed <= length <= stop - start:
            yield start, length
        start += length
