"""Features and labels of every row of a recording, from which batches are taken."""

from collections.abc import Collection, Mapping

import numpy as np
import torch

from beamsight.methods.recipe import Tensors
from beamsight.recording.labels import Labelled
from beamsight.recording.recording import NO_BEAM
from beamsight.sensors.front_end import SCENE_OF_LINK, FrontEnd, SceneFrontEnd
from beamsight.sensors.observations import in_batches, observe_rows
from beamsight.support.progress import with_progress

ROWS_AT_ONCE = 128


class Examples:
    def __init__(
        self, data: Labelled, front_ends: Mapping[str, FrontEnd], sensors: Collection[str]
    ) -> None:
        recording = data.recording.with_caches()
        chunks = in_batches(np.arange(len(recording)), recording, ROWS_AT_ONCE)
        parts: dict[str, list[np.ndarray]] = {name: [] for name in front_ends}
        self._caches = {}
        for rows in with_progress(chunks, "Computing features", len(chunks)):
            seen = observe_rows(recording, rows, sensors)
            for name, front_end in front_ends.items():
                if isinstance(front_end, SceneFrontEnd):
                    self._caches[name], slots = front_end.cached(seen.scene[front_end.sensor])
                    parts[name].append(slots[seen.scene_of_link])
                else:
                    parts[name].append(front_end.features(seen))
        self._slots = {name: np.concatenate([*parts.pop(name), [0]]) for name in self._caches}
        self._instant = np.append(recording.instant, -1)
        self._columns = {name: padded(name, np.concatenate(p)) for name, p in parts.items()}
        labels = {
            "position_m": data.labels.position_m,
            "power_db": data.labels.power_db,
            "best_beam": data.labels.best_beam,
            "blocked_within": data.blocked_within,
        }
        self._columns |= {
            f"label.{name}": padded(f"label.{name}", values)
            for name, values in labels.items()
            if values is not None
        }

    def column(self, name: str) -> torch.Tensor:
        """(row, ...) of a link's features or a label."""
        return self._columns[name][:-1]

    def take(self, rows: torch.Tensor) -> Tensors:
        """A batch for (link, time) rows, of which -1 is padding.

        Features are named by front end and labels "label.<name>". They are (link, time, ...), but
        a scene's features are (scene, ...), with each scene once.
        """
        batch = {name: column[rows] for name, column in self._columns.items()}
        if self._caches:
            flat = rows.numpy().ravel()
            _, first, scene = np.unique(self._instant[flat], return_index=True, return_inverse=True)
            batch[SCENE_OF_LINK] = torch.from_numpy(scene).reshape(rows.shape)
            for name, cache in self._caches.items():
                batch[name] = torch.from_numpy(cache[self._slots[name][flat[first]]])
        return batch


def padded(name: str, values: np.ndarray) -> torch.Tensor:
    """With one more row, of no input and no label, that stands in past the end of a track."""
    fill = NO_BEAM if name == "label.best_beam" else np.nan if name.startswith("label.") else 0
    longer = np.concatenate([values, np.full((1, *values.shape[1:]), fill)], dtype=np.float32)
    return torch.from_numpy(longer)
