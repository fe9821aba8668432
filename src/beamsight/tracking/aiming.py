"""Where to aim: the beam filter's prediction, joined with the link filter's position."""

import math
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float

from beamsight.support.compiled import compiled
from beamsight.tracking.codebook import BeamMap
from beamsight.tracking.link_model import POINTING, STATE_SIZE, VELOCITY

AIM = np.dtype([("direction", float), ("deviation", float), ("rate", float)])
"""In beams, and beams a second."""
RATE_REPEATS = 3.0
"""The link filter's velocity is a new measurement only about every so many frames."""
RATE_MISFIT = 0.2
"""Of a rate that is derived from a velocity, since the curve's slope is only about right."""
DEGREES_OF_FREEDOM = 4.0
"""Of Student's t round the direction of a position."""
LEAST_PROBABILITY = 1e-3


class Curve(NamedTuple):
    """A `BeamMap`, as compiled code reads it."""

    origin_m: tuple[float, float]
    lead_s: float
    azimuth_rad: np.ndarray
    direction: np.ndarray
    noise_beams: float

    @classmethod
    def of(cls, beam_map: BeamMap) -> Self:
        return cls(*(getattr(beam_map, name) for name in cls._fields))


@compiled
def direction_at(azimuth_rad: float, curve: Curve) -> tuple[float, float]:
    """The curve and its slope. It goes straight on beyond its ends."""
    knots, piece = curve.azimuth_rad, 0
    middle_rad = (knots[0] + knots[-1]) / 2
    azimuth_rad = (azimuth_rad - middle_rad + math.pi) % (2 * math.pi) + middle_rad - math.pi
    while piece < len(knots) - 2 and azimuth_rad > knots[piece + 1]:
        piece += 1
    slope = (curve.direction[piece + 1] - curve.direction[piece]) / (
        knots[piece + 1] - knots[piece]
    )
    return curve.direction[piece] + slope * (azimuth_rad - knots[piece]), slope


@compiled
def _seen_from_array(hypothesis: np.ndarray, curve: Curve) -> tuple[float, float, float, float]:
    """A hypothesis's direction and rate, each with its variance, to first order."""
    mean, covariance = hypothesis["mean"], hypothesis["covariance"]
    east_m = mean[0] + curve.lead_s * mean[VELOCITY] - curve.origin_m[0]
    north_m = mean[1] + curve.lead_s * mean[VELOCITY + 1] - curve.origin_m[1]
    squared_m2 = east_m**2 + north_m**2 + 1e-6
    across = (-north_m / squared_m2, east_m / squared_m2)
    direction, slope = direction_at(math.atan2(north_m, east_m) + mean[POINTING], curve)
    row, rate, rate_variance, variance = np.zeros(STATE_SIZE), 0.0, 0.0, 0.0
    row[POINTING] = 1.0
    for i in range(2):
        row[i], row[VELOCITY + i] = across[i], curve.lead_s * across[i]
        rate += slope * across[i] * mean[VELOCITY + i]
        for j in range(2):
            rate_variance += across[i] * across[j] * covariance[VELOCITY + i, VELOCITY + j]
    for i in range(STATE_SIZE):
        for j in range(STATE_SIZE if row[i] else 0):
            variance += row[i] * covariance[i, j] * row[j]
    return direction, slope**2 * variance + curve.noise_beams**2, rate, slope**2 * rate_variance


@compiled
def position_hints(
    banks: np.ndarray,
    probability: Float[np.ndarray, "link hypothesis"],
    is_placed: Bool[np.ndarray, " link"],
    grid: Float[np.ndarray, " cell"],
    curve: Curve,
) -> tuple[Float[np.ndarray, "link cell"], Float[np.ndarray, "link 2"]]:
    """The likelihood of each direction, and the rate with its variance.

    They are flat and NaN unless the link `is_placed` by something other than its beams, whose
    evidence would otherwise count twice.
    """
    likelihood, rates = np.ones((len(banks), len(grid))), np.full((len(banks), 2), np.nan)
    for link in range(len(banks)):
        if not is_placed[link]:
            continue
        first = second = 0.0
        for cell in range(len(grid)):
            likelihood[link, cell] = 1e-9
        for slot in range(banks.shape[1]):
            share = probability[link, slot]
            if share > LEAST_PROBABILITY:
                direction, variance, rate, spread = _seen_from_array(banks[link, slot], curve)
                direction = min(max(direction, grid[0]), grid[-1])
                first += share * rate
                second += share * (rate**2 + spread)
                for cell in range(len(grid)):
                    base = 1 + (grid[cell] - direction) ** 2 / (variance * DEGREES_OF_FREEDOM)
                    likelihood[link, cell] += share / (base**2 * math.sqrt(base * variance))
        rates[link, 0] = first
        rates[link, 1] = RATE_REPEATS * max(second - first**2, 0.0) + (RATE_MISFIT * first) ** 2
    return likelihood, rates


@compiled
def aims(
    probability: Float[np.ndarray, "link cell"],
    rate: Float[np.ndarray, "link cell"],
    grid: Float[np.ndarray, " cell"],
) -> np.ndarray:
    """Records of `AIM`. The means are under the squared probabilities, so of the chief mode."""
    found = np.zeros(len(probability), AIM)
    for link in range(len(probability)):
        aim, total, mass, second = found[link], 0.0, 0.0, 0.0
        for cell in range(len(grid)):
            weight = probability[link, cell] ** 2
            total += weight
            aim["direction"] += weight * grid[cell]
            aim["rate"] += weight * rate[link, cell]
        aim["direction"] /= total
        aim["rate"] /= total
        for cell in range(len(grid)):
            mass += probability[link, cell]
            second += probability[link, cell] * (grid[cell] - aim["direction"]) ** 2
        aim["deviation"] = math.sqrt(second / mass)
    return found
