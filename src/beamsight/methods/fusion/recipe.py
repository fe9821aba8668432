"""How the fusion network is trained."""

import math
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler

from beamsight.methods.estimator import Estimator
from beamsight.methods.fusion import losses
from beamsight.methods.fusion.episodes import stretches, with_faults
from beamsight.methods.fusion.estimator import Fusion
from beamsight.methods.fusion.in_torch import stepped
from beamsight.methods.fusion.network import FusionNetwork
from beamsight.methods.fusion.settings import FusionSettings, Trust, usual_steps
from beamsight.methods.fusion.trust import earned_trust
from beamsight.methods.fusion.windows import Windows
from beamsight.methods.probing import ProbePlanner, VariedProber
from beamsight.methods.recipe import Recipe, Tensors
from beamsight.methods.replay import replay
from beamsight.recording.labels import Labelled
from beamsight.recording.recording import Recording
from beamsight.sensors.registry import FRONT_ENDS
from beamsight.support.cluster import Cluster
from beamsight.tracking.directions import directions
from beamsight.tracking.site import Site

FEWEST_STEPS_WITH_CSI_OR_SCENE = 1000
BATCHES_PER_EPOCH = 100
REPLAYS, MOST_REPLAYED_ROWS = 12, 40_000
"""The training drives are replayed with other faults so often, unless that makes too many rows."""
CLOSED_LOOP_ROWS = 3000
"""Which the network plays anew for each epoch, so that it meets the probes that it now chooses."""
DIRECTION_WEIGHT, POSITION_WEIGHT, VOTE_WEIGHT, BLOCKAGE_WEIGHT = 0.3, 0.5, 0.3, 2.0
WARM_UP_SHARE = 0.05


