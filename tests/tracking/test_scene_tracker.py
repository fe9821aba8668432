"""The scene tracker, on invented detections of known motions."""

from dataclasses import fields, replace

import numpy as np
import pytest

from beamsight.perception.detections import Detections
from beamsight.tracking.scene import CONFIRMED, MAX_TRACKS, SceneTracker

STEP_S = 0.1


def seen(position_m, error_m=0.15, **more):
    """From a sensor at the origin. `error_m` is one number, or those east and north."""
    position_m = np.array(position_m, float).reshape(-1, 2)
    count = len(position_m)
    usual = {
        "covariance_m2": np.tile(np.eye(2) * np.square(error_m), (count, 1, 1)),
        "size_m": np.full((count, 3), np.nan),
        "radial_speed_mps": np.full(count, np.nan),
        "sensor_m": np.zeros(2),
    }
    return Detections(position_m=position_m, **usual | {k: np.array(v) for k, v in more.items()})


def run(frames, age_s=None):
    tracker = SceneTracker()
    return [tracker.step(STEP_S, frame, age_s) for frame in frames]


def drive(count, start_m=(20, 10), velocity_mps=(10, 0)):
    return start_m + np.outer(np.arange(count) * STEP_S, velocity_mps)


def test_vehicles_that_pass_each_other_keep_their_numbers():
    random = np.random.default_rng(0)
    paths_m = np.stack([drive(50), drive(50, (70, 13), (-10, 0)), drive(50, (45, -30), (0, 12))], 1)
    noisy_m = paths_m + random.normal(0, 0.1, paths_m.shape)
    frames = [noisy_m[0], *(random.permutation(frame) for frame in noisy_m[1:])]
    first, *_, last = run({"lidar": seen(frame)} for frame in frames)
    assert (first.existence < CONFIRMED).all() and (last.existence > CONFIRMED).all()
    assert list(first.number) == list(last.number) == [1, 2, 3]
    np.testing.assert_allclose(last.mean[:, :2], paths_m[-1], atol=0.3)
    np.testing.assert_allclose(last.mean[:, 2:], [[10, 0], [-10, 0], [0, 12]], atol=1)
    np.testing.assert_allclose(np.cos(last.heading_rad), [1, -1, 0], atol=0.1)


def test_a_track_coasts_through_an_occlusion_and_dies_after_a_longer_one():
    path_m = drive(90)
    hidden = {*range(20, 40), *range(50, 90)}
    tracks = run({"lidar": seen([] if i in hidden else p)} for i, p in enumerate(path_m))
    assert tracks[39].unseen_s == pytest.approx([2.0])
    assert tracks[39].covariance[0, 0, 0] > 10 * tracks[19].covariance[0, 0, 0]
    assert list(tracks[49].number) == [1]
    assert not len(tracks[-1])


@pytest.mark.parametrize("sensor", ["lidar", "radar"])
def test_a_vehicle_that_stops_keeps_its_track_and_heading(sensor):
    speed_mps = np.r_[np.full(10, 8), np.linspace(8, 0, 40), np.zeros(200), np.linspace(0, 6, 30)]
    north_m = 15 + np.cumsum(speed_mps) * STEP_S
    frames = [seen([0, y]) for y in north_m]
    if sensor == "radar":  # It sees only what moves.
        frames = [
            seen([0, y], 0.9, radial_speed_mps=[v]) if v > 0.4 else seen([])
            for y, v in zip(north_m, speed_mps, strict=True)
        ]
    tracks = run({sensor: frame} for frame in frames)
    assert tracks[249].mean[0] == pytest.approx([0, north_m[249], 0, 0], abs=0.7)
    assert tracks[249].heading_rad == pytest.approx([np.pi / 2], abs=0.05)
    assert tracks[249].existence[0] > CONFIRMED
    assert list(tracks[-1].number) == [1]


def test_a_biased_camera_neither_drags_nor_doubles_a_lidar_track():
    path_m = drive(60)
    tracks = run(
        {"lidar": seen(p), "camera": seen(p + np.array([3, 0.2]), (2.5, 0.2))} for p in path_m
    )
    assert {len(each) for each in tracks} == {1}
    assert np.hypot(*tracks[-1].mean[0, :2] - path_m[-1]) < 0.1


