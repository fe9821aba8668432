"""Batches of windows of consecutive frames, from the inputs and labels of some tracks."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch

from beamsight.methods.examples import padded
from beamsight.methods.recipe import Tensors
from beamsight.support.cluster import Cluster


class Windows:
    def __init__(self, columns: Mapping[str, np.ndarray], tracks: Sequence[np.ndarray]) -> None:
        """Each column is (row, ...), and a label's name begins with "label."."""
        self.columns = {name: padded(name, values) for name, values in columns.items()}
        self._rows = torch.from_numpy(np.concatenate([*tracks, [-1]]))
        self._lengths = torch.tensor([len(track) for track in tracks])
        self._starts = self._lengths.cumsum(0) - self._lengths

    @property
    def usual_length(self) -> int:
        return int(self._lengths.float().quantile(0.75))

    def random(self, num_frames: int, length: int, cluster: Cluster) -> Tensors:
        """This process's share of about `num_frames`.

        Many windows start where their track does, as at run time.
        """
        num_windows = cluster.size * max(1, round(num_frames / length / cluster.size))
        tracks = torch.multinomial(self._lengths.float(), num_windows, True)
        offsets = (torch.rand(len(tracks)) * (self._lengths[tracks] + length // 2)).long() - length
        own = slice(cluster.rank, None, cluster.size)
        return self._cut(tracks[own], offsets[own].clamp(min=0), length)

    def whole(self, max_frames: int = 8192) -> Iterator[Tensors]:
        """Every track from its start to its end, as at run time."""
        order = self._lengths.argsort(descending=True, stable=True)
        while len(order):
            length = int(self._lengths[order[0]])
            tracks, order = order.tensor_split([max(1, max_frames // length)])
            yield self._cut(tracks, torch.zeros_like(tracks), length)

    def _cut(self, tracks: torch.Tensor, offsets: torch.Tensor, length: int) -> Tensors:
        steps = offsets[:, None] + torch.arange(length)
        inside = steps < self._lengths[tracks, None]
        rows = self._rows[torch.where(inside, self._starts[tracks, None] + steps, -1)]
        return {name: column[rows] for name, column in self.columns.items()}
