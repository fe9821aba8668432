"""Stepping an estimator through a whole recording, many drives side by side."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import fields
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from beamsight.methods.estimator import Estimates, Estimator
from beamsight.methods.run import Inputs, Run
from beamsight.recording.frame import SCENE_SENSORS
from beamsight.recording.recording import Recording, group_rows
from beamsight.sensors.observations import links_at_once, read_csi
from beamsight.support.progress import progress_bar

if TYPE_CHECKING:
    from beamsight.tracking.street import View

LINKS_AT_ONCE = 256


def replay(
    estimator: Estimator,
    recording: Recording,
    sensors: Collection[str],
    on_view: Callable[[int, View, np.ndarray], None] | None = None,
) -> Estimates:
    """An estimate for every row: what `Tracker` gives when it is reset before each drive.

    An estimator that names probes is shown, of each sweep, only the beams that it named.
    `on_view` is called with one row of each frame, its tracks, and the numbers of those in it that
    a link is assigned to.
    """
    columns: dict[str, np.ndarray] = {}
    details: dict[str, np.ndarray] = {}
    slot_of_track = np.zeros(len(recording.tracks), int)
    is_last = np.ones(len(recording), bool)
    is_last[recording.previous_row[recording.previous_row >= 0]] = False
    with progress_bar("Predicting", len(recording)) as advance:
        for steps in _side_by_side(recording):
            run = Run(estimator, sensors, recording.num_beams)
            for count, rows in enumerate(steps):
                tracks = recording.track_of_row[rows]
                if len(new := tracks[recording.previous_row[rows] < 0]):
                    slot_of_track[new] = run.open(len(new))
                links = slot_of_track[tracks]
                first, inputs = _inputs(recording, rows, sensors, links, count)
                estimates = run.step(inputs)
                assert estimates is not None
                _observe(run, links, recording, rows, estimates.probes)
                run.close(links[is_last[rows]].tolist())
                answers = {
                    field.name: getattr(estimates, field.name) for field in fields(estimates)
                }
                _fill(details, answers.pop("details"), rows, len(recording))
                _fill(columns, answers, rows, len(recording))
                if on_view and estimates.track is not None:
                    for street, view in enumerate(run.views):
                        on_view(
                            first[street], view, estimates.track[inputs.street_of_link == street]
                        )
                advance(len(rows))
    return Estimates(**columns, details=details)


def _side_by_side(recording: Recording) -> Iterator[list[np.ndarray]]:
    """For each group of drives: the rows of their first frames, of their second, and so on."""
    by_drive = pd.DataFrame({"instant": recording.instant}).groupby(recording.drive)["instant"]
    place = recording.instant - by_drive.transform("min").to_numpy()
    crowd = pd.Series(np.bincount(recording.instant)[recording.instant]).groupby(recording.drive)
    group = (crowd.max().cumsum() - 1) // links_at_once(recording, LINKS_AT_ONCE)
    for rows in group_rows(group.loc[recording.drive].to_numpy()):
        yield [rows[same] for same in group_rows(place[rows])]


def _inputs(
    recording: Recording, rows: np.ndarray, sensors: Collection[str], links: np.ndarray, count: int
) -> tuple[np.ndarray, Inputs]:
    """A row of each street, and the inputs."""
    drives, first, street = np.unique(recording.drive[rows], return_index=True, return_inverse=True)
    first, gnss_m = rows[first], recording.gnss_m
    return first, Inputs(
        streets=drives.tolist(),
        time_s=np.full(len(first), np.nan) if recording.time_s is None else recording.time_s[first],
        count=count,
        links=links,
        street_of_link=street,
        gnss_m=gnss_m[rows] if "gnss" in sensors and gnss_m is not None else None,
        csi=read_csi(recording, rows) if "csi" in sensors else None,
        scene={
            name: getattr(recording, name)[first]
            for name in SCENE_SENSORS
            if name in sensors and name in recording.sensors
        },
    )


def _observe(
    run: Run, links: np.ndarray, recording: Recording, rows: np.ndarray, probes: np.ndarray | None
) -> None:
    power_db = None if recording.power_db is None else recording.power_db[rows]
    if probes is not None and power_db is not None:
        run.observe(links, np.where(probes, power_db, np.nan))
    elif probes is None and recording.best_beam is not None:
        run.observe(links, power_db, recording.best_beam[rows])


def _fill(
    columns: dict[str, np.ndarray], given: dict[str, np.ndarray], rows: np.ndarray, length: int
) -> None:
    for name, values in given.items():
        if values is not None:
            if name not in columns:
                columns[name] = np.zeros((length, *values.shape[1:]), values.dtype)
            columns[name][rows] = values
