"""The beam filter: in which direction a link lies, how fast that turns, and its gain.

A few probes leave several directions open, as a side lobe looks like a weak main lobe. So the
direction has a probability for each cell of a grid, and each cell has a Gaussian for the rate and
one for the gain: a Rao-Blackwellised point-mass filter (Smidl and Gasperin 2013).
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from beamsight.support.compiled import compiled
from beamsight.tracking.codebook import Codebook

CELL = np.dtype(
    [
        ("probability", float),
        ("rate", float),
        ("rate_variance", float),
        ("gain_db", float),
        ("gain_variance", float),
    ]
)
"""The rate is in units of the cell's usual one, and the gain is above the cell's usual one."""
READING = np.dtype(
    [("direction", float), ("variance", float), ("gain_db", float), ("peak_db", float)]
)
"""The posterior after a measurement, NaN where there was none; and the strongest power in it."""

RATE_NOISE_PER_S = 0.1
"""The variance that the rate gains in a second, in units of the usual rate."""
DIRECTION_NOISE_S = 0.01
"""Times the usual rate squared: the variance that the direction gains in a second."""
JUMPS_PER_S = 0.02
"""How often the direction turns out to be another one altogether."""
GAIN_MEMORY_S = 1.0
INDEPENDENT_BEAMS = 12.0
"""Neighbouring beams share their errors, so a sweep counts as at most this many readings."""
DEGREES_OF_FREEDOM = 6.0
"""Of Student's t, for the misfit and for the gain's change. Fades and reflections are common."""
LEAST_GAIN_SHARE = 0.1
"""Of its last value, to which the gain may fall in one frame."""
NEGLIGIBLE = 1e-4
"""Of the likeliest cell's probability."""
DEVIATIONS = 3.5
"""Out to which a cell's probability is spread."""
PER_DB = math.log(10) / 10


class BeamModel(NamedTuple):
    """The tables of a `Codebook`, as compiled code reads them."""

    grid: np.ndarray
    pattern: np.ndarray
    precision: np.ndarray
    floor: np.ndarray
    gain_db: np.ndarray
    gain_deviation_db: float
    fading_db: float
    best_share: np.ndarray
    usual_rate: np.ndarray

    @classmethod
    def of(cls, codebook: Codebook) -> Self:
        tables: dict[str, Any] = {name: getattr(codebook, name, None) for name in cls._fields}
        return cls(**tables | {"precision": codebook.misfit**-2})


def entering(codebook: Codebook) -> np.ndarray:
    """(cell,) records of `CELL`: the prior of a new link."""
    cells = np.zeros(len(codebook.grid), CELL)
    cells["probability"], cells["rate"] = codebook.entry_share, codebook.entry_rate[:, 0]
    cells["rate_variance"] = codebook.entry_rate[:, 1] ** 2
    cells["gain_variance"] = codebook.gain_deviation_db**2
    return cells


@compiled
def measure(
    links: np.ndarray,
    level_db: Float[np.ndarray, "link beam"],
    best_beam: Int[np.ndarray, " link"],
    model: BeamModel,
) -> np.ndarray:
    """Bayes' rule with the powers that are not NaN, or else with the best beam's number alone."""
    readings = np.empty(len(links), READING)
    beams, power = np.empty(level_db.shape[1], np.int64), np.empty(level_db.shape[1])
    log_likelihood = np.empty(links.shape[1])
    for link in range(len(links)):
        cells, reading, count, peak_db = links[link], readings[link], 0, -np.inf
        for beam in range(level_db.shape[1]):
            if not math.isnan(level_db[link, beam]):
                beams[count], power[count] = beam, math.exp(PER_DB * level_db[link, beam])
                count, peak_db = count + 1, max(peak_db, level_db[link, beam])
        reading["direction"] = reading["variance"] = reading["gain_db"] = np.nan
        reading["peak_db"] = peak_db if count else np.nan
        if not count and best_beam[link] < 0:
            continue
        for index in range(len(cells)):
            if count:
                log_likelihood[index] = _fit(cells[index], index, beams[:count], power, model)
            else:
                log_likelihood[index] = math.log(model.best_share[index, best_beam[link]])
        top, total, first, second, gain_db = log_likelihood.max(), 0.0, 0.0, 0.0, 0.0
        for index in range(len(cells)):
            cells[index]["probability"] *= math.exp(log_likelihood[index] - top)
            total += cells[index]["probability"]
        for index in range(len(cells)):
            share = cells[index]["probability"] = cells[index]["probability"] / total
            first += share * model.grid[index]
            second += share * model.grid[index] ** 2
            gain_db += share * cells[index]["gain_db"]
        reading["direction"], reading["variance"] = first, max(second - first**2, 0.0)
        reading["gain_db"] = gain_db if count else np.nan
    return readings


