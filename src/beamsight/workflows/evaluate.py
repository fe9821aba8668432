"""Scoring a model on the drives that it has never seen."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from beamsight.evaluation.ahead import ahead_tables
from beamsight.evaluation.breakdown import breakdown_tables, checked_breakdowns
from beamsight.evaluation.held_out import HeldOut
from beamsight.evaluation.intervals import resampled
from beamsight.evaluation.link import LinkScorer
from beamsight.evaluation.tables import Scorer, ScoreTable
from beamsight.formats.native import read_context
from beamsight.methods.probing import Probing
from beamsight.recording.impairments import Impairments, impair_recording
from beamsight.recording.recording import Recording
from beamsight.runtime.model import Model, as_model
from beamsight.sensors.choice import SensorNames
from beamsight.sensors.csi_limits import limit_notes
from beamsight.support.errors import BeamsightError
from beamsight.support.outputs import check_file
from beamsight.workflows.load import Data, as_recording, options_of, refuse_inside

LEAKING_NOTE = (
    "LEAKING: the split is by frames, so test frames lie between training frames and the scores "
    "are too good."
)


@dataclass(frozen=True)
class Evaluation:
    data: str
    method: str
    sensors: tuple[str, ...]
    frames: int
    unit: str
    """What is held out: "drive", or "block" where the data has too few drives or none."""
    held_out: tuple[int, ...]
    """The numbers of those that were scored."""
    left_out: tuple[int, ...]
    """The numbers of the others. The notes say why."""
    resampled: str
    """What the intervals come from: "drive", or "block" where the drives are few."""
    leaking: bool
    tables: dict[str, ScoreTable]
    """Those of "beam", "beam_without_sweep", "position", "blockage", "position_ahead" and
    "beam_ahead" that apply, and for each SNR of a sweep or group of a breakdown one such as
    "position_snr_20_db" or "beam_night"."""
    notes: tuple[str, ...]

    @property
    def summary(self) -> str:
        return (
            f"{self.data}: {self.frames} frames in {len(self.held_out)} held-out {self.unit}s. "
            f"In brackets: 95% intervals from resampling {self.resampled}s."
        )

    def value(self, table: str, metric: str, method: str | None = None) -> float | None:
        """One figure, by default the model's own: `value("beam", "top1")`."""
        return self.tables[table].scores[method or self.method][metric].value


def evaluate(
    model: Model | str | PathLike[str],
    data: Data,
    *,
    sensors: SensorNames = None,
    probes: int | None = None,
    reliability: float | None = None,
    by: str | Iterable[str] = (),
    snr_sweep_db: Iterable[float | str] = (),
    report: str | PathLike[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    **options: Any,
) -> Evaluation:
    """Score the drives of `data` that had no part in training, validation or calibration.

    `by` breaks the scores down by any of "blocked", "light", "range" and "sensor". The position is
    scored again with the CSI at each SNR of `snr_sweep_db`, which takes the place of `snr_db`.
    `report` is an HTML file to write. The other arguments are as for `predict`.
    """
    model, probing = as_model(model, settings), Probing.asked(probes, reliability)
    noises = [Impairments.checked({"snr_db": snr_db}, "SNR sweep") for snr_db in snr_sweep_db]
    breakdowns = checked_breakdowns(by)
    recording = as_recording(data, options, model.card.read_options)
    if report is not None:
        from beamsight.evaluation.report import REPORT, write_model_report  # Loads Matplotlib.

        refuse_inside(Path(report), recording)
        check_file(Path(report), REPORT)
    used = model.sensors_for(recording, sensors, probing)
    if noises and "csi" not in used:
        raise BeamsightError(f"an SNR sweep needs the csi input; the inputs are {', '.join(used)}")
    held_out = HeldOut(model, recording.with_caches())
    if not held_out.rows.any():
        raise BeamsightError(
            f"{recording.name}: nothing to score: {model.folder} was trained or calibrated on "
            "every drive of it"
        )
    labelled, baselines = held_out.test, held_out.baselines(used)
    own = {model.card.method: model.running_on(recording, None)}
    estimators = own | {name: other for name, other in baselines.items() if name not in own}
    test = labelled.recording.select(labelled.counted)
    scorer = (
        LinkScorer(model, probing, labelled, baselines)
        if probing
        else Scorer(estimators, labelled, model.card, thresholds=model.card.blockage_thresholds)
    )
    tables = scorer.tables(used)
    tables |= ahead_tables(scorer, used)
    if not tables:
        cause = "; its blockage labels are all of one class" * bool(labelled.one_class)
        raise BeamsightError(
            f"{recording.name}: has no labels to score {model.folder} against{cause}"
        )
    night = read_context(recording.path).night if "light" in breakdowns and recording.path else {}
    tables |= breakdown_tables(scorer, used, breakdowns, night)
    for noise in noises:
        noisy = impair_recording(_without_noise(data, recording, options, model), noise)
        noisy_scorer = Scorer(
            estimators, model.split.scored(noisy, held_out.rows, None), model.card
        )
        if table := noisy_scorer.position(used):
            title = f"{table.title} at {noise.snr_db:g} dB SNR"
            tables[f"position_snr_{noise.snr_db:g}_db"] = replace(table, title=title)

    leaking = model.split.leaks
    notes = [*recording.notes, *held_out.notes()]
    notes += [*limit_notes(recording.csi_layout if "csi" in used else None)]
    if leaking:
        notes.append(LEAKING_NOTE)
    if model.unfamiliar_rows(test).any():
        notes.append("Unfamiliar site: the model was not trained at this RSU.")
    if used == ("gnss",) and test.position_reference == "gnss" and test.position_m is not None:
        notes.append("Position is not scored: GNSS is both the only input and the only reference.")
    evaluation = Evaluation(
        data=recording.name,
        method=model.card.method,
        sensors=used,
        frames=len(np.unique(test.instant)),
        unit="drive" if test.block is None else "block",
        held_out=tuple(np.unique(test.split_unit).tolist()),
        left_out=() if leaking else tuple(sorted(held_out.recognition.left_out)),
        resampled=resampled(labelled)[0],
        leaking=leaking,
        tables=tables,
        notes=tuple(notes),
    )
    if report is not None:
        lead = (evaluation.summary, *evaluation.notes)
        write_model_report(Path(report), model, scorer, used, tables.values(), lead)
    return evaluation


def _without_noise(
    data: Data, recording: Recording, options: Mapping[str, Any], model: Model
) -> Recording:
    if options_of(recording).impairments.snr_db is None:
        return recording
    return as_recording(data, {**options, "snr_db": None}, model.card.read_options)
