import os
import resource
import signal
import socket
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
import torch
import toy

import beamsight
from beamsight import BeamsightError
from beamsight.methods.fusion.recipe import FusionRecipe
from beamsight.methods.fusion.settings import FusionSettings
from beamsight.methods.published.resnet import ResNet18
from beamsight.recording.labels import BlockageRule, BlockageSettings, Labelled
from beamsight.support.cluster import Cluster, cluster
from beamsight.training import hardware
from beamsight.training.checkpoint import Checkpoint
from beamsight.workflows.site_fitting import fitted_site

ROAD = toy.road(drives=12, frames=16, seed=3)
SMALL = {"steps": 210, "batch_frames": 128, "width": 16}
ONE_THREAD = os.environ | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}


def train_command(data, out):
    settings = [f"--set={name}={value}" for name, value in SMALL.items()]
    return ["-m", "beamsight", "train", str(data), "--out", str(out), *settings]


def recipe_for(data, sensors, **settings):
    settings = FusionSettings(**settings)
    fitted = fitted_site(data, data, tuple(sensors), settings, seed=0)
    return FusionRecipe(data, data, sensors, settings, fitted.site, fitted.tasks)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return beamsight.save_recording(ROAD, tmp_path_factory.mktemp("road"))


@pytest.fixture(scope="module")
def alone(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("alone") / "model"
    subprocess.run([sys.executable, *train_command(data, out)], env=ONE_THREAD, check=True)
    return beamsight.Model(out)


def test_two_processes_learn_what_one_does(data, alone, tmp_path):
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    command = [*launch, "--local-addr=127.0.0.1", *train_command(data, tmp_path / "model")]
    done = subprocess.run(command, env=ONE_THREAD, capture_output=True, text=True)
    assert (done.returncode, done.stdout.count("Wrote")) == (0, 1), done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
    one, two = alone.history, beamsight.Model(tmp_path / "model").history
    assert len(one) == len(two)
    assert two["validation_loss"].iloc[-1] == pytest.approx(one["validation_loss"].iloc[-1], 0.2)
    assert two["validation_loss"].iloc[-1] < two["validation_loss"].iloc[0]


def test_srun_trains_with_no_more_than_a_number_of_tasks(data, tmp_path):
    """As `srun -N 1 -n 2` starts them, inside a job that was granted more."""
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    job = {"JOB_ID": 7, "NNODES": 3, "NODELIST": "127.0.0.1", "NTASKS": 2, "NODEID": 0}
    step = {"NUM_TASKS": 2, "NUM_NODES": 1, "TASKS_PER_NODE": 2, "NODELIST": "127.0.0.1"}
    common = job | {f"STEP_{name}": value for name, value in step.items()}
    command = [sys.executable, *train_command(data, tmp_path / "model"), "--set=steps=20"]
    tasks = []
    for rank in range(2):
        given = {
            f"SLURM_{n}": str(x) for n, x in (common | {"PROCID": rank, "LOCALID": rank}).items()
        }
        given |= ONE_THREAD | {"MASTER_PORT": str(port)}
        tasks.append(subprocess.Popen(command, env=given, stdout=subprocess.PIPE, text=True))
    assert [task.communicate()[0].count("Wrote") for task in tasks] == [1, 0]
    assert [task.returncode for task in tasks] == [0, 0]
    assert np.isfinite(beamsight.Model(tmp_path / "model").history["validation_loss"]).all()


def test_tasks_that_are_spread_unevenly_are_told_what_to_add(monkeypatch):
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")
    monkeypatch.setenv("SLURM_STEP_TASKS_PER_NODE", "3,1")
    with pytest.raises(BeamsightError, match=r"\(3,1\); add --ntasks-per-node$"):
        cluster()


def test_more_processes_than_gpus_are_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    with pytest.raises(BeamsightError, match="2 processes on a machine where each sees 1 GPU"):
        hardware.trainer_options(Cluster("srun", 0, 4, 2))


def test_only_a_resnet_trains_on_several_threads(monkeypatch):
    monkeypatch.setattr(hardware, "OFFERED_THREADS", 8)
    assert hardware.threads_for(torch.nn.GRU(128, 128)) == 1
    assert hardware.threads_for(ResNet18()) == 8


def test_the_callers_threads_neither_change_the_model_nor_are_changed(alone, data, tmp_path):
    with hardware.torch_threads(3):
        model = beamsight.train(data, tmp_path / "model", settings=SMALL)
        assert torch.get_num_threads() == 3
    assert len({contents(m.folder)["weights.safetensors"] for m in (alone, model)}) == 1


def test_processes_take_different_parts_of_one_batch():
    recipe = recipe_for(Labelled.by_rule(ROAD, None), ["gnss"])

    def places(*place):
        torch.manual_seed(0)
        return next(recipe.training_batches(Cluster(*place)))["label.position_m"].nan_to_num()

    assert torch.equal(
        torch.stack([places("srun", n, 2) for n in (0, 1)], 1).flatten(0, 1), places()
    )


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"SLURM_NTASKS": "8", "SLURM_PROCID": "0"}, Cluster()),
        (
            {"SLURM_STEP_NUM_TASKS": "8", "SLURM_PROCID": "5", "SLURM_STEP_NUM_NODES": "2"},
            Cluster("srun", 5, 8, 2),
        ),
    ],
)
def test_only_tasks_that_srun_started_make_a_cluster(monkeypatch, given, expected):
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    assert cluster() == expected


