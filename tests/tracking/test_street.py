"""A sensor that repeats itself: a fault in moving traffic, and the truth in a street at rest."""

import numpy as np
import pytest
from link_scenes import STEP_S, moving

from beamsight.perception.detections import Detections
from beamsight.tracking.scene import CONFIRMED
from beamsight.tracking.street import Street


def seen_at(position_m):
    return Detections(
        position_m=np.array([position_m], float),
        covariance_m2=0.3**2 * np.eye(2)[None],
        size_m=np.full((1, 3), np.nan),
        radial_speed_mps=np.full(1, np.nan),
        sensor_m=np.zeros(2),
    )


def watched(**paths_m):
    """Each frame's tracks, from what each sensor gives for one vehicle."""
    street = Street({})
    return [
        street.step(dict(zip(paths_m, map(seen_at, places_m), strict=True)), STEP_S, {}).tracks
        for places_m in zip(*paths_m.values(), strict=True)
    ]


def test_a_parked_vehicles_unchanged_box_stays_tracked():
    last = watched(boxes=np.tile((20, 10), (80, 1)))[-1]
    assert list(last.number) == [1] and last.existence[0] >= CONFIRMED
    assert last.unseen_s[0] == 0


@pytest.mark.parametrize("braking_mps2", [1.0, 3.0, 6.0])
def test_a_vehicle_that_brakes_to_a_stop_stays_tracked(braking_mps2):
    speed_mps = np.clip(10 - braking_mps2 * (np.arange(170) * STEP_S - 1), 0, 10)
    path_m = np.column_stack([np.full(170, 20), np.cumsum(speed_mps) * STEP_S - 30])
    last = watched(boxes=path_m)[-1]
    assert list(last.number) == [1] and last.unseen_s[0] == 0
    np.testing.assert_allclose(last.mean[0], [*path_m[-1], 0, 0], atol=0.3)


def test_a_frozen_sensor_in_moving_traffic_is_ignored_until_it_thaws():
    path_m = moving((20, -20), (0, 10), 60)[:, :2]
    frozen_m = path_m.copy()
    frozen_m[20:50] = path_m[19]
    tracks = watched(boxes=frozen_m, lidar=path_m)
    assert all(list(each.number) == [1] for each in tracks)
    found_m = np.array([each.mean[0, :2] for each in tracks])
    np.testing.assert_allclose(found_m[10:], path_m[10:], atol=0.3)


def test_a_sensor_that_froze_on_a_street_at_rest_is_ignored_once_traffic_comes():
    street, parked = Street({}), seen_at((20, 10))
    for state in moving((30, -20), (0, 10), 20):
        tracks = street.step({"boxes": parked, "lidar": seen_at(state[:2])}, STEP_S, {}).tracks
    assert tracks.unseen_s[np.hypot(*(tracks.mean[:, :2] - (20, 10)).T) < 1].min(initial=9) > 0.5


def test_the_only_sensor_freezing_leaves_no_standing_ghost():
    path_m = moving((20, -20), (0, 10), 120)[:, :2]
    path_m[20:] = path_m[19]
    tracks = watched(boxes=path_m)
    assert tracks[25].mean[0, 1] == pytest.approx(5, abs=0.5)
    assert not len(tracks[-1])
