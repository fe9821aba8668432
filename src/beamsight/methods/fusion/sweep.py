"""The previous sweep as direction, level, shape and change."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from beamsight.methods.fusion.layers import Sequences
from beamsight.methods.fusion.sequence import delayed, recur
from beamsight.recording.recording import Recording, peak_db

LOBE_BEAMS = 4.0
"""About half a main lobe's width: only beams this near the best refine the direction."""
NUM_SECTORS = 16
FULL_SHARE = 0.75
"""A sweep of more than this share of the beams is compared with earlier ones beam by beam."""
FOLLOW_RATE = 0.2
"""How fast the running mean of each beam follows, a frame."""
NOISE_SHARE = 0.3
"""Of a beam's usual change between frames, that is added in training."""
_UNMEASURED_DB = 200.0


class Lobe(NamedTuple):
    """The main lobe of the previous frame, as (link, time, ...)."""

    present: Tensor
    direction: Tensor
    profile: Tensor
    """From 0 to 1: how good each beam looked."""


class SweepEncoder(nn.Module):
    index: Tensor
    usual_db: Tensor
    beam_noise_db: Tensor
    pool: Tensor

    def __init__(self, training: Recording, width: int) -> None:
        super().__init__()
        self.num_beams = training.num_beams
        usual_db, noise_db = _beam_statistics_db(training)
        self.noise_db = float(np.median(noise_db))
        index = np.arange(self.num_beams)
        # Averaging neighbours into sectors lifts a blocker's faint reflection out of the noise.
        distance = index[:, None] - np.linspace(0, self.num_beams - 1, NUM_SECTORS)
        pool = torch.tensor(-2 * (distance * NUM_SECTORS / self.num_beams) ** 2).softmax(0)
        buffers = {
            "index": index,
            "usual_db": usual_db,
            "beam_noise_db": noise_db,
            "pool": pool.numpy(),
        }
        for name, values in buffers.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32))
        # Real beams differ in gain, and do not point exactly where their number says.
        self.lift = nn.Parameter(torch.zeros(self.num_beams))
        self.squint = nn.Parameter(torch.zeros(self.num_beams))
        self.state_size = 4 + NUM_SECTORS + self.num_beams
        self.embed = nn.Linear(16 + 5 * NUM_SECTORS, width)

    def forward(
        self, features: Sequences, direction: Tensor, state: Tensor
    ) -> tuple[Sequences, Lobe, Tensor]:
        """`direction` is the filter's for this frame. Returns the new state too."""
        present, has_power, measured, level_db = self._parts(features)
        top_db, best = (level_db - _UNMEASURED_DB * (1 - measured)).max(-1, keepdim=True)
        top_db = top_db * present
        share = measured.mean(-1, keepdim=True)
        relative = ((level_db - top_db).clamp(max=0) * (np.log(10) / 10)).exp() * measured
        mean = relative.mean(-1, keepdim=True) / (share + 1e-6)
        # The floor is noise that adds to every beam; without it, the shape is free of the range.
        floor = mean * share * 0.99
        profile = ((relative - floor) / (1 - floor)).clamp(min=0)
        weight = profile**2 * (self.lift - ((self.index - best) / LOBE_BEAMS).square() / 2).exp()
        beam = (weight * (self.index + self.squint)).sum(-1, keepdim=True)
        beam = beam / (weight.sum(-1, keepdim=True) + 1e-6)

        full = has_power * (share > FULL_SHARE)
        partial = has_power - full
        aimed = (measured * self.index).mean(-1, keepdim=True) / (share + 1e-6)
        excess = (level_db - self.usual_db) * measured * full / self.beam_noise_db
        sectors = excess @ self.pool
        now = torch.cat([present, beam, top_db, full, sectors], -1)
        last, last_mean = state.split([4 + NUM_SECTORS, self.num_beams], -1)
        was_present, was_beam, was_top_db, was_full, last_sectors = delayed(now, last).split(
            [1, 1, 1, 1, NUM_SECTORS], -1
        )
        both, both_full = present * was_present, full * was_full
        turned_beams = (beam - was_beam) * both
        change = (sectors - last_sectors) * both_full
        # The running mean starts afresh after a gap, and barely follows a deep fade.
        rate = FOLLOW_RATE / (1 + sectors.mean(-1, keepdim=True).square() / 50)
        keep = both_full * (1 - rate)
        running_mean = recur(keep, (1 - keep) * excess, last_mean)
        surprise = ((excess - delayed(running_mean, last_mean)) * both_full * measured / 2).asinh()

        # The factors bring each group to about unit size.
        described = [
            present,
            has_power,
            both,
            share,
            beam * (4 / self.num_beams) - 2,
            (turned_beams / 2).asinh(),
            (beam - best) / 2,
            (beam - direction).asinh() / 2,
            top_db / 4,
            ((top_db - was_top_db) * both_full / self.noise_db).asinh(),
            (mean + 1e-3).log() + 1,
            change.abs().mean(-1, keepdim=True).asinh(),
            surprise.amax(-1, keepdim=True) / 2,
            partial,
            (beam - aimed).asinh() * partial,  # To which side of the probes the peak lies.
            ((top_db - was_top_db) * both * partial / 2).asinh(),
            profile @ self.pool,
            0.3 * sectors.asinh(),
            0.2 * change.asinh(),
            surprise @ self.pool,
            0.3 * (surprise.square() @ self.pool + 0.1).log(),
        ]
        embedding = self.embed(torch.cat(described, -1) * present)
        after = torch.cat([now[:, -1], running_mean[:, -1]], -1)
        return embedding, Lobe(present, beam, profile), after

    def with_noise(self, features: Sequences) -> Sequences:
        """On each beam, and on each window's gain."""
        present, has_power, measured, level_db = self._parts(features)
        noise_db = NOISE_SHARE * self.beam_noise_db.cpu() * torch.randn_like(level_db)
        noise_db = noise_db + self.noise_db * torch.randn(len(features), 1, 1)
        return torch.cat(
            [present, has_power, measured, level_db + noise_db * measured * has_power], -1
        )

    def _parts(self, features: Tensor) -> tuple[Tensor, ...]:
        return features.split([1, 1, self.num_beams, self.num_beams], -1)


def _beam_statistics_db(training: Recording) -> tuple[np.ndarray, np.ndarray]:
    """Each beam's usual level, on the front end's scale, and its usual change between frames."""
    power_db = training.power_db
    if power_db is None:
        return np.zeros(training.num_beams), np.ones(training.num_beams)
    level_db = pd.DataFrame(power_db - np.nanmedian(peak_db(power_db)))
    change_db = pd.DataFrame(power_db - training.previous(power_db)).abs()
    return (
        level_db.median().fillna(0).to_numpy(),
        change_db.median().fillna(1).clip(lower=0.01).to_numpy(),
    )
