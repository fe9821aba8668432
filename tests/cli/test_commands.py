import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import toy

from beamsight.cli.main import run

ROAD = toy.road(drives=8, frames=12, seed=2)


@pytest.fixture(scope="module")
def workspace(tmp_path_factory, toy_model):
    folder = tmp_path_factory.mktemp("commands")
    toy.write_scenario(folder / "data", ROAD)
    toy.write_scenario(folder / "narrow", toy.road(drives=1, frames=3, beams=32))
    toy.write_scenario(folder / "ragged", toy.road(drives=1, frames=3))
    toy.write_numbers(folder / "ragged", "unit1/mmWave_data/power_1.txt", np.ones(63))
    toy.write_scenario(folder / "no-gnss", toy.road(drives=1, frames=3))
    shutil.rmtree(folder / "no-gnss/unit2")
    shutil.make_archive(folder / "whole", "zip", folder / "data")
    (folder / "cut.zip").write_bytes((folder / "whole.zip").read_bytes()[:5000])
    (folder / "empty").mkdir()
    (folder / "unknown").mkdir()
    (folder / "unknown/photo.png").touch()
    shutil.copytree(toy_model.folder, folder / "model")
    return folder


@pytest.fixture
def command(workspace, monkeypatch, capfd):
    def call(line):
        monkeypatch.chdir(workspace)
        monkeypatch.setattr(sys, "argv", ["beamsight", *line.split()])
        with pytest.raises(SystemExit) as stopped:
            run()
        return stopped.value.code or 0, *capfd.readouterr()

    return call


def test_inspect(command):
    summary = json.loads(command("inspect whole.zip --json")[1])
    assert (summary["frames"], summary["drives"]) == (96, 8)
    assert (summary["sensors"], summary["problems"]) == (["gnss", "sweep"], [])
    assert "gnss, sweep" in command("inspect data")[1]


def test_train_then_evaluate(command):
    status, printed, _ = command(
        "train data --out held --method hold --test-drives 2,5 --fade-db 6"
    )
    assert status == 0
    assert "2 for test" in printed
    assert json.loads(command("evaluate held whole.zip --json")[1])["held_out"] == [2, 5]
    report = " ".join(command("evaluate held data")[1].split())
    for phrase in ("with sweep", "without sweep", "Distance from GNSS", "fade of 6 dB", "blocked)"):
        assert phrase in report


def test_predict(command, workspace):
    assert command("predict model data --out new/predictions.csv")[0] == 0
    table = pd.read_csv(workspace / "new/predictions.csv")
    assert " ".join(table) == (
        "frame drive vehicle east_m north_m up_m latitude longitude radius95_m "
        "beam_1 beam_2 beam_3 beam_4 beam_5 "
        "blocked_prob blocked_within_5_prob blocked_within_10_prob status"
    )
    assert table["frame"].tolist() == ROAD.frame.tolist()
    expected_deg = toy.degrees(table[["east_m", "north_m"]].to_numpy())
    np.testing.assert_allclose(table[["latitude", "longitude"]], expected_deg, atol=1e-7, rtol=0)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("inspect nowhere", "nowhere: no such file or folder"),
        ("inspect empty", "empty: is empty"),
        ("inspect unknown", "unknown: not a known recording"),
        ("inspect cut.zip", "cut.zip: truncated or damaged zip"),
        ("inspect ragged", "power_1.txt: a sweep of 63 values, where the others have 64"),
        ("predict model narrow --out p.csv", "narrow: has sweeps of 32 beams, but model"),
        ("predict model data --out p.csv --sensors radar", "model: has no radar input"),
        ("predict model no-gnss --out p.csv --sensors gnss", "no-gnss: has no gnss input"),
        ("predict model data --out data/p.csv", "lies in the data"),
        ("predict model data --out empty", "empty: is a folder"),
        ("predict model data --out cut.zip/p.csv", "cannot be written"),
        ("predict data data --out p.csv", "data: not a model folder"),
        ("predict knn data --out p.csv", "needs training first"),
        ("train data --out m --sensors sonar", "no sensor is called 'sonar'"),
        ("train data --out m --sensors lidar", "data: has no lidar input"),
        ("train data --out m --method best", "no method is called 'best'"),
        ("train data --out m --set step=3", "step: Extra inputs"),
        ("train data --out m --test-drives two", "test_drives"),
        ("train data --out m --test-fraction 2", "test_fraction"),
        ("train data --out data/m", "lies in the data"),
        ("train data", "Missing option"),
        ("predict model data --out p.csv --probes 0", "probes: Input should be greater"),
        ("predict model data --out p.csv --probes 65", "has 64 beams"),
        ("predict model data --out p.csv --probes 4 --reliability 0.9", "not both"),
        ("evaluate model data --reliability 95", "reliability: Input should be less than 1"),
        ("evaluate geometric data --probes 4", "has no"),
        ("evaluate model data --by colour", "choose from"),
        ("train data narrow --out m", "narrow: its num_beams differs"),
        ("view model data --save v.rrd --drive 99", "has no drive 99"),
        ("view model data --save data/v.rrd", "lies in the data"),
        ("view model cut.zip --save v.rrd", "truncated or damaged zip"),
        ("bench --rounds 0", "expected 1 or more"),
        ("bench --data empty --json", "is empty"),
        ("bench --model data", "not a model folder"),
        ("compare cut.zip --out c --budget cpu", "truncated or damaged zip"),
        ("compare data --out c --paper third", "paper"),
        ("simulate --out s --preset rural", "rural"),
        ("demo --out data", "not an earlier output"),
        ("fly", "No such command"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(command, workspace, line, message):
    before = set(workspace.iterdir())
    status, printed, complaint = command(line)
    assert (status != 0, printed, complaint.count("\n")) == (True, "", 1)
    assert message in complaint
    assert set(workspace.iterdir()) == before


@pytest.mark.parametrize("damage", [lambda content: content[: len(content) // 2], lambda _: b""])
@pytest.mark.parametrize(
    "name",
    ["model.json", "split.json", "step.onnx", "baselines.safetensors", "probing.safetensors"],
)
def test_a_damaged_model_gets_one_line(command, workspace, tmp_path, name, damage):
    shutil.copytree(workspace / "model", model := tmp_path / "model")
    (model / name).write_bytes(damage((model / name).read_bytes()))
    status, _, complaint = command(f"evaluate {model} data --probes 3")
    assert (status, complaint.count("\n")) == (1, 1)
    assert name in complaint


def test_only_training_loads_torch(workspace):
    script = """
import sys, beamsight
from beamsight.cli.main import app
for line in ("--help", "inspect data", "predict model data --out t.csv", "evaluate model data"):
    app(line.split(), standalone_mode=False)
beamsight.Tracker.load("model").step(beamsight.Frame(links={"car": beamsight.Link()}))
print("torch" in sys.modules)
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=workspace, capture_output=True, check=True
    )
    assert done.stdout.split()[-1] == b"False"
