"""torchvision's ResNets as trunks that take raw pixels."""

from collections import OrderedDict
from itertools import pairwise

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from retrieval.models.hub import download


def resnet_trunk(name: str) -> nn.Sequential:
    """A ResNet without its pooling and classifier, untrained."""
    from torchvision import models

    parts = list(models.get_model(name).named_children())
    return nn.Sequential(OrderedDict(parts[:-2]))


def load_imagenet(trunk: nn.Module, name: str) -> None:
    weights = load_file(download(f"timm/{name}.tv_in1k", ["model.safetensors"]) / "model.safetensors")
    trunk.load_state_dict({key: value for key, value in weights.items() if not key.startswith("fc.")})


def fold_batch_norms(network: nn.Module) -> None:
    """For inference: each batch norm goes into the convolution before it, which saves a pass over its map."""
    for module in list(network.modules()):
        for (name, convolution), (next_name, norm) in pairwise(list(module.named_children())):
            if isinstance(convolution, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(module, name, nn.utils.fuse_conv_bn_eval(convolution, norm))
                setattr(module, next_name, nn.Identity())


class Standardise(nn.Module):
    """Pixels [N, H, W, 3] in 0..255 to ImageNet's scale, as a channels-last [N, 3, H, W]."""

    mean: Tensor
    scale: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", 255 * torch.tensor([0.485, 0.456, 0.406]), persistent=False)
        self.register_buffer("scale", 1 / (255 * torch.tensor([0.229, 0.224, 0.225])), persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        row = (pixels.shape[2], 3)  # Broadcasting whole rows is ten times faster than three values at a time.
        return ((pixels.float() - self.mean.expand(row)) * self.scale.expand(row)).permute(0, 3, 1, 2)
