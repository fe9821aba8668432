"""The role that every method plays at run time."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from beamsight.sensors.observations import Observations

if TYPE_CHECKING:
    from beamsight.perception.detections import Detector

BLOCKAGE_NAMES = ("blocked_prob", "blocked_within_5_prob", "blocked_within_10_prob")
"""How users see the columns of `Estimates.blocked_prob`."""

FRAMES_AHEAD = 5

UNHEARD, NO_POSITION, NO_SIGNAL = "no measurement yet", "no position yet", "no signal"
UNFAMILIAR_SITE, AMBIGUOUS_RANGE = "unfamiliar site", "ambiguous range"
"""Statuses other than "ok"."""
WRAP_DOUBT = 0.15
"""With a radius above this share of the wrap, the range may be a whole wrap out."""

STATE, NEXT_STATE = "state.", "next_state."
"""Prefixes of a network graph's inputs and outputs that carry its memory."""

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
    track: np.ndarray | None = None
    """(link,) the number of the scene's track that is the vehicle, or 0."""
    details: dict[str, np.ndarray] = field(default_factory=dict)
    """(link, ...) what the answers were made from, where calibration or training asks for it."""


class Estimator(ABC):
    """Steps any number of links by one frame. Batch and live use both call this."""

    @property
    def detectors(self) -> Mapping[str, Detector]:
        """By scene sensor. A method that has any is shown the scene's tracks."""
        return {}

    def initial_state(self, num_links: int) -> State:
        return {}

    @abstractmethod
    def step(self, seen: Observations, state: State) -> tuple[Estimates, State]:
        """`state` is the method's to change or to return."""


def ranked_beams(beam_scores: np.ndarray) -> np.ndarray:
    """Beam indices from 0, best first."""
    return np.argsort(-beam_scores, axis=-1, kind="stable")
