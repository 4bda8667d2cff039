"""ResNet18, with torchvision's weight names. Importing torchvision takes as long as importing torch."""

from collections import OrderedDict

from torch import Tensor, nn
from torch.nn.functional import relu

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


def resnet18_trunk() -> nn.Sequential:
    convolution, norm = _convolution(3, 64, 7, 2)
    layers = OrderedDict(conv1=convolution, bn1=norm, relu=nn.ReLU(inplace=True), maxpool=nn.MaxPool2d(3, 2, 1))
    for number, (before, after) in enumerate(((64, 64), (64, 128), (128, 256), (256, TRUNK_CHANNELS)), 1):
        layers[f"layer{number}"] = nn.Sequential(Block(before, after), Block(after, after))
    return nn.Sequential(layers)


def _convolution(before: int, after: int, side: int, stride: int) -> tuple[nn.Conv2d, nn.BatchNorm2d]:
    return nn.Conv2d(before, after, side, stride, side // 2, bias=False), nn.BatchNorm2d(after)
