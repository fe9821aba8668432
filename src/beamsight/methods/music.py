"""`music`: the classical method of Section III-A of arXiv 2508.17640, equations 5 to 12."""

import numpy as np
import scipy.fft

from beamsight.geometry.arrays import CsiLayout, direction_from_angles
from beamsight.methods.classical_settings import MusicSettings
from beamsight.methods.estimator import Estimates, Estimator, State
from beamsight.sensors.csi_limits import NEAREST_RANGE_M, unresolved
from beamsight.sensors.observations import Observations
from beamsight.support.errors import BeamsightError

INTERPOLATION = 64
"""Delay samples for each one of the plain IFFT, with `corrected`."""
LEAST_COHERENCE = 0.75
"""Share of the dominant eigenvector's power that the best steering vector must explain."""
TILE_DIRECTIONS = 2048
LINKS_AT_ONCE = 4
"""The search runs in tiles that stay in the processor's cache."""


def multiply_adds(layout: CsiLayout, settings: MusicSettings) -> int:
    """Real ones, of equations 5 and 7. The eigenvectors and the IFFT add under 1%."""
    antennas, subcarriers = layout.shape
    directions = (round(180 / settings.grid_deg) + 1) ** 2
    return 4 * antennas * (antennas * subcarriers + (antennas - 1) * directions)


class Music(Estimator):
    def __init__(self, layout: CsiLayout, settings: MusicSettings | None = None) -> None:
        if limits := unresolved(layout):
            raise BeamsightError(f"music cannot resolve {', nor '.join(limits.values())}")
        self._layout = layout
        self._settings = settings or MusicSettings()
        # The half-space in front of the panel; the one behind it has the same steering vectors.
        angles_rad = np.linspace(0, np.pi, round(180 / self._settings.grid_deg) + 1)
        azimuth_rad, zenith_rad = np.meshgrid(angles_rad - np.pi / 2, angles_rad)
        on_panel = direction_from_angles(azimuth_rad.ravel(), zenith_rad.ravel())
        self._directions = on_panel @ layout.array.world_from_panel.T
        self._steering_tiles = [
            np.ascontiguousarray(layout.array.steering(tile).T, np.complex64)
            for tile in np.split(self._directions, range(0, len(on_panel), TILE_DIRECTIONS)[1:])
        ]

    def step(self, seen: Observations, state: State) -> tuple[Estimates, State]:
        csi = seen.csi_as(self._layout)
        peak = np.abs(csi).max(axis=(1, 2))
        has_signal = np.isfinite(peak) & (peak > 0)
        position_m = np.full((len(csi), 3), np.nan)
        status = np.where(has_signal, "ok", "no signal").astype(object)
        heard = np.flatnonzero(has_signal)
        for start in range(0, len(heard), LINKS_AT_ONCE):
            links = heard[start : start + LINKS_AT_ONCE]
            scaled = (csi[links] / peak[links, None, None]).astype(np.complex64)
            direction, coherence = self._direction(scaled)
            aligned = scaled * self._layout.array.steering(direction).conj()[:, :, None]
            range_m = self._range_m(aligned if self._settings.corrected else scaled)
            position_m[links] = range_m[:, None] * direction  # (12)
            # The broadside may cancel the path that has no delay, so look along that path too.
            along_m = range_m if self._settings.corrected else self._range_m(aligned)
            delays_m = np.stack([range_m, along_m, self._layout.wrap_m - along_m])
            status[links[coherence < LEAST_COHERENCE]] = "poor fit"
            status[links[delays_m.min(axis=0) < NEAREST_RANGE_M]] = "range lost"
        return Estimates(position_m=position_m, status=status), state

    def _direction(self, csi: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Unit vectors (link, 3), and |u_1^H a|^2 / |a|^2 there, which is 1 for a plane wave."""
        covariance = csi @ csi.conj().swapaxes(1, 2) / csi.shape[2]  # (5)
        noise_space = np.linalg.eigh(covariance)[1][:, :, :-1]  # (6)
        adjoint = noise_space.conj().swapaxes(1, 2).reshape(-1, csi.shape[1])
        tiles = []
        for steering in self._steering_tiles:
            # The denominator of (7) is |U_n^H a|^2: the squares of real and imaginary parts.
            parts = (adjoint @ steering).view(np.float32).reshape(len(csi), csi.shape[1] - 1, -1)
            tiles.append(np.einsum("lnd,lnd->ld", parts, parts))
        squares = np.concatenate(tiles, axis=1)
        in_noise_space = squares[:, ::2] + squares[:, 1::2]
        coherence = 1 - in_noise_space.min(axis=1) / csi.shape[1]
        return self._directions[in_noise_space.argmin(axis=1)], coherence  # (8)

    def _range_m(self, csi: np.ndarray) -> np.ndarray:
        comb = self._layout.comb
        # The IFFT of (9) and the mean of (10) commute, and this order needs one transform.
        spectrum = np.zeros((len(csi), comb.max() + 1), complex)
        spectrum[:, comb] = csi.mean(axis=1)
        num_delays = spectrum.shape[1] * (INTERPOLATION if self._settings.corrected else 1)
        peak = np.abs(scipy.fft.ifft(spectrum, num_delays)).argmax(axis=1)  # (11)
        return peak * self._layout.wrap_m / num_delays
