"""The manual's examples run, on small stand-ins for the data that they name."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import toy
import typer

import beamsight
from beamsight.cli.main import app
from beamsight.formats.encoders import encode_png

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
ONLY_PARSED = ("bench", "compare", "demo")
"""Too slow to run here. Each has tests of its own."""


def sionna_cfr(place_m):
    """Free space, with antennas numbered column by column from the top, as Sionna documents."""
    wavelength_m = 299_792_458 / 28e9
    antennas_m = wavelength_m / 2 * np.array([[0, y, -z] for y in range(4) for z in range(2)])
    range_m = np.linalg.norm(place_m[:, None] - antennas_m, axis=-1)[..., None]
    frequency_hz = 28e9 + (np.arange(32) - 16) * 50e6 / 32
    cfr = np.exp(-2j * np.pi * frequency_hz * range_m / 299_792_458) / range_m
    return cfr[:, None, None, :, None]


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory, toy_model):
    folder, road = tmp_path_factory.mktemp("manual"), toy.road(drives=8, frames=8)
    shutil.copytree(toy_model.folder, folder / "model")
    shots = pd.DataFrame({"time_s": road.time_s - 2.52, "file": "shot.png"})
    shots.to_csv(folder / "shots.csv")
    scenario = toy.write_scenario(folder / "scenario31", road, unit1_rgb="shot.png")
    for path in (folder / "shot.png", scenario / "shot.png"):
        path.write_bytes(encode_png(np.full((32, 32, 3), 99, np.uint8)))
    shutil.make_archive(folder / "scenario5", "zip", toy.write_scenario(folder / "five", road))
    for name in ("mine", "new-site"):
        beamsight.save_recording(toy.road(drives=8, frames=8, seed=4), folder / name)
    log = pd.DataFrame(road.power_db, columns=[f"beam_{n}" for n in range(1, 65)])
    log[["time_s", "latitude", "longitude"]] = np.column_stack([road.time_s, road.gnss_deg])
    log.to_csv(folder / "log.csv")
    place_m = np.column_stack([np.full(80, 20), np.linspace(-15, 15, 80), np.full(80, -4)])
    np.save(folder / "place_m.npy", place_m)
    np.save(folder / "cfr.npy", sionna_cfr(place_m))
    beamsight.simulate(folder / "DT31", drives=5, frames=4, layout="deepverse", sensors="camera")
    shutil.make_archive(folder / "street73", "zip", folder / "DT31")
    shutil.copytree(folder / "DT31", folder / "scenarios/DT31")
    return folder


@pytest.fixture
def workspace(stand_ins, tmp_path, monkeypatch, tiny_settings):
    """Training and simulating are cut to a moment."""
    monkeypatch.chdir(shutil.copytree(stand_ins, tmp_path / "work"))
    train, simulate = beamsight.train, beamsight.simulate
    of_papers = {name: value for name, value in tiny_settings.items() if name != "steps"}

    def train_briefly(*given, method="fusion", **named):
        settings = {"steps": 2} if method == "fusion" else of_papers | {"epochs": 1}
        return train(*given, method=method, **named | {"settings": settings})

    monkeypatch.setattr(beamsight, "train", train_briefly)
    monkeypatch.setattr(
        beamsight,
        "simulate",
        lambda out, **named: simulate(out, **named | {"drives": 1, "frames": 2}),
    )


def run_examples(page):
    """The names that the page's Python defines. `recording` and `matrix` stand ready."""
    recording = beamsight.load("DT31")
    names = {"beamsight": beamsight, "recording": recording, "matrix": recording.csi.get(0)}
    commands = typer.main.get_command(app).commands
    for language, code in re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page.read_text("utf-8")):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        for line in re.findall(r"(?m)^beamsight (.*)", code) if not language else ():
            name, *arguments = shlex.split(line, comments=True)
            if name in ONLY_PARSED or page.name == "results.md":
                commands[name].make_context(name, arguments)
            else:
                assert not app([name, *arguments], standalone_mode=False), line
    return names


@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```" in p.read_text("utf-8")], ids=lambda p: p.stem
)
def test_the_examples_run(workspace, page):
    names = run_examples(page)
    if page.name == "own-data.md":
        found = beamsight.predict("geometric", names["channels"])[["east_m", "north_m", "up_m"]]
        np.testing.assert_allclose(found, names["place_m"], atol=0.05)
        assert names["recording"].sensors == ("sweep", "camera")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
