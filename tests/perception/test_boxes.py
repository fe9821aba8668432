import numpy as np
import pytest
from camera_scenes import TRUCK_M, box_of
from scipy.stats import chi2

from beamsight.perception.boxes import BoxesDetector
from beamsight.recording.survey import Pinhole

HIGH = Pinhole(position_m=(3, -2, 9), rotation_deg=(2, 16, 25), focal_px=800)
LOW = Pinhole(position_m=(0, 0, 2.5), rotation_deg=(0, 3, 20), focal_px=600)
UPRIGHT = Pinhole(position_m=(0, 0, 7), rotation_deg=(-3, 20, 20), width_px=540, height_px=960)


def detector(pose, heading_rad=0.0):
    roll_rad, pitch_rad, yaw_rad = np.radians(pose.rotation_deg)
    doubled = 2 * (heading_rad - yaw_rad)
    return BoxesDetector(
        position_m=pose.position_m[:2],
        height_m=pose.position_m[2],
        yaw_rad=yaw_rad,
        pitch_rad=pitch_rad,
        roll_rad=roll_rad,
        focal=pose.focal_px / pose.width_px,
        aspect=pose.width_px / pose.height_px,
        flow=0.97 * np.array([[[np.cos(doubled), np.sin(doubled)]]]),
    )


def distance(found, position_m):
    miss_m = found.position_m[0] - position_m
    return miss_m @ np.linalg.solve(found.covariance_m2[0], miss_m)


@pytest.mark.parametrize("pose", [HIGH, LOW, UPRIGHT])
@pytest.mark.parametrize("heading_rad", [0.0, 0.9, -1.4])
@pytest.mark.parametrize("position_m", [(22, 6), (50, 25)])
def test_a_car_is_placed_at_the_middle_of_its_footprint(pose, heading_rad, position_m):
    found = detector(pose, heading_rad).detect(box_of(pose, position_m, heading_rad)[None])
    assert found.position_m[0] == pytest.approx(position_m, abs=0.006 * position_m[0])
    assert found.size_m[0, 2] == pytest.approx(1.5, abs=0.05)
    assert np.sin(found.heading_rad[0] - heading_rad) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("pose", [HIGH, LOW])
def test_a_truck_is_not_taken_for_a_near_car(pose):
    found = detector(pose).detect(box_of(pose, (40, 15), size_m=TRUCK_M)[None])
    assert found.position_m[0] == pytest.approx((40, 15), abs=0.6)
    assert found.size_m[0, 2] == pytest.approx(3.3, abs=0.15)


def test_a_pedestrian_is_small_and_stands_at_the_foot_of_the_box():
    foot, head = HIGH.project(np.array([[30, 10, 0], [30, 10, 1.75]])) / HIGH.size_px
    box = [*(foot + head) / 2, 0.018, foot[1] - head[1]]
    found = detector(HIGH).detect(np.array([box]))
    assert found.position_m[0] == pytest.approx((30, 10), abs=0.6)
    assert found.size_m[0, 0] < 1.5


def test_the_covariance_is_long_along_the_ray_and_holds_the_error():
    rng, camera, distances = np.random.default_rng(0), detector(LOW), []
    for _ in range(300):
        box = box_of(LOW, (70, 30), scale=rng.normal(1, 0.06))
        low, high = box[:2] + (rng.normal(0, 0.03, (2, 2)) + np.c_[[-0.5, 0.5]]) * box[2:]
        found = camera.detect(np.r_[(low + high) / 2, high - low][None])
        distances.append(distance(found, (70, 30)))
    assert np.mean(np.array(distances) < chi2.ppf(0.95, 2)) > 0.95
    assert np.median(distances) > 0.3
    variances, axes = np.linalg.eigh(found.covariance_m2[0])
    assert variances[1] > 25 * variances[0]
    assert abs(axes[:, 1] @ (70, 30)) / np.hypot(70, 30) > 0.999


def test_a_box_cut_by_the_border_still_gives_the_whole_car():
    box = box_of(LOW, (14, -4.6))
    assert box[0] + 0.2 * box[2] > 1
    found = detector(LOW).detect(box[None])
    assert np.linalg.norm(found.position_m[0] - (14, -4.6)) < 0.7
    assert distance(found, (14, -4.6)) < chi2.ppf(0.95, 2)


def test_a_foot_hidden_by_a_nearer_box_does_not_push_the_car_away():
    near, far = box_of(HIGH, (30, 10)), box_of(HIGH, (35.4, 12.4))
    top, foot = far[1] - far[3] / 2, near[1] - near[3] / 2
    assert top < foot < far[1] + 0.3 * far[3]
    seen = [far[0], (top + foot) / 2, far[2], foot - top]
    camera = detector(HIGH)
    beside, alone = (camera.detect(np.array(boxes)) for boxes in ([seen, near], [seen]))
    errors_m = [np.linalg.norm(found.position_m[0] - (35.4, 12.4)) for found in (beside, alone)]
    assert errors_m[0] < 0.6 * errors_m[1]


def test_a_lagging_picture_is_advanced_along_the_traffic():
    camera, box = detector(LOW), box_of(LOW, (30, 10))[None]
    lagging = camera.model_copy(update={"lag_s": 0.2, "velocity_mps": np.array([[[10.0, 0]]])})
    moved_m = lagging.detect(box).position_m - camera.detect(box).position_m
    assert moved_m[0] == pytest.approx(2 * np.array([np.cos(np.pi / 9), np.sin(np.pi / 9)]))


def test_no_usable_box_is_no_detection():
    useless = [[np.nan, 0.5, 0.1, 0.1], [0.5, 0.5, 0, 0.1], [2, 0.5, 0.1, 0.1], [np.inf] * 4]
    for boxes in (np.zeros((0, 4), np.float32), np.array(useless)):
        assert detector(HIGH).detect(boxes).covariance_m2.shape == (0, 2, 2)


@pytest.mark.parametrize("pose", [HIGH, LOW, UPRIGHT])
def test_any_box_gives_a_finite_answer(pose):
    rng = np.random.default_rng(0)
    boxes = np.hstack([rng.uniform(0, 1, (3000, 2)), 10 ** rng.uniform(-3, 0.3, (3000, 2))])
    for some in np.split(boxes, 1000):
        found = detector(pose).detect(some)
        assert np.isfinite(found.position_m).all()
        assert (found.size_m > 0).all()
        assert (np.linalg.eigvalsh(found.covariance_m2) > 0).all()


def test_a_stored_detector_gives_the_same_answers():
    camera, box = detector(HIGH, 0.7), box_of(HIGH, (30, 10), 0.7)[None]
    restored = BoxesDetector.restored(*camera.stored(), "model")
    assert np.array_equal(restored.detect(box).position_m, camera.detect(box).position_m)
