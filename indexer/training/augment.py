"""Random views of a batch of overhead images, [N, H, W, 3] in 0..255."""

import torch
from torch import Tensor
from torch.nn import functional

SMALLEST_CROP = 0.8
SHARPNESS = (-0.2, 3.4)  # 0 is blurred, and 1 is unchanged.
COLOUR = (0.88, 1.12)


def _random_turns(count: int) -> Tensor:
    """[N, 2, 2]. Swapping the axes and flipping each gives all eight quarter turns and mirrors."""
    axes = torch.where(torch.rand(count, 1, 1) < 0.5, torch.eye(2), 1 - torch.eye(2))
    return axes * (torch.randint(2, (count, 2, 1)) * 2 - 1)


def turn_and_crop(pixels: Tensor, side: int) -> Tensor:
    """A random quarter turn, mirror and crop of each image, resampled to `side`."""
    zoom = torch.empty(len(pixels), 1, 1).uniform_(SMALLEST_CROP, 1)
    shift = torch.empty(len(pixels), 2, 1).uniform_(-1, 1) * (1 - zoom)
    return resample(pixels, torch.cat([_random_turns(len(pixels)) * zoom, shift], dim=2), side)


def resample(pixels: Tensor, placements: Tensor, side: int) -> Tensor:
    """`placements` [N, 2, 3] take each view's -1..1 to its image's."""
    grid = functional.affine_grid(placements.to(pixels.device), [len(pixels), 3, side, side], align_corners=False)
    planes = pixels.permute(0, 3, 1, 2).float()
    views = functional.grid_sample(planes, grid, padding_mode="reflection", align_corners=False)
    return views.permute(0, 2, 3, 1).contiguous()


def jitter(pixels: Tensor) -> Tensor:
    return _jitter_colour(_jitter_sharpness(pixels))


def _jitter_sharpness(pixels: Tensor) -> Tensor:
    """Blur or sharpen each image. Otherwise the model learns each source's resampling in place of its content."""
    blurred = pixels
    for axis in (1, 2):
        length = pixels.shape[axis]
        padded = torch.cat([blurred.narrow(axis, 0, 1), blurred, blurred.narrow(axis, length - 1, 1)], axis)
        blurred = (padded.narrow(axis, 0, length) + padded.narrow(axis, 2, length)).add_(blurred, alpha=2).div_(4)
    detail = torch.empty(len(pixels), 1, 1, 1, device=pixels.device).uniform_(*SHARPNESS)
    return torch.lerp(blurred, pixels, detail)


def _jitter_colour(pixels: Tensor) -> Tensor:
    """Scale each image's brightness, contrast and saturation a little."""
    brightness, contrast, saturation = torch.empty(3, len(pixels), 1, 1, 1, device=pixels.device).uniform_(*COLOUR)
    pixels = torch.lerp(pixels.mean(3, keepdim=True), pixels, saturation)
    return torch.lerp(pixels.mean((1, 2, 3), keepdim=True), pixels, contrast).mul_(brightness).clamp_(0, 255)
