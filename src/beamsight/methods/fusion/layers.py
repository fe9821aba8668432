"""Small pieces that the encoders and the heads share."""

from jaxtyping import Float
from torch import Tensor, nn

type Sequences = Float[Tensor, "link time feature"]


def zero_linear(num_inputs: int, num_outputs: int) -> nn.Linear:
    """A correction that starts at nothing, so that training starts from `kalman`."""
    layer = nn.Linear(num_inputs, num_outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def two_layers(num_inputs: int, width: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(num_inputs, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU()
    )
