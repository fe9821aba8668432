"""The direction of each frame in hindsight: the label of calibration and of training."""

from typing import Literal

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.special import softmax

from beamsight.recording.recording import NO_BEAM, Recording
from beamsight.tracking.codebook import lobe_beams

STEADY_FRAMES = 5


def directions(recording: Recording) -> tuple[Float[np.ndarray, " row"], np.ndarray]:
    """Each row's direction, and whether its own sweep gave that and not its neighbours'.

    It is the centroid of the main lobe, which is far steadier than the lobe's top.
    """
    assert recording.best_beam is not None
    best, lobe = recording.best_beam, lobe_beams(recording.num_beams)
    direction = np.where(best == NO_BEAM, np.nan, best)
    is_swept = np.zeros(len(recording), bool)
    if recording.power_db is not None:
        is_swept = np.isfinite(recording.power_db).any(axis=1) & (best != NO_BEAM)
        power_db, index = recording.power_db[is_swept], np.arange(recording.num_beams)
        for _ in range(2):  # The second window no longer depends on which beam was the best.
            window = -(((index - direction[is_swept, None]) / lobe) ** 2) / 2
            weight = softmax(np.nan_to_num(power_db, nan=-1e3) + window, axis=1)
            direction[is_swept] = weight @ index
    steady = _running(recording, direction, "median")
    is_own = np.abs(direction - steady) <= 2 * lobe
    direction = np.where(is_own | np.isnan(direction), direction, steady)
    smooth = _running(recording, direction, "mean")
    return np.where(is_swept | np.isnan(direction), direction, smooth), is_own


def _running(
    recording: Recording, values: Float[np.ndarray, " row"], how: Literal["mean", "median"]
) -> Float[np.ndarray, " row"]:
    """The mean or median of the frames round each one, in its track."""
    windows = (
        pd.Series(values).groupby(recording.track_of_row).rolling(STEADY_FRAMES, 1, center=True)
    )
    return windows.agg(how).droplevel(0).sort_index().to_numpy(copy=True)
