"""Batches of stretches of a drive."""

from collections.abc import Collection, Iterator, Mapping

import numpy as np
import torch

from beamsight.methods.examples import Examples
from beamsight.methods.recipe import Tensors
from beamsight.recording.labels import Labelled
from beamsight.sensors.front_end import FrontEnd
from beamsight.support.cluster import Cluster


class Windows:
    def __init__(
        self, data: Labelled, front_ends: Mapping[str, FrontEnd], sensors: Collection[str]
    ) -> None:
        recording = data.recording
        self._examples = Examples(data, front_ends, sensors)
        self._rows = torch.from_numpy(np.concatenate([*recording.tracks, [-1]]))
        self._lengths = torch.tensor([len(track) for track in recording.tracks])
        self._starts = self._lengths.cumsum(0) - self._lengths

    @property
    def num_tracks(self) -> int:
        return len(self._lengths)

    def random(
        self, num_frames: int, max_length: int, num_batches: int, cluster: Cluster
    ) -> Tensors:
        """This process's share of about `num_frames` a batch.

        Many windows start where their track does, as at run time.
        """
        length = min(max_length, int(self._lengths.float().quantile(0.75)))
        num_windows = num_batches * cluster.size * max(1, round(num_frames / length / cluster.size))
        tracks = torch.multinomial(self._lengths.float(), num_windows, True)
        lengths = self._lengths[tracks]
        offsets = (torch.rand(len(tracks)) * (lengths + length // 2)).long() - length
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
        return self._examples.take(rows)
