"""From the recurrent state and the sensors' hints to position and beam."""

import numpy as np
import torch
from torch import Tensor, nn

from beamsight.methods.fusion.sequence import recur

Hint = tuple[Tensor, Tensor]
"""A value (link, time, size), and where it is present (link, time, 1)."""

MAX_LOG_WEIGHT = 8.0


def small_linear(num_inputs: int, num_outputs: int) -> nn.Module:
    """So that training starts from the physics."""
    layer = nn.Linear(num_inputs, num_outputs)
    nn.init.normal_(layer.weight, std=0.01)
    nn.init.zeros_(layer.bias)
    return layer


class Blend(nn.Module):
    """An information filter whose weights are learnt.

    x[t] is a weighted mean of x[t-1] moved on, a guess from the hidden state alone, and each
    sensor's hint with a correction. The past weighs as much as the evidence that it has gathered,
    less what the network chooses to forget. So the network learns corrections, not the physics.
    """

    def __init__(
        self, width: int, size: int, num_hints: int, *, guess_scale: float, exact_motion: bool
    ) -> None:
        """With `exact_motion`, it starts out with a long memory and takes `moved` nearly as is."""
        super().__init__()
        self.size = size
        self.guess_scale = guess_scale
        self.memory_logit, self.gain_scale = (3.0, 0.1) if exact_motion else (0.0, 1.0)
        self.state_size = size + 1
        self.sizes = [1, 1 + num_hints, size, 1, size, *[size] * num_hints]
        self.read = small_linear(width, sum(self.sizes))

    def forward(
        self, hidden: Tensor, hints: list[Hint], moved: Tensor, state: Tensor, exact: int = -1
    ) -> tuple[Tensor, Tensor]:
        """Hint number `exact`, if any, is taken as it is wherever it is present."""
        memory, logits, drift, gain, guess, *corrections = self.read(hidden).split(self.sizes, -1)
        before, gathered_before = state.split([self.size, 1], -1)
        values = [value + change for (value, _), change in zip(hints, corrections, strict=True)]
        present = torch.cat([torch.ones_like(gain), *(present for _, present in hints)], -1)
        weights = (MAX_LOG_WEIGHT * (logits * (3 / MAX_LOG_WEIGHT)).tanh()).exp() * present
        fresh = weights.sum(-1, keepdim=True)
        gathered = recur((3 * memory + self.memory_logit).sigmoid(), fresh, gathered_before)
        keep = 1 - fresh / gathered
        told = (weights[..., None] * torch.stack([guess * self.guess_scale, *values], -2)).sum(-2)
        added = told / gathered + keep * (0.3 * drift + (1 + self.gain_scale * gain) * moved)
        if exact >= 0:
            value, is_there = hints[exact]
            keep, added = keep * (1 - is_there), added * (1 - is_there) + value * is_there
        blended = recur(keep, added, before)
        return blended, torch.cat([blended[:, -1], gathered[:, -1]], -1)


class PositionHead(nn.Module):
    centre_m: Tensor

    def __init__(self, width: int, num_hints: int, labels_m: np.ndarray) -> None:
        super().__init__()
        self.size = 3 if np.isfinite(labels_m[:, 2]).any() else 2
        labels_m = labels_m[:, : self.size]
        self.register_buffer("centre_m", torch.tensor(np.nanmean(labels_m, axis=0)).float())
        self.spread_m = max(float(np.linalg.norm(np.nanstd(labels_m, axis=0))), 1.0)
        self.blend = Blend(
            width, self.size, num_hints, guess_scale=self.spread_m, exact_motion=True
        )
        self.log_error = nn.Sequential(nn.Linear(width, 32), nn.SiLU(), nn.Linear(32, 1))

    def forward(
        self, hidden: Tensor, hints: list[Hint], moved_m: Tensor, state: Tensor, exact: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The position, its expected error before calibration, and the new state."""
        hints = [(self._padded(m - self.centre_m[: m.shape[-1]]), present) for m, present in hints]
        offset_m, state = self.blend(hidden, hints, self._padded(moved_m), state, exact)
        # Detached, so that foreseeing the error never costs accuracy.
        error_m = self.log_error(hidden.detach())[..., 0].clamp(-6, 7).exp()
        return offset_m + self.centre_m, error_m, state

    def _padded(self, vector: Tensor) -> Tensor:
        return nn.functional.pad(vector, (0, self.size - vector.shape[-1]))


class BeamHead(nn.Module):
    """A peak over neighbouring beams, with free terms for what does not follow their order."""

    index: Tensor

    def __init__(self, width: int, lags: list[bool], num_beams: int) -> None:
        super().__init__()
        self.lags = lags
        self.middle = (num_beams - 1) / 2
        self.blend = Blend(width, 1, len(lags), guess_scale=num_beams / 4, exact_motion=False)
        self.shape = nn.Linear(width, 3 + len(lags))
        self.free = nn.Linear(width, num_beams)
        nn.init.zeros_(self.free.weight)
        self.register_buffer("index", torch.arange(num_beams) - self.middle)
        self.squint = nn.Parameter(torch.zeros(num_beams))
        self.gain = nn.Parameter(torch.zeros(num_beams))

    def nearest(self, aim: Tensor) -> Tensor:
        """The beam to use for a fractional `aim` (..., 1), given each one's gain and squint."""
        miss = self.index + 3 * self.squint - (aim - self.middle)
        return (3 * self.gain - miss.square() / 2).argmax(-1)

    def forward(
        self, hidden: Tensor, hints: list[Hint], turns: list[Tensor], profile: Tensor, state: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Each beam's logit, the fractional beam that the peak aims at, and the new state."""
        log_width, log_tail, trust, *shares = self.shape(hidden).split(1, -1)
        parts = (share.sigmoid() * turn for share, turn in zip(shares, turns, strict=True))
        turned = 1.2 * sum(parts, torch.zeros_like(trust))
        hints = [
            (beam - self.middle + turned if lags else beam - self.middle, present)
            for (beam, present), lags in zip(hints, self.lags, strict=True)
        ]
        aim, state = self.blend(hidden, hints, turned, state)
        miss = (self.index + 3 * self.squint - aim) / (3 * log_width.clamp(-3, 4).exp())
        peak = -4 * log_tail.clamp(-2, 2).exp() * miss.square().log1p()
        # The free term is kept small: at full size it memorises the training drives.
        logits = peak + 3 * self.gain + 0.05 * self.free(hidden) + 3 * trust * profile**2
        return logits, aim[..., 0] + self.middle, state
