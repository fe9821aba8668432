"""Global nearest neighbour assignment (Blackman and Popoli 1999, chapter 6)."""

import numpy as np
from jaxtyping import Float, Int
from scipy.optimize import linear_sum_assignment


def assign(
    cost: Float[np.ndarray, "row column"],
) -> tuple[Int[np.ndarray, " pair"], Int[np.ndarray, " pair"]]:
    """The rows and columns of the one-to-one pairs with the least total cost.

    A cost is relative to leaving both unpaired, so only pairs below zero are made.
    """
    rows, columns = linear_sum_assignment(np.fmin(cost, 0.0))
    is_paired = cost[rows, columns] < 0
    return rows[is_paired], columns[is_paired]
