"""What the plain baselines know of training: its frames, or only their averages by cell."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from beamsight.methods.nearest_csi import csi_keys
from beamsight.recording.labels import Labelled
from beamsight.recording.recording import NO_BEAM, peak_db
from beamsight.sensors.observations import Observations, in_batches, observe_rows

Table = dict[str, np.ndarray]
"""A row for each frame or cell: "key.<sensor>" to look it up by, and whichever labels it has.

Cells have "beam_votes" in place of "best_beam", and their number of "frames". `SUMMARY` names the
entries that are of the whole table.
"""
SUMMARY = ("beam_share", "mean_position_m", "weak_db")
CELL_SIZES = (1, 2, 4, 8, 16, 32, np.inf)
"""In the key's units: metres; or beams and dB."""
MIN_PASSES = 3
"""An average of fewer vehicles' passes would show where one of them went."""


def tabulate(training: Labelled, sensors: Collection[str]) -> Table:
    """A row for each frame."""
    recording = training.recording
    seen = observe_rows(recording, np.arange(len(recording)), {"gnss", "sweep"} & set(sensors))
    table = {f"key.{name}": key for name, key in keys_of(seen).items()}
    if seen.gnss_m is not None:
        by_track = pd.DataFrame(seen.gnss_m).groupby(recording.track_of_row)
        table["key.last gnss"] = by_track.ffill().to_numpy()
    if "csi" in sensors:
        batches = in_batches(np.arange(len(recording)), recording, len(recording))
        matrices = (observe_rows(recording, rows, {"csi"}).csi for rows in batches)
        keys = np.concatenate([csi_keys(csi) for csi in matrices if csi is not None])
        table["key.csi"] = keys.view(np.float32)
    labels = {
        "position_m": recording.position_m,
        "best_beam": recording.best_beam,
        "blocked_within": training.blocked_within,
    }
    table = {name: x[training.counted] for name, x in (table | labels).items() if x is not None}
    if "best_beam" in table:
        known = table["best_beam"][table["best_beam"] != NO_BEAM]
        table["beam_share"] = np.bincount(known, minlength=recording.num_beams) / max(len(known), 1)
    return summarised(table)


def summarised(table: Table) -> Table:
    """With all of `SUMMARY` that its labels allow, which a table of format 1 lacks."""
    summary = {}
    if "position_m" in table and "mean_position_m" not in table:
        summary["mean_position_m"] = known_mean(table["position_m"], axis=0)
    if "blocked_within" in table and "weak_db" not in table:
        power_db = table["key.sweep"][:, 1] if "key.sweep" in table else np.nan
        thresholds_db = [_best_threshold(power_db, y) for y in table["blocked_within"].T]
        summary["weak_db"] = np.array(thresholds_db)
    return summary | table


def cell_averages(training: Labelled, sensors: Collection[str]) -> Table:
    """A row for each cell of each key, in the order of the cells and not of time. It has no CSI."""
    frames = tabulate(training, set(sensors) - {"csi"})
    track = training.recording.track_of_row[training.counted]
    labels = {name: x for name, x in frames.items() if name in ("position_m", "blocked_within")}
    if "best_beam" in frames:
        is_best = frames["best_beam"][:, None] == np.arange(len(frames["beam_share"]))
        labels["beam_votes"] = is_best.astype(np.float32)
    keys = {name: key for name, key in frames.items() if name.startswith("key.")}
    columns: dict[str, list[np.ndarray]] = {name: [] for name in ("frames", *keys, *labels)}
    for name, key in keys.items():
        cell = _cells(key, track)
        kept = cell >= 0
        columns["frames"].append(np.unique(cell[kept], return_counts=True)[1])
        for column, values in (keys | labels).items():
            means = pd.DataFrame(values[kept]).groupby(cell[kept]).mean().to_numpy(np.float32)
            columns[column].append(means if column in (name, *labels) else means * np.nan)
    cells = {name: np.concatenate(parts) for name, parts in columns.items() if parts}
    return cells | {name: frames[name] for name in SUMMARY if name in frames}


def _cells(key: np.ndarray, track: np.ndarray) -> np.ndarray:
    """Each row's cell, the smallest that `MIN_PASSES` share; or -1."""
    key = key[:, np.isfinite(key).any(axis=0)]
    cell = np.full(len(key), -1)
    for size in CELL_SIZES if key.size else ():
        rows = np.flatnonzero((cell < 0) & np.isfinite(key).all(axis=1))
        number = np.unique(np.floor(key[rows] / size) + 0.0, axis=0, return_inverse=True)[1]
        shared = pd.Series(track[rows]).groupby(number).transform("nunique").to_numpy()
        cell[rows] = np.where(shared >= MIN_PASSES, cell.max() + 1 + number, -1)
    return cell


def keys_of(seen: Observations) -> dict[str, np.ndarray]:
    """Coordinates in which near frames are alike: metres; and beam, peak and mean power in dB."""
    keys = {} if seen.gnss_m is None else {"gnss": seen.gnss_m}
    if seen.last_best_beam is not None:
        key = np.full((len(seen), 3), np.nan)
        key[:, 0] = np.where(seen.last_best_beam == NO_BEAM, np.nan, seen.last_best_beam)
        if seen.last_power_db is not None:
            key[:, 1] = peak_db(seen.last_power_db)
            key[:, 2] = known_mean(seen.last_power_db, axis=1)
        keys["sweep"] = key
    return keys


def known_mean(values: np.ndarray, axis: int) -> np.ndarray:
    """The mean of the known values, or NaN, without NumPy's warning."""
    count = np.isfinite(values).sum(axis)
    return np.nansum(values, axis) / np.where(count, count, np.nan)


def _best_threshold(power_db: np.ndarray | float, blocked: np.ndarray) -> float:
    """The power at or below which calling the link blocked gives the best F1."""
    power_db = np.broadcast_to(power_db, blocked.shape)
    known = np.isfinite(power_db) & np.isfinite(blocked)
    order = np.argsort(power_db[known])
    hits = np.cumsum(blocked[known][order])
    if not hits.any():
        return -np.inf
    f1 = 2 * hits / (np.arange(1, len(hits) + 1) + hits[-1])
    return float(power_db[known][order][f1.argmax()])
