"""Where vehicles drive: a Gaussian mixture over position and velocity."""

import math
from functools import cached_property
from typing import Self

import numpy as np
from jaxtyping import Float

from beamsight.support.compiled import compiled
from beamsight.support.stored import Stored

COMPONENT = np.dtype(
    [
        ("mean", float, 4),
        ("covariance", float, (4, 4)),
        ("log_traffic", float),
        ("log_entry", float),
    ]
)
"""The weights are for a vehicle that is under way, and for one that has just come."""
SLOWEST_MPS = 1.0
"""A slower vehicle has no heading."""
ENTRY_SHARE = 0.8
"""Of new vehicles, which appear where earlier ones did. The rest appear anywhere on the road."""


class Road(Stored):
    """Each component is the average of the traffic in one cell that heads one way."""

    mean: Float[np.ndarray, "component 4"]
    """East and north in metres, then the velocity in metres a second."""
    covariance: Float[np.ndarray, "component 4 4"]
    traffic_share: Float[np.ndarray, " component"]
    """Of all frames. Zero for a component that describes only where vehicles enter."""
    entry_share: Float[np.ndarray, " component"]
    """Of first frames."""

    @classmethod
    def unknown(cls) -> Self:
        none = np.zeros(0)
        shapes = {"mean": np.zeros((0, 4)), "covariance": np.zeros((0, 4, 4))}
        return cls(**shapes, traffic_share=none, entry_share=none)

    @cached_property
    def components(self) -> np.ndarray:
        """Records of `COMPONENT`."""
        components = np.zeros(len(self.mean), COMPONENT)
        components["mean"], components["covariance"] = self.mean, self.covariance
        usual = ENTRY_SHARE * self.entry_share
        with np.errstate(divide="ignore"):
            components["log_traffic"] = np.log(self.traffic_share)
            components["log_entry"] = np.log(usual + (1 - usual.sum()) * self.traffic_share)
        return components

    @cached_property
    def moments(self) -> tuple[Float[np.ndarray, " 2"], Float[np.ndarray, "2 2"]]:
        """The mean and covariance of a new vehicle's position; NaN if the road is unknown."""
        if not len(self.mean):
            return np.full(2, np.nan), np.full((2, 2), np.nan)
        weight = np.exp(self.components["log_entry"])
        centre_m = weight @ self.mean[:, :2]
        offset_m = self.mean[:, :2] - centre_m
        within_m2 = np.tensordot(weight, self.covariance[:, :2, :2], 1)
        return centre_m, within_m2 + (weight * offset_m.T) @ offset_m


@compiled
def gaussian_terms(
    east: float, north: float, east_variance: float, covariance: float, north_variance: float
) -> tuple[float, float]:
    """Of a 2-D residual: its squared Mahalanobis distance and the log of its Gaussian density."""
    determinant = east_variance * north_variance - covariance**2
    squared = north_variance * east**2 - 2 * covariance * east * north + east_variance * north**2
    squared /= determinant
    return squared, -0.5 * (squared + math.log(determinant)) - math.log(2 * math.pi)


@compiled
def component_terms(
    component: np.ndarray, mean: np.ndarray, covariance: np.ndarray, axis: int
) -> tuple[float, float]:
    """`gaussian_terms` between a component and a state: in position at axis 0, velocity at 2."""
    own, east, north = component["covariance"], axis, axis + 1
    return gaussian_terms(
        mean[east] - component["mean"][east],
        mean[north] - component["mean"][north],
        covariance[east, east] + own[east, east],
        covariance[east, north] + own[east, north],
        covariance[north, north] + own[north, north],
    )


@compiled
def likeliest_component(
    road: np.ndarray, mean: np.ndarray, covariance: np.ndarray, gate: float
) -> tuple[int, float]:
    """The stretch that a vehicle is on, or -1; and the log of the traffic's density there."""
    best, best_log = -1, -np.inf
    reach_m2 = covariance[0, 0] + covariance[1, 1]
    for index in range(len(road)):
        component = road[index]
        apart_m2 = (mean[0] - component["mean"][0]) ** 2 + (mean[1] - component["mean"][1]) ** 2
        if apart_m2 < gate * (
            reach_m2 + component["covariance"][0, 0] + component["covariance"][1, 1]
        ):
            squared, log_place = component_terms(component, mean, covariance, 0)
            log_motion = component_terms(component, mean, covariance, 2)[1]
            log_density = component["log_traffic"] + log_place + log_motion
            if squared < gate and log_density > best_log:
                best, best_log = index, log_density
    return best, best_log
