"""Sensor faults in training, so that one model serves any subset and outlives a failure."""

from collections.abc import Sequence

import torch

from beamsight.methods.recipe import Tensors
from beamsight.recording.frame import SCENE_SENSORS
from beamsight.sensors.front_end import SCENE_OF_LINK

OUTAGE_SHARE = 0.1
"""Of the windows, in which a sensor fails for a while."""
FROZEN_SHARE = 0.25
"""Of those failures, in which a link's sensor repeats itself. A frozen scene counts as none."""
LATE_SHARE, MOST_LATE_FRAMES = 0.04, 3


def with_faults(batch: Tensors, sensors: Sequence[str], dropout: float) -> Tensors:
    """Each sensor is off in a share `dropout` of the windows, but never all of them at once.

    Each window then has scenes of its own, so theirs too are (link, time, ...).
    """
    windows, frames = batch["clock"].shape[:2]
    draw = torch.rand(len(sensors), windows, 1)
    on = (draw > dropout) | (draw == draw.amax(0))
    begin, end = (torch.rand(2, *draw.shape) * frames).long().sort(0).values
    kind, time = torch.rand_like(draw), torch.arange(frames)
    failing = (kind < OUTAGE_SHARE) & (begin < time) & (time <= end)
    late = (kind > 1 - LATE_SHARE) * torch.randint(1, MOST_LATE_FRAMES + 1, draw.shape)
    window, faulty = torch.arange(windows)[:, None], dict(batch)
    faulty.pop(SCENE_OF_LINK, None)
    for number, name in enumerate(sensors):
        if name in SCENE_SENSORS:
            values = batch[name][batch[SCENE_OF_LINK][window, (time - late[number]).clamp(min=0)]]
            faulty[name] = values * (on[number] & ~failing[number])[..., None, None]
        else:
            frozen = failing[number] & (kind[number] < FROZEN_SHARE * OUTAGE_SHARE)
            values = batch[name][window, torch.where(frozen, begin[number], time)]
            faulty[name] = values * (on[number] & (frozen | ~failing[number]))[..., None]
    return faulty
