"""The Kalman filter's two steps, for a state of any size (Bar-Shalom et al. 2001, chapter 5).

Both work in place, and can be called from Python or from other Numba functions.
"""

import numpy as np
from jaxtyping import Float
from numba import njit


@njit(cache=True)
def predict(
    mean: Float[np.ndarray, " state"],
    covariance: Float[np.ndarray, "state state"],
    transition: Float[np.ndarray, "state state"],
    noise: Float[np.ndarray, "state state"],
) -> None:
    """x = F x,  P = F P F' + Q."""
    size = len(mean)
    # Plain loops that skip zeros: F is sparse, and too small to be worth a call to BLAS.
    product = np.zeros((size, size + 1))  # F [P x]
    for i in range(size):
        for k in range(size):
            factor = transition[i, k]
            if factor != 0:
                for j in range(size):
                    product[i, j] += factor * covariance[k, j]
                product[i, size] += factor * mean[k]
    for i in range(size):
        mean[i] = product[i, size]
        for j in range(size):
            covariance[i, j] = noise[i, j]
        for k in range(size):
            factor = transition[i, k]
            if factor != 0:
                for j in range(size):
                    covariance[i, j] += factor * product[j, k]


@njit(cache=True)
def update(
    mean: Float[np.ndarray, " state"],
    covariance: Float[np.ndarray, "state state"],
    row: Float[np.ndarray, " state"],
    innovation: float,
    variance: float,
) -> float:
    """Take in one measured number z = h x + noise. Returns the innovation's variance s.

    `row` is h, `innovation` is z - h x and `variance` is the noise's, r:

        s = h P h' + r,  k = P h' / s,  x += k (z - h x),  P -= k s k'.

    A vector with independent errors is taken in one number after another.
    """
    size = len(mean)
    cross = np.zeros(size)  # P h'
    for k in range(size):
        if row[k] != 0:
            for i in range(size):
                cross[i] += row[k] * covariance[k, i]
    total = variance
    for i in range(size):
        total += row[i] * cross[i]
    inverse = 1 / total
    for i in range(size):
        mean[i] += cross[i] * inverse * innovation
        for j in range(size):
            covariance[i, j] -= cross[i] * cross[j] * inverse
    return total
