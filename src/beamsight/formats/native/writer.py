"""Writing recordings in the native format, a part at a time."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from beamsight.formats import encoders
from beamsight.formats.native import manifest as spec
from beamsight.formats.native.sweeps import sweep_ids
from beamsight.formats.native.tables import is_falling
from beamsight.formats.units import doubtful_step_s
from beamsight.formats.written import NATIVE_FOLDER
from beamsight.recording.problem import Problem
from beamsight.recording.recording import NO_BEAM, SIMULATED_NOTE, Recording
from beamsight.recording.survey import Survey
from beamsight.support.errors import BeamsightError
from beamsight.support.outputs import replacing_folder
from beamsight.support.text import as_cell

Encoder = Callable[[np.ndarray], bytes]
ImageFormat = Literal["png", "jpg"]

WRITER_THREADS = 2
"""Ray casting, NumPy and the image codecs release the interpreter's lock, so a second one pays."""
_SHARED_FIELDS = ("num_beams", "csi_layout", "position_reference", "site")


@dataclass(frozen=True)
class Part:
    """Whole drives, with what is known of them that a `Recording` does not hold."""

    recording: Recording
    night: bool | None = None
    traffic: pd.DataFrame | None = None


def save_recording(
    recording: Recording | Iterable[Recording | Part],
    out: str | PathLike[str],
    *,
    site: Survey | None = None,
    image_format: ImageFormat = "png",
) -> Path:
    """Save a recording, or its pieces in turn. With PNG nothing is lost; JPEG is far smaller."""
    target = Path(out)

    def checked(piece: Recording | Part) -> Part:
        part = piece if isinstance(piece, Part) else Part(piece)
        for origin in (place.resolve() for place in part.recording.places):
            if target.resolve().is_relative_to(origin) or origin.is_relative_to(target.resolve()):
                raise BeamsightError(
                    f"{out}: overlaps the data that is being saved; name a new folder"
                )
        return part

    pieces = [recording] if isinstance(recording, Recording) else recording
    with replacing_folder(target, NATIVE_FOLDER) as draft:
        write_native(map(checked, pieces), draft, site=site, image_format=image_format)
    return target


def write_native(
    parts: Iterable[Part],
    folder: Path,
    *,
    site: Survey | None = None,
    image_format: ImageFormat = "png",
) -> None:
    """Fill an empty folder. Each part is let go before the next is asked for."""
    facts: dict[str, Any] = {"parts": [], "notes": [], "problems": [], "target_given": []}
    drives: set[int] = set()
    file_counts: Counter[str] = Counter()
    for part in parts:
        recording = part.recording
        if not len(recording):
            continue
        if again := drives.intersection(recording.drive.tolist()):
            raise BeamsightError(f"{recording.name}: drive {min(again)} is in two of the pieces")
        drives.update(recording.drive.tolist())
        _merge_facts(facts, recording)
        facts["parts"].append(name := f"{len(facts['parts']) + 1:04d}")
        files = _measurement_files(recording, image_format, file_counts)
        facts["problems"] += _write_inputs(recording, folder, name, files)
        _write_truth(part, folder, name)
    if not drives:
        raise BeamsightError("there are no frames to save")
    facts["simulated"] = SIMULATED_NOTE in facts["notes"]
    facts["notes"] = [note for note in facts["notes"] if note != SIMULATED_NOTE]
    if site is not None:
        facts["site"] = site.model_dump(mode="json", exclude_none=True)
    manifest = spec.Manifest(**facts)
    (folder / spec.MANIFEST).write_text(manifest.model_dump_json(indent=2) + "\n", "utf-8")


def write_measurements(
    recording: Recording, folder: Path, files: Mapping[str, tuple[list[str], Encoder]]
) -> dict[str, list[str | None]]:
    """Write each sensor's lazy column under the file names given, one a row.

    Rows that share a name share a file. Returns the names, with None where nothing was written.
    """
    first_rows: dict[str, tuple[int, str]] = {}
    for sensor, (names, _) in files.items():
        for row, name in enumerate(names):
            if getattr(recording, sensor).keys[row] is not None:
                first_rows.setdefault(name, (row, sensor))

    def write(name: str) -> bool:
        row, sensor = first_rows[name]
        if (measurement := getattr(recording, sensor).get(row)) is None:
            return False
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(files[sensor][1](measurement))
        return True

    # Frame by frame, so that sensors that compute a frame's scene can share it.
    order = sorted(first_rows, key=first_rows.__getitem__)
    with ThreadPoolExecutor(WRITER_THREADS) as pool:
        written = {name for name, ok in zip(order, pool.map(write, order), strict=True) if ok}
    return {
        sensor: [name if name in written else None for name in names]
        for sensor, (names, _) in files.items()
    }


