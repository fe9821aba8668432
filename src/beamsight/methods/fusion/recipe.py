"""How the fusion network is trained and calibrated."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor

from beamsight.methods.fusion import losses
from beamsight.methods.fusion.faults import with_faults
from beamsight.methods.fusion.network import FusionNetwork
from beamsight.methods.fusion.own_probes import with_own_probes
from beamsight.methods.fusion.settings import FusionSettings, usual_steps
from beamsight.methods.fusion.windows import Windows
from beamsight.methods.probing import ProbePlanner
from beamsight.methods.recipe import Recipe, Tensors
from beamsight.recording.labels import Labelled
from beamsight.sensors.registry import FRONT_ENDS
from beamsight.support.cluster import Cluster

FEWEST_STEPS_WITH_LOCATOR = 1000
BATCHES_PER_EPOCH = 100
BATCHES_AT_ONCE = 50
AIM_WEIGHT = 0.3
FORECAST_WEIGHT = 0.03
"""Small, since the forecasts share nothing with the rest but the limit on the gradient."""
POSITION_WEIGHT = 5.0
LOCATOR_WEIGHT = 0.3
"""Of the votes' likelihood, and of each metre by which the locator misses."""
COSTLY_M = 4.0
BLOCKAGE_WEIGHT = 2.0
SAMPLES_PER_TRACK = 10
"""Errors along a track go together, so it is worth about this many independent ones."""


