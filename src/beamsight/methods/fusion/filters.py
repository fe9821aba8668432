"""The filters' state before this frame's CSI, as an embedding."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from beamsight.methods.fusion.layers import Sequences
from beamsight.methods.recipe import Tensors
from beamsight.tracking.site import Site

WAVELENGTHS_M, NUM_WAVES = (6.0, 100.0), 16
"""Fourier features let a small network tell places apart (Tancik et al. 2020)."""
WAVE_SIZE = 0.3
GOLDEN_ANGLE_RAD = math.pi * (3 - math.sqrt(5))
FARTHEST_SPREADS = 5.0
USUAL_SPEED_MPS, CRAWL_MPS = 5.0, 1.0


class FilterEncoder(nn.Module):
    """Where the vehicle is on this road, and all that `inputs.network_inputs` says of it."""

    centre_m: Tensor
    waves_per_m: Tensor

    def __init__(self, site: Site, example: Tensors, width: int) -> None:
        super().__init__()
        centre_m, spread_m2 = (np.nan_to_num(each) for each in site.road.moments)
        self.spread_m = max(math.sqrt(np.trace(spread_m2)), 1.0)
        self.num_beams = site.codebook.num_beams if site.codebook else 0
        heading_rad = torch.arange(NUM_WAVES) * GOLDEN_ANGLE_RAD
        wavenumber = torch.tensor(2 * np.pi / np.geomspace(*WAVELENGTHS_M, NUM_WAVES)).float()
        waves = torch.stack([heading_rad.cos(), heading_rad.sin()]) * wavenumber
        self.register_buffer("centre_m", torch.tensor(centre_m).float())
        self.register_buffer("waves_per_m", waves)
        self.embed = nn.Linear(self._described(example).shape[-1], width)

    def forward(self, inputs: Tensors) -> Sequences:
        return self.embed(self._described(inputs))

    def _described(self, inputs: Tensors) -> Sequences:
        place_m, velocity_mps = inputs["motion"].chunk(2, -1)
        is_known, phase_rad = inputs["belief"][..., :1], place_m @ self.waves_per_m
        placed = [
            ((place_m - self.centre_m) / self.spread_m).clamp(-FARTHEST_SPREADS, FARTHEST_SPREADS),
            (velocity_mps / USUAL_SPEED_MPS).asinh(),
            (velocity_mps / CRAWL_MPS).tanh(),  # The way that it goes, however slowly.
            WAVE_SIZE * phase_rad.sin(),
            WAVE_SIZE * phase_rad.cos(),
        ]
        described = [torch.cat(placed, -1) * is_known, inputs["belief"], inputs["outlook"]]
        described.append(inputs["clock"])
        if self.num_beams:
            described += [
                inputs["plain.direction"] * (4 / self.num_beams) - 2,
                inputs["turns"].asinh() / 2,
                inputs["spreads"].log1p() - 1,
            ]
        return torch.cat(described, -1)
