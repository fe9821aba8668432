import io
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import toy
from csi_scenes import turned
from radar_scenes import CHIRP, cube_of

from beamsight import BeamsightError
from beamsight.calibration.radar import fit_radar
from beamsight.recording.lazy import LazyColumn

AT_ORIGIN = {"position_m": (0, 0, 0)}
NOTHING = np.zeros((0, 3))


def detector_for(measurement, radar=AT_ORIGIN | CHIRP, **site):
    one = toy.road(drives=1, frames=1)
    column = LazyColumn.from_array(measurement[None])
    return fit_radar(replace(one, radar=column, site={"radar": radar, **site}), None)


def detect(measurement, *radar, **site):
    return detector_for(measurement, *radar, **site).detect(measurement)


@pytest.mark.parametrize("rotation_deg", [(0, 0, 0), (0, 12, 130), (5, 8, -40), (180, 10, 20)])
def test_a_given_pose_puts_a_cubes_echo_on_the_road(rotation_deg):
    sensor_m, yaw = np.array([3.0, -2.0, 0.5]), (0, 0, rotation_deg[2])
    offset_m, velocity_mps = turned([[11, 5, -5.7], [-6, 1, 0]], yaw)
    axes = turned(np.eye(3), rotation_deg).T
    cube = cube_of([offset_m @ axes], [velocity_mps @ axes], shape=(8, 128, 64))
    radar = CHIRP | {"position_m": sensor_m, "rotation_deg": rotation_deg}
    found = detect(cube, radar, array_height_m=6.0)
    np.testing.assert_allclose(found.position_m, [(sensor_m + offset_m)[:2]], atol=0.15)
    sight = offset_m[:2] / np.linalg.norm(offset_m[:2])
    np.testing.assert_allclose(found.radial_speed_mps, [velocity_mps[:2] @ sight], atol=0.1)
    np.testing.assert_array_equal(found.sensor_m, sensor_m[:2])


def test_transmitters_in_turn_are_found_and_do_not_bend_the_bearing():
    cube = cube_of([[20, -6, 0]], [[-10, 0, 0]], shape=(8, 128, 64), transmitters=2)
    detector = detector_for(cube)
    assert detector.num_transmitters == 2
    np.testing.assert_allclose(detector.detect(cube).position_m, [[20, -6]], atol=0.2)


def test_a_cars_scatterers_are_one_object_and_its_neighbour_another():
    car_m = np.array([[18, 0.7, 0], [19.2, -0.7, 0], [20.5, 0.6, 0], [22, -0.5, 0]])
    place_m = np.vstack([car_m, car_m + np.array([0.6, 4, 0])])
    found = detect(cube_of(place_m, np.repeat([[7, 0, 0], [-7, 0, 0]], 4, axis=0)))
    order = np.argsort(found.radial_speed_mps)
    np.testing.assert_allclose(found.position_m[order], [[20.6, 4], [20, 0]], atol=1.1)


def test_noise_and_strong_still_clutter_give_no_detection():
    walls_m = [[9, 2, 0], [17, -8, 0], [30, 1, 0]]
    cubes = [cube_of(walls_m, np.zeros((3, 3)), strength=300, seed=seed) for seed in range(30)]
    detector = detector_for(cubes[0])
    assert [len(detector.detect(cube)) for cube in cubes] == [0] * 30


def test_the_covariance_holds_the_bearing_of_a_weak_echo():
    truth_m = np.array([30.0, 20.0])
    cubes = [cube_of([[*truth_m, 0]], [[5, 0, 0]], strength=0.07, seed=n) for n in range(60)]
    found = [each for each in map(detector_for(cubes[0]).detect, cubes) if len(each)]
    assert len(found) > 50
    miss_m = np.array([each.position_m[0] - truth_m for each in found])
    covariance_m2 = np.array([each.covariance_m2[0] for each in found])
    squared = np.einsum("di,dij,dj->d", miss_m, np.linalg.inv(covariance_m2), miss_m)
    assert np.mean(squared < 5.99) > 0.9
    widest = np.linalg.eigh(covariance_m2[0])[1][:, 1]
    assert abs(widest @ truth_m) < 0.2 * np.linalg.norm(truth_m)


def test_real_samples_give_no_mirror_image():
    found = detect(cube_of([[12, 3, 0]], [[5, 0, 0]]).real.astype(np.complex64))
    np.testing.assert_allclose(found.position_m, [[12, 3]], atol=0.3)


