from dataclasses import replace

import numpy as np
import pytest
import toy

from beamsight import BeamsightError
from beamsight.recording.labels import BlockageRule, BlockageSettings, blocked_within

NAN = np.nan


def fading_road(seed):
    """The power falls by 15 dB along the road. Blockage takes 10 dB and its warning 2.2 dB."""
    road = toy.road(drives=30, seed=seed)
    return replace(road, power_db=road.power_db + 0.5 * road.position_m[:, 1:2], blocked=None), road


@pytest.mark.parametrize("has_position", [True, False])
def test_a_fade_is_blockage_and_distance_is_not(has_position):
    (training, _), (test, truth) = fading_road(0), fading_road(1)
    if not has_position:
        training, test = replace(training, position_m=None), replace(test, position_m=None)
    rule = BlockageRule.fit(training, BlockageSettings(fade_db=5))
    assert (rule.blocked(test) == truth.blocked).mean() > 0.99


def test_the_percentile_rule_marks_that_share_of_training_and_so_distant_cars():
    training, truth = fading_road(0)
    blocked = BlockageRule.fit(training, BlockageSettings(rule="percentile")).blocked(training)
    assert blocked.mean() == pytest.approx(0.2, abs=0.002)
    assert (blocked > truth.blocked).mean() > 0.05


def test_the_datasets_own_labels_come_first():
    road = toy.road()
    assert BlockageRule.fit(road, BlockageSettings()).blocked(road) is road.blocked
    bare = replace(road, blocked=None, power_db=None)
    assert BlockageRule.fit(bare, BlockageSettings()) is None
    with pytest.raises(BeamsightError, match="needs beam powers"):
        BlockageRule.fit(bare, BlockageSettings(rule="fade"))


def test_horizons_stop_at_the_end_of_each_drive():
    blocked = np.array([0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, NAN, 0, 0, 0, 1], float)
    within = blocked_within(blocked, [np.arange(11), np.arange(11, 17)])
    np.testing.assert_array_equal(within[:, 0], blocked)
    np.testing.assert_array_equal(within[:11, 1], [0, 1, 1, 1, 1, 1, 0, NAN, NAN, NAN, NAN])
    np.testing.assert_array_equal(within[11:, 1], [NAN] * 6)
    np.testing.assert_array_equal(within[:, 2], [1, 1, *[NAN] * 15])
