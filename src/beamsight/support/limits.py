"""How large an input may be. Each limit is far above real use, and is checked before the work."""

from typing import NamedTuple

from beamsight.support.errors import BeamsightError


class TooLargeError(BeamsightError):
    """Unlike a damaged file, which costs one frame its sensor, this stops the run."""


class Limit(NamedTuple):
    most: int
    unit: str

    def check(self, count: float, where: str = "") -> None:
        if count > self.most:
            excess = f"has {count:,.0f} {self.unit}, and the limit is {self.most:,}"
            raise TooLargeError(f"{where}: {excess}" if where else excess)


FILE_BYTES = Limit(2_000_000_000, "bytes")
IMAGE_PIXELS = Limit(64_000_000, "pixels")
CLOUD_POINTS = Limit(10_000_000, "points")
POINT_VALUES = Limit(4096, "values for each point")
ARRAY_VALUES = Limit(128_000_000, "values")
CSI_VALUES = Limit(4_194_304, "antennas times subcarriers")
BAND = Limit(1_048_576, "subcarriers")
BEAMS = Limit(4096, "beams")
ZIP_EXPANSION = Limit(200, "times its size when unpacked")
SMALL_ZIP_BYTES = 100_000_000
"""A zip that unpacks to less is let through, however well it is packed."""
