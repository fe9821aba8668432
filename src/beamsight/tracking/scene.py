"""The scene tracker: one track for each road user, from the detections of every sensor."""

from collections.abc import Mapping

import numpy as np
from jaxtyping import Float
from numba import njit

from beamsight.perception.detections import Detections
from beamsight.tracking import scene_life
from beamsight.tracking.assignment import assign
from beamsight.tracking.scene_filter import DETECTION, SENSORS, TRACK, motion_model, set_error
from beamsight.tracking.tracks import Tracks

CONFIRMED = 0.7
"""The existence from which a track is shown to users."""
MAX_TRACKS = 256
SIZE_ERROR_M = (3.0, 1.0, 0.6)
"""Of a length, a width and a height from a sensor that states no error."""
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
        step_s = round(float(step_s), 6)  # A clock's rounding errors would defeat the cache.
        scene_life.predict(self._table[: self._count], step_s, *motion_model(step_s))
        repeated = ("camera",) if _share_a_view(detections) else ()
        for sensor in sorted(detections, key=SENSORS.index):
            late_s = float(age_s.get(sensor, 0.0)) if age_s else 0.0
            # Covariance intersection with equal weights: one view twice is worth one view.
            self._take_in(sensor, detections[sensor], late_s, 2.0 if sensor in repeated else 1.0)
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

    def _take_in(self, sensor: str, found: Detections, age_s: float, inflation: float) -> None:
        index, records = SENSORS.index(sensor), np.empty(len(found), DETECTION)
        records["position_m"] = found.position_m
        records["size_m"] = found.size_m
        records["size_error_m"] = SIZE_ERROR_M if found.size_error_m is None else found.size_error_m
        records["heading_rad"] = np.nan if found.heading_rad is None else found.heading_rad
        records["heading_error_rad"] = (
            np.inf if found.heading_error_rad is None else found.heading_error_rad
        )
        records["confidence"] = 1.0 if found.confidence is None else found.confidence
        records["repeats_boxes"] = inflation > 1
        records["radial_speed_mps"] = found.radial_speed_mps
        covariance_m2 = np.multiply(found.covariance_m2, 1.0, dtype=float, order="C")
        scale = self._error_scale[index]
        _complete(records, covariance_m2, scale, *map(float, found.sensor_m), index, age_s)
        cost = scene_life.costs(self._table[: self._count], records)
        self._count = scene_life.absorb(
            self._table, self._count, records, index, scale, cost, *assign(cost)
        )


def _share_a_view(detections: Mapping[str, Detections]) -> bool:
    if "camera" not in detections or "boxes" not in detections:
        return False
    return np.hypot(*(detections["camera"].sensor_m - detections["boxes"].sensor_m)) < SAME_VIEW_M


@njit(cache=True)
def _complete(
    records: np.ndarray,
    covariance_m2: Float[np.ndarray, "object 2 2"],
    scale: Float[np.ndarray, " 2"],
    sensor_east_m: float,
    sensor_north_m: float,
    sensor: int,
    age_s: float,
) -> None:
    for i, found in enumerate(records):
        east_m = found["position_m"][0] - sensor_east_m
        north_m = found["position_m"][1] - sensor_north_m
        found["range_m"] = range_m = max(np.hypot(east_m, north_m), 1e-3)
        found["sight"][0], found["sight"][1] = east_m / range_m, north_m / range_m
        found["sensor"], found["age_s"] = sensor, age_s
        set_error(found, scale, covariance_m2[i, 0, 0], covariance_m2[i, 0, 1], covariance_m2[i, 1, 1])
