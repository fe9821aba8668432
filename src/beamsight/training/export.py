"""A trained network's files: its weights, its front ends and an ONNX graph of one step."""

from pathlib import Path
from typing import Any

import pandas as pd
import torch
from safetensors.torch import save
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from beamsight.methods.estimator import NEXT_STATE, STATE
from beamsight.methods.recipe import Recipe, Tensors
from beamsight.runtime.card import FRONT_ENDS_FILE, GRAPH_FILE, HISTORY_FILE, WEIGHTS_FILE, Size
from beamsight.runtime.network import Arrays
from beamsight.sensors.front_end import SCENE_OF_LINK, SceneFrontEnd
from beamsight.support.arrays import save_arrays
from beamsight.support.logs import quiet
from beamsight.training.hardware import torch_threads

_ALL = "all"


@torch_threads(1)
def save_network(recipe: Recipe, history: list[dict[str, float]], folder: Path) -> dict[str, Any]:
    """Write the network's files, and return its fields of the `ModelCard`."""
    epochs = pd.DataFrame(history, range(1, len(history) + 1))
    epochs.to_csv(folder / HISTORY_FILE, index_label="epoch")
    front_ends = {}
    arrays: Arrays = {}
    for name, front_end in recipe.front_ends.items():
        front_ends[name], own = front_end.stored()
        arrays |= {f"{name}.{field}": array for field, array in own.items()}
    save_arrays(arrays, folder / FRONT_ENDS_FILE)
    _export(recipe, folder)
    return {"front_ends": front_ends, "size": size_of(recipe)} | recipe.calibrate()


def _export(recipe: Recipe, folder: Path) -> None:
    network = recipe.network
    weights = {name: tensor.clone().contiguous() for name, tensor in network.state_dict().items()}
    (folder / WEIGHTS_FILE).write_bytes(save(weights))

    # More than one of each, so that no axis of the example passes for one that broadcasts.
    step = Step(recipe, num_links=3, num_scenes=2).eval()
    inputs = tuple(step.example.values())
    torch.onnx.register_custom_op_symbolic("aten::asinh", lambda graph, x: graph.op("Asinh", x), 9)
    with quiet("torch.onnx"):
        outputs = list(step(inputs))
        axes = {
            n: {0: "scene" if n in step.by_scene else "link"} for n in (*step.example, *outputs)
        }
        torch.onnx.export(
            step,
            (inputs,),
            folder / GRAPH_FILE,
            input_names=list(step.example),
            output_names=outputs,
            dynamic_axes=axes,
            # Tracing takes seconds, where the newer exporter takes minutes on `fusion`.
            dynamo=False,
        )


def size_of(recipe: Recipe) -> Size:
    step = Step(recipe, num_links=1, num_scenes=1).eval()
    with FlopCounterMode(display=False) as counter:
        step(tuple(step.example.values()))
    return Size(
        parameters=sum(parameter.numel() for parameter in recipe.network.parameters()),
        multiply_adds=counter.get_total_flops() // 2,
    )


class Step(nn.Module):
    """The network for one frame, with the inputs and outputs of its ONNX graph."""

    def __init__(self, recipe: Recipe, num_links: int, num_scenes: int) -> None:
        super().__init__()
        self.network = network = recipe.network
        self.by_scene = {n for n, f in recipe.front_ends.items() if isinstance(f, SceneFrontEnd)}
        self.output_names = recipe.output_names
        batch = next(recipe.validation_batches())
        self.example = {
            name: batch[name][[0] * num_scenes if name in self.by_scene else ([0] * num_links, 0)]
            for name in recipe.input_names
        }
        """The graph's inputs."""
        if self.by_scene:
            self.example[SCENE_OF_LINK] = torch.arange(num_links) % num_scenes
        # One array for all of the memory, since each input and output costs the runtime time.
        state = network.initial_state(num_links)
        self.state_sizes = {name: x.shape[1] for name, x in state.items()}
        if state:
            self.example[STATE + _ALL] = torch.cat(list(state.values()), 1)

    def forward(self, inputs: tuple[Tensor, ...]) -> Tensors:
        features, state = {}, {}
        for name, x in zip(self.example, inputs, strict=True):
            if name.startswith(STATE):
                parts = x.split(list(self.state_sizes.values()), 1)
                state = dict(zip(self.state_sizes, parts, strict=True))
            else:
                features[name] = x if name in self.by_scene else x[:, None]
        outputs, after = self.network(features, state)
        now = {name: x.squeeze(1) for name, x in outputs.items() if name in self.output_names}
        return now | ({NEXT_STATE + _ALL: torch.cat([after[n] for n in state], 1)} if state else {})
