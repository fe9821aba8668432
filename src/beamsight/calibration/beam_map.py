"""Which direction of the codebook belongs to each place: the one fit from bearing to beam."""

from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.optimize import isotonic_regression, minimize

from beamsight.calibration.statistics import deviation, frame_noise, rates
from beamsight.recording.recording import Recording
from beamsight.tracking.codebook import BeamMap

NUM_KNOTS, MOST_ROWS, FEWEST_ROWS = 9, 1500, 20
ORIGIN_PRIOR_M, LEAD_PRIOR_S = 5.0, 1.0
"""Deviations: of the array from the origin, and of the lag of the references."""
ROWS_PER_SAMPLE = 20
"""Errors along a track go together, so this many rows weigh as one against those priors."""
STIFFNESS = 1e-3
"""Of the penalty on the curve's second differences, for each row."""
OUTLIER_BEAMS = 2.0
"""The scale of the Cauchy loss."""
LEAST_NOISE_BEAMS, LEAST_POINTING_RAD = 0.4, 0.003
LEAST_EXPLAINED = 2.0
"""The directions must vary this many times as much as they stray from the curve."""
NUM_STARTS = 12


def fit_beam_map(
    training: Recording,
    references_m: Float[np.ndarray, "row 2"],
    direction: Float[np.ndarray, " row"],
    is_located: bool,
) -> BeamMap | None:
    """None if the place does not tell the direction.

    The curve is linear in its knots, so only the origin and the lead are searched for (variable
    projection). Unless the references are `is_located`, the array may stand anywhere.
    """
    states = np.hstack([references_m, np.nan_to_num(rates(training, references_m))])
    known = np.flatnonzero(np.isfinite(states[:, 0] + direction))
    if len(known) < FEWEST_ROWS:
        return None
    rows = known[:: -(-len(known) // MOST_ROWS)]
    centre_m, reach_m = references_m[rows].mean(axis=0), references_m[rows].std(axis=0).sum() + 1
    scale = np.array([*[ORIGIN_PRIOR_M if is_located else 3 * reach_m] * 2, LEAD_PRIOR_S])
    middle = np.array([0, 0, 0] if is_located else [*centre_m, 0])
    samples = min(len(known) / ROWS_PER_SAMPLE, len(rows))

    def cost(unit: np.ndarray) -> float:
        missed = _curve(_azimuths_rad(states[rows], middle + scale * unit), direction[rows])[2]
        spread = np.log(np.mean(np.log1p((missed / OUTLIER_BEAMS) ** 2)) + 1e-3)
        return float(samples * spread + unit @ unit)

    turns = np.exp(2j * np.pi * np.arange(NUM_STARTS) / NUM_STARTS)
    ring = [np.array([z.real, z.imag, 0]) for size in (0.2, 0.6) for z in size * turns]
    start = np.zeros(3) if is_located else min(ring, key=cost)
    simplex = start + np.vstack([np.zeros(3), np.eye(3) * 0.2])
    options: Any = {"initial_simplex": simplex, "xatol": 0.01, "fatol": 0.1, "maxfev": 150}
    fitted = middle + scale * minimize(cost, start, method="Nelder-Mead", options=options).x

    azimuth_rad = np.full(len(training), np.nan)
    azimuth_rad[known] = _azimuths_rad(states[known], fitted)
    knots_rad, curve, _ = _curve(azimuth_rad[rows], direction[rows])
    sign = np.sign(curve[-1] - curve[0])
    missed = direction - np.interp(azimuth_rad, knots_rad, curve)
    if not direction[known].std() > LEAST_EXPLAINED * deviation(missed) or not sign:
        return None
    # A slight tilt keeps a flat stretch invertible.
    curve = sign * (isotonic_regression(sign * curve).x + 0.02 * np.arange(NUM_KNOTS))
    noise = max(frame_noise(training, missed, deviation(missed)), LEAST_NOISE_BEAMS)
    lasting = np.sqrt(max(deviation(missed) ** 2 - noise**2, 0))
    beams_per_rad = np.ptp(curve) / np.ptp(knots_rad)
    return BeamMap(
        origin_m=tuple(fitted[:2].tolist()),
        lead_s=float(fitted[2]),
        azimuth_rad=knots_rad,
        direction=curve,
        noise_beams=noise,
        pointing_rad=max(float(lasting / beams_per_rad), LEAST_POINTING_RAD),
    )


def _azimuths_rad(
    states: Float[np.ndarray, "row 4"], fitted: np.ndarray
) -> Float[np.ndarray, " row"]:
    """Continuous about their mean."""
    place = (states[:, :2] + fitted[2] * states[:, 2:] - fitted[:2]) @ [1, 1j]
    ahead = np.mean(place / (np.abs(place) + 1e-9))
    return np.angle(ahead) + np.angle(place * ahead.conjugate())


def _curve(azimuth_rad: np.ndarray, direction: np.ndarray) -> tuple[np.ndarray, ...]:
    """The knots, the piecewise linear curve at them, and the residuals; by reweighted squares."""
    low_rad, high_rad = np.quantile(azimuth_rad, [0.005, 0.995])
    knots_rad = np.linspace(low_rad - 1e-3, high_rad + 1e-3, NUM_KNOTS)
    hats = np.column_stack([np.interp(azimuth_rad, knots_rad, unit) for unit in np.eye(NUM_KNOTS)])
    bends = np.diff(np.eye(NUM_KNOTS), 2, axis=0)
    weight, penalty = np.ones(len(direction)), STIFFNESS * len(direction) * bends.T @ bends
    for _ in range(4):
        weighted = hats.T * weight
        curve = np.linalg.lstsq(weighted @ hats + penalty, weighted @ direction)[0]
        missed = direction - hats @ curve
        weight = 1 / (1 + (missed / OUTLIER_BEAMS) ** 2)
    return knots_rad, curve, missed
