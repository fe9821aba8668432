"""What both papers share: networks that look at one instant, trained on shuffled frames."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from beamsight.methods.examples import Examples
from beamsight.methods.published.settings import SnapshotSettings
from beamsight.methods.recipe import Network, Recipe, Tensors
from beamsight.recording.frame import SCENE_SENSORS
from beamsight.recording.labels import Labelled
from beamsight.recording.recording import group_rows
from beamsight.sensors.front_end import SCENE_OF_LINK
from beamsight.sensors.published import ImageFrontEnd
from beamsight.sensors.registry import FRONT_ENDS
from beamsight.support.cluster import Cluster
from beamsight.support.errors import BeamsightError

FRONT_END_OF = {
    "camera": "image",
    "lidar": "points",
    "radar": "range_angle",
    "gnss": "gnss",
    "sweep": "sweep",
    "csi": "csi_matrix",
}


class SnapshotNetwork(Network):
    """It has no memory. A scene is encoded once, however many vehicles share it."""

    def __init__(self) -> None:
        super().__init__()
        self.encoders = torch.nn.ModuleDict()
        """By sensor: from its front end's features to a vector."""

    @abstractmethod
    def answer(self, encoded: Tensors) -> Tensors:
        """From (link, width) by sensor to (link, ...) by output."""

    def initial_state(self, num_links: int) -> Tensors:
        return {}

    def forward(self, features: Tensors, state: Tensors) -> tuple[Tensors, Tensors]:
        encoded, present = {}, []
        for sensor, encoder in self.encoders.items():
            given = features[FRONT_END_OF[sensor]]
            if sensor in SCENE_SENSORS:
                scene = features[SCENE_OF_LINK][:, 0]
                encoded[sensor] = encoder(given)[scene]
                present.append((given.flatten(1).amax(1).float() != 0).float()[scene])
            else:
                encoded[sensor] = encoder(given[:, 0])
                present.append(given[:, 0, 0])
        outputs = self.answer(encoded) | {"has_input": torch.stack(present).amax(0)}
        return {name: values[:, None] for name, values in outputs.items()}, state


class SnapshotRecipe(Recipe):
    def __init__(
        self,
        training: Labelled,
        validation: Labelled,
        sensors: Sequence[str],
        settings: SnapshotSettings,
    ) -> None:
        self.front_ends = {
            name: ImageFrontEnd(size_px=settings.image_px)
            if name == "image"
            else FRONT_ENDS[name].fit(training.recording)
            for name in map(FRONT_END_OF.__getitem__, sensors)
        }
        self.training = _Frames(training, Examples(training, self.front_ends, sensors), settings)
        self.validation = _Frames(
            validation, Examples(validation, self.front_ends, sensors), settings
        )
        if len(self.training.rows) < 2:
            raise BeamsightError(f"{training.recording.name}: has only one frame to train on")
        self.num_epochs = settings.epochs
        self.batches_per_epoch = self.training.num_batches

    def training_batches(self, cluster: Cluster) -> Iterator[Tensors]:
        if len(self.training.rows) // self.batches_per_epoch < 2 * cluster.size:
            raise BeamsightError(
                f"{cluster.size} processes need batch_frames of {2 * cluster.size}"
            )
        return self.training.batches(torch.randperm(len(self.training.rows)), cluster)

    def validation_batches(self) -> Iterator[Tensors]:
        # Shuffled, as a contrastive loss cannot tell neighbouring frames apart; but always alike.
        fixed = torch.Generator().manual_seed(0)
        return self.validation.batches(
            torch.randperm(len(self.validation.rows), generator=fixed), Cluster()
        )


class _Frames:
    def __init__(self, data: Labelled, examples: Examples, settings: SnapshotSettings) -> None:
        self.examples = examples
        counted = np.flatnonzero(data.counted)
        self.rows = [counted[rows] for rows in group_rows(data.recording.instant[counted])]
        # The remainder is spread over the batches, since batch norm cannot take a batch of one.
        self.num_batches = max(len(self.rows) // settings.batch_frames, 1)

    def batches(self, order: Tensor, cluster: Cluster) -> Iterator[Tensors]:
        for frames in order.tensor_split(self.num_batches):
            rows = np.concatenate(
                [self.rows[frame] for frame in frames.tolist()[cluster.rank :: cluster.size]]
            )
            yield self.examples.take(torch.from_numpy(rows)[:, None])
