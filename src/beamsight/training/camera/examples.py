"""Training examples for the camera's network: many varied crops from a few labelled frames."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Float

from beamsight.perception.camera.finder import CELL_PX, Stack
from beamsight.perception.camera.overlap import area, boxes_of, intersection

CROP_PX = 160
ON_OBJECT_SHARE = 0.8
"""Of the crops. The others lie anywhere, and teach what the scenery looks like."""
CROPS_FOR_FULL_VARIETY, LEAST_VARIETY = 200, 0.3
"""Crops drawn from each frame; and the share of the ranges below that is always used."""
ZOOM = 1.5
STRETCH = 1.2
MOST_PASTED = 3
LEAST_VISIBLE_SHARE = 0.3
GHOST_SHARE, NO_CONTRAST_SHARE = 0.15, 0.1
GAMMA, GAIN, TINT = 1.5, 1.3, 1.08
SPREAD = 0.16
"""The standard deviation of a centre's Gaussian, as a share of its box's side."""
LEAST_SPREAD_CELLS = 0.5
_RAMP = np.linspace(0, 1, 256)[:, None]


@dataclass(frozen=True)
class Labelled:
    stack: Stack
    corners_px: Float[np.ndarray, "box 4"]


class Examples:
    def __init__(self, frames: Sequence[Labelled], total: int, rng: np.random.Generator) -> None:
        """`total` examples will be drawn."""
        self._frames, self._rng = frames, rng
        # Variety prevents learning by heart, and only slows a training that is too short for that.
        self._variety = np.clip(total / len(frames) / CROPS_FOR_FULL_VARIETY, LEAST_VARIETY, 1)
        self._objects = [(frame, box) for frame in frames for box in frame.corners_px]
        # Far vehicles are many and alike; near ones are few and differ, so they are drawn more.
        weight = area(np.array([box for _, box in self._objects])) ** 0.25
        self._cumulative = np.cumsum(weight) / weight.sum()

    def batch(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Stacks, and what `targets` gives for each."""
        crops = [self._crop() for _ in range(size)]
        return np.array([c.stack for c in crops]), np.array([targets(c) for c in crops])

    def _object(self) -> tuple[Labelled, np.ndarray]:
        return self._objects[np.searchsorted(self._cumulative[:-1], self._rng.random())]

    def _factor(self, most: float, size: int = 1) -> np.ndarray:
        return most ** (self._variety * self._rng.uniform(-1, 1, size))

    def _crop(self) -> Labelled:
        rng = self._rng
        if rng.random() < ON_OBJECT_SHARE:
            frame, box = self._object()
            centre_px = (box[:2] + box[2:]) / 2 + rng.uniform(-0.4, 0.4, 2) * CROP_PX
        else:
            frame = self._frames[int(rng.integers(len(self._frames)))]
            centre_px = rng.random(2) * frame.stack.shape[1::-1]
        scale = self._factor(ZOOM) * self._factor(STRETCH, 2)
        size_px = np.array(frame.stack.shape[1::-1])
        margin_px = np.minimum(CROP_PX / 2 / scale, size_px / 2)
        centre_px = centre_px.clip(margin_px, size_px - margin_px)
        scale[0] *= rng.choice((-1, 1))
        shift_px = CROP_PX / 2 - scale * centre_px
        # OpenCV counts from the first pixel's centre, and boxes from its corner.
        affine = np.column_stack([np.diag(scale), shift_px + (scale - 1) / 2])
        stack = cv2.warpAffine(frame.stack, affine, (CROP_PX, CROP_PX))
        ends = frame.corners_px.reshape(-1, 2, 2) * scale + shift_px
        whole = np.sort(ends, axis=1).reshape(-1, 4)
        corners = whole.clip(0, CROP_PX)
        corners = corners[area(corners) > LEAST_VISIBLE_SHARE / 2 * area(whole)]
        for _ in range(rng.binomial(MOST_PASTED, self._variety / 2)):
            corners = self._paste(stack, corners)
        return Labelled(self._relit(stack), corners)

    def _paste(self, stack: Stack, corners: np.ndarray) -> np.ndarray:
        """Copy-paste augmentation (Ghiasi et al. 2021), in place. Gives the crop's new boxes."""
        rng = self._rng
        frame, box = self._object()
        left, top, right, bottom = np.rint(box).astype(int)
        patch = frame.stack[top:bottom, left:right]
        size_px = (box[2:] - box[:2]) * self._factor(ZOOM) * self._factor(STRETCH, 2)
        width, height = np.rint(size_px).astype(int)
        if patch.size == 0 or min(width, height) < CELL_PX or max(width, height) > CROP_PX:
            return corners
        x, y = rng.integers(CROP_PX + 1 - np.array([width, height]))
        place = np.array([[x, y, x + width, y + height]], float)
        hidden = intersection(corners, place)[:, 0] / area(corners)
        if (hidden > 1 - 2 * LEAST_VISIBLE_SHARE).any():
            return corners
        patch = self._relit(cv2.resize(patch, (width, height)))[:, :: rng.choice((-1, 1))]
        under = stack[y : y + height, x : x + width]
        if rng.random() < GHOST_SHARE:
            # Where a vehicle stood throughout training, the empty road differs from the background.
            under[..., 3] = np.maximum(under[..., 3], patch[..., 3])
            return corners
        # Rounded, so that the network cannot find a vehicle by the corners of its patch.
        across, down = (np.linspace(-1, 1, n, dtype=np.float32) ** 4 for n in (width, height))
        opacity = (2 * (1.3 - across - down[:, None])).clip(0, 1)
        under[:] = cv2.blendLinear(patch, under, opacity, 1 - opacity)
        return np.vstack([corners, place])

    def _relit(self, stack: Stack) -> Stack:
        """In another light and other colours; at times with no help from the background."""
        rng = self._rng
        colours = _RAMP ** self._factor(GAMMA) * self._factor(GAIN) * self._factor(TINT, 3)
        contrast = _RAMP * self._factor(GAIN) * (rng.random() > NO_CONTRAST_SHARE)
        table = (255 * np.hstack([colours, contrast])).clip(0, 255).astype(np.uint8)
        stack = cv2.LUT(stack, table[None])
        return cv2.cvtColor(stack, cv2.COLOR_RGBA2BGRA) if rng.random() < 0.5 else stack


