"""The LiDAR's detector and calibration, on scans of boxes that a few lines of ray casting make."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from beamsight.calibration.lidar import fit_lidar
from beamsight.calibration.lidar_ground import ground_plane, ground_surface
from beamsight.perception.lidar import LidarDetector
from beamsight.perception.lidar_grid import TILE_M, squares
from beamsight.recording.lazy import LazyColumn
from beamsight.recording.recording import Recording
from beamsight.support.errors import BeamsightError

FRAMES, ARRAY_HEIGHT_M = 50, 6.0
CAR, BUS = (4.4, 1.8, 1.5), (12, 2.5, 3.2)
POSE = {"position_m": (3.0, -2.0, -1.0), "rotation_deg": (2.0, 8.0, 70.0)}
SCENERY = [((0, 38), 0, (60, 1, 6)), ((-8, -1), 0, (0.3, 0.3, 6))]


def traffic(frame):
    """By name: middle, heading in degrees, size. Roads cross, and none lies along an axis."""
    time_s = frame / 10

    def along(heading_deg, ahead_m, left_m, size_m=CAR):
        place = (ahead_m + 1j * left_m) * np.exp(1j * np.radians(heading_deg))
        return (place.real, place.imag), heading_deg, size_m

    return {
        "first": along(25, -20 + 10 * time_s, 10),
        "second": along(205, -35 + 9 * time_s, -14),
        "crossing": along(295, -4 + 7 * time_s, 18),
        "bus": along(25, -45 + 8 * time_s, -16, BUS),
        "waiting": along(115, -9 + 3 * max(time_s - 2.5, 0) ** 2, 26),
        "parked": along(25, -3, 6.5),
    }


def scan(boxes, pose=POSE, elevations_deg=None):
    """Each ray's first hit of the road or of a box, by the slab method, in the sensor's axes."""
    elevations_deg = np.arange(-35, 10, 1.0) if elevations_deg is None else elevations_deg
    up, round_ = np.meshgrid(np.radians(elevations_deg), np.radians(np.arange(0, 360, 0.6)))
    own = np.stack([np.cos(up) * np.cos(round_), np.cos(up) * np.sin(round_), np.sin(up)])
    own = own.reshape(3, -1) + 1e-9
    ray = Rotation.from_euler("xyz", pose["rotation_deg"], degrees=True).as_matrix() @ own
    origin_m = np.add(pose["position_m"], [0, 0, ARRAY_HEIGHT_M])
    range_m = np.where(ray[2] < 0, -origin_m[2] / ray[2], np.inf)
    for middle_m, heading_deg, size_m in [*boxes, *SCENERY]:
        turn = Rotation.from_euler("z", -heading_deg, degrees=True).as_matrix()
        start_m = turn @ (origin_m - [*middle_m, size_m[2] / 2])
        ends_m = (np.outer([-0.5, 0.5], size_m) - start_m)[..., None] / (turn @ ray)
        enter_m, leave_m = ends_m.min(axis=0).max(axis=0), ends_m.max(axis=0).min(axis=0)
        range_m = np.where((enter_m > 0) & (enter_m < leave_m), np.fmin(range_m, enter_m), range_m)
    return (own[:, range_m < 90] * range_m[range_m < 90]).T.astype(np.float32)


def recording(scans, site=None):
    """With two rows a frame: the vehicles `first` and `crossing`."""
    frame = np.repeat(np.arange(len(scans)), 2)
    return Recording(
        name="scans",
        frame=frame,
        drive=np.ones_like(frame),
        vehicle=np.tile(["first", "crossing"], len(scans)),
        time_s=frame / 10,
        lidar=LazyColumn(frame.astype(object), scans.__getitem__),
        site=site,
    )


def nearest(found, middle_m):
    distance_m = np.hypot(*(found.position_m - middle_m).T)
    return distance_m.argmin(), distance_m.min()


@pytest.fixture(scope="module")
def scans():
    return [scan(traffic(frame).values()) for frame in range(FRAMES)]


@pytest.fixture(scope="module")
def detector(scans):
    return fit_lidar(recording(scans, {"lidar": POSE}), None)


@pytest.mark.parametrize("frame", [3, 20, 45])
def test_every_vehicle_is_found_at_its_middle_and_nothing_else(detector, scans, frame):
    found, users = detector.detect(scans[frame]), traffic(frame)
    assert len(found) == len(users)
    for name, (middle_m, heading_deg, size_m) in users.items():
        index, miss_m = nearest(found, middle_m)
        assert miss_m < (0.8 if name == "bus" else 0.35), name
        assert found.size_m[index] == pytest.approx(size_m, rel=0.15), name
        assert abs(np.sin(found.heading_rad[index] - np.radians(heading_deg))) < 0.1, name
    assert detector.road_up_m == pytest.approx(-ARRAY_HEIGHT_M, abs=0.05)


def test_a_walker_and_a_cyclist_on_the_road_are_narrow(detector):
    walker = ((8, 14), 0, (0.4, 0.5, 1.75))
    cycle, rider = ((-7, 8), 25, (1.8, 0.3, 1.0)), ((-7, 8), 25, (0.4, 0.45, 1.75))
    found = detector.detect(scan([walker, cycle, rider]))
    assert len(found) == 2 and (found.size_m[:, 1] < 0.8).all()
    assert max(nearest(found, each[0])[1] for each in (walker, cycle)) < 0.4


def test_a_vehicle_that_a_pole_cuts_in_two_is_one(detector):
    pole, bus = ((3, 2), 0, (0.3, 0.3, 6)), ((3, 20), 0, BUS)
    found = detector.detect(scan([pole, bus]))
    assert len(found) == 2 and nearest(found, bus[0])[1] < 0.5


@pytest.mark.parametrize("hand", [1, -1])
def test_the_pose_comes_from_the_traffic(scans, hand):
    scans = [cloud * np.float32([1, hand, 1]) for cloud in scans]
    known_m = [traffic(frame)[name][0] for frame in range(FRAMES) for name in ("first", "crossing")]
    fitted = fit_lidar(recording(scans, {"array_height_m": ARRAY_HEIGHT_M}), np.array(known_m))
    assert fitted.is_placed
    assert fitted.position_m == pytest.approx(POSE["position_m"], abs=0.2)
    assert nearest(fitted.detect(scans[20]), traffic(20)["second"][0])[1] < 0.4


def test_a_planar_scanner_works_without_a_pose():
    pose = {"position_m": (0, 0, 0.8 - ARRAY_HEIGHT_M), "rotation_deg": (0, 0, 0)}
    scans = [scan([traffic(frame)["first"]], pose, [0]) for frame in range(FRAMES)]
    fitted = fit_lidar(recording(scans), None)
    found = fitted.detect(scans[35])
    assert not fitted.is_placed
    assert len(found) == 1 and nearest(found, traffic(35)["first"][0])[1] < 0.3


def test_the_ground_follows_a_crest_and_ignores_a_roof():
    flat_m = np.random.default_rng(0).uniform(-60, 60, (40_000, 2))
    true_m = -5 + 0.02 * flat_m[:, 1] - 4e-4 * flat_m[:, 0] ** 2
    roof_m = 1.5 * (np.abs(flat_m - [20, 5]) < [3, 2]).all(axis=1)
    points_m = np.column_stack([flat_m, true_m + roof_m])
    ground_m = ground_surface([points_m], *ground_plane(points_m))
    assert np.abs(ground_m[squares(points_m, TILE_M)] - true_m).max() < 0.25


def test_a_dead_or_moved_sensor_is_noticed(detector, scans):
    for dead in (np.zeros((0, 4)), np.zeros((9, 4)), np.full((9, 3), np.nan)):
        assert detector.detect(dead) is None
    assert not detector.detect(scans[0]).is_unfamiliar
    assert detector.detect(scan([], POSE | {"rotation_deg": (2, 8, 90)})).is_unfamiliar


def test_still_points_leave_out_the_traffic(detector, scans):
    still_m = detector.still_points_m(scans[20])
    raised_m = still_m[still_m[:, 2] > 0.3 - ARRAY_HEIGHT_M]
    assert (raised_m[:, 1] > 37).any()
    assert np.hypot(*(raised_m[:, :2] - traffic(20)["first"][0]).T).min() > 3


def test_a_stored_detector_gives_the_same(detector, scans):
    expected, (values, arrays) = detector.detect(scans[9]), detector.stored()
    found = LidarDetector.restored(values, arrays, "model").detect(scans[9])
    np.testing.assert_array_equal(found.position_m, expected.position_m)
    with pytest.raises(BeamsightError, match="wrong shapes"):
        LidarDetector.restored(values, arrays | {"flow": arrays["flow"][:9]}, "model")


def test_scans_without_points_are_refused():
    with pytest.raises(BeamsightError, match="have no points"):
        fit_lidar(recording([np.zeros((5, 4))] * 3), None)
