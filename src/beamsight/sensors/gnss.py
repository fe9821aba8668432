"""GNSS fixes in the RSU's frame."""

import numpy as np

from beamsight.geometry.geodesy import MAX_RANGE_M
from beamsight.sensors.front_end import FrontEnd
from beamsight.sensors.observations import Observations


class GnssFrontEnd(FrontEnd):
    """Features: present, east and north in metres."""

    def features(self, seen: Observations) -> np.ndarray:
        features = np.zeros((len(seen), 3), np.float32)
        if seen.gnss_m is not None:
            present = np.hypot(*seen.gnss_m.T) < MAX_RANGE_M
            features[present, 0] = 1
            features[present, 1:] = seen.gnss_m[present]
        return features
