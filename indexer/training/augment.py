"""Random views of a batch of overhead pictures, [N, H, W, 3] in 0..255."""

import torch
from torch import Tensor
from torch.nn import functional

SMALLEST_CROP = 0.8


def turn_and_crop(pixels: Tensor, side: int) -> Tensor:
    """A random quarter turn, mirror and crop of each picture, resampled to `side`."""
    count = len(pixels)
    zoom = torch.empty(count, 1, 1).uniform_(SMALLEST_CROP, 1)
    # Swapping the axes and flipping each gives all eight turns and mirrors.
    axes = torch.where(torch.rand(count, 1, 1) < 0.5, torch.eye(2), 1 - torch.eye(2))
    flips = torch.randint(2, (count, 2, 1)) * 2 - 1
    shift = torch.empty(count, 2, 1).uniform_(-1, 1) * (1 - zoom)
    placement = torch.cat([axes * flips * zoom, shift], dim=2).to(pixels.device)
    grid = functional.affine_grid(placement, [count, 3, side, side], align_corners=False)
    views = functional.grid_sample(pixels.permute(0, 3, 1, 2).float(), grid, padding_mode="border", align_corners=False)
    return views.permute(0, 2, 3, 1).contiguous()


def jitter_colour(pixels: Tensor, strength: float) -> Tensor:
    """Scale each picture's brightness, contrast and saturation by up to 1 ± `strength`."""
    brightness, contrast, saturation = torch.empty(3, len(pixels), 1, 1, 1).uniform_(1 - strength, 1 + strength).to(pixels.device)
    pixels = torch.lerp(pixels.mean(3, keepdim=True), pixels, saturation)
    return (torch.lerp(pixels.mean((1, 2, 3), keepdim=True), pixels, contrast) * brightness).clamp_(0, 255)
