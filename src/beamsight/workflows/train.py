"""From a recording to a MODEL folder."""

import pkgutil
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from hashlib import blake2b
from importlib.metadata import version
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field
from threadpoolctl import threadpool_limits

from beamsight.evaluation.metrics import SNR_DB, epoch_scores
from beamsight.methods.kalman_settings import KalmanSettings
from beamsight.methods.registry import method_named
from beamsight.recording.digest import data_digest
from beamsight.recording.joining import joined, renumbered
from beamsight.recording.labels import BlockageRule, BlockageSettings, Labelled, rsu_positions_deg
from beamsight.recording.recording import Recording, peak_db
from beamsight.recording.splits import (
    SplitSettings,
    in_blocks,
    needs_blocks,
    reference_test_units,
    split_recording,
)
from beamsight.runtime.card import (
    WEIGHTS_FILE,
    ModelCard,
)
from beamsight.runtime.folder import CHECKPOINT, MODEL_FOLDER
from beamsight.runtime.model import Model, as_model
from beamsight.sensors.choice import SensorNames, choose_sensors
from beamsight.support.arrays import load_arrays
from beamsight.support.cluster import cluster
from beamsight.support.errors import BeamsightError
from beamsight.support.outputs import check_file, check_folder, remove_file
from beamsight.support.settings import Settings
from beamsight.workflows.load import Data, as_recording, options_of, refuse_inside
from beamsight.workflows.model_writing import write_model

CHECKPOINT_SUFFIX = ".beamsight-checkpoint"


def train(
    data: Data | Sequence[Data],
    out: str | PathLike[str],
    *,
    method: str = "fusion",
    sensors: SensorNames = None,
    seed: int = 0,
    test_drives: Iterable[int | str] | None = None,
    test_fraction: float | None = None,
    published_split: bool = False,
    random_frames: bool = False,
    blockage_rule: str = "auto",
    fade_db: float = 3.0,
    blockage_percentile: float = 20.0,
    settings: Mapping[str, Any] | None = None,
    start_from: Model | str | PathLike[str] | None = None,
    **options: Any,
) -> Model:
    """Train `method` on `data`, holding out whole drives, and write the model to the folder `out`.

    By default the 3rd, 7th, 11th... drives are kept for `evaluate`. `settings` overrides the
    method's own. `options` are as for `load`, and the model remembers them. An earlier model in
    `out` is replaced only once the new one is complete.

    `data` may be a list of recordings. A training that was stopped goes on where it was when it
    is called again, and under torchrun or srun the processes share each batch.

    With `start_from`, a model of another site, training begins at its weights and by default
    takes its sensors, settings and reading options. The site itself is learnt anew.
    """
    earlier = None if start_from is None else as_model(start_from, None)
    if earlier is not None:
        if earlier.card.method != method or not method_named(method).recipe:
            raise BeamsightError(f"{earlier.folder}: holds no {method} network to start from")
        sensors = earlier.card.sensors if sensors is None else sensors
        # The teacher may name code to import, which a MODEL must never decide.
        kept = {name: value for name, value in earlier.card.settings.items() if name != "teacher"}
        settings = kept | dict(settings or {})
    job = Job.checked(
        {
            "method": method,
            "seed": seed,
            "settings": dict(settings or {}),
            "split": {
                "test_drives": test_drives,
                "test_fraction": test_fraction,
                "published": published_split,
                "random_frames": random_frames,
            },
            "blockage": {
                "rule": blockage_rule,
                "fade_db": fade_db,
                "percentile": blockage_percentile,
                "without_labels": method_named(method).blockage_without_labels,
            },
        },
        "train",
    )
    job.method_settings()  # Refused before the data is read.
    remembered = earlier.card.read_options if earlier else None
    listed = [data] if isinstance(data, Recording | str | PathLike) else data
    recordings = [as_recording(each, options, remembered) for each in listed]
    if not recordings:
        raise BeamsightError("train: needs at least one recording")
    for recording in recordings:
        refuse_inside(Path(out), recording)
    if len(recordings) == 1:
        return run_job(job, recordings[0], sensors, Path(out), earlier)
    recordings = renumbered([in_blocks(r) if needs_blocks(r) else r for r in recordings])
    if job.split == SplitSettings():  # Each keeps the test drives that it would have alone.
        test = [n for each in recordings for n in reference_test_units(each.split_unit.tolist())]
        job = job.model_copy(update={"split": SplitSettings(test_units=tuple(test))})
    return run_job(job, joined(recordings), sensors, Path(out), earlier)


class Job(Settings):
    """All that decides a model, but for the data and its sensors."""

    method: str
    seed: int = Field(ge=0, lt=2**63)
    settings: dict[str, Any]
    split: SplitSettings
    blockage: BlockageSettings

    def method_settings(self) -> Settings:
        kind = method_named(self.method).settings
        return kind.checked(self.settings, f"settings of {self.method}")

    def key(self, digest: str, sensors: Sequence[str]) -> str:
        """The same for two trainings only if they give the same model."""
        job = self.model_copy(update={"settings": self.method_settings().model_dump()})
        return "\n".join([version("beamsight"), digest, ",".join(sensors), job.model_dump_json()])


