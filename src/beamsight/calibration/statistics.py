"""Robust statistics and smoothing along tracks, which the fits share."""

import numpy as np
from jaxtyping import Float

from beamsight.recording.recording import NOMINAL_STEP_S, Recording

RATE_FRAMES = 2
"""A rate is taken over this many frames to either side."""


def deviation(values: np.ndarray, default: float = 0.0) -> float:
    """About zero, from the median of the absolute values. Outliers and NaN do not move it."""
    known = np.abs(values[np.isfinite(values)])
    return float(1.4826 * np.median(known)) if len(known) else default


def frame_noise(recording: Recording, values: Float[np.ndarray, " row"], default: float) -> float:
    """The deviation of the part of an error that is new in each frame."""
    return deviation((values - recording.previous(values)) / np.sqrt(2), default)


def rates(
    recording: Recording, values: Float[np.ndarray, "row size"]
) -> Float[np.ndarray, "row size"]:
    """The change in a second, by central differences along each track. NaN for a lone frame."""
    earlier, later = np.arange(len(recording)), np.arange(len(recording))
    for track in recording.tracks:
        places = np.arange(len(track))
        earlier[track] = track[np.maximum(places - RATE_FRAMES, 0)]
        later[track] = track[np.minimum(places + RATE_FRAMES, len(track) - 1)]
    time_s = recording.instant * NOMINAL_STEP_S if recording.time_s is None else recording.time_s
    span_s = time_s[later] - time_s[earlier]
    return (values[later] - values[earlier]) / np.where(span_s > 0, span_s, np.nan)[:, None]
