"""A drive is known through rounding, no other is taken for it, and no track can be had back."""

from dataclasses import replace

import numpy as np
import pytest
import toy

import beamsight
from beamsight.recording.fingerprints import recognised_rows
from beamsight.recording.recording import best_beams
from beamsight.recording.splits import SplitSettings, split_recording


def rounded(recording, decimals, power_decimals=None):
    recording = replace(recording, gnss_deg=recording.gnss_deg.round(decimals))
    if power_decimals is not None and recording.power_db is not None:
        power_db = recording.power_db.round(power_decimals)
        recording = replace(recording, power_db=power_db, best_beam=best_beams(power_db))
    is_fix = recording.position_reference == "gnss"
    return toy.with_gnss_as_reference(recording) if is_fix else recording


def one_lane(**absent):
    """Every car keeps to the same lane and sends a noisy fix, so coarse fixes often repeat."""
    road = toy.road(drives=16, frames=80)
    noise_m = np.random.default_rng(0).normal(0, 0.3, (len(road), 2))
    place_m = np.column_stack([np.full(len(road), 15), road.position_m[:, 1]]) + noise_m
    return toy.with_gnss_as_reference(replace(road, gnss_deg=toy.degrees(place_m), **absent))


def unseen(split, recording):
    return tuple(sorted(set(recording.drive.tolist()) - split.recognise(recording).left_out))


@pytest.mark.parametrize("absent", [(), ("power_db",), ("power_db", "best_beam", "blocked")])
@pytest.mark.parametrize("decimals", [5, 6, 7])
def test_exactly_the_test_drives_are_unseen_however_either_side_is_rounded(absent, decimals):
    exact = one_lane(**dict.fromkeys(absent))
    coarse = rounded(exact, decimals, 1)
    for trained in (exact, coarse):
        split = split_recording(trained, SplitSettings())
        assert not split.left_out
        assert unseen(split, exact) == unseen(split, coarse) == (3, 7, 11, 15)
        assert unseen(split, replace(coarse, drive=17 - coarse.drive)) == (2, 6, 10, 14)


def test_a_guess_of_a_few_fixes_cannot_be_tested_against_the_hashes():
    road = one_lane(power_db=None, best_beam=None, blocked=None)
    known = split_recording(road, SplitSettings(test_fraction=0)).fingerprints
    for decimals, frames in ((8, 1), (8, 3), (6, 8), (5, 32)):
        guesses = rounded(road, decimals).select((road.frame - 1) % 80 < frames)
        assert not recognised_rows(guesses, known).any()


def test_sweeps_in_whole_decibels_of_few_beams_do_not_match_by_chance():
    road = toy.road(drives=40, beams=8)
    noise_db = np.random.default_rng(0).normal(0, 0.3, road.power_db.shape)
    road = replace(road, power_db=(road.power_db + noise_db).round(), gnss_deg=None)
    split = split_recording(road, SplitSettings())
    assert not split.left_out
    assert unseen(split, road) == split.test


@pytest.mark.parametrize("scenario", [5, 9, 31])
def test_real_drives_are_known_through_rounding(real_data, tmp_path, scenario):
    exact = beamsight.load(real_data / f"scenario{scenario}.zip")
    test = tuple(np.unique(exact.drive)[2::4].tolist())
    of_exact = split_recording(exact, SplitSettings())
    for decimals in (5, 6, 7):
        model = beamsight.train(coarse := rounded(exact, decimals), tmp_path, method="hold")
        assert beamsight.evaluate(model, coarse, sensors="gnss").held_out == test
    assert unseen(of_exact, rounded(exact, 6, 1)) == unseen(of_exact, rounded(exact, 5, 1)) == test
