"""What the network reads of the filters: quantities relative to the ray and to their own answer."""

import numpy as np
from jaxtyping import Float
from scipy.special import logit

from beamsight.methods.estimator import Estimates
from beamsight.sensors.observations import Observations
from beamsight.tracking.blockage import CLEAR_M
from beamsight.tracking.pipeline import Findings
from beamsight.tracking.site import ANCHORS

type Arrays = dict[str, np.ndarray]

USUAL_RANGE_M, USUAL_SPEED_MPS, USUAL_SIZE_M = 20.0, 5.0, (4.5, 1.8, 1.5)
FINEST_M = 0.1
"""Lengths are compressed by asinh, which is linear below this."""
FARTHEST_FIX_M = 30.0
SUREST = 1e-4
"""The least probability that is told from zero."""


def network_inputs(seen: Observations, found: Findings, plain: Estimates, step_s: float) -> Arrays:
    """Each is (link, ...) float32, with zero for what is unknown.

    `plain` are the answers of `kalman`, and `step_s` is the usual time between frames. Only
    "paths", "located", "shifts_m" and the plain position and radius rest on this frame's CSI.
    """
    inputs = {
        "motion": found.prior["mean"],
        "belief": np.hstack([_described(found.prior), _fix_against(found.prior, seen)]),
        "outlook": np.hstack([found.blockage_signs[:, 1:], found.cut, _clearance(found)]),
    }
    if found.beams is not None and plain.beam_scores is not None:
        aim, views = found.beams.aim, (found.beams.by_radio, found.beams.by_position)
        inputs["plain.beam_scores"], inputs["plain.direction"] = (
            plain.beam_scores,
            aim["direction"][:, None],
        )
        inputs["turns"] = np.column_stack(
            [aim["rate"] * step_s, *(view["direction"] - aim["direction"] for view in views)]
        )
        inputs["spreads"] = np.column_stack([view["deviation"] for view in (aim, *views)])
    if plain.blocked_prob is not None:
        inputs["plain.blocked_logit"] = logit(plain.blocked_prob.clip(SUREST, 1 - SUREST))
    if plain.position_m is not None and plain.radius95_m is not None:
        belief = found.posterior
        moved_m = _along_and_across(belief, belief["mean"][:, :2] - found.prior["mean"][:, :2])
        described = [_described(belief), _fix_against(belief, seen), np.arcsinh(moved_m / FINEST_M)]
        inputs["located"] = np.hstack([*described, np.eye(len(ANCHORS))[found.anchor]])
        inputs["plain.position_m"], inputs["plain.radius95_m"] = (
            plain.position_m,
            plain.radius95_m[:, None],
        )
        inputs["shifts_m"] = _shifts_m(belief, plain, step_s)
    if found.csi_features is not None:
        inputs["paths"] = found.csi_features
    return {name: np.where(np.isfinite(x), x, 0).astype(np.float32) for name, x in inputs.items()}


def _ray_axes(place_m: Float[np.ndarray, "link 2"]) -> Float[np.ndarray, "link 2 2"]:
    """Unit vectors along the ray to a place, and across it."""
    along = place_m / (np.hypot(*place_m.T)[:, None] + 1e-9)
    return np.stack([along, along[:, ::-1] * (-1, 1)], axis=1)


def _along_and_across(belief: np.ndarray, vector: np.ndarray) -> Float[np.ndarray, "link 2"]:
    return np.matvec(_ray_axes(belief["mean"][:, :2]), vector)


def _described(belief: np.ndarray) -> Float[np.ndarray, "link feature"]:
    axes, is_tracked = _ray_axes(belief["mean"][:, :2]), belief["track"] > 0
    variance_m2 = np.vecdot(axes @ belief["covariance_m2"], axes)
    modes_m = (belief["mode_offset_m"] @ axes.mT).reshape(len(belief), -1)
    return np.column_stack(
        [
            np.isfinite(belief["radius95_m"]),
            np.log((np.hypot(*belief["mean"][:, :2].T) + 1) / USUAL_RANGE_M),
            np.matvec(axes, belief["mean"][:, 2:]) / USUAL_SPEED_MPS,
            np.log(np.abs(variance_m2) + FINEST_M**2) / 2,
            belief["tracked"],
            (belief["size_m"] / USUAL_SIZE_M - 1) * is_tracked[:, None],
            belief["unseen_s"],
            belief["mode_probability"],
            np.arcsinh(modes_m) / 2,
        ]
    )


def _fix_against(belief: np.ndarray, seen: Observations) -> Float[np.ndarray, "link 3"]:
    """Whether there is a fix, and where it lies from the belief."""
    if seen.gnss_m is None:
        return np.zeros((len(seen), 3))
    apart_m = _along_and_across(belief, seen.gnss_m - belief["mean"][:, :2])
    apart = np.arcsinh(apart_m.clip(-FARTHEST_FIX_M, FARTHEST_FIX_M)) / 2
    return np.column_stack([np.isfinite(apart[:, 0]), apart])


def _clearance(found: Findings) -> Float[np.ndarray, "link frame"]:
    """Zero where the ray is far from any blocker."""
    return (np.arcsinh(CLEAR_M) - np.arcsinh(found.clearance_m)) / 2


def _shifts_m(
    belief: np.ndarray, plain: Estimates, step_s: float
) -> Float[np.ndarray, "link shift 2"]:
    """The steps that the network may mix: along and across the ray by the size of the error, along
    the motion, and to each of the likeliest hypotheses."""
    assert plain.position_m is not None and plain.radius95_m is not None
    axes = _ray_axes(plain.position_m[:, :2]) * (plain.radius95_m[:, None, None] / 2 + FINEST_M)
    return np.hstack([axes, belief["mean"][:, None, 2:] * step_s, belief["mode_offset_m"]])
