"""The role of a front end."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import ClassVar, Self

import numpy as np

from beamsight.recording.feature_cache import FeatureCache
from beamsight.recording.lazy import LazyColumn
from beamsight.recording.recording import Recording
from beamsight.sensors.observations import Observations
from beamsight.support.errors import BeamsightError
from beamsight.support.stored import Stored

SCENE_OF_LINK = "scene"
"""The network input that gives each link's place on the first axis of the scene features."""


class FrontEnd(Stored):
    """One sensor's features. Its fields are what it learnt of the site, and MODEL stores them.

    It has no memory, so features can be computed once and trained on in any order.
    """

    @classmethod
    def fit(cls, training: Recording) -> Self:
        """By default there is nothing to learn."""
        return cls()

    @abstractmethod
    def features(self, seen: Observations) -> np.ndarray:
        """(link, feature) float32. Feature 0 is 1 where there is a measurement; else all are 0."""


class SceneFrontEnd(FrontEnd):
    """Of a sensor that sees the whole street, and so is encoded once for all links of a frame."""

    sensor: ClassVar[str]

    @property
    @abstractmethod
    def blank(self) -> np.ndarray:
        """The zeros that stand for no measurement."""

    @abstractmethod
    def encode(self, measurement: np.ndarray) -> np.ndarray:
        """Of the shape of `blank`."""

    def features(self, seen: Observations) -> np.ndarray:
        """(scene, ...)."""
        column = seen.scene.get(self.sensor)
        if column is not None and column.caches is not None:
            cache, slots = self.cached(column)
            return cache[slots]
        features = np.zeros((seen.num_scenes, *self.blank.shape), self.blank.dtype)
        if column is not None:
            for scene in range(seen.num_scenes):
                features[scene] = self._encode_row(column, scene)
        return features

    def cached(self, column: LazyColumn) -> tuple[FeatureCache, np.ndarray]:
        """A cache that holds every row of `column`, and each row's slot in it."""
        assert column.caches is not None
        if self.digest not in column.caches:
            column.caches[self.digest] = FeatureCache(self.blank)
        cache = column.caches[self.digest]
        return cache, cache.slots(column.keys, lambda row: self._encode_row(column, row))

    def _encode_row(self, column: LazyColumn, row: int) -> np.ndarray:
        measurement = column.get(row)
        return self.blank if measurement is None else self.encode(measurement)


def sampled(recording: Recording, sensor: str, most: int) -> Iterator[tuple[int, np.ndarray]]:
    """A row and the measurement of at most `most` frames, spread evenly; at least one."""
    column: LazyColumn = getattr(recording, sensor)
    rows = np.unique(recording.instant, return_index=True)[1]
    rows = rows[np.array([key is not None for key in column.keys[rows]])]
    found = False
    for row in rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).astype(int)]:
        if (measurement := column.get(row)) is not None:
            found = True
            yield row, measurement
    if not found:
        raise BeamsightError(f"{recording.name}: no {sensor} file of these drives can be read")
