"""One loss a head. Frames without a label (NaN) count for nothing."""

import torch
from jaxtyping import Bool, Float
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from beamsight.methods.fusion.heads import RADIUS_PER_MEAN_ERROR

NEIGHBOUR_NATS = 3.0
"""Where only the best beam is known, each step away from it has this much less log weight."""
FINE_M, COSTLY_M = 0.3, 4.0
MOST_COST = 4.0
RADIUS_WEIGHT, VOTE_DISTANCE_PER_M = 0.2, 0.3
_UNMEASURED_DB = 1e3


def beam_loss(
    scores: Float[Tensor, "*row beam"],
    best_beam: Float[Tensor, "*row"],
    power_db: Float[Tensor, "*row beam"] | None,
    softness_db: float,
) -> Tensor:
    """Cross-entropy against the whole sweep: a beam that is nearly the best is nearly right."""
    index = torch.arange(scores.shape[-1], device=scores.device)
    target = (-(index - best_beam[..., None]).abs() * NEIGHBOUR_NATS).softmax(-1)
    if power_db is not None:
        loss_db = power_db.nan_to_num(-_UNMEASURED_DB).amax(-1, keepdim=True) - power_db
        swept = loss_db.isfinite().any(-1, keepdim=True)
        soft = (-loss_db.nan_to_num(_UNMEASURED_DB) / softness_db).clamp(min=-30).softmax(-1)
        target = torch.where(swept, soft, target)
    return _mean(-(target * scores.log_softmax(-1)).sum(-1), best_beam >= 0)


def direction_loss(direction: Float[Tensor, "*row 1"], label: Float[Tensor, "*row"]) -> Tensor:
    """Cauchy's, with a scale of half a beam."""
    return _mean((2 * (direction[..., 0] - label.nan_to_num())).square().log1p(), label.isfinite())


def position_loss(
    position_m: Float[Tensor, "*row 3"],
    radius_m: Float[Tensor, "*row 1"],
    label_m: Float[Tensor, "*row 3"],
) -> Tensor:
    """The distance, and the likelihood of its horizontal part under the radius.

    The logarithm keeps the small errors of good frames in view. The second term grows with each
    metre, since rare large misses make up the RMSE.
    """
    squares = ((position_m - label_m.nan_to_num()) * label_m.isfinite()).square()
    error_m, flat_m = (squares.sum(-1) + 1e-6).sqrt(), squares[..., :2].sum(-1).sqrt().detach()
    costly = error_m / COSTLY_M
    cost = (error_m / FINE_M).log1p() + costly * (1 + costly.detach()).clamp(max=MOST_COST)
    expected_m = radius_m[..., 0].clamp(min=1e-3) / RADIUS_PER_MEAN_ERROR
    likelihood = (flat_m / expected_m).clamp(max=100) + expected_m.log()
    return _mean(cost + RADIUS_WEIGHT * likelihood, label_m[..., 0].isfinite())


def vote_loss(
    votes: Float[Tensor, "*row vote 4"],
    label_m: Float[Tensor, "*row 3"],
    has_csi: Bool[Tensor, "*row"],
) -> Tensor:
    """How unlikely the label is under `Votes` side by side, and how far from it the weight lies."""
    place_m, log_weight, log_scale_m = votes[..., :2], votes[..., 2], votes[..., 3]
    squared = (place_m - label_m[..., None, :2].nan_to_num()).square().sum(-1)
    tail = (squared * (-2 * log_scale_m).exp() / 2).log1p()
    likelihood = (log_weight - 2 * log_scale_m - 2 * tail).logsumexp(-1)
    distance_m = (log_weight.exp() * (squared + 1e-4).sqrt()).sum(-1)
    return _mean(
        VOTE_DISTANCE_PER_M * distance_m - likelihood, label_m[..., 0].isfinite() & has_csi
    )


def blockage_loss(
    logit: Float[Tensor, "*row horizon"], label: Float[Tensor, "*row horizon"]
) -> Tensor:
    entropy = binary_cross_entropy_with_logits(logit, label.nan_to_num(), reduction="none")
    return _mean(entropy, label.isfinite())


def _mean(values: Tensor, counted: Tensor) -> Tensor:
    return (values * counted).sum() / counted.sum().clamp(min=1)
