"""The live interface: one call a frame."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import Any, Self

import numpy as np

from beamsight.geometry.arrays import CsiLayout
from beamsight.geometry.geodesy import TangentPlane, is_fix
from beamsight.methods.estimator import BLOCKAGE_NAMES, Estimates, State, ranked_beams
from beamsight.methods.probing import Probing
from beamsight.recording.frame import (
    MAX_GAP_FRAMES,
    MAX_GAP_S,
    SCENE_SENSORS,
    Frame,
    checked_scene,
)
from beamsight.recording.lazy import LazyColumn
from beamsight.recording.recording import NO_BEAM, best_beams
from beamsight.runtime.lateness import LateFixes, is_stale
from beamsight.runtime.model import Model, statuses
from beamsight.sensors.choice import SensorNames, choose_sensors
from beamsight.sensors.observations import Observations
from beamsight.support.errors import BeamsightError


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """One vehicle in one frame. What the model cannot do is None."""

    position_m: np.ndarray | None = None
    """East, north and up from the RSU. Up is NaN if training had no heights."""
    radius95_m: float | None = None
    beams: list[int] | None = None
    """Every beam, best first, counted from 1."""
    blocked_prob: float | None = None
    blocked_within_5_prob: float | None = None
    blocked_within_10_prob: float | None = None
    velocity_mps: np.ndarray | None = None
    """East and north. None if training had no clock."""
    position_ahead_m: np.ndarray | None = None
    """(5, 2) east and north in each of the next frames, at the rate of training."""
    beams_ahead: list[int] | None = None
    """The best guess for each of them."""
    probes: list[int] | None = None
    """In closed loop: the beams to measure in this frame, the likeliest first."""
    status: str = "ok"


@dataclass
class _Track:
    state: State
    power_db: np.ndarray
    """Measured since the last step."""
    best_beam: int = NO_BEAM
    frame_count: int = 0
    time_s: float = math.nan
    fixes: LateFixes = field(default_factory=LateFixes)


class Tracker:
    """Keeps a state for each vehicle, and drops it once the vehicle has been gone a while."""

    def __init__(
        self,
        model: Model,
        *,
        sensors: SensorNames = None,
        probes: int | None = None,
        reliability: float | None = None,
        origin_deg: tuple[float, float] | None = None,
        csi_layout: CsiLayout | None = None,
    ) -> None:
        self._model = model
        self._csi_layout = csi_layout or model.card.csi_layout
        probing = Probing.asked(probes, reliability)
        self._estimator = (
            model.prober(probing) if probing else model.estimator_for(self._csi_layout)
        )
        if csi_layout is not None:
            model.check_layout(csi_layout, "csi_layout")
        self.sensors = choose_sensors(sensors, model.offers(probing))
        trained_at = model.card.origins_deg
        if origin_deg is None and len(trained_at) > 1 and "gnss" in self.sensors:
            raise BeamsightError(f"{model.folder}: was trained at several sites; give origin_deg")
        if origin_deg is not None and not is_fix(np.array(origin_deg, float)):
            raise BeamsightError(f"origin_deg {origin_deg} is not a latitude and a longitude")
        default_deg = trained_at[0] if trained_at else (math.nan, math.nan)
        rsu_deg = np.array(default_deg if origin_deg is None else origin_deg, float)
        self._plane = TangentPlane(rsu_deg)
        self._unfamiliar = bool(model.is_unfamiliar(rsu_deg) | model.has_moved(csi_layout))
        self._tracks: dict[str, _Track] = {}
        self._frame_count = 0

    @classmethod
    def load(
        cls,
        model: str | PathLike[str],
        *,
        sensors: SensorNames = None,
        probes: int | None = None,
        reliability: float | None = None,
        origin_deg: tuple[float, float] | None = None,
        csi_layout: CsiLayout | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> Self:
        """Open MODEL. The RSU's position and its `csi_layout` are by default those of training.

        With `probes` or `reliability`, as for `predict`, each estimate names the beams to measure.
        `music` and `geometric` need `csi_layout`, and take `settings`.
        """
        return cls(
            Model(model, settings),
            sensors=sensors,
            probes=probes,
            reliability=reliability,
            origin_deg=origin_deg,
            csi_layout=csi_layout,
        )

    def reset(self) -> None:
        """Forget every vehicle, as at the start of a drive."""
        self._tracks.clear()

    def step(self, frame: Frame) -> dict[str, Estimate]:
        """Answer for each of the frame's vehicles, from this frame and what came before."""
        time_s = math.nan if frame.time_s is None else frame.time_s
        measured = self._measurements(frame, time_s)  # First: a refused frame changes nothing.
        self._frame_count += 1
        self._tracks = {
            name: track
            for name, track in self._tracks.items()
            if self._frame_count - track.frame_count <= MAX_GAP_FRAMES
            and not abs(time_s - track.time_s) > MAX_GAP_S
        }
        if not frame.links:
            return {}
        tracks = [self._track(name) for name in frame.links]
        if "gnss" in self.sensors:
            for number, link in enumerate(frame.links.values()):
                if link.gnss_time_s is not None:
                    fix_m = measured["gnss_m"][number]
                    fix_m[:] = tracks[number].fixes.at(time_s, fix_m, link.gnss_time_s)
        if "sweep" in self.sensors:
            measured["last_power_db"] = np.array([track.power_db for track in tracks])
            measured["last_best_beam"] = np.array([track.best_beam for track in tracks])
        estimates, after = self._estimator.step(
            Observations(step_s=np.array([time_s - track.time_s for track in tracks]), **measured),
            {
                key: np.concatenate([track.state[key] for track in tracks])
                for key in tracks[0].state
            },
        )
        for number, track in enumerate(tracks):
            track.state = {key: values[number : number + 1] for key, values in after.items()}
            track.power_db.fill(np.nan)
            track.best_beam, track.frame_count, track.time_s = NO_BEAM, self._frame_count, time_s
        return dict(zip(frame.links, _each(estimates, len(tracks), self._unfamiliar), strict=True))

    def observe(
        self,
        vehicle: str,
        *,
        beams: Sequence[int] | np.ndarray | None = None,
        power_db: Sequence[float] | np.ndarray | None = None,
        best_beam: int | None = None,
    ) -> int | None:
        """Report what the radio measured in the frame just stepped, for the next step to use.

        Give `power_db` for `beams` (counted from 1; by default all, in order), on the scale of
        the training sweeps. A radio that reports no powers gives `best_beam` alone. Returns the
        beam to serve: the strongest that was measured, if any was.
        """
        if vehicle not in self._tracks:
            raise BeamsightError(f"vehicle {vehicle!r} is not tracked: step a frame with it first")
        if (power_db is None) == (best_beam is None):
            raise BeamsightError("observe takes either power_db or best_beam")
        track = self._tracks[vehicle]
        if best_beam is not None:
            track.best_beam = int(self._indices([best_beam])[0])
            return track.best_beam + 1
        indices = slice(None) if beams is None else self._indices(beams)
        measured_db, expected = np.asarray(power_db, float), track.power_db[indices]
        if measured_db.shape != expected.shape:
            raise BeamsightError(f"got {measured_db.size} powers for {expected.size} beams")
        track.power_db[indices] = np.where(np.isfinite(measured_db), measured_db, np.nan)
        track.best_beam = int(best_beams(track.power_db))
        return None if track.best_beam == NO_BEAM else track.best_beam + 1

    def _indices(self, beams: Sequence[int] | np.ndarray) -> np.ndarray:
        numbers, count = np.asarray(beams), self._model.card.num_beams
        if ((numbers < 1) | (numbers > count) | (numbers % 1 != 0)).any():
            raise BeamsightError(f"beams count from 1 to {count}; got {numbers.tolist()}")
        return numbers.astype(int) - 1

    def _track(self, name: str) -> _Track:
        if name not in self._tracks:
            unmeasured = np.full(self._model.card.num_beams, np.nan)
            self._tracks[name] = _Track(self._estimator.initial_state(1), unmeasured)
        return self._tracks[name]

    def _measurements(self, frame: Frame, time_s: float) -> dict[str, Any]:
        """The fields of `Observations` that come from the frame itself."""
        measured: dict[str, Any] = {}
        if "gnss" in self.sensors:
            fixes_deg = np.full((len(frame.links), 2), np.nan)
            for fix_deg, (name, link) in zip(fixes_deg, frame.links.items(), strict=True):
                if link.gnss is not None:
                    if np.shape(link.gnss) != (2,):
                        raise BeamsightError(f"vehicle {name!r}: gnss is not (latitude, longitude)")
                    fix_deg[:] = link.gnss
            fixes_deg[~is_fix(fixes_deg)] = np.nan
            measured["gnss_m"] = self._plane.local_m(fixes_deg)
        if "csi" in self.sensors and (layout := self._csi_layout) is not None:
            measured["csi"] = np.full((len(frame.links), *layout.shape), np.nan, np.complex64)
            for csi, (name, link) in zip(measured["csi"], frame.links.items(), strict=True):
                if link.csi is not None:
                    layout.check(np.asarray(link.csi), f"vehicle {name!r}")
                    csi[:] = link.csi
        if unknown := frame.scene_time_s.keys() - SCENE_SENSORS:
            raise BeamsightError(f"scene_time_s: no scene sensor is called {unknown.pop()!r}")
        measured["scene"] = {
            name: LazyColumn.from_array(checked_scene(name, given)[None])
            for name in SCENE_SENSORS
            if name in self.sensors
            and (given := getattr(frame, name)) is not None
            and not is_stale(time_s - frame.scene_time_s.get(name, time_s))
        }
        return measured


