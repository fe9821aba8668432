"""Stretches of the training drives, played again with sensors off, failing or biased.

The filters have no weights, so the network trains on their recorded output. They must have met
each fault themselves, which is why faults are put into the recording and not into the batches.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
from jaxtyping import Bool, Int

from beamsight.geometry.geodesy import geodetic_from_local
from beamsight.recording.frame import SCENE_SENSORS
from beamsight.recording.recording import NO_BEAM, Recording, group_rows

LONGEST_FRAMES = 120
LATE_START_SHARE = 0.3
"""Of the stretches, which begin in the middle of a drive although it is short."""
OUTAGE_SHARE = 0.1
"""Of the vehicles or streets, for which a sensor fails for a while."""
BAD_DAY_SHARE, BAD_DAY_M, USUAL_SHIFT_M = 0.1, 2.0, 0.15
"""GNSS is shifted, so that a fix cannot name its drive and a bad day is no surprise."""
BEST_ONLY_SHARE = 0.03
"""Of the vehicles, whose radio reports only the number of the best beam."""


def stretches(
    recording: Recording, num_rows: int, random: np.random.Generator
) -> tuple[Int[np.ndarray, " row"], Recording]:
    """About `num_rows` rows, and the recording of them in which each stretch is a drive.

    The drives are gone through in turn, so that all are used about equally.
    """
    drives, chosen, count = group_rows(recording.drive), [], 0
    while count < num_rows:
        for rows in (drives[number] for number in random.permutation(len(drives))):
            place = recording.instant[rows] - recording.instant[rows].min()
            late = random.integers(place.max() // 2 + 1) * (random.random() < LATE_START_SHARE)
            rows, place = rows[place >= late], place[place >= late] - late
            pieces = place * (place.max() // LONGEST_FRAMES + 1) // (place.max() + 1)
            for piece in random.permutation(pieces.max() + 1):
                if count < num_rows and (pieces == piece).any():
                    chosen.append(rows[pieces == piece])
                    count += len(chosen[-1])
    rows, drive = np.concatenate(chosen), np.repeat(np.arange(len(chosen)), list(map(len, chosen)))
    return rows, replace(recording.select(rows), drive=drive, block=None)


def with_faults(
    recording: Recording, sensors: Collection[str], dropout: float, random: np.random.Generator
) -> Recording:
    """Each sensor is off for a share `dropout` of the vehicles or streets, but never all are."""
    track, changed = recording.track_of_row, dict[str, Any]()
    spared = random.choice(sorted(sensors), recording.drive.max() + 1)[recording.drive]
    # The scene sensors are also off together, which they would seldom be by chance.
    is_blind = (random.random(len(spared)) < dropout)[recording.drive] & ~np.isin(
        spared, SCENE_SENSORS
    )
    for name in sorted(sensors):
        group = recording.drive if name in SCENE_SENSORS else track
        share = dropout * len(sensors) / max(len(sensors) - 1, 1)
        is_off = (random.random(group.max() + 1) < share)[group] & (spared != name)
        is_off |= _outages(recording, group, random) | (is_blind & (name in SCENE_SENSORS))
        if name == "gnss" and recording.gnss_m is not None and recording.origin_deg is not None:
            is_bad = random.random((len(recording.tracks), 1)) < BAD_DAY_SHARE
            shift_m = np.where(is_bad, BAD_DAY_M, USUAL_SHIFT_M) * random.normal(
                size=(len(is_bad), 2)
            )
            fix_deg = geodetic_from_local(recording.gnss_m + shift_m[track], recording.origin_deg)
            changed["gnss_deg"] = np.where(is_off[:, None], np.nan, fix_deg)
        elif name == "sweep" and recording.best_beam is not None:
            changed["best_beam"] = np.where(is_off, NO_BEAM, recording.best_beam)
            if recording.power_db is not None:
                is_off |= (random.random(len(recording.tracks)) < BEST_ONLY_SHARE)[track]
                changed["power_db"] = np.where(is_off[:, None], np.nan, recording.power_db)
        elif (column := getattr(recording, name)) is not None:
            changed[name] = replace(column, keys=np.where(is_off, None, column.keys))
    return replace(recording, **changed)


def _outages(
    recording: Recording, group: Int[np.ndarray, " row"], random: np.random.Generator
) -> Bool[np.ndarray, " row"]:
    first, last = np.full(group.max() + 1, len(recording)), np.zeros(group.max() + 1, int)
    np.minimum.at(first, group, recording.instant)
    np.maximum.at(last, group, recording.instant)
    begin, end = first + np.sort(random.random((2, len(first))), axis=0) * (last - first)
    fails = random.random(len(first)) < OUTAGE_SHARE
    return fails[group] & (begin[group] < recording.instant) & (recording.instant <= end[group])
