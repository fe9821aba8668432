"""DeepSense 6G: the files that an index names, as a `Recording`."""

import posixpath
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from beamsight.formats.beams import beam_indices, in_db
from beamsight.formats.decoders import present_files, scene_column
from beamsight.formats.deepsense.index import read_index
from beamsight.formats.options import ReadOptions
from beamsight.formats.source import Source
from beamsight.geometry.geodesy import is_fix, local_from_geodetic, without_height
from beamsight.recording.frame import SCENE_SENSORS
from beamsight.recording.problem import Problem
from beamsight.recording.recording import NO_BEAM, Recording, best_beams
from beamsight.support.errors import BeamsightError
from beamsight.support.limits import TooLargeError
from beamsight.support.progress import with_progress

CODEBOOK_SIZE = 64
"""Of every DeepSense testbed. Assumed only where no sweep shows it."""
SECONDS_A_DAY = 86_400


def read(source: Source, indexes: list[str], options: ReadOptions) -> Recording:
    if chosen := options.model_dump(exclude_defaults=True):
        raise BeamsightError(
            f"{source.describe()}: DeepSense data has no CSI to which "
            f"{next(iter(chosen))} could apply"
        )
    index = read_index(source, indexes)
    table = index.table
    files = _Files(source, table, posixpath.dirname(index.name))
    columns = {
        **_beams(files, source.describe(index.name)),
        **_positions(files),
        **_scene(files),
        "blocked": _blockage(files),
        "time_s": _times_s(files),
    }
    if not any(isinstance(value, np.ndarray) for value in columns.values()) and not any(
        columns[sensor] for sensor in SCENE_SENSORS
    ):
        raise BeamsightError(f"{source.describe(index.name)}: none of the files it names is there")
    recording = Recording(
        name=source.describe(),
        path=source.path,
        frame=table["frame"].to_numpy(np.int64),
        drive=table["drive"].to_numpy(np.int64),
        vehicle=np.full(len(table), "unit2"),
        block=table["block"].to_numpy(np.int64) if "block" in table else None,
        published_split=table["part"].to_numpy(str) if "part" in table else None,
        problems=tuple(files.problems),
        notes=index.notes,
        **columns,
    )
    time_s = recording.time_s
    if not index.is_numbered and time_s is not None and (time_s < recording.previous(time_s)).any():
        raise BeamsightError(
            f"{source.describe(index.name)}: has no index column, and is not in time order"
        )
    return recording


class _Files:
    """The index's files, and the problems met while reading them."""

    def __init__(self, source: Source, table: pd.DataFrame, folder: str) -> None:
        self.source = source
        self.table = table
        self.folder = folder
        self.problems: list[Problem] = []
        self.unread: dict[str, np.ndarray] = {}
        """By role, the rows whose file is missing or damaged."""

    def names(self, role: str) -> list[str | None]:
        cells = self.table[role] if role in self.table else [None] * len(self.table)
        return [cell if isinstance(cell, str) else None for cell in cells]

    def numbers(
        self, role: str, *, length: int | None, names: list[str | None] | None = None
    ) -> np.ndarray | None:
        """(row, length) from text files of numbers; None if none of them was downloaded."""
        names, missing = present_files(self.source, role, names or self.names(role))
        distinct = list(dict.fromkeys(filter(None, names)))
        if not distinct:
            return None
        values, damaged = {}, []
        for name in with_progress(distinct, f"Reading {role}", len(distinct)):
            try:
                values[name] = self.source.decode(name, lambda text: _parse_numbers(text, length))
            except TooLargeError:
                raise
            except BeamsightError as error:
                damaged.append(str(error))
        if not values:
            raise BeamsightError(damaged[0])
        self.problems += missing
        if damaged:
            self.problems.append(Problem("damaged file", role, len(damaged), damaged[0]))
        usual = Counter(map(len, values.values())).most_common(1)[0][0]
        for name, numbers in values.items():
            if len(numbers) != usual:
                raise BeamsightError(
                    f"{self.source.describe(name)}: a {role} of {len(numbers)} values, "
                    f"where the others have {usual}"
                )
        self.unread[role] = np.array([name not in values for name in names])
        absent = [np.nan] * usual
        return np.array([values.get(name or "", absent) for name in names])

    def report(self, kind: str, role: str, rows: np.ndarray) -> None:
        self.problems += Problem.in_rows(kind, role, rows, self.table["frame"].to_numpy(np.int64))


def _parse_numbers(content: bytes, length: int | None) -> list[float]:
    text = content.decode("utf-8-sig")
    numbers = [float(word) for word in (text if "." in text else text.replace(",", ".")).split()]
    if not numbers or length not in (None, len(numbers)):
        raise ValueError(f"holds {len(numbers)} numbers" + (f", not {length}" if length else ""))
    return numbers


