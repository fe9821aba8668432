"""model.json: everything about a trained model but its arrays."""

import json
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field

from beamsight.formats.options import ReadOptions
from beamsight.geometry.arrays import CsiLayout
from beamsight.methods.fusion.settings import Trust
from beamsight.recording.labels import HORIZONS_FRAMES, BlockageRule
from beamsight.recording.recording import PositionReference
from beamsight.support.errors import BeamsightError, one_line
from beamsight.support.settings import Settings

CARD_FILE = "model.json"
SPLIT_FILE = "split.json"
GRAPH_FILE = "step.onnx"
WEIGHTS_FILE = "weights.safetensors"
FRONT_ENDS_FILE = "front_ends.safetensors"
PROBING_FILE = "probing.safetensors"
HISTORY_FILE = "history.csv"
BASELINES_FILE = "baselines.safetensors"
SITE_FILE = "site.safetensors"
FORMAT_VERSION = 2

_InnerPath = Annotated[str, Field(pattern=r"^\w[\w.-]*(/\w[\w.-]*)*$")]


class Size(Settings):
    parameters: int
    multiply_adds: int
    """Of convolutions and matrix products, for one vehicle in one frame."""


class ModelCard(Settings):
    format_version: int = FORMAT_VERSION
    beamsight_version: str
    method: str
    sensors: tuple[str, ...]
    seed: int
    settings: dict[str, Any]
    """The method's settings, which only a method that needs no training reads when it runs."""
    front_ends: dict[str, dict[str, Any]]
    """Each one's fields, but for arrays, which are in `FRONT_ENDS_FILE` as "<name>.<field>"."""
    size: Size | None = None
    site: dict[str, Any] | None = None
    """The fields of the calibration, but for arrays, which are in `SITE_FILE`."""
    trust: Trust | None = None
    """Where a network corrects the site's filters."""
    notes: tuple[str, ...] = ()
    """What training had to tell the user."""
    read_options: ReadOptions
    csi_layout: CsiLayout | None = None
    num_beams: int
    origins_deg: tuple[tuple[float, float], ...]
    """Latitude and longitude of each RSU that it was trained at."""
    position_reference: PositionReference
    blockage_rule: BlockageRule | None
    blockage_horizons: tuple[int, ...] = HORIZONS_FRAMES
    """Those, in frames, whose labels had both classes in training. No other is answered."""
    blockage_thresholds: dict[str, tuple[float, ...]] = Field(default_factory=dict)
    probing_thresholds: dict[str, tuple[float, ...]] = Field(default_factory=dict)
    """By method and horizon, with full sweeps and in closed loop: the probability from which
    calling a link blocked gave the best F1 on the validation drives."""
    noise_db: float | None
    """The fixed noise power of the spectral efficiency, on the scale of the sweeps."""
    checksums: dict[_InnerPath, str] = Field(default_factory=dict)
    """From format 2: the SHA-256 of every other file, by its path in the folder."""

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / CARD_FILE
        if not folder.exists():
            raise BeamsightError(f"{folder}: no such model folder")
        if not path.is_file():
            raise BeamsightError(f"{folder}: not a model folder: it has no {CARD_FILE}")
        values = read_json(path)
        version = values.get("format_version") if isinstance(values, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise BeamsightError(
                f"{path}: has format {version} and this beamsight reads up to {FORMAT_VERSION}; "
                "upgrade beamsight"
            )
        return cls.checked(values, str(path))


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise BeamsightError(f"{path}: {one_line(error)}") from error
