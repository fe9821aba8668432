"""From a recording to a folder of models, tables, figures and a report."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from beamsight.methods.registry import METHODS
from beamsight.recording.digest import data_digest
from beamsight.recording.labels import BlockageSettings
from beamsight.recording.recording import Recording
from beamsight.recording.splits import SplitSettings, split_recording
from beamsight.runtime.model import Model
from beamsight.sensors.choice import SensorNames, choose_sensors
from beamsight.support.cluster import cluster
from beamsight.support.errors import BeamsightError
from beamsight.support.outputs import claim_folder
from beamsight.support.settings import Settings
from beamsight.support.text import words
from beamsight.workflows.comparison import plan, runs
from beamsight.workflows.load import Data, as_recording, refuse_inside

MODELS_FOLDER = "models"


@dataclass(frozen=True)
class Comparison:
    folder: Path
    results: pd.DataFrame
    """What results.csv holds: a row for each model, by its name."""
    models: dict[str, Model]
    notes: tuple[str, ...]


class _Choices(Settings):
    paper: plan.Paper | None
    budget: plan.Budget | Literal["auto"]


def compare(
    data: Data,
    out: str | PathLike[str],
    *,
    paper: str | None = None,
    budget: str = "auto",
    methods: str | Iterable[str] | None = None,
    sensors: SensorNames = None,
    seed: int = 0,
    random_frames: bool = False,
    blockage_rule: str = "auto",
    settings: Mapping[str, Any] | None = None,
    announce: Callable[[str], None] = lambda line: None,
    **options: Any,
) -> Comparison:
    """Train and score every method that `data` allows, and write the results to the folder `out`.

    `paper` keeps to that paper's methods, sensors and split. `budget` is "full", the papers' own,
    or "cpu"; by default it is "full" where there is a GPU. Models already in `out` are reused if
    they were trained for the same. `announce` is told the estimated time and each model's turn.
    """
    cluster().require_alone("compare")
    choices = _Choices.checked({"paper": paper, "budget": budget}, "compare")
    how = plan.Protocol(
        paper=choices.paper,
        budget=_usual_budget() if choices.budget == "auto" else choices.budget,
        seed=seed,
        split=SplitSettings.checked(
            {**plan.PAPER_SPLITS[choices.paper], "random_frames": random_frames}, "split"
        ),
        blockage=BlockageSettings.checked(
            {
                "rule": blockage_rule,
                "without_labels": METHODS[paper or "fusion"].blockage_without_labels,
            },
            "blockage",
        ),
        settings=settings or {},
    )
    recording, folder = _read(data, options, choices.paper), Path(out)
    refuse_inside(folder, recording)
    offered = {recording.name: recording.sensors}
    offered |= {f"paper {paper}": plan.sensors_of(choices.paper)} if choices.paper else {}
    used = choose_sensors(sensors, offered, on_request=recording.target_given)
    split = split_recording(recording, how.split)
    if not split.test:
        raise BeamsightError(
            f"{recording.name}: has too few {split.unit}s to hold one out for test"
        )
    rows = split.rows(recording, split.train)
    num_frames = len(np.unique(recording.instant[rows]))
    planned = _only(plan.plan(recording, used, num_frames, how), methods)

    # Imported here, as it loads Matplotlib.
    from beamsight.workflows.comparison.write import check_results, write_results

    claim_folder(folder, "compare")
    check_results(folder)
    digest, homes = data_digest(recording), folder / MODELS_FOLDER
    found = {run.name: runs.finished(run, digest, homes / run.name) for run in planned}
    missing = [run for run in planned if not found[run.name]]
    minutes = runs.estimate_s(missing, num_frames, rows.sum()) / 60
    announce(
        f"{len(planned)} models on the {how.budget} budget, of which {len(missing)} are yet to "
        f"train: roughly {max(minutes, 1):.0f} min."
    )
    models = {}
    for run in planned:
        if (model := found[run.name]) is None:
            announce(f"Training {run.name} ({missing.index(run) + 1} of {len(missing)}).")
            model = runs.trained(run, recording, digest, homes / run.name)
        models[run.name] = model

    announce("Scoring, and drawing the figures.")
    results, notes = write_results(folder, recording, planned, models, how)
    return Comparison(folder, results, models, notes)


def _usual_budget() -> plan.Budget:
    import torch

    return "full" if torch.cuda.is_available() else "cpu"


def _read(data: Data, options: dict[str, Any], paper: plan.Paper | None) -> Recording:
    recording = as_recording(data, options)
    layout = recording.csi_layout
    if paper == "csi-vision" and recording.stores_rays and layout and recording is not data:
        # Spread over the band: adjacent subcarriers could not give the paper's MUSIC result.
        step = max(layout.num_subcarriers // plan.TABLE_I_SUBCARRIERS, 1)
        subcarriers = f"0:{min(step * plan.TABLE_I_SUBCARRIERS, layout.num_subcarriers)}:{step}"
        recording = as_recording(data, {**plan.TABLE_I, "subcarriers": subcarriers, **options})
    return recording.with_caches()


def _only(planned: list[plan.Run], methods: str | Iterable[str] | None) -> list[plan.Run]:
    """A name picks that model, and with it the one that fills its position column."""
    if not planned:
        raise BeamsightError("no method of this comparison can use these sensors")
    if methods is None:
        return planned
    names = words(methods)
    known = [run.name for run in planned]
    if unknown := [name for name in names or [""] if name not in known]:
        raise BeamsightError(f"--methods {unknown[0]}: this comparison has {', '.join(known)}")
    return [run for run in planned if run.name in names or run.position_of in names]
