"""What a method is trained on and scored against, and the rules that call a frame blocked."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from beamsight.geometry.geodesy import local_from_geodetic
from beamsight.recording.recording import NO_BEAM, Recording, peak_db
from beamsight.support.errors import BeamsightError
from beamsight.support.settings import Settings

HORIZONS_FRAMES = (1, 5, 10)
"""Blockage is foretold for frames t..t+h-1."""
CELL_M = 2.0
MAP_POINTS_A_SIDE = 4
"""Of a cell, in the power map: near the RSU the power changes by decibels within one."""
NUM_NEIGHBOURS = 15
STEADY_BEAM_FRAMES = 15
MOST_SITES = 20
"""With more RSU positions than this, the receiver moves."""
_SITES_APART = 1e4
"""How far apart the map puts its sites, so that no place has a neighbour at another."""


class BlockageSettings(Settings):
    rule: Literal["auto", "dataset", "fade", "percentile"] = "auto"
    """"auto" is "dataset" where the data has labels, and otherwise `without_labels`."""
    fade_db: float = Field(3.0, gt=0)
    percentile: float = Field(20.0, gt=0, lt=100)
    without_labels: Literal["fade", "percentile"] = "fade"


class BlockageRule(Settings):
    """A rule as fitted on the training drives. MODEL stores it."""

    kind: Literal["dataset", "fade", "percentile"]
    description: str
    threshold_db: float = 0.0
    """The least fade, or the percentile's power."""
    place: Literal["position", "beam"] = "position"
    power_map: tuple[tuple[float, ...], ...] = ()
    """The coordinates of each point of a grid, then the power to expect there in dB."""
    neighbours: int = Field(default=NUM_NEIGHBOURS, ge=1)
    """The entries to take the median of: one, but the map of format 1 has one for each pass."""
    sites_deg: tuple[tuple[float, float], ...] = ()
    """The RSUs, where there are several. Each has a map of its own."""

    @classmethod
    def fit(cls, training: Recording, settings: BlockageSettings) -> BlockageRule | None:
        """None if the data can give no blockage label and no rule was asked for."""
        kind = settings.rule
        if kind == "auto":
            if training.blocked is None and training.power_db is None:
                return None
            kind = settings.without_labels if training.blocked is None else "dataset"
        if kind == "dataset":
            if training.blocked is None:
                raise BeamsightError(f"{training.name}: has no blockage labels of its own")
            return cls(kind=kind, description="the dataset's own labels")
        if training.power_db is None:
            raise BeamsightError(f"{training.name}: the {kind} rule needs beam powers")
        power_db = peak_db(training.power_db)
        if kind == "percentile":
            return cls(
                kind=kind,
                description=f"weaker than percentile {settings.percentile:g} of training frames",
                threshold_db=float(np.nanpercentile(power_db, settings.percentile)),
            )
        place: Literal["position", "beam"] = "beam" if training.position_m is None else "position"
        sites_deg = rsu_positions_deg(training)
        sites_deg = sites_deg if 1 < len(sites_deg) <= MOST_SITES else ()
        return cls(
            kind=kind,
            description=f"a fade of {settings.fade_db:g} dB or more below the power expected "
            f"at that {place}",
            threshold_db=settings.fade_db,
            place=place,
            power_map=_power_map(
                _places(training, place, sites_deg), power_db, training.split_unit, bool(sites_deg)
            ),
            neighbours=1,
            sites_deg=sites_deg,
        )

    def refitted(self, recording: Recording) -> BlockageRule:
        """The same rule with the powers that are usual in `recording`, as another site needs."""
        if self.kind == "dataset" or recording.power_db is None:
            return self
        # Format 1 keeps the percentile nowhere but in these words.
        percentile = re.search(r"percentile (\S+)", self.description)
        asked = {"percentile": percentile[1]} if percentile else {"fade_db": self.threshold_db}
        rule = self.fit(recording, BlockageSettings.checked({"rule": self.kind, **asked}, "rule"))
        assert rule is not None
        wording = rule.description.removesuffix(" of training frames")
        return rule.model_copy(update={"description": f"{wording}, by this recording's own powers"})

    def blocked(self, recording: Recording) -> np.ndarray | None:
        """1.0, 0.0 or NaN for each row; None if the recording lacks what the rule reads."""
        if self.kind == "dataset":
            return recording.blocked
        if recording.power_db is None:
            return None
        power_db = peak_db(recording.power_db)
        if self.kind == "percentile":
            return np.where(np.isnan(power_db), np.nan, power_db < self.threshold_db)
        fade_db = self.fade_db(recording)
        return np.where(np.isnan(fade_db), np.nan, fade_db >= self.threshold_db)

    def fade_db(self, recording: Recording) -> np.ndarray:
        """How far each row's best beam lies below the map's power; NaN where either is unknown."""
        assert recording.power_db is not None
        places = _places(recording, self.place, self.sites_deg)
        expected_db = _median_nearby_db(np.array(self.power_map), places, self.neighbours)
        return expected_db - peak_db(recording.power_db)


def rsu_positions_deg(recording: Recording) -> tuple[tuple[float, float], ...]:
    """Latitude and longitude of each. For a receiver that moves, only its cells of about 10 m."""
    if recording.origin_deg is None:
        return ()
    known = np.unique(recording.origin_deg[np.isfinite(recording.origin_deg).all(axis=1)], axis=0)
    known = known if len(known) <= MOST_SITES else np.unique(known.round(4), axis=0)
    return tuple(map(tuple, known.tolist()))


