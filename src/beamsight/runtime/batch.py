"""Stepping an estimator through a whole recording, all drives side by side."""

from collections.abc import Collection
from dataclasses import fields

import numpy as np
import pandas as pd

from beamsight.methods.estimator import Estimates, Estimator
from beamsight.recording.recording import Recording, group_rows
from beamsight.sensors.observations import in_batches, observe_rows
from beamsight.support.progress import progress_bar

LINKS_AT_ONCE = 256


def replay(estimator: Estimator, recording: Recording, sensors: Collection[str]) -> Estimates:
    """An estimate for every row: what `Tracker` gives when it is reset before each drive.

    An estimator that names probes is shown, of each sweep, only the beams that it named.
    """
    # Going by the frame's place in its drive keeps the vehicles of one frame in one batch.
    first_instant = pd.Series(recording.instant).groupby(recording.drive).transform("min")
    state = estimator.initial_state(len(recording.tracks))
    columns: dict[str, np.ndarray] = {}
    with progress_bar("Predicting", len(recording)) as advance:
        for same_step in group_rows(recording.instant - first_instant.to_numpy()):
            for rows in in_batches(same_step, recording, LINKS_AT_ONCE):
                tracks = recording.track_of_row[rows]
                seen = observe_rows(recording, rows, sensors)
                if "probes" in columns:
                    seen = seen.with_probes(columns["probes"][recording.previous_row[rows]])
                estimates, after = estimator.step(
                    seen, {name: values[tracks] for name, values in state.items()}
                )
                for name, values in after.items():
                    state[name][tracks] = values
                for field in fields(estimates):
                    if (values := getattr(estimates, field.name)) is not None:
                        if field.name not in columns:
                            shape = (len(recording), *values.shape[1:])
                            columns[field.name] = np.zeros(shape, values.dtype)
                        columns[field.name][rows] = values
                advance(len(rows))
    return Estimates(**columns)
