"""The time step, against the one that the model was trained at."""

from typing import Self

import numpy as np

from beamsight.recording.recording import Recording
from beamsight.sensors.front_end import FrontEnd
from beamsight.sensors.observations import Observations

MAX_STEPS = 10.0


class ClockFrontEnd(FrontEnd):
    """Features: known, and how many usual steps have passed, less one."""

    usual_step_s: float | None
    """None if the training data had no clock, and then the time is ignored."""

    @classmethod
    def fit(cls, training: Recording) -> Self:
        return cls(usual_step_s=training.usual_step_s)

    def features(self, seen: Observations) -> np.ndarray:
        steps = seen.step_s / (self.usual_step_s or np.nan)
        known = steps >= 0
        features = np.empty((len(seen), 2), np.float32)
        features[:, 0] = known
        features[:, 1] = np.where(known, np.minimum(steps, MAX_STEPS) - 1, 0)
        return features
