"""A tiny centre-point detector (CenterNet, Zhou et al. 2019), its training and its export."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from jaxtyping import Float, UInt8
from torch import Tensor, nn
from torch.nn import functional

from beamsight.perception.camera.finder import INPUT_NAME
from beamsight.support.logs import quiet
from beamsight.support.progress import with_progress
from beamsight.training.camera.examples import Examples, Labelled

BATCH = 8
MUON_RATE, ADAM_RATE = 0.04, 0.01
WEIGHT_DECAY = 0.02
WARM_UP_SHARE, COOL_DOWN_SHARE = 0.03, 0.6
BOX_LOSS_WEIGHT = 1.0
FIRST_LOGIT, FIRST_LOG_REACH = -4.0, 1.0
LEAST_BOX_WEIGHT = 1e-3


def has_bfloat16() -> bool:
    """Whether the processor computes in it. Elsewhere it is emulated, and far slower."""
    features = torch.cpu.get_capabilities()
    return any(features.get(name) for name in ("avx512_bf16", "amx_bf16"))


class Layer(nn.Module):
    """Convolution, batch normalisation and ReLU. The weights are a matrix, as Muon needs."""

    def __init__(
        self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1, dilation: int = 1
    ) -> None:
        super().__init__()
        self.shape = (outputs, kernel, kernel, inputs)
        self.stride, self.dilation = stride, dilation
        self.padding = dilation * (kernel // 2) if kernel % 2 else 0
        self.matrix = nn.Parameter(nn.init.orthogonal_(torch.empty(outputs, kernel**2 * inputs)))
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        weight = self.matrix.view(self.shape).permute(0, 3, 1, 2)
        x = functional.conv2d(x, weight, None, self.stride, self.padding, self.dilation)
        return self.norm(x).relu_()


class CentreNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(Layer(4, 16, 4, 4), Layer(16, 32, stride=2), Layer(32, 32))
        self.down = Layer(32, 48, stride=2)
        # Dilation lets a cell see the whole of a near bus.
        self.coarse = nn.ModuleList(Layer(48, 48, dilation=dilation) for dilation in (1, 2, 3))
        self.up = Layer(48, 32, 1)
        self.merge = Layer(32, 32)
        self.head = nn.Conv2d(32, 5 * 4, 1)
        first = torch.tensor([FIRST_LOGIT, *4 * [FIRST_LOG_REACH]]).repeat_interleave(4)
        self.head.bias = nn.Parameter(first)
        nn.init.normal_(self.head.weight, std=0.01)

    def forward(
        self, stack: UInt8[Tensor, "batch height width 4"]
    ) -> Float[Tensor, "batch 5 row column"]:
        """What `finder.decoded` reads. The normalisation that follows takes up the bytes' scale."""
        fine = self.fine(stack.permute(0, 3, 1, 2).float() - 128)
        coarse = self.down(fine)
        for layer in self.coarse:
            coarse = coarse + layer(coarse)
        merged = self.merge(fine + functional.interpolate(self.up(coarse), scale_factor=2.0))
        return functional.pixel_shuffle(self.head(merged).float(), 2)


def loss(
    cells: Float[Tensor, "batch 5 row column"], wanted: Float[Tensor, "batch 6 row column"]
) -> Tensor:
    """Quality focal loss (Li et al. 2020) on the heat; -log IoU (Yu et al. 2016) on the boxes."""
    logit, heat = cells[:, 0], wanted[:, 0]
    entropy = functional.binary_cross_entropy_with_logits(logit, heat, reduction="none")
    focal = (logit.sigmoid() - heat) ** 2 * entropy
    counts = wanted[:, 5] > LEAST_BOX_WEIGHT
    found, true = cells.movedim(1, -1)[counts][:, 1:].exp(), wanted.movedim(1, -1)[counts]
    shared, own, its = (
        (reach[:, 0] + reach[:, 2]) * (reach[:, 1] + reach[:, 3])
        for reach in (found.minimum(true[:, 1:5]), found, true[:, 1:5])
    )
    boxes = -true[:, 5] @ (shared / (own + its - shared)).log()
    return (focal.sum() + BOX_LOSS_WEIGHT * boxes) / (heat == 1).sum().clamp(min=BATCH)


def taught_graph(frames: Sequence[Labelled], steps: int, seed: int) -> UInt8[np.ndarray, " byte"]:
    """The ONNX graph of a network that has learnt these frames' boxes."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = CentreNetwork()
    _train(network, Examples(frames, steps * BATCH, np.random.default_rng(seed)), steps)
    return _exported(network.eval(), torch.from_numpy(frames[0].stack[None]))


def _train(network: CentreNetwork, examples: Examples, steps: int) -> None:
    # Muon orthogonalises each matrix's update, which suits a training of few steps.
    matrices = [each for each in network.parameters() if each.ndim == 2]
    others = [each for each in network.parameters() if each.ndim != 2]
    optimisers = [
        torch.optim.Muon(matrices, MUON_RATE, WEIGHT_DECAY, momentum=0.9),
        torch.optim.Adam(others, ADAM_RATE, fused=True),
    ]
    in_bfloat16 = has_bfloat16()
    for step in with_progress(range(steps), "Teaching the camera's detector", steps):
        share = min((step + 1) / steps / WARM_UP_SHARE, 1, (1 - step / steps) / COOL_DOWN_SHARE)
        stacks, wanted = map(torch.from_numpy, examples.batch(BATCH))
        with torch.autocast("cpu", enabled=in_bfloat16):
            cells = network(stacks)
        network.zero_grad()
        loss(cells, wanted).backward()
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = share * optimiser.defaults["lr"]
            optimiser.step()


def _exported(network: CentreNetwork, example: Tensor) -> UInt8[np.ndarray, " byte"]:
    with TemporaryDirectory() as folder, quiet("torch.onnx"):
        file = Path(folder) / "graph.onnx"
        # Tracing takes a tenth of a second, and the newer exporter several.
        torch.onnx.export(network, (example,), file, input_names=[INPUT_NAME], dynamo=False)
        return np.fromfile(file, np.uint8)
