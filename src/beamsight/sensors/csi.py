"""CSI as its strongest paths. No feature depends on the phase that is common to the matrix."""

from functools import lru_cache
from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import Field

from beamsight.geometry.arrays import CsiLayout
from beamsight.recording.recording import Recording
from beamsight.sensors import csi_calibration as calibration
from beamsight.sensors.front_end import FrontEnd
from beamsight.sensors.observations import Observations
from beamsight.support.errors import BeamsightError

if TYPE_CHECKING:
    from beamsight.sensors.csi_paths import PathFinder

NUM_PATHS = 6
PATH_FEATURES = [1, 1, 3, 1, 1]
"""Found; level in dB; direction; range in metres, but for wraps; deviation of the phase slope."""
NUM_FEATURES = 1 + NUM_PATHS * sum(PATH_FEATURES)
MAX_LEVEL_DB = 80.0
CALIBRATION_LINKS = 1000


class CsiFrontEnd(FrontEnd):
    """Features: present, then `PATH_FEATURES` for each of `NUM_PATHS` paths."""

    layout: CsiLayout
    reference_db: float
    """The usual power of one antenna and subcarrier."""
    antenna_gain_db: tuple[float, ...]
    antenna_phase_deg: tuple[float, ...]
    """The radio's errors, which are taken out of every matrix."""
    clock_deviation_m: float
    """How far clock offsets typically move a range."""
    most_paths: int = Field(default=NUM_PATHS, ge=1, le=NUM_PATHS)
    """Where a radio cannot resolve the paths, fitting more of them only splits the direct one."""

    @classmethod
    def fit(cls, training: Recording) -> Self:
        layout = training.csi_layout
        assert layout is not None and training.csi is not None
        finder = _finder(layout, NUM_PATHS)
        rows, taps, range_m, power = [], [], [], []
        for row in calibration.clear_rows(training, CALIBRATION_LINKS):
            csi = training.csi.get(row)
            if csi is not None and (found := finder.find(csi[None])).gain.any():
                rows.append(row)
                taps.append(calibration.strongest_tap(finder.delay_profile(csi)))
                range_m.append(finder.range_m(found)[0, np.abs(found.gain).argmax()])
                power.append(np.mean(np.abs(csi.astype(complex)) ** 2))
        if not rows:
            raise BeamsightError(f"{training.name}: the CSI of the training drives has no signal")
        response, clock_m = np.ones(layout.array.num_antennas), 0.0
        if training.position_m is not None:
            response, clock_m = calibration.radio_faults(
                np.array(taps), np.array(range_m), training.position_m[rows], layout
            )
        return cls(
            layout=layout,
            reference_db=10 * np.log10(np.median(power)),
            antenna_gain_db=tuple(20 * np.log10(np.abs(response))),
            antenna_phase_deg=tuple(np.angle(response / response[0], deg=True)),
            clock_deviation_m=clock_m,
        )

    def features(self, seen: Observations) -> np.ndarray:
        features = np.zeros((len(seen), NUM_FEATURES), np.float32)
        if seen.csi is None:
            return features
        gain = 10 ** ((np.array(self.antenna_gain_db) + self.reference_db) / 20)
        response = gain * np.exp(1j * np.deg2rad(self.antenna_phase_deg))
        finder = _finder(self.layout, self.most_paths)
        with np.errstate(invalid="ignore", over="ignore"):  # Infinite CSI is no signal.
            found = finder.find(
                seen.csi_as(self.layout) * (1 / response[:, None]).astype(np.complex64)
            )
        is_found = found.gain != 0
        level_db = 20 * np.log10(np.abs(found.gain), where=is_found, out=np.zeros(is_found.shape))
        paths = np.dstack(
            [
                is_found,
                level_db.clip(-MAX_LEVEL_DB, MAX_LEVEL_DB),
                finder.direction(found),
                finder.range_m(found),
                np.sqrt(found.variance.max(axis=-1)).clip(max=1),
            ]
        )
        features[:, 0] = is_found[:, 0]
        size = self.most_paths * sum(PATH_FEATURES)
        features[:, 1 : 1 + size] = (paths * is_found[..., None]).reshape(len(seen), size)
        return features


@lru_cache(maxsize=8)
def _finder(layout: CsiLayout, most_paths: int) -> PathFinder:
    # Imported here so that models without CSI never load Numba.
    from beamsight.sensors.csi_paths import PathFinder

    return PathFinder(layout, most_paths)
