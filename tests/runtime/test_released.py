"""What version 0.2.0 wrote still opens, gives the same answers, and can be written over."""

import shutil

import pandas as pd
import pytest
import toy

import beamsight

STORED = {
    "beam-transformer": ("beam-transformer", None),
    "csi-only": ("csi-only", None),
    "fusion-all": ("fusion-all", None),
    "fusion-radio": ("fusion-radio", None),
    "fusion-radio-4-probes": ("fusion-radio", 4),
}
"""For each table of predictions, its model and its number of probes."""
MODELS = sorted({model for model, _ in STORED.values()})


@pytest.fixture(scope="module")
def released(real_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    shutil.unpack_archive(real_data / "released-0.2.0.zip", folder)
    return folder / "released-0.2.0"


def test_nothing_that_is_stored_goes_untested(released):
    assert {path.stem for path in (released / "expected").iterdir()} == set(STORED)
    assert sorted(path.name for path in (released / "models").iterdir()) == MODELS


def test_the_recording_opens_whole(released):
    street = beamsight.load(released / "street")
    assert set(street.sensors) == {"gnss", "sweep", "csi", "camera", "boxes", "lidar", "radar"}
    assert street.is_simulated
    assert not beamsight.inspect(released / "street").problems


@pytest.mark.parametrize("name", STORED)
def test_each_model_gives_its_stored_predictions(released, tmp_path, name):
    model, probes = STORED[name]
    stored = released / "expected" / f"{name}.csv"
    out = shutil.copy(stored, tmp_path)
    beamsight.predict(released / "models" / model, released / "street", out, probes=probes)
    expected, given = pd.read_csv(stored), pd.read_csv(out)
    pd.testing.assert_frame_equal(given, expected, rtol=0, atol=1e-3)
    degrees = expected.filter(["latitude", "longitude"])
    pd.testing.assert_frame_equal(given[degrees.columns], degrees, rtol=0, atol=1e-8)


@pytest.mark.parametrize("name", MODELS)
def test_training_again_leaves_nothing_of_the_old_model(released, tmp_path, name):
    folders = shutil.copytree(released / "models" / name, tmp_path / "old"), tmp_path / "new"
    for folder in folders:
        beamsight.train(toy.road(), folder, method="hold")
    old, new = ({path.name for path in folder.iterdir()} for folder in folders)
    assert old == new


def test_simulating_again_leaves_nothing_of_the_old_street(released, tmp_path):
    folders = shutil.copytree(released / "street", tmp_path / "old"), tmp_path / "new"
    for folder in folders:
        beamsight.simulate(folder, drives=1, frames=2, sensors=["gnss"])
    old, new = ({path.relative_to(folder) for path in folder.rglob("*")} for folder in folders)
    assert old == new


def test_an_old_model_is_scored_beside_the_baselines_that_it_holds(released):
    street = beamsight.load(released / "street")
    scores = beamsight.evaluate(released / "models/fusion-radio", street)
    stored = pd.read_csv(released / "expected/fusion-radio.csv")
    assert list(scores.tables["beam"].scores) == ["fusion", "kalman", "hold", "knn"]
    assert scores.value("beam", "top1") == (stored["beam_1"] == street.best_beam + 1).mean()
