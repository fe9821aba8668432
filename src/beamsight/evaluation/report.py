"""One HTML file that opens offline."""

import io
import os
import platform
from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import jinja2
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image

from beamsight.evaluation import figures
from beamsight.evaluation.formatting import as_rows
from beamsight.evaluation.link import LinkScorer
from beamsight.evaluation.tables import Scorer, ScoreTable, Sensors
from beamsight.recording.recording import Recording
from beamsight.runtime.model import Model
from beamsight.support.outputs import FileKind, replacing_file

NUM_WORST = 6
PICTURE_PX = 480
REPORT = FileKind(
    "a report of beamsight's",
    rb"<!doctype html>.{0,300}default-src 'none'; img-src data:;.*?>beamsight</",
)
"""By its policy against loading anything, and the row that gives the version."""


@dataclass(frozen=True)
class Grid:
    title: str
    basis: str
    rows: list[list[str]]
    """The first holds the headings."""


def write_report(
    path: Path,
    *,
    title: str,
    lead: Sequence[str],
    grids: Sequence[Grid],
    drawn: Mapping[str, Figure | None],
    worst: list[dict[str, str]],
    how: Mapping[str, object],
) -> None:
    """`drawn` is by caption, and `worst` as `worst_frames` gives it."""
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    page = templates.get_template("report.html").render(
        title=title,
        lead=lead,
        grids=grids,
        figures={caption: _png(figure) for caption, figure in drawn.items() if figure},
        worst=worst,
        how={**how, "beamsight": version("beamsight"), "Machine": machine()},
    )
    with replacing_file(path, REPORT) as draft:
        draft.write_text(page, encoding="utf-8")


def write_model_report(
    path: Path,
    model: Model,
    scorer: Scorer,
    sensors: Sensors,
    tables: Iterable[ScoreTable],
    lead: Sequence[str],
) -> None:
    card, trace = model.card, scorer.trace(sensors)
    histories = {} if model.history is None else {card.method: model.history}
    curves = scorer.curves(sensors) if isinstance(scorer, LinkScorer) else {}
    write_report(
        path,
        title=f"{card.method} on {scorer.recording.name}",
        lead=lead,
        grids=[Grid(f"{t.title}: {', '.join(t.sensors)}", t.basis, as_rows(t)) for t in tables],
        drawn={
            "Power loss against overhead": figures.loss_against_overhead(curves),
            "Position errors": figures.error_cdf({card.method: trace}),
            "Errors along the road": figures.errors_along_road({card.method: trace}),
            "Loss": figures.by_epoch(histories, "loss", "Loss", ("validation", "training")),
        },
        worst=worst_frames(trace, scorer.recording),
        how={
            "Model": model.folder,
            "Sensors": ", ".join(sensors),
            "Seed": card.seed,
            "Settings": listed(card.settings),
            **split_facts(model),
            "Reading options": listed(card.read_options.model_dump(exclude_defaults=True)),
        },
    )


def machine() -> str:
    return f"{platform.system()} on {platform.machine()}, {os.cpu_count()} cores"


def split_facts(model: Model) -> dict[str, str]:
    split, facts = model.split, {}
    for part, units in (("Training", split.train), ("Validation", split.validation)):
        facts[part] = f"{len(units)} {split.unit}s"
        if 0 < len(units) <= 60:
            facts[part] += f": {', '.join(map(str, units))}"
    return {"Split": f"By {split.unit}s, which leaks"} if split.leaks else facts


def listed(values: Mapping[str, object]) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items()) or "none"


def worst_frames(trace: pd.DataFrame, recording: Recording) -> list[dict[str, str]]:
    """The worst frame of each of the worst tracks, by position or else by beam."""
    misses = {"error_m": "{:.2f} m off", "beams_off": "{:.0f} beams off"}
    measures = [name for name in misses if name in trace]
    if not measures:
        return []
    ranked = trace.dropna(subset=measures[0]).sort_values(measures[0], ascending=False)
    worst = []
    for row, miss in ranked.drop_duplicates(["drive", "vehicle"]).head(NUM_WORST).iterrows():
        how_far = (misses[name].format(miss[name]) for name in measures if pd.notna(miss[name]))
        where = f"Drive {miss['drive']}, frame {miss['frame']}, vehicle {miss['vehicle']}"
        image = None if recording.camera is None else recording.camera.get(row)  # type: ignore[arg-type]
        picture = "" if image is None else _jpeg(image)
        worst.append({"caption": f"{where}: {', '.join(how_far)}", "picture": picture})
    return worst


def _png(figure: Figure) -> str:
    figure.savefig(content := io.BytesIO(), format="png", dpi=110)
    return f"data:image/png;base64,{b64encode(content.getvalue()).decode()}"


def _jpeg(image: np.ndarray) -> str:
    picture = Image.fromarray(image)
    picture.thumbnail((PICTURE_PX, PICTURE_PX))
    picture.save(content := io.BytesIO(), format="jpeg", quality=85)
    return f"data:image/jpeg;base64,{b64encode(content.getvalue()).decode()}"
