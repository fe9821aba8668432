"""Results as text. Markup is off, so that names from the data stay as they are."""

from __future__ import annotations

import json
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table

from beamsight.evaluation.formatting import as_rows

if TYPE_CHECKING:
    import pandas as pd

    from beamsight.runtime.model import Model
    from beamsight.workflows.benchmark.bench import Benchmark
    from beamsight.workflows.comparison.compare import Comparison
    from beamsight.workflows.evaluate import Evaluation
    from beamsight.workflows.inspect import Summary


def announce(line: str) -> None:
    print(line, flush=True)


def print_json(result: Summary | Evaluation | Benchmark) -> None:
    print(json.dumps(asdict(result), indent=2, allow_nan=False))


def print_summary(summary: Summary) -> None:
    facts = {
        "frames": summary.frames,
        "drives": summary.drives,
        "vehicles": summary.vehicles,
        "sensors": ", ".join(summary.sensors) or "none",
        "rate": f"{summary.rate_hz:g} Hz" if summary.rate_hz else "unknown (no time stamps)",
        "beams": summary.num_beams or None,
        "position reference": summary.position_reference,
        "labelled blocked": summary.blocked_frames,
        **{name: f"{low:g} to {high:g}" for name, (low, high) in summary.label_ranges.items()},
        "problems": len(summary.problems) or "none",
    }
    print(summary.name)
    for name, fact in facts.items():
        if fact is not None:
            print(f"  {name:<20}{fact}")
    for problem in summary.problems:
        print(f"    {problem}")
    for note in summary.notes:
        print(note)


def print_model(model: Model) -> None:
    # Kept out of `--help`, as they load NumPy.
    from beamsight.recording.labels import HORIZONS_FRAMES
    from beamsight.sensors.csi_limits import limit_notes

    card, split = model.card, model.split
    print(f"Wrote {model.folder}: {card.method} on {', '.join(card.sensors)}.")
    if split.leaks:
        print("LEAKING: split by frames, with test frames between training frames.")
    else:
        print(
            f"{split.unit.capitalize()}s: {len(split.train)} for training, "
            f"{len(split.validation)} for validation, {len(split.test)} for test."
        )
    if split.left_out:
        print(f"Left out {len(split.left_out)} more that repeat frames of a test {split.unit}.")
    if card.blockage_rule:
        print(f"Blockage labels: {card.blockage_rule.description}.")
        if unlearnt := [str(h) for h in HORIZONS_FRAMES if h not in card.blockage_horizons]:
            print(f"Blockage within {', '.join(unlearnt)} frames lacks a class, so is not learnt.")
    for note in (*limit_notes(card.csi_layout), *card.notes):
        print(note)


def print_predictions(predictions: pd.DataFrame, out: Path) -> None:
    print(f"Wrote {len(predictions)} rows to {out}.")
    for status, count in predictions["status"].value_counts().items():
        if status != "ok":
            print(f"{count} of them are marked: {status}.")


def print_evaluation(evaluation: Evaluation) -> None:
    console = _console()
    console.print(evaluation.summary)
    for note in evaluation.notes:
        console.print(note)
    for table in evaluation.tables.values():
        leak = " (LEAKING)" if evaluation.leaking else ""
        console.print(f"\n{table.title}{leak}: {', '.join(table.sensors)}", style="bold")
        console.print(table.basis)
        _print_grid(console, as_rows(table))


def print_comparison(comparison: Comparison) -> None:
    brief = comparison.results.filter(["top1", "power_loss_db", "f1_now", "mean_m", "rmse_m"])
    print(brief.to_string(float_format="%.3f", na_rep="-", index_names=False))
    for note in comparison.notes:
        print(note)
    print(f"Wrote the tables, the figures and report.html to {comparison.folder}.")


def print_benchmark(benchmark: Benchmark) -> None:
    console = _console()
    console.print(
        f"{benchmark.frames} frames of {benchmark.data}; {benchmark.machine}, one thread."
    )
    console.print("Milliseconds a frame: the median, and in brackets the 99th percentile.")
    for sensors, timings in groupby(benchmark.timings, lambda timing: timing.sensors):
        columns = [
            {
                "": timing.method,
                "engine": timing.engine,
                "vehicles": str(timing.vehicles),
                **{
                    stage.replace("_", " "): f"{latency.median_ms:.2f} [{latency.p99_ms:.2f}]"
                    for stage, latency in timing.stages.items()
                },
                "frames/s": f"{timing.frames_per_s:.0f}",
                "start-up, s": f"{timing.startup_s:.2f}" if timing.startup_s else "-",
                "peak, MB": f"{timing.peak_memory_mb:.0f}" if timing.peak_memory_mb else "-",
            }
            for timing in timings
        ]
        console.print(f"\n{', '.join(sensors)}", style="bold")
        _print_grid(console, [[name, *(each[name] for each in columns)] for name in columns[0]])


def _console() -> Console:
    return Console(markup=False, highlight=False, emoji=False)


def _print_grid(console: Console, cells: list[list[str]]) -> None:
    """Whole, however narrow the screen: a figure that is cut short would mislead."""
    (corner, *methods), *rows = cells
    grid = Table(corner, box=box.SIMPLE_HEAD, show_edge=False, padding=0)
    for method in methods:
        grid.add_column(method, justify="right", no_wrap=True)
    for heading, *texts in rows:
        grid.add_row(heading, *(f" {text}" for text in texts))
    unbounded = console.options.update_width(10_000)
    grid.width = console.measure(grid, options=unbounded).maximum
    console.print(grid, crop=False)
