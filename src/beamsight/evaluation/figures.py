"""Figures of errors, training and size. Each is None where there is nothing to draw."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from beamsight.runtime.card import Size

Tables = Mapping[str, pd.DataFrame]
"""By model: its `Scorer.trace`, or its history.csv."""

NUM_STRETCHES = 20
_COLOURS = [*colormaps["tab10"](range(10)), *colormaps["Dark2"](range(8))]


def new_axes(x_label: str, y_label: str, size_in: tuple[float, float] = (7, 4)) -> Axes:
    axes = Figure(figsize=size_in, layout="constrained").subplots()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.grid(alpha=0.3)
    axes.set_prop_cycle(color=_COLOURS)
    return axes


def with_legend(axes: Axes) -> Figure | None:
    figure = axes.get_figure(root=True)
    if figure is None or not axes.get_legend_handles_labels()[0]:
        return None
    figure.legend(loc="outside right center", fontsize="small", frameon=False)
    return figure


def _errors(traces: Tables) -> dict[str, pd.DataFrame]:
    known = {name: t.dropna(subset="error_m") for name, t in traces.items() if "error_m" in t}
    return {name: trace for name, trace in known.items() if len(trace)}


def error_cdf(traces: Tables) -> Figure | None:
    axes = new_axes("Position error, m", "Share of frames")
    for name, trace in _errors(traces).items():
        axes.ecdf(trace["error_m"].clip(lower=0.01), label=name)
    axes.set_xscale("log")
    return with_legend(axes)


def errors_along_road(traces: Tables) -> Figure | None:
    """The road is taken to run the way in which the reference positions spread most."""
    axes = new_axes("Along the road from its nearest point to the RSU, m", "Mean error, m")
    heading = None
    for name, trace in _errors(traces).items():
        place_m = trace[["east_m", "north_m"]].to_numpy()
        if heading is None:
            centre_m = place_m.mean(axis=0)
            heading = np.linalg.svd(place_m - centre_m, full_matrices=False)[2][0]
            heading *= np.copysign(1, centre_m @ heading)
        along = pd.DataFrame({"at_m": place_m @ heading, "error_m": trace["error_m"].to_numpy()})
        means = along.groupby(pd.cut(along["at_m"], NUM_STRETCHES), observed=True).mean()
        axes.plot(means["at_m"], means["error_m"].clip(lower=0.01), ".-", label=name)
    axes.set_yscale("log")
    return with_legend(axes)


def error_scatter(traces: Tables, one: str, other: str) -> Figure | None:
    errors = pd.DataFrame({name: trace["error_m"] for name, trace in _errors(traces).items()})
    if one not in errors or other not in errors:
        return None
    errors = errors[[one, other]].dropna()
    axes = new_axes(f"Error of {one}, m", f"Error of {other}, m")
    rho = errors[one].corr(errors[other])
    label = f"Pearson's \N{GREEK SMALL LETTER RHO} = {rho:.2f}"
    axes.scatter(errors[one], errors[other], 5, alpha=0.4, linewidths=0, label=label)
    return with_legend(axes)


def loss_against_overhead(curves: Mapping[str, np.ndarray]) -> Figure | None:
    """Each curve is (budget, 2): the beams measured a frame, and the loss."""
    axes = new_axes("Beams measured a frame", "Mean power loss, dB")
    for name, curve in curves.items():
        axes.loglog(curve[:, 0], curve[:, 1].clip(min=0.001), ".-", label=name)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    return with_legend(axes)


def by_epoch(
    histories: Tables, score: str, label: str, parts: Sequence[str], *, log: bool = False
) -> Figure | None:
    """A colour for each model; validation is drawn solid and training dashed."""
    axes = new_axes("Epoch", label + (" (dashed: training)" if len(parts) > 1 else ""))
    for colour, (name, history) in zip(_COLOURS, histories.items(), strict=False):
        for number, part in enumerate(parts):
            if (column := f"{part}_{score}") in history:
                style = {"color": colour, "linestyle": "--" if number else "-"}
                axes.plot(
                    history["epoch"], history[column], label=None if number else name, **style
                )
    axes.set_yscale("log" if log else "linear")
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    return with_legend(axes)


def sizes(by_model: Mapping[str, Size]) -> Figure | None:
    if not by_model:
        return None
    figure = Figure(figsize=(7, 1.2 + 0.3 * len(by_model)), layout="constrained")
    headings = {"parameters": "Parameters", "multiply_adds": "Multiply-adds a frame"}
    for axes, (field, heading) in zip(
        figure.subplots(1, 2, sharey=True), headings.items(), strict=True
    ):
        values = [getattr(size, field) for size in by_model.values()]
        bars = axes.barh(list(by_model), np.maximum(values, 1e3), log=True)
        axes.bar_label(bars, [f"{value:,}" for value in values], padding=2, fontsize="x-small")
        axes.set(xlabel=heading, xlim=(1e3, 1000 * max(*values, 1e3)))
    figure.axes[0].invert_yaxis()
    return figure
