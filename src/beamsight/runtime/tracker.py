"""The live interface: one call a frame."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from os import PathLike
from typing import Any, Self

import numpy as np

from beamsight.geometry.arrays import CsiLayout
from beamsight.geometry.geodesy import TangentPlane, is_fix
from beamsight.methods.estimator import BLOCKAGE_NAMES, Estimates, ranked_beams
from beamsight.methods.probing import Probing
from beamsight.methods.run import Inputs, Run
from beamsight.recording.frame import (
    MAX_GAP_FRAMES,
    MAX_GAP_S,
    SCENE_SENSORS,
    Frame,
    checked_scene,
)
from beamsight.recording.lazy import LazyColumn
from beamsight.recording.recording import NO_BEAM
from beamsight.runtime.lateness import LateFixes, is_stale
from beamsight.runtime.model import Model, statuses
from beamsight.runtime.road_users import RoadUser, road_users
from beamsight.sensors.choice import SensorNames, choose_sensors
from beamsight.support.errors import BeamsightError
from beamsight.support.limits import BEAMS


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
class _Vehicle:
    slot: int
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
        num_beams: int | None = None,
    ) -> None:
        self._model = model
        self._csi_layout = csi_layout or model.card.csi_layout
        probing = Probing.asked(probes, reliability)
        self._num_beams = count = _checked_beams(model, num_beams)
        self._estimator = (
            model.prober(probing, count)
            if probing
            else model.estimator_for(self._csi_layout, count)
        )
        if csi_layout is not None:
            model.check_layout(csi_layout, "csi_layout")
        offers = model.offers(probing)
        if model.is_only_a_name:
            known = {"gnss": origin_deg, "sweep": num_beams, "csi": csi_layout}
            given = tuple(name for name, value in known.items() if value is not None)
            offers["what is given of origin_deg, num_beams and csi_layout"] = given
        self.sensors = choose_sensors(sensors, offers)
        trained_at = model.card.origins_deg
        if origin_deg is None and len(trained_at) > 1 and "gnss" in self.sensors:
            raise BeamsightError(f"{model.folder}: was trained at several sites; give origin_deg")
        if origin_deg is not None and not is_fix(np.array(origin_deg, float)):
            raise BeamsightError(f"origin_deg {origin_deg} is not a latitude and a longitude")
        default_deg = trained_at[0] if trained_at else (math.nan, math.nan)
        rsu_deg = np.array(default_deg if origin_deg is None else origin_deg, float)
        self._plane = TangentPlane(rsu_deg)
        self._unfamiliar = bool(model.is_unfamiliar(rsu_deg) | model.has_moved(csi_layout))
        self.reset()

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
        num_beams: int | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> Self:
        """Open MODEL. The RSU's position and its `csi_layout` are by default those of training.

        With `probes` or `reliability`, as for `predict`, each estimate names the beams to measure.
        A method that is not trained takes `settings`. It needs `csi_layout` for CSI, `origin_deg`
        for GNSS and `num_beams` for sweeps.
        """
        return cls(
            Model(model, settings),
            sensors=sensors,
            probes=probes,
            reliability=reliability,
            origin_deg=origin_deg,
            csi_layout=csi_layout,
            num_beams=num_beams,
        )

    def reset(self) -> None:
        """Forget every vehicle and track, as at the start of a drive. The calibration stays."""
        self._run = Run(self._estimator, self.sensors, self._num_beams)
        self._vehicles: dict[str, _Vehicle] = {}
        self._assigned: dict[int, str] = {}
        self._frame_count = 0

    @property
    def tracks(self) -> list[RoadUser]:
        """Every road user of the frame just stepped, connected or not."""
        self._model.require_tracks(self.sensors)
        return road_users(self._run.views[0], self._assigned) if self._run.views else []

    def step(self, frame: Frame) -> dict[str, Estimate]:
        """Answer for each of the frame's vehicles, from this frame and what came before."""
        time_s = math.nan if frame.time_s is None else frame.time_s
        measured, count = self._measurements(frame, time_s), self._frame_count + 1
        kept = {
            name: vehicle
            for name, vehicle in self._vehicles.items()
            if count - vehicle.frame_count <= MAX_GAP_FRAMES
            and not abs(time_s - vehicle.time_s) > MAX_GAP_S
        }
        names = [name for name in frame.links if name not in kept]
        slots = self._run.open(len(names)) if names else []
        kept |= {name: _Vehicle(slot) for name, slot in zip(names, slots, strict=True)}
        vehicles = [kept[name] for name in frame.links]
        if "gnss" in self.sensors:
            measured["gnss_age_s"] = self._late_fixes(frame, time_s, vehicles, measured["gnss_m"])
        inputs = Inputs(
            streets=[0],
            time_s=np.array([time_s], float),
            count=count,
            links=np.array([vehicle.slot for vehicle in vehicles], int),
            street_of_link=np.zeros(len(vehicles), np.int64),
            **measured,
        )
        try:
            estimates = self._run.step(inputs)
        except BeamsightError:  # A frame that is refused changes nothing.
            self._run.close(slots)
            raise
        self._run.close(
            [old.slot for name, old in self._vehicles.items() if kept.get(name) is not old]
        )
        self._vehicles, self._frame_count, self._assigned = kept, count, {}
        for vehicle in vehicles:
            vehicle.frame_count, vehicle.time_s = count, time_s
        if estimates is None:
            return {}
        if estimates.track is not None:
            self._assigned = dict(zip(estimates.track.tolist(), frame.links, strict=True))
        return dict(
            zip(frame.links, _each(estimates, len(vehicles), self._unfamiliar), strict=True)
        )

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
        if vehicle not in self._vehicles:
            raise BeamsightError(f"vehicle {vehicle!r} is not tracked: step a frame with it first")
        if (power_db is None) == (best_beam is None):
            raise BeamsightError("observe takes either power_db or best_beam")
        link = np.array([self._vehicles[vehicle].slot])
        if best_beam is not None:
            return int(self._run.observe(link, None, self._indices([best_beam]))[0]) + 1
        indices = slice(None) if beams is None else self._indices(beams)
        measured_db, sweep_db = np.asarray(power_db, float), np.full(self._num_beams, np.nan)
        if measured_db.shape != sweep_db[indices].shape:
            raise BeamsightError(
                f"got {measured_db.size} powers for {sweep_db[indices].size} beams"
            )
        sweep_db[indices] = measured_db
        strongest = int(self._run.observe(link, sweep_db[None])[0])
        return None if strongest == NO_BEAM else strongest + 1

    def _indices(self, beams: Sequence[int] | np.ndarray) -> np.ndarray:
        numbers, count = np.asarray(beams), self._num_beams
        if ((numbers < 1) | (numbers > count) | (numbers % 1 != 0)).any():
            raise BeamsightError(f"beams count from 1 to {count}; got {numbers.tolist()}")
        return numbers.astype(int) - 1

    def _late_fixes(
        self, frame: Frame, time_s: float, vehicles: list[_Vehicle], fixes_m: np.ndarray
    ) -> np.ndarray:
        """Each fix's age, which a filter takes into account. Other methods get the fix moved on."""
        age_s = np.full(len(vehicles), np.nan)
        for number, link in enumerate(frame.links.values()):
            if link.gnss_time_s is None:
                continue
            if not self._model.runs_filters:
                fixes_m[number] = vehicles[number].fixes.at(
                    time_s, fixes_m[number], link.gnss_time_s
                )
            elif is_stale(time_s - link.gnss_time_s):
                fixes_m[number] = np.nan
            else:
                age_s[number] = time_s - link.gnss_time_s
        return age_s

    def _measurements(self, frame: Frame, time_s: float) -> dict[str, Any]:
        """The fields of `Inputs` that come from the frame itself."""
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
        ages_s = {name: time_s - taken_s for name, taken_s in frame.scene_time_s.items()}
        measured["scene_age_s"] = {name: age_s for name, age_s in ages_s.items() if age_s > 0}
        return measured


def _checked_beams(model: Model, num_beams: int | None) -> int:
    own = model.card.num_beams
    if num_beams is not None:
        if not isinstance(num_beams, Integral) or num_beams < 2 or own not in (0, num_beams):
            expected = f"{own}, as in training" if own else "a whole number from 2"
            raise BeamsightError(f"num_beams is {num_beams!r}, and must be {expected}")
        BEAMS.check(num_beams, "num_beams")
    return own or int(num_beams or 0)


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
