"""A model's answers for every frame of a recording, as a table."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from beamsight.geometry.geodesy import geodetic_from_local
from beamsight.methods.estimator import BLOCKAGE_NAMES, ranked_beams
from beamsight.methods.probing import Probing, served_beams
from beamsight.runtime.batch import replay
from beamsight.runtime.model import Model, as_model, statuses
from beamsight.sensors.choice import SensorNames
from beamsight.support.outputs import FileKind, check_file, replacing_file
from beamsight.support.text import as_cell
from beamsight.workflows.load import Data, as_recording, refuse_inside

NUM_GUESSES = 5
PREDICTIONS = FileKind(
    "a table of predictions", rb"frame,drive,vehicle,(\w+,)*status(,probed,served_beam)?\r?\n"
)


def predict(
    model: Model | str | PathLike[str],
    data: Data,
    out: str | PathLike[str] | None = None,
    *,
    sensors: SensorNames = None,
    probes: int | None = None,
    reliability: float | None = None,
    settings: Mapping[str, Any] | None = None,
    **options: Any,
) -> pd.DataFrame:
    """A row for each frame and vehicle, in the recording's order; also written to the CSV `out`.

    With `probes` or `reliability` the model sees, of each sweep, only the beams that it asks for:
    that many a frame, or as few as keep that share of the frames within 1 dB of the best.
    `settings` are those of `music` or `geometric`. `options`, as for `load`, replace the ones that
    the model remembers.
    """
    model, probing = as_model(model, settings), Probing.asked(probes, reliability)
    prober = probing and model.prober(probing)
    recording = as_recording(data, options, model.card.read_options)
    if out is not None:
        refuse_inside(Path(out), recording)
        check_file(Path(out), PREDICTIONS)
    used = model.sensors_for(recording, sensors, probing)
    estimates = replay(prober or model.estimator_for(recording.csi_layout), recording, used)

    columns: dict[str, Any] = {
        "frame": recording.frame,
        "drive": recording.drive,
        "vehicle": recording.vehicle,
    }
    if estimates.position_m is not None:
        position_m = estimates.position_m.astype(float)
        columns |= zip(("east_m", "north_m", "up_m"), position_m.T, strict=True)
        if recording.origin_deg is not None:
            point_deg = geodetic_from_local(position_m, recording.origin_deg)
            columns |= zip(("latitude", "longitude"), point_deg.T, strict=True)
    if estimates.radius95_m is not None:
        columns["radius95_m"] = estimates.radius95_m.astype(float)
    if estimates.beam_scores is not None:
        guesses = ranked_beams(estimates.beam_scores)[:, :NUM_GUESSES] + 1
        columns |= {f"beam_{rank}": beams for rank, beams in enumerate(guesses.T, start=1)}
    if estimates.blocked_prob is not None:
        horizons = zip(BLOCKAGE_NAMES, estimates.blocked_prob.astype(float).T, strict=False)
        columns |= {name: prob for name, prob in horizons if not np.isnan(prob).all()}
    columns["status"] = statuses(estimates, model.unfamiliar_rows(recording))
    if estimates.probes is not None and recording.power_db is not None:
        numbers = np.arange(1, recording.num_beams + 1).astype(str)
        columns["probed"] = [" ".join(numbers[probed]) for probed in estimates.probes]
        columns["served_beam"] = served_beams(estimates, recording.power_db) + 1

    table = pd.DataFrame(columns)
    if out is not None:
        decimals = {name: 9 if name in ("latitude", "longitude") else 6 for name in table}
        with replacing_file(Path(out), PREDICTIONS) as draft:
            cells = table.round(decimals).assign(vehicle=table["vehicle"].map(as_cell))
            cells.to_csv(draft, index=False)
    return table
