import json
import shutil
import sys
from hashlib import sha256

import pytest
import toy

import beamsight
from beamsight import BeamsightError


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_it_holds_plain_files_and_no_local_paths(toy_model):
    files = contents(toy_model.folder)
    assert {"model.json", "split.json", "weights.safetensors", "step.onnx"} <= set(files)
    assert json.loads(files["model.json"])["format_version"] == 2
    assert not any(b"beamsight/methods" in content for content in files.values())


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError(28, "No space left on device")])
def test_a_failed_training_leaves_the_earlier_model_whole(tmp_path, monkeypatch, failure):
    def fail(*_):
        raise failure

    before = contents(beamsight.train(toy.road(), tmp_path / "m", method="hold").folder)
    monkeypatch.setattr("beamsight.workflows.model_writing.Model", fail)
    with pytest.raises((KeyboardInterrupt, BeamsightError)):
        beamsight.train(toy.road(), tmp_path / "m", method="knn")
    assert contents(tmp_path / "m") == before
    assert [path.name for path in tmp_path.iterdir()] == ["m"]


def test_retraining_keeps_the_users_files_and_none_of_the_old_model(toy_model, tmp_path):
    folder = shutil.copytree(toy_model.folder, tmp_path / "m")
    (folder / "notes.txt").write_text("mine")
    assert beamsight.train(toy.road(), folder, method="knn").card.method == "knn"
    assert set(contents(folder)) == {
        "notes.txt",
        "model.json",
        "split.json",
        "baselines.safetensors",
    }


def test_a_folder_that_is_not_a_model_is_never_replaced(tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    with pytest.raises(BeamsightError, match="not an earlier output"):
        beamsight.train(toy.road(), tmp_path, method="hold")


@pytest.mark.parametrize(
    "name",
    [
        "model.json",
        "split.json",
        "step.onnx",
        "baselines.safetensors",
        "front_ends.safetensors",
        "site.safetensors",
    ],
)
def test_a_damaged_file_is_named(toy_model, toy_road, tmp_path, name):
    folder = shutil.copytree(toy_model.folder, tmp_path / "m")
    (folder / name).write_bytes((folder / name).read_bytes()[:10])
    with pytest.raises(BeamsightError, match=name):
        beamsight.evaluate(folder, toy_road)


def test_without_torch_fusion_is_refused_before_its_site_is_fitted(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delattr("beamsight.workflows.site_fitting.fitted_site")
    with pytest.raises(BeamsightError, match="needs the package torch"):
        beamsight.train(toy.road(), tmp_path)


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "model.json").write_text('{"format_version": 99}')
    with pytest.raises(BeamsightError, match="upgrade beamsight"):
        beamsight.Model(tmp_path)


@pytest.mark.parametrize("name", ["split.json", "baselines.safetensors"])
def test_another_models_file_is_named(tmp_path, name):
    beamsight.train(toy.road(), tmp_path / "a", method="hold")
    beamsight.train(toy.road(), tmp_path / "b", method="hold", test_drives=[1])
    shutil.copy(tmp_path / "b" / name, tmp_path / "a")
    with pytest.raises(BeamsightError, match=f"{name}: is damaged or of another model"):
        beamsight.Model(tmp_path / "a")


def test_every_file_has_its_checksum(toy_model):
    files = contents(toy_model.folder)
    stated = json.loads(files.pop("model.json"))["checksums"]
    assert stated == {name: sha256(content).hexdigest() for name, content in files.items()}
