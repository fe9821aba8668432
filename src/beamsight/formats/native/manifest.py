"""The native format's names and its index file. docs/native-format.md is the specification.

Files of every released version must open for ever: add to what is here, and change nothing.
"""

import json
from typing import Any, Literal

from pydantic import ConfigDict, NonNegativeInt

from beamsight.formats.source import Source
from beamsight.geometry.arrays import CsiLayout
from beamsight.recording.problem import Problem
from beamsight.recording.recording import PositionReference
from beamsight.support.errors import BeamsightError
from beamsight.support.settings import Settings

MANIFEST = "beamsight-recording.json"
VERSION = 1

ROWS = "inputs/{part}/rows.csv"
SWEEPS = "inputs/{part}/sweep_db.npy"
LABELS = "truth/{part}/labels.csv"
TRAFFIC = "truth/{part}/traffic.csv"

KEY_COLUMNS = ["drive", "frame", "vehicle"]
SWEEP_ID = "sweep_id"
INPUT_COLUMNS = {
    "time_s": ["time_s"],
    "origin_deg": ["rsu_latitude", "rsu_longitude"],
    "gnss_deg": ["latitude", "longitude"],
}
"""For each of `Recording`'s columns of real numbers, its columns in the table."""
LABEL_COLUMNS = {"position_m": ["east_m", "north_m", "up_m"], "blocked": ["blocked"]}
REAL_COLUMNS = [name for names in (INPUT_COLUMNS | LABEL_COLUMNS).values() for name in names]
FILE_SENSORS = ("csi", "camera", "boxes", "lidar", "radar")


class Manifest(Settings):
    # A later release may add a key without raising the version.
    model_config = ConfigDict(extra="ignore")

    format: Literal["beamsight-recording"] = "beamsight-recording"
    version: Literal[1] = 1
    parts: tuple[str, ...]
    simulated: bool = False
    num_beams: NonNegativeInt = 0
    csi_layout: CsiLayout | None = None
    position_reference: PositionReference = "truth"
    time_unit: Literal["s"] | None = None
    """Confirms a clock so slow that it would be taken for milliseconds."""
    target_given: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    problems: tuple[Problem, ...] = ()
    site: dict[str, Any] | None = None
    """Checked only by those who ask for it."""


def read_manifest(source: Source, indexes: list[str]) -> Manifest:
    if len(indexes) > 1:
        raise BeamsightError(
            f"{source.describe()}: holds several recordings; name one of {', '.join(indexes)}"
        )
    where = source.describe(indexes[0])
    values = source.decode(indexes[0], json.loads)
    version = values.get("version") if isinstance(values, dict) else None
    if not isinstance(version, int):
        raise BeamsightError(f"{where}: version: must be a whole number, such as {VERSION}")
    if version > VERSION:
        raise BeamsightError(
            f"{where}: is of format version {version}, and this beamsight reads up to {VERSION}; "
            "upgrade beamsight"
        )
    manifest = Manifest.checked(values, where)
    if not manifest.parts:
        raise BeamsightError(f"{where}: parts: names none")
    return manifest
