"""A recording: a table with one row for each vehicle in each frame."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from beamsight.geometry.arrays import CsiLayout
from beamsight.geometry.geodesy import local_from_geodetic
from beamsight.recording.frame import MAX_GAP_FRAMES, MAX_GAP_S, SCENE_SENSORS, SENSORS, Frame, Link
from beamsight.recording.lazy import LazyColumn
from beamsight.recording.problem import Problem

NO_BEAM = -1
NOMINAL_STEP_S = 0.1
"""Between frames, where the data has no clock."""
SIMULATED_NOTE = "Simulated data, not measurements."
PositionReference = Literal["truth", "corrected track", "gnss"]


@dataclass(frozen=True, kw_only=True, eq=False)
class Recording:
    """Every array and lazy column has one entry a row; within a drive, rows are in time order.

    A column that the data lacks is None. A single missing value is NaN, `NO_BEAM` or a None key.
    """

    name: str
    """How messages refer to the data."""
    path: Path | None = None
    """The folder or zip that it was read from, into which nothing may be written."""
    linked_folders: tuple[Path, ...] = ()
    """Sensor folders outside `path` that it links to. Nothing may be written into them either."""

    frame: np.ndarray
    """The data's own frame numbers. Rows of one instant share `drive` and `frame`."""
    drive: np.ndarray
    """History never crosses from one drive to another."""
    vehicle: np.ndarray
    """Names, as strings."""
    time_s: np.ndarray | None = None
    origin_deg: np.ndarray | None = None
    """(row, 2) latitude and longitude of the RSU, which differs between sites."""

    gnss_deg: np.ndarray | None = None
    """(row, 2) latitude and longitude as the vehicle reported them."""
    power_db: np.ndarray | None = None
    """(row, beam) the frame's sweep: a label for this frame and an input to later ones."""
    best_beam: np.ndarray | None = None
    """Counted from 0; users see beams counted from 1."""
    num_beams: int = 0
    csi: LazyColumn | None = None
    csi_layout: CsiLayout | None = None

    camera: LazyColumn | None = None
    """Scene sensors give what `Frame` holds. Rows of one instant share a key."""
    boxes: LazyColumn | None = None
    lidar: LazyColumn | None = None
    radar: LazyColumn | None = None
    target_given: tuple[str, ...] = ()
    """Sensors that single out the target, and so are used only when asked for by name."""

    position_m: np.ndarray | None = None
    """(row, 3) label: east, north and up from the RSU's array. Up is NaN where unknown."""
    position_reference: PositionReference = "truth"
    blocked: np.ndarray | None = None
    """Label: 1.0, 0.0 or NaN."""

    block: np.ndarray | None = None
    """Where drives are not given: the contiguous blocks that are held out in their place."""
    published_split: np.ndarray | None = None
    """"train", "validation" or "test", where the download has a split of frames of its own."""
    problems: tuple[Problem, ...] = ()
    """What the reader met. `recording.checks` finds the rest."""
    notes: tuple[str, ...] = ()
    """How the reader understood the data, where a user might expect otherwise."""
    read_options: dict[str, Any] | None = None
    """How its CSI was made, as the fields of `ReadOptions`."""
    stores_rays: bool = False
    """Whether the CSI is computed from rays, for whichever array and subcarriers are asked for."""
    site: dict[str, Any] | None = None
    """The sensors' poses and calibration, as the fields of `Survey`, where the data gives them."""

    def __len__(self) -> int:
        return len(self.frame)

    def select(self, rows: np.ndarray) -> Recording:
        """The rows picked by a mask or by indices."""
        columns: dict[str, Any] = {
            column.name: value[rows]
            for column in fields(self)
            if isinstance(value := getattr(self, column.name), np.ndarray | LazyColumn)
        }
        return replace(self, **columns)

    def with_caches(self) -> Recording:
        """The same, but a front end encodes each scene only once for as long as this lives."""
        columns: dict[str, Any] = {
            name: replace(column, caches={})
            for name in SCENE_SENSORS
            if (column := getattr(self, name)) is not None and column.caches is None
        }
        return replace(self, **columns) if columns else self

    @property
    def places(self) -> tuple[Path, ...]:
        """Wherever its files lie."""
        return self.linked_folders if self.path is None else (self.path, *self.linked_folders)

    @property
    def is_simulated(self) -> bool:
        return SIMULATED_NOTE in self.notes

    @property
    def split_unit(self) -> np.ndarray:
        """For each row, the number of what is held out and resampled whole."""
        return self.drive if self.block is None else self.block

    @cached_property
    def instant(self) -> np.ndarray:
        """For each row, a number that it shares with the other vehicles of its frame."""
        return np.unique(np.stack([self.drive, self.frame], 1), axis=0, return_inverse=True)[1]

    @cached_property
    def tracks(self) -> list[np.ndarray]:
        """The rows of each vehicle in each drive, in time order, cut at long gaps."""
        order = np.lexsort((self.vehicle, self.drive))
        drive, vehicle = self.drive[order], self.vehicle[order]
        is_new = (drive[1:] != drive[:-1]) | (vehicle[1:] != vehicle[:-1])
        is_new |= np.diff(self.instant[order]) > MAX_GAP_FRAMES
        if self.time_s is not None:
            is_new |= np.abs(np.diff(self.time_s[order])) > MAX_GAP_S
        return np.split(order, np.flatnonzero(is_new) + 1) if len(order) else []

    @cached_property
    def track_of_row(self) -> np.ndarray:
        """For each row, the place of its track in `tracks`."""
        numbers = np.empty(len(self), int)
        for number, track in enumerate(self.tracks):
            numbers[track] = number
        return numbers

    @cached_property
    def previous_row(self) -> np.ndarray:
        """For each row, the one before it in its track, or -1."""
        previous = np.full(len(self), -1)
        for track in self.tracks:
            previous[track[1:]] = track[:-1]
        return previous

    def previous(self, column: np.ndarray, fill: float = np.nan) -> np.ndarray:
        """`column` as it was one frame earlier, and `fill` at the start of a track."""
        shifted = column[self.previous_row]
        shifted[self.previous_row < 0] = fill
        return shifted

    @cached_property
    def usual_step_s(self) -> float | None:
        """The median time between frames, where there is a clock."""
        if self.time_s is None:
            return None
        step_s = self.time_s - self.previous(self.time_s)
        return float(np.median(step_s[step_s > 0])) if (step_s > 0).any() else None

    @cached_property
    def gnss_m(self) -> np.ndarray | None:
        """(row, 2) the GNSS fix, east and north of the RSU."""
        if self.gnss_deg is None or self.origin_deg is None:
            return None
        return local_from_geodetic(self.gnss_deg, self.origin_deg)

    @cached_property
    def sensors(self) -> tuple[str, ...]:
        """The sensors that can serve as inputs. A sweep can only if a later frame follows it."""
        present = {name: getattr(self, name) is not None for name in ("csi", *SCENE_SENSORS)}
        present["gnss"] = self.gnss_m is not None
        present["sweep"] = self.best_beam is not None and bool(
            (self.previous(self.best_beam, NO_BEAM) != NO_BEAM).any()
        )
        return tuple(name for name in SENSORS if present[name])

    def frames(self, sensors: Collection[str] = SENSORS) -> Iterator[tuple[np.ndarray, Frame]]:
        """Replay the inputs as `Tracker.step` takes them, each frame with its rows."""
        read = set(self.sensors).intersection(sensors)
        for rows in group_rows(self.instant):
            scene = {
                name: getattr(self, name).get(rows[0]) for name in SCENE_SENSORS if name in read
            }
            links = {
                str(self.vehicle[row]): Link(
                    gnss=None if self.gnss_deg is None else tuple(self.gnss_deg[row]),
                    csi=self.csi.get(row) if self.csi and "csi" in read else None,
                )
                for row in rows
            }
            time_s = None if self.time_s is None else float(self.time_s[rows[0]])
            yield rows, Frame(time_s=time_s, links=links, **scene)


def best_beams(power_db: np.ndarray) -> np.ndarray:
    """The strongest measured beam of each sweep. NaN never wins; all NaN gives `NO_BEAM`."""
    strongest = np.fmax(power_db, -np.inf).argmax(axis=-1)
    return np.where(np.isnan(peak_db(power_db)), NO_BEAM, strongest)


def best_probed(power_db: np.ndarray, probed: np.ndarray) -> np.ndarray:
    """As `best_beams`, among the masked beams."""
    return best_beams(np.where(probed, power_db, np.nan))


def group_rows(key: np.ndarray) -> list[np.ndarray]:
    """The rows of each distinct key, by rising key."""
    order = np.argsort(key, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(key[order])) + 1) if len(key) else []


def peak_db(power_db: np.ndarray) -> np.ndarray:
    """The power of each sweep's strongest beam; NaN where none was measured."""
    return np.fmax.reduce(power_db, axis=-1)