def _merge_facts(facts: dict[str, Any], recording: Recording) -> None:
    for field in _SHARED_FIELDS:
        value = getattr(recording, field)
        if not value or (field == "position_reference" and recording.position_m is None):
            continue
        if facts.setdefault(field, value) != value:
            raise BeamsightError(f"{recording.name}: its {field} differs from the earlier pieces'")
    if recording.time_s is not None and doubtful_step_s(recording.time_s, recording.drive):
        facts["time_unit"] = "s"
    for field in ("notes", "problems", "target_given"):
        facts[field] += [item for item in getattr(recording, field) if item not in facts[field]]


def _write_inputs(
    recording: Recording, folder: Path, part: str, files: Mapping[str, tuple[list[str], Encoder]]
) -> list[Problem]:
    path = folder / spec.ROWS.format(part=part)
    path.parent.mkdir(parents=True)
    table = _table(recording, spec.INPUT_COLUMNS)
    if table.duplicated(spec.KEY_COLUMNS).any():
        raise BeamsightError(f"{recording.name}: two rows share a drive, frame and vehicle")
    if is_falling(table).any():
        raise BeamsightError(f"{recording.name}: a drive's frame numbers must not fall")
    if recording.power_db is not None:
        np.save(folder / spec.SWEEPS.format(part=part), recording.power_db)
        table["best_beam"] = None
    if recording.best_beam is not None:
        known = recording.best_beam != NO_BEAM
        table["best_beam"] = pd.Series(recording.best_beam + 1, dtype="Int64").where(known)
    if recording.power_db is not None:
        table[spec.SWEEP_ID] = sweep_ids(recording.power_db)
    for column in ("block", "published_split"):
        if (values := getattr(recording, column)) is not None:
            table[column] = values
    problems: list[Problem] = []
    for sensor, names in write_measurements(recording, path.parent, files).items():
        table[sensor] = pd.Series(names, dtype=object)
        column = getattr(recording, sensor)
        lost = {key for key, name in zip(column.keys, names, strict=True) if name is None} - {None}
        if lost:
            example = min(column.damaged[key] for key in lost)
            problems.append(Problem("damaged file", sensor, len(lost), example))
    write_table(table, path)
    return problems


def _measurement_files(
    recording: Recording, image_format: ImageFormat, counts: Counter[str]
) -> dict[str, tuple[list[str], Encoder]]:
    """Numbers go on from the earlier parts' `counts`, so that no name means two files."""
    encoding: dict[str, tuple[str, Encoder]] = {
        "csi": ("npy", encoders.encode_npy),
        "camera": (
            image_format,
            {"png": encoders.encode_png, "jpg": encoders.encode_jpeg}[image_format],
        ),
        "boxes": ("txt", encoders.encode_yolo_boxes),
        "lidar": ("npy", encoders.encode_npy),
        "radar": ("npy", encoders.encode_radar),
    }
    files = {}
    for sensor, (suffix, encode) in encoding.items():
        if (column := getattr(recording, sensor)) is not None:
            numbers: dict[Any, int] = {}
            first = counts[sensor] + 1
            names = [
                f"{sensor}/{numbers.setdefault(key, first + len(numbers)):06d}.{suffix}"
                for key in column.keys
            ]
            counts[sensor] += len(numbers)
            files[sensor] = (names, encode)
    return files


def _write_truth(part: Part, folder: Path, name: str) -> None:
    labels = _table(part.recording, spec.LABEL_COLUMNS)
    if part.night is not None:
        labels["night"] = int(part.night)
    if list(labels) != spec.KEY_COLUMNS:
        write_table(labels, folder / spec.LABELS.format(part=name))
    if part.traffic is not None:
        write_table(part.traffic, folder / spec.TRAFFIC.format(part=name))


def _table(recording: Recording, columns: dict[str, list[str]]) -> pd.DataFrame:
    table = pd.DataFrame({key: getattr(recording, key) for key in spec.KEY_COLUMNS})
    for field, names in columns.items():
        if (values := getattr(recording, field)) is not None:
            table[names] = np.asarray(values, float).reshape(len(table), len(names))
    return table


def write_table(table: pd.DataFrame, path: Path) -> None:
    """The same bytes on every system."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if "vehicle" in table:
        table = table.assign(vehicle=table["vehicle"].astype(str).map(as_cell))
    table.to_csv(path, index=False, lineterminator="\n")
