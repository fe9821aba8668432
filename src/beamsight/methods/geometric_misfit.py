"""How far a link's CSI is from what a calibrated array would hear, given its fitted paths.

An antenna with a wrong gain or phase spoils the plane wave alike at every subcarrier. The fit then
explains it with ghosts: paths from other directions, but with the very delay of the true one. A
real reflection is longer. So ghosts are not accepted as an explanation.
"""

import cmath
import math

import numpy as np
from jaxtyping import Complex, Float, Int

from beamsight.sensors.csi_fit import compiled

DISTINCT_DEVIATIONS = 3.0
"""Two delays differ if they lie this many standard deviations apart."""
SAME_AZIMUTH_BEAMWIDTHS = 0.1
"""A bounce off the road may be too short to tell by its delay, but it keeps the azimuth."""
MOST_CANCELLATION = 4.0
"""Paths this many times stronger than the CSI that they add up to are an artefact of the fit."""


@compiled
def antenna_misfit(
    csi: Complex[np.ndarray, "link row column subcarrier"],
    comb: Int[np.ndarray, " subcarrier"],
    gain: Complex[np.ndarray, "link path"],
    turns: Float[np.ndarray, "link path 3"],
    variance: Float[np.ndarray, "link path 3"],
    left_share: Float[np.ndarray, " link"],
) -> Float[np.ndarray, " link"]:
    """The unexplained share of the power at the strongest path's delay, above the noise.

    With h the antennas' response at that delay, and m that of the paths which are no ghosts, it is
    (|h - m|^2 - noise) / |h|^2. For small errors, that is the variance of the antennas' gains.
    """
    misfit = np.zeros(len(csi))
    rows, columns, band = csi.shape[1:]
    for link in range(len(csi)):
        main = np.abs(gain[link]).argmax()
        if gain[link, main] == 0:
            continue
        matched = np.exp(-1j * turns[link, main, 2] * (comb - comb[0])) / band
        left, power = np.zeros((rows, columns), np.complex128), 0.0
        for row, column, subcarrier in np.ndindex(rows, columns, band):
            value = complex(csi[link, row, column, subcarrier])
            left[row, column] += value * matched[subcarrier]
            power += (value.real**2 + value.imag**2) / csi[link].size
        heard = np.mean(left.real**2 + left.imag**2)
        for path in range(gain.shape[1]):
            if gain[link, path] == 0 or _is_ghost(turns[link], variance[link], path, main, columns):
                continue
            by_row, by_column, by_step = turns[link, path]
            leak = gain[link, path] * np.sum(matched * np.exp(1j * by_step * (comb - comb[0])))
            for row, column in np.ndindex(rows, columns):
                left[row, column] -= leak * cmath.exp(1j * (by_row * row + by_column * column))
        unexplained = np.mean(left.real**2 + left.imag**2)
        # Noise spreads over all delays, so one holds 1 / band of it, give or take.
        noise = left_share[link] * power / band
        noise *= 1 + DISTINCT_DEVIATIONS / math.sqrt(rows * columns)
        misfit[link] = max(unexplained - noise, 0.0) / heard
        if abs(gain[link, main]) ** 2 > MOST_CANCELLATION * power:
            misfit[link] = 1.0
    return misfit


@compiled
def _is_ghost(
    turns: Float[np.ndarray, "path 3"],
    variance: Float[np.ndarray, "path 3"],
    path: int,
    main: int,
    columns: int,
) -> bool:
    _, azimuth_rad, delay_rad = np.abs((turns[path] - turns[main] + np.pi) % (2 * np.pi) - np.pi)
    is_as_long = delay_rad**2 < DISTINCT_DEVIATIONS**2 * (variance[path, 2] + variance[main, 2])
    return is_as_long and azimuth_rad > SAME_AZIMUTH_BEAMWIDTHS * 2 * np.pi / columns
