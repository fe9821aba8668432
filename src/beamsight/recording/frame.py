"""One instant at the roadside, as the live interface takes it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real

import numpy as np

from beamsight.support.errors import BeamsightError
from beamsight.support.limits import ARRAY_VALUES, CLOUD_POINTS, IMAGE_PIXELS

LINK_SENSORS = ("gnss", "sweep", "csi")
"""Sensors that measure one vehicle."""
SCENE_SENSORS = ("camera", "boxes", "lidar", "radar")
"""Sensors that see the whole street, once a frame."""
SENSORS = LINK_SENSORS + SCENE_SENSORS

MAX_GAP_S = 5.0
MAX_GAP_FRAMES = 50
"""A vehicle that is gone for longer than either of these comes back with no history."""
MAX_AGE_S = 0.35
"""A measurement that is older than this, or from the future, counts as missing."""
LATEST_TIME_S = 1e11
"""As seconds since 1970 this is the year 5138, and as milliseconds 1973."""


@dataclass(frozen=True, kw_only=True)
class Link:
    """What one connected vehicle gives in this frame. Sweeps go to `Tracker.observe`."""

    gnss: tuple[float, float] | None = None
    """Latitude and longitude in degrees."""
    gnss_time_s: float | None = None
    """When the fix was taken, if before the frame."""
    csi: np.ndarray | None = None
    """(antenna, subcarrier) complex."""


@dataclass(frozen=True, kw_only=True)
class Frame:
    """Everything sensed at one instant. Any sensor may be left out."""

    time_s: float | None = None
    """Seconds on any clock: only differences are used."""
    links: Mapping[str, Link] = field(default_factory=dict)
    camera: np.ndarray | None = None
    """(height, width, 3) RGB bytes."""
    boxes: np.ndarray | None = None
    """(box, 4) centre x, centre y, width and height as shares of the image; no class, no order."""
    lidar: np.ndarray | None = None
    """(point, 4) x, y, z in metres in the sensor's frame, and intensity."""
    radar: np.ndarray | None = None
    """A raw cube, (antenna, sample, chirp) complex; or detections, (detection, 3) real.

    A detection is x and y in metres in the sensor's axes, and the radial speed in m/s, which is
    positive where the range grows. An empty list says that the radar works and sees nothing.
    """
    scene_time_s: Mapping[str, float] = field(default_factory=dict)
    """By scene sensor: when it measured, if before the frame."""

    def __post_init__(self) -> None:
        if isinstance(self.time_s, Real) and (unit := epoch_unit(float(self.time_s))):
            raise BeamsightError(
                f"time_s {self.time_s:.0f} looks like {unit} since 1970; give it in seconds"
            )


def epoch_unit(time: float) -> str | None:
    """What a clock counts, if its reading is far too large to be seconds."""
    if not LATEST_TIME_S <= abs(time) < np.inf:
        return None
    thousands = int(np.log10(abs(time) / LATEST_TIME_S) // 3)
    return ("milliseconds", "microseconds", "nanoseconds")[min(thousands, 2)]


def checked_scene(sensor: str, given: np.ndarray) -> np.ndarray:
    """A scene sensor's measurement as its front end takes it, or a refusal."""
    values = np.asarray(given)
    if sensor == "camera":
        expected = "(height, width, 3) RGB bytes"
        fits = values.shape[2:] == (3,) and values.size > 0
        if fits and values.dtype.kind == "f" and np.isnan(values).all():
            return np.zeros(values.shape, np.uint8)  # No picture, like a black one.
        fits = fits and values.dtype == np.uint8
    elif sensor == "radar":
        expected = "(antenna, sample, chirp) or real (detection, 3)"
        values = values if values.size or values.ndim > 2 else np.zeros((0, 3))
        is_list = values.shape[1:] == (3,) and values.dtype.kind in "fiu"
        fits = is_list or (values.ndim == 3 and values.dtype.kind in "cfiu")
    else:
        sizes, expected = ((4,), "(box, 4)") if sensor == "boxes" else ((3, 4), "(point, 3 or 4)")
        values = values if values.size else np.zeros((0, 4))
        fits = values.ndim == 2 and values.shape[1] in sizes and values.dtype.kind in "fi"
    if not fits:
        raise BeamsightError(f"{sensor} is {values.dtype} of shape {values.shape}, not {expected}")
    limit = {"camera": IMAGE_PIXELS, "radar": ARRAY_VALUES}.get(sensor, CLOUD_POINTS)
    limit.check(values.size if sensor == "radar" else values.size // values.shape[-1], sensor)
    if sensor == "camera":
        return values
    return values.astype(np.complex64 if values.ndim == 3 else np.float32, copy=False)
