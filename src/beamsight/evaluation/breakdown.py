"""The same scores for parts of the test frames, and with each sensor left out."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import pairwise

import numpy as np

from beamsight.evaluation.tables import Scorer, ScoreTable, Sensors
from beamsight.support.errors import BeamsightError
from beamsight.support.text import words

BREAKDOWNS = ("blocked", "light", "range", "sensor")
RANGE_EDGES_M = (0, 20, 40, 60, 80, np.inf)


def checked_breakdowns(by: str | Iterable[str]) -> list[str]:
    names = words(by)
    if unknown := [name for name in names if name not in BREAKDOWNS]:
        raise BeamsightError(f"--by {unknown[0]}: choose from {', '.join(BREAKDOWNS)}")
    return names


def breakdown_tables(
    scorer: Scorer, sensors: Sensors, by: list[str], night: Mapping[int, bool]
) -> dict[str, ScoreTable]:
    """Named "<table>_<group>". `night` says for each drive whether it was dark."""
    cases: dict[str, tuple[Scorer, Sensors]] = {}
    for name in by:
        if name == "sensor":
            for off in sensors:
                cases[f"without {off}"] = scorer, tuple(on for on in sensors if on != off)
        else:
            groups = _groups(name, scorer, night)
            cases |= {group: (scorer.among(rows), sensors) for group, rows in groups.items()}
    tables = {}
    for group, (part, used) in cases.items():
        for task in (part.beam, part.position, part.blockage):
            if table := task(used):
                key = f"{task.__name__}_{group.replace(' ', '_')}"
                tables[key] = replace(table, title=f"{table.title}, {group}")
    return tables


def _groups(name: str, scorer: Scorer, night: Mapping[int, bool]) -> dict[str, np.ndarray]:
    recording, within = scorer.recording, scorer.test.blocked_within
    if name == "blocked" and within is not None:
        return {"blocked": within[:, 0] == 1, "clear": within[:, 0] == 0}
    if name == "light" and night:
        drives = {dark: [d for d in night if night[d] == dark] for dark in (False, True)}
        return {
            "night" if dark else "day": np.isin(recording.drive, d) for dark, d in drives.items()
        }
    if name == "range" and recording.position_m is not None:
        range_m = np.hypot(*recording.position_m[:, :2].T)
        return {
            f"{low} to {high} m" if high < np.inf else f"{low} m or more": (low <= range_m)
            & (range_m < high)
            for low, high in pairwise(RANGE_EDGES_M)
        }
    labels = {"blocked": "blockage", "light": "day or night", "range": "position"}[name]
    raise BeamsightError(f"{recording.name}: has no {labels} labels to break the scores down by")
