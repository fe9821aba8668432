"""The scene sensors' poses on a simulated street, without the survey that a download lacks."""

from dataclasses import replace

import numpy as np
import pytest

from beamsight.calibration.camera import fit_camera
from beamsight.calibration.lidar import fit_lidar
from beamsight.calibration.radar import fit_radar
from beamsight.recording.survey import Survey


@pytest.fixture(scope="module")
def site(small_street):
    return Survey(**small_street.site)


@pytest.fixture(scope="module")
def bare(small_street):
    return replace(small_street, site=None)


def heading_rad(pose):
    return np.deg2rad(pose.rotation_deg[2])


def test_the_lidars_pose_is_found_from_the_traffic(bare, site):
    lidar = fit_lidar(bare, bare.position_m[:, :2])
    np.testing.assert_allclose(lidar.rotation, site.lidar.world_from_sensor, atol=0.05)
    assert np.hypot(*(lidar.position_m - site.lidar.position_m)[:2]) < 2.5


def test_the_radars_heading_and_reach_are_found_from_the_traffic(bare, site):
    radar = fit_radar(bare, bare.position_m[:, :2])
    ahead = complex(*radar.rotation[:2, 0])
    expected = site.radar.max_range_m * np.exp(1j * heading_rad(site.radar))
    assert abs(radar.max_range_m * ahead / abs(ahead) / expected - 1) < 0.1
    assert radar.is_placed and np.linalg.det(radar.rotation) > 0


def test_the_cameras_heading_and_lens_are_found_from_boxes(bare, site):
    boxes = fit_camera(bare, bare.boxes.get, bare.position_m[:, :2])
    assert boxes.yaw_rad == pytest.approx(heading_rad(site.camera), abs=0.04)
    assert boxes.focal == pytest.approx(site.camera.focal_px / site.camera.width_px, rel=0.1)


def test_a_given_pose_is_used_as_it_is(small_street, site):
    lidar = fit_lidar(small_street, small_street.position_m[:, :2])
    np.testing.assert_array_equal(lidar.rotation, site.lidar.world_from_sensor)
