"""The link filter, on invented fixes and tracks."""

from datetime import datetime, timedelta

import numpy as np
import pytest
from link_scenes import STEP_S, filtered, moving, tracks_at
from stonesoup.models.measurement.linear import LinearGaussian
from stonesoup.models.transition.linear import (
    CombinedLinearGaussianTransitionModel,
    ConstantVelocity,
)
from stonesoup.predictor.kalman import KalmanPredictor
from stonesoup.types.detection import Detection
from stonesoup.types.hypothesis import SingleHypothesis
from stonesoup.types.state import GaussianState
from stonesoup.updater.kalman import KalmanUpdater

from beamsight.tracking.link_births import OFF_ROAD_REACH_M
from beamsight.tracking.link_model import ACCELERATION_M2_S3, UNKNOWN_SPEED_MPS
from beamsight.tracking.site import ANCHORS, GnssErrors, Site

NOISE_M = 0.4
UNBIASED = Site(gnss=GnssErrors(bias_m=0.0, noise_m=NOISE_M))
BIASED = Site(gnss=GnssErrors(bias_m=2.0, noise_m=NOISE_M))
CAR = moving((15, -20), (0, 10), 40)


def noisy_m(states, bias_m=(0, 0), seed=0):
    return states[:, :2] + bias_m + np.random.default_rng(seed).normal(0, 0.2, (len(states), 2))


def first_link(found):
    return np.array([each.posterior[0] for each in found])


def error_m(beliefs, states=CAR):
    return np.linalg.norm(beliefs["mean"][:, :2] - states[:, :2], axis=1)


def scenes_of(*users):
    return [tracks_at(states) for states in np.stack(users, axis=1)]


@pytest.mark.parametrize("steps_s", [[0.1], [0.05, 0.3, 0.1, 1.0], [0.1, 0.1, 0.0]])
def test_with_gnss_alone_it_is_stone_soups_kalman_filter(steps_s):
    """The last case repeats every third time stamp."""
    steps_s = np.resize(steps_s, 30)
    times_s = np.cumsum(steps_s)
    fixes_m = noisy_m(np.outer(times_s, (3, 9)), (15, -20))
    beliefs = first_link(filtered(UNBIASED, fixes_m, steps_s=steps_s))

    motion = CombinedLinearGaussianTransitionModel([ConstantVelocity(ACCELERATION_M2_S3)] * 2)
    updater = KalmanUpdater(LinearGaussian(4, (0, 2), NOISE_M**2 * np.eye(2)))
    times = [datetime(2000, 1, 1) + timedelta(seconds=time_s) for time_s in times_s]
    spread = np.diag([OFF_ROAD_REACH_M, UNKNOWN_SPEED_MPS] * 2) ** 2
    theirs = GaussianState([fixes_m[0, 0], 0, fixes_m[0, 1], 0], spread, times[0])
    for fix_m, time, belief in zip(fixes_m, times, beliefs, strict=True):
        prediction = KalmanPredictor(motion).predict(theirs, timestamp=time)
        theirs = updater.update(SingleHypothesis(prediction, Detection(fix_m, timestamp=time)))
        expected = np.ravel(theirs.state_vector)[[0, 2, 1, 3]]
        np.testing.assert_allclose(belief["mean"], expected, atol=1e-6)
        np.testing.assert_allclose(belief["covariance_m2"], theirs.covar[::2, ::2], atol=1e-6)


def test_averaging_never_claims_more_than_a_biased_receiver_can_give():
    random = np.random.default_rng(0)
    fixes_m = CAR[:, None, :2] + random.normal(0, 2, (300, 2)) + random.normal(0, 0.4, (40, 300, 2))
    last = filtered(BIASED, fixes_m)[-1].posterior
    is_inside = np.linalg.norm(last["mean"][:, :2] - CAR[-1, :2], axis=1) < last["radius95_m"]
    assert 0.9 < is_inside.mean() < 0.99


def test_a_track_removes_the_bias_and_it_stays_removed_when_the_track_ends():
    scenes = [tracks_at(CAR[frame] if 10 <= frame < 32 else []) for frame in range(40)]
    found = filtered(BIASED, noisy_m(CAR, (2, -1.5)), scenes)
    beliefs, missed_m = first_link(found), error_m(first_link(found))
    assert [ANCHORS[found[frame].anchor[0]] for frame in (9, 31, 39)] == ["gnss", "track", "gnss"]
    assert missed_m[9] == pytest.approx(2.5, abs=0.5)
    assert missed_m[20:32].max() < 0.3
    assert beliefs["radius95_m"][31] < beliefs["radius95_m"][9] / 3
    assert missed_m[32:].max() < 1.0


def test_of_two_tracks_it_takes_the_one_that_moves_as_the_fixes_do():
    """The bias puts the fixes in the lane of the oncoming car."""
    oncoming = moving((18, 0), (0, -10), 40)
    beliefs = first_link(filtered(BIASED, noisy_m(CAR, (3, 0)), scenes_of(oncoming, CAR)))
    assert (beliefs["track"][8:] == 2).all()
    assert error_m(beliefs)[8:].max() < 0.5