def test_the_covariance_holds_slow_errors():
    random, count = np.random.default_rng(1), 150
    path_m = drive(count)[:, None] + np.outer(np.arange(40) * 25, [0, 1]) - [0, 500]
    error_m, kept, distances2, tracker = random.normal(size=(40, 2)), 0.95, [], SceneTracker()
    for true_m in path_m:
        error_m = kept * error_m + np.sqrt(1 - kept**2) * random.normal(size=(40, 2))
        found_m = true_m + 0.7 * error_m + 0.7 * random.normal(size=(40, 2))
        tracks = tracker.step(STEP_S, {"lidar": seen(found_m, 1.0)})
        own = np.linalg.norm(true_m[:, None] - tracks.mean[:, :2], axis=-1).argmin(axis=1)
        miss_m, weight = (
            tracks.mean[own, :2] - true_m,
            np.linalg.inv(tracks.covariance[own, :2, :2]),
        )
        distances2.append(np.einsum("ta,tab,tb->t", miss_m, weight, miss_m))
    assert np.mean(np.array(distances2) < 5.99) == pytest.approx(0.95, abs=0.04)


def test_one_view_given_twice_counts_once():
    frames = [seen(p, (2, 0.2)) for p in drive(20)]
    once = run({"boxes": each} for each in frames)[-1]
    twice = run({"boxes": each, "camera": each} for each in frames)[-1]
    elsewhere = np.array([0.0, 30.0])
    two = run({"boxes": each, "camera": replace(each, sensor_m=elsewhere)} for each in frames)[-1]
    np.testing.assert_array_equal(twice.covariance, once.covariance)
    assert two.covariance[0, 0, 0] < 0.7 * once.covariance[0, 0, 0]


def test_a_radar_gives_the_speed_at_once():
    [tracks] = run([{"radar": seen([0, 40], 1.0, radial_speed_mps=[-7.0])}])
    assert tracks.mean[0] == pytest.approx([0, 40, 0, -7], abs=0.1)


def test_late_detections_are_moved_on():
    path_m = drive(30)
    tracks = run(({"lidar": seen(p - [2, 0])} for p in path_m), {"lidar": 0.2})[-1]
    assert tracks.mean[0, :2] == pytest.approx(path_m[-1], abs=0.05)
    assert tracks.unseen_s == pytest.approx([0.2])


def test_the_best_views_decide_the_size():
    glimpse = {"size_m": [[4.4, 1.8, 1.5]], "size_error_m": [[3, 1, 0.8]]}
    whole = {"size_m": [[12, 2.5, 3.3]], "size_error_m": [[0.7, 0.2, 0.2]]}
    tracks = run(
        {"lidar": seen(p, **whole if i == 5 else glimpse)} for i, p in enumerate(drive(20))
    )
    assert tracks[-1].size_m[0] == pytest.approx([12, 2.5, 3.3], rel=0.06)


def test_clutter_and_a_lasting_glimpse_are_never_confirmed():
    random = np.random.default_rng(2)
    glimpse = seen([150, 150], confidence=[0.3])
    frames = (
        {"lidar": glimpse, "radar": seen(random.uniform(-99, 99, (3, 2)), 1)} for _ in range(200)
    )
    assert max(tracks.existence.max() for tracks in run(frames)) < CONFIRMED


def test_the_state_is_bounded_and_survives_bad_numbers_and_odd_steps():
    tracker = SceneTracker()
    crowd = seen(np.argwhere(np.ones((20, 20))) * 10)
    assert len(tracker.step(0, {"lidar": crowd})) == MAX_TRACKS
    assert len(tracker.step(0, {})) == MAX_TRACKS
    bad = {"lidar": seen([[np.nan, 0], [np.inf, 1], [0, 0]], 0), "camera": seen([50, 50], np.nan)}
    tracker.step(1e6, bad)
    tracks = tracker.step(STEP_S, bad)
    assert list(tracks.number) == [MAX_TRACKS + 1] and np.isfinite(tracks.covariance).all()


def test_tracks_are_copies_and_repeat_exactly():
    frames = [{"lidar": seen(p)} for p in drive(5)]
    tracker = SceneTracker()
    for frame, expected in zip(frames, run(frames), strict=True):
        tracks = tracker.step(STEP_S, frame)
        for field in fields(tracks):
            np.testing.assert_array_equal(
                getattr(tracks, field.name), getattr(expected, field.name)
            )
            getattr(tracks, field.name)[:] = 0
