"""MODEL, opened: a folder, or the name of a method that needs no training."""

import pkgutil
from collections.abc import Collection, Mapping
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from beamsight.formats.options import ReadOptions
from beamsight.geometry.arrays import CsiLayout
from beamsight.geometry.geodesy import local_from_geodetic
from beamsight.methods.baseline_table import Table, summarised
from beamsight.methods.baselines import BASELINES
from beamsight.methods.estimator import UNFAMILIAR_SITE, Estimates, Estimator
from beamsight.methods.kalman_settings import KalmanSettings
from beamsight.methods.probing import ProbePlanner, Prober, Probing
from beamsight.methods.registry import METHODS, method_named
from beamsight.recording.frame import LINK_SENSORS
from beamsight.recording.labels import HORIZONS_FRAMES
from beamsight.recording.recording import Recording
from beamsight.recording.splits import Split
from beamsight.runtime.card import (
    BASELINES_FILE,
    CARD_FILE,
    FRONT_ENDS_FILE,
    HISTORY_FILE,
    PROBING_FILE,
    SITE_FILE,
    SPLIT_FILE,
    ModelCard,
    read_json,
)
from beamsight.runtime.folder import file_names, verify
from beamsight.runtime.format1 import estimator as format1
from beamsight.runtime.horizons import OnlyHorizons
from beamsight.runtime.network import NetworkEstimator, OnnxGraph
from beamsight.runtime.probe_table import ProbeTable
from beamsight.sensors.choice import SensorNames, choose_sensors
from beamsight.sensors.front_end import FrontEnd
from beamsight.sensors.registry import FRONT_ENDS
from beamsight.support.arrays import load_arrays
from beamsight.support.errors import BeamsightError

if TYPE_CHECKING:
    from beamsight.tracking.site import Site

SAME_SITE_M = 25.0
"""An RSU's own position is itself a GNSS fix, which may differ this much between days."""
SAME_AIM_RAD, SAME_HEIGHT_M = 0.01, 0.1


