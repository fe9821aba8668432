"""Where an answer is heading, from how it has moved and from the hidden state."""

import torch
from torch import Tensor, nn

from beamsight.methods.estimator import FRAMES_AHEAD
from beamsight.methods.fusion.heads import small_linear
from beamsight.methods.fusion.sequence import delayed, recur
from beamsight.methods.recipe import unflattened

FOLLOW_RATES = (0.9, 0.4, 0.15)
"""Of the running means of the answer's steps, a frame."""
WIDTH = 32


class Forecast(nn.Module):
    """Its inputs are detached, so that looking ahead never costs the present any accuracy."""

    rates: Tensor
    frames: Tensor

    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        count, self.size = len(FOLLOW_RATES), size
        self.register_buffer("rates", torch.tensor(FOLLOW_RATES)[:, None])
        self.register_buffer("frames", torch.arange(1.0, FRAMES_AHEAD + 1)[:, None])
        self.sizes = [size + 1, count * (size + 1)]
        self.state_size = sum(self.sizes)
        self.parts = [count, size, FRAMES_AHEAD * size]
        self.read = nn.Sequential(
            nn.Linear(width + count * (size + 1), WIDTH),
            nn.SiLU(),
            small_linear(WIDTH, sum(self.parts)),
        )

    def forward(
        self, answer: Tensor, hidden: Tensor, steps: Tensor, state: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The change a usual frame; (link, time, frames ahead, size) the answer; the new state."""
        last, last_sums = state.split(self.sizes, -1)
        answer, one = answer.detach(), torch.ones_like(steps)
        now = torch.cat([answer, one], -1)
        before, was_there = delayed(now, last).split([self.size, 1], -1)
        # Each running mean is a ratio of fading sums: of the change, and of the time.
        added = self.rates * (torch.cat([answer - before, steps], -1) * was_there)[..., None, :]
        keep = (1 - self.rates) * one[..., None]
        sums = recur(keep, added, unflattened(last_sums, -1, self.size + 1))
        change, time = sums.split([self.size, 1], -1)
        trends = change / (time + 1e-3)
        described = torch.cat([hidden.detach(), trends.asinh().flatten(-2), time[..., 0]], -1)
        shares, guess, bends = self.read(described).split(self.parts, -1)
        speed = (shares[..., None].sigmoid() * trends).sum(-2) * (2 / len(FOLLOW_RATES)) + guess
        ahead = answer[..., None, :] + self.frames * speed[..., None, :]
        after = torch.cat([now[:, -1], sums[:, -1].flatten(1)], -1)
        return speed, ahead + unflattened(bends, FRAMES_AHEAD, self.size), after
