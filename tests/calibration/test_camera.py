from dataclasses import replace

import numpy as np
import pytest
from camera_scenes import box_of, crossing, traffic
from scipy.spatial.distance import pdist

from beamsight.calibration.camera import fit_camera
from beamsight.recording.survey import Pinhole
from beamsight.support.errors import BeamsightError

AWAY = Pinhole(position_m=(-12, -9, 8), rotation_deg=(1, 12, 28), focal_px=700)
PLACES_M = np.array([(25, 8), (40, 11.5), (55, 15), (45, 18.5)])


@pytest.fixture(scope="module")
def street():
    return traffic(AWAY)


def placed_m(camera, pose=AWAY):
    return np.vstack([camera.detect(box_of(pose, at)[None]).position_m for at in PLACES_M])


def error_m(camera, pose=AWAY):
    return np.linalg.norm(placed_m(camera, pose) - PLACES_M, axis=1).max()


def biased(recording, positions_m):
    bias_m = np.random.default_rng(1).normal(0, 2, (len(recording.tracks), 2))
    return positions_m + bias_m[recording.track_of_row]


def test_biased_gnss_locates_a_camera_far_from_the_array(street):
    recording, positions_m, boxes = street
    gnss_m = biased(recording, positions_m)
    gnss_m[::7] = np.nan
    camera = fit_camera(recording, boxes.__getitem__, gnss_m)
    assert camera.is_located
    assert error_m(camera) < 1.5
    assert 0.2 < camera.pose_error_m < 1.0
    assert camera.road_up_m is None


def test_landmarks_outweigh_gnss_that_is_all_off(street):
    recording, positions_m, boxes = street

    def landmarks(row):
        return np.vstack([positions_m[recording.instant == recording.instant[row]], (30, 2)])

    camera = fit_camera(recording, boxes.__getitem__, positions_m + 1.5, landmarks=landmarks)
    assert error_m(camera) < 0.4


def test_one_drive_of_one_car_locates_a_camera_of_another_aspect():
    pose = AWAY.model_copy(update={"width_px": 720, "focal_px": 500.0})
    recording, positions_m, boxes = traffic(pose, drives=1, cars=1, frames=50)
    camera = fit_camera(recording, boxes.__getitem__, positions_m)
    found_m = np.vstack([camera.detect(each).position_m for each in boxes])
    assert np.median(np.linalg.norm(found_m - positions_m, axis=1)) < 0.4


def test_a_lag_between_the_pictures_and_the_references_is_found(street):
    recording, positions_m, boxes = street
    earlier_m = recording.previous(recording.previous(positions_m))
    camera = fit_camera(recording, boxes.__getitem__, earlier_m)
    # Two frames are 0.2 s. With so few cars the prior still draws the estimate towards zero.
    assert -0.25 < camera.lag_s < -0.1


def test_references_of_other_traffic_leave_it_unlocated(street):
    recording, _, boxes = street
    assert not fit_camera(recording, boxes.__getitem__, traffic(AWAY, seed=5)[1]).is_located


def test_the_sizes_of_cars_alone_give_metres_and_the_same_each_time(street):
    recording, _, boxes = street
    camera, again = (fit_camera(recording, boxes.__getitem__, None) for _ in range(2))
    assert not camera.is_located
    assert camera.height_m == pytest.approx(8, rel=0.1)
    assert pdist(placed_m(camera)) == pytest.approx(pdist(PLACES_M), rel=0.15)
    assert np.array_equal(placed_m(camera), placed_m(again))


@pytest.mark.parametrize("array_height_m", [5.0, None])
def test_a_given_pose_is_kept_and_the_flow_of_crossing_roads_is_learnt(array_height_m):
    recording, _, boxes = traffic(AWAY, crossing)
    pose = AWAY.model_copy(update={"position_m": (-12, -9, 3)})
    site = {"camera": pose.model_dump(), "array_height_m": array_height_m}
    camera = fit_camera(replace(recording, site=site), boxes.__getitem__, None)
    assert camera.is_located
    assert camera.road_up_m == pytest.approx(-5, abs=0.2)
    for position_m, heading_rad in (((22, 10), 0), ((35, 34), np.pi / 2)):
        found = camera.detect(box_of(AWAY, position_m, heading_rad)[None])
        assert found.position_m[0] == pytest.approx(position_m, abs=1.0)
        assert abs(np.sin(found.heading_rad[0] - heading_rad)) < 0.15


def test_a_pose_below_the_road_is_refused(street):
    recording, _, boxes = street
    site = {"camera": {"position_m": (0, 0, -6)}, "array_height_m": 5.0}
    with pytest.raises(BeamsightError, match="below the road"):
        fit_camera(replace(recording, site=site), boxes.__getitem__, None)


@pytest.mark.parametrize("seen", [None, np.zeros((0, 4)), np.array([[0.5, 0.6, 0.1, 0.08]])])
def test_pictures_without_motion_leave_it_unlocated_but_usable(street, seen):
    recording, positions_m, _ = street
    camera = fit_camera(recording, lambda row: seen, positions_m, landmarks=lambda row: None)
    assert not camera.is_located
    assert np.isfinite(placed_m(camera)).all()
