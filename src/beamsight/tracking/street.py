"""One street through time: each frame's measurements become detections, and those tracks."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from beamsight.perception.detections import Detections, Detector
from beamsight.recording.lazy import LazyColumn
from beamsight.tracking.scene import CONFIRMED, SceneTracker
from beamsight.tracking.tracks import Tracks

MOVING_MPS = 1.0
OWN_TRACK_M = 3.0
"""A track that is this near a detection is taken to be of the same road user."""


@dataclass(frozen=True)
class View:
    """The scene in one frame."""

    tracks: Tracks
    is_unfamiliar: bool
    """Whether a sensor does not see the background that it was calibrated on."""


class Street:
    def __init__(self, detectors: Mapping[str, Detector]) -> None:
        self._detectors, self._tracker = detectors, SceneTracker()
        self._last_m: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        """By sensor: its last detections, and those before them that differed."""
        self._frozen: set[str] = set()
        self._tracks: Tracks | None = None

    def detect(self, scene: Mapping[str, LazyColumn], row: int) -> dict[str, Detections]:
        """Of the sensors that work. It changes nothing, so a refused measurement does no harm."""
        detectors = self._detectors
        found = {n: detections(detectors[n], x, row) for n, x in scene.items() if n in detectors}
        return {name: each for name, each in found.items() if each is not None}

    def step(
        self, found: Mapping[str, Detections], step_s: float, age_s: Mapping[str, float]
    ) -> View:
        fresh = {n: each for n, each in found.items() if not self._is_frozen(n, each, step_s)}
        self._tracks = self._tracker.step(step_s, fresh, age_s)
        return View(self._tracks, any(each.is_unfamiliar for each in found.values()))

    def _is_frozen(self, sensor: str, found: Detections, step_s: float) -> bool:
        """An exact repeat while traffic moves is a fault; in a street at rest it is the truth."""
        last_m, before_m = self._last_m.get(sensor, (found.position_m[:0],) * 2)
        if not len(found) or not np.array_equal(last_m, found.position_m):
            self._last_m[sensor] = found.position_m, last_m
            self._frozen.discard(sensor)
        elif self._tracks is not None:
            mean = self._tracks.mean[self._tracks.existence >= CONFIRMED]
            moving_m = mean[np.hypot(*mean[:, 2:].T) > MOVING_MPS, :2]
            # A track's speed lags behind a vehicle that brakes, so its own detections decide.
            had_stopped = (cdist(last_m, before_m) < MOVING_MPS * step_s).any(axis=1)
            if (cdist(moving_m, last_m[had_stopped]) > OWN_TRACK_M).all(axis=1).any():
                self._frozen.add(sensor)
        return sensor in self._frozen


def detections(detector: Detector, column: LazyColumn, row: int) -> Detections | None:
    """Once for each measurement, where the column keeps caches."""
    cache = {} if column.caches is None else column.caches.setdefault(detector.digest, {})
    if (key := column.keys[row]) not in cache:
        measurement = column.get(row)
        cache[key] = None if measurement is None else detector.detect(measurement)
    return cache[key]
