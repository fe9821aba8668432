import numpy as np
import pytest
from csi_scenes import ROTATIONS_DEG, csi_of, estimate, in_front, layout_of, without_delay
from hypothesis import given
from hypothesis import strategies as st

from beamsight.methods.geometric import Geometric, GeometricSettings
from beamsight.recording.impairments import add_noise
from beamsight.support.errors import BeamsightError

KNOWN_HEIGHT = GeometricSettings(antenna_height_m=1.6)


@pytest.mark.parametrize("rotation_deg", ROTATIONS_DEG)
@given(ahead_m=st.floats(6, 16), left_m=st.floats(-12, 12))
def test_one_path_under_any_rotation(rotation_deg, ahead_m, left_m):
    layout = layout_of(5, 3, rotation_deg)
    truth_m = in_front(layout, ahead_m, left_m)
    estimates = estimate(Geometric(layout), csi_of(layout, truth_m))
    np.testing.assert_allclose(estimates.position_m[0], truth_m, atol=0.02)
    assert estimates.status[0] == "ok"


@pytest.mark.parametrize("subcarriers", [(3, 19, 67, 147, 179, 499), tuple(range(100, 400))])
def test_any_choice_of_subcarriers(subcarriers):
    layout = layout_of(subcarriers=subcarriers)
    estimates = estimate(Geometric(layout), csi_of(layout, [70, 20, -3.4]))
    np.testing.assert_allclose(estimates.position_m[0], [70, 20, -3.4], atol=0.05)
    assert estimates.status[0] == "ok"


@pytest.mark.parametrize("snr_db", [0, 30])
def test_errors_meet_the_cramer_rao_bound_and_the_radius_holds_them(snr_db):
    layout, truth_m = layout_of(), np.array([15.0, 0, -3.4])
    csi = add_noise(csi_of(layout, [truth_m] * 1000), snr_db, np.random.default_rng(0))
    estimates = estimate(Geometric(layout), *csi)
    range_m = np.linalg.norm(estimates.position_m, axis=1)
    # A tone's frequency along n of N samples has the variance 6 / (SNR N (n^2 - 1)).
    across, along = np.sqrt(6 / (10 ** (snr_db / 10) * 128 * np.array([15, 63])))
    sine = estimates.position_m[:, 1] / range_m
    range_miss_m = range_m - np.linalg.norm(truth_m)
    assert np.sqrt(np.mean(sine**2)) == pytest.approx(across / np.pi, rel=0.1)
    assert np.sqrt(np.mean(range_miss_m**2)) == pytest.approx(along * 48 / (2 * np.pi), rel=0.1)
    miss_m = np.linalg.norm((estimates.position_m - truth_m)[:, :2], axis=1)
    assert 0.93 < np.mean(miss_m < estimates.radius95_m) < 0.98


def test_the_earliest_strong_path_wins_over_a_stronger_bounce():
    layout = layout_of()
    csi = csi_of(layout, [12, 9, -3.4], 0.3) + csi_of(layout, [28, 9, -3.4])
    position_m = estimate(Geometric(layout), csi).position_m
    np.testing.assert_allclose(position_m[0], [12, 9, -3.4], atol=0.05)


def test_a_bounce_that_wraps_does_not_pass_for_the_earliest():
    layout = layout_of()
    csi = csi_of(layout, [30, 25, -3.4]) + csi_of(layout, [50, 25, -3.4], 0.7)
    position_m = estimate(Geometric(layout), csi).position_m
    np.testing.assert_allclose(position_m[0], [30, 25, -3.4], atol=0.1)


@pytest.mark.parametrize(
    ("settings", "status"),
    [({}, "ambiguous range"), ({"antenna_height_m": 1.6, "max_range_m": 100}, "ok")],
)
def test_a_wrapped_range_is_put_back_on_the_road(settings, status):
    layout = layout_of()
    method = Geometric(layout, GeometricSettings(**settings))
    estimates = estimate(method, csi_of(layout, [30, 65, -3.4]))
    np.testing.assert_allclose(estimates.position_m[0], [30, 65, -3.4], atol=0.1)
    assert estimates.status[0] == status


