"""The scene tracker: one track for each road user, from the detections of every sensor."""

from collections.abc import Mapping

import numpy as np

from beamsight.perception.detections import Detections
from beamsight.tracking import scene_life
from beamsight.tracking.assignment import assign
from beamsight.tracking.scene_filter import motion_model
from beamsight.tracking.scene_life import CONFIRMED
from beamsight.tracking.scene_records import CAMERA, SENSORS, TRACK, as_records
from beamsight.tracking.tracks import Tracks

__all__ = ["CONFIRMED", "MAX_TRACKS", "SceneTracker"]

MAX_TRACKS = 256
SAME_VIEW_M = 2.0
"""`camera` and `boxes` that stand this close are taken to make the same errors."""


class SceneTracker:
    """A Kalman filter for each road user, with gating and global nearest neighbour assignment."""

    def __init__(self) -> None:
        self._table = np.zeros(MAX_TRACKS, TRACK)
        self._error_scale = np.ones((len(SENSORS), 2))
        self._count = 0
        self._last_number = 0

    def step(
        self,
        step_s: float,
        detections: Mapping[str, Detections],
        age_s: Mapping[str, float] | None = None,
    ) -> Tracks:
        """Move on by `step_s` and take in one frame. Tracks come in the order of their numbers.

        `detections` is by sensor, without those that are absent or have failed. `age_s` says for
        how long before the frame a sensor measured.
        """
        # A clock's rounding errors would defeat the model's cache.
        step_s = round(max(float(step_s), 0.0), 6)
        scene_life.predict(self._table[: self._count], step_s, *motion_model(step_s))
        for name in sorted(detections, key=SENSORS.index):
            sensor, late_s = SENSORS.index(name), float(age_s.get(name, 0.0)) if age_s else 0.0
            scale, repeats = self._error_scale[sensor], sensor == CAMERA and _same_view(detections)
            records = as_records(detections[name], sensor, late_s, scale)
            cost = scene_life.costs(self._table[: self._count], records)
            self._count = scene_life.absorb(
                self._table, self._count, records, sensor, repeats, scale, cost, *assign(cost)
            )
        self._count, self._last_number = scene_life.prune(
            self._table[: self._count], self._last_number
        )
        live = self._table[: self._count]
        return Tracks(
            number=live["number"].copy(),
            mean=live["mean"][:, :4].copy(),
            covariance=live["covariance"][:, :4, :4].copy(),
            size_m=live["size_m"].copy(),
            heading_rad=live["heading_rad"].copy(),
            existence=live["existence"].copy(),
            unseen_s=live["unseen_s"].min(axis=1),
        )


def _same_view(detections: Mapping[str, Detections]) -> bool:
    if "boxes" not in detections:
        return False
    apart_m = np.hypot(*(detections["camera"].sensor_m - detections["boxes"].sensor_m))
    return bool(apart_m < SAME_VIEW_M)
