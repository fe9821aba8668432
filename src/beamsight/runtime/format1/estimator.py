"""The network with its own front ends and statuses."""

import numpy as np

from beamsight.methods.estimator import (
    AMBIGUOUS_RANGE,
    NO_SIGNAL,
    UNFAMILIAR_SITE,
    UNHEARD,
    WRAP_DOUBT,
    Estimates,
)
from beamsight.recording.frame import LINK_SENSORS
from beamsight.runtime.format1.boxes import BoxesFrontEnd
from beamsight.runtime.format1.camera import CameraFrontEnd
from beamsight.runtime.format1.lidar import LidarFrontEnd
from beamsight.runtime.format1.objects import UNFAMILIAR, ObjectFrontEnd
from beamsight.runtime.format1.radar import RadarFrontEnd
from beamsight.runtime.network import Arrays, NetworkEstimator
from beamsight.sensors.csi import CsiFrontEnd
from beamsight.sensors.front_end import FrontEnd
from beamsight.sensors.observations import Observations

FRONT_ENDS: dict[str, type[FrontEnd]] = {
    "csi": CsiFrontEnd,
    "camera": CameraFrontEnd,
    "boxes": BoxesFrontEnd,
    "lidar": LidarFrontEnd,
    "radar": RadarFrontEnd,
}
"""Beside those of `sensors.registry`."""


class Format1Fusion(NetworkEstimator):
    def mark_doubts(self, estimates: Estimates, seen: Observations, features: Arrays) -> None:
        position_m, radius_m, status = estimates.position_m, estimates.radius95_m, estimates.status
        assert status is not None
        for name, front_end in self.front_ends.items():
            if isinstance(front_end, ObjectFrontEnd):
                status[features[name][seen.scene_of_link, 0, UNFAMILIAR] > 0] = UNFAMILIAR_SITE
        csi = self.front_ends.get("csi")
        if seen.csi is None or not isinstance(csi, CsiFrontEnd):
            return
        if position_m is not None and radius_m is not None:
            # The mean place of training is no answer for a link that has never been heard.
            position_m[status == UNHEARD] = radius_m[status == UNHEARD] = np.nan
            status[(status == "ok") & (radius_m > WRAP_DOUBT * csi.layout.wrap_m)] = AMBIGUOUS_RANGE
            present = sum(x[:, 0] for name, x in features.items() if name in LINK_SENSORS)
            status[present == 0] = NO_SIGNAL
