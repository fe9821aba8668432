"""Beam numbers as people write them, counted from 0 or from 1."""

import numpy as np

from beamsight.recording.recording import NO_BEAM, best_beams
from beamsight.support.errors import BeamsightError
from beamsight.support.limits import BEAMS

_DEVIATIONS = 3
_STATE_FIRST = "state the first beam's number with --first-beam or first_beam= (0 or 1)"


def beam_indices(
    label: np.ndarray,
    power_db: np.ndarray | None,
    num_beams: int,
    where: str,
    *,
    stated: int | None,
    usual: int | None = 1,
) -> np.ndarray:
    """From 0, or `NO_BEAM` for NaN.

    The first beam's number is the one `stated` by the user, or else the one that the sweeps show,
    or else the format's `usual` one, where it has one.
    """
    BEAMS.check(num_beams, where)
    known = label[~np.isnan(label)]
    first = _first_by_sweeps(label, power_db, stated, where)
    if first is None:
        first = _first_by_range(known, num_beams, where) if usual is None else usual
    if len(outside := known[~np.isin(known - first, range(num_beams))]):
        is_shifted = outside.min() == (0 if first else num_beams)
        hint = f"; beams count from {first} unless you {_STATE_FIRST}" * bool(is_shifted)
        within = f"{first} to {num_beams - 1 + first}"
        raise BeamsightError(f"{where}: beam {outside.min():g} is not within {within}{hint}")
    return np.where(np.isnan(label), NO_BEAM, label - first).astype(np.int64)


def _first_by_sweeps(
    label: np.ndarray, power_db: np.ndarray | None, stated: int | None, where: str
) -> int | None:
    """The number under which most labels are their sweep's strongest beam, unless it is stated."""
    if power_db is None:
        return stated
    strongest = best_beams(power_db)
    offsets = (label - strongest)[(strongest != NO_BEAM) & ~np.isnan(label)]
    agreeing = [int((offsets == first).sum()) for first in (0, 1)]
    best = int(np.argmax(agreeing))
    if agreeing[best] > len(offsets) / 2:
        if stated not in (None, best):
            raise BeamsightError(
                f"{where}: its sweeps show that beams count from {best}, and not from {stated}"
            )
        return best
    # Labels from another sweep than the stored one often miss its strongest beam, to either side.
    if stated is None and agreeing[0] - agreeing[1] > _DEVIATIONS * np.sqrt(sum(agreeing)):
        raise BeamsightError(f"{where}: its beams may count from 0 or from 1; {_STATE_FIRST}")
    return stated


def _first_by_range(known: np.ndarray, num_beams: int, where: str) -> int:
    if len(known) and known.min() > 0 and known.max() < num_beams:
        raise BeamsightError(f"{where}: its beams may count from 0 or from 1; {_STATE_FIRST}")
    return int(0 not in known)


def labelled_beams(
    label: np.ndarray, power_db: np.ndarray | None, num_beams: int, where: str, stated: int | None
) -> np.ndarray:
    """The labels, or else the strongest beam, unless labels and sweeps do not belong together."""
    best_beam = beam_indices(label, power_db, num_beams, where, stated=stated)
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
