"""A link's state, how it moves, and the sensors' errors.

Each sensor's slow error is part of the state, so that averaging over frames never claims more
than the sensor can give (Bar-Shalom et al. 2001, section 8.2).
"""

import math
from typing import NamedTuple

import numpy as np

from beamsight.support.compiled import compiled
from beamsight.tracking.kalman import predict, update
from beamsight.tracking.road import gaussian_terms

POSITION, VELOCITY = 0, 2
"""East and north, in metres and metres a second."""
GNSS_BIAS = 4
"""East and north, in metres."""
LATENCY = 6
"""Of the GNSS reports, in seconds."""
TRACK_ERROR = 7
"""The antenna's position less its track's: east and north, in metres."""
CLOCK = 9
"""What the offset between the two radios' clocks adds to every range, in metres."""
POINTING = 10
"""The error of the azimuth that a beam implies, in radians."""
STATE_SIZE = 11

RADIO_ONLY, COASTING = 0, -1
"""In place of a track's number: it has never had a track, or its track has ended."""
HYPOTHESIS = np.dtype(
    [
        ("log_weight", float),
        ("track", np.int64),
        ("track_variance_m2", float),
        ("support", float),
        ("is_faded", bool),
        ("mean", float, STATE_SIZE),
        ("covariance", float, (STATE_SIZE, STATE_SIZE)),
    ]
)
"""One Gaussian, given which track the vehicle is. `support` counts the measurements that it
took, and `is_faded` says that its last path was too weak for a clear one."""

ACCELERATION_M2_S3 = 1.0
"""The power spectral density of the white acceleration."""
POINTING_MEMORY_S = 2.0
"""The correlation time of that error."""
CLOCK_DRIFT_PER_S = 1e-4
"""Of the clock's variance."""
UNKNOWN_SPEED_MPS = 10.0


class LinkModel(NamedTuple):
    """What the filter assumes of a site. Each figure is a deviation unless it is named a mean."""

    gnss_bias_m: float
    gnss_memory_s: float
    gnss_noise_m: float
    gnss_mean_east_m: float
    gnss_mean_north_m: float
    mean_latency_s: float
    latency_s: float
    clock_m: float
    pointing_rad: float
    wrap_m: float
    antenna_up_m: float
    """The mean height of a vehicle's antenna above the array; NaN if unknown."""
    level_db: float
    """Of a direct path about free-space loss; infinite if the radio's gain is unknown."""


class Measurement(NamedTuple):
    """Two numbers z = H x + noise, with independent errors."""

    rows: np.ndarray
    values: tuple[float, float]
    variances: tuple[float, float]


@compiled
def start(
    hypothesis: np.ndarray, mean: np.ndarray, covariance: np.ndarray, model: LinkModel
) -> None:
    """Set a hypothesis to a position and velocity, with every error at its prior."""
    state, spread = hypothesis["mean"], hypothesis["covariance"]
    for i in range(STATE_SIZE):
        state[i] = mean[i] if i < 4 else 0.0
        for j in range(STATE_SIZE):
            spread[i, j] = covariance[i, j] if i < 4 and j < 4 else 0.0
    state[LATENCY] = model.mean_latency_s
    spread[GNSS_BIAS, GNSS_BIAS] = spread[GNSS_BIAS + 1, GNSS_BIAS + 1] = model.gnss_bias_m**2
    spread[LATENCY, LATENCY] = model.latency_s**2
    spread[CLOCK, CLOCK] = model.clock_m**2
    spread[POINTING, POINTING] = model.pointing_rad**2
    hypothesis["track"] = RADIO_ONLY
    hypothesis["track_variance_m2"] = hypothesis["support"] = 0.0
    hypothesis["is_faded"] = False


@compiled
def move(bank: np.ndarray, step_s: float, model: LinkModel) -> None:
    """Constant velocity, and a first-order Gauss-Markov process for each slow error."""
    transition, noise = np.zeros((STATE_SIZE, STATE_SIZE)), np.zeros((STATE_SIZE, STATE_SIZE))
    for i in range(STATE_SIZE):
        transition[i, i] = 1.0
    kept = math.exp(-step_s / model.gnss_memory_s)
    for axis in range(2):
        place, speed, bias = POSITION + axis, VELOCITY + axis, GNSS_BIAS + axis
        transition[place, speed] = step_s
        noise[place, place] = ACCELERATION_M2_S3 * step_s**3 / 3
        noise[place, speed] = noise[speed, place] = ACCELERATION_M2_S3 * step_s**2 / 2
        noise[speed, speed] = ACCELERATION_M2_S3 * step_s
        transition[bias, bias], noise[bias, bias] = kept, (1 - kept**2) * model.gnss_bias_m**2
    kept = math.exp(-step_s / POINTING_MEMORY_S)
    transition[POINTING, POINTING] = kept
    noise[POINTING, POINTING] = (1 - kept**2) * model.pointing_rad**2
    noise[CLOCK, CLOCK] = CLOCK_DRIFT_PER_S * step_s * model.clock_m**2
    for hypothesis in bank:
        if hypothesis["log_weight"] > -np.inf:
            predict(hypothesis["mean"], hypothesis["covariance"], transition, noise)


@compiled
def expected(hypothesis: np.ndarray, rows: np.ndarray, row: int) -> float:
    """One element of H x."""
    total = 0.0
    for i in range(STATE_SIZE):
        total += rows[row, i] * hypothesis["mean"][i]
    return total


@compiled
def _projected(covariance: np.ndarray, rows: np.ndarray, one: int, other: int) -> float:
    """One element of H P H'."""
    total = 0.0
    for i in range(STATE_SIZE):
        if rows[one, i] != 0:
            for j in range(STATE_SIZE):
                total += rows[one, i] * covariance[i, j] * rows[other, j]
    return total


@compiled
def innovation_terms(hypothesis: np.ndarray, measurement: Measurement) -> tuple[float, float]:
    """The squared Mahalanobis distance and the log density of z - H x, with S = H P H' + R."""
    rows, covariance = measurement.rows, hypothesis["covariance"]
    return gaussian_terms(
        measurement.values[0] - expected(hypothesis, rows, 0),
        measurement.values[1] - expected(hypothesis, rows, 1),
        _projected(covariance, rows, 0, 0) + measurement.variances[0],
        _projected(covariance, rows, 0, 1),
        _projected(covariance, rows, 1, 1) + measurement.variances[1],
    )


@compiled
def correct(hypothesis: np.ndarray, measurement: Measurement) -> None:
    """The Kalman update."""
    for row in range(2):
        innovation = measurement.values[row] - expected(hypothesis, measurement.rows, row)
        update(
            hypothesis["mean"],
            hypothesis["covariance"],
            measurement.rows[row],
            innovation,
            measurement.variances[row],
        )