@compiled
def _fit(
    cell: np.ndarray, index: int, beams: np.ndarray, power: np.ndarray, model: BeamModel
) -> float:
    """The log likelihood of y = gain * pattern + floor in one direction; updates its gain.

    The model is linear in the gain, so weighted least squares gives that in closed form.
    """
    share = min(INDEPENDENT_BEAMS / len(beams), 1.0)
    information = match = energy = log_scale = 0.0
    scale = 1.0
    for number in range(len(beams)):
        beam = beams[number]
        weight = share * model.precision[index, beam] / power[number] ** 2
        pattern, signal = model.pattern[index, beam], power[number] - model.floor[beam]
        information += weight * pattern**2
        match += weight * pattern * signal
        energy += weight * signal**2
        scale *= model.precision[index, beam]
        if number % 32 == 31:  # One logarithm for many beams, before their product overflows.
            log_scale, scale = log_scale + math.log(scale), 1.0
    fitted, misfit = match / information, max(energy - match**2 / information, 0.0)
    prior = math.exp(PER_DB * (model.gain_db[index] + cell["gain_db"]))
    # A Gaussian that stands in for the log-normal prior, on the side where the fit lies.
    variance = PER_DB**2 * cell["gain_variance"] * prior * max(fitted, prior / 4)
    surprise = (fitted - prior) ** 2 / (variance + 1 / information)
    variance *= max((DEGREES_OF_FREEDOM + surprise) / (DEGREES_OF_FREEDOM + 1), 1.0)
    kalman_gain = variance / (variance + 1 / information)
    change = max(1 + kalman_gain * (fitted / prior - 1), LEAST_GAIN_SHARE)
    cell["gain_db"] += math.log(change) / PER_DB
    cell["gain_variance"] *= 1 - kalman_gain
    return 0.5 * (
        share * (log_scale + math.log(scale))
        + math.log(1 - kalman_gain)
        - (DEGREES_OF_FREEDOM + share * len(beams)) * math.log1p(misfit / DEGREES_OF_FREEDOM)
        - (DEGREES_OF_FREEDOM + 1) * math.log1p(surprise / DEGREES_OF_FREEDOM)
    )


@compiled
def turn(
    links: np.ndarray,
    step_s: Float[np.ndarray, " link"],
    rate_hints: Float[np.ndarray, "link 2"],
    model: BeamModel,
) -> None:
    """The time update: each cell's probability moves on at its rate, and spreads.

    A hint is a measured rate in beams a second and its variance, or NaN. Where probability
    arrives tells what its rate was, which is a Kalman update; arrivals are merged by moments.
    """
    size = links.shape[1]
    width = (model.grid[-1] - model.grid[0]) / (size - 1)
    for link in range(len(links)):
        cells, step = links[link], step_s[link]
        if step <= 0:
            continue
        sums, top, kept = np.zeros((size, 5)), 0.0, math.exp(-step / GAIN_MEMORY_S)
        for cell in cells:
            top = max(top, cell["probability"])
        for index in range(size):
            cell, usual = cells[index], model.usual_rate[index]
            if cell["probability"] < NEGLIGIBLE * top:
                continue
            rate, variance = cell["rate"], cell["rate_variance"] + RATE_NOISE_PER_S * step
            if not math.isnan(rate_hints[link, 0]):
                kalman_gain = variance / (variance + rate_hints[link, 1] / usual**2)
                rate += kalman_gain * (rate_hints[link, 0] / usual - rate)
                variance *= 1 - kalman_gain
            halfway = min(max(round(index + rate * usual * step / width / 2), 0), size - 1)
            reach = model.usual_rate[halfway] * step / width  # Cells for each unit of rate.
            centre = min(max(index + rate * reach, 0.0), size - 1.0)
            # A quarter of a cell squared keeps the grid from holding the direction back.
            spread = reach**2 * (variance + DIRECTION_NOISE_S / step) + 0.25
            slope, scale = variance * reach / spread, cell["probability"] / math.sqrt(spread)
            gain_db = kept * cell["gain_db"]
            gain_variance = cell["gain_variance"] + model.fading_db**2
            extent = DEVIATIONS * math.sqrt(spread)
            for to in range(
                max(math.ceil(centre - extent), 0), min(int(centre + extent) + 1, size)
            ):
                weight = scale * math.exp(-((to - centre) ** 2) / (2 * spread))
                arrived = rate + slope * (to - centre)
                sums[to, 0] += weight
                sums[to, 1] += weight * arrived
                sums[to, 2] += weight * (arrived**2 + variance * (1 - slope * reach))
                sums[to, 3] += weight * gain_db
                sums[to, 4] += weight * (gain_db**2 + gain_variance)
        _merge(cells, sums, 1 - math.exp(-JUMPS_PER_S * step), model)


@compiled
def _merge(cells: np.ndarray, sums: np.ndarray, jump_share: float, model: BeamModel) -> None:
    """From each cell's moments. A vehicle that jumps has the usual gain, and about its old rate."""
    total = rate = 0.0
    for index in range(len(cells)):
        total, rate = total + sums[index, 0], rate + sums[index, 1]
    rate, jump = rate / total, total * jump_share / len(cells)
    for index in range(len(cells)):
        cell, weight = cells[index], sums[index, 0] + jump
        cell["probability"] = weight / (total * (1 + jump_share))
        cell["rate"] = (sums[index, 1] + jump * rate) / weight
        cell["rate_variance"] = (sums[index, 2] + jump * (rate**2 + 1)) / weight - cell["rate"] ** 2
        cell["gain_db"] = sums[index, 3] / weight
        second = (sums[index, 4] + jump * model.gain_deviation_db**2) / weight
        cell["gain_variance"] = min(second - cell["gain_db"] ** 2, model.gain_deviation_db**2)
