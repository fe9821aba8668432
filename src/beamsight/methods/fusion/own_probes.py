"""Training windows in which the network sees only the beams that it chose itself."""

import torch

from beamsight.methods.fusion.network import FusionNetwork
from beamsight.methods.fusion.sweep import SweepEncoder
from beamsight.methods.probing import ANY_PRICE, ProbePlanner
from beamsight.methods.recipe import Tensors

BUDGETS = [*((count, ANY_PRICE) for count in (1, 2, 3, 4, 4, 4, 8)), (10, 0.03), (10, 0.15)]
"""The most probes a frame and the price of one in dB, drawn for each window."""


@torch.no_grad()
def with_own_probes(batch: Tensors, network: FusionNetwork, planner: ProbePlanner) -> Tensors:
    """Play the windows in closed loop, and keep of each sweep only what was probed.

    Training can then run over all frames at once, on inputs that the loop really produces.
    """
    encoder, device = network.encoders["sweep"], network.radius_factor.device
    assert isinstance(encoder, SweepEncoder)
    windows, frames = batch["sweep"].shape[:2]
    batch = batch | ({"csi": torch.zeros_like(batch["csi"])} if "csi" in batch else {})
    most, price_db = torch.tensor(BUDGETS)[torch.randint(len(BUDGETS), (windows,))].numpy().T
    probed, state = torch.zeros(windows, encoder.num_beams), network.initial_state(windows)
    sweeps = []
    network.eval()
    for time in range(frames):
        now = {name: batch[name][:, time, None] for name in ("clock", *network.sensors)}
        sweeps.append(encoder.keeping(now["sweep"], probed[:, None]))
        now["sweep"] = sweeps[-1]
        outputs, state = network({name: x.to(device) for name, x in now.items()}, state)
        scores = outputs["beam_scores"][:, 0].cpu().numpy()
        probed = torch.from_numpy(planner.plan(scores, most.astype(int), price_db))
    network.train()
    return batch | {"sweep": torch.cat(sweeps, 1)}
