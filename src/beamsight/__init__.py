"""Position, beam and blockage from a roadside unit's sensors."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from beamsight.formats.native.writer import save_recording as save_recording
    from beamsight.formats.own.streams import Stream as Stream
    from beamsight.formats.own.table import from_table as from_table
    from beamsight.geometry.arrays import CsiLayout as CsiLayout
    from beamsight.geometry.arrays import PlanarArray as PlanarArray
    from beamsight.recording.frame import Frame as Frame
    from beamsight.recording.frame import Link as Link
    from beamsight.recording.recording import Recording as Recording
    from beamsight.runtime.model import Model as Model
    from beamsight.runtime.road_users import RoadUser as RoadUser
    from beamsight.runtime.tracker import Estimate as Estimate
    from beamsight.runtime.tracker import Tracker as Tracker
    from beamsight.simulation.run import simulate as simulate
    from beamsight.support.errors import BeamsightError as BeamsightError
    from beamsight.workflows.benchmark.bench import bench as bench
    from beamsight.workflows.comparison.compare import compare as compare
    from beamsight.workflows.demo import demo as demo
    from beamsight.workflows.evaluate import evaluate as evaluate
    from beamsight.workflows.inspect import inspect as inspect
    from beamsight.workflows.load import load as load
    from beamsight.workflows.predict import predict as predict
    from beamsight.workflows.train import train as train
    from beamsight.workflows.view import view as view

# Each name is imported on first use, so that a command loads only what it runs.
_HOMES = {
    "BeamsightError": "support.errors",
    "CsiLayout": "geometry.arrays",
    "Estimate": "runtime.tracker",
    "Frame": "recording.frame",
    "Link": "recording.frame",
    "Model": "runtime.model",
    "PlanarArray": "geometry.arrays",
    "Recording": "recording.recording",
    "RoadUser": "runtime.road_users",
    "Stream": "formats.own.streams",
    "Tracker": "runtime.tracker",
    "bench": "workflows.benchmark.bench",
    "compare": "workflows.comparison.compare",
    "demo": "workflows.demo",
    "evaluate": "workflows.evaluate",
    "from_table": "formats.own.table",
    "inspect": "workflows.inspect",
    "load": "workflows.load",
    "predict": "workflows.predict",
    "save_recording": "formats.native.writer",
    "simulate": "simulation.run",
    "train": "workflows.train",
    "view": "workflows.view",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'beamsight' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"beamsight.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
