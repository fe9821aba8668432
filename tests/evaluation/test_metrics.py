"""Each metric against a case worked out by hand."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beamsight.evaluation import metrics
from beamsight.evaluation.intervals import Score, with_intervals

NAN = np.nan


def values(named, rows):
    return {name: metric(metrics.Draws.once(rows))[0] for name, metric in named.items()}


def test_top_k_and_dba():
    ranked = np.array(
        [[10, 11, 12, 13, 14], [12, 11, 10, 9, 8], [30, 13, 14, 15, 10], [0, 1, 2, 3, 4]]
    )
    # The nearest of the first 1, 2 and 3 guesses, in beams and capped at 5:
    # (0, 0, 0), (2, 1, 0), (5, 3, 3) and (5, 5, 5), which is 29 of a possible 60.
    assert values(metrics.beam_metrics(ranked, np.full(4, 10), None, None), 4) == pytest.approx(
        {"top1": 0.25, "top3": 0.5, "top5": 0.75, "dba": 31 / 60}
    )


def test_power_and_spectral_efficiency_loss():
    # Against noise of 1, powers of 15, 7 and 3 carry 4, 3 and 2 bit/s/Hz.
    power_db = 10 * np.log10([[15, 3, 1], [7, 3, 1], [7, NAN, 3], [NAN, NAN, NAN]])
    ranked = np.array([[1, 0, 2], [0, 1, 2], [1, 0, 2], [0, 1, 2]])
    scores = values(metrics.beam_metrics(ranked, np.zeros(4, int), power_db, 0.0), 4)
    assert scores["power_loss_db"] == pytest.approx((6.9897 + 0 + 3.6798) / 3, abs=1e-4)
    assert scores["within_1_db"] == pytest.approx(1 / 3)
    assert scores["se_loss_bps_per_hz"] == pytest.approx((2 + 0 + 1) / 3)


def test_position_errors_are_horizontal():
    error_m = np.arange(1.0, 21.0)
    position_m = np.column_stack([0.6 * error_m, -0.8 * error_m, np.full(20, 99.0)])
    scores = values(metrics.position_metrics(position_m, np.zeros((20, 3)), np.full(20, 15.5)), 20)
    expected = {"mean_m": 10.5, "median_m": 10, "rmse_m": (2870 / 20) ** 0.5, "p90_m": 18}
    expected |= {"p95_m": 19, "within_radius95": 0.75, "median_radius95_m": 15.5}
    assert {name: scores[name] for name in expected} == pytest.approx(expected)


def test_blockage():
    within = np.array([[1, 1, 1], [1, 1, 1], [0, 1, 1], [0, 1, NAN], [0, 0, 0], [1, NAN, NAN]])
    called = np.array([[0.5, 1, 1], [0.4, 1, 0], [0.9, 1, 0], [0, 0, 1], [0, 1, 1], [1, 0, 1]])
    labels = metrics.blockage_labels(within, was_blocked=np.array([NAN, 1, 1, 0, 0, 0]))
    assert values(metrics.blockage_metrics(called, labels), 6) == pytest.approx(
        {
            "f1_now": 4 / 6,  # 2 hits, 1 miss, 1 false alarm.
            "f1_within_5": 6 / 8,  # 3 hits, 1 miss, 1 false alarm.
            "f1_within_10": 2 / 5,  # 1 hit, 2 misses, 1 false alarm.
            "f1_within_5_clear": 0,  # 1 miss, 1 false alarm.
            "accuracy_now": 4 / 6,
        }
    )


def test_the_interval_is_that_of_drives_and_not_of_frames():
    of_drive = np.random.default_rng(0).normal(size=100)
    named = {"mean": metrics.mean(np.repeat(of_drive, 50))}
    score = with_intervals(named, np.repeat(np.arange(100), 50))["mean"]
    assert score.value == pytest.approx(of_drive.mean())
    assert score.high - score.low == pytest.approx(2 * 1.96 * of_drive.std() / 10, rel=0.1)


@given(st.integers(1, 300), st.integers(1, 20), st.sampled_from([0.5, 0.9, 0.95]))
def test_a_quantile_of_drawn_drives_is_that_of_their_repeated_rows(rows, drives, share):
    random = np.random.default_rng(rows)
    error_m, drive = random.exponential(size=rows), random.integers(drives, size=rows)
    counts = random.integers(0, 3, (4, drives))
    found = metrics.quantile(error_m, share)(metrics.Draws(counts.astype(float), drive))
    for value, count in zip(found, counts, strict=True):
        drawn = np.sort(np.repeat(error_m, count[drive]))
        expected = drawn[int(np.ceil(share * len(drawn))) - 1] if len(drawn) else NAN
        np.testing.assert_equal(value, expected)


def test_what_the_frames_do_not_define_is_left_out():
    named = {"mean": metrics.mean(np.ones(3)), "f1": metrics.f1(np.zeros(3, bool), np.zeros(3))}
    assert with_intervals(named, np.zeros(3)) == {"mean": Score(1.0), "f1": Score(None)}
