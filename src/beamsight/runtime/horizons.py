"""Withholding the blockage probability of a horizon that training had no labels for."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from beamsight.methods.estimator import Estimates, Estimator, State
from beamsight.recording.labels import HORIZONS_FRAMES
from beamsight.sensors.observations import Observations

if TYPE_CHECKING:
    from beamsight.perception.detections import Detector


class OnlyHorizons(Estimator):
    """`inner`, less the other horizons' columns: those at the end are cut off, the rest are NaN."""

    def __init__(self, inner: Estimator, horizons_frames: Collection[int]) -> None:
        self.inner = inner
        self._learnt = np.trim_zeros(np.isin(HORIZONS_FRAMES, list(horizons_frames)), "b")

    @property
    def detectors(self) -> Mapping[str, Detector]:
        return self.inner.detectors

    def initial_state(self, num_links: int) -> State:
        return self.inner.initial_state(num_links)

    def step(self, seen: Observations, state: State) -> tuple[Estimates, State]:
        estimates, after = self.inner.step(seen, state)
        if estimates.blocked_prob is None:
            return estimates, after
        given = estimates.blocked_prob[:, : len(self._learnt)]
        blocked_prob = np.where(self._learnt[: given.shape[1]], given, np.nan)
        return replace(estimates, blocked_prob=blocked_prob), after
