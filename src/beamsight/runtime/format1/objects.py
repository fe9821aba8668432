"""The one form in which every scene sensor reports: a short list of objects on the ground."""

from abc import abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from beamsight.sensors.front_end import SceneFrontEnd

OBJECT_FEATURES = [1, 2, 2, 1, 6]
"""Found, and then the fields of `Objects`."""
PRESENT, UNFAMILIAR, CHECKSUM = range(3)
"""Columns of the first row, which is about the whole scene. A frozen sensor repeats its sum."""


class Objects(NamedTuple):
    """(object, ...), the most prominent first."""

    place_m: np.ndarray
    """East and north."""
    edges_rad: np.ndarray
    """How far it reaches clockwise (negative) and anticlockwise from its own bearing."""
    rise: np.ndarray
    """(object, 1) of its top above the level of the array, for each metre of range."""
    looks: np.ndarray
    """Six numbers of about unit size, whose meaning is the sensor's own. None is a colour."""


class ObjectFrontEnd(SceneFrontEnd):
    """Features (1 + `most_objects`, feature)."""

    most_objects: ClassVar[int]
    roof_m: float = -2.0
    """A connected vehicle's top, above the array."""

    @abstractmethod
    def find(self, measurement: np.ndarray) -> tuple[Objects, bool] | None:
        """The objects, and whether the background is unfamiliar. None if the sensor has failed."""

    @property
    def blank(self) -> np.ndarray:
        return np.zeros((1 + self.most_objects, sum(OBJECT_FEATURES)), np.float32)

    def encode(self, measurement: np.ndarray) -> np.ndarray:
        features = self.blank
        if (found := self.find(measurement)) is not None:
            objects, is_unfamiliar = found
            rows = np.hstack(objects)
            rows = rows[np.isfinite(rows).all(axis=1)][: self.most_objects]
            features[1 : 1 + len(rows), 0] = 1
            features[1 : 1 + len(rows), 1:] = rows
            features[0, :3] = 1, is_unfamiliar, rows.sum()
        return features


def as_columns(place_m: np.ndarray) -> np.ndarray:
    """From east + j north to (..., 2)."""
    return np.stack([place_m.real, place_m.imag], axis=-1)


class Regions:
    """Sums and extremes over the samples of each connected region of a grid."""

    def __init__(self, shape: tuple[int, ...], rows: np.ndarray, columns: np.ndarray) -> None:
        import cv2  # Slow to import, and most models have no scene sensor.

        grid = np.zeros(shape, np.uint8)
        grid[rows, columns] = 1
        count, labels = cv2.connectedComponents(grid, connectivity=8)
        self.of_sample = labels[rows, columns] - 1
        self.counts = np.bincount(self.of_sample, minlength=count - 1)
        self._order = np.argsort(self.of_sample, kind="stable")
        self._starts = self.counts.cumsum() - self.counts

    def reduce(self, how: np.ufunc, *values: np.ndarray) -> np.ndarray:
        """(value, region)."""
        return how.reduceat(np.stack(values)[:, self._order], self._starts, axis=1)
