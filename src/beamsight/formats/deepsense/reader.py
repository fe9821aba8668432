"""DeepSense 6G: the files that an index names, as a `Recording`."""

import posixpath
from typing import Any

import numpy as np
import pandas as pd

from beamsight.formats.beams import beam_indices
from beamsight.formats.decoders import scene_column
from beamsight.formats.deepsense.blockage import read_blockage
from beamsight.formats.deepsense.columns import PANELS, holds_files
from beamsight.formats.deepsense.files import Files
from beamsight.formats.deepsense.index import read_index
from beamsight.formats.options import ReadOptions, Units
from beamsight.formats.source import Source
from beamsight.formats.units import evident_power_unit, in_db, in_seconds, refuse_doubtful_steps
from beamsight.geometry.geodesy import is_fix, local_from_geodetic, without_height
from beamsight.recording.frame import SCENE_SENSORS
from beamsight.recording.problem import Problem
from beamsight.recording.recording import NO_BEAM, Recording, best_beams
from beamsight.support.errors import BeamsightError

CODEBOOK_SIZE = 64
"""Of every DeepSense array. Assumed only where no sweep shows it."""
SECONDS_A_DAY = 86_400
METRES_A_FOOT = 0.3048


def read(source: Source, indexes: list[str], options: ReadOptions) -> Recording:
    if chosen := options.model_dump(exclude_defaults=True):
        raise BeamsightError(
            f"{source.describe()}: DeepSense data has no CSI to which "
            f"{next(iter(chosen))} could apply"
        )
    index = read_index(source, indexes)
    table, files = index.table, Files(index)
    columns = {
        **_beams(files, options),
        **_positions(files),
        **_scene(files),
        "blocked": read_blockage(files),
    }
    _tell_absent(
        files, has_labels=any(columns.get(n) is not None for n in ("best_beam", "blocked"))
    )
    columns["time_s"] = _times_s(files, options)
    recording = Recording(
        name=source.describe(),
        path=index.source.path,
        linked_folders=tuple(index.source.followed.values()),
        frame=table["frame"].to_numpy(np.int64),
        drive=table["drive"].to_numpy(np.int64),
        vehicle=np.full(len(table), "unit2"),
        block=table["block"].to_numpy(np.int64) if "block" in table else None,
        published_split=table["part"].to_numpy(str) if "part" in table else None,
        problems=tuple(files.problems),
        notes=tuple(files.notes),
        **columns,
    )
    time_s = recording.time_s
    if not index.is_numbered and time_s is not None and (time_s < recording.previous(time_s)).any():
        raise BeamsightError(f"{files.where}: has no index column, and is not in time order")
    return recording


def _tell_absent(files: Files, *, has_labels: bool) -> None:
    """A sensor that was not downloaded is usual. With none at all, the paths are likely wrong."""
    named = {role: files.table[role].dropna() for role in filter(holds_files, files.table.columns)}
    absent = [role for role, names in named.items() if not any(map(files.source.has, names))]
    if not absent:
        return
    if set(named) - set(absent) - {"origin"}:
        files.notes.append(f"Named by the index, but with no file on disk: {', '.join(absent)}.")
        return
    example = next((name for role in absent for name in named[role]), "")
    if not has_labels:
        raise BeamsightError(f"{files.where}: none of the files it names is there ({example})")
    files.problems.append(Problem("none of the named files", "index", len(files.table), example))


def _sweeps(files: Files) -> np.ndarray | None:
    """(row, beam) as written. Four panels give one codebook, in their order round the car."""
    if PANELS[0] not in files.table:
        return files.numbers("sweep", length=None)
    panels = [files.numbers(panel, length=None) for panel in PANELS]
    if not (present := [power for power in panels if power is not None]):
        return None
    if len({power.shape for power in present}) > 1 or len(present) < len(PANELS):
        raise BeamsightError(f"{files.where}: needs the sweeps of all four panels, of one length")
    files.unread["sweep"] = np.any([files.unread[panel] for panel in PANELS], axis=0)
    # The strongest of three panels is not the strongest beam.
    return np.where(files.unread["sweep"][:, None], np.nan, np.concatenate(present, axis=1))


