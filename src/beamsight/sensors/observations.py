"""What a method may know about a batch of links: the one place where causality is enforced."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from beamsight.geometry.arrays import CsiLayout
from beamsight.recording.frame import SCENE_SENSORS
from beamsight.recording.lazy import LazyColumn
from beamsight.recording.recording import NO_BEAM, Recording

if TYPE_CHECKING:
    from beamsight.tracking.street import View

CSI_VALUES_AT_ONCE = 1 << 22


@dataclass(frozen=True, kw_only=True)
class Observations:
    """The first axis is the link. A sensor that is off is None; one missing value is NaN.

    There is no label here, no frame number and no clock: a method cannot use what it never sees.
    """

    step_s: np.ndarray
    """Time since the link's previous frame; NaN at its first, or where there is no clock."""
    step_frames: np.ndarray
    """Frames since then; 0 at its first."""
    gnss_m: np.ndarray | None = None
    """(link, 2) east and north of the RSU."""
    gnss_age_s: np.ndarray | None = None
    """How long before the frame each fix was taken, or NaN if that is not stated."""
    last_power_db: np.ndarray | None = None
    """(link, beam) measured in the link's previous frame."""
    last_best_beam: np.ndarray | None = None
    """Counted from 0, or `NO_BEAM`."""
    csi: np.ndarray | None = None
    """(link, antenna, subcarrier) of this frame. Only the position may depend on it at once."""
    scene: dict[str, LazyColumn] = field(default_factory=dict)
    """By scene sensor, with a row for each distinct frame among the links."""
    scenes: np.ndarray | None = None
    """(link,) each link's row of `scene`. None if all are of one frame."""
    views: Sequence[View] = ()
    """For each of those rows: its tracks, if the method has detectors."""

    def __len__(self) -> int:
        return len(self.step_s)

    @property
    def scene_of_link(self) -> np.ndarray:
        return np.zeros(len(self), np.int64) if self.scenes is None else self.scenes

    @property
    def num_scenes(self) -> int:
        return 1 if self.scenes is None else int(self.scenes.max()) + 1

    def csi_as(self, layout: CsiLayout) -> np.ndarray:
        """The CSI, checked against the layout that a method expects; all NaN if it is off."""
        if self.csi is None:
            return np.full((len(self), *layout.shape), np.nan, np.complex64)
        layout.check(self.csi, "observations", stacked=True)
        return self.csi


def links_at_once(recording: Recording, most: int) -> int:
    """`most`, or fewer where their CSI would crowd the memory."""
    if recording.csi_layout is None:
        return most
    return max(min(most, CSI_VALUES_AT_ONCE // math.prod(recording.csi_layout.shape)), 1)


def in_batches(rows: np.ndarray, recording: Recording, most: int) -> list[np.ndarray]:
    size = links_at_once(recording, most)
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def read_csi(recording: Recording, rows: np.ndarray) -> np.ndarray | None:
    """(row, antenna, subcarrier), with NaN for a matrix that is missing."""
    if recording.csi is None or recording.csi_layout is None:
        return None
    matrices = np.full((len(rows), *recording.csi_layout.shape), np.nan, np.complex64)
    for link, row in enumerate(rows):
        if (csi := recording.csi.get(row)) is not None:
            recording.csi_layout.check(csi, f"{recording.name}: frame {recording.frame[row]}")
            matrices[link] = csi
    return matrices


def observe_rows(recording: Recording, rows: np.ndarray, sensors: Collection[str]) -> Observations:
    """The observations for `rows`, from those of `sensors` that the recording has."""
    before = recording.previous_row[rows]
    is_first = before < 0
    seen: dict[str, Any] = {"step_s": np.full(len(rows), np.nan)}
    seen["step_frames"] = np.where(is_first, 0, recording.instant[rows] - recording.instant[before])
    if recording.time_s is not None:
        elapsed_s = recording.time_s[rows] - recording.time_s[before]
        seen["step_s"] = np.where(is_first, np.nan, elapsed_s)
    if "gnss" in sensors and recording.gnss_m is not None:
        seen["gnss_m"] = recording.gnss_m[rows]
    if "sweep" in sensors and recording.best_beam is not None:
        seen["last_best_beam"] = np.where(is_first, NO_BEAM, recording.best_beam[before])
    if "sweep" in sensors and recording.power_db is not None:
        seen["last_power_db"] = np.where(is_first[:, None], np.nan, recording.power_db[before])
    if "csi" in sensors:
        seen["csi"] = read_csi(recording, rows)
    if names := [name for name in SCENE_SENSORS if name in sensors and name in recording.sensors]:
        _, first, seen["scenes"] = np.unique(
            recording.instant[rows], return_index=True, return_inverse=True
        )
        seen["scene"] = {name: getattr(recording, name)[rows[first]] for name in names}
    return Observations(**seen)
