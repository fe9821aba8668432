"""The three corrections. Each starts at zero, and is relative to `kalman`'s own answer."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from beamsight.methods.fusion.csi_votes import Prior, Voter, Votes
from beamsight.methods.fusion.layers import Sequences, two_layers, zero_linear
from beamsight.methods.fusion.sweep import Lobe
from beamsight.methods.recipe import Tensors

RADIUS_PER_MEAN_ERROR = 2.5
MOST_LOG_FACTOR = 5.0
"""By which the radius may be changed."""
GATE_SPEED = 3.0
"""Outputs that must travel far from zero are scaled up, so that they get there in few steps."""
FREE_SHARE = 0.05
"""Of the term with a weight for each beam. At full size it memorises the training drives."""


class Placed(NamedTuple):
    position_m: Tensor
    radius95_m: Tensor
    votes: Votes | None


class PositionHead(nn.Module):
    """position = kalman's + sum over k of gate_k shift_k.

    The shifts are those of `inputs.network_inputs`, and the way to where the CSI's paths vote.
    """

    def __init__(self, example: Tensors, width: int, voter: Voter | None) -> None:
        super().__init__()
        self.voter, self.num_shifts = voter, example["shifts_m"].shape[-2] + bool(voter)
        size = width + example["located"].shape[-1] + (voter.summary_size + 2 if voter else 0)
        self.think, self.read = two_layers(size, width), zero_linear(width, self.num_shifts + 1)
        self.doubt = nn.Sequential(nn.Linear(width, width), nn.SiLU(), zero_linear(width, 1))

    def forward(self, hidden: Sequences, inputs: Tensors) -> Placed:
        plain_m, shifts_m, votes = inputs["plain.position_m"], inputs["shifts_m"], None
        described, radius_m = [hidden, inputs["located"]], inputs["plain.radius95_m"]
        if self.voter:
            prior = Prior(plain_m[..., :2], inputs["located"][..., :1])
            votes, summary = self.voter(inputs["paths"], prior, hidden)
            voted_m, error_m = votes.consensus()
            shift_m = (voted_m - plain_m[..., :2]) * inputs["paths"][..., :1]
            shifts_m = torch.cat([shifts_m, shift_m[..., None, :]], -2)
            apart_m = shift_m.square().sum(-1, keepdim=True).add(1e-4).sqrt()
            described += [summary, torch.cat([error_m, apart_m], -1).detach().log() / 2]
        thought = self.think(torch.cat(described, -1))
        gates, raised_m = self.read(thought).split(self.num_shifts, -1)
        if self.voter:  # This gate saturates: the votes may be right where `kalman` is far out.
            share = (GATE_SPEED * gates[..., -1:]).tanh()
            gates = torch.cat([gates[..., :-1] * (1 - share), share], -1)
        moved_m = (gates[..., None] * shifts_m).sum(-2)
        # Detached, so that foreseeing the error never costs accuracy.
        log_factor = self.doubt(thought.detach()).clamp(-MOST_LOG_FACTOR, MOST_LOG_FACTOR)
        return Placed(
            plain_m + torch.cat([moved_m, raised_m], -1), radius_m * log_factor.exp(), votes
        )


class BeamHead(nn.Module):
    """scores = kalman's + share (own - kalman's). Its own are a heavy-tailed peak at a corrected
    direction, with terms for beams that differ in gain or do not follow their order."""

    index: Tensor

    def __init__(self, example: Tensors, width: int) -> None:
        super().__init__()
        num_beams = example["plain.beam_scores"].shape[-1]
        self.steer = zero_linear(width, example["turns"].shape[-1] + 2)
        self.shape, self.free = zero_linear(width, 4), zero_linear(width, num_beams)
        self.register_buffer("index", torch.arange(num_beams).float())
        self.squint = nn.Parameter(torch.zeros(num_beams))
        self.gain = nn.Parameter(torch.zeros(num_beams))

    def forward(
        self, hidden: Sequences, inputs: Tensors, lobe: Lobe | None
    ) -> tuple[Tensor, Tensor]:
        """The scores, and the direction."""
        plain, turns, spread = (
            inputs["plain.direction"],
            inputs["turns"],
            inputs["spreads"][..., :1],
        )
        to_lobe = (
            0 * plain if lobe is None else (lobe.direction + turns[..., :1] - plain) * lobe.present
        )
        direction = plain + (self.steer(hidden) * torch.cat([turns, to_lobe, 1 + spread], -1)).sum(
            -1, True
        )
        share, log_width, log_tail, echo = self.shape(hidden).split(1, -1)
        width = (2 + spread) * log_width.clamp(-3, 3).exp()
        missed = (self.index + GATE_SPEED * self.squint - direction) / width
        own = -4 * log_tail.clamp(-2, 2).exp() * missed.square().log1p() + GATE_SPEED * self.gain
        scores = torch.lerp(inputs["plain.beam_scores"], own, share) + FREE_SHARE * self.free(
            hidden
        )
        return scores if lobe is None else scores + GATE_SPEED * echo * lobe.profile**2, direction


class BlockageHead(nn.Module):
    """logit = (1 + gate) kalman's + offset, for each horizon."""

    def __init__(self, example: Tensors, width: int) -> None:
        super().__init__()
        self.read = zero_linear(width, 2 * example["plain.blocked_logit"].shape[-1])

    def forward(self, hidden: Sequences, inputs: Tensors) -> Tensor:
        gate, offset = self.read(hidden).chunk(2, -1)
        return (1 + gate) * inputs["plain.blocked_logit"] + GATE_SPEED * offset