def test_where_two_tracks_fit_the_radius_holds_both_until_they_part():
    car, beside = moving((15, -20), (0, 10), 70), moving((18.5, -20), (0, 10), 70)
    beside[30:] = moving(beside[30, :2], (0, 5), 40)
    beliefs = first_link(filtered(BIASED, noisy_m(car, (1.75, 0)), scenes_of(car, beside)))
    for states in (car, beside):
        assert (error_m(beliefs, states) < beliefs["radius95_m"])[:30].all()
    assert beliefs["mode_probability"][29, 1] > 0.15
    assert beliefs["track"][-1] == 1
    assert error_m(beliefs, car)[-1] < beliefs["radius95_m"][-1] < 1.5


def test_a_track_far_from_the_fixes_is_left_alone():
    beliefs = first_link(filtered(BIASED, noisy_m(CAR), scenes_of(moving((35, -20), (0, 10), 40))))
    assert not beliefs["track"].any()
    assert error_m(beliefs).max() < 1.0


def test_a_late_fix_is_moved_on_by_its_age_or_by_the_sites_latency():
    late_m = noisy_m(CAR, -0.3 * CAR[0, 2:])
    lagging = Site(gnss=UNBIASED.gnss.changed(mean_latency_s=0.3))
    assert error_m(first_link(filtered(UNBIASED, late_m)))[-1] == pytest.approx(3, abs=0.4)
    assert error_m(first_link(filtered(UNBIASED, late_m, age_s=0.3)))[-1] < 0.4
    assert error_m(first_link(filtered(lagging, late_m)))[-1] < 0.4


def test_a_slow_receivers_repeated_fix_does_not_hold_the_vehicle_back():
    held_m = noisy_m(CAR)[np.arange(40) // 5 * 5]
    assert error_m(first_link(filtered(UNBIASED, held_m)))[20:].max() < 1.0


@pytest.mark.parametrize("site", [UNBIASED, BIASED])
@pytest.mark.parametrize("thrown_m", [8, 40])
def test_one_outlier_is_passed_over(site, thrown_m):
    fixes_m = noisy_m(CAR)
    fixes_m[20, 0] += thrown_m
    assert error_m(first_link(filtered(site, fixes_m)))[10:].max() < 1.0


@pytest.mark.parametrize("site", [UNBIASED, BIASED])
def test_a_first_fix_that_was_an_outlier_is_given_up(site):
    fixes_m = noisy_m(CAR)
    fixes_m[0, 0] += 40
    assert error_m(first_link(filtered(site, fixes_m)))[20:].max() < 1.0


def test_with_no_fix_it_coasts_and_the_radius_grows():
    fixes_m = noisy_m(CAR)
    fixes_m[:3] = fixes_m[25:] = np.nan
    beliefs = first_link(filtered(UNBIASED, fixes_m))
    assert np.isnan(beliefs["mean"][:3]).all() and np.isnan(beliefs["radius95_m"][:3]).all()
    assert (np.diff(beliefs["radius95_m"][24:]) > 0).all()
    assert (error_m(beliefs) < beliefs["radius95_m"])[24:].all()


def test_two_links_share_out_two_tracks_though_both_lie_nearer_to_one():
    beside = moving((19, -20), (0, 10), 40)
    fixes_m = np.stack([noisy_m(CAR, (-1, 0)), noisy_m(beside, (-2.5, 0), seed=1)], axis=1)
    found = filtered(BIASED, fixes_m, scenes_of(CAR, beside))
    assert all(list(each.posterior["track"]) == [1, 2] for each in found[10:])


def test_a_link_with_no_measurement_is_guessed_to_be_the_only_track():
    beliefs = first_link(filtered(BIASED, np.full((40, 2), np.nan), scenes_of(CAR)))
    assert (beliefs["track"] == 1).all()
    assert error_m(beliefs).max() < 0.1


def test_a_link_with_no_measurement_does_not_take_the_track_of_one_with_fixes():
    fixes_m = np.stack([np.full((40, 2), np.nan), noisy_m(CAR, (2, -1.5))], axis=1)
    last = filtered(BIASED, fixes_m, scenes_of(CAR))[-1].posterior
    assert list(last["track"]) == [0, 1]
    assert np.linalg.norm(last["mean"][1, :2] - CAR[-1, :2]) < 0.3


def test_two_links_with_no_measurement_are_not_both_the_only_track():
    last = filtered(BIASED, np.full((5, 2, 2), np.nan), scenes_of(CAR))[-1].posterior
    assert (last["track"] == 1).sum() <= 1


def test_the_frame_rate_hardly_changes_the_answer():
    every, thinned = (
        first_link(filtered(BIASED, noisy_m(CAR)[::n], scenes_of(CAR)[::n], n * STEP_S))[-1]
        for n in (1, 3)
    )
    np.testing.assert_allclose(every["mean"], thinned["mean"], atol=0.3)
