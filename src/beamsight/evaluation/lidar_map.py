"""The street's map from LiDAR scans, with reference and predicted tracks on it."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from beamsight.calibration.lidar import fit_lidar
from beamsight.evaluation.figures import new_axes, with_legend
from beamsight.recording.recording import Recording
from beamsight.sensors.front_end import sampled

NUM_SCANS = 30
NUM_TRACKS = 6
MARGIN_M = 25.0


def static_map_m(recording: Recording) -> np.ndarray:
    """(point, 3) scans aggregated in the RSU's frame, without what moves."""
    places_m = recording.gnss_m if recording.position_m is None else recording.position_m[:, :2]
    lidar = fit_lidar(recording, places_m)
    scans = (lidar.still_points_m(cloud) for _, cloud in sampled(recording, "lidar", NUM_SCANS))
    return np.unique(np.concatenate(list(scans)).round(1), axis=0)


def map_figure(map_m: np.ndarray, trace: pd.DataFrame, name: str) -> Figure | None:
    """The longest tracks of a `Scorer.trace`."""
    if "error_m" not in trace:
        return None
    reference_m = trace[["east_m", "north_m"]].dropna().to_numpy()
    low_m = np.minimum(reference_m.min(axis=0), 0) - MARGIN_M
    high_m = np.maximum(reference_m.max(axis=0), 0) + MARGIN_M
    map_m = map_m[((map_m[:, :2] > low_m) & (map_m[:, :2] < high_m)).all(axis=1)]
    axes = new_axes("East, m", "North, m", (7, 7))
    east_m, north_m, up_m = map_m[np.argsort(map_m[:, 2])].T
    shade = {"c": up_m, "cmap": "Greys", "vmin": -8, "vmax": 3}
    axes.scatter(east_m, north_m, 1, linewidths=0, rasterized=True, **shade)
    tracks = sorted((t for _, t in trace.groupby(["drive", "vehicle"])), key=len, reverse=True)
    for number, track in enumerate(tracks[:NUM_TRACKS]):
        labels = (None, None) if number else ("reference", name)
        axes.plot(track["east_m"], track["north_m"], "C0", label=labels[0])
        axes.plot(track["answer_east_m"], track["answer_north_m"], "C3.", ms=2, label=labels[1])
    axes.plot(0, 0, "^", color="C2", label="RSU")
    axes.set_aspect("equal")
    return with_legend(axes)
