import json
import shutil

import cv2
import numpy as np
import pytest
from deepverse_files import CONFIG, STATION_M, in_sight, ray, write_rays, write_scenario
from scipy.io import savemat

from beamsight.formats.options import ReadOptions
from beamsight.formats.registry import read_recording
from beamsight.support.errors import BeamsightError

PCD = """# .PCD v0.7
VERSION 0.7
FIELDS x y z
SIZE 4 4 4
TYPE F F F
COUNT 1 1 1
WIDTH 2
HEIGHT 1
VIEWPOINT 0 0 0 1 0 0 0
POINTS 2
DATA ascii
1 2 3
4 5 6
"""


def read(path, **options):
    return read_recording(path, ReadOptions(**options))


@pytest.fixture
def street(tmp_path):
    scenes = [{7: in_sight([x, 12, -3.4])} for x in (-9, -3, 3, 9, 15)]
    return write_scenario(tmp_path / "street", scenes, times_s=[0, 0.1, 10, 20, 30])


def test_the_coefficients_of_dt31(real_data, tmp_path):
    scene = json.loads((real_data / "dt31_scene0.json").read_text())
    paths = {name: np.array(values) for name, values in scene["paths"].items()}
    rays = np.zeros((25, 10))
    rays[:, :3] = np.column_stack([paths["Phase"], paths["ToA"], 10 * np.log10(paths["Power"])])
    rays[:, 5] = np.degrees(paths["DoD_phi"]) - 45.04
    rays[:, 6] = np.degrees(paths["DoD_theta"])
    config = CONFIG.replace("[4, 4]", "[16, 1]").replace("90]", "-45.04]")
    write_scenario(tmp_path, [{0: (np.ones(3), rays)}], config=config)
    csi = read(tmp_path, subcarriers="0:64").csi.get(0)
    np.testing.assert_allclose(
        csi[np.ix_(scene["antenna_index"], scene["subcarrier_index"])],
        np.array(scene["coeffs_real"]) + 1j * np.array(scene["coeffs_imag"]),
        rtol=1e-5,
    )


def test_one_ray_against_the_closed_form(tmp_path):
    # Facing north, the panel's columns run west and its rows up.
    offset_m = np.array([-2.0, 6.0, -3.0])
    write_scenario(tmp_path, [{0: in_sight(offset_m)}])
    csi = read(tmp_path, array="3x2", subcarriers="0,5").csi.get(0).reshape(2, 3, 2)
    np.testing.assert_allclose(np.abs(csi), 1e-4 / np.sqrt(512), rtol=1e-5)
    turns_rad = np.angle([csi[0, 1, 0], csi[1, 0, 0], csi[0, 0, 1]] / csi[0, 0, 0])
    delay_rad = -2 * np.pi * 5 * 50e6 / 512 * 7 / 299_792_458
    np.testing.assert_allclose(turns_rad, [np.pi * 2 / 7, -np.pi * 3 / 7, delay_rad], rtol=1e-5)


def test_every_scene_on_disk_with_its_labels(street):
    recording = read(street)
    assert recording.frame.tolist() == [0, 1, 2, 3, 4]
    assert recording.drive.tolist() == [1, 1, 2, 3, 4]
    assert recording.vehicle.tolist() == ["7"] * 5
    assert recording.sensors == ("sweep", "csi")
    assert recording.csi_layout.subcarriers == tuple(range(0, 512, 64))
    assert recording.csi_layout.array_height_m == 5
    np.testing.assert_allclose(recording.position_m[1], [-3, 12, -3.4])
    assert (np.diff(recording.best_beam) > 0).all()
    assert not recording.blocked.any()
    assert not recording.problems


@pytest.mark.parametrize("inner", ["", "street/param", "street/param/config.m"])
@pytest.mark.parametrize("zipped", [False, True])
def test_every_way_to_name_the_data(street, tmp_path, inner, zipped):
    top = tmp_path
    if zipped:
        top = tmp_path / shutil.make_archive(tmp_path / "download", "zip", tmp_path, "street")
    np.testing.assert_array_equal(read(top / inner).csi.get(3), read(street).csi.get(3))


def test_blocked_and_silent_links(tmp_path):
    place_m = np.array([0, 12, -3.4])
    bounce = ray([9, 30, -3.4], direct=False)
    scenes = [{0: (place_m, rays)} for rays in ([bounce, ray(place_m)], [bounce], [])]
    recording = read(write_scenario(tmp_path, scenes), num_paths=1)
    assert recording.blocked.tolist() == [0, 1, 1]
    np.testing.assert_array_equal(recording.csi.get(0), recording.csi.get(1))
    assert not recording.csi.get(2).any()
    assert recording.best_beam[2] == -1
    assert [problem.kind for problem in recording.problems] == ["no signal"]


