"""Measurements that reach the RSU after they were taken."""

import math

import numpy as np

from beamsight.recording.frame import MAX_AGE_S

SMOOTHING_S = 0.3


def is_stale(age_s: float) -> bool:
    return age_s < 0 or age_s > MAX_AGE_S


class LateFixes:
    """Moves a vehicle's fixes on to the present, at the speed of the fixes themselves.

    The model's own velocity would not do: it would feed back into its input and swing.
    """

    def __init__(self) -> None:
        self._last_m, self._last_s = np.zeros(2), math.nan
        self._moved_m, self._elapsed_s = np.zeros(2), 0.0

    def at(self, now_s: float, fix_m: np.ndarray, taken_s: float) -> np.ndarray:
        if is_stale(now_s - taken_s) or np.isnan(fix_m).any():
            return np.full(2, np.nan)
        if (step_s := taken_s - self._last_s) > 0:
            kept = math.exp(-step_s / SMOOTHING_S)
            self._moved_m = kept * self._moved_m + fix_m - self._last_m
            self._elapsed_s = kept * self._elapsed_s + step_s
        self._last_m, self._last_s = fix_m.copy(), taken_s
        if not (self._elapsed_s and now_s > taken_s):
            return fix_m
        return fix_m + self._moved_m * (now_s - taken_s) / self._elapsed_s