def _beams(files: Files, units: Units) -> dict[str, Any]:
    power, power_db, size = _sweeps(files), None, files.index.codebook_size
    num_beams = size or CODEBOOK_SIZE * (len(PANELS) if PANELS[0] in files.table else 1)
    label = files.table.get("beam", pd.Series(np.nan, files.table.index)).to_numpy(float)
    if power is not None:
        power_db = in_db(power, units.power_unit or evident_power_unit(power, files.where))
        num_beams = power.shape[1]
        if size not in (None, num_beams):
            files.report(f"label of a codebook of {size}, not read", "sweep", ~np.isnan(label))
            label = np.full(len(label), np.nan)
    best_beam = beam_indices(
        label,
        power_db,
        num_beams,
        files.where,
        stated=units.first_beam,
        usual=files.index.first_beam,
    )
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


def _positions(files: Files) -> dict[str, Any]:
    gnss_deg = _coordinates(files, "gnss")
    corrected_deg = _coordinates(files, "corrected track")
    # A task download has the RSU's file but no column for it.
    usual_origin = posixpath.join(files.index.folder, "unit1/GPS_data/gps_location.txt")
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
    if PANELS[0] in files.table:
        files.notes.append("The receiver moves: positions are east and north of it in each frame.")
    reference_m = local_from_geodetic(reference_deg, origin_deg)
    if "block" in files.table:  # A window is scored on its last frame alone.
        reference_m[files.table["drive"].duplicated(keep="last").to_numpy()] = np.nan
    if np.isfinite(reference_m).any():
        columns["position_m"] = position_m = without_height(reference_m)
        if (height_ft := files.scalars("height")) is not None:
            position_m[:, 2] = np.where(
                np.isnan(reference_m[:, 0]), np.nan, height_ft * METRES_A_FOOT
            )
            files.notes.append("unit2_height is read as feet above the RSU.")
        columns["position_reference"] = "gnss" if corrected_deg is None else "corrected track"
    return columns


def _coordinates(
    files: Files, role: str, names: list[str | None] | None = None
) -> np.ndarray | None:
    point_deg = files.numbers(role, length=2, names=names)
    if point_deg is not None:
        impossible = ~is_fix(point_deg) & ~np.isnan(point_deg).all(axis=1)
        files.report("impossible coordinates", role, impossible)
        point_deg[impossible] = np.nan
    return point_deg


def _scene(files: Files) -> dict[str, Any]:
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


def _times_s(files: Files, units: Units) -> np.ndarray | None:
    """From times of day, or from plain numbers.

    Stamps are ['HH-MM-SS-milliseconds'] or HH:MM:SS-microseconds, neither of them padded, or else
    HH-MM-SS.fraction.
    """
    if "time" not in files.table:
        return None
    stamps = files.table["time"].fillna("").astype(str)
    parts = stamps.str.extract(r"(\d+)([-:])(\d+)[-:](\d+)(?:-(\d+)|[.,](\d+))")
    hours, minutes, seconds, ticks = parts[[0, 2, 3, 4]].astype(float).to_numpy().T
    fraction_s = ("0." + parts[5].fillna("0")).to_numpy(float)
    tick_s = np.where(parts[1] == ":", 1e-6, 1e-3)
    time_s = (
        3600 * hours
        + 60 * minutes
        + seconds
        + np.where(np.isnan(ticks), fraction_s, ticks * tick_s)
    )
    if (known := np.isfinite(time_s)).any():
        time_s[known] = np.unwrap(time_s[known], period=SECONDS_A_DAY)  # Stamps carry no date.
    else:
        numbers = pd.to_numeric(stamps, errors="coerce").to_numpy(float)
        time_s = in_seconds(numbers, units.time_unit, files.where)
        if units.time_unit is None:
            refuse_doubtful_steps(time_s, files.table["drive"].to_numpy(), files.where)
    known = np.isfinite(time_s)
    files.report("unreadable time", "time", ~known)
    return time_s if known.any() else None