@pytest.fixture
def interruptible():
    """A shell starts background jobs with SIGINT ignored, and their children inherit that."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("interruptible")
def test_a_stopped_training_harms_nothing_and_ends_as_if_never_stopped(data, alone, tmp_path):
    out, checkpoint = tmp_path / "model", tmp_path / "model.beamsight-checkpoint"
    before = contents(beamsight.train(ROAD, out, method="hold").folder)
    command = [sys.executable, *train_command(data, out)]
    for how in (signal.SIGINT, signal.SIGKILL):
        last = checkpoint.read_bytes() if checkpoint.exists() else b""
        with subprocess.Popen(command, env=ONE_THREAD, stderr=subprocess.PIPE, text=True) as job:
            while job.poll() is None and (
                not checkpoint.exists() or checkpoint.read_bytes() == last
            ):
                time.sleep(0.01)
            job.send_signal(how)
            assert "Traceback" not in job.stderr.read()
        assert job.returncode != 0
        assert contents(out) == before
    subprocess.run(command, env=ONE_THREAD, check=True)
    assert contents(out)["weights.safetensors"] == contents(alone.folder)["weights.safetensors"]
    assert not checkpoint.exists()


def test_a_published_network_resumes_with_its_schedule_and_best_weights(tmp_path, monkeypatch):
    how = {"method": "beam-transformer", "sensors": "sweep", "settings": {"epochs": 12}}
    whole, write, epochs = beamsight.train(ROAD, tmp_path / "whole", **how), Checkpoint.write, []

    def write_and_fail(self, tensors, facts):
        write(self, tensors, facts)
        epochs.append(len(facts["history"]))
        if epochs[-1] == 9:
            raise RuntimeError("power cut")

    monkeypatch.setattr(Checkpoint, "write", write_and_fail)
    with pytest.raises(RuntimeError, match="power cut"):
        beamsight.train(ROAD, tmp_path / "cut", **how)
    resumed = beamsight.train(ROAD, tmp_path / "cut", **how)
    assert epochs == list(range(1, 12))
    assert len({contents(m.folder)["weights.safetensors"] for m in (whole, resumed)}) == 1


def test_a_checkpoint_of_other_data_or_settings_is_passed_over(tmp_path):
    Checkpoint(tmp_path / "file", "these").write({"weights": {"a": torch.ones(1)}}, {"epoch": 3})
    assert Checkpoint(tmp_path / "file", "these").read()[1] == {"epoch": 3}
    assert Checkpoint(tmp_path / "file", "others").read() is None


def test_a_full_disk_leaves_earlier_outputs_whole(alone, tmp_path):
    writes = [
        lambda: beamsight.train(ROAD, tmp_path / "model", method="knn"),
        lambda: beamsight.predict(alone, ROAD, tmp_path / "predictions.csv"),
        lambda: beamsight.save_recording(ROAD, tmp_path / "saved"),
        lambda: beamsight.view(alone, ROAD, tmp_path / "drive.rrd"),
    ]
    for write in writes:
        write()
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    for write in writes:
        with pytest.raises(BeamsightError, match="cannot be written"):
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, usual[1]))
            try:
                write()
            finally:
                resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")} == before


def test_several_recordings_train_one_model_and_each_keeps_its_test_drives(tmp_path):
    first = toy.road(drives=5, seed=1)
    second = replace(toy.road(drives=7, seed=2), gnss_deg=None, blocked=None)
    model = beamsight.train([first, second], tmp_path / "model", method="knn")
    assert model.split.test == (1003, 2003, 2007)
    assert [beamsight.evaluate(model, each).held_out for each in (first, second)] == [(3,), (3, 7)]


def test_scene_files_of_joined_recordings_stay_apart(small_street, tmp_path):
    halves = [small_street.select(small_street.drive % 2 == odd) for odd in (0, 1)]
    how = {"sensors": "gnss,boxes", "settings": {"steps": 2}}
    model = beamsight.train([halves[0], replace(halves[1], boxes=None)], tmp_path / "m", **how)
    assert np.isfinite(beamsight.predict(model, small_street)["east_m"]).all()


def test_no_tensor_of_a_training_step_is_left_on_the_processor(small_street):
    """The meta device refuses a mix of devices as a GPU does, and needs none."""
    data = Labelled.by_rule(small_street, BlockageRule.fit(small_street, BlockageSettings()))
    recipe = recipe_for(data, small_street.sensors, probing_share=0, teacher="background")
    batch = {name: x.to("meta") for name, x in next(recipe.training_batches(Cluster())).items()}
    recipe.network.to("meta")
    assert recipe.losses(batch, recipe.run(batch))["loss"].device.type == "meta"
