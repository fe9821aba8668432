"""Recognising DATA's format and reading it."""

import fnmatch
import posixpath
from dataclasses import replace
from importlib import import_module
from os import PathLike
from pathlib import Path

from beamsight.formats.options import ReadOptions
from beamsight.formats.source import open_source
from beamsight.recording.impairments import impair_recording
from beamsight.recording.recording import SIMULATED_NOTE, Recording
from beamsight.support.errors import BeamsightError

SIMULATION_FILE = "simulated-{}.yaml"
"""The settings that `simulate` leaves beside a recording, named by its layout."""
FORMATS = {
    "beamsight-recording.json": "beamsight.formats.native.reader",
    "config.m": "beamsight.formats.deepverse.reader",
    "*.csv": "beamsight.formats.deepsense.reader",
}
"""The pattern of each format's index file, and the module whose `read` takes what it finds.

The first pattern that fits wins. A module is imported only when its format is met.
"""


def read_recording(
    path: str | PathLike[str], options: ReadOptions, *, insist: bool = True
) -> Recording:
    """Unless told to `insist`, options for rays are dropped if the format stores none."""
    source = open_source(Path(path))
    for pattern, module in FORMATS.items():
        if indexes := source.find(pattern):
            reader = import_module(module)
            if not insist and not getattr(reader, "STORES_RAYS", False):
                options = ReadOptions(impairments=options.impairments, **options.stated_units)
            recording = reader.read(source, indexes, options.for_rays)
            beside = source.listing(posixpath.dirname(indexes[0]))
            # A native recording's manifest says it, and may have replaced a simulation's.
            is_marked = pattern != "beamsight-recording.json" and fnmatch.filter(
                beside, SIMULATION_FILE.format("*")
            )
            if is_marked and not recording.is_simulated:
                recording = replace(recording, notes=(SIMULATED_NOTE, *recording.notes))
            return with_radio(recording, options)
    if not source.has(source.named) and not source.listing(source.named):
        raise BeamsightError(f"{path}: is empty")
    cause = f"found no {' or '.join(FORMATS)}"
    if source.passed_over:
        cause += f"; the link {min(source.passed_over)} leads outside the data, and is not searched"
    raise BeamsightError(f"{path}: not a known recording: {cause}")


def with_radio(recording: Recording, options: ReadOptions) -> Recording:
    """`recording` under the impairments of `options`, which it then carries for MODEL to keep."""
    if recording.csi is None:
        return recording
    impaired = impair_recording(recording, options.impairments)
    return replace(impaired, read_options=options.model_dump())
