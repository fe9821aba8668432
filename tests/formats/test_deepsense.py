import shutil
from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
import pytest
import toy
from scipy.io import savemat

import beamsight
from beamsight import BeamsightError

ROAD = toy.road(drives=2, frames=6)
PLY = """ply
format ascii 1.0
comment of any length
element vertex 3
property double x
property double y
property double z
property ushort intensity
end_header
1.5 0.25 0.5 5
0 0 0 0
-2 3 1 7
"""


@pytest.fixture
def scenario(tmp_path):
    return toy.write_scenario(tmp_path / "download" / "scenario", ROAD)


def problems(data):
    return {(found.sensor, found.kind): found.count for found in beamsight.inspect(data).problems}


def edit_index(scenario, change):
    change(pd.read_csv(scenario / "scenario.csv")).to_csv(scenario / "scenario.csv", index=False)


@pytest.mark.parametrize("given", ["folder", "outer folder", "csv", "zip", "csv in zip"])
def test_reads_the_same_from_every_kind_of_path(scenario, given):
    archive = shutil.make_archive(scenario.parent, "zip", scenario.parent)
    paths = {
        "folder": scenario,
        "outer folder": scenario.parent,
        "csv": scenario / "scenario.csv",
        "zip": archive,
        "csv in zip": f"{archive}/scenario/scenario.csv",
    }
    read = beamsight.load(paths[given])
    assert read.sensors == ("gnss", "sweep")
    assert read.position_reference == "gnss"
    assert not read.problems
    for column in ("frame", "drive", "best_beam", "power_db", "gnss_deg"):
        np.testing.assert_allclose(getattr(read, column), getattr(ROAD, column))
    np.testing.assert_allclose(read.time_s, ROAD.time_s, atol=1e-3)


def test_rows_out_of_order_and_windows_paths_change_nothing(scenario):
    edit_index(scenario, lambda index: index[::-1].replace("/", r"\\", regex=True))
    np.testing.assert_allclose(beamsight.load(scenario).power_db, ROAD.power_db)


def test_corrected_track_is_the_reference_and_never_the_input(tmp_path):
    track = [
        toy.write_numbers(tmp_path, f"unit2/calibrated/{row}.txt", point)
        for row, point in enumerate(toy.degrees(ROAD.position_m))
    ]
    read = beamsight.load(toy.write_scenario(tmp_path, ROAD, unit2_loc_cal=track))
    assert read.position_reference == "corrected track"
    np.testing.assert_allclose(read.position_m, ROAD.position_m, atol=0.01)
    np.testing.assert_allclose(read.gnss_deg, ROAD.gnss_deg)


def test_both_kinds_of_time_stamp_and_midnight(scenario):
    stamps = ["['23-59-59-0']", "['23-59-59-50']", "23:59:59-405771", "00:00:00-5000"] * 3
    edit_index(scenario, lambda index: index.assign(**{"time_stamp[UTC]": stamps}))
    time_s = beamsight.load(scenario).time_s
    np.testing.assert_allclose(time_s[:4] - time_s[0], [0, 0.05, 0.405771, 1.005])


def test_nan_in_a_sweep_never_becomes_the_label(tmp_path):
    power_db = ROAD.power_db.copy()
    power_db[3, 7] = power_db[4] = np.nan
    released = replace(ROAD, power_db=power_db, best_beam=power_db.argmax(axis=1))
    read = beamsight.load(toy.write_scenario(tmp_path, released))
    assert read.best_beam[3:5].tolist() == [ROAD.best_beam[3], -1]
    assert problems(read) == {
        ("sweep", "label that disagrees with the sweep"): 1,
        ("sweep", "NaN"): 1,
        ("sweep", "no number"): 1,
    }


def test_a_frame_with_one_bad_file_keeps_its_other_sensors(scenario):
    (scenario / "unit1/mmWave_data/power_2.txt").unlink()
    (scenario / "unit1/mmWave_data/power_5.txt").write_bytes(b"")
    (scenario / "unit2/GPS_data/gps_location_3.txt").write_bytes(b"\xff\x00")
    (scenario / "unit2/GPS_data/gps_location_4.txt").write_text("0\n0\n")
    read = beamsight.load(scenario)
    assert read.frame[np.isnan(read.power_db[:, 0])].tolist() == [2, 5]
    assert read.frame[np.isnan(read.gnss_m[:, 0])].tolist() == [3, 4]
    assert read.best_beam.tolist() == ROAD.best_beam.tolist()
    assert problems(read) == {
        ("sweep", "missing file"): 1,
        ("sweep", "damaged file"): 1,
        ("gnss", "damaged file"): 1,
        ("gnss", "impossible coordinates"): 1,
    }


