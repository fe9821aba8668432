"""Start-up time and peak memory, which only a process of its own can show."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from pathlib import Path

import psutil

import beamsight
from beamsight.support.errors import BeamsightError

NUM_FRAMES = 10
POLL_S = 0.005


def in_new_process(model: Path, data: Path) -> tuple[float, float]:
    """Seconds from launching Python to the first answer, and the most MB that it ever holds."""
    started_s = time.perf_counter()
    command = [sys.executable, "-m", __name__, str(model), str(data)]
    with psutil.Popen(command, stdout=subprocess.PIPE) as child, ThreadPoolExecutor(1) as pool:
        peak_mb = pool.submit(peak_memory_mb, child)
        answered = child.stdout.readline()
        startup_s = time.perf_counter() - started_s
        if not answered:
            raise BeamsightError(f"{model}: gave no answer in a new process")
    return startup_s, peak_mb.result()


def peak_memory_mb(child: psutil.Popen) -> float:
    """Watches until the process ends. The system's own record would include its parent's."""
    peak = 0
    with suppress(psutil.NoSuchProcess):
        while child.poll() is None:
            peak = max(peak, child.memory_info().rss)
            time.sleep(POLL_S)
    return peak / 1e6


def _track(model: str, data: str) -> None:
    tracker = beamsight.Tracker.load(model)
    for _, frame in islice(beamsight.load(data).frames(tracker.sensors), NUM_FRAMES):
        tracker.step(frame)
        print(flush=True)


if __name__ == "__main__":
    _track(*sys.argv[1:])
