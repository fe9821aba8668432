"""From an FMCW radar's raw samples to its moving echoes: range-Doppler FFT, CFAR and direction.

An echo from the range r, receding at v, at the angle theta to the left of the axis, gives on
antenna a at sample n of chirp m (Richards 2014, Fundamentals of Radar Signal Processing)

    exp(2 pi j (n r / max_range + m v / (2 max_speed) + a sin(theta) / 2)).
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Complex, Float
from numba import njit
from scipy.special import gammainccinv

FALSE_ALARM_CHANCE = 1e-6
"""Of one range-Doppler cell that holds only noise."""
CFAR_CELLS = 32
"""Doppler cells whose median estimates the noise at each range."""
STILL_BINS = 2
"""Doppler bins to either side of zero, into which the window spreads clutter and leakage."""
SIDE_LOBE_SHARE = 2e-3
"""The Hann window's highest side lobe is 31 dB down. An echo must stand above it."""
MOST_ECHOES = 1024
BEAMS_PER_ANTENNA = 16


class Echoes(NamedTuple):
    """Peaks of the range-Doppler map, in units that need no knowledge of the chirp."""

    range_share: Float[np.ndarray, " echo"]
    """Of the greatest range."""
    speed_share: Float[np.ndarray, " echo"]
    """Of the greatest speed, from -1 to 1."""
    snr: Float[np.ndarray, " echo"]
    """On one antenna."""
    response: Complex[np.ndarray, "echo antenna"]


class Directions(NamedTuple):
    sine: Float[np.ndarray, " echo"]
    sine_variance: Float[np.ndarray, " echo"]
    coherence: Float[np.ndarray, " echo"]
    """The share of the echo's power that one plane wave explains."""


