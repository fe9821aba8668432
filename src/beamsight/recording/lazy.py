"""Columns too heavy to hold in memory, read one row at a time."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from beamsight.recording.problem import Problem
from beamsight.support.errors import BeamsightError
from beamsight.support.limits import TooLargeError

_log = logging.getLogger(__name__)
_WARNED_COUNTS = (1, 10, 100, 1000, 10_000)
"""Damage shows only as files are used, and a line for each could bury the results."""


@dataclass(frozen=True)
class LazyColumn:
    keys: np.ndarray
    """(row,) objects: what `read` takes, or None where the row has no measurement."""
    read: Callable[[Any], np.ndarray]
    """Raises `BeamsightError` for a damaged file."""
    damaged: dict[Any, str] = field(default_factory=dict)
    """The message for each key that has failed so far."""
    caches: dict[bytes, Any] | None = None
    """By front end or detector, where its results are worth keeping. Selections share them."""

    @classmethod
    def from_array(cls, values: np.ndarray) -> LazyColumn:
        return cls(np.arange(len(values)).astype(object), values.__getitem__)

    def get(self, row: int) -> np.ndarray | None:
        """The row's measurement, or None where it is missing or damaged."""
        key = self.keys[row]
        if key is None:
            return None
        try:
            return self.read(key)
        except TooLargeError:
            raise
        except BeamsightError as error:
            is_new = key not in self.damaged
            self.damaged[key] = str(error)
            if is_new and (count := len(self.damaged)) in _WARNED_COUNTS:
                _log.warning("%s (damaged file %d of this sensor, taken as missing)", error, count)
            return None

    def problems(self, sensor: str) -> list[Problem]:
        """The damage met so far."""
        messages = list(self.damaged.values())
        return [Problem("damaged file", sensor, len(messages), messages[0])] if messages else []

    def __getitem__(self, rows: np.ndarray) -> LazyColumn:
        return replace(self, keys=self.keys[rows])
