"""What boxes tell within the picture, before any camera is known.

A box is its centre x, centre y, width and height, as shares of the picture, from the top left.
Its edges come in the order left, right, top, bottom.
"""

import numpy as np
from jaxtyping import Float
from numba import njit

_SMALLEST_BOX = 1e-4
_MARGIN, _MARGIN_SHARE = 0.003, 0.05
"""An edge this near the border or another box touches it: of the picture, plus of the box."""


@njit(cache=True)
def usable_boxes(boxes: Float[np.ndarray, "box 4"]) -> Float[np.ndarray, "usable 4"]:
    """The part of each box that lies in the picture, without the boxes that have none."""
    usable, count = np.empty((len(boxes), 4)), 0
    for box in boxes:
        for axis in range(2):
            low = max(box[axis] - box[2 + axis] / 2, 0.0)
            high = min(box[axis] + box[2 + axis] / 2, 1.0)
            usable[count, axis], usable[count, 2 + axis] = (low + high) / 2, high - low
        count += np.isfinite(box.sum()) and min(usable[count, 2], usable[count, 3]) > _SMALLEST_BOX
    return usable[:count]


@njit(cache=True)
def hidden_edges(boxes: Float[np.ndarray, "box 4"]) -> Float[np.ndarray, "box 4"]:
    """From 0 to 1: how surely the picture's border or a nearer box, not the vehicle, ends a box."""
    hidden = np.zeros((len(boxes), 4))
    for own in range(len(boxes)):
        foot = boxes[own, 1] + boxes[own, 3] / 2
        for edge in range(4):
            axis, sign = edge // 2, 2 * (edge % 2) - 1
            extent, length = boxes[own, 2 + axis], boxes[own, 3 - axis]
            place, middle = boxes[own, axis] + sign * extent / 2, boxes[own, 1 - axis]
            margin = _MARGIN + _MARGIN_SHARE * extent
            surest = 2 - (0.5 - sign * (place - 0.5)) / margin
            for other in range(len(boxes)):
                if boxes[other, 1] + boxes[other, 3] / 2 <= foot or other == own:
                    continue
                if abs(place + sign * margin - boxes[other, axis]) < boxes[other, 2 + axis] / 2:
                    centre, half = boxes[other, 1 - axis], boxes[other, 3 - axis] / 2
                    low = max(middle - length / 2, centre - half)
                    high = min(middle + length / 2, centre + half)
                    surest = max(surest, 2 * (high - low) / length - 1)
            hidden[own, edge] = min(max(surest, 0.0), 1.0)
    return hidden


@njit(cache=True)
def read_map(
    values: Float[np.ndarray, "row column value"], boxes: Float[np.ndarray, "box 4"]
) -> Float[np.ndarray, "box value"]:
    """A grid whose corners are the picture's, interpolated at the middle of each box's foot."""
    read = np.zeros((len(boxes), values.shape[2]))
    last_row, last_column = values.shape[0] - 1, values.shape[1] - 1
    for box in range(len(boxes)):
        row = min(max(boxes[box, 1] + boxes[box, 3] / 2, 0.0), 1.0) * last_row
        column = min(max(boxes[box, 0], 0.0), 1.0) * last_column
        for near_row in range(int(row), min(int(row) + 1, last_row) + 1):
            for near_column in range(int(column), min(int(column) + 1, last_column) + 1):
                weight = (1 - abs(row - near_row)) * (1 - abs(column - near_column))
                for value in range(values.shape[2]):
                    read[box, value] += weight * values[near_row, near_column, value]
    return read
