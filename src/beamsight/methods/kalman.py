"""`kalman`: the whole tracking pipeline, with no network."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from beamsight.geometry.radius import RADIUS95_DEVIATIONS, radius95_m
from beamsight.methods.estimator import (
    AMBIGUOUS_RANGE,
    FRAMES_AHEAD,
    NO_POSITION,
    NO_SIGNAL,
    UNFAMILIAR_SITE,
    UNHEARD,
    WRAP_DOUBT,
    Estimates,
    Estimator,
    State,
)
from beamsight.perception.detections import Detector
from beamsight.sensors.observations import Observations
from beamsight.tracking.pipeline import Findings, Pipeline
from beamsight.tracking.site import Site
from beamsight.tracking.warning import blocked_probability


class Kalman(Estimator):
    def __init__(self, site: Site, *, with_details: bool = False) -> None:
        self.site, self.pipeline, self._with_details = site, Pipeline(site), with_details
        self._ahead_s = np.arange(1, FRAMES_AHEAD + 1) * self.pipeline.usual_step_s
        self._usual_m, spread_m2 = site.road.moments
        self._usual_radius_m = radius95_m(spread_m2[0, 0], spread_m2[0, 1], spread_m2[1, 1])

    @property
    def detectors(self) -> Mapping[str, Detector]:
        return self.site.detectors

    def initial_state(self, num_links: int) -> State:
        return self.pipeline.initial_state(num_links)

    def step(self, seen: Observations, state: State) -> tuple[Estimates, State]:
        found = self.pipeline.step(seen, state)
        return self.finished(
            self.answers(seen, found), seen, found, self.site.radius_factors
        ), state

    def answers(self, seen: Observations, found: Findings) -> Estimates:
        """Those of the present frame, with the filter's own radius."""
        site, answers = self.site, dict[str, Any]()
        can_place = len(site.road.mean) or seen.gnss_m is not None or seen.csi is not None
        if site.is_located and can_place:
            mean, is_known = found.posterior["mean"], np.isfinite(found.posterior["radius95_m"])
            position_m = np.full((len(seen), 3), site.antenna_up_m if site.gives_height else np.nan)
            position_m[:, :2] = np.where(is_known[:, None], mean[:, :2], self._usual_m)
            radius_m = np.where(is_known, found.posterior["radius95_m"], self._usual_radius_m)
            pose_m = min(
                (m for name, m in site.pose_errors_m.items() if name in seen.scene), default=0
            )
            radius_m = np.hypot(radius_m, RADIUS95_DEVIATIONS * pose_m * found.posterior["tracked"])
            answers |= {"position_m": position_m, "radius95_m": radius_m}
        if found.beams is not None:
            answers["beam_scores"] = np.log(found.beams.probability)
        if site.blockage_weights is not None:
            answers["blocked_prob"] = blocked_probability(
                found.blockage_signs, site.blockage_weights
            )
        return Estimates(**answers)

    def finished(
        self,
        answers: Estimates,
        seen: Observations,
        found: Findings,
        radius_factors: tuple[float, ...],
        direction: np.ndarray | None = None,
    ) -> Estimates:
        """With the calibrated radius, the status, and forecasts at the filters' own rates.

        `direction` is a better one than the filter's for the beam forecast to start from.
        """
        site, added = self.site, {"track": found.posterior["track"].copy()}
        if answers.position_m is not None and answers.radius95_m is not None:
            radius_m = answers.radius95_m * np.take(radius_factors, found.anchor)
            velocity_mps = np.where(np.isnan(mean := found.posterior["mean"][:, 2:]), 0, mean)
            moved_m = self._ahead_s[:, None] * velocity_mps[:, None]
            added["radius95_m"] = np.hypot(radius_m, site.gnss.stated95_m * found.has_gnss)
            added["position_ahead_m"] = answers.position_m[:, None, :2] + moved_m
            if site.usual_step_s:
                added["velocity_mps"] = velocity_mps
        if found.beams is not None and site.codebook:
            aim = found.beams.aim
            start = aim["direction"] if direction is None else direction
            added["beams_ahead"] = site.codebook.best_beam(
                site.codebook.ahead(start, aim["rate"], self._ahead_s)
            )
        details = answers.details
        if self._with_details:
            details = details | {"anchor": found.anchor, "signs": found.blockage_signs}
        answers = replace(answers, **added, details=details)
        return replace(answers, status=self._status(answers, seen, found))

    def _status(self, answers: Estimates, seen: Observations, found: Findings) -> np.ndarray:
        """A later cause overwrites an earlier one."""
        status = np.full(len(seen), "ok", object)
        if answers.position_m is not None and answers.radius95_m is not None:
            status[np.isnan(answers.radius95_m)] = NO_POSITION
            if seen.csi is not None and self.site.csi:
                wrap_m = self.site.csi.front_end.layout.wrap_m
                # A fix settles which wrap it is, however wide the radius.
                is_wide = answers.radius95_m > WRAP_DOUBT * wrap_m
                status[is_wide & ~found.has_gnss] = AMBIGUOUS_RANGE
                # The mean place of training is no answer for a link that has never been heard.
                answers.position_m[~found.is_heard] = answers.radius95_m[~found.is_heard] = np.nan
        status[~found.is_heard] = UNHEARD
        if seen.csi is not None:
            status[~found.is_measured] = NO_SIGNAL
        if any(unfamiliar := [view.is_unfamiliar for view in seen.views]):
            status[np.take(unfamiliar, seen.scene_of_link)] = UNFAMILIAR_SITE
        return status