@threadpool_limits.wrap(1, "blas")  # Idle threads spin, and starve each other on a busy machine.
def run_job(
    job: Job, recording: Recording, sensors: SensorNames, out: Path, earlier: Model | None = None
) -> Model:
    clock = _stopwatch()
    chosen, settings = method_named(job.method), job.method_settings()
    if not chosen.recipe:
        cluster().require_alone(f"method {job.method}")
    elif not find_spec("torch"):  # Said now, and not after the site has been fitted.
        raise BeamsightError("this needs the package torch, which is not installed")
    check_folder(out, MODEL_FOLDER)
    beside = Path(f"{out.resolve()}{CHECKPOINT_SUFFIX}")
    if chosen.recipe:
        check_file(beside, CHECKPOINT)
    recording = recording.with_caches()
    split = split_recording(recording, job.split)
    split = split if earlier is None else split.after(earlier.split)
    rows = [split.rows(recording, units) for units in (split.train, split.validation)]
    rule = BlockageRule.fit(split.with_blocks(recording).select(rows[0]), job.blockage)
    training, validation = (split.labelled(recording, part, rule) for part in rows)
    offered = {recording.name: training.recording.sensors, f"method {job.method}": chosen.sensors}
    if sensors is None and chosen.needs_all:
        sensors = chosen.sensors
    used = choose_sensors(sensors, offered, on_request=recording.target_given)
    if chosen.needs_all and set(used) != set(chosen.sensors):
        raise BeamsightError(f"method {job.method}: needs {' and '.join(chosen.sensors)}")
    start, notes = _earlier_weights(earlier)
    site, extras = None, tuple[Any, ...]()
    if isinstance(settings, KalmanSettings):
        from beamsight.workflows.site_fitting import fitted_site  # Loads Numba.

        site, used, tasks, of_site = fitted_site(training, validation, used, settings, job.seed)
        notes, extras = (*notes, *of_site), (site, tasks)
        if chosen.recipe and not tasks:
            cluster().require_alone("a training with no labels for a network")
            notes = (*notes, "There are no labels for a network to learn, so this is kalman.")
    else:
        _require_labels(training, used)
    card = ModelCard(
        beamsight_version=version("beamsight"),
        method=job.method,
        sensors=used,
        seed=job.seed,
        settings=settings.model_dump(),
        front_ends={},
        read_options=options_of(recording),
        csi_layout=recording.csi_layout if "csi" in used else None,
        num_beams=recording.num_beams,
        origins_deg=rsu_positions_deg(training.recording),
        position_reference=recording.position_reference,
        blockage_rule=rule,
        blockage_horizons=training.horizons,
        noise_db=_noise_db(training.labels),
        notes=notes,
    )
    write = partial(write_model, out, card, split, training, validation, site)
    if not chosen.recipe or (site and not tasks):
        write(None)
        return Model(out)

    # Imported here so that bad input is refused before the seconds that torch takes to load.
    from beamsight.training.checkpoint import Checkpoint
    from beamsight.training.export import save_network
    from beamsight.training.loop import fit, seeded, start_at, wait_for_others

    origin = blake2b(b"".join(start[name].tobytes() for name in sorted(start))).hexdigest()
    checkpoint = Checkpoint(beside, job.key(data_digest(recording) + origin, used))
    with seeded(job.seed):
        recipe = pkgutil.resolve_name(chosen.recipe)(training, validation, used, settings, *extras)
        start_at(recipe.network, start)
        history = fit(recipe, partial(epoch_scores, noise_db=card.noise_db), clock, checkpoint)
    if not cluster().rank:
        write(partial(save_network, recipe, history))
        remove_file(beside, CHECKPOINT)
    wait_for_others()
    return Model(out)


def _earlier_weights(earlier: Model | None) -> tuple[dict[str, np.ndarray], tuple[str, ...]]:
    """Those to start from, and a note on what is taken over."""
    if earlier is None:
        return {}, ()
    taken = f"From {earlier.folder.name}: its sensors, settings and reading options"
    if not earlier.holds(WEIGHTS_FILE):
        return {}, (f"{taken}. It has no network.",)
    if earlier.card.method == "fusion" and earlier.card.site is None:
        return {}, (f"{taken}. Not its weights, as a network of format 1 is built otherwise.",)
    return load_arrays(earlier.folder / WEIGHTS_FILE), (f"{taken}, and the weights that fit.",)


def _stopwatch() -> Callable[[], dict[str, float]]:
    """Processor time too, which other work on the machine does not stretch."""
    wall_s, cpu_s = time.perf_counter(), time.process_time()
    return lambda: {"elapsed_s": time.perf_counter() - wall_s, "cpu_s": time.process_time() - cpu_s}


def _require_labels(training: Labelled, sensors: tuple[str, ...]) -> None:
    recording = training.recording
    has_position = recording.position_m is not None and recording.position_reference != "gnss"
    if recording.best_beam is None and training.blocked_within is None and not has_position:
        cause = "; its blockage labels are all of one class" * bool(training.one_class)
        raise BeamsightError(
            f"{recording.name}: has no beam, blockage or position labels to learn{cause}"
        )
    if sensors == ("csi",) and recording.position_m is None and (recording.previous_row < 0).all():
        raise BeamsightError(f"{recording.name}: CSI with no history needs position labels")


def _noise_db(recording: Recording) -> float | None:
    if recording.power_db is None:
        return None
    return float(np.nanmedian(peak_db(recording.power_db))) - SNR_DB
