"""Front ends by the name under which MODEL stores them."""

from beamsight.sensors import published
from beamsight.sensors.clock import ClockFrontEnd
from beamsight.sensors.front_end import FrontEnd
from beamsight.sensors.gnss import GnssFrontEnd
from beamsight.sensors.sweep import SweepFrontEnd

FRONT_ENDS: dict[str, type[FrontEnd]] = {
    "clock": ClockFrontEnd,
    "gnss": GnssFrontEnd,
    "sweep": SweepFrontEnd,
    "image": published.ImageFrontEnd,
    "points": published.PointsFrontEnd,
    "range_angle": published.RangeAngleFrontEnd,
    "csi_matrix": published.CsiMatrixFrontEnd,
}
"""Saved networks depend on these features: to change them, add a front end under a new name."""