def _median_nearby_db(entries: np.ndarray, places: np.ndarray, count: int) -> np.ndarray:
    from scipy.spatial import KDTree  # Slow to import, and `predict` never needs it.

    power_db = np.full(len(places), np.nan)
    known = np.isfinite(places).all(axis=1)
    if known.any() and len(entries):
        ranks = list(range(1, min(count, len(entries)) + 1))
        nearest = KDTree(entries[:, :-1]).query(places[known], k=ranks)[1]
        power_db[known] = np.median(entries[nearest, -1], axis=1)
    return power_db


def _places(
    recording: Recording, place: str, sites_deg: tuple[tuple[float, float], ...]
) -> np.ndarray:
    """(row, coordinate), led by the nearest of the sites if there are any."""
    within_site = _places_within_site(recording, place)
    if not sites_deg:
        return within_site
    site = np.full(len(recording), np.nan)
    if recording.origin_deg is not None:
        apart_m = local_from_geodetic(recording.origin_deg[:, None], np.array(sites_deg))
        site = np.linalg.norm(apart_m, axis=-1).argmin(axis=1)
    return np.column_stack([site * _SITES_APART, within_site])


def _places_within_site(recording: Recording, place: str) -> np.ndarray:
    if place == "position":
        unknown = np.full((len(recording), 2), np.nan)
        return unknown if recording.position_m is None else recording.position_m[:, :2]
    # A blocker moves the best beam for a moment; its running median stays with the vehicle.
    assert recording.best_beam is not None
    beam = np.where(recording.best_beam < 0, np.nan, recording.best_beam)
    for track in recording.tracks:
        window = pd.Series(beam[track]).rolling(STEADY_BEAM_FRAMES, center=True, min_periods=1)
        beam[track] = window.median()
    return beam[:, None]


def _power_map(
    places: np.ndarray, power_db: np.ndarray, drive: np.ndarray, has_sites: bool
) -> tuple[tuple[float, ...], ...]:
    """At points of a grid, the median of the nearest passes. The passes themselves would be tracks.

    A pass is one drive's median in a cell, so that a vehicle that waits there counts only once.
    """
    rows = pd.DataFrame(np.column_stack([places, power_db]))
    known = rows.notna().all(axis=1).to_numpy()
    cells = np.floor(places[known] / CELL_M)
    passes = rows[known].groupby([drive[known], *cells.T]).median().to_numpy()
    # The same grid in each cell that was entered, whichever way the vehicles crossed it.
    offsets = (np.arange(MAP_POINTS_A_SIDE) + 0.5) / MAP_POINTS_A_SIDE
    grid = np.array(list(product(*[[0.0]] * has_sites, *[offsets] * (cells.shape[1] - has_sites))))
    points = (np.unique(cells, axis=0)[:, None] + grid).reshape(-1, cells.shape[1]) * CELL_M
    expected_db = _median_nearby_db(passes, points, NUM_NEIGHBOURS)
    return tuple(map(tuple, np.column_stack([points, expected_db.round(2)]).tolist()))


def has_both_classes(label: np.ndarray) -> np.ndarray:
    """Along the first axis, of 1.0, 0.0 and NaN."""
    return (label == 0).any(axis=0) & (label == 1).any(axis=0)


def blocked_within(blocked: np.ndarray, tracks: list[np.ndarray]) -> np.ndarray:
    """(row, horizon) whether any frame of the horizon is blocked.

    NaN if it passes the end or holds an unlabelled frame. One blocked frame would settle it even
    then, but keeping only those rows would reward a method that always warns.
    """
    within = np.full((len(blocked), len(HORIZONS_FRAMES)), np.nan)
    for track in tracks:
        for column, horizon in enumerate(HORIZONS_FRAMES):
            if len(track) >= horizon:
                ahead = np.lib.stride_tricks.sliding_window_view(blocked[track], horizon)
                within[track[: len(ahead)], column] = ahead.max(axis=1)
    return within


@dataclass(frozen=True)
class Labelled:
    """A recording with its blockage labels, if it has any with both classes."""

    recording: Recording
    blocked_within: np.ndarray | None
    """(row, horizon). The column of a horizon with only one class is all NaN."""
    counted: np.ndarray
    """The rows to learn from or score. The others are only history."""
    rule: BlockageRule | None = None
    one_class: tuple[int, ...] = ()
    """The horizons, in frames, whose labels were dropped for being all the same."""

    @classmethod
    def by_rule(
        cls, recording: Recording, rule: BlockageRule | None, counted: np.ndarray | None = None
    ) -> Labelled:
        counted = np.ones(len(recording), bool) if counted is None else counted
        blocked = rule.blocked(recording) if rule else None
        if blocked is None:
            return cls(recording, None, counted)
        within = np.where(counted[:, None], blocked_within(blocked, recording.tracks), np.nan)
        usable = has_both_classes(within)
        one_class = np.compress(~usable & np.isfinite(within).any(axis=0), HORIZONS_FRAMES)
        kept = np.where(usable, within, np.nan) if usable.any() else None
        return cls(recording, kept, counted, rule, tuple(one_class.tolist()))

    @property
    def horizons(self) -> tuple[int, ...]:
        """Those of `HORIZONS_FRAMES` that have labels."""
        if self.blocked_within is None:
            return ()
        return tuple(np.compress(has_both_classes(self.blocked_within), HORIZONS_FRAMES).tolist())

    @cached_property
    def labels(self) -> Recording:
        """The recording without the labels of the rows that do not count."""
        blanked: dict[str, Any] = {}
        for name, blank in {"position_m": np.nan, "power_db": np.nan, "best_beam": NO_BEAM}.items():
            if (values := getattr(self.recording, name)) is not None and not self.counted.all():
                blanked[name] = values.copy()
                blanked[name][~self.counted] = blank
        return replace(self.recording, **blanked) if blanked else self.recording
