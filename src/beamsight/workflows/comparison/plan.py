"""Which models a comparison trains, and under which protocol."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from beamsight.methods.registry import METHODS
from beamsight.recording.labels import BlockageSettings
from beamsight.recording.recording import Recording
from beamsight.recording.splits import SplitSettings
from beamsight.sensors.csi_limits import unresolved
from beamsight.support.errors import BeamsightError
from beamsight.workflows.train import Job

Paper = Literal["csi-vision", "beam-transformer"]
Budget = Literal["cpu", "full"]

PAPER_SPLITS: dict[Paper | None, dict[str, float]] = {
    "csi-vision": {"test_fraction": 0.3},
    "beam-transformer": {"test_fraction": 0.15, "validation_fraction": 0.15 / 0.85},
    None: {},
}
TABLE_I = {"array": "4x4", "num_paths": 25}
TABLE_I_SUBCARRIERS = 8
CPU_IMAGE_PX = 112
CPU_IMAGES = 60_000
"""How many images a ResNet sees under the reduced budget: 25 minutes at 40 a second."""

_FIRST_PAPER = ("csi-vision", "csi-vision-unaligned", "csi-only", "vision-only")


@dataclass(frozen=True)
class Run:
    job: Job
    sensors: tuple[str, ...]
    is_main: bool = True
    """Whether its method has all the sensors that it can use here."""
    position_of: str | None = None
    """For a run without GNSS: the name of the run whose position column it fills."""

    @property
    def name(self) -> str:
        """Also its folder's."""
        return self.job.method if self.is_main else f"{self.job.method}_{'+'.join(self.sensors)}"


@dataclass(frozen=True)
class Protocol:
    paper: Paper | None
    budget: Budget
    seed: int
    split: SplitSettings
    blockage: BlockageSettings
    settings: Mapping[str, Any]
    """The user's, each for the methods that have a setting of that name."""


def plan(
    recording: Recording, sensors: tuple[str, ...], num_frames: int, how: Protocol
) -> list[Run]:
    """`num_frames` is that of training. Ours comes first, and the plain baselines last."""
    runs: dict[tuple[str, tuple[str, ...]], Run] = {}
    for method, used, is_main in _entries(recording, sensors, how.paper):
        job = _job(method, used, num_frames, how)
        runs.setdefault((method, used), run := Run(job, used, is_main))
        if recording.position_reference == "gnss" and "gnss" in used and len(used) > 1:
            rest = tuple(name for name in used if name != "gnss")
            runs[method, rest] = Run(job, rest, False, run.name)
    known = {name for run in runs.values() for name in type(run.job.method_settings()).model_fields}
    if unknown := sorted(set(how.settings) - known):
        raise BeamsightError(f"--set {unknown[0]}: no method of this comparison has that setting")
    return list(runs.values())


def sensors_of(paper: Paper) -> tuple[str, ...]:
    return METHODS[paper].sensors


def _entries(
    recording: Recording, sensors: tuple[str, ...], paper: Paper | None
) -> Iterator[tuple[str, tuple[str, ...], bool]]:
    def usable(method: str) -> tuple[str, ...]:
        return tuple(name for name in sensors if name in METHODS[method].sensors)

    has_position = recording.position_m is not None and np.isfinite(recording.position_m).any()
    if usable("fusion"):
        yield "fusion", usable("fusion"), True
    for method in _FIRST_PAPER if paper != "beam-transformer" and has_position else ():
        if len(usable(method)) == len(METHODS[method].sensors):
            yield method, usable(method), True
    if paper != "csi-vision" and (five := usable("beam-transformer")):
        yield "beam-transformer", five, True
        yield from (("beam-transformer", (sensor,), False) for sensor in five)
    layout = recording.csi_layout
    if "csi" in sensors and has_position and layout is not None and not unresolved(layout):
        yield from ((method, ("csi",), True) for method in ("music", "geometric"))
    yield from (
        (method, usable(method), True) for method in ("kalman", "hold", "knn") if usable(method)
    )


def _job(method: str, sensors: tuple[str, ...], num_frames: int, how: Protocol) -> Job:
    fields = METHODS[method].settings.model_fields
    settings = {}
    if how.budget == "cpu" and "image_px" in fields and "camera" in sensors:
        epochs = min(fields["epochs"].default, max(round(CPU_IMAGES / num_frames), 5))
        settings = {"image_px": CPU_IMAGE_PX, "epochs": epochs}
    settings |= {name: value for name, value in how.settings.items() if name in fields}
    return Job(
        method=method, seed=how.seed, settings=settings, split=how.split, blockage=how.blockage
    )
