"""SIAM-CML's image side up to the feature maps: ResNet, deformable convolution, FPN and the filter pool."""

import torch
from torch import Tensor, nn
from torchvision.ops import Conv2dNormActivation, DeformConv2d, FeaturePyramidNetwork
from torchvision.ops.feature_pyramid_network import LastLevelMaxPool

from retrieval.models.graphs import Graph
from retrieval.models.region.config import RegionConfig
from retrieval.models.resnet import Standardise, resnet_trunk

LEVELS = {"layer2": 8, "layer3": 16, "layer4": 32}
"""The trunk's stages that feed the pyramid, with their strides. Pooling the last gives a fourth level."""


class DeformableBlock(nn.Module):
    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.narrow = Conv2dNormActivation(channels, width, kernel_size=1)
        self.offsets = nn.Conv2d(width, 2 * 3 * 3, kernel_size=3, padding=1)
        self.deform = DeformConv2d(width, width, kernel_size=3, padding=1)
        for parameter in self.offsets.parameters():  # It starts as a plain convolution.
            nn.init.zeros_(parameter)

    def forward(self, features: Tensor) -> Tensor:
        narrow = self.narrow(features)
        deformed: Tensor = narrow + self.deform(narrow.float(), self.offsets(narrow).float())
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
        self.trunk_graph: Graph | None = None
        """The same in 8 bits, for a trained model on the CPU."""
        channels = [getattr(self.trunk, stage)[0].downsample[0].out_channels for stage in LEVELS]
        # Deformable convolution is slow, so only the smallest map gets it.
        self.deformable = DeformableBlock(channels[-1], config.width) if config.deformable else nn.Identity()
        channels[-1] = config.width if config.deformable else channels[-1]
        self.fpn = FeaturePyramidNetwork(channels, config.width, LastLevelMaxPool(), nn.BatchNorm2d)
        self.filter_pool = nn.ModuleList(
            FilterBlock(config.width) if config.filter_pool else nn.Identity() for _ in range(len(LEVELS) + 1)
        )

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        stages = dict(zip(LEVELS, self.stages(pixels), strict=True))
        stages["layer4"] = self.deformable(stages["layer4"])
        levels = self.fpn(stages).items()
        return {name: block(level) for (name, level), block in zip(levels, self.filter_pool, strict=True)}

    def stages(self, pixels: Tensor) -> list[Tensor]:
        if self.trunk_graph:
            return [torch.from_numpy(stage).permute(0, 3, 1, 2) for stage in self.trunk_graph.outputs(pixels.numpy())]
        features, stages = self.standardise(pixels), []
        for name, layer in self.trunk.named_children():
            features = layer(features)
            if name in LEVELS:
                stages.append(features)
        return stages
