"""A camera as a `Detector`: boxes are found in its picture, and then placed on the road."""

from dataclasses import replace

import numpy as np

from beamsight.perception.boxes import BoxesDetector
from beamsight.perception.camera.finder import BoxFinder
from beamsight.perception.detections import Detections, Detector


class CameraDetector(Detector):
    finder: BoxFinder
    placer: BoxesDetector

    def detect(self, measurement: np.ndarray) -> Detections | None:
        if (found := self.finder.find(measurement)) is None:
            return None
        return replace(self.placer.detect(found.boxes), is_unfamiliar=found.is_unfamiliar)
