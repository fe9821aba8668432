"""Memory and latency of `Tracker` over 100,000 steps, with vehicles coming and going.

    python benchmarks/endurance.py MODEL DATA [--steps N] [--probes K]

The first frames of DATA are replayed in a loop, and every vehicle comes back under a new name.
"""

import argparse
import time
from dataclasses import replace
from itertools import islice

import numpy as np
import psutil

import beamsight

LOOP_FRAMES = 100
NUM_PARTS = 5


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--probes", type=int, default=4)
    options = parser.parse_args()
    recording = beamsight.load(options.data)
    tracker = beamsight.Tracker.load(options.model, probes=options.probes)
    frames = list(islice(recording.frames(tracker.sensors), LOOP_FRAMES))
    print("| Steps | Median, ms | 99th percentile, ms | Memory, MB |\n|---|---|---|---|")
    for steps in np.array_split(np.arange(options.steps), NUM_PARTS):
        spent_s = np.zeros(len(steps))
        for number, step in enumerate(steps):
            lap, place = divmod(step, len(frames))
            rows, frame = frames[place]
            links = {f"{name}-{lap}": link for name, link in frame.links.items()}
            started_s = time.perf_counter()
            answers = tracker.step(replace(frame, time_s=0.1 * step, links=links))
            for row, (name, answer) in zip(rows, answers.items(), strict=True):
                power_db = recording.power_db[row, np.array(answer.probes) - 1]
                tracker.observe(name, beams=answer.probes, power_db=power_db)
            spent_s[number] = time.perf_counter() - started_s
        median_ms, p99_ms = 1e3 * np.percentile(spent_s, [50, 99])
        memory_mb = psutil.Process().memory_info().rss / 1e6
        print(f"| to {steps[-1] + 1:,} | {median_ms:.2f} | {p99_ms:.2f} | {memory_mb:.1f} |")


if __name__ == "__main__":
    main()
