"""ResNet-18 (He et al., 2016) with ImageNet weights.

Written out because the libraries that hold it need torchvision, which must match the exact build
of torch. The layers bear the usual names, so their weight files load as they are.
"""

from itertools import pairwise
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from beamsight.methods.published.layers import BasicBlock, reduced_precision
from beamsight.support.errors import BeamsightError, one_line
from beamsight.support.logs import quiet

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_DEVIATION = (0.229, 0.224, 0.225)
NUM_FEATURES = 512
WEIGHTS_FILE = "model.safetensors"


class ResNet18(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(BasicBlock(64, 64, 1, False), BasicBlock(64, 64, 1, False))
        self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(
                BasicBlock(width // 2, width, 2, True), BasicBlock(width, width, 1, False)
            )
            for width in (128, 256, NUM_FEATURES)
        )
        self.register_buffer("mean", 255 * torch.tensor(IMAGENET_MEAN), persistent=False)
        self.register_buffer("deviation", 255 * torch.tensor(IMAGENET_DEVIATION), persistent=False)

    def forward(self, image: Tensor) -> Tensor:
        """(scene, height, width, 3) RGB bytes to globally pooled features."""
        x = ((image.float() - self.mean) / self.deviation).permute(0, 3, 1, 2)
        with reduced_precision(self, x):
            x = nn.functional.max_pool2d(self.bn1(self.conv1(x)).relu_(), 3, 2, 1)
            x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return x.float().mean((2, 3))


def pretrained(backbone: str) -> ResNet18:
    """From a safetensors file, a folder that holds one, or a repository of the model hub."""
    path = Path(backbone).expanduser()
    if path.is_dir():
        path /= WEIGHTS_FILE
    elif not path.exists() and path.suffix != ".safetensors":
        path = _download(backbone)
    network = ResNet18()
    try:
        weights = {name: x for name, x in load_file(path).items() if not name.startswith("fc.")}
        network.load_state_dict(weights)
    except (OSError, SafetensorError, RuntimeError) as error:
        raise BeamsightError(f"{path}: not ResNet-18 weights: {one_line(error)[:120]}") from error
    _rescale(network)
    return network.to(memory_format=torch.channels_last)


@torch.no_grad()
def _rescale(network: ResNet18) -> None:
    """Bring each convolution to He's usual size, which batch norm undoes: the output is the same.

    The default weights are ten times that size, so a paper's learning rate would barely move them.
    """
    layers = [layer for layer in network.modules() if isinstance(layer, nn.Conv2d | nn.BatchNorm2d)]
    for convolution, norm in pairwise(layers):
        if isinstance(convolution, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
            assert norm.running_mean is not None and norm.running_var is not None
            factor = (2 / convolution.weight[:, 0].numel()) ** 0.5 / convolution.weight.std().item()
            convolution.weight *= factor
            norm.running_mean *= factor
            norm.running_var *= factor**2
            norm.eps *= factor**2


def _download(repository: str) -> Path:
    from huggingface_hub import hf_hub_download  # Slow to import.

    try:
        with quiet("huggingface_hub"):
            return Path(hf_hub_download(repository, WEIGHTS_FILE))
    except Exception as error:  # The hub's and its HTTP client's errors share no narrower base.
        raise BeamsightError(
            f"{repository}: cannot fetch the pretrained ResNet-18 from the model hub "
            f"({type(error).__name__}); copy its {WEIGHTS_FILE} from a connected machine and give "
            "its path as --set backbone=FILE"
        ) from error
