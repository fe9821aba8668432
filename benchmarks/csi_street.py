"""Locating links from CSI on street73, a ray-traced street.

    python benchmarks/csi_street.py DATA_FOLDER [--only PARTS] [--seeds N]

DATA_FOLDER holds street73.zip. Prints a Markdown table of 3D errors.
"""

import numpy as np
from scoring import evaluated, models, row, run, scores_of, show

import beamsight

STRETCH_M = 5.0
SCORES = (
    ("mean m", "position", "mean_m", ".3f"),
    ("median m", "position", "median_m", ".3f"),
    ("95th percentile m", "position", "p95_m", ".3f"),
    ("placed", "position", "placed", ".1%"),
)


def load(options, **how):
    return beamsight.load(options.folder / "street73.zip", **how)


def show_trained(name, options, recording, test_drives=None):
    own = models(options, recording, sensors="csi", test_drives=test_drives)
    evaluations = evaluated(own, recording)
    for measure, *score in SCORES:
        show(f"Ray-traced street73, {name}, {measure}", evaluations, *score)


def untrained(options):
    recording = load(options)
    evaluations = {
        "geometric": beamsight.evaluate("geometric", recording),
        "music": beamsight.evaluate("music", recording),
        "corrected music": beamsight.evaluate("music", recording, settings={"corrected": True}),
    }
    for measure, table, metric, form in SCORES:
        scores = {
            name: scores_of(each, table, metric)[each.method] for name, each in evaluations.items()
        }
        row(f"Ray-traced street73, every link with no training, {measure}", [scores], form)


def reference(options):
    show_trained("reference split", options, load(options))


def noisy(options):
    show_trained("reference split at 20 dB SNR", options, load(options, snr_db=20))


def stretches(options):
    """Holds out the 3rd, 7th... stretch along the direction in which the links spread most."""
    recording = load(options)
    place_m = recording.position_m[:, :2]
    along_m = place_m[:, np.argmax(place_m.std(axis=0))]
    test_drives = np.unique(recording.drive[(along_m - along_m.min()) // STRETCH_M % 4 == 2])
    show_trained("every fourth 5 m stretch", options, recording, test_drives)


if __name__ == "__main__":
    run(__doc__, {part.__name__: part for part in (reference, noisy, stretches, untrained)})
