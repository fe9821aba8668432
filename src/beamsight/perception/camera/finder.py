"""The camera's detector: a small network where one was taught, else background subtraction."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float, UInt8

from beamsight.perception.camera.background import Background, Foreground, Picture
from beamsight.perception.camera.overlap import boxes_of, without_duplicates
from beamsight.support.onnx_session import onnx_session
from beamsight.support.stored import Stored

MOST_PIXELS = 480 * 272
"""Of the network's input. Its sides are multiples of `SIDE_STEP_PX`, the coarsest stride."""
SIDE_STEP_PX = 16
LEAST_HALVED_RATIO = 1.8
CELL_PX = 4
"""The network answers once for each square of this side."""
INPUT_NAME = "stack"
BLACK_LEVEL = 6
MOST_BOXES = 100
LEAST_CONFIDENCE = 0.4
VOTE_POWER = 2
_NEIGHBOURS = np.mgrid[-1:2, -1:2].reshape(2, -1)
DUPLICATE_IOU = 0.45
FOREGROUND_CONTRAST, RIM_SHARE = 4.5, 0.6
HALF_SURE_AREA_PX = 10
_BYTES_PER_ROOT_CONTRAST = 48

Stack = UInt8[np.ndarray, "height width 4"]
Scored = tuple[Float[np.ndarray, "box 4"], Float[np.ndarray, " box"]]
"""Corners as shares of the picture, and confidences."""


@dataclass(frozen=True, kw_only=True)
class FoundBoxes:
    boxes: Float[np.ndarray, "box 4"]
    """Centre x, centre y, width and height as shares of the picture; the surest first."""
    confidence: Float[np.ndarray, " box"]
    """From 0 to 1. It ranks the boxes, and is no calibrated probability."""
    is_unfamiliar: bool
    """Whether the camera no longer sees the scene that it was fitted on."""


class BoxFinder(Stored):
    """It has no memory: the same picture always gives the same boxes."""

    background: Background
    """At half the width and height of the network's input."""
    graph: np.ndarray | None = None
    """The bytes of the network's ONNX graph."""

    def find(self, picture: Picture) -> FoundBoxes | None:
        """The road users in an RGB picture of any size. None if the picture is blank."""
        if is_blank(picture):
            return None
        small, foreground = self.compared(picture)
        if self._network is None:
            corners, confidence = _regions(foreground.contrast)
        else:
            corners, confidence = decoded(self._network(stacked(small, foreground)))
        return FoundBoxes(
            boxes=boxes_of(corners[:MOST_BOXES]).astype(np.float32),
            confidence=confidence[:MOST_BOXES].astype(np.float32),
            is_unfamiliar=foreground.is_unfamiliar,
        )

    def compared(self, picture: Picture) -> tuple[UInt8[np.ndarray, "_ _ 3"], Foreground]:
        """The picture at the network's size, and how it differs from the background."""
        height_px, width_px = self.background.noise.shape
        small, half = resized(picture, 2 * width_px, 2 * height_px)
        return small, self.background.foreground(half)

    @cached_property
    def _network(self) -> _Network | None:
        return None if self.graph is None else _Network(self.graph.tobytes())


class _Network:
    def __init__(self, graph: bytes) -> None:
        self._graph, self._session = graph, onnx_session(graph, "the camera's network")

    def __call__(self, stack: Stack) -> Float[np.ndarray, "5 row column"]:
        return self._session.run(None, {INPUT_NAME: stack[None]})[0][0]

    def __reduce__(self) -> tuple[type, tuple[bytes]]:
        """A session can be neither copied nor pickled, so a copy opens its own."""
        return _Network, (self._graph,)


def is_blank(picture: Picture) -> bool:
    """Black, or one grey all over: what a camera gives that has failed."""
    # A few pixels nearly always show that there is a picture; a far target's mask needs more.
    grids = (picture[::step, ::step] for step in (64, 4))
    return all(grid.max() <= max(BLACK_LEVEL, grid.min()) for grid in grids)


def input_size_px(picture: Picture) -> tuple[int, int]:
    """The width and height at which the network sees a camera's pictures, in about their aspect."""
    sides_px = np.array(picture.shape[1::-1])
    scale = min(1, np.sqrt(MOST_PIXELS / sides_px.prod()))
    width, height = np.maximum(np.rint(scale * sides_px / SIDE_STEP_PX), 1).astype(int).tolist()
    return width * SIDE_STEP_PX, height * SIDE_STEP_PX


