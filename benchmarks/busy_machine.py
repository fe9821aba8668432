"""How much longer a short training takes beside one busy process for each core. Simulated data.

    python benchmarks/busy_machine.py WORK_FOLDER [--rounds N]

Run it on an idle machine. It times the whole command, with the threads that beamsight chooses.
A fair share of the cores gives a ratio of 1.5 to 2. More means that threads wait on each other.
"""

import argparse
import os
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

from safetensors.torch import save_file

import beamsight
from beamsight.methods.published.resnet import ResNet18

DEFAULT_THREADS = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("OMP_", "OPENBLAS_", "MKL_", "OPENCV_"))
}


@contextmanager
def busy_processes(count):
    with ExitStack() as stack:
        for _ in range(count):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while 1: pass"]))
            stack.callback(process.kill)
        yield


def train(data, model, arguments, variables):
    """Seconds taken, and the weights' bytes."""
    command = [sys.executable, "-m", "beamsight", "train", data, "--out", model, *arguments]
    started_s = time.perf_counter()
    subprocess.run(command, env=DEFAULT_THREADS | variables, check=True, capture_output=True)
    return time.perf_counter() - started_s, (model / "weights.safetensors").read_bytes()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", type=Path)
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()
    data, backbone = options.work / "street", options.work / "random.safetensors"
    if not data.exists():
        beamsight.simulate(data, preset="busy", drives=8, frames=20, sensors="gnss,sweep,camera")
    save_file(ResNet18().state_dict(), backbone)  # Its values do not change the time.
    fusion = ["--sensors=gnss,sweep", "--set=steps=300"]
    resnet = ["--method=vision-only", f"--set=backbone={backbone}"]
    resnet += ["--set=image_px=112", "--set=epochs=10"]
    cases = {
        "`fusion`": (fusion, {}),
        "`vision-only`, a ResNet-18": (resnet, {}),
        "The same with `OMP_NUM_THREADS=1`": (resnet, {"OMP_NUM_THREADS": "1"}),
    }
    cores = os.process_cpu_count()
    print(f"Median of {options.rounds} round(s), on {cores} cores.\n")
    print("| Training | Idle, s | Busy, s | Ratio | Same weights |\n|---|---|---|---|---|")
    for name, case in cases.items():
        idle, busy = [], []
        for _ in range(options.rounds):
            idle.append(train(data, options.work / "model", *case))
            with busy_processes(cores):
                busy.append(train(data, options.work / "model", *case))
        idle_s, busy_s = (median(seconds for seconds, _ in runs) for runs in (idle, busy))
        same = "yes" if len({weights for _, weights in idle + busy}) == 1 else "no"
        cells = f"{idle_s:.1f} | {busy_s:.1f} | {busy_s / idle_s:.2f} | {same}"
        print(f"| {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
