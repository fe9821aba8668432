"""How far the validation drives bear out each of the network's corrections."""

from collections.abc import Callable, Collection

import numpy as np
import torch
from scipy.special import logit

from beamsight.methods.estimator import Estimates
from beamsight.methods.fusion import losses
from beamsight.methods.fusion.estimator import Fusion
from beamsight.methods.fusion.inputs import SUREST
from beamsight.methods.fusion.settings import Trust
from beamsight.methods.radius import conditions, radius_factors
from beamsight.methods.replay import replay
from beamsight.recording.labels import Labelled
from beamsight.tracking.site import ANCHORS

SHARES = np.linspace(0, 1, 5)
"""Of a correction, that are tried."""


def earned_trust(
    trusting: Fusion, validation: Labelled, sensors: Collection[str], softness_db: float
) -> Trust:
    """For each task, the share of the correction with the least loss. `trusting` takes it all."""
    recording, labels = validation.recording, validation.labels
    found, fields = replay(trusting, recording, sensors), {"beam": 0.0, "blockage": 0.0}
    if found.beam_scores is not None and labels.best_beam is not None:
        best = torch.tensor(labels.best_beam)
        power_db = None if labels.power_db is None else torch.tensor(labels.power_db)
        fields["beam"] = _best_share(
            found.details["plain.beam_scores"],
            found.beam_scores,
            lambda scores: losses.beam_loss(scores, best, power_db, softness_db),
        )
    if found.blocked_prob is not None and validation.blocked_within is not None:
        within = torch.tensor(validation.blocked_within)
        fields["blockage"] = _best_share(
            found.details["plain.blocked_logit"],
            np.nan_to_num(logit(found.blocked_prob.clip(SUREST, 1 - SUREST))),
            lambda logits: losses.blockage_loss(logits.double(), within),
        )
    site = trusting.kalman.site
    unmoved = Trust.model_validate(
        fields | {"position": (0.0,) * len(ANCHORS), "radius_factors": site.radius_factors}
    )
    if found.position_m is None or not site.has_position_labels(labels):
        return unmoved
    replays = [
        found if each == set(sensors) else replay(trusting, recording, each)
        for each in conditions(recording, sensors)
    ]
    return _for_position(replays, validation, unmoved) if replays else unmoved


def _for_position(replays: list[Estimates], validation: Labelled, unmoved: Trust) -> Trust:
    """By anchor, since a network may know the road well and yet add nothing to a LiDAR track."""
    assert validation.labels.position_m is not None
    label_m = np.tile(validation.labels.position_m[:, :2], (len(replays), 1))
    anchor = np.concatenate([each.details["anchor"] for each in replays])
    plain_m, plain_radius_m = (
        np.concatenate([each.details[f"plain.{name}"] for each in replays])
        for name in ("position_m", "radius95_m")
    )
    own_m, own_radius_m = (
        np.concatenate([getattr(each, name) for each in replays])
        for name in ("position_m", "radius95_m")
    )
    missed_m, change_m = plain_m[:, :2] - label_m, (own_m - plain_m)[:, :2]
    shares, track = np.zeros(len(ANCHORS)), np.tile(validation.recording.track_of_row, len(replays))
    for number in range(len(ANCHORS)):
        rows = (anchor == number) & np.isfinite(missed_m + change_m).all(axis=1)
        if rows.any():
            errors_m = np.array([np.hypot(*(missed_m + x * change_m)[rows].T) for x in SHARES])
            shares[number] = SHARES[_cautious_gain(errors_m[0] - errors_m, track[rows]).argmax()]
    error_m = np.hypot(*(missed_m + shares[anchor, None] * change_m).T)
    radius_m = plain_radius_m[:, 0] + shares[anchor] * (own_radius_m - plain_radius_m[:, 0])
    own = radius_factors(error_m / radius_m, anchor, track)
    factors = tuple(np.where(shares > 0, own, unmoved.radius_factors).tolist())
    return unmoved.model_copy(
        update={"position": tuple(shares.tolist()), "radius_factors": factors}
    )


def _cautious_gain(gains: np.ndarray, track: np.ndarray) -> np.ndarray:
    """The sum of (share, row) gains less two standard errors by track: a few can be lucky."""
    by_track = np.array([np.bincount(track, each)[np.unique(track)] for each in gains])
    count = by_track.shape[1]
    if count < 2:
        return np.zeros(len(gains))
    return by_track.sum(axis=1) - 2 * np.sqrt(count) * by_track.std(axis=1, ddof=1)


def _best_share(
    plain: np.ndarray, own: np.ndarray, loss: Callable[[torch.Tensor], torch.Tensor]
) -> float:
    return float(min(SHARES, key=lambda x: float(loss(torch.tensor(plain + x * (own - plain))))))
