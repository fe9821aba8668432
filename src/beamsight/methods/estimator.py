"""The role that every method plays at run time."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from beamsight.sensors.observations import Observations

BLOCKAGE_NAMES = ("blocked_prob", "blocked_within_5_prob", "blocked_within_10_prob")
"""How users see the columns of `Estimates.blocked_prob`."""

FRAMES_AHEAD = 5

State = dict[str, np.ndarray]
"""What a method remembers of each link. The first axis is the link; the size is fixed."""


@dataclass(frozen=True, kw_only=True)
class Estimates:
    """Answers for a batch of links. A task the method cannot do is None; one value, NaN."""

    position_m: np.ndarray | None = None
    """(link, 3) east, north and up from the RSU."""
    radius95_m: np.ndarray | None = None
    beam_scores: np.ndarray | None = None
    """(link, beam), higher for a better beam."""
    blocked_prob: np.ndarray | None = None
    """(link, horizon): blocked now, within 5 frames and within 10; or only the first."""
    velocity_mps: np.ndarray | None = None
    """(link, 2) east and north."""
    position_ahead_m: np.ndarray | None = None
    """(link, `FRAMES_AHEAD`, 2) east and north in each of the next frames, at the usual rate."""
    beams_ahead: np.ndarray | None = None
    """(link, `FRAMES_AHEAD`) the best guess in each, counted from 0."""
    probes: np.ndarray | None = None
    """(link, beam) a mask of the beams to measure in this frame."""
    status: np.ndarray | None = None
    """(link,) objects: "ok" or why to doubt the answer. None stands for all "ok"."""


class Estimator(Protocol):
    """Steps any number of independent links by one frame. Batch and live use both call this."""

    def initial_state(self, num_links: int) -> State: ...

    def step(self, seen: Observations, state: State) -> tuple[Estimates, State]: ...


def ranked_beams(beam_scores: np.ndarray) -> np.ndarray:
    """Beam indices from 0, best first."""
    return np.argsort(-beam_scores, axis=-1, kind="stable")
