"""Encoders, one recurrent state a vehicle, and whichever heads the data has labels for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, nn

from beamsight.methods.fusion.csi import CsiEncoder, PathBatch
from beamsight.methods.fusion.csi_locator import CsiLocator
from beamsight.methods.fusion.csi_votes import Prior
from beamsight.methods.fusion.encoder import Encoder, Evidence
from beamsight.methods.fusion.forecast import Forecast
from beamsight.methods.fusion.gnss import GnssEncoder
from beamsight.methods.fusion.heads import BeamHead, Hint, PositionHead
from beamsight.methods.fusion.scene_locator import Clues
from beamsight.methods.fusion.scene_stage import Scene, SceneStage
from beamsight.methods.fusion.sequence import delayed, recur
from beamsight.methods.fusion.settings import FusionSettings
from beamsight.methods.fusion.sweep import SweepEncoder
from beamsight.methods.recipe import Network, Tensors
from beamsight.recording.labels import HORIZONS_FRAMES, Labelled
from beamsight.sensors.csi import NUM_FEATURES, CsiFrontEnd
from beamsight.sensors.front_end import FrontEnd
from beamsight.sensors.scene.objects import ObjectFrontEnd

ENCODERS: dict[str, type[Encoder]] = {"gnss": GnssEncoder, "sweep": SweepEncoder, "csi": CsiEncoder}


@dataclass
class _Pass:
    """What the stages of one call share, as (link, time, ...)."""

    state: Tensors
    steps: Tensor
    """How many usual frames have passed since the last."""
    csi: Tensor | None
    """This frame's. It would give the frame's sweep away, so only the position may see it."""
    scene: Scene
    present: Tensors
    """By sensor. For CSI it is that of the frame before."""
    evidence: dict[str, Evidence] = field(default_factory=dict)
    heard: Tensors = field(default_factory=dict)
    """By sensor: whether it has ever been present."""
    outputs: Tensors = field(default_factory=dict)
    after: Tensors = field(default_factory=dict)

    @property
    def zero(self) -> Tensor:
        return torch.zeros_like(self.steps)

    @property
    def has_input(self) -> Tensor:
        return torch.stack(list(self.heard.values())).amax(0)

    def answer(self) -> Prior:
        """The position so far, for the next stage to build on."""
        if "position_m" not in self.outputs:
            return Prior(self.zero.expand(-1, -1, 2), 1 + self.zero, self.zero)
        place_m, error_m = self.outputs["position_m"][..., :2], self.outputs["expected_error_m"]
        return Prior(place_m.detach(), error_m[..., None].detach(), self.has_input)


class FusionNetwork(Network):
    radius_factor: Tensor

    def __init__(
        self,
        training: Labelled,
        sensors: Sequence[str],
        settings: FusionSettings,
        front_ends: Mapping[str, FrontEnd],
    ) -> None:
        super().__init__()
        recording, width = training.recording, settings.width
        self.sensors = tuple(sensors)
        self.encoders = {n: ENCODERS[n](recording, width) for n in sensors if n in ENCODERS}
        self.encoder_modules = nn.ModuleDict(self.encoders)
        self.placing = [name for name, each in self.encoders.items() if each.hints_position]
        self.aiming = [name for name, each in self.encoders.items() if each.hints_beam]
        self.context = nn.Linear(1 + len(self.aiming), width, bias=False)
        self.mix = nn.Sequential(nn.SiLU(), nn.Linear(width, width), nn.LayerNorm(width))
        self.memory = nn.GRU(width, width, batch_first=True)
        self.trunk = nn.Sequential(nn.Linear(2 * width, 3 * width), nn.SiLU())
        self.dropout = nn.Dropout(settings.dropout)

        self.position = self.locator = self.scene = self.beam = self.blockage = None
        if recording.position_m is not None and np.isfinite(recording.position_m).any():
            self.position = PositionHead(width, len(self.placing), recording.position_m)
            if isinstance(csi := front_ends.get("csi"), CsiFrontEnd):
                self.locator = CsiLocator(csi, recording.position_m, width)
        if seeing := {n: f for n, f in front_ends.items() if isinstance(f, ObjectFrontEnd)}:
            self.scene = SceneStage(seeing, recording, width, "csi" in sensors)
        # Beams and blockage may use only earlier CSI, and links that stand alone have none.
        has_history = (recording.previous_row >= 0).any()
        has_grounds = self.sensors != ("csi",) or has_history
        if recording.best_beam is not None and has_grounds:
            lags = [self.encoders[name].lags for name in self.aiming] + [False] * bool(seeing)
            self.beam = BeamHead(width, lags, recording.num_beams)
        if training.blocked_within is not None and has_grounds:
            self.blockage = nn.Linear(width, len(HORIZONS_FRAMES))
        self.route = Forecast(width, 2) if self.position and has_history else None
        self.turn = Forecast(width, 1) if self.beam and has_history else None
        self.step_s = recording.usual_step_s

        self.copies_gnss = recording.position_reference == "gnss" and "gnss" in sensors
        """With no better reference, there is nothing to learn where there is a fix."""
        self.gnss_error95_m = settings.gnss_error95_m
        self.register_buffer("radius_factor", torch.ones(2 ** len(sensors)))
        """From expected error to 95% radius, for each subset of sensors heard so far."""

    def initial_state(self, num_links: int) -> Tensors:
        sizes = {name: encoder.state_size for name, encoder in self.encoders.items()}
        sizes |= {"memory": self.memory.hidden_size, "heard": len(self.sensors)}
        heads = {"position": self.position, "beam": self.beam}
        sizes |= {name: head.blend.state_size for name, head in heads.items() if head}
        forecasts = {"route": self.route, "turn": self.turn}
        sizes |= {name: each.state_size for name, each in forecasts.items() if each}
        if "csi" in self.sensors:
            sizes["last_csi"] = NUM_FEATURES
        if self.locator:
            sizes["locator"] = self.locator.state_size
        sizes |= self.scene.state_sizes if self.scene else {}
        return {name: self.radius_factor.new_zeros(num_links, size) for name, size in sizes.items()}

    def forward(self, features: Tensors, state: Tensors) -> tuple[Tensors, Tensors]:
        run = self._encode(features, state)
        beams = {name: run.evidence[name].beam for name in self.aiming}
        beam_hints = [(x, run.present[name]) for name, x in beams.items() if x is not None]
        turns = [run.evidence[name].turned_beams for name in self.aiming]
        context = self.context(torch.cat([run.steps - 1, *_disagreements(beam_hints)], -1))
        now = self.mix(_total(run.evidence, "embedding", context))
        remembered, memory = self.memory(self.dropout(now), state["memory"][None])
        run.after["memory"] = memory[0]
        hidden = self.trunk(self.dropout(torch.cat([now, remembered], -1)))
        for_position, for_beam, for_blockage = hidden.chunk(3, -1)

        guess = self._locate(run, for_position)
        run.outputs["has_input"] = run.has_input[..., 0]
        if self.scene:
            aim, after = self.scene.aim(
                run.scene, run.answer(), guess, for_blockage, run.steps, state
            )
            run.after |= after
            to_beam, to_blockage = aim.hidden.chunk(2, -1)
            for_beam, for_blockage = for_beam + to_beam, for_blockage + to_blockage
            beam_hints.append((aim.beam, run.zero + (1.0 if self.position else 0.0)))
            turns.append(aim.turned_beams)
        if self.beam:
            profile = _total(run.evidence, "beam_profile", run.zero)
            run.outputs["beam_scores"], run.outputs["aim"], run.after["beam"] = self.beam(
                for_beam, beam_hints, turns, profile, state["beam"]
            )
        if self.blockage:
            # Each logit is the hazard of a first blockage in its stretch of the horizon, so
            # the probability can only grow with the horizon.
            log_clear = -nn.functional.softplus(3 * self.blockage(for_blockage)).cumsum(-1)
            run.outputs |= {"log_clear": log_clear, "blocked_prob": 1 - log_clear.exp()}
        self._look_ahead(run, for_position, for_beam)
        return run.outputs, run.after

    def _look_ahead(self, run: _Pass, for_position: Tensor, for_beam: Tensor) -> None:
        outputs = run.outputs
        if self.route:
            outputs["moves_m"], outputs["position_ahead_m"], run.after["route"] = self.route(
                outputs["position_m"][..., :2], for_position, run.steps, run.state["route"]
            )
            if self.step_s:
                outputs["velocity_mps"] = outputs["moves_m"] / self.step_s
        if self.turn and self.beam:
            _, outputs["aims_ahead"], run.after["turn"] = self.turn(
                outputs["aim"][..., None], for_beam, run.steps, run.state["turn"]
            )
            if not self.training:
                outputs["beams_ahead"] = self.beam.nearest(outputs["aims_ahead"])

    def _encode(self, features: Tensors, state: Tensors) -> _Pass:
        scene, after = self.scene.scene(features, state) if self.scene else (Scene({}, {}), {})
        steps = 1 + features["clock"][..., 1:]
        run = _Pass(state, steps, features.get("csi"), scene, dict(scene.present), after=after)
        if run.csi is not None:
            features = features | {"csi": delayed(run.csi, state["last_csi"])}
            after["last_csi"] = run.csi[:, -1]
        for name, encoder in self.encoders.items():
            run.evidence[name], after[name] = encoder(features[name], state[name])
            run.present[name] = features[name][..., :1]
        present = torch.cat([run.present[name] for name in self.sensors], -1)
        heard = recur(1 - present, present, state["heard"])
        after["heard"] = heard[:, -1]
        run.heard = dict(zip(self.sensors, heard.split(1, -1), strict=True))
        return run

    def _locate(self, run: _Pass, hidden: Tensor) -> Prior:
        """The head answers; this frame's CSI and then the scene improve on that.

        Returns the head's own answer, which knows nothing of this frame's CSI.
        """
        if not self.position:
            return run.answer()
        outputs = run.outputs
        outputs["position_m"], outputs["expected_error_m"], run.after["position"] = self.position(
            hidden,
            [(run.evidence[name].position_m, run.present[name]) for name in self.placing],
            _total(run.evidence, "moved_m", run.zero.expand(-1, -1, 2)),
            run.state["position"],
            self.placing.index("gnss") if self.copies_gnss else -1,
        )
        guess, path = run.answer(), None
        if self.locator and run.csi is not None:
            linked = torch.stack([run.heard[name] for name in self.encoders]).amax(0)
            located, run.after["locator"] = self.locator(
                run.csi, hidden, guess._replace(known=linked), run.steps, run.state["locator"]
            )
            run.heard["csi"] = torch.maximum(run.heard["csi"], run.csi[..., :1])
            self._improve(run, "csi", located.position_m, located.error_m, run.heard["csi"])
            outputs |= {f"votes.{n}": torch.cat(votes, -1) for n, votes in enumerate(located.votes)}
            path = PathBatch.from_features(run.csi).strongest()
        if self.scene:
            clues = Clues(self._hint(run, "gnss"), self._hint(run, "sweep"), path)
            picked, after = self.scene.pick(
                run.scene, run.answer(), clues, hidden, run.steps, run.state
            )
            run.after |= after
            position_m = torch.cat([picked.position_m, outputs["position_m"][..., 2:]], -1)
            self._improve(run, "scene", position_m, picked.error_m, 1 + run.zero)
            outputs["candidates"] = picked.votes
        outputs["radius95_m"] = self._radius95_m(run)
        return guess

    def _hint(self, run: _Pass, sensor: str) -> Tensor:
        """Present, and then the fix or the beam."""
        if sensor not in run.evidence:
            return run.zero.expand(-1, -1, 3 if sensor == "gnss" else 2)
        value = run.evidence[sensor].position_m if sensor == "gnss" else run.evidence[sensor].beam
        assert value is not None
        return torch.cat([run.present[sensor], value.detach()], -1)

    def _improve(
        self, run: _Pass, stage: str, position_m: Tensor, error_m: Tensor, used: Tensor
    ) -> None:
        """Where `used`, a stage's answer takes the place of the one before, which is kept."""
        if self.copies_gnss:
            used = used * (1 - run.present["gnss"])
        news = {"position_m": (position_m, used), "expected_error_m": (error_m, used[..., 0])}
        for name, (value, share) in news.items():
            before = run.outputs[f"before_{stage}.{name}"] = run.outputs[name]
            run.outputs[name] = torch.lerp(before, value, share)

    def _radius95_m(self, run: _Pass) -> Tensor:
        subset = torch.stack([2**bit * heard for bit, heard in enumerate(run.heard.values())]).sum(
            0
        )
        radius_m = run.outputs["expected_error_m"] * self.radius_factor[subset[..., 0].long()]
        if not self.copies_gnss:
            return radius_m
        from_gnss_m = radius_m * (1 - run.present["gnss"][..., 0])
        of_gnss_m = self.gnss_error95_m * run.heard["gnss"][..., 0]
        return (from_gnss_m.square() + of_gnss_m.square()).sqrt()


def _total(evidence: dict[str, Evidence], name: str, start: Tensor) -> Tensor:
    values = (getattr(sensor, name) for sensor in evidence.values())
    return sum((value for value in values if value is not None), start)


def _disagreements(hints: list[Hint]) -> list[Tensor]:
    """How far each hint is from their mean, which tells the network when one has gone wrong."""
    count = sum(present for _, present in hints) + 1e-6
    mean = sum(value * present for value, present in hints) / count
    return [((value - mean) * present).asinh() for value, present in hints]
