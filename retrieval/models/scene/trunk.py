"""ResNet18, with torchvision's weight names. Importing torchvision would double the time that a card takes to start."""

from collections import OrderedDict

import torch
from torch import Tensor, nn
from torch.nn.functional import relu

from retrieval.models.resnet import fold_batch_norms

TRUNK = "resnet18"
TRUNK_CHANNELS = 512


class Block(nn.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        stride = after // before
        self.conv1, self.bn1 = _convolution(before, after, 3, stride)
        self.conv2, self.bn2 = _convolution(after, after, 3, 1)
        self.downsample = nn.Sequential(*_convolution(before, after, 1, stride) if stride > 1 else ())

    def forward(self, features: Tensor) -> Tensor:
        inner = relu(self.bn1(self.conv1(features)), inplace=True)
        return relu(self.bn2(self.conv2(inner)) + self.downsample(features), inplace=True)


class FusedBlock(nn.Module):
    """A block with folded batch norms, as two cuDNN kernels. Apart, sums and ReLUs take a quarter of a card's time."""

    def __init__(self, block: Block) -> None:
        super().__init__()
        self.block = block

    def forward(self, features: Tensor) -> Tensor:
        one, two, shortcut = self.block.conv1, self.block.conv2, self.block.downsample(features)
        inner = torch.cudnn_convolution_relu(features, one.weight, one.bias, one.stride, (1, 1), (1, 1), 1)
        return torch.cudnn_convolution_add_relu(inner, two.weight, shortcut, 1, two.bias, two.stride, (1, 1), (1, 1), 1)


def fused_for_a_card(trunk: nn.Module) -> nn.Module:
    """The same function in float16, for inference."""
    fold_batch_norms(trunk)
    stem, _, activation, pool, *_ = trunk.children()
    blocks = [FusedBlock(block) for block in trunk.modules() if isinstance(block, Block)]
    fused = nn.Sequential(stem, pool, activation, *blocks).half()
    return nn.utils.convert_conv2d_weight_memory_format(fused, torch.channels_last)


def resnet18_trunk() -> nn.Sequential:
    convolution, norm = _convolution(3, 64, 7, 2)
    layers = OrderedDict(conv1=convolution, bn1=norm, relu=nn.ReLU(inplace=True), maxpool=nn.MaxPool2d(3, 2, 1))
    for number, (before, after) in enumerate(((64, 64), (64, 128), (128, 256), (256, TRUNK_CHANNELS)), 1):
        layers[f"layer{number}"] = nn.Sequential(Block(before, after), Block(after, after))
    return nn.Sequential(layers)


def _convolution(before: int, after: int, side: int, stride: int) -> tuple[nn.Conv2d, nn.BatchNorm2d]:
    return nn.Conv2d(before, after, side, stride, side // 2, bias=False), nn.BatchNorm2d(after)
