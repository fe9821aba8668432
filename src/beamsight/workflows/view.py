"""One drive, replayed in the Rerun viewer."""

import os
import subprocess
import sys
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

from beamsight.evaluation.held_out import HeldOut
from beamsight.methods.probing import Probing
from beamsight.methods.replay import replay
from beamsight.runtime.model import Model, as_model
from beamsight.sensors.choice import SensorNames
from beamsight.support.errors import BeamsightError
from beamsight.support.outputs import FileKind, check_file, replacing_file
from beamsight.support.scratch import scratch_folder
from beamsight.workflows.load import Data, as_recording, refuse_inside

REPLAY = FileKind("a replay of beamsight's", rb"RRF\d.{0,256}beamsight")
"""Rerun's file, whose first message names the application."""


def view(
    model: Model | str | PathLike[str],
    data: Data,
    save: str | PathLike[str] | None = None,
    *,
    drive: int | None = None,
    sensors: SensorNames = None,
    probes: int | None = None,
    reliability: float | None = None,
    **options: Any,
) -> int:
    """Open a window on `drive` until it is closed, or write the replay to the file `save`.

    Returns the drive's number: by default the first that the model has not seen. The other
    arguments are as for `predict`.
    """
    if find_spec("rerun") is None:
        raise BeamsightError('view needs Rerun: pip install ".[view]" in the beamsight folder')
    if (
        save is None
        and sys.platform == "linux"
        and not {"DISPLAY", "WAYLAND_DISPLAY"} & {*os.environ}
    ):
        raise BeamsightError("there is no display; use --save FILE.rrd, and open that elsewhere")
    model, probing = as_model(model, None), Probing.asked(probes, reliability)
    recording = as_recording(data, options, model.card.read_options)
    if save is not None:
        refuse_inside(Path(save), recording)
        check_file(Path(save), REPLAY)
    used = model.sensors_for(recording, sensors, probing)
    held_out = HeldOut(model, recording)
    unseen = held_out.rows
    drive = int(recording.drive[unseen.argmax()]) if drive is None else drive
    if not (rows := recording.drive == drive).any():
        first, last = recording.drive.min(), recording.drive.max()
        raise BeamsightError(
            f"{recording.name}: has no drive {drive}; they run from {first} to {last}"
        )
    shown = recording.select(rows)
    estimator = model.running_on(recording, probing)

    from beamsight.evaluation.viewer import write_replay  # Loads Rerun.

    kind = "simulated" if recording.is_simulated else "real"
    title = (
        f"Drive {drive}: {kind} data, {'held out' if unseen[rows].all() else 'seen in training'}"
    )
    with scratch_folder() as scratch:
        path = scratch / "drive.rrd" if save is None else Path(save)
        with replacing_file(path, REPLAY) as draft:
            write_replay(draft, title, model, held_out.rule, shown, replay(estimator, shown, used))
        if save is None and subprocess.call([sys.executable, "-m", "rerun", "--new", str(path)]):
            raise BeamsightError("the Rerun viewer did not open; use --save FILE.rrd")
    return drive
