"""Which few beams to measure, given how likely each is to be the best."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import Field, PositiveInt

from beamsight.methods.estimator import Estimates, Estimator, State
from beamsight.recording.recording import NO_BEAM, best_beams, best_probed, peak_db
from beamsight.sensors.observations import Observations
from beamsight.support.errors import BeamsightError
from beamsight.support.settings import Settings

if TYPE_CHECKING:
    from beamsight.perception.detections import Detector

GOOD_ENOUGH_DB = 1.0
MISS_COST_DB = 1.0
"""What a beam that is not good enough costs, beyond its loss."""
MOST_LOSS_DB = 10.0
PRIOR_FRAMES = 10.0
"""How many frames of its own a pair of beams needs to outweigh those at the same offset."""
SHARPNESS = 2.0
"""The scores were trained on softened labels, so they are broader than the truth."""
MOST_CANDIDATES = 64
ANY_PRICE = -1.0
FEWEST_PROBES = 2
"""At any price, since one beam cannot show which way the lobe is drifting."""
TRAINING_BUDGETS = (*((n, ANY_PRICE) for n in (1, 2, 3, 4, 4, 4, 8)), (10, 0.03), (10, 0.15))
"""The most probes a frame, and the price of one in dB."""


class Probing(Settings):
    """A fixed number of beams a frame, or as few as reach a reliability."""

    probes: PositiveInt | None = None
    reliability: float | None = Field(default=None, gt=0, lt=1)

    @classmethod
    def asked(cls, probes: int | None, reliability: float | None) -> Self | None:
        if probes is None and reliability is None:
            return None
        if probes is not None and reliability is not None:
            raise BeamsightError("give either probes or reliability, not both")
        return cls.checked({"probes": probes, "reliability": reliability}, "probing")

    def __str__(self) -> str:
        if self.probes is None:
            return f"reliability {self.reliability:g}"
        return f"{self.probes} probe{'s' * (self.probes > 1)} a frame"


@dataclass(frozen=True)
class ProbePlanner:
    """Picks beams one by one, each the one that most lowers the expected loss.

    Neighbours in a lobe stand in for each other, so the choice spreads out when it is unsure.
    """

    cost_db: np.ndarray
    """(beam, best) the mean cost of serving a beam when another is the best."""

    @classmethod
    def by_rank(cls, num_beams: int) -> Self:
        """Knowing nothing of the lobes, it takes the likeliest beams."""
        return cls(1 - np.eye(num_beams, dtype=np.float32))

    @classmethod
    def fit(cls, power_db: np.ndarray) -> Self:
        loss_db = np.minimum(peak_db(power_db)[:, None] - power_db, MOST_LOSS_DB)
        cost_db = loss_db + MISS_COST_DB * (loss_db > GOOD_ENOUGH_DB)
        return cls(_mean_by_best(cost_db, best_beams(power_db), MOST_LOSS_DB))

    def plan(
        self, beam_scores: np.ndarray, most: int | np.ndarray, price_db: float | np.ndarray
    ) -> np.ndarray:
        """(link, beam) mask of `most` beams, or fewer where the next is not worth its price."""
        count = min(max(MOST_CANDIDATES, np.max(most)), beam_scores.shape[1])
        if count == beam_scores.shape[1]:
            return _greedy(self.cost_db, beam_scores, most, price_db)
        # Only the likeliest beams are weighed, so that a large codebook costs no more.
        likeliest = np.argpartition(-beam_scores, count, axis=1)[:, :count]
        cost_db = self.cost_db[likeliest[:, :, None], likeliest[:, None]]
        chosen = _greedy(cost_db, np.take_along_axis(beam_scores, likeliest, 1), most, price_db)
        probes = np.zeros(beam_scores.shape, bool)
        np.put_along_axis(probes, likeliest, chosen, 1)
        return probes


def _greedy(
    cost_db: np.ndarray, scores: np.ndarray, most: int | np.ndarray, price_db: float | np.ndarray
) -> np.ndarray:
    chance = np.exp(SHARPNESS * (scores - scores.max(axis=1, keepdims=True)))
    chance = (chance / chance.sum(axis=1, keepdims=True)).astype(np.float32)
    cost_db = np.broadcast_to(cost_db, (*chance.shape, chance.shape[1]))
    probes, least_db = np.zeros(chance.shape, bool), np.full_like(chance, np.inf)
    links, before_db = np.arange(len(chance)), np.full(len(chance), np.inf)
    for count in range(min(np.max(most), chance.shape[1])):
        expected_db = np.matvec(np.minimum(cost_db, least_db[:, None]), chance)
        expected_db[probes] = np.inf
        beam = expected_db.argmin(axis=1)
        after_db = expected_db[links, beam]
        taken = (count < most) & ((before_db - after_db >= price_db) | (count < FEWEST_PROBES))
        if not taken.any():
            break
        probes[links, beam] = taken
        least_db = np.minimum(least_db, cost_db[links, beam])
        before_db = np.where(taken, after_db, -np.inf)
    return probes


def _mean_by_best(values: np.ndarray, best: np.ndarray, unseen: float) -> np.ndarray:
    """(beam, best) from (row, beam). A rarely best beam borrows from all at the same offset."""
    count = values.shape[1]
    known = ~np.isnan(values)
    sums, frames = np.zeros((2, count, count))
    np.add.at(sums.T, best, np.where(known, values, 0))
    np.add.at(frames.T, best, known)
    offset = np.subtract.outer(np.arange(count), np.arange(count)) + count - 1
    by_offset, seen = (np.bincount(offset.ravel(), x.ravel()) for x in (sums, frames))
    prior = np.divide(by_offset, seen, out=np.full(len(seen), unseen), where=seen > 0)[offset]
    return ((sums + PRIOR_FRAMES * prior) / (frames + PRIOR_FRAMES)).astype(np.float32)


@dataclass
class Prober(Estimator):
    """An `Estimator` that also names the beams to measure."""

    estimator: Estimator
    planner: ProbePlanner
    most: int
    price_db: float = ANY_PRICE

    @property
    def detectors(self) -> Mapping[str, Detector]:
        return self.estimator.detectors

    def initial_state(self, num_links: int) -> State:
        return self.estimator.initial_state(num_links)

    def step(self, seen: Observations, state: State) -> tuple[Estimates, State]:
        most, price_db = self.budget(state)
        estimates, state = self.estimator.step(seen, state)
        assert estimates.beam_scores is not None
        probes = self.planner.plan(estimates.beam_scores, most, price_db)
        return replace(estimates, probes=probes), state

    def budget(self, state: State) -> tuple[int | np.ndarray, float | np.ndarray]:
        return self.most, self.price_db


class VariedProber(Prober):
    """For training: each link draws one of `TRAINING_BUDGETS`."""

    def __init__(
        self, estimator: Estimator, planner: ProbePlanner, random: np.random.Generator
    ) -> None:
        super().__init__(estimator, planner, 0)
        self._random = random

    def initial_state(self, num_links: int) -> State:
        budgets = self._random.choice(TRAINING_BUDGETS, num_links)
        return super().initial_state(num_links) | {"budget": budgets}

    def budget(self, state: State) -> tuple[int | np.ndarray, float | np.ndarray]:
        return state["budget"][:, 0].astype(int), state["budget"][:, 1]


def served_beams(estimates: Estimates, power_db: np.ndarray) -> np.ndarray:
    """The strongest of each link's probes, or its best guess if none of them gave a reading."""
    assert estimates.probes is not None and estimates.beam_scores is not None
    strongest = best_probed(power_db, estimates.probes)
    return np.where(strongest == NO_BEAM, estimates.beam_scores.argmax(axis=1), strongest)


def served_loss_db(served: np.ndarray, power_db: np.ndarray) -> np.ndarray:
    """Below the best beam. One with no reading must not excuse the frame, so counts as weakest."""
    served_db = np.take_along_axis(power_db, served[:, None], axis=1)[:, 0]
    weakest_db = np.fmin.reduce(power_db, axis=1)
    return peak_db(power_db) - np.where(np.isnan(served_db), weakest_db, served_db)
