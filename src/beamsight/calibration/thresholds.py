"""The probability from which a link is best called blocked."""

import numpy as np
from jaxtyping import Float

CANDIDATES = np.arange(0.04, 0.81, 0.02)
USUAL_THRESHOLD = 0.5
SMOOTHING = 0.06
"""The F1 of few drives is a ragged function of the threshold, so it is averaged over this much."""


def best_thresholds(
    blocked_prob: Float[np.ndarray, "row given"], blocked_within: Float[np.ndarray, "row horizon"]
) -> tuple[float, ...]:
    """For each horizon, that with the best F1 on these rows.

    Where they hold no blockage, the probabilities themselves stand in for the labels: if they are
    right, that gives the F1 which is to be expected.
    """
    thresholds = [USUAL_THRESHOLD] * blocked_within.shape[1]
    kernel = np.exp(-(((CANDIDATES[:, None] - CANDIDATES) / SMOOTHING) ** 2) / 2)
    for horizon, (prob, label) in enumerate(zip(blocked_prob.T, blocked_within.T, strict=False)):
        known = np.isfinite(prob + label)
        prob, label = prob[known], label[known] if label[known].any() else prob[known]
        called = prob >= CANDIDATES[:, None]
        if (hits := called @ label).any():
            f1 = 2 * hits / (called.sum(axis=1) + label.sum())
            thresholds[horizon] = round(
                float(CANDIDATES[(kernel @ f1 / kernel.sum(1)).argmax()]), 2
            )
    return tuple(thresholds)
