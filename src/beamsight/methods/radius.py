"""Scaling a filter's own radius so that it holds on drives that it was not fitted to."""

from collections.abc import Collection

import numpy as np
from jaxtyping import Float, Int

from beamsight.recording.frame import LINK_SENSORS, SCENE_SENSORS
from beamsight.recording.recording import Recording
from beamsight.tracking.association import COVERAGE
from beamsight.tracking.site import ANCHORS

SAMPLES_PER_TRACK = 10
"""Errors along a track go together, so it is worth about this many independent ones."""
PRIOR_SAMPLES = 30
"""With this many, a factor below 1 is believed by half. One above 1 is always believed."""


def conditions(recording: Recording, sensors: Collection[str]) -> list[set[str]]:
    """Sets of sensors under which the position can be scored, so that each anchor is met."""
    usable = set(sensors) - ({"gnss"} if recording.position_reference == "gnss" else set())
    radio = usable - set(SCENE_SENSORS)
    found: list[set[str]] = []
    for each in (usable, usable - {"gnss"}, radio, radio - {"csi"}, radio - {"csi", "gnss"}):
        if each & {*LINK_SENSORS, *recording.target_given} and each not in found:
            found.append(each)
    return found


def radius_factors(
    ratio: Float[np.ndarray, " row"],
    anchor: Int[np.ndarray, " row"],
    track: Int[np.ndarray, " row"],
) -> tuple[float, ...]:
    """By anchor, a high quantile of the error over the radius: split conformal prediction."""
    factors = []
    for number in range(len(ANCHORS)):
        rows = (anchor == number) & np.isfinite(ratio)
        samples = np.minimum(np.bincount(track[rows]), SAMPLES_PER_TRACK).sum()
        factor = np.quantile(ratio[rows], min(COVERAGE * (1 + 1 / samples), 1)) if samples else 1.0
        factors.append(float(max(factor, factor ** (samples / (samples + PRIOR_SAMPLES)))))
    return tuple(factors)
