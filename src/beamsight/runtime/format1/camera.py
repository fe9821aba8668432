"""Camera: boxes round what differs from the empty street in the same light."""

from functools import cached_property

import numpy as np

from beamsight.runtime.format1.boxes import BoxesFrontEnd
from beamsight.sensors.raw import shrunk

WIDTH_PX, HEIGHT_PX = 240, 135
THRESHOLD = 3.5
"""Times a pixel's usual difference from its background."""
FEWEST_PX = 4
BLACK_LEVEL = 6
FAMILIAR_LIKENESS = 0.15
_TONE = np.log(np.arange(256) + 16, dtype=np.float32)
"""On this scale a change of exposure is nearly a constant."""
_PROBES = slice(None, None, 23)
"""The values from which a frame's light is told."""


class CameraFrontEnd(BoxesFrontEnd):
    sensor = "camera"
    most_objects = 24

    lights: np.ndarray
    """(light, height, width, 3): the mean background, and then its principal components."""
    noise: np.ndarray
    """(height, width)"""

    def contrast(self, image: np.ndarray) -> tuple[np.ndarray, bool]:
        """How far each pixel stands out, in its usual differences; whether the view is strange."""
        difference, likeness = self._difference(_toned(image))
        contrast = difference / self.noise
        # A light that training never saw raises every pixel alike.
        return contrast / max(np.median(contrast[::4, ::4]), 1), likeness < FAMILIAR_LIKENESS

    def boxes(self, measurement: np.ndarray) -> tuple[np.ndarray, bool] | None:
        import cv2  # Slow to import, and most models have no camera.

        # A few pixels nearly always show that there is a picture.
        grids = (measurement[::step, ::step] for step in (64, 8))
        if all(grid.max() <= max(BLACK_LEVEL, grid.min()) for grid in grids):
            return None
        contrast, is_unfamiliar = self.contrast(measurement)
        mask = contrast > THRESHOLD
        count, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
        pixels = np.flatnonzero(mask)
        region, weight = labels.ravel()[pixels].astype(int), np.log(contrast.ravel()[pixels])
        total = np.bincount(region, weight, count)[1:]
        middle_px = np.bincount(region, weight * (pixels % WIDTH_PX + 0.5), count)[1:] / total
        left_px, top_px, width_px, height_px, area_px = stats[1:].T
        boxes = np.column_stack(
            [
                (left_px + width_px / 2) / WIDTH_PX,
                (top_px + height_px / 2) / HEIGHT_PX,
                width_px / WIDTH_PX,
                height_px / HEIGHT_PX,
                5 * (middle_px - left_px) / width_px - 2.5,
                total / (width_px * height_px) - 1,
            ]
        )
        order = np.argsort(-total, kind="stable")
        return boxes[order[area_px[order] >= FEWEST_PX]], is_unfamiliar

    def _difference(self, toned: np.ndarray) -> tuple[np.ndarray, float]:
        """From the background in this light; and how alike the two are in their fine detail."""
        import cv2

        terms, solve, flat = self._light_model
        probes = toned.ravel()[_PROBES] - flat[0, _PROBES]
        fitted = terms @ (solve @ probes)
        # Vehicles must not bend the light, so what fits badly is cut off and the fit repeated.
        amounts = solve @ (fitted + (probes - fitted).clip(-0.1, 0.1))
        background = (np.append(np.float32(1), amounts[:-1]) @ flat + amounts[-1]).reshape(
            toned.shape
        )
        summed = cv2.transform(cv2.absdiff(toned, background), np.ones((1, 3), np.float32))
        seen, usual = (np.diff(image[::4, :, 1]).ravel() for image in (toned, background))
        is_plain = usual @ usual < 1e-4 * len(usual)
        likeness = 1 if is_plain else seen @ usual / np.sqrt((seen @ seen + 1e-9) * (usual @ usual))
        return cv2.GaussianBlur(summed, (3, 3), 0), float(likeness)

    @cached_property
    def _light_model(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        flat = self.lights.reshape(len(self.lights), -1)
        terms = np.vstack([flat[1:, _PROBES], np.ones_like(flat[0, _PROBES])]).T.copy()
        return terms, np.linalg.pinv(terms), flat


def _toned(image: np.ndarray) -> np.ndarray:
    import cv2

    return cv2.LUT(shrunk(image, WIDTH_PX, HEIGHT_PX), _TONE)
