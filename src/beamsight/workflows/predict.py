"""A model's answers for every frame of a recording, as a table."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from beamsight.geometry.geodesy import geodetic_from_local
from beamsight.methods.estimator import BLOCKAGE_NAMES, ranked_beams
from beamsight.methods.probing import Probing, served_beams
from beamsight.methods.replay import replay
from beamsight.recording.recording import Recording
from beamsight.runtime import road_users
from beamsight.runtime.model import Model, as_model, statuses
from beamsight.sensors.choice import SensorNames
from beamsight.support.errors import BeamsightError
from beamsight.support.outputs import FileKind, check_file, replacing_file
from beamsight.support.text import as_cell
from beamsight.workflows.load import Data, as_recording, refuse_inside

if TYPE_CHECKING:
    from beamsight.tracking.street import View

NUM_GUESSES = 5
PREDICTIONS = FileKind(
    "a table of predictions", rb"frame,drive,vehicle,(\w+,)*status(,probed,served_beam)?\r?\n"
)
TRACKS = FileKind("a table of tracks", rb"drive,frame,track,east_m,north_m,(\w+,)*vehicle\r?\n")


def predict(
    model: Model | str | PathLike[str],
    data: Data,
    out: str | PathLike[str] | None = None,
    *,
    tracks: str | PathLike[str] | None = None,
    sensors: SensorNames = None,
    probes: int | None = None,
    reliability: float | None = None,
    settings: Mapping[str, Any] | None = None,
    **options: Any,
) -> pd.DataFrame:
    """A row for each frame and vehicle, in the recording's order; also written to the CSV `out`.

    With `probes` or `reliability` the model sees, of each sweep, only the beams that it asks for:
    that many a frame, or as few as keep that share of the frames within 1 dB of the best.
    `tracks` is a further CSV, of every road user in each frame. `settings` are those of a method
    that needs no training. `options`, as for `load`, replace the ones that the model remembers.
    """
    model, probing = as_model(model, settings), Probing.asked(probes, reliability)
    recording = as_recording(data, options, model.card.read_options)
    if out is not None:
        refuse_inside(Path(out), recording)
        check_file(Path(out), PREDICTIONS)
    used = model.sensors_for(recording, sensors, probing)
    estimator, seen = model.running_on(recording, probing), []
    if tracks is not None:
        _check_tracks(Path(tracks), out, model, recording, used)

    def note(row: int, view: View, assigned: np.ndarray) -> None:
        seen.append((row, road_users.shown(view, assigned)))

    estimates = replay(estimator, recording, used, None if tracks is None else note)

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
        _write(table, Path(out), PREDICTIONS)
    if tracks is not None and estimates.track is not None:
        _write(_tracks_table(recording, seen, estimates.track), Path(tracks), TRACKS)
    return table


def _check_tracks(
    path: Path,
    out: str | PathLike[str] | None,
    model: Model,
    recording: Recording,
    used: tuple[str, ...],
) -> None:
    model.require_tracks(used)
    if out is not None and path.resolve() == Path(out).resolve():
        raise BeamsightError(f"{path}: is named for both the predictions and the tracks")
    refuse_inside(path, recording)
    check_file(path, TRACKS)


def _tracks_table(
    recording: Recording, seen: list[tuple[int, np.ndarray]], track_of_link: np.ndarray
) -> pd.DataFrame:
    """From a row of each frame with its road users, and each row's own track."""
    rows = np.repeat([row for row, _ in seen], [len(users) for _, users in seen])
    table = pd.DataFrame(np.concatenate([users for _, users in seen]), columns=road_users.COLUMNS)
    table = table.astype({"track": int}).assign(
        drive=recording.drive[rows], frame=recording.frame[rows]
    )
    links = {"drive": recording.drive, "frame": recording.frame, "track": track_of_link}
    keys = list(links)
    table = table.merge(pd.DataFrame(links | {"vehicle": recording.vehicle}), "left", keys)
    return table.sort_values(keys).fillna({"vehicle": ""})[
        [*keys, *road_users.COLUMNS[1:], "vehicle"]
    ]


def _write(table: pd.DataFrame, path: Path, kind: FileKind) -> None:
    decimals = {name: 9 if name in ("latitude", "longitude") else 6 for name in table}
    with replacing_file(path, kind) as draft:
        cells = table.round(decimals).assign(vehicle=table["vehicle"].map(as_cell))
        cells.to_csv(draft, index=False)
