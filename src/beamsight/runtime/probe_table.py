"""What a model knows about probing: its codebook's lobes, and the price of each reliability."""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np

from beamsight.methods.estimator import Estimator
from beamsight.methods.probing import (
    GOOD_ENOUGH_DB,
    MOST_CANDIDATES,
    ProbePlanner,
    Prober,
    Probing,
    served_beams,
    served_loss_db,
)
from beamsight.methods.replay import replay
from beamsight.recording.labels import Labelled
from beamsight.support.arrays import load_arrays, save_arrays
from beamsight.support.errors import BeamsightError

PRICES_DB = (0.4, 0.2, 0.1, 0.04, 0.01)
"""A further probe is made only if it is expected to save this much."""
USUAL_PRICE_DB = 2.0
"""Times the share of frames that may miss: the price that reaches it on a typical street."""


@dataclass(frozen=True)
class ProbeTable:
    cost_db: np.ndarray
    """That of `ProbePlanner`."""
    prices_db: np.ndarray
    reliabilities: np.ndarray
    """What each price reached in closed loop on the validation drives, less a margin."""

    @classmethod
    def fit(
        cls,
        estimator: Estimator,
        training: Labelled,
        validation: Labelled,
        sensors: Collection[str],
    ) -> Self:
        power_db, drive = validation.labels.power_db, validation.recording.split_unit
        assert training.labels.power_db is not None and power_db is not None
        planner, reached = ProbePlanner.fit(training.labels.power_db), []
        for price_db in PRICES_DB:
            prober = Prober(estimator, planner, MOST_CANDIDATES, price_db)
            estimates = replay(prober, validation.recording, set(sensors) - {"csi"})
            loss_db = served_loss_db(served_beams(estimates, power_db), power_db)
            known = ~np.isnan(loss_db)
            reached.append(1 - _cautious_share(loss_db[known] > GOOD_ENOUGH_DB, drive[known]))
        # A price counts only for what all lower ones reach too. At no price, none is spared.
        reliabilities = np.minimum.accumulate([1.0, *reached[::-1]])[::-1]
        return cls(planner.cost_db, np.array([*PRICES_DB, 0]), reliabilities)

    @classmethod
    def usual(cls, power_db: np.ndarray) -> Self:
        """For a radio that is not calibrated, from the sweeps that a model of it would give."""
        return cls(
            ProbePlanner.fit(power_db).cost_db, np.array([USUAL_PRICE_DB, 0]), np.array([0, 1])
        )

    @classmethod
    def read(cls, path: Path, num_beams: int) -> Self:
        arrays = load_arrays(path)
        if set(arrays) != set(cls.__annotations__) or arrays["cost_db"].shape != (num_beams,) * 2:
            raise BeamsightError(f"{path}: is not the probing table of this model")
        return cls(**arrays)

    def write(self, path: Path) -> None:
        save_arrays(asdict(self), path)

    def prober(self, estimator: Estimator, probing: Probing) -> Prober:
        planner = ProbePlanner(self.cost_db)
        if probing.reliability is None:
            return Prober(estimator, planner, probing.probes or 1)
        found_db = np.interp(probing.reliability, self.reliabilities, self.prices_db)
        # A few validation drives can be lucky or unlucky, so they get only half of the say.
        price_db = np.sqrt(found_db * USUAL_PRICE_DB * (1 - probing.reliability))
        return Prober(estimator, planner, MOST_CANDIDATES, float(price_db))


def _cautious_share(missed: np.ndarray, drive: np.ndarray) -> float:
    """With one more miss and a standard error, taken by drive since misses come in runs."""
    share = (missed.sum() + 1) / (len(missed) + 1)
    excess = np.bincount(np.unique(drive, return_inverse=True)[1], missed - share)
    return min(share + np.linalg.norm(excess) / (len(missed) + 1), 1.0)
