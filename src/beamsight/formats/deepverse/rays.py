"""One DeepVerse ray file: where each user is, and the paths between it and the base station."""

from typing import NamedTuple

import numpy as np

from beamsight.formats.deepverse.config import RadioConfig
from beamsight.formats.matlab import decode_mat, listed
from beamsight.formats.source import expecting
from beamsight.geometry.arrays import direction_from_angles
from beamsight.geometry.channel import Paths
from beamsight.support.errors import BeamsightError


class User(NamedTuple):
    location_m: np.ndarray
    """(3,) in the scenario's own frame."""
    paths: Paths
    blocked: bool


class RayFile(NamedTuple):
    users: list[User]
    station_m: np.ndarray | None
    """(3,) the base station's location, which older scenarios keep in another file."""


@expecting("a cell `channels` of structs, each with its rays in `p`")
def decode_rays(content: bytes, config: RadioConfig) -> RayFile:
    variables = decode_mat(content, "channels", "rx_locs")
    channels, locations_m = listed(variables["channels"]), variables["rx_locs"]
    if channels and (len(locations_m) != len(channels) or locations_m.shape[1] < 3):
        raise BeamsightError(f"expected x, y and z in rx_locs for each of {len(channels)} users")
    users = [
        _user(channel["p"], location_m[:3].astype(float), config)
        for channel, location_m in zip(channels, locations_m, strict=False)
    ]
    station_m = variables["tx_loc"].ravel()[:3].astype(float) if "tx_loc" in variables else None
    return RayFile(users, station_m)


def _user(rays: np.ndarray, location_m: np.ndarray, config: RadioConfig) -> User:
    if not rays.size:
        rays = np.zeros((8, 0))
    if len(rays) < 8 or not np.isfinite(rays[:8, : config.num_paths]).all():
        raise BeamsightError("expected 8 or more finite values for each ray")
    kept = rays[:7, : config.num_paths].astype(float)
    phase_deg, delay_s, power_db = kept[:3]
    at_vehicle_rad, at_station_rad = np.deg2rad(kept[3:5]), np.deg2rad(kept[5:7])
    # The stored phase already holds the carrier's turn over the delay.
    gain = 10 ** (power_db / 20) * np.exp(1j * np.deg2rad(phase_deg))
    direction = direction_from_angles(*at_station_rad)
    if config.station_view:
        gain *= config.station_view.sees(direction)
    if config.vehicle_view:
        gain *= config.vehicle_view.sees(direction_from_angles(*at_vehicle_rad))
    # The copy lets go of the other rows, which would double what a scenario holds in memory.
    paths = Paths(gain.astype(np.complex64), delay_s.copy(), direction.astype(np.float32))
    return User(location_m, paths, blocked=not (rays[7] == 1).any())