class FusionRecipe(Recipe):
    network: FusionNetwork
    max_gradient_norm = 1.0
    output_names = ("position_m", "radius95_m", "beam_scores", "direction", "blocked_logit")

    def __init__(
        self,
        training: Labelled,
        validation: Labelled,
        sensors: Sequence[str],
        settings: FusionSettings,
        site: Site,
        tasks: Collection[str],
    ) -> None:
        self.settings, self.site, self.sensors = settings, site, tuple(sensors)
        self._training, self._validation = training, validation
        self._labels = _labels(training)
        recording = training.recording
        self.front_ends = {
            name: FRONT_ENDS[name].fit(recording)
            for name in ("clock", *["sweep"] * ("sweep" in sensors and site.codebook is not None))
        }
        plain = Fusion(site, self.front_ends, None, {}, Trust(), with_details=True)
        # Lone frames of one sensor can have no fault, so one replay of them is all that there is.
        can_vary = len(sensors) > 1 or bool((recording.previous_row >= 0).any())
        num_rows = min(REPLAYS * len(recording), MOST_REPLAYED_ROWS) if can_vary else 0
        self.swept = self._episodes(plain, max(num_rows, len(recording)), sensors)
        self.validation = self._windows(plain, validation.recording, _labels(validation), sensors)
        self._length = min(settings.window_frames, self.swept.usual_length)

        example = next(self.validation.whole(1))
        self._input_names = [name for name in example if not name.startswith("label.")]
        self.network = FusionNetwork(recording, site, tasks, example, settings)
        self.planner, power_db = None, training.labels.power_db
        if self.network.sweep and power_db is not None and settings.probing_share:
            self.planner = ProbePlanner.fit(power_db)
        # The windows of own probes come on top of the usual number of full sweeps.
        steps = settings.steps or max(
            usual_steps(len(recording)),
            FEWEST_STEPS_WITH_CSI_OR_SCENE if site.csi or site.detectors else 0,
        ) / (1 - settings.probing_share if self.planner else 1)
        self.num_epochs = math.ceil(steps / BATCHES_PER_EPOCH)
        self.batches_per_epoch = math.ceil(steps / self.num_epochs)

    @property
    def input_names(self) -> list[str]:
        return self._input_names

    def training_batches(self, cluster: Cluster) -> Iterator[Tensors]:
        frames = self.settings.batch_frames
        shares = [(self.swept, frames)]
        if self.planner:
            probing_frames = round(frames * self.settings.probing_share)
            random = _generator()
            prober = VariedProber(self._estimator(Trust()), self.planner, random)
            num_rows = min(CLOSED_LOOP_ROWS, probing_frames * self.batches_per_epoch + 1)
            probed = self._episodes(prober, num_rows, set(self.sensors) - {"csi"})
            shares = [(self.swept, frames - probing_frames), (probed, probing_frames)]
        for _ in range(self.batches_per_epoch):
            parts = [windows.random(count, self._length, cluster) for windows, count in shares]
            batch = {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
            if self.network.sweep:
                batch["sweep"] = self.network.sweep.with_noise(batch["sweep"])
            yield batch

    def validation_batches(self) -> Iterator[Tensors]:
        return self.validation.whole()

    def _estimator(self, trust: Trust) -> Fusion:
        graph, shapes = stepped(self.network, self.input_names)
        return Fusion(self.site, self.front_ends, graph, shapes, trust, with_details=True)

    def _episodes(self, estimator: Estimator, num_rows: int, sensors: Collection[str]) -> Windows:
        random = _generator()
        rows, recording = stretches(self._training.recording, num_rows, random)
        faulty = with_faults(recording, sensors, self.settings.sensor_dropout, random)
        labels = {name: values[rows] for name, values in self._labels.items()}
        return self._windows(estimator, faulty, labels, sensors)

    def _windows(
        self,
        estimator: Estimator,
        recording: Recording,
        labels: dict[str, np.ndarray],
        sensors: Collection[str],
    ) -> Windows:
        inputs = dict(replay(estimator, recording, sensors).details)
        del inputs["anchor"], inputs["signs"]
        if self.site.gnss.stated95_m and "gnss" in sensors and recording.gnss_m is not None:
            # GNSS is the only reference, so there is nothing to learn from where it is an input.
            has_fix = np.bincount(recording.track_of_row, np.isfinite(recording.gnss_m[:, 0])) > 0
            if "label.position_m" in labels:
                blank = np.where(has_fix[recording.track_of_row, None], np.nan, 0)
                labels = labels | {"label.position_m": labels["label.position_m"] + blank}
        return Windows(inputs | labels, recording.tracks)

    def losses(self, batch: Tensors, outputs: Tensors) -> Tensors:
        terms = []
        if self.network.beam:
            labels = batch["label.best_beam"], batch.get("label.power_db")
            softness_db = self.settings.label_softness_db
            terms.append(losses.beam_loss(outputs["beam_scores"], *labels, softness_db))
            missed = losses.direction_loss(outputs["direction"], batch["label.direction"])
            terms.append(DIRECTION_WEIGHT * missed)
        if self.network.position:
            label_m = batch["label.position_m"]
            missed = losses.position_loss(outputs["position_m"], outputs["radius95_m"], label_m)
            terms.append(POSITION_WEIGHT * missed)
            if "votes" in outputs:
                has_csi = batch["paths"][..., 0] > 0
                terms.append(VOTE_WEIGHT * losses.vote_loss(outputs["votes"], label_m, has_csi))
        if self.network.blockage and "label.blocked_within" in batch:
            missed = losses.blockage_loss(outputs["blocked_logit"], batch["label.blocked_within"])
            terms.append(BLOCKAGE_WEIGHT * missed)
        return {"loss": torch.stack(terms).sum() if terms else torch.zeros(())}

    def optimizers(self) -> OptimizerLRScheduler:
        parameters = list(self.network.parameters())
        groups: list[dict[str, Any]] = [
            {"params": [p for p in parameters if p.ndim > 1]},
            {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0.0},
        ]
        optimizer = torch.optim.AdamW(
            groups,
            lr=self.settings.learning_rate,
            betas=(0.9, 0.98),
            weight_decay=self.settings.weight_decay,
            fused=True,
        )
        steps = self.num_epochs * self.batches_per_epoch
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: min((step + 1) / (WARM_UP_SHARE * steps), 1 - step / steps)
        )
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def calibrate(self) -> dict[str, Any]:
        trusting = self._estimator(Trust())
        softness_db = self.settings.label_softness_db
        return {"trust": earned_trust(trusting, self._validation, self.sensors, softness_db)}


def _generator() -> np.random.Generator:
    """Drawn from torch's own, which a checkpoint restores."""
    return np.random.default_rng(int(torch.randint(2**62, ())))


def _labels(data: Labelled) -> dict[str, np.ndarray]:
    labels = data.labels
    columns = {
        "position_m": labels.position_m,
        "power_db": labels.power_db,
        "best_beam": labels.best_beam,
        "direction": None if labels.best_beam is None else directions(labels)[0],
        "blocked_within": data.blocked_within,
    }
    return {f"label.{name}": values for name, values in columns.items() if values is not None}
