"""The previous frame's CSI as direction, level and change: what beams and blockage may know."""

import math
from typing import NamedTuple, Self

import torch
from jaxtyping import Float
from torch import Tensor, nn

from beamsight.geometry.arrays import CsiLayout
from beamsight.methods.fusion.layers import Sequences
from beamsight.methods.fusion.sequence import delayed
from beamsight.methods.recipe import unflattened
from beamsight.sensors.csi import NUM_FEATURES, NUM_PATHS, PATH_FEATURES

LEVEL_UNIT_DB, STEP_UNIT_DB = 10.0, 2.0
FINEST_SINE = 0.02
_ABSENT_DB = 300.0


class PathBatch(NamedTuple):
    """`CsiFrontEnd`'s features as (link, time, path, ...)."""

    found: Tensor
    level_db: Tensor
    direction: Tensor
    range_m: Tensor
    deviation_rad: Tensor

    @classmethod
    def from_features(cls, features: Sequences) -> Self:
        return cls(*unflattened(features[..., 1:], NUM_PATHS, -1).split(PATH_FEATURES, -1))

    def strongest(self) -> PathBatch:
        """With a path axis of one."""
        index = (self.level_db - _ABSENT_DB * (1 - self.found)).argmax(-2, keepdim=True)
        chosen = (torch.arange(NUM_PATHS, device=index.device)[:, None] == index) * self.found
        return PathBatch(*((part * chosen).sum(-2, keepdim=True) for part in self))

    @property
    def imprecision(self) -> Tensor:
        """The logarithm of the phase slope's deviation, at about unit size."""
        return (self.deviation_rad + 1e-4).log() / 2 + 2


class CsiEncoder(nn.Module):
    """A frame's CSI would give its sweep away, so this holds it back for one frame."""

    state_sizes = (NUM_FEATURES, 3)
    left_axis: Tensor

    def __init__(self, layout: CsiLayout, width: int) -> None:
        super().__init__()
        left_axis = torch.tensor(layout.array.world_from_panel[:, 1:2].copy()).float()
        self.register_buffer("left_axis", left_axis)
        self.embed = nn.Linear(12, width)

    def forward(
        self, features: Sequences, place_m: Float[Tensor, "link time 2"], state: Tensor
    ) -> tuple[Sequences, Tensor]:
        """`place_m` is where the filter puts the vehicle. Returns the new state too."""
        held, last = state.split(list(self.state_sizes), -1)
        paths = PathBatch.from_features(delayed(features, held))
        top = PathBatch(*(part[..., 0, :] for part in paths.strongest()))
        sine = top.direction @ self.left_axis
        now = torch.cat([top.found, top.level_db, sine], -1)
        was_present, was_db, was_sine = delayed(now, last).split(1, -1)
        both = top.found * was_present
        expected = place_m @ self.left_axis[:2] / (place_m.square().sum(-1, True) + 1).sqrt()
        # The other paths' pull to either side, which grows as the direct one fades.
        below_db = (paths.level_db - top.level_db[..., None, :]).clamp(max=0)
        power = (below_db * (math.log(10) / 10)).exp() * paths.found
        aside = paths.direction @ self.left_axis - sine[..., None, :]
        described = [
            top.found,
            both,
            top.level_db / LEVEL_UNIT_DB,
            2 * sine,
            ((sine - expected) / FINEST_SINE).asinh() / 2,
            top.imprecision,
            paths.found.mean(-2),
            (power.sum(-2) - top.found + 1e-2).log() / 2 + 1,
            ((power * aside).sum(-2) / FINEST_SINE).asinh() / 2,
            ((top.level_db - was_db) * both / STEP_UNIT_DB).asinh(),
            ((top.level_db - was_db) * both / LEVEL_UNIT_DB).tanh(),
            ((sine - was_sine) * both / FINEST_SINE).asinh(),
        ]
        embedding = self.embed(torch.cat(described, -1) * top.found)
        return embedding, torch.cat([features[:, -1], now[:, -1]], -1)
