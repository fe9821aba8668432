"""The weights and thresholds of the blockage probability, on labels drawn from known ones."""

import numpy as np
import pytest
from scipy.special import expit

from beamsight.calibration.blockage import fit_blockage
from beamsight.calibration.thresholds import USUAL_THRESHOLD, best_thresholds
from beamsight.tracking.warning import USUAL_WEIGHTS, blocked_probability


def test_the_weights_are_found_and_a_sign_that_was_never_seen_keeps_its_usual_one():
    random = np.random.default_rng(0)
    planted = random.normal(0, 0.7, USUAL_WEIGHTS.shape)
    signs = random.normal(size=(10_000, planted.shape[1]))
    signs[:, 0], signs[:, -1], planted[:, -1] = 1, 0, USUAL_WEIGHTS[:, -1]
    labels = (random.random((10_000, 3)) < expit(signs @ planted.T)).astype(float)
    labels[::5] = np.nan
    np.testing.assert_allclose(fit_blockage(signs, labels), planted, atol=0.15)


def test_a_horizon_with_no_labels_has_no_answer_and_the_others_never_fall():
    random = np.random.default_rng(0)
    signs = random.normal(size=(200, USUAL_WEIGHTS.shape[1]))
    labels = random.integers(2, size=(200, 3)) * [1, np.nan, 1]
    probability = blocked_probability(signs, fit_blockage(signs, labels))
    assert np.isnan(probability[:, 1]).all()
    assert (probability[:, 0] <= probability[:, 2]).all()


@pytest.mark.parametrize("has_blockage", [True, False])
def test_the_threshold_of_a_true_probability_is_as_in_theory(has_blockage):
    """For a uniform probability up to c, the F1 at the threshold t is
    (c^2 - t^2) / (c^2 / 2 + c - t), which is best where t^2 - (c^2 + 2 c) t + c^2 = 0."""
    random, tops = np.random.default_rng(0), np.array([0.4, 0.7, 1.0])
    probability = random.uniform(0, tops, (20_000, 3))
    labels = has_blockage * (random.random(probability.shape) < probability).astype(float)
    expected = [np.roots([1, -c * c - 2 * c, c * c]).min() for c in tops]
    assert best_thresholds(probability, labels) == pytest.approx(expected, abs=0.06)


def test_with_nothing_to_go_by_the_usual_threshold_stays():
    usual = (USUAL_THRESHOLD,) * 3
    assert best_thresholds(np.zeros((0, 3)), np.zeros((0, 3))) == usual
    assert best_thresholds(np.full((9, 3), np.nan), np.ones((9, 3))) == usual
    assert best_thresholds(np.zeros((9, 1)), np.ones((9, 3))) == usual
