"""What a neural method hands to the training loop."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn

from beamsight.sensors.front_end import FrontEnd
from beamsight.support.cluster import Cluster

Tensors = dict[str, Tensor]


def unflattened(values: Tensor, *sizes: int) -> Tensor:
    """The last axis split in `sizes`. `Tensor.unflatten` would fix the link axis on export."""
    return values.reshape(*values.shape[:-1], *sizes)


class Network(nn.Module, ABC):
    """Runs whole sequences in training and is exported as one step, by the same code."""

    @abstractmethod
    def initial_state(self, num_links: int) -> Tensors:
        """All zeros, with the link as the first axis."""

    @abstractmethod
    def forward(self, features: Tensors, state: Tensors) -> tuple[Tensors, Tensors]:
        """Inputs and outputs are (link, time, ...), by name."""


class Recipe(ABC):
    """A network with its data, loss and schedule."""

    network: Network
    front_ends: dict[str, FrontEnd]
    num_epochs: int
    batches_per_epoch: int
    max_gradient_norm: float | None = None
    kept_by: str | None = None
    """The loss whose lowest value on validation picks the weights. None keeps the last."""
    output_names: tuple[str, ...] = ("position_m", "beam_scores", "blocked_prob", "has_input")
    """Those of the network's outputs that its exported graph gives."""

    @property
    def input_names(self) -> list[str]:
        return list(self.front_ends)

    @abstractmethod
    def training_batches(self, cluster: Cluster) -> Iterator[Tensors]:
        """One epoch: of each batch, this process's share."""

    @abstractmethod
    def validation_batches(self) -> Iterator[Tensors]: ...

    def run(self, batch: Tensors) -> Tensors:
        num_links = len(next(x for name, x in batch.items() if name.startswith("label.")))
        return self.network(batch, self.network.initial_state(num_links))[0]

    @abstractmethod
    def losses(self, batch: Tensors, outputs: Tensors) -> Tensors:
        """The one named "loss" is minimised, and all are recorded."""

    def loss_parameters(self) -> list[nn.Parameter]:
        """Those that are learnt but are no part of the network."""
        return []

    @abstractmethod
    def optimizers(self) -> OptimizerLRScheduler: ...

    def calibrate(self) -> dict[str, Any]:
        """Called once on the CPU, after training. Gives fields of the model's card."""
        return {}
