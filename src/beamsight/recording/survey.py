"""What a recording states about its site: where the sensors stand and how they are built."""

from functools import lru_cache

import numpy as np
from pydantic import PositiveFloat, PositiveInt
from scipy.constants import speed_of_light
from scipy.spatial.transform import Rotation

from beamsight.support.settings import Settings


class Pose(Settings):
    """A sensor's own axes are x forward, y to its left and z up."""

    position_m: tuple[float, float, float]
    rotation_deg: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """About the world's x, then y, then z axis. A positive second angle tilts it down."""

    @property
    def world_from_sensor(self) -> np.ndarray:
        """(3, 3) rotation whose columns are the sensor's axes."""
        return _rotation(self.rotation_deg).copy()

    def to_sensor(self, point_m: np.ndarray) -> np.ndarray:
        return (point_m - self.position_m) @ self.world_from_sensor


class Pinhole(Pose):
    """A camera without distortion, whose axis passes through the middle of the image."""

    width_px: PositiveInt = 960
    height_px: PositiveInt = 540
    focal_px: PositiveFloat = 480.0

    @property
    def size_px(self) -> np.ndarray:
        return np.array([self.width_px, self.height_px])

    def project(self, point_m: np.ndarray) -> np.ndarray:
        """(..., 2) pixels right and down from the image's corner; far outside it from behind."""
        local_m = self.to_sensor(point_m)
        depth_m = np.maximum(local_m[..., :1], 0.05)
        return self.size_px / 2 - self.focal_px * local_m[..., 1:] / depth_m


class Fmcw(Pose):
    """A radar whose receivers stand in a line along its own y axis, half a wavelength apart."""

    carrier_hz: PositiveFloat = 77e9
    slope_hz_per_s: PositiveFloat = 15.015e12
    sample_rate_hz: PositiveFloat = 5e6
    chirp_period_s: PositiveFloat = 65e-6

    @property
    def wavelength_m(self) -> float:
        return speed_of_light / self.carrier_hz

    @property
    def max_range_m(self) -> float:
        """Where the beat frequency reaches the rate of the complex samples."""
        return speed_of_light * self.sample_rate_hz / (2 * self.slope_hz_per_s)


class Survey(Settings):
    """Poses are east, north and up from the RSU's array, like every position label."""

    array_height_m: float | None = None
    """Above the road."""
    sweep_array: Pose | None = None
    camera: Pinhole | None = None
    lidar: Pose | None = None
    radar: Fmcw | None = None


@lru_cache(maxsize=32)
def _rotation(angles_deg: tuple[float, float, float]) -> np.ndarray:
    return Rotation.from_euler("xyz", angles_deg, degrees=True).as_matrix()
