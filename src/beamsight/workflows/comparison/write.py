"""A comparison's tables, figures and report."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from beamsight.evaluation import figures, lidar_map, report
from beamsight.evaluation.formatting import METRICS, cell
from beamsight.evaluation.held_out import HeldOut
from beamsight.evaluation.intervals import resampled
from beamsight.recording.recording import Recording
from beamsight.runtime.model import Model
from beamsight.support.outputs import FileKind, check_file, remove_file, replacing_file
from beamsight.workflows.comparison import printed
from beamsight.workflows.comparison.plan import Protocol, Run
from beamsight.workflows.comparison.results import Result, claims, score_runs
from beamsight.workflows.evaluate import LEAKING_NOTE

SHOWN = {
    "position": ("mean_m", "median_m", "rmse_m", "p95_m", "placed"),
    "beam": ("top1", "top3", "top5", "power_loss_db", "se_loss_bps_per_hz"),
    "blockage": ("accuracy_now", "f1_now", "f1_within_5", "f1_within_5_clear"),
}
FROM_GNSS = "RMSE as published, m (input equals target)"
BOTH = ("validation", "training")
REPORT_FILE = "report.html"
_FIRST_NOTE = rb"(LEAKING: the split|(Real|Simulated) data: \d+ test rows)"
TABLE_KINDS = {
    "results.csv": FileKind("a comparison's table", rb"model,sensors,[\w,]*,budget,leaking\r?\n"),
    "results.md": FileKind("a comparison's table", _FIRST_NOTE),
    "results.tex": FileKind("a comparison's table", b"% " + _FIRST_NOTE),
}
_FIGURE_MARK = "Drawn by beamsight compare"
_FIGURE = FileKind("a comparison's figure", rb"(\x89PNG|%PDF).*?" + _FIGURE_MARK.encode())
_UNMARKED_FIGURE = FileKind(_FIGURE.name, rb"(\x89PNG|%PDF).*?Matplotlib")


def check_results(folder: Path) -> None:
    """Refuse before training what `write_results` would refuse after it."""
    for name, kind in (TABLE_KINDS | {REPORT_FILE: report.REPORT}).items():
        check_file(folder / name, kind)


def write_results(
    folder: Path, recording: Recording, runs: list[Run], models: dict[str, Model], how: Protocol
) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """Return the rows of results.csv, and the notes that go with them."""
    first = models[runs[0].name]
    split, held_out = first.split, HeldOut(first, recording)
    test = held_out.test
    results = score_runs(runs, models, test)
    kind = "Simulated" if recording.is_simulated else "Real"
    notes = (
        *(LEAKING_NOTE,) * split.leaks,
        f"{kind} data: {test.counted.sum()} test rows; the {how.budget} budget; seed {how.seed}.",
        *held_out.notes(),
        *claims(results),
        *(f"{each.run.name}: {each.remark}." for each in results if each.remark),
    )
    grids = [grid for task in SHOWN if (grid := _task_grid(task, results))] + [_cost_grid(results)]
    numbers = pd.DataFrame([_numbers(each) for each in results]).set_index("model")
    numbers = numbers.assign(data=kind.lower(), budget=how.budget, leaking=split.leaks)
    for name, text in _exports(numbers, grids, notes).items():
        with replacing_file(folder / name, TABLE_KINDS[name]) as draft:
            draft.write_text(text, encoding="utf-8")

    drawn = {}
    earlier = path.read_bytes() if (path := folder / REPORT_FILE).is_file() else b""
    label = f"{kind} data{', LEAKING split' if split.leaks else ''}"
    for name, (caption, figure) in _figures(results, recording).items():
        # Version 0.2.0 did not mark its figures, but its report names each one that it drew.
        ours = _UNMARKED_FIGURE if f"<figcaption>{caption}<".encode() in earlier else _FIGURE
        for suffix in ("png", "pdf"):
            path = folder / "figures" / f"{name}.{suffix}"
            if figure is None:
                remove_file(path, ours)  # It would be of an earlier comparison.
                continue
            figure.suptitle(label, x=0.99, ha="right", fontsize="small", color="grey")
            with replacing_file(path, ours) as draft:
                figure.savefig(draft, dpi=150, metadata={"Creator": _FIGURE_MARK})
            drawn[caption] = figure
    report.write_report(
        folder / REPORT_FILE,
        title=f"Comparison on {recording.name}",
        lead=(*notes, f"In brackets: 95% intervals from resampling {resampled(test)[0]}s."),
        grids=grids,
        drawn=drawn,
        worst=report.worst_frames(results[0].trace, test.recording),
        how={
            "Paper": how.paper or "both",
            **report.split_facts(first),
            "Data": " ".join(recording.notes) or "As it is",
            **{name: report.listed(model.card.settings) for name, model in models.items()},
        },
    )
    return numbers, notes


def _numbers(result: Result) -> dict[str, object]:
    run, history = result.run, result.model.history
    row: dict[str, object] = {"model": run.name, "sensors": " ".join(run.sensors)}
    scores = result.scores
    if result.from_gnss_rmse_m:
        scores["rmse_input_equals_target_m"] = result.from_gnss_rmse_m
    for metric, score in scores.items():
        row |= {metric: score.value, f"{metric}_low": score.low, f"{metric}_high": score.high}
    row |= result.size.model_dump() if result.size else {}
    row |= {} if history is None else {"training_cpu_s": history["cpu_s"].iloc[-1]}
    other_data = printed.printed(run.job.method, run.sensors)
    return row | {"remark": result.remark, "printed_on_other_data": other_data}


def _task_grid(task: str, results: list[Result]) -> report.Grid | None:
    own = [each for each in results if task in each.tables]
    if not own:
        return None
    table = own[0].tables[task]
    shown = [m for m in SHOWN[task] if any(np.isfinite(each.value(m)) for each in own)]
    basis = table.basis
    if "f1_now" in table.positives:
        basis += f" {table.positives['f1_now']} of {table.frames} rows are blocked."
    elif task == "beam":
        basis = "Models with sweep or csi assume a full measurement one frame earlier."
    copying = task == "position" and any(each.from_gnss_rmse_m for each in results)
    if copying:
        basis = "Horizontal. GNSS is the only reference, so each method was trained without it."
        own = [each for each in results if task in each.tables or each.from_gnss_rmse_m]
    rows = [["Model", *(METRICS[metric][0] for metric in shown), *[FROM_GNSS] * copying]]
    for each in own:
        cells = (cell(metric, each.scores.get(metric)) for metric in shown)
        rows.append([each.run.name, *cells, *[cell("rmse_m", each.from_gnss_rmse_m)] * copying])
    return report.Grid("Beam" if task == "beam" else table.title, basis, rows)


def _cost_grid(results: list[Result]) -> report.Grid:
    rows = [["Model", "Sensors", "Parameters", "Multiply-adds", "Training, CPU s", printed.HEADING]]
    for each in results:
        numbers = _numbers(each)
        costs = ("parameters", "multiply_adds", "training_cpu_s")
        cells = (f"{numbers[name]:,.0f}" if name in numbers else "-" for name in costs)
        other_data = str(numbers["printed_on_other_data"]) or "-"
        rows.append([each.run.name, ", ".join(each.run.sensors), *cells, other_data])
    return report.Grid("Cost, and the papers' own figures", printed.SOURCES, rows)


def _exports(
    numbers: pd.DataFrame, grids: list[report.Grid], notes: tuple[str, ...]
) -> dict[str, str]:
    markdown, latex = list(notes), [f"% {note}" for note in notes]
    for grid in grids:
        table = pd.DataFrame(grid.rows[1:], columns=grid.rows[0])
        markdown += [f"## {grid.title}", grid.basis]
        markdown.append(table.to_markdown(index=False, disable_numparse=True))
        latex += [f"% {grid.title}. {grid.basis}", table.to_latex(index=False, escape=True)]
    return {
        "results.csv": numbers.to_csv(float_format="%.12g", lineterminator="\n"),
        "results.md": "\n\n".join(markdown) + "\n",
        "results.tex": "\n".join(latex),
    }


def _figures(results: list[Result], recording: Recording) -> dict[str, tuple[str, Figure | None]]:
    """By file name: the caption, which names the paper's own figure, and the figure."""
    traces = {each.run.name: each.trace for each in results}
    trained = {e.run.name: e.model.history for e in results if e.model.history is not None}
    second = {name: h for name, h in trained.items() if name.startswith("beam-transformer")}
    first = {name: h for name, h in trained.items() if "training_localization_loss" in h}
    if "csi-vision" in first:
        contrastive = {
            "training_localization_loss": first["csi-vision"]["training_contrastive_loss"]
        }
        first["csi-vision, contrastive"] = first["csi-vision"].assign(**contrastive)
    main = {name: h for name, h in second.items() if name == "beam-transformer"}
    curve = figures.by_epoch
    return {
        "error_cdf": ("Position errors (CSI and vision, Fig. 5)", figures.error_cdf(traces)),
        "errors_along_road": ("Errors along the road", figures.errors_along_road(traces)),
        "training_loss": (
            "Training loss (CSI and vision, Fig. 4)",
            curve(first, "localization_loss", "Loss (of position, in m²)", ["training"], log=True),
        ),
        "error_scatter": (
            "Errors of the two single sensors (CSI and vision, Fig. 6)",
            figures.error_scatter(traces, "csi-only", "vision-only"),
        ),
        "loss": ("Multi-task loss (beam transformer, Fig. 2)", curve(main, "loss", "Loss", BOTH)),
        "top1": (
            "Top-1 on validation (beam transformer, Fig. 3)",
            curve(second, "top1", "Top-1", ["validation"]),
        ),
        "top3": (
            "Top-3 on validation (beam transformer, Fig. 4)",
            curve(second, "top3", "Top-3", ["validation"]),
        ),
        "se_loss": (
            "SE loss (beam transformer, Fig. 5)",
            curve(main, "se_loss_bps_per_hz", "SE loss, bit/s/Hz", BOTH),
        ),
        "f1": ("Blockage F1 (beam transformer, Fig. 6)", curve(main, "f1_now", "F1", BOTH)),
        "rmse": (
            "Position RMSE (beam transformer, Fig. 7)",
            curve(main, "rmse_m", "RMSE, m", BOTH, log=True),
        ),
        "map": ("LiDAR map and tracks (beam transformer, Fig. 8)", _map(results, recording)),
        "size": (
            "Parameters and operations (CSI and vision, Table III)",
            figures.sizes({each.run.name: each.size for each in results if each.size}),
        ),
    }


def _map(results: list[Result], recording: Recording) -> Figure | None:
    placed = [each for each in results if "error_m" in each.trace and "lidar" in each.run.sensors]
    if not placed:
        return None
    shown = next((each for each in placed if each.run.job.method == "beam-transformer"), placed[0])
    map_m = lidar_map.static_map_m(recording)
    return lidar_map.map_figure(map_m, shown.trace, shown.run.name)
