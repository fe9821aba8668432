"""`fusion` with camera, boxes, LiDAR and radar on simulated streets.

    python benchmarks/scene_sensors.py WORK_FOLDER [--only PARTS] [--seeds N] [--papers]

The streets (about 15 GB) stay in WORK_FOLDER and are reused. `--papers` adds the published
networks, which take about 25 minutes each to train and stay there too. Prints a Markdown table.
"""

from dataclasses import replace
from functools import cache, partial

import numpy as np
from scoring import evaluated, fresh_folder, held_out_answers, models, row, run, show

import beamsight
from beamsight.formats.native import read_context
from beamsight.methods.registry import METHODS
from beamsight.recording.frame import SENSORS
from beamsight.simulation.settings import SECOND_STREET

DRIVES = 40
TEST_FRACTION = 0.15
"""It gives the test drives of the comparison, on which no setting was chosen."""
IN_TRAFFIC = (
    ("RMSE m", "position", "rmse_m", ".3f"),
    ("median m", "position", "median_m", ".3f"),
    ("within radius", "position", "within_radius95", ".1%"),
    ("SE loss bit/s/Hz", "beam", "se_loss_bps_per_hz", ".3f"),
    ("F1 now", "blockage", "f1_now", ".3f"),
    ("warning F1 within 5 from clear", "blockage", "f1_within_5_clear", ".3f"),
)
ALONE = (
    ("mean m", "position", "mean_m", ".3f"),
    ("95th percentile m", "position", "p95_m", ".3f"),
)


@cache
def street(work, name):
    folder, preset = work / name, name.removeprefix("second-")
    if not folder.exists():
        sensors = "gnss,sweep,csi,camera" if preset == "quiet" else None
        settings = None if name == preset else SECOND_STREET
        beamsight.simulate(folder, preset=preset, drives=DRIVES, sensors=sensors, settings=settings)
    return beamsight.load(folder).with_caches()


def show_all(name, evaluations, scores=IN_TRAFFIC):
    for measure, *score in scores:
        show(f"Simulated {name}, {measure}", evaluations, *score)


def busy(options):
    recording = street(options.folder, "busy")
    own = models(options, recording, test_fraction=TEST_FRACTION)
    scores = evaluated(own, recording, by="sensor")
    show_all("`busy`, all sensors", scores)
    for sensor in own[0].card.sensors:
        name, table = f"The same model, {sensor} failed", f"position_without_{sensor}"
        show(f"{name}, RMSE m", scores, table, "rmse_m", ".3f")
        show(f"{name}, within radius", scores, table, "within_radius95", ".1%")


def right_vehicle(answers, traffic):
    """The share of the answers that lie nearer to their own vehicle than to any other."""
    pairs = answers.merge(traffic, on=["drive", "frame"], suffixes=("", "_other"))
    pairs["apart_m"] = np.hypot(
        pairs.east_m - pairs.east_m_other, pairs.north_m - pairs.north_m_other
    )
    nearest = pairs.sort_values("apart_m").drop_duplicates(["drive", "frame", "vehicle"])
    return ((nearest.vehicle == nearest.vehicle_other) & nearest.apart_m.notna()).mean()


def no_gnss(options):
    recording = street(options.folder, "busy")
    sensors = [name for name in SENSORS if name != "gnss"]
    own = models(options, recording, sensors=sensors, test_fraction=TEST_FRACTION)
    show_all("`busy`, no GNSS", evaluated(own, recording))
    traffic = read_context(recording.path).traffic.query("kind != 'pedestrian'")
    runs = [
        {name: right_vehicle(table, traffic) for name, table in tables.items()}
        for _, tables in (held_out_answers(model, recording) for model in own)
    ]
    row("The same, nearest to the right vehicle", runs, ".1%")


def unsurveyed(options):
    blind = replace(street(options.folder, "busy"), site=None)
    sensors = METHODS["beam-transformer"].sensors
    own = models(options, blind, sensors=sensors, test_fraction=TEST_FRACTION)
    show_all("`busy`, five sensors with poses from the traffic", evaluated(own, blind))


def as_in_paper(name, paper, scores, options):
    """With that paper's sensors and split."""
    recording = street(options.folder, name)
    compare = partial(
        beamsight.compare, recording, paper=paper, budget="cpu", settings=options.settings
    )
    ours = [
        compare(fresh_folder(options) / "out", methods="fusion", seed=seed)
        for seed in range(options.seeds)
    ]
    evaluations = evaluated([each.models["fusion"] for each in ours], recording)
    show_all(f"`{name}`, sensors of `{paper}`", evaluations, scores)
    if not options.papers:
        return
    theirs = compare(options.folder / f"{name}-{paper}", methods=paper).results.loc[paper]
    for measure, _, metric, form in scores:
        if metric in theirs:
            runs = [{"fusion": each.results.loc["fusion", metric]} for each in ours]
            runs = [each | {paper: theirs[metric]} for each in runs]
            runs = [each | {"ratio": each["fusion"] / each[paper]} for each in runs]
            row(f"The same beside `{paper}`, {measure}", runs, form)


PARTS = {
    "busy": busy,
    "no-gnss": no_gnss,
    "second-busy": partial(as_in_paper, "second-busy", "beam-transformer", IN_TRAFFIC),
    "quiet": partial(as_in_paper, "quiet", "csi-vision", ALONE),
    "unsurveyed": unsurveyed,
}

if __name__ == "__main__":
    run(__doc__, PARTS, papers={"action": "store_true"})
