"""`simulate`: from settings to a recording on disk."""

import math
import shutil
from collections.abc import Collection
from functools import partial
from importlib import import_module
from os import PathLike
from pathlib import Path
from types import ModuleType

import yaml
from threadpoolctl import threadpool_limits

from beamsight.formats.registry import SIMULATION_FILE
from beamsight.formats.written import SIMULATION_HEADING, simulation_settings
from beamsight.recording.frame import SENSORS
from beamsight.simulation.radio.sionna import SionnaTracer
from beamsight.simulation.settings import Simulation, load_settings
from beamsight.simulation.street import Street
from beamsight.simulation.world.traffic import plan_traffic
from beamsight.support.errors import BeamsightError
from beamsight.support.outputs import FolderKind, replacing_folder
from beamsight.support.progress import with_progress
from beamsight.support.text import words

LAYOUTS = ("native", "deepsense", "deepverse")
"""Each is a module of `layouts`, with `write`, `own_files`, what it `HOLDS`, and file sizes."""
TRACERS = ("builtin", "sionna")

_BYTES_A_FRAME_OTHERWISE = 60_000


def simulate(
    out: str | PathLike[str],
    *,
    preset: str = "quiet",
    settings: str | PathLike[str] | None = None,
    drives: int | None = None,
    frames: int | None = None,
    seed: int = 0,
    layout: str = "native",
    sensors: Collection[str] | None = None,
    tracer: str = "builtin",
) -> Path:
    """Write a simulated recording to the folder `out`, and return that.

    `settings` is a YAML file whose values replace the preset's; `drives` and `frames` (the most
    in a drive) replace both. `sensors` are those to write, by default all that the layout holds.
    Neither `sensors` nor `drives` changes any value that is written.
    """
    chosen = load_settings(preset, settings, drives=drives, frames=frames)
    for name, value, known in (("layout", layout, LAYOUTS), ("tracer", tracer, TRACERS)):
        if value not in known:
            raise BeamsightError(f"{name} {value}: expected {' or '.join(known)}")
    if not isinstance(seed, int) or seed < 0:
        raise BeamsightError(f"seed {seed}: expected a whole number, 0 or more")
    writer = import_module(f"beamsight.simulation.layouts.{layout}")
    wanted = _sensors(sensors, layout, writer.HOLDS)
    street = Street(chosen, seed, SionnaTracer(chosen) if tracer == "sionna" else None)

    # Only an earlier simulation in this layout is replaced, never a user's own recording.
    kind = FolderKind(f"a simulation in the {layout} layout", partial(_own_files, layout, writer))
    # BLAS threads only spin on matrices this small, and their number changes the rounding.
    with replacing_folder(Path(out), kind) as draft, threadpool_limits(1, "blas"):
        _check_disk(out, draft, _bytes_needed(chosen, seed, writer, wanted))
        numbers = with_progress(range(1, chosen.drives + 1), "Simulating drives", chosen.drives)
        writer.write(street, (street.record(street.drive(n), wanted) for n in numbers), draft)
        heading = f"{SIMULATION_HEADING}, seed {seed} and the {tracer} tracer.\n"
        values = yaml.safe_dump(
            chosen.model_dump(mode="json"), sort_keys=False, default_flow_style=None
        )
        (draft / SIMULATION_FILE.format(layout)).write_text(heading + values)
    return Path(out)


def _own_files(layout: str, writer: ModuleType, folder: Path) -> list[Path]:
    marker = simulation_settings(folder, layout)
    written = writer.own_files(folder) if marker else []
    return sorted({*written, *marker}) if written else []


def _sensors(asked: Collection[str] | None, layout: str, held: tuple[str, ...]) -> set[str]:
    if asked is None:
        return set(held)
    wanted = set(words(asked))
    if unknown := sorted(wanted - set(held)) or ([] if wanted else ["(none)"]):
        cause = f"the {layout} layout holds only" if unknown[0] in SENSORS else "expected some of"
        raise BeamsightError(f"sensor {unknown[0]}: {cause} {', '.join(held)}")
    # DeepVerse's ray files are its index, so they cannot be left out.
    return wanted | ({"csi"} if layout == "deepverse" else set())


def _bytes_needed(settings: Simulation, seed: int, writer: ModuleType, sensors: set[str]) -> int:
    """A little too high rather than too low."""
    sizes = {
        "camera": writer.BYTES_A_PIXEL * settings.camera.size_px.prod(),
        "lidar": writer.BYTES_A_POINT * settings.lidar.lines * settings.lidar.columns * 0.7,
        "radar": writer.BYTES_A_RADAR_SAMPLE * math.prod(settings.radar.shape),
    }
    frames = float(settings.frames)
    if settings.traffic.follow_one:  # A pass may be far shorter than the most that is allowed.
        sample = range(1, min(settings.drives, 12) + 1)
        frames = sum(len(plan_traffic(settings, seed, n).time_s) for n in sample) / len(sample)
    a_frame = _BYTES_A_FRAME_OTHERWISE + sum(sizes.get(sensor, 0) for sensor in sensors)
    return int(1.05 * settings.drives * frames * a_frame)


def _check_disk(out: str | PathLike[str], draft: Path, needed: int) -> None:
    if needed > (free := shutil.disk_usage(draft).free):
        raise BeamsightError(
            f"{out}: needs about {needed / 1e9:.2f} GB, and {free / 1e9:.2f} GB is free; "
            "ask for fewer drives, or leave out the radar"
        )
