"""What each beam receives from each direction, and in which direction a place lies.

A direction is counted in beams, as a fraction from 0: direction 3.5 lies between the fourth and
the fifth beam. So no angle of the codebook need be known.
"""

import math
from functools import cached_property
from typing import Self

import numpy as np
from jaxtyping import Float

from beamsight.geometry.codebook import FIELD_OF_VIEW_DEG
from beamsight.support.stored import Stored

CELLS_PER_BEAM, MOST_CELLS = 2, 512
USUAL_LOBE_SHARE = 0.055
"""Of a codebook: the deviation of a main lobe, where 64 beams oversample 16 antennas."""
USUAL_SIDE_LEVEL, USUAL_FLOOR, USUAL_MISFIT = 0.1, 1.0, 0.07
USUAL_CROSSING_S = 3.0
"""In which a vehicle passes through all the beams."""
USUAL_FADING_DB = 1.0
STRAY_SHARE = 0.03
"""Of frames, whose best beam is far from the vehicle's direction."""


def lobe_beams(num_beams: int) -> float:
    """The usual deviation of a main lobe."""
    return max(USUAL_LOBE_SHARE * num_beams, 0.5)


def direction_grid(num_beams: int) -> Float[np.ndarray, " cell"]:
    return np.linspace(0, num_beams - 1, min(CELLS_PER_BEAM * (num_beams - 1) + 1, MOST_CELLS))


class Codebook(Stored):
    """Tables over `direction_grid`. A beam receives `gain * pattern + floor`, in linear units."""

    pattern: Float[np.ndarray, "cell beam"]
    """About 1 for the best beam."""
    misfit: Float[np.ndarray, "cell beam"]
    """The deviation of a reading from that model, as a share of the reading."""
    floor: Float[np.ndarray, " beam"]
    """Against `reference_db`."""
    reference_db: float | None
    """The usual power of the best beam; None if the radio's scale is unknown."""
    gain_db: Float[np.ndarray, " cell"]
    """The usual gain, against `reference_db`."""
    gain_deviation_db: float
    """Between vehicles and places."""
    fading_db: float
    """The deviation of the gain's change from one frame to the next."""
    best_share: Float[np.ndarray, "cell beam"]
    """The probability that each beam is the best."""
    usual_rate: Float[np.ndarray, " cell"]
    """The size of the direction's change, in beams a second. It is largest abreast of the array."""
    entry_share: Float[np.ndarray, " cell"]
    """Of vehicles, which first appear in each direction."""
    entry_rate: Float[np.ndarray, "cell 2"]
    """The mean and deviation of their rate, in units of `usual_rate`."""

    @classmethod
    def usual(cls, num_beams: int) -> Self:
        """For a site that is not calibrated: equal lobes, in the order of their numbers."""
        apart = direction_grid(num_beams)[:, None] - np.arange(num_beams)
        width, cells = lobe_beams(num_beams), len(apart)
        lobe = np.exp(-((apart / width) ** 2) / 2)
        angle_rad = np.linspace(-0.5, 0.5, cells) * np.deg2rad(FIELD_OF_VIEW_DEG)
        best = np.exp(-np.abs(apart) / max(width / 5, 0.25))
        best *= (1 - STRAY_SHARE) / best.sum(axis=1, keepdims=True)
        return cls(
            pattern=USUAL_SIDE_LEVEL + (1 - USUAL_SIDE_LEVEL) * lobe,
            misfit=np.full(lobe.shape, USUAL_MISFIT),
            floor=np.full(num_beams, USUAL_FLOOR),
            reference_db=None,
            gain_db=np.zeros(cells),
            gain_deviation_db=3 * USUAL_FADING_DB,
            fading_db=USUAL_FADING_DB,
            best_share=best + STRAY_SHARE / num_beams,
            usual_rate=num_beams / USUAL_CROSSING_S * np.cos(angle_rad) ** 2,
            entry_share=np.full(cells, 1 / cells),
            entry_rate=np.tile([0.0, 1.0], (cells, 1)),
        )

    @property
    def num_beams(self) -> int:
        return len(self.floor)

    @cached_property
    def grid(self) -> Float[np.ndarray, " cell"]:
        return direction_grid(self.num_beams)

    @property
    def sweeps_db(self) -> Float[np.ndarray, "cell beam"]:
        """What a sweep would read in each direction, at the usual gain."""
        return 10 * np.log10(10 ** (self.gain_db[:, None] / 10) * self.pattern + self.floor)

    def best_beam(self, direction: Float[np.ndarray, "*batch"]) -> np.ndarray:
        """The likeliest best beam, counted from 0."""
        cell = np.searchsorted((self.grid[1:] + self.grid[:-1]) / 2, direction)
        return self._best_of_cell[cell]

    def ahead(
        self,
        direction: Float[np.ndarray, " link"],
        rate: Float[np.ndarray, " link"],
        ahead_s: Float[np.ndarray, " frame"],
    ) -> Float[np.ndarray, "link frame"]:
        """Where a direction will be, if its rate keeps its ratio to the usual one."""
        usual_s, grid = self._usual_time_s, self.grid
        pace = rate / np.interp(direction, grid, self.usual_rate)
        then_s = np.interp(direction, grid, usual_s)[:, None] + pace[:, None] * ahead_s
        return np.interp(then_s, usual_s, grid)

    @cached_property
    def _usual_time_s(self) -> np.ndarray:
        """In which a usual vehicle comes from the first direction to each other."""
        return np.cumsum(np.gradient(self.grid) / self.usual_rate)

    @cached_property
    def _best_of_cell(self) -> np.ndarray:
        return self.best_share.argmax(axis=1)


class BeamMap(Stored):
    """The direction of a vehicle at p with velocity v: a monotone curve of the azimuth of
    p + `lead_s` v - `origin_m`."""

    origin_m: tuple[float, float]
    """Where the array is found to stand. Its own GNSS fix may be metres out."""
    lead_s: float
    """By which the reference positions lag behind the radio."""
    azimuth_rad: Float[np.ndarray, " knot"]
    """Rising, within one turn."""
    direction: Float[np.ndarray, " knot"]
    """Strictly rising or strictly falling."""
    noise_beams: float
    """The deviation of a measured direction from the curve that is new in each frame."""
    pointing_rad: float
    """The deviation of the part that lasts."""

    def azimuth_of(
        self, direction: Float[np.ndarray, " link"]
    ) -> tuple[Float[np.ndarray, " link"], Float[np.ndarray, " link"]]:
        """The inverse of the curve, and the size of its slope there in radians a beam."""
        knots, azimuth_rad, slopes = self._inverse
        piece = np.searchsorted(knots[1:-1], direction)
        return azimuth_rad[piece] + slopes[piece] * (direction - knots[piece]), abs(slopes[piece])

    @cached_property
    def _inverse(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        order = slice(None, None, int(math.copysign(1, self.direction[-1] - self.direction[0])))
        knots, azimuth_rad = self.direction[order], self.azimuth_rad[order]
        return knots, azimuth_rad, np.diff(azimuth_rad) / np.diff(knots)
