"""The methods, by the name that users give."""

from dataclasses import dataclass
from typing import Literal

from beamsight.methods.classical_settings import GeometricSettings, MusicSettings
from beamsight.methods.fusion.settings import FusionSettings
from beamsight.methods.kalman_settings import KalmanSettings
from beamsight.methods.published.settings import BeamTransformerSettings, CsiVisionSettings
from beamsight.recording.frame import SENSORS
from beamsight.support.errors import BeamsightError
from beamsight.support.settings import Settings


@dataclass(frozen=True)
class Method:
    sensors: tuple[str, ...]
    """Those it can use."""
    settings: type[Settings] = Settings
    recipe: str | None = None
    """For a network, its `Recipe` as "module:class": named and not imported, as it needs torch."""
    untrained: str | None = None
    """For a CSI method with no training, its `Estimator`, made of a `CsiLayout` and settings."""
    needs_all: bool = False
    """Whether it can be trained only on all of its sensors together."""
    blockage_without_labels: Literal["fade", "percentile"] = "fade"


def _of_first_paper(recipe: str, *sensors: str) -> Method:
    recipe = f"beamsight.methods.published.csi_vision:{recipe}"
    return Method(sensors, CsiVisionSettings, recipe, needs_all=True)


METHODS = {
    "fusion": Method(SENSORS, FusionSettings, "beamsight.methods.fusion.recipe:FusionRecipe"),
    "kalman": Method(SENSORS, KalmanSettings),
    "csi-vision": _of_first_paper("AlignedRecipe", "csi", "camera"),
    "csi-vision-unaligned": _of_first_paper("RegressionRecipe", "csi", "camera"),
    "csi-only": _of_first_paper("RegressionRecipe", "csi"),
    "vision-only": _of_first_paper("RegressionRecipe", "camera"),
    "beam-transformer": Method(
        ("gnss", "sweep", "camera", "lidar", "radar"),
        BeamTransformerSettings,
        "beamsight.methods.published.beam_transformer:BeamTransformerRecipe",
        blockage_without_labels="percentile",
    ),
    "hold": Method(("gnss", "sweep")),
    "knn": Method(("gnss", "sweep", "csi")),
    "music": Method(("csi",), MusicSettings, untrained="beamsight.methods.music:Music"),
    "geometric": Method(
        ("csi",), GeometricSettings, untrained="beamsight.methods.geometric:Geometric"
    ),
}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise BeamsightError(f"no method is called {name!r}; choose from {', '.join(METHODS)}")
    return METHODS[name]
