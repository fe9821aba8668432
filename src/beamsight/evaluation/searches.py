"""Beam management without a model: what a radio does today, at a budget of beams a frame.

Each search takes one track's (frame, beam) powers and gives the mask of those that it measures.
"""

import math
from collections.abc import Callable

import numpy as np

from beamsight.recording.recording import best_probed

Search = Callable[[np.ndarray, float], np.ndarray]


def periodic_sweep(power_db: np.ndarray, budget: float) -> np.ndarray:
    probed = np.zeros(power_db.shape, bool)
    probed[:: max(int(power_db.shape[1] / budget), 1)] = True
    return probed


def two_level_search(power_db: np.ndarray, budget: float) -> np.ndarray:
    """As often as the budget allows. Both levels fit into one frame."""
    probed = np.zeros(power_db.shape, bool)
    period = max(int(_coarse_then_fine(power_db[0]).sum() / budget), 1)
    probed[::period] = [_coarse_then_fine(sweep_db) for sweep_db in power_db[::period]]
    return probed


def hill_climbing(power_db: np.ndarray, budget: float) -> np.ndarray:
    """The beams round the last best. It is given a two-level search to start from."""
    probed = np.zeros(power_db.shape, bool)
    probed[0] = _coarse_then_fine(power_db[0])
    best, lean = 0, 0.25
    for frame in range(1, len(probed)):
        found = best_probed(power_db[frame - 1], probed[frame - 1])
        # An even budget's spare beam goes the way of the last move, or else to each side in turn.
        lean = 0.25 * np.sign(found - best) if found != best and frame > 1 else -lean
        best = int(found) if found >= 0 else best
        probed[frame] = _around(best + lean, math.ceil(budget), power_db.shape[1])
    return probed


def _coarse_then_fine(sweep_db: np.ndarray) -> np.ndarray:
    """Evenly spaced beams stand in for wide ones, which no recording has."""
    spacing = max(round(math.sqrt(len(sweep_db))), 1)
    coarse = np.arange(len(sweep_db)) % spacing == spacing // 2
    best = best_probed(sweep_db, coarse)
    return coarse | _around(float(best), spacing + 1, len(sweep_db))


def _around(middle: float, count: int, num_beams: int) -> np.ndarray:
    return np.abs(np.arange(num_beams) - middle).argsort(kind="stable").argsort() < count


SEARCHES: dict[str, Search] = {
    "periodic": periodic_sweep,
    "hill climbing": hill_climbing,
    "two-level": two_level_search,
}
