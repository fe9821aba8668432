"""What of a recording a model may be scored on, with which labels, and beside which baselines."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from beamsight.methods.baseline_table import tabulate
from beamsight.methods.baselines import BASELINES
from beamsight.methods.estimator import Estimator
from beamsight.methods.kalman_settings import KalmanSettings
from beamsight.recording.fingerprints import fingerprints
from beamsight.recording.frame import LINK_SENSORS
from beamsight.recording.labels import BlockageRule, Labelled
from beamsight.recording.recording import Recording
from beamsight.recording.splits import Recognition
from beamsight.runtime.model import Model, untrained_kalman
from beamsight.sensors.csi_limits import unresolved

MOST_LISTED = 12
FEWEST_TO_JUDGE_MAP = 3
"""Drives. Fewer may differ from the power map by being blocked most of the time."""
ROUNDED_AWAY_M, ROUNDED_AWAY_DB = 2.0, 0.51
"""The most that rounding moves a position, at 5 decimals, and a power, at whole decibels."""


@dataclass(frozen=True)
class HeldOut:
    model: Model
    recording: Recording

    @cached_property
    def recognition(self) -> Recognition:
        split, recording = self.model.split, self.recording
        if self.model.card.format_version == 1 and self._repeats_stored_table():
            # Its hashes do not survive rounding, but better ones can be had from the data itself.
            used = split.rows(recording, split.train + split.validation) | split.leaks
            renewed = {"seen": (), "fingerprints": fingerprints(recording, used)}
            split = split.model_copy(update=renewed)
        return split.recognise(recording)

    @property
    def rows(self) -> np.ndarray:
        """A mask of those to score."""
        return ~self.model.split.rows(self.recording, self.recognition.left_out)

    @cached_property
    def test(self) -> Labelled:
        return self.model.split.scored(self.recording, self.rows, self.rule)

    @cached_property
    def rule(self) -> BlockageRule | None:
        """The model's blockage rule, fitted anew where the training site's powers do not hold."""
        rule, recording = self.model.card.blockage_rule, self.recording
        if rule is None or rule.kind == "dataset" or recording.power_db is None:
            return rule
        is_elsewhere = self.model.unfamiliar_rows(recording).any() or self._map_misfits(rule)
        return rule.refitted(recording) if is_elsewhere else rule

    def baselines(self, sensors: Collection[str]) -> dict[str, Estimator]:
        """Every method that stands beside the model in its tables."""
        split, layout = self.model.split, self.recording.csi_layout
        table = self.model.table
        if self.recognition.is_training_data:
            rows = split.rows(self.recording, split.train)
            table = tabulate(split.labelled(self.recording, rows, self.rule), sensors)
        baselines = {} if self.model.card.method == "kalman" else self._kalman(sensors)
        baselines |= {name: baseline(table) for name, baseline in BASELINES.items() if table}
        if "csi" in sensors and layout is not None and not unresolved(layout):
            from beamsight.methods.geometric import Geometric  # Loads Numba, which only CSI needs.

            baselines["geometric"] = Geometric(layout)
        return baselines

    def _kalman(self, sensors: Collection[str]) -> dict[str, Estimator]:
        """On the model's own site, or else on one that is fitted now, or else with no training."""
        model, recording, split = self.model, self.recording, self.model.split
        if model.site and not model.unfamiliar_rows(recording).all():
            return {"kalman": model.kalman}
        # A camera's detector would have to be trained, which scoring does not do.
        usable, settings = set(sensors) - {"camera"}, KalmanSettings()
        if usable and self.recognition.is_training_data:
            from beamsight.calibration.site import fit_site  # Loads Numba and SciPy's optimisers.
            from beamsight.methods.kalman import Kalman

            training, validation = (
                split.labelled(recording, split.rows(recording, units), self.rule)
                for units in (split.train, split.validation)
            )
            checked = validation if len(validation.recording) else None
            return {"kalman": Kalman(fit_site(training, checked, usable, settings))}
        if usable.isdisjoint(LINK_SENSORS):
            return {}
        layout = recording.csi_layout if "csi" in usable else None
        return {"kalman": untrained_kalman(recording.num_beams, layout, settings)}

    def notes(self) -> list[str]:
        """What was left out, and why."""
        found, split = self.recognition, self.model.split
        unit = "drive" if split.in_units(self.recording).block is None else "block"
        exposed = found.seen & set(split.test) if found.is_training_data else set()
        reasons = {
            "used to make the model": found.seen - exposed,
            "meant for test, but repeated in training": exposed,
            f"repeating frames of a test {unit}": found.repeats,
        }
        notes = [
            f"Left out as {reason}: {_listed(sorted(units), unit)}."
            for reason, units in reasons.items()
            if units and not split.leaks
        ]
        if split.leaks and found.seen:
            notes.append(f"Left out as used to make the model: {(~self.rows).sum()} rows.")
        if self.test.one_class:
            horizons = ", ".join(map(str, self.test.one_class))
            notes.append(f"Blockage within {horizons} frames is not scored: it has one class here.")
        if not found.is_training_data and "frames" in self.model.table:
            notes.append("The training drives are not here: knn has only their averages by cell.")
        if "camera" in self.model.card.sensors and not self.model.site:
            notes.append("Here kalman runs without the camera; compare gives it that too.")
        return notes

    def _map_misfits(self, rule: BlockageRule) -> bool:
        """As at a site that states no position, or after the radio's gain was changed."""
        is_few = len(np.unique(self.recording.split_unit)) < FEWEST_TO_JUDGE_MAP
        if rule.kind != "fade" or is_few or self.recognition.seen:
            return False
        off_db = np.abs(rule.fade_db(self.recording))
        return bool((off_db > rule.threshold_db / 2).sum() >= np.isfinite(off_db).sum() / 2)

    def _repeats_stored_table(self) -> bool:
        """Whether the drives of the training numbers are those that a MODEL of format 1 holds."""
        table, split = self.model.table, self.model.split
        training = self.recording.select(split.rows(self.recording, split.train))
        if not len(training) or len(training) != len(
            table.get("position_m", table.get("best_beam", ()))
        ):
            return False
        if "position_m" in table and training.position_m is not None:
            apart_m = np.linalg.norm((table["position_m"] - training.position_m)[:, :2], axis=1)
            return bool((apart_m < ROUNDED_AWAY_M).any() and not (apart_m > ROUNDED_AWAY_M).any())
        if "key.sweep" not in table:
            return False
        keys = tabulate(Labelled.by_rule(training, None), {"sweep"}).get("key.sweep", np.nan)
        # By the powers, as rounding them changes the best beam of many a frame.
        apart_db = np.abs(table["key.sweep"] - keys)[:, 1:]
        return bool((apart_db < ROUNDED_AWAY_DB).any() and not (apart_db > ROUNDED_AWAY_DB).any())


def _listed(units: list[int], unit: str) -> str:
    if len(units) > MOST_LISTED:
        return f"{len(units)} {unit}s"
    return f"{unit}{'s' * (len(units) > 1)} {', '.join(map(str, units))}"
