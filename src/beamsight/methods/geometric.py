"""`geometric`: a position from the angle and delay of the direct path, with no training."""

import numpy as np

from beamsight.geometry.arrays import CsiLayout
from beamsight.methods.classical_settings import GeometricSettings
from beamsight.methods.estimator import Estimates, Estimator, State
from beamsight.methods.geometric_misfit import antenna_misfit
from beamsight.methods.geometric_placement import CAR_HEIGHT_M, STATUSES, Site, place_links
from beamsight.sensors.csi_limits import unresolved
from beamsight.sensors.csi_paths import PathFinder
from beamsight.sensors.observations import Observations
from beamsight.support.errors import BeamsightError

USUAL_HEIGHTS = ((0.9, CAR_HEIGHT_M, 0.4), (0.05, 3.0, 0.7), (0.05, -CAR_HEIGHT_M, 0.4))
"""Weight, metres above the road and deviation: a car, a lorry, and a car's image in the road."""
USUAL_ARRAY_HEIGHT_M = (5.0, 2.5)
"""Mean and deviation, for data that does not say."""
KNOWN_HEIGHT_DEVIATION_M = 0.1
"""Roads slope and vehicles pitch."""


class Geometric(Estimator):
    def __init__(self, layout: CsiLayout, settings: GeometricSettings | None = None) -> None:
        settings = settings or GeometricSettings()
        self._finder = PathFinder(layout, settings.most_paths)
        self._comb = layout.comb
        self._statuses = np.array(STATUSES, object)
        limits = _tolerable_limits(layout, settings)
        known_up_m, heights = _heights(layout, settings.antenna_height_m)
        self._site = Site(
            world_from_panel=np.array(layout.array.world_from_panel, order="C"),
            units_per_turn=self._finder.units_per_turn,
            misfit_variance=_misfit_variance(layout) * self._finder.units_per_turn[:2] ** 2,
            resolved=np.array([name not in limits for name in ("elevation", "azimuth", "range")]),
            heights=heights,
            known_up_m=known_up_m,
            wrap_m=layout.wrap_m,
            max_range_m=settings.max_range_m,
            strong_share=10 ** (-settings.strong_within_db / 10),
        )

    def step(self, seen: Observations, state: State) -> tuple[Estimates, State]:
        layout = self._finder.layout
        csi = np.ascontiguousarray(seen.csi_as(layout), np.complex64)
        found = self._finder.find(csi)
        panel = csi.reshape(len(csi), layout.array.rows, layout.array.columns, len(self._comb))
        misfit = antenna_misfit(panel, self._comb, *found)
        position_m, radius_m, status = place_links(*found[:3], misfit, self._site)
        return (
            Estimates(position_m=position_m, radius95_m=radius_m, status=self._statuses[status]),
            state,
        )


def _tolerable_limits(layout: CsiLayout, settings: GeometricSettings) -> dict[str, str]:
    """A known height stands in for the elevation or for the range, but not for both."""
    limits = unresolved(layout)
    height_helps = len(limits) == 1 and "azimuth" not in limits
    if limits and not (height_helps and settings.antenna_height_m is not None):
        instead = "; or give --antenna-height" if height_helps else ""
        raise BeamsightError(f"geometric cannot resolve {', nor '.join(limits.values())}{instead}")
    return limits


def _misfit_variance(layout: CsiLayout) -> np.ndarray:
    """Of a line's slope through the antennas' phases, along the rows and along the columns.

    With N antennas, n along the axis and phases of unit variance, it is 12 / (N (n^2 - 1)).
    """
    along = np.array([layout.array.rows, layout.array.columns])
    return 12 / (along.prod() * np.maximum(along**2 - 1, 1))


def _heights(layout: CsiLayout, antenna_height_m: float | None) -> tuple[float, np.ndarray]:
    """`Site.known_up_m` and `Site.heights`."""
    array_m, array_deviation_m = (
        USUAL_ARRAY_HEIGHT_M if layout.array_height_m is None else (layout.array_height_m, 0.0)
    )
    kinds = np.array(USUAL_HEIGHTS)
    known_up_m = np.nan
    if antenna_height_m is not None:
        if layout.array_height_m is None:
            raise BeamsightError("--antenna-height: the data does not say how high the array is")
        kinds = np.array([[0.95, 1, 0], [0.05, -1, 0]]) * [1, antenna_height_m, 0]
        kinds[:, 2] = KNOWN_HEIGHT_DEVIATION_M
        known_up_m = antenna_height_m - array_m
    weight, height_m, deviation_m = kinds.T
    return known_up_m, np.column_stack(
        [weight, height_m - array_m, np.hypot(deviation_m, array_deviation_m)]
    )
