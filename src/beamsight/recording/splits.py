"""Holding out whole drives, and knowing later which ones a model has seen."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal

import numpy as np
from pandas.util import hash_array
from pydantic import Field

from beamsight.recording.fingerprints import fingerprints, is_among, merged
from beamsight.recording.labels import BlockageRule, Labelled
from beamsight.recording.recording import Recording
from beamsight.support.errors import BeamsightError
from beamsight.support.settings import Settings

Unit = Literal["drive", "block", "published part", "random part"]
_PUBLISHED_PARTS = ("train", "validation", "test")


class SplitSettings(Settings):
    test_drives: tuple[int, ...] | None = None
    test_fraction: float | None = Field(default=None, ge=0, lt=1)
    validation_fraction: float = Field(default=1 / 6, gt=0, lt=1)
    """Of what is not held out for test."""
    published: bool = False
    """Use the download's own split of frames, which leaks."""
    random_frames: bool = False
    """Deal frames out at random, which leaks."""


class Split(Settings):
    unit: Unit
    """What the numbers below count."""
    train: tuple[int, ...]
    validation: tuple[int, ...]
    test: tuple[int, ...]
    left_out: tuple[int, ...] = ()
    """Not trained on, since they repeat frames of a test drive."""
    seen: tuple[int, ...]
    """Fingerprints of every frame that was used for training, validation or calibration."""
    random_bounds: tuple[float, ...] = ()
    """For random parts: the shares of the frames at which training and validation end."""

    @property
    def leaks(self) -> bool:
        return self.unit in ("published part", "random part")

    def rows(self, recording: Recording, units: tuple[int, ...]) -> np.ndarray:
        """A mask of the rows of `units`, in the recording that was split."""
        return np.isin(self._in_units(recording).split_unit, units)

    def labelled(
        self, recording: Recording, rows: np.ndarray, rule: BlockageRule | None
    ) -> Labelled:
        """The masked `rows`. Those of a random part keep the frames between them as history."""
        if self.random_bounds:
            return Labelled.by_rule(recording, rule, rows)
        return Labelled.by_rule(recording.select(rows), rule)

    def unseen_rows(self, recording: Recording) -> np.ndarray:
        """A mask of the rows, of any recording, whose drives had no part in making the model."""
        by_part = bool(self.random_bounds) or (self.leaks and recording.published_split is not None)
        recording = self._in_units(recording) if by_part else recording
        seen = set(self.seen)
        prints = fingerprints(recording)
        unseen = [unit for unit, kinds in prints.items() if not is_among(kinds, seen)]
        if by_part:  # Its parts interleave, so they share repeated fixes by design.
            unseen.append(_PUBLISHED_PARTS.index("test"))
        return np.isin(recording.split_unit, unseen)

    def _in_units(self, recording: Recording) -> Recording:
        if self.random_bounds:
            # By a hash of its numbers, so that a frame keeps its part in any selection.
            draw = hash_array(hash_array(recording.drive) + recording.frame.astype(np.uint64))
            return replace(recording, block=np.digitize(draw / 2.0**64, self.random_bounds))
        if not self.leaks:
            return recording
        if recording.published_split is None:
            raise BeamsightError(f"{recording.name}: has no published split")
        parts = np.array([_PUBLISHED_PARTS.index(part) for part in recording.published_split])
        return replace(recording, block=parts)


def split_recording(recording: Recording, settings: SplitSettings) -> Split:
    by_share = settings.test_fraction is not None or settings.random_frames
    if sum([settings.test_drives is not None, by_share, settings.published]) > 1:
        raise BeamsightError(
            "give only one of test drives, a test fraction and the published split"
        )
    if settings.published or settings.random_frames:
        return _split_frames(recording, settings)
    prints = fingerprints(recording)
    unit: Unit = "drive" if recording.block is None else "block"
    test = _test_units(sorted(prints), settings, f"{recording.name}: has no {unit}")
    rest = sorted(set(prints) - set(test))
    left_out = _overlapping(prints, rest, test)
    rest = sorted(set(rest) - set(left_out))
    if len(rest) < 2:
        raise BeamsightError(
            f"{recording.name}: training and validation need a {unit} each, "
            f"and {len(rest)} of its {len(prints)} would be left for them"
        )
    validation = _evenly(rest, settings.validation_fraction)
    return Split(
        unit=unit,
        train=tuple(sorted(set(rest) - set(validation))),
        validation=tuple(validation),
        test=tuple(test),
        left_out=tuple(left_out),
        seen=tuple(sorted(merged(prints, rest))),
    )


def _split_frames(recording: Recording, settings: SplitSettings) -> Split:
    kept = 0.75 if settings.test_fraction is None else 1 - settings.test_fraction
    split = Split(
        unit="published part" if settings.published else "random part",
        train=(0,),
        validation=(1,),
        test=(2,),
        seen=(),
        random_bounds=()
        if settings.published
        else (kept * (1 - settings.validation_fraction), kept),
    )
    prints = fingerprints(split._in_units(recording))
    if not {0, 1} <= set(prints):
        raise BeamsightError(f"{recording.name}: its split lacks a train or validation part")
    return split.model_copy(update={"seen": tuple(sorted(merged(prints, [0, 1])))})


def reference_test_units(units: Iterable[int]) -> list[int]:
    """The 3rd, 7th, 11th and so on."""
    return sorted(set(units))[2::4]


def _test_units(units: list[int], settings: SplitSettings, has_no: str) -> list[int]:
    if settings.test_drives is not None:
        if unknown := sorted(set(settings.test_drives) - set(units)):
            raise BeamsightError(f"{has_no} {unknown[0]}; they run from {units[0]} to {units[-1]}")
        return sorted(set(settings.test_drives))
    if settings.test_fraction is None:
        return reference_test_units(units)
    return _evenly(units, settings.test_fraction) if settings.test_fraction else []


def _evenly(units: list[int], fraction: float) -> list[int]:
    """At least one unit, spread over the recording.

    Steps of the golden ratio, because a fixed step could pick only one direction of travel from
    a vehicle that goes back and forth.
    """
    count = max(1, round(fraction * len(units)))
    phase = (0.5 + np.arange(len(units)) * (np.sqrt(5) - 1) / 2) % 1
    return sorted(units[index] for index in np.argsort(phase)[:count])


def _overlapping(
    prints: dict[int, list[np.ndarray]], rest: list[int], test: list[int]
) -> list[int]:
    """The units to give up so that the test units stay unseen."""
    available = merged(prints, rest)
    exposed = merged(prints, [unit for unit in test if is_among(prints[unit], available)])
    overlapping = [unit for unit in rest if not exposed.isdisjoint(merged(prints, [unit]))]
    # Where most of the data repeats, keep it: `evaluate` will refuse the exposed drives instead.
    return overlapping if len(overlapping) <= len(rest) / 2 else []