def find_echoes(cube: Complex[np.ndarray, "antenna sample chirp"]) -> Echoes | None:
    """Ordered-statistic CFAR (Rohling 1983) along Doppler. None if the cube is blank or broken.

    Noise summed over N antennas is gamma-distributed with the shape N, which sets the threshold.
    """
    with np.errstate(all="ignore"):
        spectrum = range_doppler(cube)
    if not cube[0].imag[:, 0].any():  # Real samples: the far half is the near half's mirror image.
        spectrum = np.ascontiguousarray(spectrum[:, : cube.shape[1] // 2])
    power = _summed_power(spectrum)
    cells = np.sort(power[:, :: max(power.shape[1] // CFAR_CELLS, 1)], axis=1)
    median = cells[:, cells.shape[1] // 2]
    if not 0 < median.sum() < np.inf:
        return None
    threshold, middle = gammainccinv(len(cube), [FALSE_ALARM_CHANCE, 0.5])
    # The median of so few cells scatters, and where it is too low noise would pass.
    noise = np.maximum(median, np.median(median), dtype=float) / middle
    peaks = _peaks(power, threshold * noise)
    if len(peaks) > MOST_ECHOES:
        peaks = peaks[np.sort(np.argsort(-peaks[:, 2])[:MOST_ECHOES])]
    ranges, speeds = np.rint(peaks[:, :2]).astype(int).T
    return Echoes(
        range_share=peaks[:, 0] / cube.shape[1],
        speed_share=2 * (peaks[:, 1] - cube.shape[2] // 2) / cube.shape[2],
        snr=peaks[:, 2] / (len(cube) * noise[ranges]),
        response=spectrum[:, ranges, speeds].T,
    )


def directions(echoes: Echoes, num_transmitters: int) -> Directions:
    """The peak of each echo's beam scan, whose variance is at least 6 / (pi^2 SNR N (N^2 - 1)).

    Transmitters that chirp in turn each give one block of the antennas. A target moves between
    their turns, and the phase that this adds is taken out first.
    """
    count = echoes.response.shape[1]
    turn = np.arange(count) * num_transmitters // count / num_transmitters
    response = echoes.response * np.exp(-1j * np.pi * np.outer(echoes.speed_share, turn))
    sines, steering = _beams(count)
    scan = np.abs(response @ steering)
    coherence = scan.max(axis=1) ** 2 / (count * np.sum(np.abs(response) ** 2, axis=1))
    # A second scatterer in the cell disturbs the direction as noise does.
    disturbance = np.maximum(1 / echoes.snr, 1 / coherence - 1)
    variance = 6 * disturbance / (np.pi**2 * count * max(count**2 - 1, 1))
    return Directions(sines[scan.argmax(axis=1)], variance, coherence)


def range_doppler(
    cube: Complex[np.ndarray, "antenna sample chirp"],
) -> Complex[np.ndarray, "antenna sample chirp"]:
    """The Hann-windowed 2D FFT, by range and speed, with standstill in the middle."""
    import cv2  # Slow to import, but its FFT is twice as fast as SciPy's.

    spectrum = np.multiply(cube, _window(*cube.shape[1:]), dtype=np.complex64, order="C")
    for antenna in spectrum[..., None].view(np.float32):
        cv2.dft(antenna, antenna)
    return spectrum


@lru_cache(maxsize=2)
def _window(num_samples: int, num_chirps: int) -> Complex[np.ndarray, "sample chirp"]:
    in_range, in_speed = (np.hanning(count + 1)[:-1] for count in (num_samples, num_chirps))
    centring = np.exp(2j * np.pi * np.arange(num_chirps) * (num_chirps // 2) / num_chirps)
    return np.outer(in_range, in_speed * centring).astype(np.complex64)


@lru_cache(maxsize=2)
def _beams(count: int) -> tuple[Float[np.ndarray, " beam"], Complex[np.ndarray, "antenna beam"]]:
    sines = np.linspace(-1, 1, BEAMS_PER_ANTENNA * count + 1)[1:-1]
    return sines, np.exp(-1j * np.pi * np.outer(np.arange(count), sines))


@njit(cache=True)
def _summed_power(
    spectrum: Complex[np.ndarray, "antenna range speed"],
) -> Float[np.ndarray, "range speed"]:
    power = np.zeros(spectrum.shape[1:], np.float32)
    total = power.ravel()
    for antenna in range(len(spectrum)):
        values = spectrum[antenna].ravel()
        for cell in range(len(values)):
            total[cell] += values[cell].real ** 2 + values[cell].imag ** 2
    return power


@njit(cache=True)
def _peaks(
    power: Float[np.ndarray, "range speed"], threshold: Float[np.ndarray, " range"]
) -> Float[np.ndarray, "peak 3"]:
    """Range bin, Doppler bin and power of each moving local maximum, in the order of range."""
    num_ranges, num_speeds = power.shape
    peaks = []
    for row in range(2, num_ranges - 1):  # The first bins hold the transmitter's leakage.
        for column in range(1, num_speeds - 1):
            value = power[row, column]
            if value <= threshold[row] or abs(column - num_speeds // 2) <= STILL_BINS:
                continue
            if value < power[row - 1 : row + 2, column - 1 : column + 2].max():
                continue
            if value > SIDE_LOBE_SHARE * max(power[row].max(), power[:, column].max()):
                in_range = row + _vertex(power[row - 1, column], value, power[row + 1, column])
                in_speed = column + _vertex(power[row, column - 1], value, power[row, column + 1])
                peaks.append((in_range, in_speed, np.float64(value)))
    return np.array(peaks) if len(peaks) else np.zeros((0, 3))


@njit(cache=True, error_model="numpy")
def _vertex(before: float, peak: float, after: float) -> float:
    """Where a parabola through the three logarithms peaks, in bins from the middle one."""
    offset = np.log(np.float64(after) / before) / (
        2 * np.log(np.float64(peak) ** 2 / before / after)
    )
    return offset if abs(offset) <= 0.5 else 0.0