def test_field_of_view_drops_rays_from_behind(tmp_path):
    scenes = [{0: in_sight([1, y, -3])} for y in (9, -9)]
    recording = read(write_scenario(tmp_path, scenes, config=CONFIG.replace("[360,", "[180,")))
    assert [recording.csi.get(row).any() for row in (0, 1)] == [True, False]


def test_a_vehicle_keeps_its_name_when_another_leaves(tmp_path):
    near, far = in_sight([0, 10, -3]), in_sight([0, 16, -3])
    recording = read(write_scenario(tmp_path, [{9: near, 4: far}, {4: far}]))
    assert recording.vehicle.tolist() == ["9", "4", "4"]
    assert recording.previous_row.tolist() == [-1, -1, 1]


def test_another_base_station_with_its_own_array(street):
    config = CONFIG.replace("= [1];", "= [1, 2];").replace("[4, 4]", "[4, 4; 8, 2]")
    (street / "param/config.m").write_text(config)
    scene = street / "wireless/scene_0"
    write_rays(scene / "BS2_UE_0-1.mat", [in_sight([-9, 12, -3.4])], station_m=None)
    savemat(scene / "BS2_BS.mat", {"rx_locs": [STATION_M, STATION_M + np.array([5, 0, 1])]})
    recording = read(street, base_station=2)
    assert (recording.csi_layout.array.columns, recording.csi_layout.array.rows) == (8, 2)
    np.testing.assert_allclose(recording.position_m[0], [-14, 12, -4.4])


def test_frames_and_clouds_are_matched_by_number(street):
    for folder in ("RGB_images/unit1_cam1", "lidar/unit1_lidar1"):
        (street / folder).mkdir(parents=True)
    for name, shade in {"0.png": 0, "3.jpg": 30, "004.png": 40}.items():
        cv2.imwrite(street / "RGB_images/unit1_cam1" / name, np.full((8, 8, 3), shade, np.uint8))
    (street / "lidar/unit1_lidar1/2.pcd").write_text(PCD)
    (street / "lidar/unit1_lidar1/3.pcd").write_text(PCD.replace(" 2\n", " 3\n"))
    recording = read(street)
    assert recording.camera.get(1) is None
    assert [recording.camera.get(row).mean() for row in (0, 3, 4)] == [0, 30, 40]
    assert recording.lidar.get(2).tolist() == [[1, 2, 3, 0], [4, 5, 6, 0]]
    assert recording.lidar.get(3) is None
    assert [(problem.sensor, problem.count) for problem in recording.problems] == [
        ("camera", 2),
        ("lidar", 3),
    ]


def test_a_lost_ray_file_costs_only_its_own_scene(street):
    (street / "wireless/scene_0/BS1_UE_0-1.mat").unlink()
    (street / "wireless/scene_2/BS1_UE_0-1.mat").write_bytes(b"cut short")
    recording = read(street)
    assert [recording.csi.get(row) is None for row in range(5)] == [1, 0, 1, 0, 0]
    damaged, missing = map(str, recording.problems)
    assert "scene_2/BS1_UE_0-1.mat: expected a whole MATLAB file" in damaged
    assert "scene_0: expected a ray file such as BS1_UE_0-1.mat" in missing


def test_without_a_trajectory_there_is_no_history(street):
    (street / "param/trajectory.mat").unlink()
    recording = read(street)
    assert recording.sensors == ("csi",)
    assert recording.block is not None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"array": "16"}, "--array 16: expected columns by rows"),
        ({"subcarriers": "0:1024:64"}, "expected some of the band's 512 subcarriers"),
        ({"subcarriers": "all"}, "expected start:stop:step"),
        ({"base_station": 3}, "scene_0: expected a ray file such as BS3_UE_0-1.mat"),
    ],
)
def test_bad_options(street, options, message):
    with pytest.raises(BeamsightError, match=message):
        read(street, **options)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[4, 4]", "[4]", "shape: expected 2 numbers, but found 1"),
        ("[4, 4]", "[4, 0]", "array.rows"),
        ("0.05", "50e6", "bandwidth: expected GHz"),
        ("[0:64:511]", "[0:600]", "selected_subcarriers: expected some of 0 to 511"),
        ("dv.comm.num_paths", "% dv.comm.num_paths", "expected a line `dv.comm.num_paths"),
    ],
)
def test_bad_config(street, old, new, message):
    (street / "param/config.m").write_text(CONFIG.replace(old, new))
    with pytest.raises(BeamsightError, match=f"config.m: .*{message}"):
        read(street)
