"""A pose comes back from traffic in which nothing says which detection is which vehicle."""

import numpy as np
import pytest

from beamsight.calibration.rigid import PlanarPose, fit_pose


def traffic(pose, bias_m, seed=0):
    """Thirty passes on four lanes, each with 4 connected vehicles among 14, and some missed."""
    random = np.random.default_rng(seed)
    vehicles_m, detections = [], []
    for _ in range(30):
        lane = random.integers(4, size=14)
        start_m = np.column_stack([random.uniform(-60, 60, 14), 10 + 3.2 * lane])
        speed_mps = random.uniform(6, 12, 14) * np.where(lane < 2, 1, -1)
        drift_m = random.normal(0, bias_m, (4, 2))
        for time_s in range(5):
            true_m = start_m + np.outer(speed_mps * time_s, [1, 0])
            seen_m = (true_m + random.normal(0, 0.2, true_m.shape))[random.random(14) < 0.85]
            vehicles_m.append(true_m[:4] + drift_m)
            own = np.linalg.solve(pose.matrix, (seen_m - pose.shift_m).T).T
            detections.append(random.permutation(own))
    return vehicles_m, detections


@pytest.mark.parametrize(("bias_m", "allowed_m"), [(0.0, 0.1), (2.5, 1.0)])
@pytest.mark.parametrize(("scale", "is_mirrored"), [(1.0, False), (0.2, True)])
def test_the_pose_is_found(bias_m, allowed_m, scale, is_mirrored):
    true = PlanarPose(rotation_rad=2.2, shift_m=(4.0, -7.0), scale=scale, is_mirrored=is_mirrored)
    vehicles_m, detections = traffic(true, bias_m)
    pose = fit_pose(vehicles_m, detections, free_scale=scale != 1, may_mirror=is_mirrored)
    points = np.concatenate(detections)
    assert pose.is_mirrored == is_mirrored
    assert np.linalg.norm(pose.apply(points) - true.apply(points), axis=1).mean() < allowed_m
    assert pose.residual_m == pytest.approx(max(bias_m, 0.2), rel=0.3)


def test_numbered_vehicles_give_the_pose_as_well_as_their_biases_allow():
    vehicles_m, detections = traffic(PlanarPose(), 2.5)
    numbers = [4 * (frame // 5) + np.arange(4) for frame in range(len(vehicles_m))]
    pose = fit_pose(vehicles_m, detections, numbers=numbers)
    assert 0.8 < pose.error_m / (2.5 * np.sqrt(2 / 120)) < 2
    assert np.hypot(*pose.shift_m) < 2.5 * pose.error_m


def test_a_mirror_comes_before_the_rotation():
    pose = PlanarPose(rotation_rad=np.pi / 2, shift_m=(10.0, 0.0), scale=2.0, is_mirrored=True)
    assert pose.apply(np.array([1.0, 3.0])) == pytest.approx([16, 2])


def test_other_traffic_on_the_same_road_gives_no_pose():
    assert fit_pose(traffic(PlanarPose(), 1.0)[0], traffic(PlanarPose(), 1.0, seed=1)[1]) is None


@pytest.mark.parametrize("position_m", [np.nan, 5.0])
def test_unknown_or_motionless_vehicles_give_no_pose(position_m):
    assert fit_pose([np.full((1, 2), position_m)] * 20, [np.ones((3, 2))] * 20) is None
