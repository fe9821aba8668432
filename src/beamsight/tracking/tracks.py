"""What the scene tracker knows of every road user, connected or not."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int


@dataclass(frozen=True, kw_only=True)
class Tracks:
    """The tracks of one frame. Axes are east and north of the array."""

    number: Int[np.ndarray, " track"]
    """From 1, and never given twice by one tracker."""
    mean: Float[np.ndarray, "track 4"]
    """The middle of the footprint in metres, then its velocity in metres a second."""
    covariance: Float[np.ndarray, "track 4 4"]
    """Of `mean`, including the slow errors that averaging over frames does not remove."""
    size_m: Float[np.ndarray, "track 3"]
    """Length, width and height: those of a car until a sensor has measured them."""
    heading_rad: Float[np.ndarray, " track"]
    """Of the length, from east towards north. A vehicle that stops keeps it."""
    existence: Float[np.ndarray, " track"]
    """The probability that it is a road user. A new track is given at once, with a low one."""
    unseen_s: Float[np.ndarray, " track"]
    """Since its last detection."""

    def __len__(self) -> int:
        return len(self.number)
