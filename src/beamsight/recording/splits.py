"""Holding out whole drives, and knowing later which ones a model has seen."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from pandas.util import hash_array
from pydantic import Field

from beamsight.recording import frame_hashes
from beamsight.recording.blocks import NUM_BLOCKS, contiguous_blocks
from beamsight.recording.fingerprints import (
    Fingerprints,
    fingerprints,
    recognised_rows,
    united,
    units_with,
)
from beamsight.recording.labels import BlockageRule, Labelled
from beamsight.recording.recording import Recording, group_rows
from beamsight.support.errors import BeamsightError
from beamsight.support.settings import Settings

Unit = Literal["drive", "block", "published part", "random part"]
_PUBLISHED_PARTS = ("train", "validation", "test")


class SplitSettings(Settings):
    test_drives: tuple[int, ...] | None = None
    """Numbers of drives; or of blocks, where there is one drive or each block has many."""
    test_units: tuple[int, ...] | None = None
    """Numbers of blocks where the recording has them, and otherwise of drives."""
    test_fraction: float | None = Field(default=None, ge=0, lt=1)
    validation_fraction: float = Field(default=1 / 6, gt=0, lt=1)
    """Of what is not held out for test."""
    published: bool = False
    """Use the download's own split of frames, which leaks."""
    random_frames: bool = False
    """Deal frames out at random, which leaks."""


@dataclass(frozen=True)
class Recognition:
    """Of one recording's split units."""

    seen: set[int]
    """Those that had a part in making the model."""
    repeats: set[int]
    """Those that `train` gave up for repeating frames of a test unit."""
    is_training_data: bool
    """Whether every unit of training is there, under its own number."""

    @property
    def left_out(self) -> set[int]:
        return self.seen | self.repeats


class Split(Settings):
    unit: Unit
    """What the numbers below count."""
    train: tuple[int, ...]
    validation: tuple[int, ...]
    test: tuple[int, ...]
    left_out: tuple[int, ...] = ()
    """Neither trained on nor scored, since they repeat frames of a test drive."""
    fingerprints: Fingerprints = Field(default_factory=dict)
    """Of all that was used for training, validation or calibration."""
    inherited: Fingerprints = Field(default_factory=dict)
    """Those of the models that training started from."""
    seen: tuple[int, ...] = ()
    """What format 1 has in their place: a hash of each frame."""
    cut_drives: int = 0
    """How many drives were cut into blocks, being too few to hold out."""
    random_bounds: tuple[float, ...] = ()
    """For random parts: the shares of the frames at which training and validation end."""

    @property
    def leaks(self) -> bool:
        return self.unit in ("published part", "random part")

    def after(self, earlier: Split) -> Split:
        """For a model that starts from another, whose drives have then had a part in it too."""
        inherited = united([earlier.fingerprints, earlier.inherited])
        return self.model_copy(update={"inherited": inherited, "seen": earlier.seen})

    def with_blocks(self, recording: Recording) -> Recording:
        """Cut into blocks as the recording of training was, if it has as few drives."""
        return in_blocks(recording) if _num_drives(recording) <= self.cut_drives else recording

    def in_units(self, recording: Recording) -> Recording:
        """The recording with a `split_unit` that counts what this split's numbers do."""
        if self.random_bounds:
            # By a hash of its numbers, so that a frame keeps its part in any selection.
            draw = hash_array(hash_array(recording.drive) + recording.frame.astype(np.uint64))
            return replace(recording, block=np.digitize(draw / 2.0**64, self.random_bounds))
        if not self.leaks or recording.published_split is None:
            return self.with_blocks(recording)
        parts = np.array([_PUBLISHED_PARTS.index(part) for part in recording.published_split])
        return replace(recording, block=parts)

    def rows(self, recording: Recording, units: Iterable[int]) -> np.ndarray:
        """A mask of the rows of `units`, in the recording that was split."""
        return np.isin(self.in_units(recording).split_unit, list(units))

    def labelled(
        self, recording: Recording, rows: np.ndarray, rule: BlockageRule | None
    ) -> Labelled:
        """The masked `rows`, to learn from. Only a random part keeps other frames, as history."""
        if self.random_bounds:
            return Labelled.by_rule(recording, rule, rows)
        return Labelled.by_rule(_in_stretches(self.with_blocks(recording), rows), rule)

    def scored(self, recording: Recording, rows: np.ndarray, rule: BlockageRule | None) -> Labelled:
        """The masked `rows`, to score. The rest of their drives is history, as it would be live."""
        whole = np.isin(recording.drive, recording.drive[rows])
        return Labelled.by_rule(self.with_blocks(recording).select(whole), rule, rows[whole])

    def recognise(self, recording: Recording) -> Recognition:
        """Find the model's drives in any recording by their content, whatever their numbers."""
        cut, parted = self.with_blocks(recording), self.in_units(recording)
        own = units_with(parted, recognised_rows(cut, self.fingerprints))
        seen = own | units_with(parted, recognised_rows(cut, self.inherited))
        if self.seen:
            seen |= frame_hashes.units_among(parted, self.seen)
            own = own if self.fingerprints else seen
        if self.random_bounds or (self.leaks and recording.published_split is not None):
            seen = seen - set(self.test)  # The parts interleave, so they share frames by design.
        elif self.leaks:
            own = set()
        is_training_data = bool(self.train) and own >= set(self.train)
        present = set(parted.split_unit.tolist())
        repeats = present.intersection(self.left_out) - seen if is_training_data else set()
        return Recognition(seen, repeats, is_training_data)


