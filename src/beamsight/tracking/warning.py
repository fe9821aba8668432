"""The probability of blockage: a logistic regression on the link's fade and the rays' cuts."""

import numpy as np
from jaxtyping import Float
from scipy.special import expit

from beamsight.recording.labels import HORIZONS_FRAMES
from beamsight.tracking.blockage import FRAMES

SIGNS = ("constant", "fade", "sag", "level", "csi fade", "last cut", "cut", "cut in 5", "cut in 10")
"""The fade is below the site's usual gain, the sag below the link's own running mean, and the
level is the last peak's. All three are of the previous frame."""
USUAL_WEIGHTS = np.array(
    [
        [-4.0, 1.5, 3.5, 0.0, 1.0, 0.0, 5.0, 0.0, 0.0],
        [-3.0, 1.5, 3.0, 0.0, 1.0, 0.0, 0.0, 4.5, 0.0],
        [-2.5, 1.5, 3.0, 0.0, 1.0, 0.0, 0.0, 0.0, 4.0],
    ]
)
"""(horizon, sign) before calibration: a fade of about 3 dB lasts, and a cut ray is blocked."""
UNIT_DB, MOST_UNITS = 3.0, 3.0
_NOW = FRAMES.index(0)
_ENDS = np.searchsorted(FRAMES, HORIZONS_FRAMES) - 1 - _NOW


def signs(
    fade_db: Float[np.ndarray, " link"],
    sag_db: Float[np.ndarray, " link"],
    level_db: Float[np.ndarray, " link"],
    csi_fade_db: Float[np.ndarray, " link"],
    cut: Float[np.ndarray, "link frame"],
) -> Float[np.ndarray, "link sign"]:
    """Each is zero where it was not measured."""
    found = np.ones((len(cut), len(SIGNS)))
    levels = np.array([fade_db, sag_db, level_db, csi_fade_db]).T / UNIT_DB
    found[:, 1:5] = np.where(levels == levels, levels, 0).clip(-MOST_UNITS, MOST_UNITS)
    found[:, 5] = cut[:, _NOW - 1]
    found[:, 6:] = np.maximum.accumulate(cut[:, _NOW:], axis=1)[:, _ENDS]
    return found


def blocked_probability(
    found: Float[np.ndarray, "link sign"], weights: Float[np.ndarray, "horizon sign"]
) -> Float[np.ndarray, "link horizon"]:
    """It never falls as the horizon grows."""
    probability = expit(found @ weights.T)
    return np.where(np.isnan(probability), np.nan, np.fmax.accumulate(probability, axis=1))
