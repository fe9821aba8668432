import numpy as np
import pytest
from csi_scenes import ROTATIONS_DEG, csi_of, estimate, in_front, layout_of, without_delay

from beamsight.methods.music import Music, MusicSettings
from beamsight.support.errors import BeamsightError


@pytest.mark.parametrize("rotation_deg", ROTATIONS_DEG)
def test_the_angle_is_within_the_grid_and_the_range_is_a_bin(rotation_deg):
    layout = layout_of(rotation_deg=rotation_deg)
    truth_m = in_front(layout, 18, 7)
    (position_m,) = estimate(Music(layout), csi_of(layout, truth_m)).position_m
    cosine = position_m @ truth_m / np.linalg.norm(position_m) / np.linalg.norm(truth_m)
    assert np.degrees(np.arccos(cosine)) < 0.71
    assert np.linalg.norm(position_m) == pytest.approx(3 * 5.996, abs=0.01)


def test_the_corrections_find_a_path_that_the_broadside_mean_cancels():
    layout = layout_of()
    truth_m = np.array([np.sqrt(300 - 3.4**2), 10, -3.4])
    csi = csi_of(layout, truth_m) + csi_of(layout, [36, 0, 0], 0.1)
    printed = estimate(Music(layout), csi).position_m
    corrected = estimate(Music(layout, MusicSettings(corrected=True)), csi).position_m
    assert np.linalg.norm(printed) == pytest.approx(36, abs=0.1)
    assert np.linalg.norm(corrected - truth_m) < 0.3


def test_a_silent_link_gets_no_position():
    layout = layout_of()
    heard = csi_of(layout, [18, 7, -3.4])
    estimates = estimate(Music(layout), 0 * heard, heard, np.nan * heard)
    assert estimates.status.tolist() == ["no signal", "ok", "no signal"]
    assert np.isnan(estimates.position_m[:, 0]).tolist() == [True, False, True]


@pytest.mark.parametrize("corrected", [False, True])
def test_a_lost_range_and_a_poor_fit_are_named(corrected):
    layout = layout_of(4, 2)
    # From this direction the broadside mean cancels the direct path, and finds only the bounce.
    truth_m = np.array([np.sqrt(300 - 3.4**2), 10, -3.4])
    csi = csi_of(layout, truth_m) + csi_of(layout, [36, 0, 0], 0.1)
    flipped = csi * np.array([1, 1, -1, 1, 1, 1, 1, 1])[:, None]
    method = Music(layout, MusicSettings(corrected=corrected))
    estimates = estimate(method, csi, without_delay(layout, csi, truth_m), flipped)
    assert estimates.status.tolist() == ["ok", "range lost", "poor fit"]


def test_the_stock_radio_is_refused_with_both_flags():
    with pytest.raises(BeamsightError, match=r"elevation .*--array .*range .*--subcarriers 0:512"):
        Music(layout_of(16, 1, subcarriers=tuple(range(8))))
