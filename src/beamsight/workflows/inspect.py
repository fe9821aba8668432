"""What a recording holds, and what is wrong with it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from beamsight.recording.checks import check_files, check_values
from beamsight.recording.problem import Problem
from beamsight.recording.recording import NO_BEAM, Recording, peak_db
from beamsight.sensors.csi_limits import limit_notes
from beamsight.support.logs import quiet
from beamsight.workflows.load import Data, as_recording, link_notes


@dataclass(frozen=True)
class Summary:
    name: str
    frames: int
    drives: int
    vehicles: int
    sensors: tuple[str, ...]
    rate_hz: float | None
    num_beams: int
    position_reference: str | None
    blocked_frames: int | None
    """By the data's own labels."""
    label_ranges: dict[str, tuple[float, float]]
    problems: tuple[Problem, ...]
    notes: tuple[str, ...]


def inspect(data: Data, *, quick: bool = False, **options: Any) -> Summary:
    """Describe and check a recording. With `quick`, heavy files are not opened to find damage."""
    with quiet("beamsight"):  # The summary says it all.
        recording = as_recording(data, options)
        problems = [*recording.problems, *check_values(recording)]
        if not quick:
            problems += check_files(recording)
    target_given = (
        f"The {sensor} show the target alone, so they are used only when asked for by name."
        for sensor in recording.target_given
    )
    return Summary(
        name=recording.name,
        frames=len(np.unique(recording.instant)),
        drives=len(np.unique(recording.drive)),
        vehicles=len(np.unique(recording.vehicle)),
        sensors=recording.sensors,
        rate_hz=recording.usual_step_s and round(1 / recording.usual_step_s, 2),
        num_beams=recording.num_beams,
        position_reference=None if recording.position_m is None else recording.position_reference,
        blocked_frames=None if recording.blocked is None else int(np.nansum(recording.blocked)),
        label_ranges=_label_ranges(recording),
        problems=tuple(problems),
        notes=(
            *recording.notes,
            *link_notes(recording),
            *target_given,
            *limit_notes(recording.csi_layout),
        ),
    )


def _label_ranges(recording: Recording) -> dict[str, tuple[float, float]]:
    labels = {}
    if recording.best_beam is not None:
        labels["best_beam"] = recording.best_beam[recording.best_beam != NO_BEAM] + 1
    if recording.power_db is not None:
        labels["peak_power_db"] = peak_db(recording.power_db)
    if recording.position_m is not None:
        labels |= zip(("east_m", "north_m", "up_m"), recording.position_m.T, strict=True)
        labels["range_m"] = np.hypot(labels["east_m"], labels["north_m"])
    return {
        name: (round(np.nanmin(values).item(), 2), round(np.nanmax(values).item(), 2))
        for name, values in labels.items()
        if np.isfinite(values).any()
    }
