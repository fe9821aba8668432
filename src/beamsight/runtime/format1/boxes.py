"""Boxes in a camera's image, put on the ground by the model's calibration."""

import numpy as np

from beamsight.runtime.format1.objects import (
    ObjectFrontEnd,
    Objects,
    as_columns,
)

DEPTHS_M = (2.0, 200.0)
USUAL_ASPECT = 9 / 16


class BoxesFrontEnd(ObjectFrontEnd):
    """Lengths in the image are shares of its width and height."""

    sensor = "boxes"
    most_objects = 32

    heading_rad: float = 0.0
    focal: float = 0.5
    inverse_depth: tuple[float, ...] = (0.0, 0.0, 0.0, 0.7)
    """Per metre, as a weighted sum of `_depth_terms`."""
    horizon: tuple[float, ...] = (0.5, 0.0)
    """Its height in the middle of the image, from the top, and its slope."""

    def boxes(self, measurement: np.ndarray) -> tuple[np.ndarray, bool] | None:
        """(box, 6) centre, size and two more looks, the most prominent first; as for `find`."""
        boxes = measurement[np.isfinite(measurement).all(axis=1)]
        boxes = boxes[(boxes[:, 2:] > 0).all(axis=1)]
        boxes = boxes[np.lexsort(-boxes.T)]
        cut = np.abs(boxes[:, 0] - 0.5) + boxes[:, 2] / 2 > 0.497
        return np.column_stack([boxes, cut, np.log(boxes[:, 2] / boxes[:, 3])]), False

    def find(self, measurement: np.ndarray) -> tuple[Objects, bool] | None:
        if (found := self.boxes(measurement)) is None:
            return None
        boxes, is_unfamiliar = found
        x, y, width, height = boxes.T[:4]
        depth_m = _depth_m(boxes, np.array(self.inverse_depth))
        ray = _ray(x, self.focal)
        sides = _ray(np.column_stack([x + width / 2, x - width / 2]), self.focal)
        above = self.horizon[0] + self.horizon[1] * (x - 0.5) - (y - height / 2)
        scale = depth_m / self.focal
        looks = [np.log(width * scale / 3), np.log(height * scale / 3), 4 * x - 2, 8 * y - 4]
        objects = Objects(
            as_columns(depth_m * ray * np.exp(1j * self.heading_rad)),
            np.angle(sides / ray[:, None]),
            (above * USUAL_ASPECT / self.focal / np.abs(ray))[:, None],
            np.column_stack([*looks, boxes[:, 4:]]),
        )
        return objects, is_unfamiliar


def _ray(x: np.ndarray, focal: float | np.ndarray) -> np.ndarray:
    """Ahead + j left, for one metre of depth."""
    return 1 + 1j * (0.5 - x) / focal


def _depth_terms(boxes: np.ndarray) -> np.ndarray:
    """On flat ground, both a box's foot and its height are linear in the inverse of its depth."""
    x, y, _, height = np.moveaxis(boxes[..., :4], -1, 0)
    return np.stack([np.ones_like(x), x - 0.5, y + height / 2, height], axis=-1)


def _depth_m(boxes: np.ndarray, inverse_depth: np.ndarray) -> np.ndarray:
    return 1 / (_depth_terms(boxes) @ inverse_depth).clip(1 / DEPTHS_M[1], 1 / DEPTHS_M[0])
