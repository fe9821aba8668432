"""The hypotheses of a link that say which track of the scene its vehicle is."""

import math
from collections.abc import Sequence

import numpy as np

from beamsight.support.compiled import compiled
from beamsight.tracking.link_model import (
    COASTING,
    HYPOTHESIS,
    POSITION,
    STATE_SIZE,
    TRACK_ERROR,
    UNKNOWN_SPEED_MPS,
    VELOCITY,
    LinkModel,
    Measurement,
    correct,
    innovation_terms,
    start,
)
from beamsight.tracking.road import component_terms, likeliest_component
from beamsight.tracking.tracks import Tracks

TRACK = np.dtype(
    [
        ("number", np.int64),
        ("mean", float, 4),
        ("covariance", float, (4, 4)),
        ("size_m", float, 3),
        ("heading_rad", float),
        ("existence", float),
        ("unseen_s", float),
    ]
)
"""The fields of `Tracks`, as compiled code reads them."""

TRACKED_ODDS = 3.0
"""That a connected vehicle has a track."""
OTHER_TRACKS_PER_M2 = 0.01
"""On and near a road."""
ANTENNA_OFFSET_M = 0.1
"""The deviation of the antenna from the middle of the footprint."""
TRACK_MEMORY_S = 1.0
"""The correlation time of a track's error."""
LOST_AFTER_S = 0.5
"""A track that has been unseen for longer knows no more than the link itself."""
MOST_LEAD_NATS, FADING_NATS_PER_S = 7.0, 5.0
TRACK_JITTER_M = 0.1
VELOCITY_REPEATS = 4.0
"""A track's velocity is a new measurement only about every so many frames."""
ROAD_GATE, CANDIDATE_GATE, JUMP_GATE = 20.0, 40.0, 40.0
"""Squared Mahalanobis distances: for a track to be on the road, to be taken up, and to have
become another vehicle's."""
SHORTEST_VEHICLE_M, SHORT_RATIO = 1.5, 0.03
"""A shorter road user is seldom the one with the link."""
OFF_ROAD_DENSITY = 1e-9
"""Per square metre and square metre a second."""


def as_records(scenes: Sequence[Tracks]) -> np.ndarray:
    """Those of one scene after another's."""
    records = np.empty(sum(map(len, scenes)), TRACK)
    for name in TRACK.names or ():
        records[name] = np.concatenate([getattr(tracks, name) for tracks in scenes])
    return records


@compiled
def index_of(tracks: np.ndarray, number: int) -> int:
    for index in range(len(tracks)):
        if tracks[index]["number"] == number:
            return index
    return -1


@compiled
def follow_tracks(bank: np.ndarray, tracks: np.ndarray, step_s: float) -> None:
    """Update each hypothesis with its track, and let it coast if that is lost or has jumped."""
    for hypothesis in bank:
        if hypothesis["log_weight"] > -np.inf and hypothesis["track"] > 0:
            index = index_of(tracks, hypothesis["track"])
            kept = math.exp(-step_s / TRACK_MEMORY_S)
            is_lost = index < 0 or tracks[index]["unseen_s"] > LOST_AFTER_S
            if is_lost or not _take_track(hypothesis, tracks[index], kept, JUMP_GATE):
                hypothesis["track"] = COASTING


@compiled
def _take_track(hypothesis: np.ndarray, track: np.ndarray, kept: float, gate: float) -> bool:
    """z = p - track error, which is a Gauss-Markov process with the track's covariance.

    Where the track has become surer, that much of its earlier error is gone.
    """
    mean, covariance, own = hypothesis["mean"], hypothesis["covariance"], track["covariance"]
    variance_m2 = own[0, 0] + own[1, 1] + 2 * ANTENNA_OFFSET_M**2
    before = hypothesis["track_variance_m2"] / variance_m2
    kept /= max(before, 1.0)
    hypothesis["track_variance_m2"] = variance_m2
    for i in range(TRACK_ERROR, TRACK_ERROR + 2):
        mean[i] *= kept
        for j in range(STATE_SIZE):
            covariance[i, j] *= kept
            covariance[j, i] *= kept
    place, motion = np.zeros((2, STATE_SIZE)), np.zeros((2, STATE_SIZE))
    for i in range(2):
        place[i, POSITION + i], place[i, TRACK_ERROR + i], motion[i, VELOCITY + i] = 1.0, -1.0, 1.0
        for j in range(2):
            fresh_m2 = (1 - kept**2 * before) * (own[i, j] + (i == j) * ANTENNA_OFFSET_M**2)
            covariance[TRACK_ERROR + i, TRACK_ERROR + j] += fresh_m2
    at = track["mean"]
    position = Measurement(place, (at[0], at[1]), (TRACK_JITTER_M**2, TRACK_JITTER_M**2))
    if innovation_terms(hypothesis, position)[0] > gate:
        return False
    correct(hypothesis, position)
    variances = (VELOCITY_REPEATS * own[2, 2], VELOCITY_REPEATS * own[3, 3])
    correct(hypothesis, Measurement(motion, (at[2], at[3]), variances))
    return True


