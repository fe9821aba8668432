"""The weights of the blockage probability, from labelled frames."""

import numpy as np
from jaxtyping import Float
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from beamsight.tracking.warning import USUAL_WEIGHTS

WEIGHT_PRIOR = 1.0
"""The precision of each blockage weight about its usual value."""


def fit_blockage(
    signs: Float[np.ndarray, "row sign"], blocked_within: Float[np.ndarray, "row horizon"]
) -> Float[np.ndarray, "horizon sign"]:
    """Logistic regression, with a Gaussian prior at the weights of an uncalibrated site."""
    weights = np.full(USUAL_WEIGHTS.shape, np.nan)
    for horizon, label in enumerate(blocked_within.T):
        if (known := np.isfinite(label)).any():
            usual = USUAL_WEIGHTS[horizon]
            given = (signs[known], label[known], usual)
            weights[horizon] = minimize(_log_loss, usual, given, "L-BFGS-B", jac=True).x
    return weights


def _log_loss(
    weights: np.ndarray, signs: np.ndarray, label: np.ndarray, usual: np.ndarray
) -> tuple[float, np.ndarray]:
    logit, apart = signs @ weights, weights - usual
    loss = WEIGHT_PRIOR * apart @ apart / 2 - log_expit((2 * label - 1) * logit).sum()
    return loss, WEIGHT_PRIOR * apart + (expit(logit) - label) @ signs
