"""Radar cubes worked out from each antenna's distance to each scatterer at each chirp."""

import numpy as np

LIGHT_M_S = 299_792_458.0
CHIRP = {"carrier_hz": 77e9, "slope_hz_per_s": 15e12, "sample_rate_hz": 4e6, "chirp_period_s": 8e-5}
"""It sees to 40 m, and to 12 m/s."""


def cube_of(place_m, velocity_mps, *, shape=(4, 128, 64), transmitters=1, strength=1.0, seed=0):
    """Scatterers (n, 3) are in the sensor's axes. The noise is as strong as a `strength` of 1."""
    antenna, sample, chirp = map(np.arange, shape)
    wavelength_m = LIGHT_M_S / CHIRP["carrier_hz"]
    turn = antenna // (shape[0] // transmitters) / transmitters
    time_s = (chirp + turn[:, None]) * CHIRP["chirp_period_s"]
    receivers_m = np.outer(antenna, [0, wavelength_m / 2, 0])[:, None]
    cube = np.random.default_rng(seed).normal(0, 0.5**0.5, (*shape, 2)) @ [1, 1j]
    for start_m, moving_mps in zip(place_m, velocity_mps, strict=True):
        now_m = start_m + time_s[..., None] * moving_mps
        out_m = np.linalg.norm(now_m, axis=-1)
        # In beamsight's convention the phase across the antennas grows towards the target.
        way_m = 3 * out_m - np.linalg.norm(now_m - receivers_m, axis=-1)
        beat_hz = 2 * CHIRP["slope_hz_per_s"] * np.linalg.norm(start_m) / LIGHT_M_S
        tone = np.exp(2j * np.pi * beat_hz * sample / CHIRP["sample_rate_hz"])
        cube += strength * np.exp(2j * np.pi * way_m / wavelength_m)[:, None] * tone[:, None]
    return cube.astype(np.complex64)
