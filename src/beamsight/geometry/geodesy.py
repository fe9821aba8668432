"""WGS 84 latitude and longitude to and from metres east and north of the RSU."""

import numpy as np
import pymap3d

MAX_RANGE_M = 5000.0
"""No mmWave link reaches this far, so such a fix is a fault of the receiver."""
_EARTH = pymap3d.Ellipsoid.from_name("wgs84")


class TangentPlane:
    """The ground round (..., 2) origins. Made once, it places a fix in microseconds."""

    def __init__(self, origin_deg: np.ndarray) -> None:
        self._origin_m = _earth_centred_m(origin_deg)
        latitude_deg, longitude_deg = origin_deg[..., 0], origin_deg[..., 1]
        axes = [pymap3d.enu2uvw(*unit, latitude_deg, longitude_deg) for unit in np.eye(2, 3)]
        self._axes = np.moveaxis(np.array(axes), (0, 1), (-2, -1))

    def local_m(self, point_deg: np.ndarray) -> np.ndarray:
        """(..., 2) latitude and longitude to (..., 2) east and north. NaN stays NaN."""
        return np.matvec(self._axes, _earth_centred_m(point_deg) - self._origin_m)


def _earth_centred_m(point_deg: np.ndarray) -> np.ndarray:
    point_rad = np.deg2rad(point_deg)
    sine, cosine = np.sin(point_rad), np.cos(point_rad)
    squared = _EARTH.eccentricity**2
    normal_m = _EARTH.semimajor_axis / np.sqrt(1 - squared * sine[..., :1] ** 2)
    level = cosine[..., :1]
    parts = [level * cosine[..., 1:], level * sine[..., 1:], (1 - squared) * sine[..., :1]]
    return normal_m * np.concatenate(parts, axis=-1)


def local_from_geodetic(point_deg: np.ndarray, origin_deg: np.ndarray) -> np.ndarray:
    return TangentPlane(origin_deg).local_m(point_deg)


def geodetic_from_local(position_m: np.ndarray, origin_deg: np.ndarray) -> np.ndarray:
    """The inverse of `local_from_geodetic`; a third coordinate is ignored."""
    latitude_deg, longitude_deg, _ = pymap3d.enu2geodetic(
        position_m[..., 0], position_m[..., 1], 0.0, origin_deg[..., 0], origin_deg[..., 1], 0.0
    )
    return np.stack([latitude_deg, longitude_deg], axis=-1)


def without_height(place_m: np.ndarray) -> np.ndarray:
    """(row, 2) as (row, 3), with NaN for up."""
    return np.concatenate([place_m, np.full((len(place_m), 1), np.nan, place_m.dtype)], axis=1)


def is_fix(point_deg: np.ndarray) -> np.ndarray:
    """Whether (..., 2) are possible coordinates. Receivers write (0, 0) when they have no fix."""
    return (np.abs(point_deg) <= (90, 180)).all(axis=-1) & point_deg.any(axis=-1)
