"""The errors of the vehicles' GNSS reports."""

import numpy as np
from jaxtyping import Float

from beamsight.calibration.statistics import deviation, rates
from beamsight.geometry.radius import RADIUS95_DEVIATIONS
from beamsight.recording.recording import NOMINAL_STEP_S, Recording
from beamsight.tracking.site import GnssErrors

LEAST_NOISE_M, LEAST_BIAS_M = 0.1, 0.05
LATENCY_PRIOR_S = 1.0
"""The deviation of a site's mean latency, before its data is seen."""
LATENCY_SPREAD = 0.25
"""Of the mean latency: the most by which receivers are taken to differ."""
NOISE_QUANTILE = 0.98
DRIFT_FRAMES, MEMORY_S = 10, (10.0, 1000.0)
FEWEST_TRACKS = 3


def assumed_errors(training: Recording | None, error95_m: float, is_checked: bool) -> GnssErrors:
    """With no reference. The bias is estimated only if a scene sensor `is_checked` against it."""
    errors = GnssErrors(bias_m=0.0, stated95_m=error95_m)
    if is_checked:
        errors = GnssErrors(bias_m=error95_m / RADIUS95_DEVIATIONS, latency_s=0.1)
    if training is None or training.gnss_m is None:
        return errors
    step_m = training.gnss_m - training.previous(training.gnss_m)
    # A second difference leaves the motion out, and has six times the noise's variance.
    noise_m = np.hypot(*(step_m - training.previous(step_m)).T) / np.sqrt(6)
    if np.isnan(noise_m).all():
        return errors
    # From the tail, as real fixes are smooth but for frames that are dropped or stamped late.
    typical_m = np.nanquantile(noise_m, NOISE_QUANTILE) / np.sqrt(-2 * np.log(1 - NOISE_QUANTILE))
    return errors.changed(noise_m=float(np.hypot(typical_m, LEAST_NOISE_M)))


def fit_errors(
    training: Recording, references_m: Float[np.ndarray, "row 2"], error95_m: float
) -> GnssErrors:
    """Least squares of fix - position = mean - latency * velocity.

    Errors last for a whole pass, so the tracks and not the frames are the independent samples,
    and a ridge keeps few of them from inventing a mean.
    """
    assumed = assumed_errors(training, error95_m, True)
    if training.gnss_m is None:
        return assumed
    error_m, velocity = training.gnss_m - references_m, np.nan_to_num(rates(training, references_m))
    size_m = np.hypot(*error_m.T)
    usual_m = np.nanmedian(size_m) if np.isfinite(size_m).any() else 0
    known = size_m <= 5 * usual_m
    num_tracks = len(np.unique(training.track_of_row[known]))
    if num_tracks < FEWEST_TRACKS:
        return assumed
    error_m, velocity = error_m[known], velocity[known]
    design = np.dstack([np.broadcast_to(np.eye(2), (len(velocity), 2, 2)), -velocity]).reshape(
        -1, 3
    )
    normal, moment = (design.T @ x * num_tracks / len(error_m) for x in (design, error_m.ravel()))
    variance_m2 = np.mean((error_m.ravel() - design @ np.linalg.lstsq(normal, moment)[0]) ** 2)
    ridge = np.diag([1.0, 1.0, variance_m2 / LATENCY_PRIOR_S**2 + 1e-9])
    fitted = np.linalg.solve(normal + ridge, moment)
    left_m = error_m - (design @ fitted).reshape(-1, 2)

    # What is left along the motion, beyond what is left across it, is latency that differs.
    squared_mps2 = (velocity**2).sum(axis=1)
    along_m2 = np.vecdot(left_m, velocity) ** 2 / np.maximum(squared_mps2, 1.0)
    total_m2 = (left_m**2).sum(axis=1).mean()
    excess_s = np.sqrt(max(2 * along_m2.mean() - total_m2, 0.0) / max(squared_mps2.mean(), 1.0))
    latency_s = min(excess_s, assumed.latency_s + LATENCY_SPREAD * abs(fitted[2]))
    bias_m2 = max((total_m2 - latency_s**2 * squared_mps2.mean()) / 2, LEAST_BIAS_M**2)

    # A Gauss-Markov process changes by a variance of 2 bias^2 t / memory in a short time t.
    now_m = np.full((len(training), 2), np.nan)
    now_m[known] = left_m
    before_m = now_m
    for _ in range(DRIFT_FRAMES):
        before_m = training.previous(before_m)
    drift_m2 = deviation(now_m - before_m, np.sqrt(bias_m2)) ** 2 + 1e-9
    memory_s = 2 * bias_m2 * DRIFT_FRAMES * (training.usual_step_s or NOMINAL_STEP_S) / drift_m2
    return assumed.changed(
        bias_m=float(np.sqrt(bias_m2)),
        memory_s=float(np.clip(memory_s, *MEMORY_S)),
        mean_m=tuple(fitted[:2].tolist()),
        mean_latency_s=float(fitted[2]),
        latency_s=float(latency_s),
    )