@pytest.mark.parametrize("value", [0, np.nan, np.inf])
def test_a_blank_or_broken_cube_is_a_failed_sensor(value):
    cube = cube_of(NOTHING, NOTHING)
    assert detector_for(cube).detect(np.full_like(cube, value)) is None


def test_a_list_is_turned_into_the_world_without_its_still_and_invalid_points():
    listed = np.array([[20, 0, -8], [20, 3.5, -8], [-15, 1, 4], [9, 9, 0], [np.nan, 1, 5]])
    detector = detector_for(listed, {"position_m": (1, 2, 0), "rotation_deg": (0, 0, 90)})
    found = detector.detect(listed)
    np.testing.assert_allclose(found.position_m, [[1, 22], [-2.5, 22], [0, -13]], atol=1e-6)
    np.testing.assert_allclose(found.radial_speed_mps, [-8, -8, 4])
    assert len(detector.detect(NOTHING)) == 0
    assert detector.detect(np.full((2, 3), np.nan)) is None


def test_what_does_not_fit_the_calibration_is_refused():
    cube = cube_of(NOTHING, NOTHING)
    with pytest.raises(BeamsightError, match=r"shape \(4, 64, 64\), .* on \(4, 128, 64\)"):
        detector_for(cube).detect(cube[:, :64])
    with pytest.raises(BeamsightError, match="5,000 detections in a frame; the limit is 4,096"):
        detector_for(NOTHING).detect(np.ones((5000, 3)))


@pytest.mark.parametrize("kind", ["cube", "list"])
def test_traffic_gives_the_pose_the_handedness_and_the_scales(kind):
    """The radar's y runs to its right, and the cube's chirps are stored last first."""
    road = toy.road(drives=6, frames=30, vehicles=2)
    truth_m, sensor_m = road.position_m[:, :2], np.array([-2.0, 3.0])
    velocity_mps = np.zeros_like(truth_m)
    for rows in road.tracks:
        velocity_mps[rows, 1] = np.polyfit(road.time_s[rows], truth_m[rows, 1], 1)[0]
    local_m, local_mps = (
        turned(np.pad(values, [(0, 0), (0, 1)]), (0, 0, 15)) * [1, -1, 1]
        for values in (truth_m - sensor_m, velocity_mps)
    )
    radial_mps = np.sum(local_m * local_mps, axis=1) / np.linalg.norm(local_m, axis=1)
    pairs = np.arange(len(road)).reshape(-1, 2)
    if kind == "cube":
        frames = [cube_of(local_m[p], local_mps[p], shape=(4, 64, 64))[..., ::-1] for p in pairs]
    else:
        frames = [np.column_stack([local_m[p, :2], radial_mps[p]]) for p in pairs]
    column = LazyColumn.from_array(np.repeat(frames, 2, axis=0))
    fitted = fit_radar(replace(road, radar=column), truth_m)
    detector = type(fitted).restored(*fitted.stored(), "radar")
    assert detector.is_placed
    found = detector.detect(frames[33])
    order = np.argsort(found.position_m[:, 0])[::-1]
    np.testing.assert_allclose(found.position_m[order], truth_m[pairs[33]], atol=0.5)
    np.testing.assert_allclose(found.radial_speed_mps[order], radial_mps[pairs[33]], rtol=0.1)


def test_with_neither_site_nor_references_it_says_that_it_is_not_placed():
    cube = cube_of([[12, 3, 0]], [[5, 0, 0]])
    detector = detector_for(cube, None)
    assert not detector.is_placed
    assert np.isnan(detector.detect(cube).radial_speed_mps).tolist() == [True]


def test_the_three_movers_of_a_real_frame(real_data):
    """A cyclist and a walker recede on either side at about 3.6 m. A car closes at 18 to 21 m."""
    with zipfile.ZipFile(real_data / "radar-frame.zip") as archive:
        cube = np.load(io.BytesIO(archive.read("radar-frame/cube.npy"))) @ [1, 1j]
    found = detect(cube, AT_ORIGIN | CHIRP | {"slope_hz_per_s": 21e12, "chirp_period_s": 120e-6})
    range_m = np.linalg.norm(found.position_m, axis=1)
    *near, car = np.argsort(range_m)
    assert len(near) == 2
    np.testing.assert_allclose(range_m[near], 3.6, atol=0.5)
    assert (found.radial_speed_mps[near] > 0).all() and found.position_m[near, 1].prod() < 0
    assert 18 < range_m[car] < 21
    assert found.radial_speed_mps[car] == pytest.approx(-6.3, abs=0.3)
