"""Every road user's track, from `predict` and from `Tracker`."""

from dataclasses import asdict, replace

import numpy as np
import pandas as pd
import pytest
from link_scenes import road_with_boxes

import beamsight
from beamsight import BeamsightError, Frame, Link, Tracker

UNSEEN = road_with_boxes(drives=2, vehicles=2, seed=5)
MEASURES = [
    *("east_m", "north_m", "east_mps", "north_mps"),
    *("length_m", "width_m", "height_m", "heading_deg"),
]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """With no position labels, so that only the camera can correct the fixes."""
    road = replace(road_with_boxes(drives=8, vehicles=2), position_m=None)
    return beamsight.train(road, tmp_path_factory.mktemp("tracks") / "model", method="kalman")


@pytest.fixture(scope="module")
def tracks(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("tracks") / "tracks.csv"
    beamsight.predict(model, UNSEEN, tracks=path)
    return pd.read_csv(path, keep_default_na=False)


def test_the_table_has_each_track_once_a_frame_and_each_link_on_one_track(tracks):
    assert list(tracks) == ["drive", "frame", "track", *MEASURES, "vehicle"]
    assert not tracks.duplicated(["drive", "frame", "track"]).any()
    assert not tracks[tracks["vehicle"] != ""].duplicated(["drive", "frame", "vehicle"]).any()


def test_the_links_are_on_their_own_tracks_and_the_other_car_is_there_too(tracks):
    east_m, north_m, _ = UNSEEN.position_m.T
    keys = {"frame": UNSEEN.frame, "vehicle": UNSEEN.vehicle}
    linked = tracks.merge(pd.DataFrame(keys | {"east": east_m, "north": north_m}))
    error_m = np.hypot(linked["east_m"] - linked["east"], linked["north_m"] - linked["north"])
    assert (error_m < 1.5).sum() > 0.8 * len(UNSEEN)
    other = tracks[(tracks["east_m"] - 24).abs() < 2]
    assert other["frame"].nunique() > 0.7 * len(np.unique(UNSEEN.frame))
    assert (other["vehicle"] == "").all()


def test_the_tracker_gives_the_same_tracks(model, tracks):
    tracker, given = Tracker(model), []
    assert tracker.tracks == []
    for drive in (1, 2):
        tracker.reset()
        road = UNSEEN.select(UNSEEN.drive == drive)
        for rows, frame in road.frames():
            tracker.step(frame)
            for row in rows:
                tracker.observe(road.vehicle[row], power_db=road.power_db[row])
            given += [
                (
                    *(drive, road.frame[rows[0]], user.track),
                    *(*user.position_m, *user.velocity_mps, *user.size_m, user.heading_deg),
                    user.vehicle or "",
                )
                for user in tracker.tracks
            ]
    pd.testing.assert_frame_equal(pd.DataFrame(given, columns=tracks.columns), tracks, atol=1e-4)


def test_road_users_are_tracked_while_no_vehicle_is_connected(model):
    tracker = Tracker(model)
    for _, frame in list(UNSEEN.frames())[:8]:
        assert tracker.step(replace(frame, links={})) == {}
    assert [user.vehicle for user in tracker.tracks] == [None] * 3


@pytest.mark.parametrize(
    "fault",
    [{"boxes": np.ones((2, 3))}, {"links": {"new": Link(gnss=(1,))}}, {"scene_time_s": {"x": 0}}],
)
def test_a_refused_frame_changes_nothing(model, fault):
    def answers(is_disturbed):
        tracker, given = Tracker(model), []
        for rows, frame in list(UNSEEN.frames())[:12]:
            given += [*tracker.step(frame).values()]
            tracker.observe("car-0", power_db=UNSEEN.power_db[rows[0]])
            if is_disturbed:
                with pytest.raises(BeamsightError):
                    tracker.step(replace(frame, time_s=frame.time_s + 60, **fault))
            given += tracker.tracks
        return [asdict(each) for each in given]

    np.testing.assert_equal(answers(True), answers(False))


def test_tracks_need_a_scene_sensor_that_is_calibrated_and_on(model, tmp_path):
    out, path = tmp_path / "out.csv", tmp_path / "tracks.csv"
    for unfit, sensors in [("kalman", None), (model, "gnss,sweep")]:
        with pytest.raises(BeamsightError, match="gives no tracks"):
            beamsight.predict(unfit, UNSEEN, out, tracks=path, sensors=sensors)
    assert not list(tmp_path.iterdir())
    tracker = Tracker(model, sensors="gnss")
    tracker.step(Frame())
    with pytest.raises(BeamsightError, match="gives no tracks"):
        _ = tracker.tracks


def test_only_an_earlier_table_of_tracks_is_written_over(model, tmp_path):
    short = UNSEEN.select(np.arange(20))
    out, path, own = (tmp_path / name for name in ("out.csv", "tracks.csv", "own.csv"))
    own.write_text("drive,frame,note\n1,1,mine\n")
    beamsight.predict(model, short, out, tracks=path)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    for predictions, tracks in [(out, own), (None, out), (path, None), (path, path)]:
        with pytest.raises(BeamsightError):
            beamsight.predict(model, UNSEEN, predictions, tracks=tracks)
    with pytest.raises(BeamsightError, match="both the predictions and the tracks"):
        beamsight.predict(model, short, tmp_path / "new.csv", tracks=tmp_path / "new.csv")
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before
    beamsight.predict(model, UNSEEN, out, tracks=path)
    assert len(path.read_bytes()) > len(before[path])


def test_an_empty_street_gives_a_table_with_no_rows(model, tmp_path):
    empty = replace(UNSEEN, boxes=replace(UNSEEN.boxes, read=lambda _: np.zeros((0, 4))))
    table = beamsight.predict(model, empty, tracks=tmp_path / "tracks.csv")
    assert pd.read_csv(tmp_path / "tracks.csv").empty
    assert np.isfinite(table["east_m"]).all()
