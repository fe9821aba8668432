"""Boxes as corners (left, top, right, bottom), and how much they overlap."""

import numpy as np
from jaxtyping import Float, Int


def corners_of(boxes: Float[np.ndarray, "box 4"]) -> Float[np.ndarray, "box 4"]:
    """From centre and size."""
    return np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])


def boxes_of(corners: Float[np.ndarray, "box 4"]) -> Float[np.ndarray, "box 4"]:
    """To centre and size."""
    return np.hstack([(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]])


def area(corners: Float[np.ndarray, "box 4"]) -> Float[np.ndarray, " box"]:
    return (corners[:, 2] - corners[:, 0]).clip(0) * (corners[:, 3] - corners[:, 1]).clip(0)


def intersection(
    first: Float[np.ndarray, "first 4"], second: Float[np.ndarray, "second 4"]
) -> Float[np.ndarray, "first second"]:
    """The area that each pair shares."""
    low = np.maximum(first[:, None, :2], second[:, :2])
    sides = (np.minimum(first[:, None, 2:], second[:, 2:]) - low).clip(0)
    return sides[..., 0] * sides[..., 1]


def iou(
    first: Float[np.ndarray, "first 4"], second: Float[np.ndarray, "second 4"]
) -> Float[np.ndarray, "first second"]:
    """Intersection over union of each pair."""
    shared = intersection(first, second)
    return shared / np.maximum(area(first)[:, None] + area(second) - shared, 1e-12)


def without_duplicates(
    corners: Float[np.ndarray, "box 4"], confidence: Float[np.ndarray, " box"], most_iou: float
) -> Int[np.ndarray, " kept"]:
    """Non-maximum suppression: the boxes that no surer one overlaps by more, surest first."""
    order = np.argsort(-confidence, kind="stable")
    overlaps = iou(corners[order], corners[order]) > most_iou
    is_kept = np.ones(len(order), bool)
    for place in range(len(order)):
        if is_kept[place]:
            is_kept[place + 1 :] &= ~overlaps[place, place + 1 :]
    return order[is_kept]