def _beams(files: _Files, where: str) -> dict[str, Any]:
    power = files.numbers("sweep", length=None)
    num_beams = CODEBOOK_SIZE if power is None else power.shape[1]
    label = files.table.get("beam", pd.Series(np.nan, files.table.index)).to_numpy(float)
    power_db = None if power is None else in_db(power, where)
    best_beam = beam_indices(label, power_db, num_beams, where)
    if power_db is None:
        return {"best_beam": best_beam, "num_beams": num_beams} if np.isfinite(label).any() else {}
    strongest = best_beams(power_db)
    # The released label of a sweep that holds NaN is the NaN's position, so the sweep decides.
    labelled_db = np.take_along_axis(power_db, best_beam[:, None], axis=1)[:, 0]
    strongest_db = np.take_along_axis(power_db, strongest[:, None], axis=1)[:, 0]
    both = (best_beam != NO_BEAM) & (strongest != NO_BEAM)
    files.report(
        "label that disagrees with the sweep", "sweep", both & (labelled_db != strongest_db)
    )
    unreadable = files.unread["sweep"]
    files.report("no number", "sweep", ~unreadable & (strongest == NO_BEAM))
    return {
        "power_db": power_db,
        "best_beam": np.where(unreadable, best_beam, strongest),
        "num_beams": num_beams,
    }


def _positions(files: _Files) -> dict[str, Any]:
    gnss_deg = _coordinates(files, "gnss")
    corrected_deg = _coordinates(files, "corrected track")
    # A task download has the RSU's file but no column for it.
    usual_origin = posixpath.join(files.folder, "unit1/GPS_data/gps_location.txt")
    origins: list[str | None] = [name or usual_origin for name in files.names("origin")]
    origin_deg = _coordinates(files, "origin", origins)
    reference_deg = gnss_deg if corrected_deg is None else corrected_deg
    if reference_deg is None:
        return {"origin_deg": origin_deg}
    if origin_deg is None:
        raise BeamsightError(
            f"{files.source.describe(origins[0])}: no such file; GNSS needs the RSU's own position"
        )
    columns: dict[str, Any] = {"gnss_deg": gnss_deg, "origin_deg": origin_deg}
    reference_m = local_from_geodetic(reference_deg, origin_deg)
    if "block" in files.table:  # A window is scored on its last frame alone.
        reference_m[files.table["drive"].duplicated(keep="last").to_numpy()] = np.nan
    if np.isfinite(reference_m).any():
        columns["position_m"] = without_height(reference_m)
        columns["position_reference"] = "gnss" if corrected_deg is None else "corrected track"
    return columns


def _coordinates(
    files: _Files, role: str, names: list[str | None] | None = None
) -> np.ndarray | None:
    point_deg = files.numbers(role, length=2, names=names)
    if point_deg is not None:
        impossible = ~is_fix(point_deg) & ~np.isnan(point_deg).all(axis=1)
        files.report("impossible coordinates", role, impossible)
        point_deg[impossible] = np.nan
    return point_deg


def _scene(files: _Files) -> dict[str, Any]:
    names = {sensor: files.names(sensor) for sensor in SCENE_SENSORS}
    if "boxes" not in files.table:
        names["boxes"] = [image and _box_file(image) for image in names["camera"]]
    columns: dict[str, Any] = {}
    for sensor in SCENE_SENSORS:
        columns[sensor], missing = scene_column(files.source, sensor, names[sensor])
        files.problems += missing
    # DeepSense's boxes were drawn around the transmitter, which no detector could single out.
    return columns | {"target_given": ("boxes",) if columns["boxes"] else ()}


def _box_file(image: str) -> str:
    scenario = posixpath.normpath(posixpath.join(image, "../../.."))
    stem = posixpath.splitext(posixpath.basename(image))[0]
    return posixpath.normpath(f"{scenario}/resources/annotations/bbox/{stem}.txt")


def _blockage(files: _Files) -> np.ndarray | None:
    if "later blockage" in files.table:
        blocked = files.table["later blockage"].to_numpy(float, copy=True)
    elif (labels := files.numbers("blockage", length=1)) is not None:
        blocked = labels[:, 0]
    else:
        return None
    wrong = ~np.isnan(blocked) & ~np.isin(blocked, (0, 1))
    files.report("label other than 0 or 1", "blockage", wrong)
    return np.where(wrong, np.nan, blocked)


def _times_s(files: _Files) -> np.ndarray | None:
    """Stamps are ['HH-MM-SS-milliseconds'] or HH:MM:SS-microseconds, neither of them padded."""
    if "time" not in files.table:
        return None
    stamps = files.table["time"].fillna("").astype(str)
    parts = stamps.str.extract(r"(\d+)([-:])(\d+)[-:](\d+)-(\d+)")
    hours, minutes, seconds, ticks = parts[[0, 2, 3, 4]].astype(float).to_numpy().T
    time_s = 3600 * hours + 60 * minutes + seconds + ticks * np.where(parts[1] == ":", 1e-6, 1e-3)
    known = np.isfinite(time_s)
    files.report("unreadable time", "time", ~known)
    time_s[known] = np.unwrap(time_s[known], period=SECONDS_A_DAY)  # Stamps carry no date.
    return time_s if known.any() else None
