"""Any exported network as an `Estimator`, on ONNX Runtime."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime

from beamsight.geometry.geodesy import without_height
from beamsight.methods.estimator import Estimates, State
from beamsight.recording.frame import LINK_SENSORS
from beamsight.runtime.card import GRAPH_FILE
from beamsight.sensors.csi import CsiFrontEnd
from beamsight.sensors.front_end import SCENE_OF_LINK, FrontEnd, SceneFrontEnd
from beamsight.sensors.observations import Observations
from beamsight.sensors.scene.objects import UNFAMILIAR, ObjectFrontEnd
from beamsight.support.errors import BeamsightError, one_line

STATE = "state."
NEXT_STATE = "next_state."
"""Prefixes of the graph's inputs and outputs that carry the memory."""
UNHEARD, UNFAMILIAR_SITE = "no measurement yet", "unfamiliar site"
_BY_INPUT = np.array([UNHEARD, "ok"], object)
WRAP_DOUBT = 0.15
"""With a radius above this share of the wrap, the range may be a whole wrap out."""


Arrays = dict[str, np.ndarray]
Graph = Callable[[Arrays], Arrays]


class OnnxGraph:
    def __init__(self, path: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # One step is too small to share between threads.
        options.log_severity_level = 4
        try:
            self._session = onnxruntime.InferenceSession(
                path.read_bytes(), options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise BeamsightError(f"{path}: {one_line(error)}") from error
        self._outputs = [output.name for output in self._session.get_outputs()]
        self.input_shapes = {given.name: given.shape[1:] for given in self._session.get_inputs()}

    def __call__(self, inputs: Arrays) -> Arrays:
        return dict(zip(self._outputs, self._session.run(self._outputs, inputs), strict=True))


class NetworkEstimator:
    def __init__(self, folder: Path, front_ends: dict[str, FrontEnd]) -> None:
        self._front_ends = front_ends
        self._has_scenes = any(isinstance(each, SceneFrontEnd) for each in front_ends.values())
        self._seeing = [name for name, f in front_ends.items() if isinstance(f, ObjectFrontEnd)]
        graph = OnnxGraph(folder / GRAPH_FILE)
        self.graph: Graph = graph
        self._state_shapes = {n: s for n, s in graph.input_shapes.items() if n.startswith(STATE)}

    def features(self, seen: Observations) -> Arrays:
        return {name: front_end.features(seen) for name, front_end in self._front_ends.items()}

    def initial_state(self, num_links: int) -> State:
        return {
            name: np.zeros((num_links, *shape), np.float32)
            for name, shape in self._state_shapes.items()
        }

    def step(self, seen: Observations, state: State) -> tuple[Estimates, State]:
        features = self.features(seen)
        inputs = (
            features | state | ({SCENE_OF_LINK: seen.scene_of_link} if self._has_scenes else {})
        )
        outputs = self.graph(inputs)
        after = {name: outputs.pop(NEXT_STATE + name.removeprefix(STATE)) for name in state}
        status = _BY_INPUT[(outputs.pop("has_input") > 0).astype(int)]
        if "position_m" in outputs and outputs["position_m"].shape[1] == 2:
            outputs["position_m"] = without_height(outputs["position_m"])
        estimates = Estimates(**outputs, status=status)
        for name in self._seeing:
            status[features[name][seen.scene_of_link, 0, UNFAMILIAR] > 0] = UNFAMILIAR_SITE
        if seen.csi is not None and isinstance(csi := self._front_ends.get("csi"), CsiFrontEnd):
            of_links = {name: x for name, x in features.items() if name in LINK_SENSORS}
            _mark_csi_doubts(estimates, of_links, csi.layout.wrap_m)
        return estimates, after


def _mark_csi_doubts(estimates: Estimates, features: Arrays, wrap_m: float) -> None:
    position_m, radius_m, status = estimates.position_m, estimates.radius95_m, estimates.status
    if position_m is None or radius_m is None or status is None:
        return
    # The mean place of training is no answer for a link that has never been heard.
    unheard = status == UNHEARD
    position_m[unheard] = radius_m[unheard] = np.nan
    status[(status == "ok") & (radius_m > WRAP_DOUBT * wrap_m)] = "ambiguous range"
    present = sum(values[:, 0] for values in features.values())
    status[present == 0] = "no signal"
