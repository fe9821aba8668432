"""The scene's tracks as users get them: every road user, connected or not."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from beamsight.tracking.street import View

COLUMNS = (
    *("track", "east_m", "north_m", "east_mps", "north_mps"),
    *("length_m", "width_m", "height_m", "heading_deg"),
)


@dataclass(frozen=True, kw_only=True)
class RoadUser:
    track: int
    """The same for as long as the road user is followed."""
    position_m: np.ndarray
    """East and north of the RSU, of the middle of the footprint."""
    velocity_mps: np.ndarray
    size_m: np.ndarray
    """Length, width and height."""
    heading_deg: float
    """Of the length, from east towards north."""
    vehicle: str | None
    """The link that is assigned to it."""


def shown(view: View, assigned: np.ndarray) -> np.ndarray:
    """(track, `COLUMNS`) of the tracks that are confirmed, or whose number is `assigned`."""
    from beamsight.tracking.scene import CONFIRMED  # Loads Numba, which only tracking needs.

    tracks = view.tracks
    table = np.column_stack(
        [tracks.number, tracks.mean, tracks.size_m, np.degrees(tracks.heading_rad)]
    )
    return table[(tracks.existence >= CONFIRMED) | np.isin(tracks.number, assigned)]


def road_users(view: View, vehicles: Mapping[int, str]) -> list[RoadUser]:
    """`vehicles` is by the number of a track."""
    return [
        RoadUser(
            track=int(row[0]),
            position_m=row[1:3],
            velocity_mps=row[3:5],
            size_m=row[5:8],
            heading_deg=float(row[8]),
            vehicle=vehicles.get(int(row[0])),
        )
        for row in shown(view, np.array(list(vehicles)))
    ]
