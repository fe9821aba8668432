"""Encoders, one recurrent state a vehicle, and a correction for each task that has labels."""

from collections.abc import Collection

import torch
from torch import nn

from beamsight.methods.fusion.csi import CsiEncoder
from beamsight.methods.fusion.csi_votes import Voter
from beamsight.methods.fusion.filters import FilterEncoder
from beamsight.methods.fusion.heads import BeamHead, BlockageHead, PositionHead
from beamsight.methods.fusion.settings import FusionSettings
from beamsight.methods.fusion.sweep import SweepEncoder
from beamsight.methods.recipe import Network, Tensors
from beamsight.recording.recording import Recording
from beamsight.tracking.site import Site


class FusionNetwork(Network):
    def __init__(
        self,
        training: Recording,
        site: Site,
        tasks: Collection[str],
        example: Tensors,
        settings: FusionSettings,
    ) -> None:
        """`example` is a batch of its inputs; `tasks` are of "position", "beam" and "blockage"."""
        super().__init__()
        width, radio = settings.width, site.csi
        self.filters = FilterEncoder(site, example, width)
        self.sweep = SweepEncoder(training, width) if "sweep" in example else None
        self.csi = CsiEncoder(radio.front_end.layout, width) if radio else None
        self.mix = nn.Sequential(nn.SiLU(), nn.Linear(width, width), nn.LayerNorm(width))
        self.memory = nn.GRU(width, width, batch_first=True)
        self.trunk = nn.Sequential(nn.Linear(2 * width, 3 * width), nn.SiLU())
        self.dropout = nn.Dropout(settings.dropout)

        self.position = None
        if "position" in tasks:
            # Only with a shared clock does one matrix's delay say where a reflection came from.
            can_vote = radio and radio.range_m is not None and not radio.clock_m
            voter = Voter(site, width) if can_vote else None
            self.position = PositionHead(example, width, voter)
        self.beam = BeamHead(example, width) if "beam" in tasks else None
        self.blockage = BlockageHead(example, width) if "blockage" in tasks else None

    def initial_state(self, num_links: int) -> Tensors:
        sizes = {"memory": self.memory.hidden_size}
        sizes |= {"sweep": self.sweep.state_size} if self.sweep else {}
        sizes |= {"csi": sum(self.csi.state_sizes)} if self.csi else {}
        zero = self.filters.centre_m.new_zeros
        return {name: zero(num_links, size) for name, size in sizes.items()}

    def forward(self, inputs: Tensors, state: Tensors) -> tuple[Tensors, Tensors]:
        embedding, lobe, after = self.filters(inputs), None, {}
        if self.sweep:
            swept, lobe, after["sweep"] = self.sweep(
                inputs["sweep"], inputs["plain.direction"], state["sweep"]
            )
            embedding = embedding + swept
        if self.csi:
            heard, after["csi"] = self.csi(inputs["paths"], inputs["motion"][..., :2], state["csi"])
            embedding = embedding + heard
        now = self.mix(embedding)
        remembered, memory = self.memory(self.dropout(now), state["memory"][None].contiguous())
        after["memory"] = memory[0]
        hidden = self.trunk(self.dropout(torch.cat([now, remembered], -1)))
        for_position, for_beam, for_blockage = hidden.chunk(3, -1)

        outputs = {}
        if self.position:
            outputs["position_m"], outputs["radius95_m"], votes = self.position(
                for_position, inputs
            )
            outputs |= {"votes": torch.cat(votes, -1)} if votes else {}
        if self.beam:
            outputs["beam_scores"], outputs["direction"] = self.beam(for_beam, inputs, lobe)
        if self.blockage:
            outputs["blocked_logit"] = self.blockage(for_blockage, inputs)
            outputs["blocked_prob"] = outputs["blocked_logit"].sigmoid()
        return outputs, after
