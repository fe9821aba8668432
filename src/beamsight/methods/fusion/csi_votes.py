"""Each path votes on where the vehicle is: at its end, at a mirror image, on its ray, elsewhere."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from beamsight.methods.fusion.csi import PathBatch
from beamsight.methods.fusion.layers import Sequences, two_layers, zero_linear
from beamsight.methods.recipe import unflattened
from beamsight.tracking.site import Site

WIDTH = 64
NUM_WAVES = 16
NUM_HEADS = 4
MOST_WRAPS = 6
SLACK_M = 4.0
"""How far outside the road's ranges a vehicle is looked for."""
PATH_DROPOUT = 0.15
_EXCLUDED = 60.0
"""A logit that switches a choice off for certain."""


@dataclass(frozen=True)
class RangeWindow:
    """The ranges at which vehicles come, and so the wraps that a measured range may stand for."""

    nearest_m: float
    farthest_m: float
    wrap_m: float

    @property
    def num_wraps(self) -> int:
        return min(math.ceil((self.farthest_m - self.nearest_m) / self.wrap_m), MOST_WRAPS)

    def unwrapped(self, range_m: Tensor) -> Tensor:
        """(..., 1) to (..., wrap)."""
        wraps = ((self.nearest_m - range_m) / self.wrap_m).ceil()
        wraps = wraps + torch.arange(self.num_wraps, device=range_m.device)
        return (range_m + wraps * self.wrap_m).clamp(0.0, 3 * self.farthest_m)


class Prior(NamedTuple):
    """Where `kalman` puts the vehicle, as (link, time, ...)."""

    place_m: Tensor
    known: Tensor
    """0 until some sensor has been heard."""


class Votes(NamedTuple):
    """A mixture of Student's t over the horizontal position, as (link, time, vote, ...)."""

    place_m: Tensor
    log_weight: Tensor
    log_scale_m: Tensor

    def consensus(self) -> tuple[Tensor, Tensor]:
        """The point of least expected distance, and that distance."""
        weight, variance = self.log_weight.exp(), (2 * self.log_scale_m).exp()
        best = (self.log_weight - self.log_scale_m / 2).argmax(-2, keepdim=True)
        point_m = self.place_m.gather(-2, best.expand(-1, -1, -1, 2))
        for _ in range(3):  # Weiszfeld's steps towards the geometric median.
            distance_m = (_squared(self.place_m - point_m) + variance).sqrt()
            pull = weight / distance_m.detach()
            point_m = (pull * self.place_m).sum(-2, keepdim=True) / pull.sum(-2, keepdim=True)
        return point_m[..., 0, :], (weight * distance_m).sum(-2)


