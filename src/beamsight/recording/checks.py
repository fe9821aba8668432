"""Faults that show only in the values: NaN, frozen and repeated frames, GNSS jumps."""

import zlib

import numpy as np
import pandas as pd

from beamsight.recording.frame import SCENE_SENSORS
from beamsight.recording.lazy import LazyColumn
from beamsight.recording.problem import Problem
from beamsight.recording.recording import NOMINAL_STEP_S, Recording
from beamsight.support.progress import with_progress

MAX_SPEED_M_PER_S = 70.0


def check_values(recording: Recording) -> list[Problem]:
    """Check the columns that are in memory."""
    faults: list[tuple[str, str, np.ndarray]] = []
    if recording.power_db is not None:
        unknown = np.isnan(recording.power_db)
        faults.append(("NaN", "sweep", unknown.any(axis=1) & ~unknown.all(axis=1)))
        frozen = _is_frozen(recording, recording.power_db)
        repeated = pd.DataFrame(recording.power_db).duplicated().to_numpy() & ~unknown.all(axis=1)
        faults += [
            ("frozen", "sweep", frozen),
            ("repeat of an earlier frame", "sweep", repeated & ~frozen),
        ]
    step_s = np.full(len(recording), np.nan)
    if recording.time_s is not None:
        step_s = recording.time_s - recording.previous(recording.time_s)
        faults += [("repeated stamp", "time", step_s == 0), ("step backwards", "time", step_s < 0)]
    if recording.gnss_m is not None:
        moved_m = np.linalg.norm(recording.gnss_m - recording.previous(recording.gnss_m), axis=1)
        reach_m = MAX_SPEED_M_PER_S * np.fmax(step_s, recording.usual_step_s or NOMINAL_STEP_S)
        faults += [("frozen", "gnss", moved_m == 0), ("jump", "gnss", moved_m > reach_m)]
    return [
        problem
        for kind, sensor, rows in faults
        for problem in Problem.in_rows(kind, sensor, rows, recording.frame)
    ]


def check_files(recording: Recording) -> list[Problem]:
    """Read every lazily loaded measurement once, one at a time."""
    problems = []
    for sensor in ("csi", *SCENE_SENSORS):
        if (column := getattr(recording, sensor)) is not None:
            problems += _check_column(recording, sensor, column)
    return problems


def _check_column(recording: Recording, sensor: str, column: LazyColumn) -> list[Problem]:
    # Vehicles of one frame share a scene, which is read and counted once.
    keys, distinct = pd.factorize(column.keys)
    first_rows = np.flatnonzero(~pd.Series(keys).duplicated() & (keys >= 0)).tolist()
    content = np.full(len(distinct) + 1, np.nan)  # The last stands for the key None.
    has_nan, is_first = np.zeros((2, len(recording)), bool)
    for row in with_progress(first_rows, f"Checking {sensor}", len(first_rows)):
        is_first[row] = True
        if (values := column.get(row)) is not None and values.size:
            content[keys[row]] = zlib.crc32(np.ascontiguousarray(values).data)
            has_nan[row] = values.dtype.kind in "fc" and not np.isfinite(values).all()
    problems = Problem.in_rows("NaN", sensor, has_nan, recording.frame)
    if sensor != "boxes":  # A waiting vehicle keeps its box to the pixel.
        frozen = _is_frozen(recording, content[keys, None]) & is_first
        problems += Problem.in_rows("frozen", sensor, frozen, recording.frame)
    return problems + column.problems(sensor)


def _is_frozen(recording: Recording, values: np.ndarray) -> np.ndarray:
    before = recording.previous(values)
    same = values == before
    return (same | (np.isnan(values) & np.isnan(before))).all(axis=1) & same.any(axis=1)