class Model:
    def __init__(
        self, folder: str | PathLike[str], settings: Mapping[str, Any] | None = None
    ) -> None:
        """`settings` override those of a method that needs no training."""
        self.folder = Path(folder)
        self.is_only_a_name = folder in METHODS and not (self.folder / CARD_FILE).exists()
        self.card = _card_of(str(folder)) if self.is_only_a_name else ModelCard.read(self.folder)
        verify(self.card, self.folder)
        card, method = self.card, METHODS.get(self.card.method)
        needs_no_training = self.is_only_a_name or bool(method and method.untrained)
        if settings and not needs_no_training:
            raise BeamsightError(
                f"{folder}: is trained, so {next(iter(settings))} cannot be set now"
            )
        self._settings = card.settings | dict(settings or {})
        self._trained = None if needs_no_training else self._open_estimator()

    def holds(self, name: str) -> bool:
        """Whether the model was written with that file. Any other of the name is the user's."""
        is_listed = name in file_names(self.card)
        # Format 1 has no list, and its earliest models have fewer files.
        return is_listed and (self.card.format_version > 1 or (self.folder / name).is_file())

    @property
    def estimator(self) -> Estimator:
        return self.estimator_for(self.card.csi_layout)

    def estimator_for(self, layout: CsiLayout | None, num_beams: int = 0) -> Estimator:
        """A method that needs no training is made for the radio at hand."""
        if self._trained:
            return self._trained
        name, method = self.card.method, METHODS[self.card.method]
        settings = method.settings.checked(self._settings, f"settings of {name}")
        if isinstance(settings, KalmanSettings):
            return untrained_kalman(num_beams, layout, settings)
        if layout is None:
            raise BeamsightError(f"{self.folder}: needs csi_layout, to know what the CSI means")
        return pkgutil.resolve_name(str(method.untrained))(layout, settings)

    def prober(self, probing: Probing, num_beams: int = 0) -> Prober:
        """The estimator in closed loop. Without a table of lobes it probes its best guesses."""
        count = self.card.num_beams if self._trained else num_beams
        if count < 2 or "sweep" not in self.card.sensors:
            cause = "it was not trained with sweep"
            if "sweep" in self.card.sensors and not self._trained:
                cause = "it needs num_beams, the size of the codebook"
            raise BeamsightError(f"{self.folder}: cannot probe, as {cause}")
        if probing.probes is not None and probing.probes > count:
            raise BeamsightError(f"{self.folder}: has {count} beams, so not {probing}")
        estimator = self.estimator_for(None, count)
        if not self._trained:
            from beamsight.tracking.codebook import Codebook

            return ProbeTable.usual(Codebook.usual(count).sweeps_db).prober(estimator, probing)
        if self.holds(PROBING_FILE):
            return ProbeTable.read(self.folder / PROBING_FILE, count).prober(estimator, probing)
        if probing.probes is None:
            raise BeamsightError(
                f"{self.folder}: is not calibrated for a reliability; train fusion on beam powers"
            )
        return Prober(estimator, ProbePlanner.by_rank(count), probing.probes)

    def running_on(self, recording: Recording, probing: Probing | None) -> Estimator:
        if probing:
            return self.prober(probing, recording.num_beams)
        return self.estimator_for(recording.csi_layout, recording.num_beams)

    @cached_property
    def site(self) -> Site | None:
        """The calibration of a trained `kalman` or `fusion`."""
        if self.card.site is None:
            return None
        from beamsight.tracking.site import Site  # Loads Numba, which only tracking needs.

        arrays = load_arrays(self.folder / SITE_FILE)
        return Site.restored(self.card.site, arrays, str(self.folder / CARD_FILE))

    @property
    def kalman(self) -> Estimator:
        """The filters of the model's site, with no network."""
        from beamsight.methods.kalman import Kalman

        assert self.site is not None
        return self._with_learnt_horizons(Kalman(self.site))

    @property
    def runs_filters(self) -> bool:
        return self.card.site is not None or self.card.method == "kalman"

    @cached_property
    def split(self) -> Split:
        if self.is_only_a_name:
            return Split(unit="drive", train=(), validation=(), test=())
        return Split.checked(read_json(self.folder / SPLIT_FILE), str(self.folder / SPLIT_FILE))

    @cached_property
    def history(self) -> pd.DataFrame | None:
        """A network's losses and scores by epoch."""
        path = self.folder / HISTORY_FILE
        return pd.read_csv(path) if self.holds(HISTORY_FILE) and path.is_file() else None

    @cached_property
    def table(self) -> Table:
        """What the plain baselines know of the training drives."""
        if self.is_only_a_name:
            return {}
        return summarised(load_arrays(self.folder / BASELINES_FILE))

    def _open_estimator(self) -> Estimator:
        card = self.card
        estimator: Estimator
        if self.site and card.trust:
            from beamsight.methods.fusion.estimator import Fusion

            graph = OnnxGraph(self.folder)
            estimator = Fusion(self.site, self.front_ends, graph, graph.input_shapes, card.trust)
        elif self.site:
            return self.kalman
        elif card.method in BASELINES:
            estimator = BASELINES[card.method](self.table)
        elif card.method == "fusion":
            estimator = format1.Format1Fusion(self.folder, self.front_ends)
        else:
            estimator = NetworkEstimator(self.folder, self.front_ends)
        return self._with_learnt_horizons(estimator)

    def _with_learnt_horizons(self, estimator: Estimator) -> Estimator:
        # With no horizon at all, the method was given no labels and so gives no probability.
        if 0 < len(self.card.blockage_horizons) < len(HORIZONS_FRAMES):
            return OnlyHorizons(estimator, self.card.blockage_horizons)
        return estimator

    @cached_property
    def front_ends(self) -> dict[str, FrontEnd]:
        where, kinds = str(self.folder / CARD_FILE), FRONT_ENDS | format1.FRONT_ENDS
        if unknown := set(self.card.front_ends) - set(kinds):
            raise BeamsightError(f"{where}: unknown front end {unknown.pop()!r}; upgrade beamsight")
        fields = {name: dict(values) for name, values in self.card.front_ends.items()}
        for key, array in load_arrays(self.folder / FRONT_ENDS_FILE).items() if fields else ():
            name, _, field = key.partition(".")
            fields.get(name, {})[field] = array
        return {name: kinds[name].checked(values, where) for name, values in fields.items()}

    def sensors_for(
        self, recording: Recording, asked: SensorNames, probing: Probing | None = None
    ) -> tuple[str, ...]:
        """The sensors to run `recording` with, having checked that it suits the model."""
        if recording.num_beams and self.card.num_beams not in (0, recording.num_beams):
            raise BeamsightError(
                f"{recording.name}: has sweeps of {recording.num_beams} beams, "
                f"but {self.folder} was trained on {self.card.num_beams}"
            )
        if probing and recording.power_db is None:
            raise BeamsightError(f"{recording.name}: has no beam powers to probe")
        sensors = choose_sensors(asked, self.offers(probing) | {recording.name: recording.sensors})
        if "csi" in sensors and recording.csi_layout is not None:
            self.check_layout(recording.csi_layout, recording.name)
        return sensors

    def require_tracks(self, sensors: Collection[str]) -> None:
        if not (self.site and self.site.is_located and set(self.site.detectors) & set(sensors)):
            raise BeamsightError(
                f"{self.folder}: gives no tracks: that needs kalman or fusion, trained by this "
                "version with a scene sensor whose pose is known, and that sensor as an input"
            )

    def offers(self, probing: Probing | None) -> dict[str, tuple[str, ...]]:
        """Its sensors, as `choose_sensors` takes them. CSI would give every beam's power away."""
        if probing:
            return {
                f"{self.folder} with probing": tuple(s for s in self.card.sensors if s != "csi")
            }
        return {str(self.folder): self.card.sensors}

    def check_layout(self, layout: CsiLayout, where: str) -> None:
        own = self.card.csi_layout
        if self._trained and own is not None and not own.measures_like(layout):
            raise BeamsightError(
                f"{where}: has CSI of {layout}, but {self.folder} was trained on {own}; "
                "see --array and --subcarriers"
            )

    def has_moved(self, layout: CsiLayout | None) -> bool:
        """Whether the array is known to point or stand otherwise than in training."""
        own = self.card.csi_layout
        if not self._trained or own is None or layout is None:
            return False
        axes = own.array.world_from_panel, layout.array.world_from_panel
        raised_m = (own.array_height_m or np.nan) - (layout.array_height_m or np.nan)
        return not np.allclose(*axes, atol=SAME_AIM_RAD) or abs(raised_m) > SAME_HEIGHT_M

    def unfamiliar_rows(self, recording: Recording) -> np.ndarray:
        if self.has_moved(recording.csi_layout):
            return np.ones(len(recording), bool)
        if recording.origin_deg is None:
            return np.zeros(len(recording), bool)
        return self.is_unfamiliar(recording.origin_deg)

    def is_unfamiliar(self, origin_deg: np.ndarray) -> np.ndarray:
        """Whether each (..., 2) RSU position is known to be none of those it was trained at."""
        if not self.card.origins_deg:
            return np.zeros(origin_deg.shape[:-1], bool)
        apart_m = local_from_geodetic(origin_deg[..., None, :], np.array(self.card.origins_deg))
        return np.linalg.norm(apart_m, axis=-1).min(axis=-1) > SAME_SITE_M


