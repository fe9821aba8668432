"""Which link is which track: against exact enumeration, and Stone Soup's JPDA."""

from datetime import datetime
from itertools import product

import numpy as np
import pytest
from link_scenes import tracks_at
from stonesoup.dataassociator.probability import JPDA
from stonesoup.hypothesiser.probability import PDAHypothesiser
from stonesoup.models.measurement.linear import LinearGaussian
from stonesoup.models.transition.linear import CombinedLinearGaussianTransitionModel, RandomWalk
from stonesoup.predictor.kalman import KalmanPredictor
from stonesoup.types.detection import Detection
from stonesoup.types.state import GaussianState
from stonesoup.types.track import Track
from stonesoup.updater.kalman import KalmanUpdater

from beamsight.geometry.radius import radius95_m
from beamsight.tracking.association import association_probabilities, beliefs
from beamsight.tracking.link import empty_banks
from beamsight.tracking.link_tracks import as_records


def probabilities(weight):
    """Of (link, 1 + track) weights, whose first column stands for no track."""
    column = np.tile(np.arange(weight.shape[1]) - 1, (len(weight), 1))
    with np.errstate(divide="ignore"):
        return association_probabilities(np.log(weight), column)


def enumerated(weight):
    links, sums = np.arange(len(weight)), np.zeros(weight.shape)
    for choice in product(range(weight.shape[1]), repeat=len(weight)):
        if len(taken := [slot for slot in choice if slot]) == len(set(taken)):
            sums[links, choice] += weight[links, choice].prod()
    return sums / sums.sum(axis=1, keepdims=True)


@pytest.mark.parametrize(
    "gated",
    [[[1, 1, 1, 1]], [[1, 1]] * 4, [[1, 1, 1, 0, 0], [1, 0, 1, 1, 0], [1, 0, 0, 1, 1]]],
    ids=["one link", "one track", "a chain"],
)
def test_without_a_loop_the_probabilities_are_exact(gated):
    for seed in range(10):
        weight = gated * np.random.default_rng(seed).lognormal(0, 2, np.shape(gated))
        np.testing.assert_allclose(probabilities(weight), enumerated(weight), atol=1e-5)


def test_with_loops_they_are_near():
    weights = np.random.default_rng(0).lognormal(0, 1.5, (50, 3, 4))
    worst = [np.abs(probabilities(weight) - enumerated(weight)).max() for weight in weights]
    assert np.median(worst) < 0.05
    assert max(worst) < 0.25


def test_they_agree_with_stone_soups_jpda():
    """Its tracks are the links here, and its detections the tracks."""
    now, sensor = datetime(2000, 1, 1), LinearGaussian(2, (0, 1), np.eye(2))
    links = [Track([GaussianState([x, 0], np.eye(2), now)]) for x in (0.0, 3.0, 7.0)]
    tracks = [Detection([x, 0.5], now, measurement_model=sensor) for x in (1.0, 5.5)]
    predictor = KalmanPredictor(CombinedLinearGaussianTransitionModel([RandomWalk(1.0)] * 2))
    alone = PDAHypothesiser(predictor, KalmanUpdater(sensor), 0.02, 0.8, include_all=True)

    def table(hypotheses):
        values = np.zeros((3, 3))
        for row, link in enumerate(links):
            for each in hypotheses[link]:
                values[row, 1 + tracks.index(each.measurement) if each else 0] = each.probability
        return values

    weight = table({link: alone.hypothesise(link, set(tracks), now) for link in links})
    theirs = table(JPDA(alone).associate(set(links), set(tracks), now))
    assert np.abs(weight / weight.sum(axis=1, keepdims=True) - theirs).max() > 0.2
    np.testing.assert_allclose(probabilities(weight), theirs, atol=0.02)


@pytest.mark.parametrize("untracked_nats", [0, -7, -14])
def test_no_track_is_given_to_two_links(untracked_nats):
    random = np.random.default_rng(0)
    for _ in range(500):
        weight = random.lognormal(0, random.choice([0.1, 1, 4]), random.integers(2, 6, 2))
        weight[:, 0] *= np.exp(untracked_nats)
        (links, slots), banks = weight.shape, empty_banks(len(weight))
        banks["log_weight"][:, :slots] = np.log(weight / weight.max(axis=1, keepdims=True))
        banks["track"][:, :slots] = np.arange(slots)
        tracks = as_records([tracks_at(np.zeros((slots - 1, 4)))])
        found, probability = beliefs(banks, tracks, np.tile([0, slots - 1], (links, 1)))
        np.testing.assert_allclose(probability.sum(axis=1), 1)
        is_wanted = (probability[:, 1:] > 0.5).any(axis=0)
        assert sorted(found["track"][found["track"] > 0]) == list(np.flatnonzero(is_wanted) + 1)


def test_a_link_with_no_hypothesis_has_no_probability_and_claims_nothing():
    found = probabilities(np.array([[0.0, 0.0], [1.0, 3.0]]))
    np.testing.assert_allclose(found, [[0, 0], [0.25, 0.75]])


@pytest.mark.parametrize("minor_m", [0.0, 0.5, 1.2, 2.0])
def test_the_radius_holds_95_percent_of_a_gaussian(minor_m):
    root = np.array([[0.8, -0.6], [0.6, 0.8]]) * [2.0, minor_m]
    drawn_m = np.random.default_rng(0).normal(size=(100_000, 2)) @ root.T
    assert radius95_m(*(root @ root.T)[np.triu_indices(2)]) == pytest.approx(
        np.quantile(np.hypot(*drawn_m.T), 0.95), 0.02
    )
