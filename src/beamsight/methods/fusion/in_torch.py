"""The network in training, as the step that `Fusion` otherwise takes from ONNX Runtime."""

from collections.abc import Callable, Iterable

import torch

from beamsight.methods.estimator import NEXT_STATE, STATE
from beamsight.methods.fusion.inputs import Arrays
from beamsight.methods.recipe import Network


def stepped(
    network: Network, input_names: Iterable[str]
) -> tuple[Callable[[Arrays], Arrays], dict[str, tuple[int, ...]]]:
    """The step, and its inputs; of those only the state's shapes are given."""
    shapes = {STATE + name: tuple(x.shape[1:]) for name, x in network.initial_state(1).items()}

    @torch.no_grad()
    def graph(given: Arrays) -> Arrays:
        device, was_training = next(network.parameters()).device, network.training
        tensors = {name: torch.from_numpy(x).to(device) for name, x in given.items()}
        state = {name.removeprefix(STATE): tensors.pop(name) for name in shapes}
        outputs, after = network.eval()({name: x[:, None] for name, x in tensors.items()}, state)
        network.train(was_training)
        answers = {name: x[:, 0] for name, x in outputs.items()}
        answers |= {NEXT_STATE + name: x for name, x in after.items()}
        return {name: x.cpu().numpy() for name, x in answers.items()}

    return graph, shapes | dict.fromkeys(input_names, ())