class FusionRecipe(Recipe):
    network: FusionNetwork
    max_gradient_norm = 1.0

    def __init__(
        self,
        training: Labelled,
        validation: Labelled,
        sensors: Sequence[str],
        settings: FusionSettings,
    ) -> None:
        self.settings = settings
        self.front_ends = {
            name: FRONT_ENDS[name].fit(training.recording) for name in ("clock", *sensors)
        }
        self.network = FusionNetwork(training, sensors, settings, self.front_ends)
        self.training = Windows(training, self.front_ends, sensors)
        self.validation = Windows(validation, self.front_ends, sensors)
        self.planner, power_db = None, training.labels.power_db
        if "sweep" in sensors and power_db is not None and settings.probing_share:
            self.planner = ProbePlanner.fit(power_db)
        # The windows of own probes come on top of the usual number of full sweeps.
        steps = settings.steps or max(
            usual_steps(len(training.recording)),
            FEWEST_STEPS_WITH_LOCATOR if self.network.locator or self.network.scene else 0,
        ) / (1 - settings.probing_share if self.planner else 1)
        self.num_epochs = math.ceil(steps / BATCHES_PER_EPOCH)
        self.batches_per_epoch = math.ceil(steps / self.num_epochs)

    def training_batches(self, cluster: Cluster) -> Iterator[Tensors]:
        for first in range(0, self.batches_per_epoch, BATCHES_AT_ONCE):
            count = min(BATCHES_AT_ONCE, self.batches_per_epoch - first)
            frames = self.settings.batch_frames
            if self.planner is None:
                yield from (self._windows(frames, 1, cluster) for _ in range(count))
                continue
            # The closed loop goes frame by frame, so it is played for many batches together.
            probing_frames = round(frames * self.settings.probing_share)
            windows = self._windows(probing_frames, count, cluster)
            probed = with_own_probes(windows, self.network, self.planner)
            for number in range(count):
                swept = self._windows(frames - probing_frames, 1, cluster)
                yield {
                    name: torch.cat([x, probed[name][number::count]]) for name, x in swept.items()
                }

    def _windows(self, num_frames: int, num_batches: int, cluster: Cluster) -> Tensors:
        batch = self.training.random(num_frames, self.settings.window_frames, num_batches, cluster)
        for name, encoder in self.network.encoders.items():
            batch[name] = encoder.augment(batch[name])
        return with_faults(batch, self.network.sensors, self.settings.sensor_dropout)

    def validation_batches(self) -> Iterator[Tensors]:
        for batch in self.validation.whole():
            yield batch
            if self.network.copies_gnss and len(self.network.sensors) > 1:
                yield batch | {"gnss": torch.zeros_like(batch["gnss"])}

    def losses(self, batch: Tensors, outputs: Tensors) -> Tensors:
        terms = []
        if self.network.beam:
            labels = batch["label.best_beam"], batch.get("label.power_db")
            softness_db = self.settings.label_softness_db
            terms.append(losses.beam_loss(outputs["beam_scores"], *labels, softness_db))
            middle = losses.lobe_middle(*labels)
            terms.append(AIM_WEIGHT * losses.aim_loss(outputs["aim"], middle))
            if self.network.turn:
                later = losses.ahead_of(middle[..., None])
                terms.append(FORECAST_WEIGHT * losses.aim_loss(outputs["aims_ahead"], later))
        if self.network.position:
            terms += self._position_terms(batch, outputs, self.network.position.spread_m)
        if self.network.route:
            answers = outputs["moves_m"], outputs["position_ahead_m"]
            steps = 1 + batch["clock"][..., 1:]
            terms.append(
                FORECAST_WEIGHT * losses.route_loss(*answers, batch["label.position_m"], steps)
            )
        if self.network.blockage and "label.blocked_within" in batch:
            terms.append(
                BLOCKAGE_WEIGHT
                * losses.blockage_loss(outputs["log_clear"], batch["label.blocked_within"])
            )
        return {"loss": torch.stack(terms).sum()}

    def _position_terms(self, batch: Tensors, outputs: Tensors, spread_m: float) -> list[Tensor]:
        label_m = self._position_label_m(batch)
        scale_m = spread_m / POSITION_WEIGHT
        # Each stage's answer is the next one's prior, so each has its loss.
        stages = [
            name.removesuffix("position_m") for name in outputs if name.endswith(".position_m")
        ]
        # The head shares its trunk with the beams, which suffer if its large misses weigh more.
        costs = [(scale_m, math.inf)] + [(1 / (1 / scale_m + LOCATOR_WEIGHT), COSTLY_M)] * len(
            stages
        )
        terms = [
            losses.position_loss(
                outputs[f"{stage}position_m"], outputs[f"{stage}expected_error_m"], label_m, *cost
            )
            for stage, cost in zip([*stages, ""], costs, strict=True)
        ]
        if "candidates" in outputs:
            loss = losses.candidate_loss(outputs["candidates"], batch["label.position_m"])
            terms.append(LOCATOR_WEIGHT * loss)
        return terms + [
            LOCATOR_WEIGHT
            * losses.vote_loss(votes, batch["label.position_m"], batch["csi"][..., 0] > 0)
            for name, votes in outputs.items()
            if name.startswith("votes.")
        ]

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
            optimizer, lambda step: min((step + 1) / (0.05 * steps), 1 - step / steps)
        )
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    @torch.no_grad()
    def calibrate(self) -> None:
        """Scale the expected error to hold 95% of validation errors, for each set of sensors."""
        if not self.network.position:
            return
        # The conformal correction: few validation drives call for a higher quantile.
        level = min(0.95 * (1 + 1 / (SAMPLES_PER_TRACK * self.validation.num_tracks)), 1.0)
        factors = self.network.radius_factor
        for subset in range(len(factors)):
            off = [name for bit, name in enumerate(self.network.sensors) if not subset >> bit & 1]
            ratios = torch.cat(
                [self._error_ratios(batch, off) for batch in self.validation.whole()]
            )
            factors[subset] = ratios.quantile(level) if len(ratios) else torch.nan
        # A subset that copies GNSS has no errors to go by, yet its fixes may stop coming.
        factors.nan_to_num_(max(factors.nan_to_num(0).max().item(), 3.0))

    def _error_ratios(self, batch: Tensors, off: list[str]) -> Tensor:
        batch = batch | {name: torch.zeros_like(batch[name]) for name in off}
        outputs, label_m = self.run(batch), self._position_label_m(batch)
        error_m = losses.position_errors_m(outputs["position_m"], label_m)[1]
        return (error_m / outputs["expected_error_m"])[label_m[..., 0].isfinite()]

    def _position_label_m(self, batch: Tensors) -> Tensor:
        label_m = batch["label.position_m"]
        if self.network.copies_gnss:
            return label_m.masked_fill(batch["gnss"][..., :1] > 0, torch.nan)
        return label_m