def test_a_sensor_that_was_not_downloaded_is_absent(scenario):
    shutil.rmtree(scenario / "unit2")
    shutil.rmtree(scenario / "unit1/mmWave_data")
    edit_index(scenario, lambda index: index.assign(unit1_rgb="./unit1/camera_data/1.jpg"))
    read = beamsight.load(scenario)
    assert (read.sensors, read.power_db) == (("sweep",), None)
    assert [problem.kind for problem in read.problems] == ["none of the named files"]
    assert read.best_beam.tolist() == ROAD.best_beam.tolist()


@pytest.fixture
def with_scene(scenario):
    names = {"unit1_rgb": "camera_data/{}.jpg", "unit1_lidar": "{}.ply", "unit1_radar": "{}.npy"}
    (scenario / "unit1/camera_data").mkdir()
    (scenario / "resources/annotations/bbox").mkdir(parents=True)
    for frame in ROAD.frame:
        red_bgr = np.full((32, 48, 3), (0, 0, 250 - 9 * frame), np.uint8)
        cv2.imwrite(str(scenario / f"unit1/camera_data/{frame}.jpg"), red_bgr)
        (scenario / f"unit1/{frame}.ply").write_text(PLY.replace(" 7", f" {frame}"))
        np.save(scenario / f"unit1/{frame}.npy", np.full((4, 8, 5), frame * 1j, np.complex64))
        boxes = "0 0.7 0.5 0.1 0.2\n1 0.2 0.4 0.1 0.1\n"
        (scenario / f"resources/annotations/bbox/{frame}.txt").write_text(boxes)
    columns = {k: [f"./unit1/{name.format(f)}" for f in ROAD.frame] for k, name in names.items()}
    edit_index(scenario, lambda index: index.assign(**columns))
    return scenario


def test_scene_sensors_decode(with_scene):
    read = beamsight.load(with_scene)
    assert read.sensors == ("gnss", "sweep", "camera", "boxes", "lidar", "radar")
    assert read.target_given == ("boxes",)
    _, frame = next(read.frames())
    np.testing.assert_allclose(frame.camera[5, 5], [241, 0, 0], atol=3)
    np.testing.assert_allclose(frame.boxes, [[0.2, 0.4, 0.1, 0.1], [0.7, 0.5, 0.1, 0.2]])
    np.testing.assert_allclose(frame.lidar, [[1.5, 0.25, 0.5, 5], [-2, 3, 1, 1]])
    assert frame.radar.shape == (4, 8, 5)
    assert not problems(read)


def test_damaged_heavy_files_are_met_only_when_read(with_scene):
    for name, cut in {"camera_data/2.jpg": 20, "2.ply": 9, "3.ply": 3, "2.npy": 20}.items():
        path = with_scene / "unit1" / name
        path.write_bytes(path.read_bytes()[:-cut])
    shutil.copy(with_scene / "unit1/4.npy", with_scene / "unit1/5.npy")
    assert not beamsight.inspect(with_scene, quick=True).problems
    read = beamsight.load(with_scene)
    assert read.radar.get(1) is None
    assert read.boxes.get(1) is not None
    assert problems(read) == {
        ("camera", "damaged file"): 1,
        ("lidar", "damaged file"): 2,
        ("radar", "damaged file"): 1,
        ("radar", "frozen"): 1,
    }


def test_matlab_radar_and_planar_lidar(scenario):
    savemat(scenario / "scan.mat", {"data": [[2.0, np.pi / 2], [0, 0]]})
    savemat(scenario / "cube.mat", {"data": np.ones((4, 6, 3), np.complex64)})
    edit_index(scenario, lambda i: i.assign(unit1_lidar="./scan.mat", unit1_radar="./cube.mat"))
    read = beamsight.load(scenario)
    np.testing.assert_allclose(read.lidar.get(0), [[0, 2, 0, 0]], atol=1e-6)
    assert read.radar.get(0).shape == (4, 6, 3)


def test_blockage_labels(tmp_path):
    blocked = np.arange(len(ROAD)) % 2
    names = [toy.write_numbers(tmp_path, f"label_{row}.txt", y) for row, y in enumerate(blocked)]
    read = beamsight.load(toy.write_scenario(tmp_path, ROAD, unit1_blockage=names))
    assert read.blocked.tolist() == blocked.tolist()


@pytest.mark.parametrize("inner", ["", "development_dataset/s_dev_test.csv"])
def test_a_task_download_is_read_together_and_in_order_of_time(tmp_path, inner):
    road = toy.road(drives=2, frames=30)
    read = beamsight.load(toy.write_task(tmp_path, road) / inner)
    np.testing.assert_allclose(read.power_db, road.power_db)
    assert read.sensors == ("gnss",)
    assert (read.previous_row == -1).all()
    assert read.block.tolist() == np.repeat(np.arange(1, 21), 3).tolist()
    assert set(read.published_split) == {"train", "validation", "test"}


