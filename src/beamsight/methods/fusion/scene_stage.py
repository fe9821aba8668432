"""The part of the network that is there only with a scene sensor."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from beamsight.methods.fusion.csi_votes import Prior
from beamsight.methods.fusion.gnss import beam_from_bearing
from beamsight.methods.fusion.scene import Road, live_objects, polar
from beamsight.methods.fusion.scene_locator import Clues, Picked, SceneLocator
from beamsight.methods.fusion.scene_outlook import Outlook
from beamsight.methods.fusion.sequence import delayed, recur
from beamsight.methods.recipe import Tensors
from beamsight.recording.recording import Recording
from beamsight.sensors.front_end import SCENE_OF_LINK
from beamsight.sensors.scene.objects import ObjectFrontEnd

FOLLOW_RATE = 0.3
"""How fast the velocity follows the steps between answers, a frame."""
LONGEST_STEP_M = 4.0


class Scene(NamedTuple):
    """By sensor, as (link, time, ...)."""

    present: Tensors
    objects: Tensors


class Aim(NamedTuple):
    """For the beam and blockage heads."""

    hidden: Tensor
    beam: Tensor
    turned_beams: Tensor


class SceneStage(nn.Module):
    beam_from_bearing: Tensor

    def __init__(
        self,
        front_ends: Mapping[str, ObjectFrontEnd],
        training: Recording,
        width: int,
        has_csi: bool,
    ) -> None:
        super().__init__()
        self.sensors, self.has_csi = list(front_ends), has_csi
        places_m = np.full((len(training), 2), np.nan)
        if training.position_m is not None:
            places_m = training.position_m[:, :2]
        known = np.isfinite(places_m).all(axis=1)
        road = Road(places_m[known] if known.any() else np.zeros((1, 2)))
        # While a link is blocked, its best beam points at a reflection.
        in_sight_m = (
            places_m
            if training.blocked is None
            else np.where(training.blocked[:, None] == 1, np.nan, places_m)
        )
        self.register_buffer("beam_from_bearing", beam_from_bearing(in_sight_m, training.best_beam))
        wrap_m = training.csi_layout.wrap_m if training.csi_layout else 1.0
        self.locator = None
        if known.any():
            self.locator = SceneLocator(self.sensors, road, self.beam_from_bearing, wrap_m, width)
        roofs_m = {name: each.roof_m for name, each in front_ends.items() if name != "radar"}
        self.outlook = Outlook(roofs_m, road, width)
        self.state_sizes = dict.fromkeys(self.sensors, 1)
        self.state_sizes |= {"outlook": self.outlook.state_size, "answers": 6}
        self.state_sizes |= {"picker": self.locator.state_size} if self.locator else {}

    def scene(self, features: Tensors, state: Tensors) -> tuple[Scene, Tensors]:
        scene, after = Scene({}, {}), {}
        for name in self.sensors:
            rows = features[name]
            if SCENE_OF_LINK in features:
                rows = rows[features[SCENE_OF_LINK]]
            scene.present[name], scene.objects[name], after[name] = live_objects(rows, state[name])
        return scene, after

    def pick(
        self,
        scene: Scene,
        prior: Prior,
        clues: Clues,
        hidden: Tensor,
        steps: Tensor,
        state: Tensors,
    ) -> tuple[Picked, Tensors]:
        assert self.locator is not None
        context = torch.cat([hidden, *scene.present.values()], -1)
        picked, after = self.locator(scene.objects, prior, clues, context, steps, state["picker"])
        return picked, {"picker": after}

    def aim(
        self,
        scene: Scene,
        answer: Prior,
        guess: Prior,
        hidden: Tensor,
        steps: Tensor,
        state: Tensors,
    ) -> tuple[Aim, Tensors]:
        """`answer` is this frame's position, and `guess` one that knows nothing of its CSI."""
        last, last_moved_m = state["answers"].split([4, 2], -1)
        now = torch.cat(answer, -1)
        was_m, was_error_m, was_known = delayed(now, last).split([2, 1, 1], -1)
        step_m = ((answer.place_m - was_m) / steps.clamp(min=0.2)).clamp(
            -LONGEST_STEP_M, LONGEST_STEP_M
        )
        rate = FOLLOW_RATE * was_known
        moved_m = recur((1 - rate).expand_as(step_m), rate * step_m, last_moved_m)
        after = {"answers": torch.cat([now[:, -1], moved_m[:, -1]], -1)}
        place_m, error_m = answer.place_m, answer.error_m
        if self.has_csi:  # The answer knows this frame's CSI, so the last one is moved on instead.
            moved_m = delayed(moved_m, last_moved_m)
            place_m = torch.lerp(guess.place_m, was_m + moved_m * steps, was_known)
            error_m = torch.lerp(guess.error_m, was_error_m, was_known)
        added, after["outlook"] = self.outlook(
            scene.objects, place_m, moved_m, error_m, hidden, state["outlook"]
        )
        bearing, was_bearing = polar(place_m)[1], polar(place_m - moved_m * steps)[1]
        slope, ahead = self.beam_from_bearing.split([2, 1])
        return Aim(added, bearing @ slope + ahead, (bearing - was_bearing) @ slope), after
