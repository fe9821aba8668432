"""Training a comparison's models, each only once."""

import time
from pathlib import Path

from beamsight.methods.fusion.settings import usual_steps
from beamsight.methods.registry import METHODS
from beamsight.recording.recording import Recording
from beamsight.runtime.model import Model
from beamsight.support.errors import BeamsightError
from beamsight.support.outputs import FileKind, check_file, remove_file, replacing_file
from beamsight.workflows.comparison.plan import Run
from beamsight.workflows.train import run_job

DONE_FILE = "trained-for.txt"
_DONE = FileKind("a training's key", rb"\d[\w.+]*\r?\n[0-9a-f]{32}\r?\n")

# Rough costs of training, in passes of a 112x112 image through ResNet-18.
_IMAGE_COST = {"lidar": 0.25, "radar": 0.1}
_LINK_COST = 0.015
_FUSION_STEP_COST = 2.0
"""For each sensor."""
_START_COST = 300.0


def finished(run: Run, digest: str, folder: Path) -> Model | None:
    """The model in `folder`, if it is whole and was trained for just this."""
    try:
        return (
            Model(folder)
            if (folder / DONE_FILE).read_text() == run.job.key(digest, run.sensors)
            else None
        )
    except OSError, BeamsightError:
        return None


def trained(run: Run, recording: Recording, digest: str, folder: Path) -> Model:
    check_file(folder / DONE_FILE, _DONE)
    remove_file(folder / DONE_FILE, _DONE)
    model = run_job(run.job, recording, run.sensors, folder)
    with replacing_file(folder / DONE_FILE, _DONE) as draft:
        draft.write_text(run.job.key(digest, run.sensors))
    return model


def estimate_s(runs: list[Run], num_frames: int, num_rows: int) -> float:
    """Roughly how long they take on this machine, by a few timed steps of ResNet-18."""
    cost = 0.0
    for run in runs:
        settings = run.job.method_settings().model_dump()
        if "epochs" in settings:
            a_frame = sum(_IMAGE_COST.get(sensor, 0) for sensor in run.sensors)
            a_frame += ("camera" in run.sensors) * (settings["image_px"] / 112) ** 2
            cost += settings["epochs"] * (a_frame * num_frames + _LINK_COST * num_rows)
        elif METHODS[run.job.method].recipe:
            cost += (
                _FUSION_STEP_COST * len(run.sensors) * (settings["steps"] or usual_steps(num_rows))
            )
        cost += _START_COST * bool(METHODS[run.job.method].recipe)
    return cost and cost * _seconds_an_image()


def _seconds_an_image() -> float:
    import torch

    from beamsight.methods.published.resnet import ResNet18

    device = "cuda" if torch.cuda.is_available() else "cpu"
    with torch.random.fork_rng(devices=[]):
        network = ResNet18().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    images = torch.zeros(16, 112, 112, 3, device=device)
    for _ in range(4):  # The first passes only warm up.
        started_s = time.perf_counter()
        network(images).sum().backward()
        network.conv1.weight.grad.sum().item()  # Waits for a GPU to finish.
    return (time.perf_counter() - started_s) / len(images)