def untrained_kalman(
    num_beams: int, layout: CsiLayout | None, settings: KalmanSettings
) -> Estimator:
    from beamsight.calibration.assumed import (
        assumed_site,  # Loads Numba, which only tracking needs.
    )
    from beamsight.methods.kalman import Kalman

    return Kalman(assumed_site(num_beams, layout, settings))


def _card_of(name: str) -> ModelCard:
    method = method_named(name)
    if not method.untrained and name != "kalman":
        raise BeamsightError(f"{name}: needs training first: beamsight train --method {name}")
    return ModelCard(
        beamsight_version="",
        method=name,
        # A scene sensor's background and pose have to be fitted.
        sensors=tuple(sensor for sensor in method.sensors if sensor in LINK_SENSORS),
        seed=0,
        settings={},
        front_ends={},
        read_options=ReadOptions(),
        num_beams=0,
        origins_deg=(),
        position_reference="truth",
        blockage_rule=None,
        noise_db=None,
    )


def as_model(model: Model | str | PathLike[str], settings: Mapping[str, Any] | None) -> Model:
    if not isinstance(model, Model):
        return Model(model, settings)
    if settings:
        raise BeamsightError(f"{model.folder}: is already open; give the settings to Model")
    return model


def statuses(estimates: Estimates, unfamiliar: np.ndarray) -> np.ndarray:
    """For each link, "ok" or the chief reason to doubt its answer."""
    own = np.full(len(unfamiliar), "ok", object) if estimates.status is None else estimates.status
    return np.where(unfamiliar, UNFAMILIAR_SITE, own) if unfamiliar.any() else own