def resized(picture: Picture, width_px: int, height_px: int) -> tuple[np.ndarray, np.ndarray]:
    """At this size, and at half of it.

    Halving prevents aliasing and is ten times faster than averaging over any other area, so it
    goes on even a little past the size, as from 540 rows to 270 for 272.
    """
    import cv2  # Slow to import, and most models have no camera.

    def halved(image: np.ndarray) -> np.ndarray:
        return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)

    while min(picture.shape[1] / width_px, picture.shape[0] / height_px) > LEAST_HALVED_RATIO:
        picture = halved(picture)
    small = cv2.resize(picture, (width_px, height_px))
    return small, halved(small)


def stacked(small: Picture, foreground: Foreground) -> Stack:
    """The network's input: red, green, blue and the contrast with the background."""
    import cv2

    contrast = cv2.convertScaleAbs(np.sqrt(foreground.contrast), alpha=_BYTES_PER_ROOT_CONTRAST)
    stack = cv2.cvtColor(small, cv2.COLOR_RGB2RGBA)
    return cv2.insertChannel(cv2.resize(contrast, small.shape[1::-1]), stack, 3)


def decoded(cells: Float[np.ndarray, "5 row column"]) -> Scored:
    """Each cell has the logit that a box's centre lies in it, and the logarithms of the distances
    to that box's left, top, right and bottom, in cells.

    A box is the weighted mean of a peak's and its eight neighbours', which steadies its edges.
    """
    import cv2

    logit = cells[0]
    is_peak = logit == cv2.dilate(logit, np.ones((3, 3), np.uint8))
    peaks = np.flatnonzero(is_peak & (logit > np.log(LEAST_CONFIDENCE / (1 - LEAST_CONFIDENCE))))
    peaks = peaks[np.argsort(-logit.flat[peaks], kind="stable")[: 2 * MOST_BOXES]]
    num_rows, num_columns = logit.shape
    row = (peaks[:, None] // num_columns + _NEIGHBOURS[0]).clip(0, num_rows - 1)
    column = (peaks[:, None] % num_columns + _NEIGHBOURS[1]).clip(0, num_columns - 1)
    near = cells[:, row, column]
    reach = np.exp(near[1:].clip(max=np.log(logit.size)))
    votes = np.stack([column - reach[0], row - reach[1], column + reach[2], row + reach[3]]) + 0.5
    weight = np.exp(VOTE_POWER * (near[0] - logit.flat[peaks][:, None]))
    corners = ((votes * weight).sum(axis=2) / weight.sum(axis=1)).T
    corners = (corners / (2 * (num_columns, num_rows))).clip(0, 1)
    confidence = 1 / (1 + np.exp(-logit.flat[peaks]))
    kept = without_duplicates(corners, confidence, DUPLICATE_IOU)
    return corners[kept], confidence[kept]


def _regions(contrast: Float[np.ndarray, "height width"]) -> Scored:
    """The connected regions that stand out, the largest first. Vehicles that touch are one."""
    import cv2
    from scipy.ndimage import find_objects

    mask = (contrast > FOREGROUND_CONTRAST).view(np.uint8)
    opened = cv2.morphologyEx(mask, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    labels = np.asarray(cv2.connectedComponents(opened)[1], np.int32)
    pixels = np.flatnonzero(labels)
    region, strength = labels.flat[pixels] - 1, contrast.flat[pixels]
    area_px = np.bincount(region)
    # Blur widens a region the more, the more it stands out, so its faint rim is cut off.
    mean = np.bincount(region, strength) / area_px
    labels.flat[pixels[strength < RIM_SHARE * mean[region]]] = 0
    extents = filter(None, find_objects(labels))
    corners_px = np.array([(x.start, y.start, x.stop, y.stop) for y, x in extents])
    order = np.argsort(-area_px, kind="stable")
    corners = corners_px.reshape(-1, 4)[order] / (2 * contrast.shape[::-1])
    return corners, area_px[order] / (area_px[order] + HALF_SURE_AREA_PX)