def split_recording(recording: Recording, settings: SplitSettings) -> Split:
    by_share = settings.test_fraction is not None or settings.random_frames
    if sum([settings.test_drives is not None, by_share, settings.published]) > 1:
        raise BeamsightError(
            "give only one of test drives, a test fraction and the published split"
        )
    if settings.published or settings.random_frames:
        return _split_frames(recording, settings)
    is_cut = needs_blocks(recording)
    parted = in_blocks(recording) if is_cut else recording
    is_test = _test_rows(parted, settings)
    if parted.block is None and len(np.unique(parted.drive[~is_test])) == 1:
        is_cut, parted = True, in_blocks(recording)  # That one drive must give validation too.
    unit: Unit = "drive" if parted.block is None else "block"
    test, rest = (set(parted.split_unit[rows].tolist()) for rows in (is_test, ~is_test))
    left_out = _overlapping(parted, is_test)
    if len(kept := sorted(rest - left_out)) < 2:
        raise BeamsightError(
            f"{recording.name}: training and validation need a {unit} each, "
            f"and {len(kept)} of its {len(test | rest)} would be left for them"
        )
    validation = _evenly(kept, settings.validation_fraction)
    return Split(
        unit=unit,
        train=tuple(sorted(set(kept) - set(validation))),
        validation=tuple(validation),
        test=tuple(sorted(test)),
        left_out=tuple(sorted(left_out)),
        fingerprints=fingerprints(parted, np.isin(parted.split_unit, kept)),
        cut_drives=_num_drives(recording) if is_cut else 0,
    )


def needs_blocks(recording: Recording) -> bool:
    """Whether it has too few drives for one in each part, or blocks that straddle two of few."""
    if recording.block is None:
        return _num_drives(recording) < len(_PUBLISHED_PARTS)
    pairs = np.unique(np.column_stack([recording.block, recording.drive]), axis=0)
    return _num_drives(recording) < len(set(pairs[:, 0])) < len(pairs)


def in_blocks(recording: Recording) -> Recording:
    """With each drive cut into contiguous blocks: the first has 1 to 20, the second 21 to 40."""
    block = np.empty(len(recording), int)
    for number, rows in enumerate(group_rows(recording.drive)):
        block[rows] = number * NUM_BLOCKS + contiguous_blocks(recording.frame[rows])
    return replace(recording, block=block)


