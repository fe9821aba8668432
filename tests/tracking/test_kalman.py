"""The filter and the assignment, against Stone Soup."""

from datetime import datetime, timedelta

import numpy as np
import pytest
from stonesoup.dataassociator.neighbour import GlobalNearestNeighbour
from stonesoup.hypothesiser.distance import DistanceHypothesiser
from stonesoup.measures import Euclidean
from stonesoup.models.measurement.linear import LinearGaussian
from stonesoup.models.transition.linear import (
    CombinedLinearGaussianTransitionModel,
    ConstantVelocity,
)
from stonesoup.predictor.kalman import KalmanPredictor
from stonesoup.types.detection import Detection
from stonesoup.types.hypothesis import SingleHypothesis
from stonesoup.types.state import GaussianState
from stonesoup.types.track import Track
from stonesoup.updater.kalman import KalmanUpdater

from beamsight.tracking import kalman
from beamsight.tracking.assignment import assign
from beamsight.tracking.scene_filter import ACCELERATION_M2PS3, motion_model

START = datetime(2000, 1, 1)
THEIR_ORDER = [0, 2, 1, 3]
PREDICTOR = KalmanPredictor(
    CombinedLinearGaussianTransitionModel([ConstantVelocity(ACCELERATION_M2PS3)] * 2)
)
VARIANCES = [0.3, 2.0]
UPDATER = KalmanUpdater(LinearGaussian(4, (0, 2), np.diag(VARIANCES)))


def test_the_filter_agrees_with_stone_soup():
    random = np.random.default_rng(0)
    root = random.normal(size=(4, 4))
    mean, covariance = random.normal(size=4), root @ root.T
    reordered = np.ix_(THEIR_ORDER, THEIR_ORDER)
    theirs = GaussianState(mean[THEIR_ORDER], covariance[reordered], START)
    for step_s in (0.1, 0.25, 0.0, 1.5):
        measured, time = random.normal(size=2), theirs.timestamp + timedelta(seconds=step_s)
        prediction = PREDICTOR.predict(theirs, timestamp=time)
        theirs = UPDATER.update(SingleHypothesis(prediction, Detection(measured, timestamp=time)))

        kalman.predict(mean, covariance, *(part[:4, :4].copy() for part in motion_model(step_s)))
        for axis, variance in enumerate(VARIANCES):
            expected = covariance[axis, axis] + variance
            innovation = measured[axis] - mean[axis]
            total = kalman.update(mean, covariance, np.eye(4)[axis], innovation, variance)
            assert total == pytest.approx(expected)
        np.testing.assert_allclose(mean[THEIR_ORDER], theirs.state_vector.ravel())
        np.testing.assert_allclose(covariance[reordered], theirs.covar, atol=1e-12)


@pytest.mark.parametrize("seed", range(8))
def test_the_assignment_agrees_with_stone_soup(seed):
    random, gate_m = np.random.default_rng(seed), 3.0
    tracks_m, found_m = random.uniform(0, 8, (4, 2)), random.uniform(0, 8, (3 + seed % 3, 2))
    tracks = [Track([GaussianState([x, 0, y, 0], np.eye(4), START)]) for x, y in tracks_m]
    found = [Detection(point_m, timestamp=START) for point_m in found_m]
    hypothesiser = DistanceHypothesiser(PREDICTOR, UPDATER, Euclidean(), missed_distance=gate_m)
    theirs = GlobalNearestNeighbour(hypothesiser).associate(set(tracks), set(found), START)

    rows, columns = assign(np.linalg.norm(tracks_m[:, None] - found_m, axis=-1) - gate_m)
    assert dict(zip(rows, columns, strict=True)) == {
        tracks.index(track): found.index(pair.measurement) for track, pair in theirs.items() if pair
    }
