"""What each column of a DeepSense index holds, under the names that the scenarios use.

A role is the plain name of that content, such as "gnss". In a task whose rows are windows,
"gnss#2" is that of the window's second frame.
"""

import re
from collections.abc import Collection

import pandas as pd

PANELS = ("panel 1", "panel 2", "panel 3", "panel 4")
"""The sweeps of a receiver that has four arrays in a ring."""
FILE_COLUMNS = {
    "unit1_pwr_60ghz": "sweep",
    "unit1_pwr": "sweep",
    **{f"unit1_pwr{number}": panel for number, panel in enumerate(PANELS, start=1)},
    "unit1_loc": "origin",
    "unit1_gps": "origin",
    "unit1_gps1": "origin",
    "unit2_loc": "gnss",
    "unit2_gps": "gnss",
    "unit2_gps1": "gnss",
    "unit2_loc_cal": "corrected track",
    "unit2_height": "height",
    "unit1_blockage": "blockage",
    "unit1_rgb": "camera",
    "unit1_bbox": "boxes",
    "unit1_lidar": "lidar",
    "unit1_radar": "radar",
}
FIRST_BEAMS = {
    "unit1_beam": 1,
    "unit1_beam_index": 1,
    "beam_index": 1,
    "unit1_overall-beam": 0,
    "best_beam": None,
}
"""The columns of the beam label, and the number of the first beam in each, where that is known."""
VALUE_COLUMNS = {
    "index": "frame",
    "abs_idx": "frame",
    "abs_index": "frame",
    "seq_index": "drive",
    **dict.fromkeys(FIRST_BEAMS, "beam"),
    "blockage": "later blockage",
    "blockage_final": "later blockage",
    "time_stamp": "time",
    "time_stamp[utc]": "time",
    "timestamp": "time",
}
_ROLES = FILE_COLUMNS | VALUE_COLUMNS
_LABEL = re.compile(r"beam|block|label")
_IMPLIED_LABEL = re.compile(r"unit1_pwr\d_best-beam")
"""Each panel's own best beam, which follows from its sweep."""
_FILE = r"\w\.[A-Za-z]\w{1,3}\s*$"


def is_of_deepsense(column: str) -> bool:
    return split_number(column)[0] in _ROLES or bool(re.fullmatch(r"unit\d+_[\w-]+", column))


def split_number(column: str) -> tuple[str, int | None]:
    """unit2_loc_1 as unit2_loc and 1."""
    match = re.fullmatch(r"(.+)_(\d{1,9})", column)
    return (match[1], int(match[2])) if match else (column, None)


def holds_files(role: str) -> bool:
    return role.partition("#")[0] in FILE_COLUMNS.values()


def roles_of(columns: Collection[str]) -> dict[str, str]:
    """The role of each column that is read. Of two with one role, the first is.

    A number at the end is a step in a window only where the numbers run from 1. Otherwise that of
    a beam label is the size of its codebook, and the largest one is read.
    """
    roles: dict[str, str] = {}
    sized: dict[int, str] = {}
    for column in columns:
        base, number = split_number(column)
        if not (role := _ROLES.get(base)):
            continue
        if number is None:
            roles.setdefault(role, column)
        elif 0 < number <= len(columns) and all(f"{base}_{n}" in columns for n in range(1, number)):
            roles.setdefault(f"{role}#{number}", column)
        elif role == "beam" and number:
            sized[number] = column
    if sized and not roles.keys() & {"beam", "beam#1"}:
        roles["beam"] = sized[max(sized)]
    if "later blockage" in roles and any("#" in role for role in roles):
        roles.setdefault("later blockage#1", roles.pop("later blockage"))
    return {column: role for role, column in roles.items()}


def names_files(cells: pd.Series) -> bool:
    return bool(cells.dropna()[:1].str.contains(_FILE).any())


def unread_columns(table: pd.DataFrame, read: Collection[str]) -> tuple[list[str], list[str]]:
    """Those that hold labels, and those that name other files. The rest is telemetry."""
    others = [name for name in table.columns if name not in read and table[name].notna().any()]
    labels = [name for name in others if _LABEL.search(name) and not _IMPLIED_LABEL.match(name)]
    files = [name for name in others if names_files(table[name])]
    return labels, [name for name in files if name not in labels]
