"""Scores of the closed loop: what the link loses, and what the probing costs."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from beamsight.evaluation import metrics
from beamsight.evaluation.searches import SEARCHES, Search
from beamsight.evaluation.tables import Scorer, ScoreTable, Sensors
from beamsight.methods.estimator import Estimates, Estimator
from beamsight.methods.probing import ProbePlanner, Prober, Probing, served_beams, served_loss_db
from beamsight.methods.replay import replay
from beamsight.recording.labels import Labelled
from beamsight.recording.recording import NO_BEAM, NOMINAL_STEP_S, best_beams, best_probed, peak_db
from beamsight.runtime.model import Model

PROBE_S = 5e-3 / 64
"""5G NR sweeps 64 synchronisation blocks in 5 ms."""
CURVE_BUDGETS = (1, 2, 3, 4, 8, 16)


class Service(NamedTuple):
    """For each row."""

    beam: np.ndarray
    num_probes: np.ndarray


class LinkScorer(Scorer):
    """Every table is of the model in closed loop, and that of the beams has the searches too."""

    def __init__(
        self, model: Model, probing: Probing, test: Labelled, baselines: dict[str, Estimator]
    ) -> None:
        self._model, self._probing, self._open_loop = model, probing, baselines
        self._num_beams = test.recording.num_beams
        thresholds = model.card.probing_thresholds
        super().__init__(self._probers(probing), test, model.card, thresholds=thresholds)
        assert test.recording.power_db is not None and self.recording.power_db is not None
        self._radio_db, self._label_db = test.recording.power_db, self.recording.power_db

    def beam(self, sensors: Sensors) -> ScoreTable | None:
        rows = self.counted & np.isfinite(self._label_db).any(axis=1)
        if not sensors or not rows.any():
            return None
        probed = {name: self._service(each) for name, each in self.answers(sensors).items()}
        budget = probed[self.card.method].num_probes[self.test.counted].mean()
        full = Service(best_beams(self._radio_db), np.full(len(rows), self._num_beams))
        services = {**probed, **self._baselines(budget, sensors), "full sweep": full}
        basis = (
            "The strongest of each frame's probes is served. The baselines have the same budget or "
            "a little more, and kalman the same rule. "
            f"Net SE takes off {PROBE_S * 1e6:.0f} µs a probe, with the noise fixed "
            f"{metrics.SNR_DB:g} dB below the median best beam of training."
        )
        measured = {name: self._metrics(each, rows) for name, each in services.items()}
        return self.scored(f"Beam in closed loop, {self._probing}", sensors, basis, rows, measured)

    def tables(self, sensors: Sensors) -> dict[str, ScoreTable]:
        tables = {
            task.__name__: task(sensors) for task in (self.beam, self.position, self.blockage)
        }
        return {name: table for name, table in tables.items() if table}

    def curves(self, sensors: Sensors) -> dict[str, np.ndarray]:
        """By method, (budget, 2): the beams measured a frame, and the mean loss."""
        points: dict[str, list[tuple[float, float]]] = {}
        for budget in (count for count in CURVE_BUDGETS if count < self._num_beams):
            services = {
                name: self._service(replay(prober, self.test.recording, sensors))
                for name, prober in self._probers(Probing(probes=budget)).items()
            } | self._baselines(budget, sensors)
            for name, service in services.items():
                loss_db = np.nanmean(served_loss_db(service.beam, self._label_db))
                probes = service.num_probes[self.counted].mean()
                points.setdefault(name, []).append((probes, float(loss_db)))
        return {name: np.array(curve) for name, curve in points.items()}

    def _probers(self, probing: Probing) -> dict[str, Estimator]:
        """The model, and `kalman` choosing its probes by the same rule."""
        own = self._model.prober(probing, self._num_beams)
        probers: dict[str, Estimator] = {self._model.card.method: own}
        if "kalman" in self._open_loop:
            probers.setdefault("kalman", replace(own, estimator=self._open_loop["kalman"]))
        return probers

    def _baselines(self, budget: float, sensors: Sensors) -> dict[str, Service]:
        services = {name: self._searched(search, budget) for name, search in SEARCHES.items()}
        if "gnss" in sensors and "knn" in self._open_loop:
            planner = ProbePlanner.by_rank(self._num_beams)
            nearest = Prober(self._open_loop["knn"], planner, math.ceil(budget))
            services["GNSS knn"] = self._service(replay(nearest, self.test.recording, ["gnss"]))
        return services

    def _service(self, estimates: Estimates) -> Service:
        assert estimates.probes is not None
        return Service(served_beams(estimates, self._radio_db), estimates.probes.sum(axis=1))

    def _searched(self, search: Search, budget: float) -> Service:
        """In a frame with no reading, a search keeps its beam."""
        beam, num_probes = np.zeros((2, len(self.recording)), int)
        for track in self.recording.tracks:
            probed = search(self._radio_db[track], budget)
            found = pd.Series(best_probed(self._radio_db[track], probed))
            beam[track] = found.mask(found == NO_BEAM).ffill().fillna(self._num_beams // 2)
            num_probes[track] = probed.sum(axis=1)
        return Service(beam, num_probes)

    def _metrics(self, service: Service, rows: np.ndarray) -> dict[str, metrics.Metric]:
        beam, num_probes, power_db = (x[rows] for x in (*service, self._label_db))
        measured = metrics.power_metrics(beam, power_db, None) | {
            "probes": metrics.mean(num_probes)
        }
        if self.card.noise_db is not None:
            snr_db = peak_db(power_db) - served_loss_db(beam, power_db) - self.card.noise_db
            busy = num_probes * PROBE_S / (self.recording.usual_step_s or NOMINAL_STEP_S)
            net = (1 - busy).clip(min=0) * metrics.spectral_efficiency(snr_db)
            measured["net_se_bps_per_hz"] = metrics.mean(net)
        return measured
