"""The scene network: ResNet18, ASPP and saliency suppression for images; a BiGRU for words."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from retrieval.models.resnet import Standardise, resnet_trunk
from retrieval.models.scene.config import SceneConfig
from retrieval.models.scene.saliency import Cbam, fuse

TRUNK, TRUNK_CHANNELS = "resnet18", 512


def aspp_unit(width: int, dilation: int) -> nn.Sequential:
    return nn.Sequential(
        nn.BatchNorm2d(TRUNK_CHANNELS),
        nn.ReLU(),
        nn.Conv2d(TRUNK_CHANNELS, width, kernel_size=1, bias=False),
        nn.BatchNorm2d(width),
        nn.ReLU(),
        nn.Conv2d(width, width, kernel_size=3, padding=dilation, dilation=dilation),
    )


def soften_colour(pixels: Tensor, cell: int) -> Tensor:
    """Blur the colour of [N, H, W, 3] and keep its brightness sharp.

    Datasets differ in how finely their colour was compressed. A model that sees this learns to recognise the dataset.
    """
    planes = pixels.permute(0, 3, 1, 2).float()

    def brightness(rgb: Tensor) -> Tensor:
        return 0.299 * rgb[:, :1] + 0.587 * rgb[:, 1:2] + 0.114 * rgb[:, 2:]

    coarse = functional.avg_pool2d(planes, cell)
    colour = functional.interpolate(coarse - brightness(coarse), planes.shape[2:], mode="bilinear")
    softened: Tensor = brightness(planes) + colour
    return softened.permute(0, 2, 3, 1).contiguous()


class ScaleWeights(nn.Module):
    """The trunk's map to a weight in 0..1 for each of its values, from what is salient at each scale."""

    def __init__(self, config: SceneConfig) -> None:
        super().__init__()
        self.config = config
        self.units = nn.ModuleList(aspp_unit(config.aspp_width, dilation) for dilation in config.dilations)
        self.attention = nn.ModuleList(Cbam(config.aspp_width) for _ in config.dilations)
        self.mlp = nn.Sequential(
            nn.Conv2d(2 * len(config.dilations) * config.aspp_width, 256, kernel_size=1),
            nn.ReLU(),
            nn.Conv2d(256, TRUNK_CHANNELS, kernel_size=1),
            nn.Sigmoid(),
        )

    def forward(self, features: Tensor) -> Tensor:
        doubled = functional.interpolate(features, scale_factor=2)
        scales = [unit(doubled) for unit in self.units]
        saliencies = [cbam(scale) for cbam, scale in zip(self.attention, scales, strict=True)]
        fused = fuse(scales, saliencies, self.config.saliency_threshold, self.config.suppression)
        weights: Tensor = self.mlp(functional.avg_pool2d(fused, 2))
        return weights


class ImageEncoder(nn.Module):
    """Pixels [N, H, W, 3] to a vector for each 32-pixel cell, [N, D, H/32, W/32].

    An image's vector is the mean of its cells, so each cell's share of a score can be drawn.
    """

    def __init__(self, config: SceneConfig) -> None:
        super().__init__()
        self.colour_cell = config.colour_cell
        self.standardise = Standardise()
        self.trunk = resnet_trunk(TRUNK)
        self.weights = ScaleWeights(config) if config.dilations else None
        self.project = nn.Conv2d(TRUNK_CHANNELS, config.dimension, kernel_size=1)

    def forward(self, pixels: Tensor) -> Tensor:
        features = self.trunk(self.standardise(soften_colour(pixels, self.colour_cell)))
        cells: Tensor = self.project(features * self.weights(features) if self.weights else features)
        return cells


class TextEncoder(nn.Module):
    """Word ids [N, T] to vectors [N, D]. Give `lengths` [N] when the rows are padded."""

    def __init__(self, config: SceneConfig, words: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(words, config.word_dimension)
        nn.init.normal_(self.embedding.weight, std=0.1)
        self.gru = nn.GRU(config.word_dimension, config.gru_width, batch_first=True, bidirectional=True)
        self.mlp = nn.Sequential(
            nn.Linear(config.gru_width, config.dimension), nn.ReLU(), nn.Linear(config.dimension, config.dimension)
        )

    def forward(self, words: Tensor, lengths: Tensor | None = None) -> Tensor:
        embedded = self.embedding(words)
        if lengths is None:
            states = self.gru(embedded)[0].mean(1)
        else:
            packed = pack_padded_sequence(embedded, lengths.cpu(), batch_first=True, enforce_sorted=False)
            states = pad_packed_sequence(self.gru(packed)[0], batch_first=True)[0].sum(1) / lengths[:, None]
        forward, backward = states.chunk(2, dim=1)
        vectors: Tensor = self.mlp((forward + backward) / 2)
        return vectors


class SceneNetwork(nn.Module):
    def __init__(self, config: SceneConfig, words: int) -> None:
        super().__init__()
        self.image = ImageEncoder(config).to(memory_format=torch.channels_last)
        self.text = TextEncoder(config, words)
