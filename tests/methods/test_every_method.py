"""What every method must do: be causal, and answer alike live and in a batch."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import toy

import beamsight
from beamsight.methods.estimator import BLOCKAGE_NAMES

ROAD = toy.road(drives=3, frames=20, vehicles=2, seed=5)
OTHER = toy.road(drives=3, frames=20, vehicles=2, seed=6)
PLACE = ["east_m", "north_m"]


@pytest.fixture(scope="module", params=["fusion", "kalman", "untrained kalman", "hold", "knn"])
def model(request, toy_road, tmp_path_factory):
    if request.param == "fusion":
        return request.getfixturevalue("toy_model")
    if request.param == "untrained kalman":
        return beamsight.Model("kalman")
    return beamsight.train(toy_road, tmp_path_factory.mktemp("model"), method=request.param)


def swapped(rows, *columns):
    changed = {name: getattr(ROAD, name).copy() for name in columns}
    for name, values in changed.items():
        values[rows] = getattr(OTHER, name)[::-1][rows]
    return changed


@pytest.mark.parametrize("frame", [1, 2, 11, 21, 35])
def test_neither_this_sweep_nor_any_later_frame_changes_the_answer(model, frame):
    changed = replace(
        ROAD,
        **swapped(ROAD.frame >= frame, "power_db", "best_beam"),
        **swapped(ROAD.frame > frame, "gnss_deg"),
        time_s=ROAD.time_s + 0.3 * (ROAD.frame > frame),
    )
    before, after = beamsight.predict(model, ROAD), beamsight.predict(model, changed)
    so_far = ROAD.frame <= frame
    pd.testing.assert_frame_equal(before[so_far], after[so_far], check_exact=True)
    assert not before[ROAD.frame == frame + 1].equals(after[ROAD.frame == frame + 1])


def test_labels_frame_numbers_and_the_time_of_day_are_not_inputs(model):
    bare = replace(
        ROAD, position_m=None, blocked=None, frame=ROAD.frame + 500, time_s=ROAD.time_s + 4096
    )
    answers = [beamsight.predict(model, data).drop(columns="frame") for data in (ROAD, bare)]
    pd.testing.assert_frame_equal(*answers, atol=1e-4)


def test_a_drive_knows_nothing_of_the_one_before(model):
    alone = beamsight.predict(model, ROAD.select(ROAD.drive == 2))
    together = beamsight.predict(model, ROAD).query("drive == 2").reset_index(drop=True)
    pd.testing.assert_frame_equal(alone, together, atol=1e-4)


@pytest.mark.parametrize("sensors", [None, "gnss", "sweep"])
def test_live_stepping_gives_the_numbers_of_batch_prediction(model, sensors):
    road = toy.road(drives=2, frames=90, vehicles=2, seed=7)
    road.gnss_deg[10:16] = road.power_db[20:23] = road.power_db[30, :9] = np.nan
    road.best_beam[20:23] = -1
    road.time_s[road.frame > 170] += 8
    gone = np.isin(road.frame, [1, 2, 8, 9, *range(25, 80)]) & (road.vehicle == "car-1")
    road = road.select(~gone)
    batch = beamsight.predict(model, road, sensors=sensors)

    site = {"origin_deg": tuple(toy.ORIGIN_DEG), "num_beams": 64} if model.is_only_a_name else {}
    tracker = beamsight.Tracker(model, sensors=sensors, **site)
    for rows, frame in road.frames():
        if road.frame[rows[0]] == 91:
            tracker.reset()
        estimates = tracker.step(frame)
        for row in rows:
            live, expected = estimates[road.vehicle[row]], batch.iloc[row]
            tracker.observe(road.vehicle[row], power_db=road.power_db[row])
            assert live.beams[0] == expected["beam_1"]
            assert live.status == expected["status"]
            place_m = [] if live.position_m is None else live.position_m[:2].tolist()
            assert place_m == pytest.approx(expected.filter(PLACE).tolist(), abs=1e-3)
            for name in (*BLOCKAGE_NAMES, "radius95_m"):
                assert getattr(live, name) == pytest.approx(expected.get(name), abs=1e-3)