@compiled
def _log_prior(track: np.ndarray) -> float:
    is_short = track["size_m"][0] < SHORTEST_VEHICLE_M
    return math.log(track["existence"] * (SHORT_RATIO if is_short else 1.0))


@compiled
def take_up_tracks(bank: np.ndarray, first_slot: int, tracks: np.ndarray, step_s: float) -> None:
    """Branch each hypothesis without a track on to the tracks in its gate.

    A branch weighs as its parent, times the track's likelihood as this vehicle over that as
    another (Reid 1979). Each track keeps its heaviest hypothesis, in the slots from `first_slot`.
    An old one could explain a wrong track away, bit by bit, as a drifting bias. So it fades while
    it outweighs a fresh branch of the radio-only hypotheses by too much.
    """
    child = np.empty(1, HYPOTHESIS)
    for track in tracks:
        if track["unseen_s"] > LOST_AFTER_S:
            continue
        own, at = track["covariance"], track["mean"]
        spread = UNKNOWN_SPEED_MPS**2 + (own[2, 2] + own[3, 3]) / 2
        log_other = -(at[2] ** 2 + at[3] ** 2) / (2 * spread) - math.log(2 * math.pi * spread)
        log_odds = _log_prior(track) - log_other + math.log(TRACKED_ODDS / OTHER_TRACKS_PER_M2)
        parent, log_weight, log_fresh = -1, -np.inf, -np.inf
        for index in range(len(bank)):
            hypothesis = bank[index]
            if hypothesis["log_weight"] > -np.inf and hypothesis["track"] <= 0:
                log_branch = hypothesis["log_weight"] + log_odds + _log_fit(hypothesis, track)
                if log_branch > log_weight:
                    parent, log_weight = index, log_branch
                if index < first_slot:
                    log_fresh = max(log_fresh, log_branch)
        slot = _slot_for(bank, first_slot, track["number"])
        if bank[slot]["track"] == track["number"] and bank[slot]["log_weight"] > -np.inf:
            excess = bank[slot]["log_weight"] - log_fresh - MOST_LEAD_NATS
            bank[slot]["log_weight"] -= min(max(excess, 0.0), FADING_NATS_PER_S * step_s)
        if log_weight > bank[slot]["log_weight"]:
            child[0] = bank[parent]
            child[0]["track"], child[0]["log_weight"] = track["number"], log_weight
            _take_track(child[0], track, 0.0, np.inf)
            bank[slot] = child[0]


@compiled
def _log_fit(hypothesis: np.ndarray, track: np.ndarray) -> float:
    """The density of a track's position and velocity, under a hypothesis."""
    total = 0.0
    for axis in (POSITION, VELOCITY):
        squared, log_density = component_terms(
            track, hypothesis["mean"], hypothesis["covariance"], axis
        )
        if squared > CANDIDATE_GATE:
            return -np.inf
        total += log_density
    return total


@compiled
def guess_among_tracks(
    bank: np.ndarray, tracks: np.ndarray, road: np.ndarray, model: LinkModel
) -> None:
    """With no measurement of its own, a vehicle is any track that drives as connected ones do."""
    for track in tracks:
        log_road = likeliest_component(road, track["mean"], track["covariance"], ROAD_GATE)[1]
        log_weight = _log_prior(track) + max(log_road, math.log(OFF_ROAD_DENSITY))
        log_weight -= track["unseen_s"] / TRACK_MEMORY_S
        slot = _slot_for(bank, 0, track["number"])
        if log_weight > bank[slot]["log_weight"]:
            start(bank[slot], track["mean"], track["covariance"], model)
            bank[slot]["track"], bank[slot]["log_weight"] = track["number"], log_weight


@compiled
def _slot_for(bank: np.ndarray, first_slot: int, number: int) -> int:
    """That of the track's own hypothesis, or else of the lightest."""
    lightest = first_slot
    for slot in range(first_slot, len(bank)):
        if bank[slot]["track"] == number and bank[slot]["log_weight"] > -np.inf:
            return slot
        if bank[slot]["log_weight"] < bank[lightest]["log_weight"]:
            lightest = slot
    return lightest
