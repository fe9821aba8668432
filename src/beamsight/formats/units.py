"""Times and powers in the unit that the user states. Without one, doubt is refused."""

import numpy as np

from beamsight.formats.options import PowerUnit, TimeUnit
from beamsight.recording.frame import MAX_GAP_S, epoch_unit
from beamsight.recording.recording import peak_db
from beamsight.support.errors import BeamsightError

TICKS_A_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
MOST_LINEAR = 2.0
"""DeepSense's linear powers reach about 1, and no sweep in dB stays between 0 and this."""
MOST_DB = 150.0
"""No receiver reports more, so greater powers are linear."""
USUAL_PERCENTILE = 95
"""Of the sweeps' peaks. It is held against the two above, so that a few spikes decide nothing."""
LEAST_NEGATIVE_SHARE = 0.05
"""Fewer negative powers, or those of only one or two values, mark beams that were not measured."""

_STATE_TIME = "state the unit with --time-unit or time_unit= (s, ms, us or ns)"
_STATE_POWER = "state the unit with --power-unit or power_unit= (linear or db)"


def in_seconds(time: np.ndarray, unit: TimeUnit | None, where: str) -> np.ndarray:
    """Refuses what is too large to be seconds, whatever was stated."""
    time_s = time / TICKS_A_SECOND[unit or "s"]
    latest_s = np.fmax.reduce(np.abs(time_s), initial=0)
    if epoch_unit(latest_s):
        latest = latest_s * TICKS_A_SECOND[unit or "s"]
        raise BeamsightError(
            f"{where}: the time {latest:.0f} looks like {epoch_unit(latest)} since 1970; "
            + _STATE_TIME
        )
    return time_s


def doubtful_step_s(time_s: np.ndarray, drive: np.ndarray | None) -> float | None:
    """The usual step between frames, if it is so long that no frame would follow another.

    Milliseconds that are counted from the start of a log look like that.
    """
    drive = np.zeros(len(time_s)) if drive is None else drive
    order = np.lexsort((time_s, drive))
    step_s = np.diff(time_s[order])[np.diff(drive[order]) == 0]
    step_s = step_s[step_s > 0]
    return float(np.median(step_s)) if len(step_s) and np.median(step_s) > MAX_GAP_S else None


def refuse_doubtful_steps(time_s: np.ndarray, drive: np.ndarray | None, where: str) -> None:
    if step_s := doubtful_step_s(time_s, drive):
        raise BeamsightError(
            f"{where}: its frames are {step_s:g} apart, which looks like milliseconds or less "
            f"and not like seconds; {_STATE_TIME}"
        )


def in_db(power: np.ndarray, unit: PowerUnit) -> np.ndarray:
    """(row, beam). What is not finite, or as a linear power not positive, was not measured."""
    power = np.where(np.isfinite(power), power, np.nan)
    return power if unit == "db" else 10 * np.log10(np.where(power > 0, power, np.nan))


def evident_power_unit(power: np.ndarray, where: str) -> PowerUnit:
    """Of (row, beam) powers whose unit nothing states. Those that could be either are refused."""
    measured = power[np.isfinite(power)]
    negative, peak = measured[measured < 0], _usual_peak(power)
    are_levels = len(np.unique(negative)) > 2 or peak < 0
    if are_levels and len(negative) > LEAST_NEGATIVE_SHARE * len(measured):
        # Linear powers with the noise taken off are negative too, but only just.
        if peak < 0 or (negative.min() < -MOST_LINEAR and peak < MOST_DB):
            return "db"
    elif not MOST_LINEAR < peak < MOST_DB:
        return "linear"
    raise BeamsightError(
        f"{where}: its powers, {measured.min():g} to {measured.max():g}, may be linear or in dB; "
        + _STATE_POWER
    )


def refuse_linear_powers(power_db: np.ndarray, where: str) -> None:
    """For (row, beam) powers that are in dB by their name alone."""
    peak = _usual_peak(power_db)
    if not (power_db < 0).any() and (peak <= MOST_LINEAR or peak >= MOST_DB):
        raise BeamsightError(
            f"{where}: lies within 0 to {peak:.3g}, so is not in dB; {_STATE_POWER}"
        )


def _usual_peak(power: np.ndarray) -> float:
    peaks = peak_db(np.where(np.isfinite(power), power, np.nan))
    peaks = peaks[~np.isnan(peaks)]
    return float(np.percentile(peaks, USUAL_PERCENTILE)) if len(peaks) else np.nan