def test_a_challenge_row_is_a_drive_of_five_frames_at_its_own_site(tmp_path):
    rows = []
    for site, shift_deg in (("scenario32", 0), ("scenario34", 0.01)):
        moved = replace(
            ROAD, origin_deg=ROAD.origin_deg + shift_deg, gnss_deg=ROAD.gnss_deg + shift_deg
        )
        files = toy.write_files(tmp_path / site, moved).replace(r"^\./", f"./{site}/", regex=True)
        row = files.loc[4, ["unit1_loc", "unit1_pwr_60ghz", "unit1_beam_index"]].to_dict()
        row |= {f"unit2_loc_{k}": files["unit2_loc"][k - 1] for k in (1, 2)}
        rows.append(row | {f"unit1_rgb_{k}": f"./{site}/unit1/image_{k}.jpg" for k in range(1, 6)})
    pd.DataFrame(rows, index=[1, 2]).to_csv(tmp_path / "ml_challenge.csv", index_label="index")
    read = beamsight.load(tmp_path)
    assert read.drive.tolist() == [1] * 5 + [2] * 5
    assert read.sensors == ("gnss",)
    assert read.best_beam.tolist() == [-1, -1, -1, -1, ROAD.best_beam[4]] * 2
    assert read.position_m is None
    assert np.isnan(read.gnss_m[2:5]).all()
    np.testing.assert_allclose(read.gnss_m[[0, 1, 5, 6]], ROAD.gnss_m[[0, 1, 0, 1]], atol=0.01)
    assert not read.problems


def test_a_blockage_task_row_is_labelled_after_its_last_sweep(tmp_path):
    sweeps = toy.write_files(tmp_path, ROAD)["unit1_pwr_60ghz"]
    columns = {f"unit1_pwr_60ghz_{k + 1}": sweeps[[k, k + 4]].tolist() for k in range(8)}
    pd.DataFrame({"index": [1, 2], **columns, "blockage_final": [1, 0]}).to_csv(tmp_path / "t.csv")
    read = beamsight.load(tmp_path)
    np.testing.assert_array_equal(read.blocked, [*[np.nan] * 8, 1, *[np.nan] * 8, 0])
    np.testing.assert_allclose(read.previous(read.power_db)[8], ROAD.power_db[7])


def test_an_index_cannot_reach_outside_the_data(scenario):
    outside = toy.write_numbers(scenario.parent, "secret.txt", np.ones(64))
    paths = [f"../{outside}", str(scenario.parent / "secret.txt")] * 6
    edit_index(scenario, lambda index: index.assign(unit1_pwr_60ghz=paths))
    assert beamsight.load(scenario).power_db is None


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda index: index.assign(unit1_beam_index=65), "beam 65 is not within 1 to 64"),
        (lambda index: index.assign(seq_index="first"), "row 1: drive 'first' is not a whole"),
        (lambda index: pd.concat([index, index[:1]]), "index 1 appears twice"),
        (lambda index: index[:0], "has no rows"),
        (lambda index: index[["index"]], "not a DeepSense index"),
        (lambda index: index.assign(unit1_loc="./gone.txt"), "gone.txt: no such file; GNSS needs"),
    ],
)
def test_a_bad_index_is_refused_with_its_cause(scenario, change, message):
    edit_index(scenario, change)
    with pytest.raises(BeamsightError, match=message):
        beamsight.load(scenario)


def test_two_recordings_in_one_folder_are_not_mixed(scenario):
    shutil.copytree(scenario, scenario.with_name("other"))
    with pytest.raises(BeamsightError, match="several recordings"):
        beamsight.load(scenario.parent)


@pytest.mark.parametrize(
    ("name", "frames", "drives", "sensors"),
    [
        ("scenario4", 1867, 72, ("gnss", "sweep")),
        ("scenario5", 2300, 29, ("gnss", "sweep", "boxes")),
        ("scenario9", 5964, 136, ("gnss", "sweep")),
        ("scenario17", 7336, 218, ("sweep",)),
        ("scenario31", 7012, 52, ("gnss", "sweep")),
        ("scenario5-position-task", 2300, 2300, ("gnss",)),
    ],
)
def test_real_downloads(real_data, name, frames, drives, sensors):
    summary = beamsight.inspect(real_data / f"{name}.zip")
    assert (summary.frames, summary.drives, summary.sensors) == (frames, drives, sensors)


@pytest.mark.parametrize("separator", [";", "\t"])
def test_an_index_saved_with_another_separator_reads_the_same(tmp_path, separator):
    road = toy.road(drives=2, frames=3)
    toy.write_files(tmp_path, road).to_csv(tmp_path / "scenario.csv", index=False, sep=separator)
    np.testing.assert_allclose(beamsight.load(tmp_path).power_db, road.power_db, atol=1e-4)
