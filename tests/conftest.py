import os
from pathlib import Path

import pytest
import toy
from hypothesis import settings

import beamsight

settings.register_profile("seeded", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of third-party recordings, which the project may not ship."""
    folder = os.environ.get("BEAMSIGHT_DATA")
    if not folder:
        pytest.skip("set BEAMSIGHT_DATA to the folder of real recordings")
    return Path(folder)


@pytest.fixture
def checkpoint(tmp_path):
    from beamsight.training.checkpoint import Checkpoint

    return Checkpoint(tmp_path / "checkpoint", key="")


@pytest.fixture(scope="session")
def toy_road():
    return toy.road(drives=24, vehicles=2)


@pytest.fixture(scope="session")
def toy_model(toy_road, tmp_path_factory):
    """`fusion` with all three heads, trained in small batches to save time."""
    settings = {"batch_frames": 256}
    return beamsight.train(toy_road, tmp_path_factory.mktemp("toy") / "model", settings=settings)


@pytest.fixture(scope="session")
def small_street(tmp_path_factory):
    """A few short drives of the busy preset, with every sensor."""
    folder = tmp_path_factory.mktemp("street")
    small = "camera: {width_px: 480, height_px: 270, focal_px: 240}\nradar: {shape: [4, 128, 64]}"
    (folder / "small.yaml").write_text(small)
    where = beamsight.simulate(
        folder / "data", preset="busy", settings=folder / "small.yaml", drives=12, frames=14
    )
    return beamsight.load(where).with_caches()


@pytest.fixture(scope="session")
def tiny_settings(tmp_path_factory):
    """Seconds of training, from a ResNet file of random weights, so that no hub is needed."""
    from safetensors.torch import save_file

    from beamsight.methods.published.resnet import ResNet18

    backbone = tmp_path_factory.mktemp("backbone") / "random.safetensors"
    save_file(ResNet18().state_dict(), backbone)
    return {"backbone": str(backbone), "image_px": 32, "epochs": 2, "steps": 60}


@pytest.fixture(scope="session")
def comparison(small_street, tiny_settings, tmp_path_factory):
    methods = "fusion csi-vision csi-only vision-only beam-transformer music hold"
    folder = tmp_path_factory.mktemp("comparison")
    settings = tiny_settings | {"teacher": "background"}
    return beamsight.compare(small_street, folder, methods=methods, settings=settings)
