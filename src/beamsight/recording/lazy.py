"""Columns too heavy to hold in memory, read one row at a time."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from beamsight.recording.feature_cache import FeatureCache
from beamsight.recording.problem import Problem
from beamsight.support.errors import BeamsightError
from beamsight.support.limits import TooLargeError


@dataclass(frozen=True)
class LazyColumn:
    keys: np.ndarray
    """(row,) objects: what `read` takes, or None where the row has no measurement."""
    read: Callable[[Any], np.ndarray]
    """Raises `BeamsightError` for a damaged file."""
    damaged: dict[Any, str] = field(default_factory=dict)
    """The message for each key that has failed so far."""
    caches: dict[bytes, FeatureCache] | None = None
    """By front end, where features are worth keeping. All selections of a column share them."""

    @classmethod
    def from_array(cls, values: np.ndarray) -> "LazyColumn":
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
            self.damaged[key] = str(error)
            return None

    def problems(self, sensor: str) -> list[Problem]:
        """The damage met so far."""
        messages = list(self.damaged.values())
        return [Problem("damaged file", sensor, len(messages), messages[0])] if messages else []

    def __getitem__(self, rows: np.ndarray) -> "LazyColumn":
        return replace(self, keys=self.keys[rows])
