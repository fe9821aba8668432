"""The scene front ends, without the poses and calibration that a DeepSense download lacks."""

from dataclasses import replace

import numpy as np
import pytest
from beamsight.sensors.scene import alignment
from beamsight.sensors.scene.boxes import BoxesFrontEnd
from beamsight.sensors.scene.camera import THRESHOLD, CameraFrontEnd
from beamsight.sensors.scene.lidar import LidarFrontEnd
from beamsight.sensors.scene.radar import RadarFrontEnd

from beamsight.formats.decoders import decode_image
from beamsight.recording.lazy import LazyColumn
from beamsight.recording.recording import Recording
from beamsight.recording.survey import Survey
from beamsight.sensors.observations import observe_rows
from beamsight.sensors.published import ImageFrontEnd


@pytest.fixture(scope="module")
def site(small_street):
    return Survey(**small_street.site)


@pytest.fixture(scope="module")
def bare(small_street):
    return replace(small_street, site=None)


def heading_rad(pose):
    return np.deg2rad(pose.rotation_deg[2])


def test_the_lidars_pose_is_found_from_the_traffic(bare, site):
    turn = LidarFrontEnd.fit(bare).world_from_sensor
    np.testing.assert_allclose(turn[:, :3], site.lidar.world_from_sensor, atol=0.05)
    assert np.hypot(*(turn[:2, 3] - site.lidar.position_m[:2])) < 2.5


def test_the_radars_heading_and_reach_are_found_from_the_traffic(bare, site):
    radar = RadarFrontEnd.fit(bare)
    expected = site.radar.max_range_m * np.exp(1j * heading_rad(site.radar))
    assert abs(complex(*radar.turn) / expected - 1) < 0.1
    assert not radar.mirrored


def test_the_cameras_heading_and_lens_are_found_from_boxes(bare, site):
    boxes = BoxesFrontEnd.fit(bare)
    assert boxes.heading_rad == pytest.approx(heading_rad(site.camera), abs=0.04)
    assert boxes.focal == pytest.approx(site.camera.focal_px / site.camera.width_px, rel=0.1)


def test_a_given_pose_is_used_as_it_is(small_street, site):
    turn = LidarFrontEnd.fit(small_street).world_from_sensor
    np.testing.assert_array_equal(turn[:, :3], site.lidar.world_from_sensor)


@pytest.mark.parametrize("mirrored", [False, True])
def test_alignment_finds_the_one_vehicle_among_decoys(mirrored):
    random = np.random.default_rng(0)
    seen = random.uniform(5, 40, (150, 8)) + 1j * random.uniform(-15, 15, (150, 8))
    truth = alignment.Similarity(np.exp(2j), 12 - 9j, mirrored)
    vehicles_m = truth.apply(seen[:, :1]) + random.normal(0, 0.5, (150, 2)).view(complex)
    pairs = alignment.Pairs.of(list(vehicles_m), list(random.permuted(seen, axis=1)))
    found = alignment.similarity(pairs, in_metres=True)
    assert np.abs(found.apply(seen) - truth.apply(seen)).max() < 0.5


def test_radar_finds_a_moving_echo_under_far_stronger_still_ones():
    antenna, sample, chirp = np.ogrid[:4, :256, :128]

    def echo(range_m, angle_rad, turns_a_chirp):
        phase = sample * range_m / 50 + antenna * np.sin(angle_rad) / 2 + chirp * turns_a_chirp
        return np.exp(2j * np.pi * phase)

    noise = np.random.default_rng(0).normal(size=(4, 256, 256)).view(complex)
    cube = 300 * echo(0.1, 0, 0) + 30 * echo(20, -0.2, 0) + echo(20, 0.5, 0.2) + noise
    objects, _ = RadarFrontEnd(num_samples=256).find(cube.astype(np.complex64))
    np.testing.assert_allclose(objects.place_m[0], [20 * np.cos(0.5), 20 * np.sin(0.5)], atol=0.3)


def test_a_scene_is_encoded_once_and_again_for_other_settings(small_street):
    reads = []

    def read(key):
        reads.append(key)
        return small_street.camera.read(key)

    drive = small_street.select(small_street.drive == 1)
    drive = replace(drive, camera=LazyColumn(drive.camera.keys, read)).with_caches()
    seen = observe_rows(drive, np.arange(len(drive)), ["camera"])
    first, again, larger = (ImageFrontEnd(size_px=n).features(seen) for n in (32, 32, 48))
    assert len(reads) == 2 * len(np.unique(drive.frame))
    np.testing.assert_array_equal(first, again)
    assert larger.shape[1:] == (48, 48, 3)


def test_a_real_car_stands_out_at_night(real_data):
    files = sorted((real_data / "scenario5-frames").glob("*.jpg"))
    images = np.array([decode_image(file.read_bytes()) for file in files])
    count = len(images)
    night = Recording(
        name="night",
        frame=np.arange(count),
        drive=np.ones(count, int),
        vehicle=np.full(count, "car"),
        camera=LazyColumn.from_array(images),
    )
    camera = CameraFrontEnd.fit(night)
    middles = [camera.boxes(image)[0][0, 0] for image in images]
    # The most prominent box is the car's if it crosses the picture steadily.
    assert abs(np.corrcoef(middles, np.arange(count))[0, 1]) > 0.97
    assert np.ptp(middles) > 0.2
    contrast = camera.contrast(images[count // 2])[0]
    assert contrast.max() > 4 * THRESHOLD
    assert np.mean(contrast > THRESHOLD) < 0.1
