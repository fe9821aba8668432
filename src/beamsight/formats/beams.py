"""Beam numbers and powers as people write them, without guessing where they are ambiguous."""

import numpy as np

from beamsight.recording.recording import NO_BEAM, best_beams
from beamsight.support.errors import BeamsightError
from beamsight.support.limits import BEAMS

AMBIGUOUS_POWERS = (5.0, 150.0)
"""Positive powers whose median and maximum lie in this range could as well be in dB."""


def beam_indices(
    label: np.ndarray, power_db: np.ndarray | None, num_beams: int, where: str
) -> np.ndarray:
    """From 0, or `NO_BEAM` for NaN. Labels count from 1, unless the sweeps show that they don't."""
    BEAMS.check(num_beams, where)
    first = 1
    if power_db is not None:
        strongest = best_beams(power_db)
        offsets = (label - strongest)[(strongest != NO_BEAM) & ~np.isnan(label)]
        first = int((offsets == 0).sum() <= len(offsets) / 2)
    index = label - first
    if len(outside := label[~np.isin(index, range(num_beams)) & ~np.isnan(label)]):
        hint = "; beams count from 1, so add 1 if yours count from 0" * bool(outside.min() == 0)
        raise BeamsightError(
            f"{where}: beam {outside.min():g} is not within 1 to {num_beams}{hint}"
        )
    return np.where(np.isnan(index), NO_BEAM, index).astype(np.int64)


def labelled_beams(
    label: np.ndarray, power_db: np.ndarray | None, num_beams: int, where: str
) -> np.ndarray:
    """The labels, or else the strongest beam, of sweeps that are matched to rows by order."""
    best_beam = beam_indices(label, power_db, num_beams, where)
    if power_db is None:
        return best_beam
    strongest = best_beams(power_db)
    apart = np.abs(best_beam - strongest)[(best_beam != NO_BEAM) & (strongest != NO_BEAM)]
    if len(apart) and np.median(apart) > max(num_beams / 8, 1):
        raise BeamsightError(
            f"{where}: best_beam is mostly far from the sweep's strongest beam; "
            "rows and sweeps must be in the same order"
        )
    return np.where(best_beam == NO_BEAM, strongest, best_beam)


def in_db(power: np.ndarray, where: str) -> np.ndarray:
    """From linear powers, or from dB, which negative values of more than two kinds give away.

    One or two negative values are a receiver's marks for a beam that it did not measure.
    """
    power = np.where(np.isfinite(power), power, np.nan)
    if len(np.unique(power[power < 0])) > 2 and (power < 0).sum() > 0.05 * (power > 0).sum():
        return power
    positive, (low, high) = power[power > 0], AMBIGUOUS_POWERS
    if len(positive) and np.median(positive) > low and positive.max() < high:
        raise BeamsightError(
            f"{where}: its powers, {positive.min():g} to {positive.max():g}, may be linear or in "
            f"dB; write them as linear powers below {low:g}, or as negative dB"
        )
    return 10 * np.log10(np.where(power > 0, power, np.nan))
