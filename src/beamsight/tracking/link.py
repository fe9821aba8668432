"""The link filter: a bank of Kalman filters for each vehicle, one for each hypothesis.

This is a Gaussian-sum filter (Alspach and Sorenson 1972). The first slots never take a track:
they hold the modes that the link's own sensors leave open, such as two lanes or two wraps of a
range, and so can overrule a wrong track later. The others each follow one track of the scene.
"""

import math

import numpy as np
from jaxtyping import Bool, Float, Int

from beamsight.support.compiled import compiled
from beamsight.tracking.link_births import newborn, reduced
from beamsight.tracking.link_measurements import FIX, jump_nats, keep_to_road, take_fix, take_rays
from beamsight.tracking.link_model import COASTING, HYPOTHESIS, LinkModel, move
from beamsight.tracking.link_tracks import follow_tracks, guess_among_tracks, take_up_tracks

NUM_RADIO_ONLY, NUM_HYPOTHESES = 4, 9
EVIDENCE_SHARE = 0.8
"""Of a log likelihood that counts. Errors of successive frames go together, more than modelled."""
MOST_FIX_NATS, MOST_RAY_NATS = 0.4, 3.0
"""What one frame can cost a hypothesis. Outliers come in runs, which must not add up too fast."""
FADED_NATS = 0.1
"""The same for a path that is too weak for a clear one, and so may well be a reflection."""
MOST_SUPPORT_NATS = 8.0
"""A hypothesis that is born later starts below the others by their support, at most by this."""
RADIO_ONLY_FLOOR_NATS, PRUNED_NATS = 14.0, 25.0
"""Below the heaviest: the least that the best radio-only hypothesis weighs, and any other."""
COASTING_NATS_PER_S = 3.0
_NO_FIX = np.array([((np.nan, np.nan), 0.0, 0.0)], FIX)


def empty_banks(num_links: int) -> np.ndarray:
    """(link, `NUM_HYPOTHESES`) records of `HYPOTHESIS`."""
    banks = np.zeros((num_links, NUM_HYPOTHESES), HYPOTHESIS)
    banks["log_weight"] = -np.inf
    return banks


@compiled
def advance(
    banks: np.ndarray,
    beam_rays: np.ndarray,
    step_s: Float[np.ndarray, " link"],
    fixes: np.ndarray,
    is_placed: Bool[np.ndarray, " link"],
    tracks: np.ndarray,
    track_spans: Int[np.ndarray, "link 2"],
    road: np.ndarray,
    model: LinkModel,
) -> Bool[np.ndarray, " link"]:
    """Take in the last frame's beam, move on, and take in this frame's tracks and fix.

    `track_spans` is the slice of `tracks` that is each link's scene. Returns which fixes were
    accepted.
    """
    accepted = np.zeros(len(banks), np.bool_)
    for link in range(len(banks)):
        bank, scene = banks[link], tracks[track_spans[link, 0] : track_spans[link, 1]]
        _forget_guesses(bank)
        if beam_rays[link, 0]["prior"] > 0:
            # A beam says too little to overrule the sensors that place a vehicle.
            _measure(bank, _NO_FIX[0], beam_rays[link], not is_placed[link], road, model)
        move(bank, step_s[link], model)
        follow_tracks(bank, scene, step_s[link])
        for hypothesis in bank:
            if hypothesis["log_weight"] > -np.inf:
                keep_to_road(hypothesis, road, step_s[link])
                if hypothesis["track"] == COASTING:
                    hypothesis["log_weight"] -= COASTING_NATS_PER_S * step_s[link]
        if not math.isnan(fixes[link]["position_m"][0]):
            accepted[link] = _measure(bank, fixes[link], beam_rays[link, :0], True, road, model)
        if _is_born(bank):
            take_up_tracks(bank, NUM_RADIO_ONLY, scene, step_s[link])
        else:
            guess_among_tracks(bank[NUM_RADIO_ONLY:], scene, road, model)
        _normalise(bank)
    return accepted


@compiled
def take_csi(
    banks: np.ndarray,
    rays: np.ndarray,
    fixes: np.ndarray,
    tracks: np.ndarray,
    track_spans: Int[np.ndarray, "link 2"],
    road: np.ndarray,
    model: LinkModel,
) -> Bool[np.ndarray, " link"]:
    """Take in the (link, path) rays of this frame's CSI. Returns for which links one was taken."""
    accepted = np.zeros(len(banks), np.bool_)
    for link in range(len(banks)):
        if rays[link, 0]["prior"] > 0:
            bank, scene = banks[link], tracks[track_spans[link, 0] : track_spans[link, 1]]
            _forget_guesses(bank)
            accepted[link] = _measure(bank, fixes[link], rays[link], True, road, model)
            take_up_tracks(bank, NUM_RADIO_ONLY, scene, 0.0)
            _normalise(bank)
    return accepted


@compiled
def _is_born(bank: np.ndarray) -> bool:
    return bool(bank[0]["log_weight"] > -np.inf)


@compiled
def _forget_guesses(bank: np.ndarray) -> None:
    if not _is_born(bank):
        for hypothesis in bank:
            hypothesis["log_weight"] = -np.inf


