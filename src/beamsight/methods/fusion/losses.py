"""One loss a head. Frames without a label (NaN) count for nothing."""

import torch
from torch import Tensor

from beamsight.methods.estimator import FRAMES_AHEAD
from beamsight.methods.fusion.scene import polar, seen_along
from beamsight.methods.fusion.sweep import LOBE_BEAMS


def beam_loss(
    scores: Tensor, best_beam: Tensor, power_db: Tensor | None, softness_db: float
) -> Tensor:
    """Cross-entropy against the whole sweep: a beam that is nearly the best is nearly right."""
    index = torch.arange(scores.shape[-1], device=scores.device)
    target = (-(index - best_beam[..., None]).abs() * 3.0).softmax(-1)
    if power_db is not None:
        loss_db = power_db.nan_to_num(-1e3).amax(-1, keepdim=True) - power_db
        swept = loss_db.isfinite().any(-1, keepdim=True)
        soft = (-loss_db.nan_to_num(1e3) / softness_db).clamp(min=-30).softmax(-1)
        target = torch.where(swept, soft, target)
    return _mean(-(target * scores.log_softmax(-1)).sum(-1), best_beam >= 0)


def position_errors_m(position_m: Tensor, label_m: Tensor) -> tuple[Tensor, Tensor]:
    """The error in all known coordinates and the horizontal one; zero where there is no label."""
    label_m = label_m[..., : position_m.shape[-1]]
    squares = ((position_m - label_m.nan_to_num()) * label_m.isfinite()).square()
    return (squares.sum(-1) + 1e-6).sqrt(), squares[..., :2].sum(-1).sqrt().detach()


def position_loss(
    position_m: Tensor, expected_m: Tensor, label_m: Tensor, scale_m: float, costly_m: float
) -> Tensor:
    """The distance, and the likelihood of its horizontal part under the expected error.

    Each metre of a miss of `costly_m` counts double, since rare large ones make up the RMSE.
    """
    error_m, horizontal_m = position_errors_m(position_m, label_m)
    likelihood = horizontal_m / expected_m + expected_m.log()
    cost_m = error_m * (1 + (error_m.detach() / costly_m).clamp(max=3))
    return _mean(cost_m / scale_m + 0.1 * likelihood, label_m[..., 0].isfinite())


def vote_loss(votes: Tensor, label_m: Tensor, has_csi: Tensor) -> Tensor:
    """How unlikely the label is under `Votes` side by side, and how far from it the weight lies."""
    place_m, log_weight, log_scale_m = votes[..., :2], votes[..., 2], votes[..., 3]
    squared = (place_m - label_m[..., None, :2].nan_to_num()).square().sum(-1)
    tail = (squared * (-2 * log_scale_m).exp() / 2).log1p()
    likelihood = (log_weight - 2 * log_scale_m - 2 * tail).logsumexp(-1)
    distance_m = (log_weight.exp() * (squared + 1e-4).sqrt()).sum(-1)
    return _mean(0.3 * distance_m - likelihood, label_m[..., 0].isfinite() & has_csi)


def candidate_loss(votes: Tensor, label_m: Tensor) -> Tensor:
    """How unlikely the label is under `Picked.votes`, whose errors are along and across the ray."""
    place_m, log_weight, log_deviation_m = votes.split([2, 1, 2], -1)
    target_m = label_m[..., None, :2].nan_to_num()
    miss = seen_along(polar(target_m)[1], place_m - target_m) * (-log_deviation_m).exp()
    tail = (miss.square().sum(-1) / 4).log1p()
    likelihood = (log_weight[..., 0] - log_deviation_m.sum(-1) - 3 * tail).logsumexp(-1)
    # Every object that lies near the vehicle learns its correction, whichever of them wins.
    distance_m = ((place_m - target_m).square().sum(-1) + 1e-4).sqrt()
    nearness = (1 + distance_m.square() / 4).reciprocal().mean(-1)
    return _mean(-likelihood - 2 * nearness, label_m[..., 0].isfinite())


def blockage_loss(log_clear: Tensor, label: Tensor) -> Tensor:
    log_blocked = (1e-6 - log_clear.expm1()).log()
    return _mean(-torch.where(label == 1, log_blocked, log_clear), label.isfinite())


def _mean(values: Tensor, counted: Tensor) -> Tensor:
    return (values * counted).sum() / counted.sum().clamp(min=1)


def lobe_middle(best_beam: Tensor, power_db: Tensor | None) -> Tensor:
    """As a fractional beam, which is steadier than the lobe's top. NaN where there is no label."""
    middle = best_beam
    if power_db is not None:
        index = torch.arange(power_db.shape[-1], device=best_beam.device)
        off_lobe = ((index - best_beam[..., None]) / LOBE_BEAMS).square() / 2
        weight = (power_db.nan_to_num(-1e3) - off_lobe).softmax(-1)
        middle = torch.where(power_db.isfinite().any(-1), (weight * index).sum(-1), best_beam)
    return middle.masked_fill(best_beam < 0, torch.nan)


def aim_loss(aim: Tensor, middle: Tensor) -> Tensor:
    return _mean(((aim - middle.nan_to_num()).square() + 0.25).log(), middle.isfinite())


def route_loss(moves_m: Tensor, ahead_m: Tensor, label_m: Tensor, steps: Tensor) -> Tensor:
    """Of the places ahead, and of the speed against the step to the next frame."""
    later_m = ahead_of(label_m[..., :2])
    moved_m = (later_m[..., 0, :] - label_m[..., :2]) / ahead_of(steps)[..., 0, :].clamp(min=0.2)
    return _mean_distance_m(ahead_m, later_m) + _mean_distance_m(moves_m, moved_m)


def _mean_distance_m(answer_m: Tensor, label_m: Tensor) -> Tensor:
    return _mean(position_errors_m(answer_m, label_m)[0], label_m[..., 0].isfinite())


def ahead_of(label: Tensor) -> Tensor:
    """(link, time, frames ahead, size) from (link, time, size); NaN past the window's end."""
    padded = torch.nn.functional.pad(label, (0, 0, 0, FRAMES_AHEAD), value=torch.nan)
    return padded[:, 1:].unfold(1, FRAMES_AHEAD, 1).transpose(-1, -2)