def targets(example: Labelled) -> Float[np.ndarray, "6 row column"]:
    """For each cell: the heat, which is 1 at a box's centre; the distances to that box's four
    sides, in cells; and the weight of those distances (TTFNet, Liu et al. 2020)."""
    rows, columns = (np.arange(side // CELL_PX) + 0.5 for side in example.stack.shape[:2])
    wanted = np.zeros((6, len(rows), len(columns)), np.float32)
    if not len(example.corners_px):
        return wanted
    corners = example.corners_px / CELL_PX
    boxes = boxes_of(corners)
    spread = np.maximum(SPREAD * boxes[:, 2:], LEAST_SPREAD_CELLS)
    across, down = (
        ((cells - boxes[:, axis, None]) / spread[:, axis, None]) ** 2 / 2
        for axis, cells in enumerate((columns, rows))
    )
    across, down = (
        np.exp((x.min(axis=1, keepdims=True) - x).clip(-20), dtype=np.float32)
        for x in (across, down)
    )
    heats = down[:, :, None] * across[:, None]
    owner = heats.argmax(axis=0)
    wanted[0] = heats.max(axis=0)
    left, top, right, bottom = corners.T[:, owner]
    wanted[1:5] = columns - left, rows[:, None] - top, right - columns, bottom - rows[:, None]
    is_inside = (wanted[1:5] > 0).all(axis=0)
    # A box counts by its side: near vehicles matter most, and are the fewest.
    weight = np.sqrt(area(corners)) / (across.sum(axis=1) * down.sum(axis=1))
    wanted[5] = is_inside * wanted[0] * weight[owner]
    return wanted
