import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import toy

import beamsight
from beamsight import BeamsightError, Frame, Link, Tracker

FIX = tuple(toy.degrees(np.array([16.0, 0.0])))


@pytest.fixture
def tracker(toy_model):
    return Tracker.load(toy_model.folder)


def drive_past(tracker, road, change=lambda frame: frame):
    answers = []
    for (row,), frame in road.frames():
        answers.append(tracker.step(change(frame))["car-0"])
        tracker.observe("car-0", power_db=road.power_db[row])
    return answers


def test_velocity_and_the_frames_ahead_follow_the_car(tracker):
    road = toy.road(drives=1, seed=11)
    answer = drive_past(tracker, road)[15]
    true_mps = (road.position_m[20] - road.position_m[10])[:2] / (road.time_s[20] - road.time_s[10])
    assert np.linalg.norm(answer.velocity_mps - true_mps) < 0.25 * np.linalg.norm(true_mps)
    moved_m = road.position_m[20, :2] - road.position_m[15, :2]
    np.testing.assert_allclose(answer.position_ahead_m[4] - answer.position_m[:2], moved_m, atol=1)
    assert np.abs(np.array(answer.beams_ahead) - 1 - road.best_beam[16:21]).max() <= 3


def test_a_late_fix_is_moved_on_and_a_stale_one_is_dropped(toy_model):
    road = toy.road(drives=1, seed=11)

    def last_place_m(age_s, fixes_deg):
        def stamped(frame):
            stamp_s = None if age_s is None else frame.time_s - age_s
            link = replace(frame.links["car-0"], gnss_time_s=stamp_s)
            return replace(frame, links={"car-0": link})

        tracker = Tracker(toy_model, sensors="gnss")
        return drive_past(tracker, replace(road, gnss_deg=fixes_deg), stamped)[-1].position_m[:2]

    late_deg = road.gnss_deg[np.maximum(np.arange(30) - 3, 0)]
    on_time_m = last_place_m(None, road.gnss_deg)
    told, untold = (np.linalg.norm(last_place_m(s, late_deg) - on_time_m) for s in (0.3, None))
    assert told < untold / 2
    no_fix_m = last_place_m(None, np.full((30, 2), np.nan))
    for age_s in (2.0, -1.0):
        np.testing.assert_array_equal(last_place_m(age_s, road.gnss_deg), no_fix_m)


def test_vehicles_that_come_and_go_leave_nothing_behind(tracker):
    def held_bytes(steps):
        for step in steps:
            tracker.step(Frame(links={f"car-{step + n}": Link(gnss=FIX) for n in range(3)}))
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        settled, later = held_bytes(range(200)), held_bytes(range(200, 800))
    finally:
        tracemalloc.stop()
    assert later < 1.2 * settled


def test_beams_count_from_one(toy_road, tmp_path):
    tracker = Tracker(beamsight.train(toy_road, tmp_path / "m", method="hold"))
    frame = Frame(links={"car": Link()})
    assert sorted(tracker.step(frame)["car"].beams) == list(range(1, 65))
    tracker.observe("car", beams=[1, 64], power_db=[-3, -9])
    assert tracker.step(frame)["car"].beams[:2] == [1, 64]
    tracker.observe("car", best_beam=20)
    assert tracker.step(frame)["car"].beams[0] == 20


@pytest.mark.parametrize("gnss", [None, (np.nan, np.nan), (0.0, 0.0), (FIX[1], FIX[0]), (34, -112)])
def test_a_useless_fix_is_no_measurement_and_does_no_harm(tracker, gnss):
    lost = tracker.step(Frame(time_s=0, links={"car": Link(gnss=gnss)}))["car"]
    found = tracker.step(Frame(time_s=0.1, links={"car": Link(gnss=FIX)}))["car"]
    assert (lost.status, found.status) == ("no measurement yet", "ok")
    assert np.isfinite([*lost.position_m[:2], *found.position_m[:2], found.radius95_m]).all()


def test_a_vehicle_that_has_left_is_forgotten(tracker):
    tracker.step(Frame(time_s=0, links={"car": Link(gnss=FIX)}))
    assert tracker.step(Frame(time_s=6)) == {}
    with pytest.raises(BeamsightError, match="not tracked"):
        tracker.observe("car", best_beam=3)


def test_another_site_is_flagged(toy_model):
    tracker = Tracker(toy_model, origin_deg=(48.1, 11.6))
    estimate = tracker.step(Frame(links={"car": Link(gnss=(48.1, 11.6002))}))["car"]
    assert estimate.status == "unfamiliar site"


@pytest.mark.parametrize(
    ("report", "message"),
    [
        ({"power_db": np.zeros(32)}, "32 powers for 64 beams"),
        ({"beams": [0, 1], "power_db": [1, 2]}, "count from 1 to 64"),
        ({"beams": [1]}, "either power_db or best_beam"),
    ],
)
def test_a_bad_report_is_refused(tracker, report, message):
    tracker.step(Frame(links={"car": Link()}))
    with pytest.raises(BeamsightError, match=message):
        tracker.observe("car", **report)
