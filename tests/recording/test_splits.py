from dataclasses import replace

import numpy as np
import pytest
import toy

from beamsight import BeamsightError
from beamsight.recording.splits import SplitSettings, split_recording

ROAD = toy.road()
SPLIT = split_recording(ROAD, SplitSettings())


def unseen_drives(recording):
    return sorted(set(recording.drive.tolist()) - SPLIT.recognise(recording).seen)


def test_the_reference_split_goes_by_rank_and_not_by_number():
    split = split_recording(replace(ROAD, drive=ROAD.drive * 10), SplitSettings())
    assert split.test == (30, 70, 110)
    assert sorted(split.train + split.validation + split.test) == list(range(10, 130, 10))
    assert split.validation


@pytest.mark.parametrize(("fraction", "count"), [(0, 0), (0.01, 1), (0.5, 6)])
def test_a_test_fraction(fraction, count):
    assert len(split_recording(ROAD, SplitSettings(test_fraction=fraction)).test) == count


def test_drives_are_known_by_content():
    assert unseen_drives(ROAD) == [3, 7, 11]
    assert unseen_drives(replace(ROAD, name="copy", drive=13 - ROAD.drive)) == [2, 6, 10]
    assert unseen_drives(ROAD.select(ROAD.frame % 30 > 24)) == [3, 7, 11]
    assert unseen_drives(replace(ROAD, power_db=None, position_m=None)) == [3, 7, 11]
    assert unseen_drives(replace(ROAD, gnss_deg=None, position_m=None)) == [3, 7, 11]
    assert unseen_drives(toy.road(seed=1)) == list(range(1, 13))


def test_a_fixed_link_is_not_taken_for_one_drive():
    parked = replace(ROAD, gnss_deg=ROAD.origin_deg + 1e-4, position_m=np.ones((len(ROAD), 3)))
    seen = split_recording(parked, SplitSettings()).recognise(parked).seen
    assert set(range(1, 13)) - seen == {3, 7, 11}


def test_a_drive_that_repeats_frames_of_a_test_drive_is_not_trained_on():
    power_db = ROAD.power_db.copy()
    power_db[90:100] = power_db[80:90]
    split = split_recording(replace(ROAD, power_db=power_db), SplitSettings())
    assert (split.test, split.left_out) == ((3, 7, 11), (4,))
    assert 4 not in split.train + split.validation


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"test_drives": [99]}, "has no drive 99"),
        ({"test_fraction": 0.99}, "need a drive each"),
        ({"test_drives": [1], "test_fraction": 0.2}, "only one of"),
        ({"published": True}, "no published split"),
    ],
)
def test_impossible_splits(settings, message):
    with pytest.raises(BeamsightError, match=message):
        split_recording(ROAD, SplitSettings(**settings))
