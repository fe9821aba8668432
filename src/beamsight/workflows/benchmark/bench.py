"""From nothing, or from a recording, to a table of timings."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import cv2
import numpy as np
import torch
from threadpoolctl import threadpool_limits

from beamsight.evaluation.report import machine
from beamsight.recording.recording import Recording
from beamsight.runtime.model import Model
from beamsight.simulation.run import simulate
from beamsight.support.errors import BeamsightError
from beamsight.support.progress import with_progress
from beamsight.support.scratch import scratch_folder
from beamsight.workflows.benchmark.contenders import Contender, contenders
from beamsight.workflows.benchmark.stages import Stopwatch
from beamsight.workflows.benchmark.startup import in_new_process
from beamsight.workflows.load import load

DRIVES, FRAMES = 8, 30
CROWD = 32


@dataclass(frozen=True)
class Latency:
    median_ms: float
    p99_ms: float


@dataclass(frozen=True)
class Timing:
    method: str
    sensors: tuple[str, ...]
    engine: str
    vehicles: int
    stages: dict[str, Latency]
    """Of a frame: "decode", "front_end" and "network"; "in_memory" from arrays to the answer,
    with the sweeps reported; and "from_files", which adds the decoding."""
    frames_per_s: float
    """From arrays."""
    startup_s: float | None
    peak_memory_mb: float | None
    """Both of a new process, for one vehicle on ONNX Runtime."""


@dataclass(frozen=True)
class Benchmark:
    data: str
    machine: str
    frames: int
    timings: tuple[Timing, ...]


def bench(
    data: str | PathLike[str] | None = None,
    *,
    model: str | PathLike[str] | None = None,
    rounds: int = 5,
    announce: Callable[[str], None] = lambda line: None,
) -> Benchmark:
    """Time `fusion` and the published methods on one thread, taking turns for `rounds` rounds.

    The frames are of `data`, or of a street that is simulated for the purpose. With `model`, only
    that is timed.
    """
    if rounds < 1:
        raise BeamsightError(f"rounds {rounds}: expected 1 or more")
    own = None if model is None else Model(model)
    with scratch_folder() as scratch:
        if data is None:
            announce("Simulating a busy street.")
        path = data or simulate(scratch / "street", preset="busy", drives=DRIVES, frames=FRAMES)
        recording = _beginning(load(path))
        if own is None:
            announce("Making the models.")
        timed = [Contender(own)] if own else list(contenders(recording, scratch))
        if not timed:
            raise BeamsightError(f"{path}: has neither gnss and sweep, nor csi and camera")
        for each in timed:
            each.model.sensors_for(recording, each.model.card.sensors)
        announce("Timing. Keep the machine idle.")
        track = recording.select(max(recording.tracks[::-1], key=len))
        timings = tuple(_timings(timed, track, Path(path), rounds))
    name = "a simulated street" if data is None else recording.name
    return Benchmark(name, machine(), rounds * len(track), timings)


def _beginning(recording: Recording) -> Recording:
    """The first frames of the first drives, so that a large recording takes no longer."""
    drives = np.unique(recording.drive)[:DRIVES]
    starts = [rows[:FRAMES] for rows in recording.tracks if recording.drive[rows[0]] in drives]
    return recording.select(np.sort(np.concatenate(starts)))


def _timings(timed: list[Contender], track: Recording, path: Path, rounds: int) -> Iterator[Timing]:
    cases = [(each, count) for each in timed for count in (1, CROWD)[: 1 if each.in_torch else 2]]
    watches = [Stopwatch(each.model, each.in_torch, track, count) for each, count in cases]
    with _one_thread():
        for turn in with_progress(range(1 + rounds), "Timing", 1 + rounds):
            for watch in watches:
                watch.run()
                if turn == 0:  # It only warms up.
                    watch.times_s.clear()
    for (each, count), watch in zip(cases, watches, strict=True):
        times_ms = {stage: 1e3 * np.array(times_s) for stage, times_s in watch.times_s.items()}
        times_ms["from_files"] = times_ms["decode"] + times_ms["in_memory"]
        is_plain = count == 1 and not each.in_torch
        yield Timing(
            each.model.card.method,
            each.model.card.sensors,
            "PyTorch" if each.in_torch else "ONNX Runtime",
            count,
            {name: Latency(*np.percentile(ms, [50, 99]).tolist()) for name, ms in times_ms.items()},
            1e3 / float(times_ms["in_memory"].mean()),
            *(in_new_process(each.model.folder, path) if is_plain else (None, None)),
        )


@contextmanager
def _one_thread() -> Iterator[None]:
    of_torch, of_opencv = torch.get_num_threads(), cv2.getNumThreads()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        torch.set_num_threads(of_torch)
        cv2.setNumThreads(of_opencv)