@compiled
def _measure(
    bank: np.ndarray,
    fix: np.ndarray,
    rays: np.ndarray,
    may_restart: bool,
    road: np.ndarray,
    model: LinkModel,
) -> bool:
    """Weigh and update every hypothesis with the rays, or with the fix if there are none.

    If no radio-only hypothesis accepts it as clear, new ones start from both; from a faded ray
    only while there is nothing better. Returns whether the heaviest hypothesis accepted it.
    """
    if not _is_born(bank):
        _set_radio_only(bank, newborn(fix, rays, road, True, model, NUM_RADIO_ONLY))
        return _is_born(bank)
    has_fix, log_ratio, heaviest = not len(rays), np.zeros(len(bank)), 0
    for slot in range(len(bank)):
        hypothesis = bank[slot]
        if hypothesis["log_weight"] > -np.inf:
            if has_fix:
                log_ratio[slot] = take_fix(hypothesis, fix, model, False)
            else:
                log_ratio[slot] = take_rays(hypothesis, rays, model, False)
            if hypothesis["log_weight"] > bank[heaviest]["log_weight"]:
                heaviest = slot
    explained_nats = _weigh(bank, log_ratio, fix, rays, model)

    candidates = np.empty(2 * NUM_RADIO_ONLY, HYPOTHESIS)
    for slot in range(NUM_RADIO_ONLY):
        candidates[slot] = bank[slot]
        candidates[NUM_RADIO_ONLY + slot]["log_weight"] = -np.inf
    if may_restart and explained_nats <= FADED_NATS:
        born = newborn(fix, rays, road, False, model, NUM_RADIO_ONLY)
        support = min(bank[0]["support"], MOST_SUPPORT_NATS)
        for slot in range(len(born)):
            is_clear = _worth_nats(born[slot], rays, model) > 2 * FADED_NATS
            if is_clear or (support < MOST_RAY_NATS and not explained_nats):
                log_weight = bank[0]["log_weight"] - support
                log_weight += born[slot]["log_weight"] - max(born[0]["log_weight"], 0.0)
                if is_clear and not slot:  # It has to find a slot, or it could never prove itself.
                    log_weight = max(
                        log_weight, bank[NUM_RADIO_ONLY - 1]["log_weight"] + FADED_NATS
                    )
                candidates[NUM_RADIO_ONLY + slot] = born[slot]
                candidates[NUM_RADIO_ONLY + slot]["log_weight"] = log_weight
    _set_radio_only(bank, reduced(candidates, NUM_RADIO_ONLY))
    return bool(log_ratio[heaviest] > 0)


@compiled
def _worth_nats(hypothesis: np.ndarray, rays: np.ndarray, model: LinkModel) -> float:
    """The most that a measurement can count for a hypothesis which accepted it."""
    if not len(rays):  # Where nothing can check GNSS, nothing should long overrule it.
        return MOST_FIX_NATS if model.gnss_bias_m else MOST_SUPPORT_NATS / 2
    if rays[0]["is_beam"] or model.level_db == np.inf:
        return float(MOST_RAY_NATS * rays[0]["prior"] / 2)
    return FADED_NATS if hypothesis["is_faded"] else MOST_RAY_NATS


@compiled
def _weigh(
    bank: np.ndarray, log_ratio: np.ndarray, fix: np.ndarray, rays: np.ndarray, model: LinkModel
) -> float:
    """Each hypothesis loses its shortfall against the one that explains the measurement best.

    Returns the most that it was worth to a radio-only hypothesis.
    """
    most_nats, best, explained_nats = 0.0, 0.0, 0.0
    for slot in range(len(bank)):
        if log_ratio[slot] > 0:
            worth_nats = _worth_nats(bank[slot], rays, model)
            bank[slot]["support"] += worth_nats
            explained_nats = max(explained_nats, worth_nats * (slot < NUM_RADIO_ONLY))
            if worth_nats > most_nats or (worth_nats == most_nats and log_ratio[slot] > best):
                most_nats, best = worth_nats, log_ratio[slot]
    for slot in range(len(bank)):
        shortfall = max(best - max(log_ratio[slot], 0.0), 0.0)
        bank[slot]["log_weight"] -= min(EVIDENCE_SHARE * shortfall, most_nats)
        if not len(rays) and log_ratio[slot] < 0:
            bank[slot]["log_weight"] -= jump_nats(bank[slot], fix, model)
    return explained_nats


@compiled
def _set_radio_only(bank: np.ndarray, modes: np.ndarray) -> None:
    for slot in range(NUM_RADIO_ONLY):
        if slot < len(modes):
            bank[slot] = modes[slot]
        else:
            bank[slot]["log_weight"] = -np.inf


@compiled
def _normalise(bank: np.ndarray) -> None:
    top = -np.inf
    for hypothesis in bank:
        top = max(top, hypothesis["log_weight"])
    lift = max(top - RADIO_ONLY_FLOOR_NATS - bank[0]["log_weight"], 0.0) if _is_born(bank) else 0.0
    for slot in range(len(bank)):
        log_weight = bank[slot]["log_weight"] - top + (lift if slot < NUM_RADIO_ONLY else 0.0)
        bank[slot]["log_weight"] = log_weight if log_weight > -PRUNED_NATS else -np.inf
