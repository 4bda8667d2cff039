"""Attention over each ASPP scale, and the suppression that keeps scales from counting a thing twice."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn


class Cbam(nn.Module):
    """Channel attention, then spatial attention: [N, C, H, W] to a saliency map [N, 1, H, W]."""

    def __init__(self, channels: int, reduction: int = 8) -> None:
        super().__init__()
        self.channel = nn.Sequential(
            nn.Linear(channels, channels // reduction), nn.ReLU(), nn.Linear(channels // reduction, channels)
        )
        self.spatial = nn.Sequential(
            # Zero padding would make the corners salient.
            nn.Conv2d(2, 1, kernel_size=7, padding=3, padding_mode="replicate", bias=False),
            # Left to itself, training drives the whole map towards 0, and the mask never fires.
            nn.GroupNorm(1, 1, eps=1e-3, affine=False),
        )

    def forward(self, scale: Tensor) -> Tensor:
        weights = torch.sigmoid(self.channel(scale.mean((2, 3))) + self.channel(scale.amax((2, 3))))
        scale = scale * weights[:, :, None, None]
        summary = torch.cat([scale.mean(1, keepdim=True), scale.amax(1, keepdim=True)], dim=1)
        return torch.sigmoid(self.spatial(summary))


def suppress(scales: Sequence[Tensor], saliencies: Sequence[Tensor], threshold: float) -> list[Tensor]:
    """Boost what is salient at each scale, except where the scale before it already looked.

    scales: [N, C, H, W] each; saliencies: [N, 1, H, W] each.
    """
    boosts = [saliencies[0]]
    boosts += [saliency * (before <= threshold) for before, saliency in pairwise(saliencies)]
    return [scale * (1 + boost) for scale, boost in zip(scales, boosts, strict=True)]


def fuse(scales: Sequence[Tensor], saliencies: Sequence[Tensor], threshold: float, suppression: str = "both") -> Tensor:
    """The forward maps and then the backward ones, joined on channels: [N, 2 * scales * C, H, W]."""
    never = 1.0  # No sigmoid passes it.
    forward = suppress(scales, saliencies, never if suppression == "none" else threshold)
    backward = suppress(scales[::-1], saliencies[::-1], threshold if suppression == "both" else never)
    return torch.cat(forward + backward[::-1], dim=1)
