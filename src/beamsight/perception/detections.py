"""The role of a detector, and the one form in which every scene sensor reports."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from beamsight.support.stored import Stored

CAR_SIZE_M = (4.4, 1.8, 1.5)
"""Length, width and height."""


@dataclass(frozen=True, kw_only=True)
class Detections:
    """The road users that one sensor finds in one frame. Axes are east and north of the array."""

    position_m: Float[np.ndarray, "object 2"]
    """Of the middle of the footprint."""
    covariance_m2: Float[np.ndarray, "object 2 2"]
    size_m: Float[np.ndarray, "object 3"]
    """Length, width and height; NaN where the sensor cannot tell."""
    radial_speed_mps: Float[np.ndarray, " object"]
    """Away from the sensor; NaN but for a radar."""
    sensor_m: Float[np.ndarray, " 2"]
    """Where the sensor stands."""
    is_unfamiliar: bool = False
    """Whether the sensor does not see the background that it was calibrated on."""
    confidence: Float[np.ndarray, " object"] | None = None
    """From 0 to 1: how much it looks like a road user, rather than a glimpse of anything."""
    heading_rad: Float[np.ndarray, " object"] | None = None
    """Of the length, from east towards north, give or take half a turn. NaN where unknown."""
    heading_error_rad: Float[np.ndarray, " object"] | None = None
    """Its standard deviation. The tracker expects motion along a heading that is sure."""
    size_error_m: Float[np.ndarray, "object 3"] | None = None
    """Standard deviations of `size_m`, from a sensor that knows them."""

    def __len__(self) -> int:
        return len(self.position_m)


class Detector(Stored):
    """Its fields are its calibration. It has no memory, so detections can be cached."""

    @abstractmethod
    def detect(self, measurement: np.ndarray) -> Detections | None:
        """From what `Frame` holds for the sensor. None if the sensor has failed."""
