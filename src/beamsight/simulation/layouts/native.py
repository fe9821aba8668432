"""beamsight's own layout, which holds everything that is simulated."""

from collections.abc import Iterable
from pathlib import Path

from beamsight.formats.native.writer import write_native
from beamsight.formats.written import native_files
from beamsight.simulation.street import SimulatedPart, Street

BYTES_A_PIXEL, BYTES_A_POINT, BYTES_A_RADAR_SAMPLE = 0.35, 16, 4
HOLDS = ("gnss", "sweep", "csi", "camera", "boxes", "lidar", "radar")


def own_files(folder: Path) -> list[Path]:
    return native_files(folder, only_simulated=True)


def write(street: Street, parts: Iterable[SimulatedPart], folder: Path) -> None:
    write_native(parts, folder, site=street.site, image_format="jpg")
