"""Timing `Tracker` as users call it, stage by stage."""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from beamsight.methods.fusion.estimator import Fusion
from beamsight.recording.frame import Frame
from beamsight.recording.recording import Recording
from beamsight.runtime.horizons import OnlyHorizons
from beamsight.runtime.model import Model
from beamsight.runtime.network import Graph, NetworkEstimator
from beamsight.runtime.tracker import Tracker
from beamsight.support.errors import BeamsightError


class Stopwatch:
    """Replays one vehicle's frames, copied `num_vehicles` times, and keeps every stage's times."""

    def __init__(
        self, model: Model, graph: Graph | None, recording: Recording, num_vehicles: int
    ) -> None:
        model = Model(model.folder)  # A copy of its own, whose stages can be wrapped.
        estimator = model.estimator
        estimator = estimator.inner if isinstance(estimator, OnlyHorizons) else estimator
        if not isinstance(estimator, NetworkEstimator | Fusion) or estimator.graph is None:
            raise BeamsightError(f"{model.folder}: holds no network to time")
        self.times_s: dict[str, list[float]] = defaultdict(list)
        estimator.graph = self._timed("network", graph or estimator.graph)
        self._tracker, self._recording = Tracker(model), recording
        self._names = [str(number) for number in range(num_vehicles)]

    def run(self) -> None:
        """Frames are decoded first, as a live sensor hands over arrays."""
        frames = self._recording.frames(self._tracker.sensors)
        decoded = [self._timed("decode", lambda: next(frames))() for _ in self._recording.frame]
        self._tracker.reset()
        step = self._timed("in_memory", self._step)
        for (row,), frame in decoded:
            (link,) = frame.links.values()
            step(replace(frame, links=dict.fromkeys(self._names, link)), row)
            # All but the network: features, or detectors and filters.
            whole_s, network_s = (self.times_s[stage][-1] for stage in ("in_memory", "network"))
            self.times_s["front_end"].append(whole_s - network_s)

    def _step(self, frame: Frame, row: int) -> None:
        self._tracker.step(frame)
        if "sweep" in self._tracker.sensors and (power_db := self._recording.power_db) is not None:
            for name in self._names:
                self._tracker.observe(name, power_db=power_db[row])

    def _timed[**Arguments, Result](
        self, stage: str, call: Callable[Arguments, Result]
    ) -> Callable[Arguments, Result]:
        def timed(*given: Arguments.args, **named: Arguments.kwargs) -> Result:
            started_s = time.perf_counter()
            result = call(*given, **named)
            self.times_s[stage].append(time.perf_counter() - started_s)
            return result

        return timed
