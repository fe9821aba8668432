"""The fusion method's settings. One set of defaults serves every recording."""

import math

from pydantic import Field, PositiveFloat, PositiveInt

from beamsight.methods.kalman_settings import KalmanSettings
from beamsight.support.settings import Settings


def usual_steps(num_rows: int) -> float:
    return 14 * math.sqrt(num_rows)


class FusionSettings(KalmanSettings):
    width: PositiveInt = 64
    steps: PositiveInt | None = None
    """By default 14 times the root of the training frames; 1,000 or more with CSI or a scene.
    The windows of own probes come on top."""
    batch_frames: PositiveInt = 512
    window_frames: PositiveInt = 40
    """How far back in a drive the gradient reaches."""
    learning_rate: PositiveFloat = 6e-3
    weight_decay: float = Field(0.1, ge=0)
    dropout: float = Field(0.15, ge=0, lt=1)
    sensor_dropout: float = Field(0.1, ge=0, lt=1)
    """The share of the replayed vehicles or streets for which each sensor is off."""
    probing_share: float = Field(0.3, ge=0, lt=1)
    """The share of training windows in which the network sees only its own probes."""
    label_softness_db: PositiveFloat = 0.15
    """A beam this much weaker than the best gets 1/e of its weight in the label."""


class Trust(Settings):
    """The share of each of the network's corrections that is applied."""

    beam: float = 1.0
    blockage: float = 1.0
    position: tuple[float, float, float, float] = (1.0,) * 4
    """For each of `tracking.site.ANCHORS`."""
    radius_factors: tuple[float, float, float, float] = (1.0,) * 4
    """In place of the site's own."""
