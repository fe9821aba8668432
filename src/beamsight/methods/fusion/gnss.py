"""GNSS as place, range, bearing and motion."""

import numpy as np
import torch
from torch import Tensor, nn

from beamsight.geometry.geodesy import MAX_RANGE_M
from beamsight.methods.fusion.encoder import Encoder, Evidence
from beamsight.methods.fusion.sequence import delayed
from beamsight.recording.recording import Recording

WAVELENGTHS_M = (6.0, 100.0)
NUM_WAVES = 16
BAD_DAY_SHARE = 0.25
BAD_DAY_M = 2.0


class GnssEncoder(Encoder):
    state_size = 3
    hints_position = True
    hints_beam = True
    centre_m: Tensor
    waves_per_m: Tensor
    beam_from_bearing: Tensor

    def __init__(self, training: Recording, width: int) -> None:
        super().__init__(training, width)
        assert training.gnss_m is not None
        fixes_m = np.where(np.abs(training.gnss_m) < MAX_RANGE_M, training.gnss_m, np.nan)
        centre_m = np.nanmedian(fixes_m, axis=0)
        self.register_buffer("centre_m", torch.tensor(centre_m, dtype=torch.float32))
        self.spread_m = _typical(fixes_m - centre_m, least=1.0)
        self.step_m = _typical(fixes_m - training.previous(fixes_m), least=0.1)
        self.error_m = 0.0
        if training.position_m is not None:
            error_m = fixes_m - training.position_m[:, :2]
            if np.isfinite(error_m).any():
                self.error_m = _typical(error_m - np.nanmedian(error_m, axis=0), least=0.0)
        # Waves let a small network tell places apart, down to the scale at which GNSS can.
        wavelength_m = torch.tensor(np.geomspace(*WAVELENGTHS_M, NUM_WAVES) + 6 * self.error_m)
        heading = torch.arange(NUM_WAVES) * np.pi * (3 - np.sqrt(5))
        waves = torch.stack([heading.cos(), heading.sin()]) * 2 * np.pi / wavelength_m
        self.register_buffer("waves_per_m", waves.float())
        self.register_buffer("beam_from_bearing", beam_from_bearing(fixes_m, training.best_beam))
        self.embed = nn.Linear(12 + 2 * NUM_WAVES, width)

    def forward(self, features: Tensor, state: Tensor) -> tuple[Evidence, Tensor]:
        present, fix_m = features.split([1, 2], -1)
        was_present, before_m = delayed(features, state).split([1, 2], -1)
        moving = present * was_present
        moved_m = (fix_m - before_m) * moving
        range_m = (fix_m.square().sum(-1, keepdim=True) + 1).sqrt()
        bearing = fix_m / range_m
        bearing_before = before_m / (before_m.square().sum(-1, keepdim=True) + 1).sqrt()
        beam = bearing @ self.beam_from_bearing[:2] + self.beam_from_bearing[2]
        turned_beams = (bearing - bearing_before) @ self.beam_from_bearing[:2] * moving
        phase = fix_m @ self.waves_per_m
        described = [
            present,
            moving,
            ((fix_m - self.centre_m) / self.spread_m).clamp(-5, 5),
            2 * bearing,
            range_m.log() - 3,
            (moved_m / self.step_m).clamp(-5, 5),
            (moved_m * (5 / self.step_m)).tanh(),  # The direction of travel, even when slow.
            turned_beams.clamp(-15, 15) / 3,
            0.3 * phase.sin(),
            0.3 * phase.cos(),
        ]
        evidence = Evidence(
            self.embed(torch.cat(described, -1) * present),
            position_m=fix_m,
            moved_m=moved_m,
            beam=beam,
            turned_beams=turned_beams,
        )
        return evidence, features[:, -1]

    def augment(self, features: Tensor) -> Tensor:
        """Shift each window, so that a fix cannot name its drive and a bad day is no surprise."""
        present, fix_m = features.split([1, 2], -1)
        is_bad = torch.rand(len(features), 1, 1) < BAD_DAY_SHARE
        scale_m = 0.3 * (self.error_m + self.step_m) + BAD_DAY_M * is_bad
        shift_m = scale_m * torch.randn(len(features), 1, 2)
        return torch.cat([present, fix_m + shift_m * present], -1)


def _typical(vectors: np.ndarray, least: float) -> float:
    lengths = np.linalg.norm(vectors, axis=1)
    return max(float(np.nanmedian(lengths)), least) if np.isfinite(lengths).any() else least


def beam_from_bearing(fixes_m: np.ndarray, best_beam: np.ndarray | None) -> Tensor:
    """(3, 1) the best beam as a linear function of the unit bearing and a constant.

    An array steers by the sine of the angle from its boresight, which is such a function.
    """
    if best_beam is None:
        return torch.zeros(3, 1)
    known = (best_beam >= 0) & np.isfinite(fixes_m).all(axis=1)
    bearing = fixes_m[known] / np.sqrt((fixes_m[known] ** 2).sum(axis=1, keepdims=True) + 1)
    terms = np.column_stack([bearing, np.ones(len(bearing))])
    solution = np.linalg.lstsq(terms, best_beam[known], rcond=1e-2)[0]
    return torch.tensor(solution[:, None], dtype=torch.float32)
