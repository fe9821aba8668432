"""One track for at most one link, and each link's answer from its hypotheses."""

import math

import numpy as np
from jaxtyping import Bool, Float, Int

from beamsight.geometry.radius import radius95_m
from beamsight.support.compiled import compiled
from beamsight.tracking.link_tracks import index_of

NUM_MODES = 3
BELIEF = np.dtype(
    [
        ("mean", float, 4),
        ("covariance_m2", float, (2, 2)),
        ("radius95_m", float),
        ("tracked", float),
        ("track", np.int64),
        ("size_m", float, 3),
        ("unseen_s", float),
        ("mode_offset_m", float, (NUM_MODES, 2)),
        ("mode_probability", float, NUM_MODES),
    ]
)
"""Position and velocity, NaN if there is no hypothesis; the position's covariance; the probability
of having a track; the track that is likelier than not (or 0) with its size and time unseen; and
the likeliest hypotheses, from the answer."""
ROUNDS = 20
COVERAGE = 0.95
SHARPNESS = 2.0
"""The answer is the mean under probabilities raised to this power: near the likeliest hypothesis,
and between two only where they are about as likely."""


@compiled
def association_probabilities(
    log_weight: Float[np.ndarray, "link hypothesis"], column: Int[np.ndarray, "link hypothesis"]
) -> Float[np.ndarray, "link hypothesis"]:
    """Each hypothesis's probability, given that no two links have the same `column` (-1: none).

    Loopy belief propagation (Williams and Lau 2014). With w a link's weights, and w0 the sum of
    those without a track:

        link to track:  m_ij = w_ij / (w_i0 + sum over k != j of w_ik n_ki)
        track to link:  n_ji = 1 / (1 + sum over l != i of m_lj)

    A link with w0 = 0 has no measurement and only guesses among the tracks, so it claims none.
    """
    links, slots = log_weight.shape
    weight, posterior = np.exp(log_weight), np.exp(log_weight)
    claim, claims = np.zeros((links, slots)), np.zeros(max(column.max() + 1, 1))
    is_measured = _is_measured(log_weight, column)
    for _ in range(ROUNDS):
        for link in range(links):
            for slot in range(slots):
                if column[link, slot] >= 0:
                    others = max(claims[column[link, slot]] - claim[link, slot], 0.0)
                    posterior[link, slot] = weight[link, slot] / (1 + others)
            total = posterior[link].sum()
            for slot in range(slots):
                if column[link, slot] >= 0 and is_measured[link]:
                    # The small term keeps it finite where w0 is lost in rounding.
                    fresh = weight[link, slot] / (total - posterior[link, slot] + 1e-9)
                    claims[column[link, slot]] += fresh - claim[link, slot]
                    claim[link, slot] = fresh
    for link in range(links):
        total = posterior[link].sum()
        for slot in range(slots):
            posterior[link, slot] = posterior[link, slot] / total if total > 0 else 0.0
    return posterior


@compiled
def _is_measured(
    log_weight: Float[np.ndarray, "link hypothesis"], column: Int[np.ndarray, "link hypothesis"]
) -> Bool[np.ndarray, " link"]:
    """Whether each link has a hypothesis without a track."""
    found = np.zeros(len(column), np.bool_)
    for link in range(len(column)):
        for slot in range(column.shape[1]):
            found[link] |= column[link, slot] < 0 and log_weight[link, slot] > -np.inf
    return found


@compiled
def _owners(
    probability: Float[np.ndarray, "link hypothesis"],
    column: Int[np.ndarray, "link hypothesis"],
    is_measured: Bool[np.ndarray, " link"],
) -> Int[np.ndarray, " track"]:
    """The one link that is likelier than not to be each track, or -1.

    Guesses, and messages that have not settled, can give a track to several. It then goes to a
    measured link before a guessing one, next to the likeliest, and in a tie to none.
    """
    owner, best = np.full(column.max() + 1, -1), np.zeros(column.max() + 1)
    for link in range(len(column)):
        for slot in range(column.shape[1]):
            track, rank = column[link, slot], probability[link, slot] + is_measured[link]
            if track >= 0 and probability[link, slot] > 0.5 and rank >= best[track]:
                owner[track], best[track] = link if rank > best[track] else -1, rank
    return owner


@compiled
def beliefs(
    banks: np.ndarray, tracks: np.ndarray, track_spans: Int[np.ndarray, "link 2"]
) -> tuple[np.ndarray, Float[np.ndarray, "link hypothesis"]]:
    """A record of `BELIEF` for each link, and the probability of each hypothesis."""
    log_weight, column = np.empty(banks.shape), np.full(banks.shape, -1)
    for link in range(len(banks)):
        first, last = track_spans[link, 0], track_spans[link, 1]
        for slot in range(banks.shape[1]):
            log_weight[link, slot] = banks[link, slot]["log_weight"]
            if log_weight[link, slot] > -np.inf and banks[link, slot]["track"] > 0:
                column[link, slot] = first + index_of(
                    tracks[first:last], banks[link, slot]["track"]
                )
    probability = association_probabilities(log_weight, column)
    owner = _owners(probability, column, _is_measured(log_weight, column))
    found = np.zeros(len(banks), BELIEF)
    for link in range(len(banks)):
        belief = found[link]
        _summarise(belief, banks[link], probability[link])
        for slot in range(banks.shape[1]):
            if column[link, slot] >= 0:
                belief["tracked"] += probability[link, slot]
                if probability[link, slot] > 0.5 and owner[column[link, slot]] == link:
                    track = tracks[column[link, slot]]
                    belief["track"], belief["unseen_s"] = track["number"], track["unseen_s"]
                    for axis in range(3):
                        belief["size_m"][axis] = track["size_m"][axis]
    return found, probability


@compiled
def _summarise(belief: np.ndarray, bank: np.ndarray, probability: np.ndarray) -> None:
    mean, total = belief["mean"], 0.0
    for slot in range(len(bank)):
        if probability[slot] > 0:
            total += probability[slot] ** SHARPNESS
            for i in range(4):
                mean[i] += probability[slot] ** SHARPNESS * bank[slot]["mean"][i]
    for i in range(4):
        mean[i] /= total
    reach_m, left = np.full(len(bank), np.inf), probability.copy()
    for slot in range(len(bank)):
        if probability[slot] > 0:
            own, covariance = bank[slot]["mean"], bank[slot]["covariance"]
            apart_m = math.hypot(own[0] - mean[0], own[1] - mean[1])
            own_m = radius95_m(covariance[0, 0], covariance[0, 1], covariance[1, 1])
            reach_m[slot] = math.hypot(apart_m, own_m)
            for i in range(2):
                for j in range(2):
                    spread_m2 = covariance[i, j] + (own[i] - mean[i]) * (own[j] - mean[j])
                    belief["covariance_m2"][i, j] += probability[slot] * spread_m2
    # The least reach that takes in enough hypotheses; never less than the likeliest one's.
    belief["radius95_m"] = np.inf if total > 0 else np.nan
    for reach in reach_m:
        held = 0.0
        for slot in range(len(bank)):
            held += probability[slot] * (reach_m[slot] <= reach)
        if held >= COVERAGE:
            belief["radius95_m"] = min(belief["radius95_m"], reach)
    for mode in range(NUM_MODES):
        slot = int(left.argmax())
        belief["mode_probability"][mode] = left[slot]
        for i in range(2 if left[slot] > 0 else 0):
            belief["mode_offset_m"][mode, i] = bank[slot]["mean"][i] - mean[i]
        left[slot] = 0.0
