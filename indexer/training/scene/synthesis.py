"""Imagery that the training sets lack, made from them: wider ground, mixed land cover, clouds and other stretches."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from indexer.training.augment import turn_and_crop

MOSAIC_SHARE, JOINED_SHARE, CLOUDY_SHARE, COARSENED_SHARE = 0.22, 0.2, 0.07, 0.25
RESTRETCHED_SHARE, RESTRETCHED_CAPTIONED_SHARE, HAZY_SHARE = 0.55, 0.08, 0.12
MOSAIC_SIDES = (2, 2, 2, 3, 4)
PART_GAIN = 1.4
"""A concept counts in full once it covers 1 / PART_GAIN of a composite image."""
PATH_RADIANCE = (24.0, 41.0, 60.0)
"""What the atmosphere adds to a satellite's red, green and blue, in bytes. Surface reflectance products remove it."""
HAZE = (170.0, 182.0, 200.0)
NARROWEST_RANGE = 75


class Batch(NamedTuple):
    pixels: Tensor
    """[N, H, W, 3] in 0..255"""
    labels: Tensor
    """[N, concepts]"""
    targets: Tensor
    """[N, D]: the teacher's vectors. Their lengths are their weights."""
    chips: Tensor
    """[N]: whether each is made of a satellite's small chips."""


def mosaic(chips: Tensor, labels: Tensor, first: int, side: int) -> tuple[Tensor, Tensor]:
    """A grid of chips, mostly of the class of `first`, and its label. It stands for a coarser or larger tile."""
    across = MOSAIC_SIDES[int(torch.randint(len(MOSAIC_SIDES), ()))]
    candidates = torch.randint(len(chips), (512,))
    alike = candidates[(labels[candidates].nan_to_num(-1) == labels[first].nan_to_num(-1)).all(1)]
    alike = torch.cat([alike, torch.tensor([first])])
    own = torch.rand(across**2) < _uniform(1, 0.5, 1.2)
    chosen = torch.where(own, alike[torch.randint(len(alike), (across**2,))], candidates[: across**2])
    cells = turn_and_crop(chips[chosen.to(chips.device)], chips.shape[1]).unflatten(0, (across, across))
    grid = cells.permute(4, 0, 2, 1, 3).flatten(3).flatten(1, 2)
    pixels = functional.interpolate(grid[None], (side, side), mode="bilinear", antialias=True)[0].permute(1, 2, 0)
    return pixels, _mixed(labels[chosen], torch.full((across**2, 1), 1 / across**2))


def vary(batch: Batch, captioned: Tensor, cloud: int | None) -> Batch:
    """Change some images of the batch in place. Captions must stay true, so their images only change in tone.

    `cloud` is the column of that concept in the labels.
    """
    pixels, labels, targets, chips = batch
    free = ~captioned.cpu()
    originals = Batch(*(column.clone() for column in batch))
    for index in _some(free, JOINED_SHARE):
        partners = (chips == chips[index]).nonzero()[:, 0]
        pair = [index, int(partners[torch.randint(len(partners), ())])]
        mask = _patches(pixels.shape[1], float(_uniform(1, 0.2, 0.5)), octaves=2, softness=0.05).to(pixels.device)
        shares = torch.stack([1 - mask.mean(), mask.mean()])[:, None]
        pixels[index] = torch.lerp(pixels[index], originals.pixels[pair[1]], mask)
        labels[index] = _mixed(originals.labels[pair], shares)
        targets[index] = (functional.normalize(originals.targets[pair]) * shares).sum(0) * targets[index].norm()
    for index in _some(free & ~chips.cpu(), COARSENED_SHARE):
        pixels[index] = _coarsened(pixels[index])
    if chosen := _some(free, RESTRETCHED_SHARE) + _some(~free, RESTRETCHED_CAPTIONED_SHARE):
        pixels[chosen] = restretch(pixels[chosen])
    for index in _some(free, HAZY_SHARE):
        pixels[index] = torch.lerp(pixels[index], pixels.new_tensor(HAZE), float(_uniform(1, 0.1, 0.4)))
    if cloud is not None:
        for index in _some(free, CLOUDY_SHARE):
            pixels[index], cover = add_clouds(pixels[index])
            labels[index] *= 1 - cover
            labels[index, cloud] = min(1, 0.3 + PART_GAIN * cover)
            targets[index] = 0
    return batch


