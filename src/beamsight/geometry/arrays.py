"""The RSU's antenna array and the subcarriers on which it measures CSI."""

import math
from functools import lru_cache
from typing import Self

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from beamsight.support.errors import BeamsightError
from beamsight.support.limits import BAND, CSI_VALUES
from beamsight.support.settings import Settings

SPEED_OF_LIGHT_M_S = 299_792_458.0


def direction_from_angles(azimuth_rad: np.ndarray, zenith_rad: np.ndarray) -> np.ndarray:
    """(..., 3) unit vectors. Azimuth runs from east towards north, zenith down from up."""
    horizontal = np.sin(zenith_rad)
    return np.stack(
        [horizontal * np.cos(azimuth_rad), horizontal * np.sin(azimuth_rad), np.cos(zenith_rad)],
        axis=-1,
    )


@lru_cache
def _rotation_matrix(rotation_deg: tuple[float, float, float]) -> np.ndarray:
    # Imported here because scipy.spatial would double the start-up time of every command.
    from scipy.spatial.transform import Rotation

    matrix = Rotation.from_euler("xyz", rotation_deg, degrees=True).as_matrix()
    matrix.flags.writeable = False
    return matrix


class PlanarArray(Settings):
    """A panel in its own y-z plane, facing its own +x. Antenna m is `column + columns * row`."""

    columns: PositiveInt
    rows: PositiveInt = 1
    spacing_wavelengths: PositiveFloat = 0.5
    rotation_deg: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """About the world's x, then y, then z axis."""

    @property
    def num_antennas(self) -> int:
        return self.columns * self.rows

    @property
    def world_from_panel(self) -> np.ndarray:
        """(3, 3) rotation whose columns are the panel's axes in east, north, up."""
        return _rotation_matrix(self.rotation_deg)

    def steering(self, direction: np.ndarray) -> np.ndarray:
        """(..., antenna) response to a plane wave from the world-frame unit vectors (..., 3)."""
        local = direction @ self.world_from_panel
        row, column = np.divmod(np.arange(self.num_antennas), self.columns)
        path_wavelengths = local[..., 1:2] * column + local[..., 2:3] * row
        return np.exp(2j * np.pi * self.spacing_wavelengths * path_wavelengths)


class CsiLayout(Settings):
    """What the two axes of a CSI matrix (antenna, subcarrier) mean."""

    array: PlanarArray
    carrier_hz: PositiveFloat
    bandwidth_hz: PositiveFloat
    num_subcarriers: PositiveInt
    """All that the band is divided into, measured or not."""
    subcarriers: tuple[int, ...] = Field(min_length=1)
    """The measured ones, counted from 0 at the carrier."""
    array_height_m: float | None = None
    """Above the road, where known. With it, a path's elevation tells how far it has come."""

    @model_validator(mode="after")
    def _within_limits(self) -> Self:
        BAND.check(max(self.num_subcarriers, *map(abs, self.subcarriers)), "the band")
        CSI_VALUES.check(math.prod(self.shape), "the CSI")
        return self

    @property
    def shape(self) -> tuple[int, int]:
        return self.array.num_antennas, len(self.subcarriers)

    @property
    def offsets_hz(self) -> np.ndarray:
        return np.array(self.subcarriers) * (self.bandwidth_hz / self.num_subcarriers)

    @property
    def subcarrier_step(self) -> int:
        """The coarsest comb of subcarriers on which all the measured ones lie."""
        return math.gcd(*(index - self.subcarriers[0] for index in self.subcarriers)) or 1

    @property
    def comb(self) -> np.ndarray:
        """(subcarrier,) each measured one's place on that comb, counted from the lowest."""
        return (np.array(self.subcarriers) - min(self.subcarriers)) // self.subcarrier_step

    @property
    def wrap_m(self) -> float:
        """Ranges that differ by this much give the same CSI, but for a common phase."""
        spacing_hz = self.subcarrier_step * self.bandwidth_hz / self.num_subcarriers
        return SPEED_OF_LIGHT_M_S / spacing_hz

    @property
    def range_resolution_m(self) -> float:
        """How far apart two paths must be for the measured band to part them."""
        span = int(self.comb.max())
        return self.wrap_m / (span + 1) if span else math.inf

    def __str__(self) -> str:
        spacing_mhz = self.subcarrier_step * self.bandwidth_hz / self.num_subcarriers / 1e6
        return (
            f"{self.array.columns}x{self.array.rows} antennas by {len(self.subcarriers)} "
            f"subcarriers in steps of {spacing_mhz:.3g} MHz"
        )

    def measures_like(self, other: CsiLayout) -> bool:
        """Whether a matrix's axes mean the same in both, wherever the arrays stand and point."""
        panel = {"columns", "rows", "spacing_wavelengths"}
        return (
            self.array.model_dump(include=panel) == other.array.model_dump(include=panel)
            and np.array_equal(self.comb, other.comb)
            and math.isclose(self.wrap_m, other.wrap_m, rel_tol=1e-6)
        )

    def check(self, csi: np.ndarray, where: str, *, stacked: bool = False) -> None:
        """Refuse a matrix, or a stack of them, that this layout does not describe."""
        shape = csi.shape[stacked:]
        if shape != self.shape or csi.dtype.kind != "c":
            raise BeamsightError(
                f"{where}: CSI is {csi.dtype} of shape {shape}, but must be complex of "
                f"shape {self.shape}: {self}"
            )
