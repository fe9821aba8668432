"""Opening DATA, telling what is wrong with it, and keeping outputs out of it."""

import logging
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from beamsight.formats.options import ReadOptions, Units
from beamsight.formats.registry import read_recording, with_radio
from beamsight.recording.recording import Recording
from beamsight.support.cluster import cluster
from beamsight.support.errors import BeamsightError

Data = Recording | str | PathLike[str]

_log = logging.getLogger(__name__)


def load(path: str | PathLike[str], **options: Any) -> Recording:
    """Read a recording from its folder, its index file or its zip. The format is recognised.

    `options` are the fields of `ReadOptions` and of `Impairments`, whose seed is called
    `impairment_seed`. Images, clouds and radar cubes stay on disk until they are used.
    What the reader finds wrong is in `problems`, and is logged as warnings of `beamsight`.
    """
    return as_recording(path, options)


def as_recording(
    data: Data, asked: Mapping[str, Any], remembered: ReadOptions | None = None
) -> Recording:
    """`remembered` is how a model's own data was read. A `Recording` has been read already."""
    of_csi = [name for name in asked if name not in Units.model_fields]
    if isinstance(data, Recording):
        recording = _impaired(data, asked) if asked else data
    else:
        options = (remembered or ReadOptions()).updated(asked)
        insist = not (ReadOptions.model_fields.keys() - {"impairments"}).isdisjoint(of_csi)
        recording = read_recording(data, options, insist=insist)
    if of_csi and recording.csi is None:
        raise BeamsightError(f"{recording.name}: has no CSI for {of_csi[0]} to apply to")
    if not isinstance(data, Recording) and not cluster().rank:
        for line in (*recording.problems, *link_notes(recording)):
            _log.warning("%s: %s", recording.name, line)
    return recording


def link_notes(recording: Recording) -> list[str]:
    return [f"A sensor's folder is a link, read from {to}" for to in recording.linked_folders]


def options_of(recording: Recording) -> ReadOptions:
    return ReadOptions.checked(recording.read_options or {}, recording.name)


def _impaired(recording: Recording, asked: Mapping[str, Any]) -> Recording:
    earlier = options_of(recording)
    options = earlier.updated(asked)
    if options.for_rays != earlier.for_rays or not earlier.impairments.is_perfect:
        raise BeamsightError(f"{recording.name}: is already read; give {', '.join(asked)} to load")
    return with_radio(recording, options)


def refuse_inside(out: Path, recording: Recording) -> None:
    """Nothing is ever written into DATA."""
    for folder in recording.places:
        if out.resolve().is_relative_to(folder.resolve()):
            raise BeamsightError(f"{out}: lies in the data, {folder}; write it elsewhere")