def restretch(pixels: Tensor) -> Tensor:
    """Each image as a scene's stretch might leave it: with or without haze, and with another range and gamma."""
    count, device = len(pixels), pixels.device
    sample = pixels[:, ::4, ::4].flatten(1, 2)
    darkest, brightest = sample.amin(1), sample.flatten(1).quantile(0.99, 1)[:, None]
    corrected = torch.minimum(darkest, (torch.tensor(PATH_RADIANCE) * _uniform((count, 1), 0.6, 1.15)).to(device))
    shared = darkest.amin(1, keepdim=True).clamp(max=60) * torch.rand(count, 1).to(device)
    low = torch.where((torch.rand(count, 1) < 0.7).to(device), corrected, shared)
    narrowest = (brightest - low.mean(1, keepdim=True)).clamp(min=NARROWEST_RANGE)
    span = narrowest * (330 / narrowest) ** torch.rand(count, 1).to(device) * _uniform((count, 3), 0.9, 1.1).to(device)
    gamma = _uniform((count, 1, 1, 1), math.log(0.6), math.log(1.2)).exp().to(device)
    return 255 * ((pixels - low[:, None, None]) / span[:, None, None]).clamp(1e-4, 1) ** gamma


def add_clouds(pixels: Tensor) -> tuple[Tensor, float]:
    """An image under fractal clouds and their shadows, and the share that they cover."""
    side, device = len(pixels), pixels.device
    cover, softness, brightness, shade = (float(value) for value in torch.rand(4))
    opacity = _patches(side, 0.15 + 0.85 * cover, octaves=5, softness=0.25 + 1.2 * softness).to(device)
    shadow = opacity.roll(torch.randint(-side // 8, side // 8, (2,)).tolist(), (0, 1))
    relief = (0.05 + 0.12 * shade) * _fractal_noise(side, 5, int(torch.randint(3, 9, ()))).to(device)
    colour = (190 + 80 * brightness) * (1 + relief) * _uniform(3, 0.97, 1.03).to(device)
    ground = pixels * (1 - 0.7 * shade * shadow) * float(_uniform(1, 0.5, 1))
    return torch.lerp(ground, colour.clamp(0, 255), opacity), float(opacity.mean())


def _coarsened(pixels: Tensor) -> Tensor:
    """With less detail, so that blur alone does not tell a satellite's chips from aerial images."""
    side = len(pixels)
    small = int(side * _uniform(1, 0.35, 0.7))
    planes = functional.interpolate(pixels.permute(2, 0, 1)[None], (small, small), mode="bilinear", antialias=True)
    return functional.interpolate(planes, (side, side), mode="bilinear")[0].permute(1, 2, 0)


def _mixed(labels: Tensor, shares: Tensor) -> Tensor:
    """The label of an image whose parts have `labels` [parts, concepts], and cover `shares` [parts, 1] of it."""
    known = PART_GAIN * (labels.nan_to_num(0) * shares).sum(0)
    unsure = (labels.isnan() * shares).sum(0) > known
    return torch.minimum(known, labels.nan_to_num(0).amax(0)).masked_fill(unsure, torch.nan)


def _patches(side: int, share: float, octaves: int, softness: float) -> Tensor:
    """A mask [side, side, 1] of irregular patches that cover about `share` of it."""
    noise = _fractal_noise(side, octaves, int(torch.randint(2, 4 if octaves < 3 else 8, ())))
    return ((noise - noise[::4, ::4].quantile(1 - share)) / softness + 0.5).clamp(0, 1)


def _fractal_noise(side: int, octaves: int, cells: int) -> Tensor:
    """[side, side, 1], with a standard deviation of 1."""
    layers = [
        functional.interpolate(torch.randn(1, 1, *[cells * 2**octave] * 2), (side, side), mode="bicubic") * 0.55**octave
        for octave in range(octaves)
    ]
    noise = torch.stack(layers).sum(0)[0, 0, :, :, None]
    return (noise - noise.mean()) / noise.std()


def _some(allowed: Tensor, share: float) -> list[int]:
    return (allowed & (torch.rand(len(allowed)) < share)).nonzero()[:, 0].tolist()


def _uniform(shape: int | tuple[int, ...], low: float, high: float) -> Tensor:
    return torch.empty(shape).uniform_(low, high)
