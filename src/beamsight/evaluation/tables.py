"""Score tables: for each task, the model beside the baselines, and what the scores rest on."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
import pandas as pd

from beamsight.evaluation import metrics
from beamsight.evaluation.intervals import Score, resampled, with_intervals
from beamsight.methods.estimator import Estimates, Estimator
from beamsight.methods.replay import replay
from beamsight.recording.labels import HORIZONS_FRAMES, Labelled
from beamsight.recording.recording import NO_BEAM
from beamsight.runtime.card import ModelCard

Sensors = tuple[str, ...]


@dataclass(frozen=True)
class ScoreTable:
    title: str
    sensors: Sensors
    """The inputs that were on."""
    basis: str
    """What the scores rest on, in a sentence or two."""
    frames: int
    scores: dict[str, dict[str, Score]]
    """By method, the model's first, and then by metric."""
    positives: dict[str, int] = field(default_factory=dict)
    """For blockage: the blocked frames behind each F1."""
    unanswered: dict[str, int] = field(default_factory=dict)
    """By method: the rows that count as misses for having no answer, where there are any."""


def _without(sensor: str, sensors: Sensors) -> Sensors:
    return tuple(name for name in sensors if name != sensor)


class Scorer:
    """Gives a table wherever the first estimator has answers and `test` has labels."""

    def __init__(
        self,
        estimators: dict[str, Estimator],
        test: Labelled,
        card: ModelCard,
        *,
        in_3d: bool | None = None,
        thresholds: Mapping[str, Sequence[float]] | None = None,
    ) -> None:
        """Position errors are by default in 3D where CSI is an input.

        `thresholds` are those of blockage, by method and horizon; by default 0.5.
        """
        self._thresholds = {
            name: (thresholds or {}).get(name, metrics.USUAL_THRESHOLDS) for name in estimators
        }
        self._resampled = resampled(test)[1]
        self.test = test
        self.recording = test.labels
        self.card = card
        self._in_3d = in_3d
        self.counted = test.counted
        self.answers: Callable[[Sensors], dict[str, Estimates]] = cache(
            lambda sensors: {
                name: replay(estimator, test.recording, sensors)
                for name, estimator in estimators.items()
            }
        )

    def among(self, rows: np.ndarray) -> Scorer:
        """Scores only the masked rows. Their answers still rest on the whole history."""
        narrowed = copy.copy(self)
        narrowed.counted = self.counted & rows
        return narrowed

    def tables(self, sensors: Sensors) -> dict[str, ScoreTable]:
        tables = {"beam": self.beam(sensors)}
        if "sweep" in sensors and len(sensors) > 1:
            tables["beam_without_sweep"] = self.beam(_without("sweep", sensors))
        tables |= {"position": self.position(sensors), "blockage": self.blockage(sensors)}
        return {name: table for name, table in tables.items() if table}

    def trace(self, sensors: Sensors) -> pd.DataFrame:
        """The first estimator's misses, indexed by row, with the columns that apply."""
        recording = self.recording
        columns = {"frame": recording.frame, "drive": recording.drive, "vehicle": recording.vehicle}
        placing = self.placing(sensors)
        if recording.position_m is not None:
            columns |= zip(("east_m", "north_m"), recording.position_m.T, strict=False)
            if placing and (position_m := self.own(placing).position_m) is not None:
                axes = 3 if self._is_3d(placing) else 2
                reference_m = recording.position_m[:, :axes]
                columns["error_m"] = metrics.errors(position_m[:, :axes], reference_m)
                columns |= zip(("answer_east_m", "answer_north_m"), position_m.T, strict=False)
        if (
            recording.best_beam is not None
            and (scores := self.own(sensors).beam_scores) is not None
        ):
            off = np.abs(scores.argmax(axis=1) - recording.best_beam)
            columns["beams_off"] = np.where(recording.best_beam == NO_BEAM, np.nan, off)
        return pd.DataFrame(columns)[self.counted]

    def own(self, sensors: Sensors) -> Estimates:
        """The first estimator's answers."""
        return next(iter(self.answers(sensors).values()))

    def placing(self, sensors: Sensors) -> Sensors:
        """The sensors with which the position is scored."""
        return _without("gnss", sensors) if self.recording.position_reference == "gnss" else sensors

    def _is_3d(self, sensors: Sensors) -> bool:
        reference_m = self.recording.position_m
        assert reference_m is not None
        wanted = "csi" in sensors if self._in_3d is None else self._in_3d
        return wanted and bool(np.isfinite(reference_m[np.isfinite(reference_m[:, 0]), 2]).all())

    def beam(self, sensors: Sensors) -> ScoreTable | None:
        best_beam, power_db = self.recording.best_beam, self.recording.power_db
        if best_beam is None:
            return None
        rows = self.counted & (best_beam != NO_BEAM)
        swept = "sweep" in sensors
        basis = "Assumes CSI one frame earlier." if "csi" in sensors else "No beam is measured."
        if swept:
            known = "powers" if power_db is not None else "best beam"
            basis = f"Assumes the {known} of a full sweep one frame earlier."
        if power_db is not None and self.card.noise_db is not None:
            basis += (
                " Power loss keeps the noise floor in; SE loss fixes the noise "
                f"{metrics.SNR_DB:g} dB below the median best beam of training."
            )
        return self._table(
            f"Beam, {'with' if swept else 'without'} sweep",
            sensors,
            basis,
            rows,
            "beam_scores",
            lambda _, scores, __: (
                metrics.beam_metrics(
                    metrics.guesses(scores[rows]),
                    best_beam[rows],
                    None if power_db is None else power_db[rows],
                    self.card.noise_db,
                )
                | {"beams_measured": metrics.mean(np.full(rows.sum(), float(swept)))}
            ),
        )

    def position(self, sensors: Sensors, *, even_from_gnss: bool = False) -> ScoreTable | None:
        reference_m = self.recording.position_m
        if reference_m is None:
            return None
        title = "Position error"
        basis = f"Horizontal, against the {self.recording.position_reference}."
        if self.recording.position_reference == "gnss" and not even_from_gnss:
            sensors = self.placing(sensors)
            title = "Distance from GNSS"
            basis = "Horizontal. GNSS is the only reference, so it is withheld as an input."
        rows = self.counted & np.isfinite(reference_m[:, 0])
        if in_3d := self._is_3d(sensors):
            basis = f"3D, against the {self.recording.position_reference}; radius95 is horizontal."
        return self._table(
            title,
            sensors,
            basis,
            rows,
            "position_m",
            lambda _, position_m, answers: metrics.position_metrics(
                position_m[rows],
                reference_m[rows],
                None if answers.radius95_m is None else answers.radius95_m[rows],
                in_3d=in_3d,
            ),
        )

    def blockage(self, sensors: Sensors) -> ScoreTable | None:
        within, rule = self.test.blocked_within, self.test.rule
        if within is None or rule is None:
            return None
        was_blocked = self.recording.previous(within[:, 0])
        within = np.where(np.isin(HORIZONS_FRAMES, self.card.blockage_horizons), within, np.nan)
        rows = self.counted & np.isfinite(within).any(axis=1)
        labels = metrics.blockage_labels(within[rows], was_blocked[rows])
        positives = {f"f1_{k}": int(np.nansum(y)) for k, y in labels.items() if np.nansum(y)}
        if not positives:
            return None
        own = dict.fromkeys(f"{each:.2g}" for each in next(iter(self._thresholds.values())))
        table = self._table(
            "Blockage",
            sensors,
            f"Labels: {rule.description}. Threshold {', '.join(own)}. "
            "A frame whose horizon passes the end of its drive is not scored for that horizon.",
            rows,
            "blocked_prob",
            lambda method, blocked_prob, _: metrics.blockage_metrics(
                blocked_prob[rows], labels, self._thresholds[method]
            ),
        )
        if table:
            table.positives.update(positives)
        return table

    def _table(
        self,
        title: str,
        sensors: Sensors,
        basis: str,
        rows: np.ndarray,
        output: str,
        measure: Callable[[str, np.ndarray, Estimates], dict[str, metrics.Metric]],
    ) -> ScoreTable | None:
        """`measure` takes a method's name, its field `output`, and all its answers."""
        if not sensors or not rows.any():
            return None
        if getattr(self.own(sensors), output) is None:
            return None
        measured, unanswered = {}, {}
        for method, answer in self.answers(sensors).items():
            if (values := getattr(answer, output)) is not None:
                measured[method] = measure(method, values, answer)
                if count := np.isnan(values[rows]).all(axis=1).sum():
                    unanswered[method] = int(count)
        if counts := ", ".join(f"{count} of {method}" for method, count in unanswered.items()):
            basis += f" Rows with no answer count as misses: {counts}."
        return replace(self.scored(title, sensors, basis, rows, measured), unanswered=unanswered)

    def scored(
        self,
        title: str,
        sensors: Sensors,
        basis: str,
        rows: np.ndarray,
        measured: dict[str, dict[str, metrics.Metric]],
    ) -> ScoreTable:
        """From each method's metrics over the masked `rows`."""
        drive = self._resampled[rows]
        scores = {method: with_intervals(each, drive) for method, each in measured.items()}
        if set(sensors) & set(self.recording.target_given):
            title += " (target given)"
        return ScoreTable(title, sensors, basis, int(rows.sum()), scores)