class Voter(nn.Module):
    """One small network for every path, which sees the other paths through attention."""

    centre_m: Tensor
    waves: Tensor
    first_log_scale_m: Tensor

    summary_size = WIDTH

    def __init__(self, site: Site, context_size: int) -> None:
        super().__init__()
        assert site.csi is not None
        places_m = site.road.mean[:, :2]
        range_m = np.hypot(np.hypot(*places_m.T), site.antenna_up_m or 0.0)
        ends_m = float(range_m.min()) - SLACK_M, float(range_m.max()) + SLACK_M
        self.window = window = RangeWindow(*ends_m, site.csi.front_end.layout.wrap_m)
        self.spread_m = max(float(np.linalg.norm(places_m.std(axis=0))), 1.0)
        self.usual_range_m = max(float(np.median(np.hypot(*places_m.T))), 1.0)
        self.kinds = [window.num_wraps, window.num_wraps, 1, 1]
        """Votes a path: at each wrap's end, at an image of that, on the ray, and anywhere."""
        first_log_scale_m = torch.ones(sum(self.kinds), 1)
        first_log_scale_m[: window.num_wraps] = -1.5
        # The same in every model, so that one can start from another's weights.
        waves = torch.randn(4, NUM_WAVES, generator=torch.Generator().manual_seed(0))
        waves = nn.functional.normalize(waves, dim=0)
        self.register_buffer("first_log_scale_m", first_log_scale_m)
        self.register_buffer("waves", waves * torch.logspace(0, 0.7, NUM_WAVES))
        self.register_buffer("centre_m", torch.tensor(places_m.mean(axis=0)).float())
        self.describe = two_layers(17 + 4 * window.num_wraps + 2 * NUM_WAVES, WIDTH)
        self.attend = nn.Linear(WIDTH, NUM_HEADS)
        self.summarise = nn.Sequential(
            nn.Linear(2 * WIDTH + context_size, 2 * WIDTH), nn.SiLU(), nn.Linear(2 * WIDTH, WIDTH)
        )
        self.think = two_layers(WIDTH, WIDTH)
        self.read = zero_linear(WIDTH, 4 * sum(self.kinds))

    def forward(
        self, features: Sequences, prior: Prior, context: Sequences
    ) -> tuple[Votes, Sequences]:
        """The votes, and a summary (link, time, `WIDTH`) of each frame."""
        paths = PathBatch.from_features(features)
        paths = _varied(paths) if self.training else paths
        ends_m = paths.direction[..., None, :] * self.window.unwrapped(paths.range_m)[..., None]
        top = paths.strongest()
        bias = torch.where(paths.found > 0, (paths.level_db - top.level_db) / 5, -_EXCLUDED)
        described = self._alone(paths, ends_m) + self._beside(paths, top)
        own = self.describe(torch.cat(described + self._against(paths, ends_m, prior), -1))
        attention = (self.attend(own) + bias).softmax(-2)
        pooled = (attention[..., None] * unflattened(own, NUM_HEADS, -1)).sum(-3).flatten(-2)
        summary = self.summarise(torch.cat([pooled, (own * paths.found).amax(-2), context], -1))

        read = unflattened(self.read(self.think(own + summary[..., None, :])), -1, 4)
        logit, log_scale_m, shift = read.split([1, 1, 2], -1)
        direct, bounced, on_ray, free = shift.split(self.kinds, -2)
        ray = paths.direction[..., None, :2]
        along, across = on_ray.split(1, -1)
        places_m = [
            ends_m[..., :2] + 0.3 * direct,
            ends_m[..., :2] + 10 * bounced,
            self.usual_range_m * along.clamp(-4, 4).exp() * ray + 0.3 * across * _left_of(ray),
            self.centre_m + self.spread_m * free,
        ]
        votes = Votes(
            torch.cat(places_m, -2).flatten(-3, -2),
            (3 * logit + bias[..., None]).flatten(-3, -2).log_softmax(-2),
            (2 * log_scale_m + self.first_log_scale_m).clamp(-4.5, 4.0).flatten(-3, -2),
        )
        return votes, summary

    def _alone(self, paths: PathBatch, ends_m: Tensor) -> list[Tensor]:
        ray, rise = paths.direction.split([2, 1], -1)
        places = (ends_m[..., :2] - self.centre_m) / self.spread_m
        delay_rad = paths.range_m * (2 * np.pi / self.window.wrap_m)
        # Waves let a small network tell lanes apart.
        waves = torch.cat([places[..., 0, :], 2 * ray.sum(-1, keepdim=True), 3 * rise], -1)
        waves = waves @ self.waves
        return [
            paths.level_db / 10 + 1,
            2 * ray,
            5 * rise,
            paths.imprecision,
            delay_rad.sin(),
            delay_rad.cos(),
            places.clamp(-8, 8).flatten(-2),
            (ends_m[..., 2] / 2).asinh() + 1,
            waves.sin() / 2,
            waves.cos() / 2,
        ]

    def _beside(self, paths: PathBatch, top: PathBatch) -> list[Tensor]:
        """Against the strongest path. The delay behind it is free of the clock's offset."""
        lag_rad = (paths.range_m - top.range_m) * (2 * np.pi / self.window.wrap_m)
        turn = _dot(_left_of(paths.direction[..., :2]), top.direction[..., :2])
        return [
            (paths.level_db - top.level_db) / 10 + 1,
            lag_rad.sin(),
            lag_rad.cos(),
            (lag_rad.sin() * self.window.wrap_m / 6).asinh().clamp(-3, 3),
            (10 * turn).asinh(),
        ]

    def _against(self, paths: PathBatch, ends_m: Tensor, prior: Prior) -> list[Tensor]:
        ray, prior_m = paths.direction[..., :2], prior.place_m[..., None, :]
        beyond_m = _dot(ends_m[..., :2], ray[..., None, :])[..., 0] - (_squared(prior_m) + 1).sqrt()
        described = [
            torch.ones_like(paths.found),
            _dot(_left_of(ray), prior_m).asinh() / 2,
            (_dot(ray, prior_m) / self.usual_range_m).clamp(0.1, 10.0).log(),
            ((prior_m - self.centre_m) / self.spread_m).clamp(-5, 5).expand_as(ray),
            (beyond_m / 3).asinh() / 2,
        ]
        return [torch.cat(described, -1) * prior.known[..., None, :]]


def _varied(paths: PathBatch) -> PathBatch:
    """Without its direct path, a clear link teaches what the bounces say of a blocked one."""
    found = paths.found * (torch.rand_like(paths.found) > PATH_DROPOUT)
    slip_rad = paths.deviation_rad.clamp(max=0.2)
    return PathBatch(
        torch.where(found.sum(-2, keepdim=True) > 0, found, paths.found),
        paths.level_db + torch.randn_like(slip_rad),
        paths.direction + slip_rad / np.pi * torch.randn_like(paths.direction),
        paths.range_m + 3 * slip_rad * torch.randn_like(slip_rad),
        paths.deviation_rad,
    )


def _dot(one: Tensor, other: Tensor) -> Tensor:
    return (one * other).sum(-1, keepdim=True)


def _squared(vector: Tensor) -> Tensor:
    return _dot(vector, vector)


def _left_of(ray: Tensor) -> Tensor:
    return torch.cat([-ray[..., 1:], ray[..., :1]], -1)