def _each(estimates: Estimates, num_links: int, unfamiliar: bool) -> list[Estimate]:
    """Converted a column at a time, so that a further vehicle costs little."""
    columns: dict[str, Any] = {"status": statuses(estimates, np.full(num_links, unfamiliar))}
    for name in ("position_m", "velocity_mps", "position_ahead_m"):
        if (values := getattr(estimates, name)) is not None:
            columns[name] = values.astype(float)
    if estimates.radius95_m is not None:
        columns["radius95_m"] = estimates.radius95_m.tolist()
    if estimates.beam_scores is not None:
        ranked = ranked_beams(estimates.beam_scores)
        columns["beams"] = (ranked + 1).tolist()
        if estimates.probes is not None:
            pairs = zip(ranked, estimates.probes, strict=True)
            columns["probes"] = [(beams[probed[beams]] + 1).tolist() for beams, probed in pairs]
    if estimates.beams_ahead is not None:
        columns["beams_ahead"] = (estimates.beams_ahead + 1).tolist()
    if estimates.blocked_prob is not None:
        columns |= zip(BLOCKAGE_NAMES, estimates.blocked_prob.T.tolist(), strict=False)
    return [
        Estimate(**dict(zip(columns, row, strict=True)))
        for row in zip(*columns.values(), strict=True)
    ]
