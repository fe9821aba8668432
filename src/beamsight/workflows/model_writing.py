"""Writing a trained model's folder, with what can be calibrated only once the model runs."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from beamsight.calibration.thresholds import best_thresholds
from beamsight.methods.baseline_table import cell_averages, tabulate
from beamsight.methods.estimator import Estimator
from beamsight.methods.probing import Probing
from beamsight.methods.replay import replay
from beamsight.recording.labels import Labelled
from beamsight.recording.splits import Split
from beamsight.runtime.card import BASELINES_FILE, PROBING_FILE, SITE_FILE, SPLIT_FILE, ModelCard
from beamsight.runtime.folder import MODEL_FOLDER, seal
from beamsight.runtime.model import Model
from beamsight.runtime.probe_table import ProbeTable
from beamsight.support.arrays import save_arrays
from beamsight.support.outputs import replacing_folder

if TYPE_CHECKING:
    from beamsight.tracking.site import Site

USUAL_PROBES = 4
"""At which the closed loop's blockage thresholds are chosen."""


def write_model(
    out: Path,
    card: ModelCard,
    split: Split,
    training: Labelled,
    validation: Labelled,
    site: Site | None,
    save_network: Callable[[Path], dict[str, Any]] | None,
) -> None:
    """`save_network` writes the network's files, and gives its fields of the card."""
    with replacing_folder(out, MODEL_FOLDER) as folder:
        if save_network:
            card = card.model_copy(update=save_network(folder))
        if site:
            values, arrays = site.stored()
            save_arrays(arrays, folder / SITE_FILE)
            card = card.model_copy(update={"site": values})
        # A MODEL gets shared, so only the method that cannot do without its examples keeps them.
        summarise = tabulate if card.method == "knn" else cell_averages
        save_arrays(summarise(training, card.sensors), folder / BASELINES_FILE)
        (folder / SPLIT_FILE).write_text(split.model_dump_json(), encoding="utf-8")
        seal(card, folder)
        estimator = Model(folder).estimator  # Only a model that opens may replace an earlier one.
        if site:
            if (
                site.codebook
                and "sweep" in card.sensors
                and training.recording.power_db is not None
            ):
                table = ProbeTable.fit(estimator, training, validation, card.sensors)
                table.write(folder / PROBING_FILE)
                seal(card, folder)
            seal(card.model_copy(update=_thresholds(Model(folder), validation)), folder)


def _thresholds(model: Model, validation: Labelled) -> dict[str, Any]:
    """Fields of the card, for the model and for the `kalman` that stands beside it."""
    card, within = model.card, validation.blocked_within
    if within is None or model.site is None or model.site.blockage_weights is None:
        return {}
    estimators = {"kalman": model.kalman, card.method: model.estimator}
    loops: dict[str, tuple[Mapping[str, Estimator], set[str]]] = {
        "blockage_thresholds": (estimators, set(card.sensors))
    }
    if model.holds(PROBING_FILE):
        prober = model.prober(Probing(probes=min(USUAL_PROBES, card.num_beams)))
        probers = {name: replace(prober, estimator=each) for name, each in estimators.items()}
        loops["probing_thresholds"] = (probers, set(card.sensors) - {"csi"})
    return {
        field: {
            name: best_thresholds(blocked_prob, within)
            for name, each in loop.items()
            if (blocked_prob := replay(each, validation.recording, sensors).blocked_prob)
            is not None
        }
        for field, (loop, sensors) in loops.items()
    }
