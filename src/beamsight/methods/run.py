"""The one path from sensors to `Observations`, which a replay and a live `Tracker` both take."""

import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from beamsight.geometry.geodesy import MAX_RANGE_M
from beamsight.methods.estimator import Estimates, Estimator
from beamsight.recording.frame import MAX_GAP_S
from beamsight.recording.lazy import LazyColumn
from beamsight.recording.recording import NO_BEAM, NOMINAL_STEP_S, best_beams
from beamsight.sensors.observations import Observations

if TYPE_CHECKING:
    from beamsight.tracking.street import Street, View


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """One frame of each of some streets. A sensor that is off is None or absent."""

    streets: Sequence[Hashable]
    """A name for each, under which its tracks are remembered."""
    time_s: np.ndarray
    """(street,) NaN without a clock."""
    count: int
    """Of the frames so far."""
    links: np.ndarray
    """(link,) slots, from `Run.open`."""
    street_of_link: np.ndarray
    gnss_m: np.ndarray | None = None
    gnss_age_s: np.ndarray | None = None
    csi: np.ndarray | None = None
    scene: dict[str, LazyColumn] = field(default_factory=dict)
    """By sensor, with a row for each street."""
    scene_age_s: Mapping[str, float] = field(default_factory=dict)


class Run:
    """An estimator with the state of its links and streets.

    A frame's beam measurements are given only after its `step`, so no method can see them early.
    """

    def __init__(self, estimator: Estimator, sensors: Collection[str], num_beams: int) -> None:
        self._estimator, self._num_beams = estimator, num_beams
        self._has_sweeps = "sweep" in sensors and num_beams > 0
        self._detectors = {n: each for n, each in estimator.detectors.items() if n in sensors}
        self._streets: dict[Hashable, tuple[Street, float]] = {}
        self._state, self._last = self._fresh(0)
        self._free: list[int] = []
        self.views: list[View] = []
        """Of the last step's streets."""

    def open(self, count: int) -> list[int]:
        """Slots for new links."""
        if (lacking := count - len(self._free)) > 0:
            size = len(self._last["count"])
            lacking = max(lacking, size)
            for held, fresh in zip((self._state, self._last), self._fresh(lacking), strict=True):
                held |= {name: np.concatenate([held[name], x]) for name, x in fresh.items()}
            self._free += range(size, size + lacking)
        slots, self._free = self._free[:count], self._free[count:]
        for held, fresh in zip((self._state, self._last), self._fresh(count), strict=True):
            for name, values in fresh.items():
                held[name][slots] = values
        return slots

    def close(self, slots: Collection[int]) -> None:
        self._free += slots

    def step(self, inputs: Inputs) -> Estimates | None:
        """None if there is no link; the streets still move on."""
        self.views = self._watch(inputs) if self._detectors else []
        links, last = inputs.links, self._last
        if not len(links):
            return None
        time_s, gnss_m = inputs.time_s[inputs.street_of_link], inputs.gnss_m
        if gnss_m is not None:
            gnss_m = np.where(np.hypot(*gnss_m.T)[:, None] < MAX_RANGE_M, gnss_m, np.nan)
        seen = Observations(
            step_s=time_s - last["time_s"][links],
            step_frames=np.fmax(inputs.count - last["count"][links], 0),
            gnss_m=gnss_m,
            gnss_age_s=inputs.gnss_age_s,
            last_power_db=last["power_db"][links] if self._has_sweeps else None,
            last_best_beam=last["best_beam"][links] if self._has_sweeps else None,
            csi=inputs.csi,
            scene=inputs.scene,
            scenes=inputs.street_of_link,
            views=self.views,
        )
        estimates, after = self._estimator.step(seen, {n: x[links] for n, x in self._state.items()})
        for name, values in after.items():
            self._state[name][links] = values
        last["time_s"][links], last["count"][links] = time_s, inputs.count
        last["power_db"][links], last["best_beam"][links] = np.nan, NO_BEAM
        return estimates

    def observe(
        self, links: np.ndarray, power_db: np.ndarray | None, best_beam: np.ndarray | None = None
    ) -> np.ndarray:
        """Add what was measured in the frame just stepped: (link, beam) with NaN for the rest.

        Returns each link's best beam, which is by default the strongest so far.
        """
        known_db = self._last["power_db"]
        if power_db is not None:
            known_db[links] = np.where(np.isfinite(power_db), power_db, known_db[links])
        best_beam = best_beams(known_db[links]) if best_beam is None else best_beam
        self._last["best_beam"][links] = best_beam
        return best_beam

    def _fresh(self, count: int) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        return self._estimator.initial_state(count), {
            "time_s": np.full(count, np.nan),
            "count": np.full(count, np.nan),
            "power_db": np.full((count, self._num_beams), np.nan),
            "best_beam": np.full(count, NO_BEAM),
        }

    def _watch(self, inputs: Inputs) -> list[View]:
        from beamsight.tracking.street import Street  # Loads Numba, which only tracking needs.

        views = []
        for row, (name, time_s) in enumerate(zip(inputs.streets, inputs.time_s, strict=True)):
            street, last_s = self._streets.get(name) or (Street(self._detectors), time_s)
            found = street.detect(inputs.scene, row)
            step_s = NOMINAL_STEP_S if math.isnan(time_s - last_s) else time_s - last_s
            if abs(step_s) > MAX_GAP_S:
                street, step_s = Street(self._detectors), 0.0
            views.append(street.step(found, max(step_s, 0.0), inputs.scene_age_s))
            self._streets[name] = street, time_s
        return views
