"""The models that are timed. Speed does not depend on the weights, so they are barely trained."""

import pkgutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file

from beamsight.methods.published.resnet import ResNet18
from beamsight.methods.registry import METHODS
from beamsight.recording.labels import Labelled
from beamsight.recording.recording import Recording
from beamsight.runtime.model import Model
from beamsight.runtime.network import Arrays, Graph
from beamsight.training.export import Step
from beamsight.workflows.train import train

FIVE_SENSORS = METHODS["beam-transformer"].sensors
PAIRS = {FIVE_SENSORS: "beam-transformer", ("csi", "camera"): "csi-vision", ("gnss", "sweep"): None}
"""The sensors of each `fusion` model, and the published method that takes the same."""
PUBLISHED_FRAMES = 4
"""Of each drive, to train a published network on."""


@dataclass(frozen=True)
class Contender:
    model: Model
    in_torch: Graph | None = None
    """What runs in place of the model's ONNX graph."""


def contenders(recording: Recording, folder: Path) -> Iterator[Contender]:
    """Every pair that the recording has the sensors for, at its default and published size."""
    save_file(ResNet18().state_dict(), backbone := folder / "untrained.safetensors")
    firsts = np.concatenate([track[:PUBLISHED_FRAMES] for track in recording.tracks])
    few = recording.select(np.sort(firsts))
    for number, (sensors, method) in enumerate(PAIRS.items()):
        if not set(sensors) <= set(recording.sensors):
            continue
        home = folder / f"fusion-{number}"
        yield Contender(
            train(recording, home, sensors=sensors, settings={"steps": 2, "teacher": "none"})
        )
        if method:
            settings = {"backbone": str(backbone), "epochs": 1}
            model = train(few, folder / method, method=method, sensors=sensors, settings=settings)
            yield Contender(model)
            yield Contender(model, _in_torch(model, few))


def _in_torch(model: Model, recording: Recording) -> Graph:
    card, method = model.card, METHODS[model.card.method]
    data = Labelled.by_rule(recording, card.blockage_rule)
    make_recipe = pkgutil.resolve_name(str(method.recipe))
    recipe = make_recipe(data, data, card.sensors, method.settings(**card.settings))
    step = Step(recipe, num_links=1, num_scenes=1).eval()

    @torch.inference_mode()
    def run(inputs: Arrays) -> Arrays:
        outputs = step(tuple(torch.from_numpy(inputs[name]) for name in step.example))
        return {name: values.numpy() for name, values in outputs.items()}

    return run