def reference_test_units(units: Iterable[int]) -> list[int]:
    """The 3rd, 7th, 11th and so on."""
    return sorted(set(units))[2::4]


def _num_drives(recording: Recording) -> int:
    return len(np.unique(recording.drive))


def _in_stretches(recording: Recording, rows: np.ndarray) -> Recording:
    """The masked rows. Where a block is gone from a drive, what follows is a drive of its own."""
    selected = recording.select(rows)
    if not np.isin(recording.drive[~rows], selected.drive).any():
        return selected
    skipped = pd.Series(~rows).groupby(recording.drive).cumsum().to_numpy()[rows]
    stretch = np.unique(np.column_stack([selected.drive, skipped]), axis=0, return_inverse=True)[1]
    return replace(selected, drive=stretch + 1)


def _split_frames(recording: Recording, settings: SplitSettings) -> Split:
    if settings.published and recording.published_split is None:
        raise BeamsightError(f"{recording.name}: has no published split")
    kept = 0.75 if settings.test_fraction is None else 1 - settings.test_fraction
    split = Split(
        unit="published part" if settings.published else "random part",
        train=(0,),
        validation=(1,),
        test=(2,),
        random_bounds=()
        if settings.published
        else (kept * (1 - settings.validation_fraction), kept),
    )
    if not {0, 1} <= set(split.in_units(recording).split_unit.tolist()):
        raise BeamsightError(f"{recording.name}: its split lacks a train or validation part")
    # Of every frame, as the parts are too scattered to form runs.
    every_row = np.ones(len(recording), bool)
    return split.model_copy(update={"fingerprints": fingerprints(recording, every_row)})


def _test_rows(recording: Recording, settings: SplitSettings) -> np.ndarray:
    numbers, units = recording.split_unit, np.unique(recording.split_unit).tolist()
    test: Iterable[int] = reference_test_units(units)
    if settings.test_units is not None:
        test = settings.test_units
    elif settings.test_fraction is not None:
        test = _evenly(units, settings.test_fraction) if settings.test_fraction else []
    elif settings.test_drives is not None:
        names_drives = recording.block is None or 1 < _num_drives(recording) <= len(units)
        numbers, test = recording.drive if names_drives else numbers, settings.test_drives
        if unknown := sorted(set(test) - set(numbers.tolist())):
            raise BeamsightError(
                f"{recording.name}: has no {'drive' if names_drives else 'block'} {unknown[0]}; "
                f"they run from {numbers.min()} to {numbers.max()}"
            )
    return np.isin(numbers, list(test))


def _evenly(units: list[int], fraction: float) -> list[int]:
    """At least one unit, spread over the recording.

    Steps of the golden ratio, because a fixed step could pick only one direction of travel from
    a vehicle that goes back and forth.
    """
    count = max(1, round(fraction * len(units)))
    phase = (0.5 + np.arange(len(units)) * (np.sqrt(5) - 1) / 2) % 1
    return sorted(units[index] for index in np.argsort(phase)[:count])


def _overlapping(recording: Recording, is_test: np.ndarray) -> set[int]:
    """The units to give up so that the test units stay unseen."""
    unit = recording.split_unit
    if not is_test.any():
        return set()
    repeated = is_test & recognised_rows(recording, fingerprints(recording, ~is_test))
    if not (exposed := units_with(recording, repeated)):
        return set()
    of_exposed = fingerprints(recording, np.isin(unit, list(exposed)))
    overlapping = set(unit[~is_test & recognised_rows(recording, of_exposed)].tolist())
    # Where most of the data repeats, keep it: `evaluate` will refuse the exposed drives instead.
    return overlapping if len(overlapping) <= len(np.unique(unit[~is_test])) / 2 else set()
