"""The calibration of a site: all that the filters know before the first frame."""

import math
from functools import cached_property

import numpy as np
from jaxtyping import Float
from pydantic import Field

from beamsight.perception.boxes import BoxesDetector
from beamsight.perception.camera.detector import CameraDetector
from beamsight.perception.detections import Detector
from beamsight.perception.lidar import LidarDetector
from beamsight.perception.radar import RadarDetector
from beamsight.recording.frame import SCENE_SENSORS
from beamsight.recording.recording import Recording
from beamsight.sensors.csi import CsiFrontEnd
from beamsight.support.stored import Stored
from beamsight.tracking.codebook import BeamMap, Codebook
from beamsight.tracking.link_model import LinkModel
from beamsight.tracking.road import Road

ANCHORS = ("road", "gnss", "csi", "track")
"""What a position chiefly rests on, from the weakest. The road is crossed with a beam, if any."""


class GnssErrors(Stored):
    """fix = position - latency * velocity + mean + bias + noise. Deviations are along each axis."""

    bias_m: float
    memory_s: float = 30.0
    """The correlation time of the bias."""
    noise_m: float = 0.4
    mean_m: tuple[float, float] = (0.0, 0.0)
    mean_latency_s: float = 0.0
    latency_s: float = 0.0
    stated95_m: float = 0.0
    """Where nothing can check GNSS, its bias is not estimated. This widens the radius instead."""


class CsiRadio(Stored):
    """How well the CSI's paths place a vehicle. Deviations are beyond those of the fit itself."""

    front_end: CsiFrontEnd
    azimuth_rad: float = 0.01
    range_m: float | None = 0.5
    """None if the range is lost, as when the clock's offset is new in each matrix."""
    range_offset_m: float = 0.0
    clock_m: float = 0.0
    direct_level_db: float = 0.0
    """Of a direct path of one metre."""
    level_db: float | None = None
    """None if the radio's gain is unknown."""


class Site(Stored):
    """`calibration.site.fit_site` fits it from traffic. Only `gnss` has to be assumed without."""

    gnss: GnssErrors
    road: Road = Field(default_factory=Road.unknown)
    codebook: Codebook | None = None
    beam_map: BeamMap | None = None
    csi: CsiRadio | None = None
    camera: CameraDetector | None = None
    boxes: BoxesDetector | None = None
    lidar: LidarDetector | None = None
    radar: RadarDetector | None = None

    is_located: bool = True
    """If not, nothing tied the scene to the array, and positions serve only to choose beams."""
    road_up_m: float | None = None
    antenna_up_m: float | None = None
    """The heights of the road and of a usual vehicle's antenna, above the array."""
    gives_height: bool = False
    """Whether that of the antenna was measured, and so is an answer."""
    usual_step_s: float | None = None
    """Between frames, if training had a clock."""
    blockage_weights: Float[np.ndarray, "horizon sign"] | None = None
    """Of a logistic regression on `tracking.warning.SIGNS`. NaN for a horizon with no answer."""
    radius_factors: tuple[float, ...] = (1.0,) * len(ANCHORS)
    """By anchor: what made the filter's radius hold on the validation drives."""

    def has_position_labels(self, recording: Recording) -> bool:
        """GNSS is no label where the scene places the vehicles better than it does."""
        if recording.position_m is None or not np.isfinite(recording.position_m).any():
            return False
        return recording.position_reference != "gnss" or not self.gnss.bias_m

    @cached_property
    def detectors(self) -> dict[str, Detector]:
        return {name: own for name in SCENE_SENSORS if (own := getattr(self, name)) is not None}

    @cached_property
    def pose_errors_m(self) -> dict[str, float]:
        """By sensor, along each axis. It moves all detections alike, so no filter can see it."""
        posed = {
            "lidar": self.lidar,
            "boxes": self.boxes,
            "camera": self.camera and self.camera.placer,
        }
        return {name: each.pose_error_m for name, each in posed.items() if each}

    @cached_property
    def link_model(self) -> LinkModel:
        gnss, csi = self.gnss, self.csi
        return LinkModel(
            gnss.bias_m,
            gnss.memory_s,
            gnss.noise_m,
            *gnss.mean_m,
            gnss.mean_latency_s,
            gnss.latency_s,
            clock_m=csi.clock_m if csi else 0.0,
            pointing_rad=self.beam_map.pointing_rad if self.beam_map else 0.0,
            wrap_m=csi.front_end.layout.wrap_m if csi else math.nan,
            antenna_up_m=math.nan if self.antenna_up_m is None else self.antenna_up_m,
            level_db=csi.level_db if csi and csi.level_db else math.inf,
        )
