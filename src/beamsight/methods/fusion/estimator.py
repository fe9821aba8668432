"""`fusion` at run time: `kalman`, and a network's corrections as far as they are trusted."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
from scipy.special import expit

from beamsight.methods.estimator import NEXT_STATE, STATE, Estimates, Estimator, State
from beamsight.methods.fusion.inputs import Arrays, network_inputs
from beamsight.methods.fusion.settings import Trust
from beamsight.methods.kalman import Kalman
from beamsight.perception.detections import Detector
from beamsight.sensors.csi import NUM_FEATURES
from beamsight.sensors.front_end import FrontEnd
from beamsight.sensors.observations import Observations
from beamsight.tracking.pipeline import Findings
from beamsight.tracking.site import Site


class Fusion(Estimator):
    def __init__(
        self,
        site: Site,
        front_ends: Mapping[str, FrontEnd],
        graph: Callable[[Arrays], Arrays] | None,
        input_shapes: Mapping[str, tuple[int, ...]],
        trust: Trust,
        *,
        with_details: bool = False,
    ) -> None:
        """`graph` is one step of the network, and takes those of `input_shapes`.

        The details are the network's inputs, which training gathers with no graph at all.
        """
        self.kalman = Kalman(site, with_details=with_details)
        self.graph, self._front_ends, self._trust = graph, front_ends, trust
        self._input_shapes, self._with_details = input_shapes, with_details

    @property
    def detectors(self) -> Mapping[str, Detector]:
        return self.kalman.detectors

    def initial_state(self, num_links: int) -> State:
        return self.kalman.initial_state(num_links) | {
            name: np.zeros((num_links, *shape), np.float32)
            for name, shape in self._input_shapes.items()
            if name.startswith(STATE)
        }

    def step(self, seen: Observations, state: State) -> tuple[Estimates, State]:
        kalman = self.kalman
        found = kalman.pipeline.step(seen, state)
        answers = kalman.answers(seen, found)
        inputs = network_inputs(seen, found, answers, kalman.pipeline.usual_step_s)
        inputs |= {name: front_end.features(seen) for name, front_end in self._front_ends.items()}
        if kalman.site.csi:
            inputs.setdefault("paths", np.zeros((len(seen), NUM_FEATURES), np.float32))
        direction = None
        if self.graph:
            given = inputs | state
            outputs = self.graph({name: given[name] for name in self._input_shapes})
            for name in self._input_shapes:
                if name.startswith(STATE):
                    state[name] = outputs[NEXT_STATE + name.removeprefix(STATE)]
            answers, direction = self._corrected(answers, found, inputs, outputs)
        if self._with_details:
            answers = replace(answers, details=inputs)
        return kalman.finished(answers, seen, found, self._trust.radius_factors, direction), state

    def _corrected(
        self, plain: Estimates, found: Findings, inputs: Arrays, outputs: Arrays
    ) -> tuple[Estimates, np.ndarray | None]:
        """Also the direction that the beams are centred on."""
        trust, changed, direction = self._trust, {}, None

        def change(name: str, share: float | np.ndarray) -> np.ndarray:
            return share * (outputs[name] - inputs[f"plain.{name}"])

        if (
            "position_m" in outputs
            and plain.position_m is not None
            and plain.radius95_m is not None
        ):
            share = np.take(trust.position, found.anchor)[:, None]
            if self.kalman.site.gnss.stated95_m:  # Nothing better than the fix was there to learn.
                share = share * ~found.has_gnss[:, None]
            changed["position_m"] = plain.position_m + change("position_m", share)
            changed["radius95_m"] = plain.radius95_m + change("radius95_m", share)[:, 0]
        if "beam_scores" in outputs and plain.beam_scores is not None:
            changed["beam_scores"] = plain.beam_scores + change("beam_scores", trust.beam)
            direction = (inputs["plain.direction"] + change("direction", trust.beam))[:, 0]
        if "blocked_logit" in outputs and plain.blocked_prob is not None:
            probability = expit(
                inputs["plain.blocked_logit"] + change("blocked_logit", trust.blockage)
            )
            rising = np.maximum.accumulate(
                np.where(np.isnan(plain.blocked_prob), 0, probability), 1
            )
            changed["blocked_prob"] = np.where(np.isnan(plain.blocked_prob), np.nan, rising)
        return replace(plain, **changed), direction
