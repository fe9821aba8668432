"""Time and memory of each command and its function, on a recording and on one ten times larger.

    python benchmarks/commands.py WORK_FOLDER [--sensors a,b] [--drives N]

The simulated streets stay in WORK_FOLDER and are reused. A function is timed on its second call.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

import psutil

import beamsight
from beamsight.workflows.benchmark.startup import peak_memory_mb

STEPS = 100
"""Fixed, so that `train` shows what grows with the data. By default they grow with its root."""


def calls(data, work):
    """By name: the command's arguments, and the same through Python."""
    model, table = work / "model", work / "predictions.csv"
    return {
        "inspect": ([data], lambda: beamsight.inspect(data)),
        "train": (
            [data, "--out", model, "--set", f"steps={STEPS}"],
            lambda: beamsight.train(data, model, settings={"steps": STEPS}),
        ),
        "predict": ([model, data, "--out", table], lambda: beamsight.predict(model, data, table)),
        "evaluate": ([model, data], lambda: beamsight.evaluate(model, data)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", type=Path)
    parser.add_argument("--sensors")
    parser.add_argument("--drives", type=int, default=4)
    options = parser.parse_args()
    print("| Drives | Call | Command, s | Its peak, MB | Python, s |\n|---|---|---|---|---|")
    for drives in (options.drives, 10 * options.drives):
        data = options.work / f"{options.sensors or 'all'}-{drives}"
        if not data.exists():
            beamsight.simulate(data, preset="busy", drives=drives, sensors=options.sensors)
        for name, (arguments, function) in calls(data, options.work).items():
            started_s = time.perf_counter()
            command = [sys.executable, "-m", "beamsight", name, *map(str, arguments)]
            with psutil.Popen(command, stdout=subprocess.DEVNULL) as child:
                peak_mb = peak_memory_mb(child)
            command_s = time.perf_counter() - started_s
            assert child.returncode == 0
            if drives == options.drives:
                function()
            started_s = time.perf_counter()
            function()
            cells = f"{command_s:.1f} | {peak_mb:.0f} | {time.perf_counter() - started_s:.1f}"
            print(f"| {drives} | `{name}` | {cells} |", flush=True)


if __name__ == "__main__":
    main()
