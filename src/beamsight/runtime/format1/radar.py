"""Radar: echoes that move. Leakage and clutter are the same in every chirp, and cancel."""

from functools import lru_cache

import numpy as np

from beamsight.runtime.format1.objects import (
    ObjectFrontEnd,
    Objects,
    Regions,
    as_columns,
)
from beamsight.sensors.raw import check_cube

THRESHOLD = 6.0
"""Times the usual power at that range."""
STILL_BINS = 3
"""Doppler bins to either side of zero, which hold what is left of the clutter."""
CELL_BINS = (5, 2)
"""In range and Doppler: echoes in touching cells are one object."""
NOMINAL_REACH_M = 50.0


class RadarFrontEnd(ObjectFrontEnd):
    sensor = "radar"
    most_objects = 16

    num_samples: int
    turn: tuple[float, float] = (NOMINAL_REACH_M, 0.0)
    """The rotation and scale, as a complex number, from places in units of the greatest range."""
    shift_m: tuple[float, float] = (0.0, 0.0)
    mirrored: bool = False

    def find(self, measurement: np.ndarray) -> tuple[Objects, bool] | None:
        check_cube(measurement, self.num_samples)
        with np.errstate(all="ignore"):
            spectrum = range_doppler(measurement)
            power = np.square(np.abs(spectrum)).sum(axis=0)
        num_ranges, num_speeds = power.shape
        some = power[:, :: max(num_speeds // 32, 1)]
        usual = np.partition(some, some.shape[1] // 2, axis=1)[:, some.shape[1] // 2]
        if not 0 < usual.sum() < np.inf:
            return None
        usual += 1e-6 * usual.mean()
        middle = num_speeds // 2
        power[:, max(middle - STILL_BINS, 0) : middle + STILL_BINS + 1] = 0
        ranges, speeds = np.divmod(np.flatnonzero(power > THRESHOLD * usual[:, None]), num_speeds)
        shape = (num_ranges // CELL_BINS[0] + 1, num_speeds // CELL_BINS[1] + 1)
        regions = Regions(shape, ranges // CELL_BINS[0], speeds // CELL_BINS[1])

        # Weighing by amplitude keeps one glint from speaking for the whole vehicle.
        weight, echoes = np.sqrt(power[ranges, speeds] / usual[ranges]), spectrum[:, ranges, speeds]
        step = (echoes[1:] * echoes[:-1].conj()).sum(axis=0) / power[ranges, speeds]
        reach, speed = (ranges + 0.1) / num_ranges, (speeds - middle) / num_speeds
        sums = regions.reduce(np.add, weight, weight * reach, weight * speed, weight * step)
        total = sums[0].real
        mean_reach, mean_speed, mean_step = (
            sums[1].real / total,
            sums[2].real / total,
            sums[3] / total,
        )
        nearest, slowest = regions.reduce(np.minimum, reach, speed)
        farthest, fastest = regions.reduce(np.maximum, reach, speed)
        place = mean_reach * np.exp(1j * np.arcsin(np.angle(mean_step) / np.pi))
        place_m = complex(*self.turn) * (place.conj() if self.mirrored else place)
        place_m += complex(*self.shift_m)
        looks = [
            np.log(total) / 2 - 2,
            5 * mean_speed,
            np.arcsinh(50 * (nearest - mean_reach)),
            np.arcsinh(50 * (farthest - mean_reach)),
            np.arcsinh(50 * (fastest - slowest)),
            np.log(1.01 - np.abs(mean_step).clip(max=1)) + 1,
        ]
        # It measures no height, so it never calls an object a blocker.
        flat = np.zeros((len(total), 2)), np.full((len(total), 1), -1.0)
        order = np.argsort(-total, kind="stable")
        parts = (as_columns(place_m), *flat, np.column_stack(looks))
        return Objects(*(part[order] for part in parts)), False


def range_doppler(cube: np.ndarray) -> np.ndarray:
    """(antenna, range, speed) from (antenna, sample, chirp), with standstill in the middle."""
    import cv2  # Slow to import, but its FFT is twice as fast as SciPy's.

    spectrum = np.multiply(cube, _window(*cube.shape[1:]), dtype=np.complex64, order="C")
    for antenna in spectrum[..., None].view(np.float32):
        cv2.dft(antenna, antenna)
    return spectrum


@lru_cache(maxsize=2)
def _window(num_samples: int, num_chirps: int) -> np.ndarray:
    """Hann's, which confines a still echo to three Doppler bins."""
    in_range, in_speed = (np.hanning(count + 1)[:-1] for count in (num_samples, num_chirps))
    centring = np.exp(2j * np.pi * np.arange(num_chirps) * (num_chirps // 2) / num_chirps)
    return np.outer(in_range, in_speed * centring).astype(np.complex64)
