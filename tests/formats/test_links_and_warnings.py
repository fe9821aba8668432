"""Sensor folders may be links to another disk, and every command tells what a reader met."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import toy
from deepverse_files import in_sight, write_scenario

import beamsight
from beamsight import BeamsightError
from beamsight.cli.main import app
from beamsight.recording.lazy import LazyColumn
from beamsight.workflows.load import refuse_inside

ROAD = toy.road(drives=6, frames=4)


def link_out(path, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(shutil.move(path, target))
    return target


@pytest.fixture
def scenario(tmp_path):
    return toy.write_scenario(tmp_path / "scenario", ROAD)


@pytest.mark.parametrize("linked", [["unit1/mmWave_data"], ["unit1", "unit1/mmWave_data", "unit2"]])
def test_a_linked_sensor_folder_is_followed_and_named(scenario, tmp_path, caplog, linked):
    targets = [link_out(scenario / name, tmp_path / f"disk/{n}") for n, name in enumerate(linked)]
    read = beamsight.load(scenario)
    np.testing.assert_allclose(read.power_db, ROAD.power_db)
    notes = " ".join(beamsight.inspect(scenario).notes)
    for target in targets:
        assert str(target) in caplog.text and str(target) in notes
        with pytest.raises(BeamsightError, match="lies in the data"):
            refuse_inside(target / "out.csv", read)


def test_so_are_those_of_the_other_formats(tmp_path):
    clouds = LazyColumn.from_array(np.ones((len(ROAD), 2, 4)))
    native = beamsight.save_recording(replace(ROAD, lidar=clouds), tmp_path / "native")
    rays = write_scenario(tmp_path / "rays", [{"van": in_sight([3, 20, -2])}])
    (rays / "lidar/lidar1").mkdir(parents=True)
    np.save(rays / "lidar/lidar1/0.npy", np.ones((2, 4)))
    for folder, names in ((native, ["inputs/0001/lidar"]), (rays, ["wireless", "lidar"])):
        targets = [link_out(folder / name, tmp_path / "disk" / name) for name in names]
        read = beamsight.load(folder)
        assert list(read.linked_folders) == targets and read.lidar.get(0).shape == (2, 4)


def test_links_that_are_not_needed_are_passed_over(scenario, tmp_path):
    other = beamsight.save_recording(toy.road(drives=1), tmp_path / "disk/other")
    for name, target in {
        "results": other,
        "notes.csv": other / "inputs/0001/rows.csv",
        "unit1/camera_data": other,
        "unit1/mmWave_data/README": other / "beamsight-recording.json",
        "gone": tmp_path / "unplugged",
        "loop": scenario / "loop",
    }.items():
        (scenario / name).symlink_to(target)
    read = beamsight.load(scenario)
    assert (len(read), read.problems, read.linked_folders) == (len(ROAD), (), ())


def test_a_linked_file_cannot_leave_the_data_or_its_linked_folder(scenario, tmp_path):
    sweeps = link_out(scenario / "unit1/mmWave_data", tmp_path / "disk/sweeps")
    link_out(sweeps / "power_1.txt", sweeps / "kept/1.txt")
    link_out(scenario / "unit2/GPS_data/gps_location_1.txt", scenario / "kept/1.txt")
    assert not beamsight.load(scenario).problems
    link_out(sweeps / "power_2.txt", tmp_path / "disk/2.txt")
    with pytest.raises(BeamsightError, match=r"power_2\.txt: is a link that leads outside"):
        beamsight.load(scenario)


def test_a_written_path_cannot_leave_them_either(scenario, tmp_path):
    link_out(scenario / "unit1/mmWave_data", tmp_path / "disk/sweeps")
    toy.write_numbers(tmp_path / "disk", "other.txt", np.ones(64))
    toy.write_scenario(scenario, ROAD, unit1_pwr_60ghz="./unit1/mmWave_data/../other.txt")
    assert beamsight.load(scenario).power_db is None
    (scenario / "elsewhere").symlink_to(tmp_path / "disk")
    toy.write_scenario(scenario, ROAD, unit1_pwr_60ghz="./elsewhere/other.txt")
    with pytest.raises(BeamsightError, match="elsewhere: is a link that leads outside"):
        beamsight.load(scenario)


def test_every_command_prints_the_problems_once_on_standard_error(scenario, tmp_path, capsys):
    def run(*arguments):
        app(list(map(str, arguments)), standalone_mode=False)
        return capsys.readouterr()

    (scenario / "unit1/mmWave_data/power_2.txt").unlink()
    line = f"beamsight: warning: {scenario}: sweep: missing file in 1 frame (first: unit1/"
    model = tmp_path / "model"
    assert run("train", scenario, "--out", model, "--method", "hold").err.count(line) == 1
    assert run("predict", model, scenario, "--out", tmp_path / "p.csv").err.count(line) == 1
    out, err = run("evaluate", model, scenario, "--json")
    assert err.count(line) == 1 and json.loads(out)["method"] == "hold"
    out, err = run("inspect", scenario)
    assert "missing file" in out and not err


def test_damage_that_shows_only_in_use_is_told_without_a_line_for_each_file(scenario, caplog):
    toy.write_scenario(scenario, ROAD, unit1_lidar=[f"{frame}.ply" for frame in ROAD.frame])
    for frame in ROAD.frame:
        (scenario / f"{frame}.ply").write_text("ply")
    assert all(frame.lidar is None for _, frame in beamsight.load(scenario).frames())
    assert len(caplog.messages) == 2 and "1.ply: expected a whole PLY file" in caplog.messages[0]
