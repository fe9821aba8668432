"""Which files of a folder `save_recording` or `simulate` wrote, so that only those are replaced."""

import json
from pathlib import Path

from beamsight.formats.native import manifest as spec
from beamsight.formats.registry import SIMULATION_FILE
from beamsight.support.outputs import FileKind, FolderKind, files_matching

SIMULATION_HEADING = "# Simulated with these settings"
_SIMULATION_SETTINGS = FileKind("a simulation's settings", SIMULATION_HEADING.encode())
_NATIVE_FILES = (
    rf"{spec.MANIFEST}|truth/\d{{4,}}/(labels|traffic)\.csv|inputs/\d{{4,}}/"
    rf"(rows\.csv|sweep_db\.npy|({'|'.join(spec.FILE_SENSORS)})/\d{{6,}}\.(npy|png|jpg|txt))"
)
_ALWAYS_WRITTEN = {"format", "parts", "simulated", "target_given", "notes", "problems"}
"""Most are optional, so a manifest that lacks one was written by a user."""


def simulation_settings(folder: Path, layout: str) -> list[Path]:
    """The file that marks the folder as a simulation in that layout, if it is there."""
    path = folder / SIMULATION_FILE.format(layout)
    return [path] if _SIMULATION_SETTINGS.matches(path) else []


def native_files(folder: Path, *, only_simulated: bool = False) -> list[Path]:
    """Those of the native recording that beamsight wrote there, if it did."""
    try:
        manifest = json.loads((folder / spec.MANIFEST).read_bytes())
    except OSError, ValueError:
        return []
    if not isinstance(manifest, dict) or not manifest.keys() >= _ALWAYS_WRITTEN:
        return []
    if only_simulated and not manifest["simulated"]:
        return []
    return files_matching(folder, _NATIVE_FILES) + simulation_settings(folder, "native")


NATIVE_FOLDER = FolderKind("a saved recording", native_files)
