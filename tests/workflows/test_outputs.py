"""No command destroys what beamsight did not write."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
import toy
from matplotlib.figure import Figure

import beamsight
from beamsight import BeamsightError
from beamsight.workflows import demo

ROAD = toy.road(drives=8, frames=12)
TINY = {"drives": 1, "frames": 3, "sensors": ["sweep"]}
NOBODY = 65534


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.is_file() and path.read_bytes()
        for path in folder.rglob("*")
    }


def put(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text('{"mine": 1}')
    return dict.fromkeys(names, b'{"mine": 1}')


@contextmanager
def refused(folder, message):
    """With one line, and with everything in `folder` as it was."""
    before = contents(folder)
    with pytest.raises(BeamsightError, match=message) as refusal:
        yield
    assert "\n" not in str(refusal.value)
    assert contents(folder) == before


def train(out, method="hold"):
    return beamsight.train(
        ROAD, out, method=method, settings={"steps": 2} if method == "fusion" else {}
    )


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return train(tmp_path_factory.mktemp("outputs") / "model").folder


def test_files_named_like_a_models_do_not_make_a_folder_one(tmp_path):
    put(tmp_path, "split.json", "model.json", "history.csv", "weights.safetensors")
    with refused(tmp_path, "not an earlier output"):
        train(tmp_path)


def test_a_model_owns_only_the_files_that_it_was_written_with(model, tmp_path):
    folder = shutil.copytree(model, tmp_path / "m")
    mine = put(folder, "history.csv", "probing.safetensors", "plots/split.json")
    assert train(folder, "knn").history is None
    assert contents(folder).items() >= mine.items()
    with refused(folder, r"history\.csv: is in the way"):
        train(folder, "fusion")


def test_a_users_file_is_not_taken_for_a_checkpoint(tmp_path):
    put(tmp_path, "m.beamsight-checkpoint")
    with refused(tmp_path, "is not a checkpoint"):
        train(tmp_path / "m", "fusion")


@pytest.fixture
def unprivileged(model):
    """A folder that holds the model "m", for a user whom permissions bind, as they do not root."""
    was_root = os.getuid() == 0
    with tempfile.TemporaryDirectory() as name:
        shutil.copytree(model, Path(name, "m"))
        if was_root:
            for path in (Path(name), *Path(name).rglob("*")):
                os.chown(path, NOBODY, NOBODY)
            os.setresuid(NOBODY, NOBODY, 0)
        try:
            yield Path(name)
        finally:
            if was_root:
                os.setresuid(0, 0, 0)


def test_a_write_protected_subfolder_outlives_training_again(unprivileged):
    folder = unprivileged / "m"
    mine = put(folder, "a.txt", "locked/results.csv", "z.txt")
    (folder / "locked").chmod(0o555)
    with pytest.raises(PermissionError):
        (folder / "locked/new").touch()
    assert beamsight.train(ROAD, folder, method="hold", seed=5).card.seed == 5
    assert contents(folder).items() >= mine.items()


@pytest.mark.parametrize("name", [".", "model.json"])
def test_a_write_protected_model_is_refused(unprivileged, name):
    (unprivileged / "m" / name).chmod(0o555)
    with refused(unprivileged, "write-protected"):
        train(unprivileged / "m")


def test_training_into_the_current_folder_keeps_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for method in ("hold", "knn"):
        assert train(".", method).card.method == method
        assert Path("model.json").is_file()
    assert Path().samefile(tmp_path)
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("failing_move", range(6))
def test_a_failure_while_the_files_are_exchanged_is_undone(
    model, tmp_path, monkeypatch, failing_move
):
    folder, rename, moves = shutil.copytree(model, tmp_path / "m"), Path.rename, iter(range(99))

    def failing(source, destination):
        if next(moves) == failing_move:
            raise OSError(5, "Input/output error")
        return rename(source, destination)

    monkeypatch.setattr(Path, "rename", failing)
    with refused(tmp_path, "cannot be written"):
        train(folder, "knn")


@pytest.mark.parametrize("command", ["predict", "evaluate", "view"])
def test_a_file_is_replaced_only_by_one_of_its_kind(model, tmp_path, command):
    if command == "view":
        pytest.importorskip("rerun")
    folder = shutil.copytree(model, tmp_path / "m")
    write = {
        "predict": lambda out: beamsight.predict(folder, ROAD, out),
        "evaluate": lambda out: beamsight.evaluate(folder, ROAD, report=out),
        "view": lambda out: beamsight.view(folder, ROAD, out),
    }[command]
    shutil.make_archive(tmp_path / "download", "zip", folder)
    (tmp_path / "labels.csv").write_text("frame,drive,vehicle,east_m\n1,1,car,2.0\n")
    (tmp_path / "page.html").write_text("<!doctype html><p>About <b>beamsight</b></p>")
    (tmp_path / "link").symlink_to("download.zip")
    os.mkfifo(tmp_path / "pipe")
    for name in ("download.zip", "m/model.json", "labels.csv", "page.html", "link", "pipe"):
        with refused(tmp_path, f"{name}: exists and is not a"):
            write(tmp_path / name)
    (out := tmp_path / "out").touch()
    write(out)
    first = out.stat()
    write(out)
    assert first.st_size > 0
    assert out.stat().st_ino != first.st_ino


def test_real_data_saved_over_a_simulation_is_real_and_safe_from_the_next(tmp_path):
    street = beamsight.simulate(tmp_path / "street", **TINY)
    marker = (street / "simulated-native.yaml").read_bytes()
    assert not beamsight.load(beamsight.save_recording(ROAD, street)).is_simulated
    with refused(tmp_path, "not an earlier output"):
        beamsight.simulate(street, **TINY)
    (street / "simulated-native.yaml").write_bytes(marker)  # As version 0.2.0 left it.
    with refused(tmp_path, "not an earlier output"):
        beamsight.simulate(street, **TINY)


def test_a_recording_that_a_user_wrote_is_not_saved_over(tmp_path):
    manifest = beamsight.save_recording(ROAD, tmp_path) / "beamsight-recording.json"
    manifest.write_text(json.dumps({"version": 1, "parts": ["0001"], "num_beams": 64}))
    with refused(tmp_path, "not an earlier output"):
        beamsight.save_recording(ROAD, tmp_path)


@pytest.mark.parametrize("layout", ["native", "deepsense", "deepverse"])
def test_simulating_again_replaces_all_of_its_own_files_and_no_others(tmp_path, layout):
    again = beamsight.simulate(tmp_path / "again", layout=layout, drives=2, frames=2)
    fresh = beamsight.simulate(tmp_path / "fresh", layout=layout, **TINY)
    for folder in (again, fresh):
        put(folder, "inputs/0001/notes.txt", "unit1/camera_data/mine.jpg", "lidar/survey.pcd")
    beamsight.simulate(again, layout=layout, **TINY)
    assert contents(again) == contents(fresh)


@pytest.mark.parametrize("layout", ["deepsense", "deepverse"])
def test_a_simulations_settings_beside_real_data_do_not_make_it_one(tmp_path, layout):
    real = toy.write_scenario(tmp_path / "real", toy.road(drives=1, frames=3))
    simulated = beamsight.simulate(tmp_path / "simulated", layout=layout, **TINY)
    shutil.copy(simulated / f"simulated-{layout}.yaml", real)
    with refused(tmp_path, "not an earlier output"):
        beamsight.simulate(real, layout=layout, **TINY)


def test_a_comparison_leaves_the_users_tables_and_figures(tmp_path):
    def compare():
        beamsight.compare(ROAD, tmp_path, methods="hold", budget="cpu")

    compare()
    Figure().savefig(tmp_path / "figures/loss.png")  # `hold` has no loss to draw.
    mine = (tmp_path / "figures/loss.png").read_bytes()
    compare()
    assert (tmp_path / "figures/loss.png").read_bytes() == mine
    put(tmp_path, "results.md")
    with refused(tmp_path, r"results\.md: exists and is not"):
        compare()


def test_the_demo_leaves_the_users_files(tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "simulate", lambda *_, **__: sys.exit())
    with pytest.raises(SystemExit):
        beamsight.demo(tmp_path)
    put(tmp_path, "predictions.csv")
    with refused(tmp_path, r"predictions\.csv: exists and is not"):
        beamsight.demo(tmp_path)


WRITER = """
import sys, time
from pathlib import Path
from beamsight.support.outputs import FolderKind, replacing_folder
with replacing_folder(Path(sys.argv[1]), FolderKind("", lambda _: [])) as draft:
    (draft / "half").touch()
    print(flush=True)
    for _ in range(6000):
        time.sleep(0.01)
"""


@contextmanager
def writing(out):
    with subprocess.Popen([sys.executable, "-c", WRITER, out], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        try:
            yield process
        finally:
            process.kill()


def test_sigterm_leaves_no_draft(tmp_path):
    with writing(tmp_path / "m") as process:
        assert list(tmp_path.iterdir())
        process.terminate()
        assert process.wait() == 128 + signal.SIGTERM
    assert not list(tmp_path.iterdir())


def test_the_next_writer_removes_the_draft_of_a_killed_process_but_not_of_a_live_one(tmp_path):
    with writing(tmp_path / "m"):
        shutil.rmtree(train(tmp_path / "m").folder)
        assert list(tmp_path.rglob("half"))
    train(tmp_path / "m")
    assert [path.name for path in tmp_path.iterdir()] == ["m"]
