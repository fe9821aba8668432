"""Training any `Recipe` with Lightning."""

import copy
import math
import signal
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import lightning
import numpy as np
import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler

from beamsight.methods.recipe import Recipe, Tensors
from beamsight.support.cluster import cluster
from beamsight.support.errors import BeamsightError
from beamsight.support.logs import quiet
from beamsight.support.progress import progress_bar
from beamsight.training.checkpoint import Checkpoint
from beamsight.training.hardware import threads_for, torch_threads, trainer_options

Epoch = dict[str, float]
Score = Callable[[dict[str, np.ndarray]], Epoch]
"""From an epoch's answers and labels, each (row, ...), to its scores."""

_ANSWERS = ("position_m", "beam_scores", "blocked_prob")


def fit(
    recipe: Recipe, score: Score, clock: Callable[[], Epoch], checkpoint: Checkpoint
) -> list[Epoch]:
    """Train the recipe's network in place; return each epoch's losses and scores.

    It goes on from `checkpoint` if that is of this training, and renews it after each epoch.
    """
    steps = recipe.num_epochs * recipe.batches_per_epoch
    with quiet("lightning.pytorch", "lightning.fabric"), progress_bar("Training", steps) as advance:
        module = _Module(recipe, score, clock, advance, checkpoint)
        trainer = lightning.Trainer(
            **trainer_options(module.cluster),
            max_epochs=recipe.num_epochs - len(module.history),
            gradient_clip_val=recipe.max_gradient_norm,
            num_sanity_val_steps=0,
            use_distributed_sampler=False,
            logger=False,
            enable_checkpointing=False,
            enable_model_summary=False,
            enable_progress_bar=False,
        )
        on_interrupt = signal.getsignal(signal.SIGINT)
        try:
            with torch_threads(threads_for(recipe.network)):
                trainer.fit(
                    module, _Epochs(module.training_batches), _Epochs(recipe.validation_batches)
                )
        except SystemExit as stop:
            # Lightning turns Ctrl-C into an exit and goes deaf to it, and SIGTERM into success.
            signal.signal(signal.SIGINT, on_interrupt)
            raise KeyboardInterrupt from stop
    if module.best_weights:
        recipe.network.load_state_dict(module.best_weights)
    elif not math.isfinite(module.history[-1]["validation_loss"]):
        raise BeamsightError("training diverged: the validation loss is not a number")
    recipe.network.cpu().eval()
    return module.history


def wait_for_others() -> None:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        torch.distributed.barrier()


@torch.no_grad()
def start_at(network: torch.nn.Module, weights: dict[str, np.ndarray]) -> None:
    """Take over each parameter that fits. Buffers describe the site, and stay the new one's."""
    for name, parameter in network.named_parameters():
        if name in weights and weights[name].shape == parameter.shape:
            parameter.copy_(torch.tensor(weights[name]))


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Make the block repeatable, on one thread. The caller's random numbers stay as they were."""
    with torch.random.fork_rng(devices=[]), torch_threads(1):
        torch.manual_seed(seed)
        yield


@dataclass(frozen=True)
class _Epochs:
    """Lightning iterates afresh each epoch."""

    batches: Callable[[], Iterator[Tensors]]

    def __iter__(self) -> Iterator[Tensors]:
        return self.batches()


class _Module(lightning.LightningModule):
    def __init__(
        self,
        recipe: Recipe,
        score: Score,
        clock: Callable[[], Epoch],
        advance: Callable[[int], None],
        checkpoint: Checkpoint,
    ) -> None:
        super().__init__()
        self.recipe, self.score, self.clock, self.advance = recipe, score, clock, advance
        self.network = recipe.network
        self.loss_parameters = torch.nn.ParameterList(recipe.loss_parameters())
        self.history: list[Epoch] = []
        self.best_weights: Tensors = {}
        self.cluster, self._checkpoint, self._saved = cluster(), checkpoint, checkpoint.read()
        self._earlier_s: Epoch = {}
        self._losses: dict[str, list[torch.Tensor]] = defaultdict(list)
        self._rows: dict[str, dict[str, list[torch.Tensor]]] = {}
        if self._saved:
            tensors, facts = self._saved
            self.load_state_dict(tensors["weights"])
            self.history, self.best_weights = facts["history"], tensors.get("best", {})
            self._earlier_s = {name: self.history[-1][name] for name in clock()}
            torch.set_rng_state(tensors["random"]["cpu"])
            advance(len(self.history) * recipe.batches_per_epoch)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        chosen: Any = self.recipe.optimizers()
        self._optimizer, schedule = chosen["optimizer"], chosen["lr_scheduler"]
        self._schedule = schedule["scheduler"] if isinstance(schedule, dict) else schedule
        if self._saved:
            tensors, facts = self._saved
            state = {int(group): moments for group, moments in tensors.items() if group.isdigit()}
            self._optimizer.load_state_dict({"state": state, "param_groups": facts["groups"]})
            self._schedule.load_state_dict(facts["schedule"])
        return chosen

    def training_batches(self) -> Iterator[Tensors]:
        """Saves first: only here has the last epoch's schedule stepped, and nothing been drawn."""
        if self.trainer.current_epoch and not self.cluster.rank:
            optimizer = self._optimizer.state_dict()
            tensors = {str(number): moments for number, moments in optimizer["state"].items()}
            tensors |= {"weights": self.state_dict(), "best": self.best_weights}
            facts = {"history": self.history, "groups": optimizer["param_groups"]}
            self._checkpoint.write(
                tensors | {"random": {"cpu": torch.get_rng_state()}},
                facts | {"schedule": self._schedule.state_dict()},
            )
        yield from self.recipe.training_batches(self.cluster)

    def training_step(self, batch: Tensors) -> torch.Tensor:
        self.advance(1)
        return self._step("training", batch)

    def validation_step(self, batch: Tensors) -> None:
        self._step("validation", batch)

    def _step(self, part: str, batch: Tensors) -> torch.Tensor:
        outputs = self.recipe.run(batch)
        losses = self.recipe.losses(batch, outputs)
        for name, loss in losses.items():
            self._losses[f"{part}_{name}"].append(loss.detach())
        rows = self._rows.setdefault(part, defaultdict(list))
        for name, values in (batch | outputs).items():
            if name in _ANSWERS or name.startswith("label."):
                rows[name].append(values.detach().flatten(0, 1))
        return losses["loss"]

    def on_validation_epoch_end(self) -> None:
        epoch = {name: s + self._earlier_s.get(name, 0) for name, s in self.clock().items()}
        epoch |= {name: torch.stack(losses).mean().item() for name, losses in self._losses.items()}
        for part, rows in self._rows.items():
            scores = self.score({name: torch.cat(x).cpu().numpy() for name, x in rows.items()})
            epoch |= {f"{part}_{name}": value for name, value in scores.items()}
        self._losses.clear()
        self._rows.clear()
        kept_by = f"validation_{self.recipe.kept_by}"
        earlier = (each[kept_by] for each in self.history if math.isfinite(each[kept_by]))
        if self.recipe.kept_by and epoch[kept_by] < min(earlier, default=math.inf):
            self.best_weights = copy.deepcopy(self.network.state_dict())
        self.history.append(epoch)
        self.log("loss", epoch["validation_loss"])  # What a plateau schedule watches.