@pytest.mark.parametrize("settings", [GeometricSettings(), KNOWN_HEIGHT])
def test_no_wrapped_range_is_ok_on_a_road_that_reflects(settings):
    layout, generator = layout_of(), np.random.default_rng(0)
    truth_m = generator.uniform([8, -83, -3.4], [16, 83, -3.4], (2000, 3))
    csi = csi_of(layout, truth_m) + csi_of(layout, truth_m - [0, 0, 3.2], -0.5)
    estimates = estimate(Geometric(layout, settings), *add_noise(csi, 20, generator))
    wrapped = np.linalg.norm(estimates.position_m - truth_m, axis=1) > 24
    assert 0 < wrapped.mean() < 0.25
    assert "ok" not in estimates.status[wrapped]
    assert np.mean(estimates.status[np.linalg.norm(truth_m, axis=1) < 25] == "ok") > 0.9


@pytest.mark.parametrize("step", [64, 16], ids=["wraps at 48 m", "wraps at 192 m"])
@pytest.mark.parametrize("direct", [1.0, 0.4], ids=["strongest", "weaker than a bounce"])
def test_a_normalised_delay_loses_the_range(step, direct):
    layout, truth_m = layout_of(subcarriers=tuple(range(0, 512, step))), [30, 9, -3.4]
    csi = csi_of(layout, truth_m, direct) + csi_of(layout, [30, -31, -3.4], 0.9)
    csi = without_delay(layout, csi, truth_m)
    estimates = estimate(
        Geometric(layout), *add_noise(np.stack([csi] * 20), 25, np.random.default_rng(0))
    )
    assert set(estimates.status) == {"range lost"}
    assert (np.linalg.norm(estimates.position_m - truth_m, axis=1) < estimates.radius95_m).all()


@pytest.mark.parametrize("rows", [2, 4])
def test_any_flipped_antenna_is_a_poor_fit(rows):
    layout = layout_of(4, rows, subcarriers=tuple(range(0, 512, 16)))
    signs = 1 - 2 * np.eye(4 * rows)[:, :, None]
    csi = add_noise(signs * csi_of(layout, [20, 9, -3.4]), 20, np.random.default_rng(0))
    assert set(estimate(Geometric(layout), *csi).status) == {"poor fit"}


def test_small_phase_errors_widen_the_radius_until_it_holds():
    layout, generator = layout_of(subcarriers=tuple(range(0, 512, 16))), np.random.default_rng(0)
    truth_m = generator.uniform([8, -20, -3.4], [30, 20, -3.4], (300, 3))
    csi = csi_of(layout, truth_m) * np.exp(1j * generator.normal(0, np.radians(8), (300, 16, 1)))
    estimates = estimate(Geometric(layout), *add_noise(csi, 25, generator))
    ok = estimates.status == "ok"
    miss_m = np.linalg.norm((estimates.position_m - truth_m)[:, :2], axis=1)
    assert ok.mean() > 0.95
    assert np.mean(miss_m[ok] < estimates.radius95_m[ok]) > 0.9
    assert np.median(estimates.radius95_m[ok]) < 2 * np.quantile(miss_m[ok], 0.95)


def test_silence_and_pure_noise_get_no_position():
    layout = layout_of()
    noise = np.random.default_rng(0).normal(size=(500, 16, 16)).view(complex)
    estimates = estimate(Geometric(layout), 0 * noise[0], np.nan * noise[0], *noise)
    assert set(estimates.status) == {"no signal"}
    assert np.isnan(estimates.position_m).all()
    assert np.isnan(estimates.radius95_m).all()


@pytest.mark.parametrize(
    ("layout", "flag"),
    [
        (layout_of(16, 1, (0, 10, 0), subcarriers=tuple(range(0, 512, 16))), "--array"),
        (layout_of(subcarriers=(0,)), "--subcarriers"),
    ],
)
def test_a_known_height_stands_in_for_elevation_or_range(layout, flag):
    with pytest.raises(BeamsightError, match=f"{flag} .*--antenna-height"):
        Geometric(layout)
    estimates = estimate(Geometric(layout, KNOWN_HEIGHT), csi_of(layout, [14, -6, -3.4]))
    np.testing.assert_allclose(estimates.position_m[0], [14, -6, -3.4], atol=0.02)


def test_a_known_height_cannot_stand_in_for_both():
    with pytest.raises(BeamsightError, match=r"--array .*--subcarriers"):
        Geometric(layout_of(16, 1, subcarriers=tuple(range(8))), KNOWN_HEIGHT)


def test_wide_spacing_makes_the_angle_ambiguous():
    layout = layout_of(spacing=1.0)
    assert estimate(Geometric(layout), csi_of(layout, [14, 6, -3.4])).status[0] == "ambiguous angle"


def test_csi_of_another_shape_is_refused():
    with pytest.raises(BeamsightError, match=r"shape \(8, 16\), but must be complex of shape \(16"):
        estimate(Geometric(layout_of()), np.ones((8, 16)))
