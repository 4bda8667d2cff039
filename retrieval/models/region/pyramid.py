"""SIAM-CML's image side up to the feature maps: ResNet, deformable convolution, FPN and the filter pool."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import Conv2dNormActivation, FeaturePyramidNetwork
from torchvision.ops.feature_pyramid_network import LastLevelMaxPool

from retrieval.models.region.config import RegionConfig
from retrieval.models.resnet import Standardise, resnet_trunk

STAGES = ("layer2", "layer3", "layer4")
STRIDES = (8, 16, 32, 64)
"""Of the pyramid's levels: one for each of the trunk's stages, and one pooled from the last."""


class DeformableBlock(nn.Module):
    """Written with `grid_sample`, since torchvision's DeformConv2d does not export to ONNX."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.narrow = Conv2dNormActivation(channels, width, kernel_size=1)
        self.offsets = nn.Conv2d(width, 2 * 3 * 3, kernel_size=3, padding=1)
        self.deform = nn.Conv2d(width, width, kernel_size=3, stride=3)
        for parameter in self.offsets.parameters():  # It starts as a plain convolution.
            nn.init.zeros_(parameter)

    def forward(self, features: Tensor) -> Tensor:
        narrow = self.narrow(features)
        # Each cell becomes the 3 × 3 points that its filter reads, so a convolution of stride 3 sums them.
        offsets = self.offsets(narrow).float()
        dy, dx = (functional.pixel_shuffle(offsets[:, axis::2], 3)[:, 0] for axis in (0, 1))
        height, width = narrow.shape[2:]
        rows, columns = (torch.arange(3 * length, device=narrow.device) for length in (height, width))
        y, x = (rows // 3 + rows % 3 - 1)[:, None] + dy, columns // 3 + columns % 3 - 1 + dx
        grid = torch.stack([(2 * x + 1) / width - 1, (2 * y + 1) / height - 1], -1)
        deformed: Tensor = narrow + self.deform(functional.grid_sample(narrow.float(), grid, align_corners=False))
        return deformed


class FilterBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.filters = nn.Sequential(
            Conv2dNormActivation(width, width // 2, kernel_size=1),
            Conv2dNormActivation(width // 2, width // 2, kernel_size=3),
            nn.Conv2d(width // 2, width, kernel_size=1),
        )

    def forward(self, features: Tensor) -> Tensor:
        filtered: Tensor = features + self.filters(features)
        return filtered


class Pyramid(nn.Module):
    """Pixels [N, H, W, 3] to four maps [N, width, H/s, W/s], of strides 8 to 64."""

    def __init__(self, config: RegionConfig) -> None:
        super().__init__()
        self.standardise = Standardise()
        self.trunk = resnet_trunk(config.trunk)
        channels = [getattr(self.trunk, stage)[0].downsample[0].out_channels for stage in STAGES]
        # Deformable convolution is slow, so only the smallest map gets it.
        self.deformable = DeformableBlock(channels[-1], config.width) if config.deformable else nn.Identity()
        channels[-1] = config.width if config.deformable else channels[-1]
        self.fpn = FeaturePyramidNetwork(channels, config.width, LastLevelMaxPool(), nn.BatchNorm2d)
        self.filter_pool = nn.ModuleList(
            FilterBlock(config.width) if config.filter_pool else nn.Identity() for _ in STRIDES
        )

    def forward(self, pixels: Tensor) -> list[Tensor]:
        features, stages = self.standardise(pixels), {}
        for name, layer in self.trunk.named_children():
            features = layer(features)
            if name in STAGES:
                stages[name] = features
        stages[STAGES[-1]] = self.deformable(features)
        return [block(level) for level, block in zip(self.fpn(stages).values(), self.filter_pool, strict=True)]
