"""An exported network on ONNX Runtime, and one that answers by itself as an `Estimator`."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from beamsight.geometry.geodesy import without_height
from beamsight.methods.estimator import NEXT_STATE, STATE, UNHEARD, Estimates, Estimator, State
from beamsight.runtime.card import GRAPH_FILE
from beamsight.sensors.front_end import SCENE_OF_LINK, FrontEnd, SceneFrontEnd
from beamsight.sensors.observations import Observations
from beamsight.support.errors import BeamsightError
from beamsight.support.onnx_session import onnx_session

_BY_INPUT = np.array([UNHEARD, "ok"], object)

type Arrays = dict[str, np.ndarray]
type Graph = Callable[[Arrays], Arrays]


class OnnxGraph:
    def __init__(self, folder: Path) -> None:
        path = folder / GRAPH_FILE
        try:
            self._session = onnx_session(path.read_bytes(), str(path))
        except OSError as error:
            raise BeamsightError(f"{path}: {error.strerror}") from error
        self._outputs = [output.name for output in self._session.get_outputs()]
        self.input_shapes = {
            each.name: tuple(each.shape[1:]) for each in self._session.get_inputs()
        }

    def __call__(self, inputs: Arrays) -> Arrays:
        return dict(zip(self._outputs, self._session.run(self._outputs, inputs), strict=True))


class NetworkEstimator(Estimator):
    def __init__(self, folder: Path, front_ends: dict[str, FrontEnd]) -> None:
        self.front_ends = front_ends
        self._has_scenes = any(isinstance(each, SceneFrontEnd) for each in front_ends.values())
        graph = OnnxGraph(folder)
        self.graph: Graph = graph
        self._state_shapes = {n: s for n, s in graph.input_shapes.items() if n.startswith(STATE)}

    def initial_state(self, num_links: int) -> State:
        return {
            name: np.zeros((num_links, *shape), np.float32)
            for name, shape in self._state_shapes.items()
        }

    def step(self, seen: Observations, state: State) -> tuple[Estimates, State]:
        features = {name: front_end.features(seen) for name, front_end in self.front_ends.items()}
        inputs = (
            features | state | ({SCENE_OF_LINK: seen.scene_of_link} if self._has_scenes else {})
        )
        outputs = self.graph(inputs)
        after = {name: outputs.pop(NEXT_STATE + name.removeprefix(STATE)) for name in state}
        status = _BY_INPUT[(outputs.pop("has_input") > 0).astype(int)]
        if "position_m" in outputs and outputs["position_m"].shape[1] == 2:
            outputs["position_m"] = without_height(outputs["position_m"])
        estimates = Estimates(**outputs, status=status, details={})
        self.mark_doubts(estimates, seen, features)
        return estimates, after

    def mark_doubts(self, estimates: Estimates, seen: Observations, features: Arrays) -> None:
        """Change the status of links whose answer this kind of network has cause to doubt."""
