"""Training views for regions: crops around objects, with scale, turn and colour varied hard."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter

from indexer.training.region.colours import UNCLEAR, name_colour
from retrieval.imagery.open import open_image

GREY = (114, 114, 114)
LEAST_VISIBLE = 0.5
SMALLEST_SIDE = 6
OCCLUDED_SHARE = 0.25


@dataclass(frozen=True)
class Annotated:
    path: Path
    boxes: np.ndarray
    classes: np.ndarray
    ignored: np.ndarray
    overhead: bool


class Crop(NamedTuple):
    pixels: np.ndarray
    boxes: np.ndarray
    classes: np.ndarray
    colours: np.ndarray
    fragments: np.ndarray
    """Objects too cut or too small to teach; they are neither objects nor background."""


def random_crop(example: Annotated, around: int | None, side: int, random: np.random.Generator) -> Crop:
    """A view that holds the object numbered `around`, or with None a view of anywhere."""
    image, boxes = _cut(example, around, side, random)
    if example.overhead and random.random() < 0.5:
        image, boxes = image.transpose(Image.Transpose.TRANSPOSE), boxes[:, [1, 0, 3, 2]]
    if example.overhead and random.random() < 0.5:
        image, boxes = (
            image.transpose(Image.Transpose.FLIP_TOP_BOTTOM),
            boxes[:, [0, 3, 2, 1]] * [1, -1, 1, -1] + [0, side] * 2,
        )
    if random.random() < 0.5:
        image, boxes = (
            image.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
            boxes[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [side, 0] * 2,
        )
    image = _recolour(image, random)
    seen = boxes.clip(0, side).astype(np.float32)
    sides, full_sides = seen[:, 2:] - seen[:, :2], boxes[:, 2:] - boxes[:, :2]
    whole = (sides.prod(1) >= LEAST_VISIBLE * full_sides.prod(1)) & (sides.min(1) >= SMALLEST_SIDE)
    # Named before exposure changes: a white car in shade is still white.
    colours = np.array([name_colour(image, box) for box in seen[whole].tolist()] or [UNCLEAR])[: whole.sum()]
    pixels = np.asarray(_degrade(_occlude(image, seen[whole], random), random))
    return Crop(pixels, seen[whole], example.classes[whole], colours, seen[~whole & (sides.min(1) > 0)])


def _cut(
    example: Annotated, around: int | None, side: int, random: np.random.Generator
) -> tuple[Image.Image, np.ndarray]:
    if example.overhead:
        zoom = np.exp(random.uniform(np.log(0.5), np.log(1.5)) + random.uniform(-0.1, 0.1, 2))
    else:
        zoom = np.exp(random.uniform(np.log(0.75), np.log(1.75)) + random.uniform(-0.1, 0.1, 2))
        if random.random() < 0.35:  # Other cameras are nearer, and their frames are not squeezed square.
            zoom *= np.array([random.uniform(1.2, 1.9), 1]) * random.uniform(0.8, 1.7)
    with open_image(example.path) as picture:
        size = np.array([picture.width, picture.height])
        if around is None:
            centre = random.uniform(0, size)
        else:
            low, high = example.boxes[around].reshape(2, 2)
            zoom *= min(1, 0.95 * side / ((high - low) * zoom).max(initial=1))
            centre = (low + high) / 2 + random.uniform(-0.5, 0.5, 2) * (side / zoom - (high - low))
        extent = np.minimum(side / zoom, size).astype(int)
        corner = np.clip(centre - extent / 2, 0, size - extent).astype(int)
        shown = np.clip(np.round(extent * zoom), 1, side).astype(int)
        image = Image.new("RGB", (side, side), GREY)
        x0, y0, x1, y1 = np.concatenate([corner, corner + extent]).tolist()
        image.paste(picture.read((x0, y0, x1, y1), (shown[0], shown[1])).convert("RGB"))

    def placed(boxes: np.ndarray) -> np.ndarray:
        return np.asarray((boxes - np.tile(corner, 2)) * np.tile(shown / extent, 2))

    for area in placed(example.ignored).clip(0, side).round().astype(int).tolist():
        image.paste(GREY, area)
    return image, placed(example.boxes)


def _recolour(image: Image.Image, random: np.random.Generator) -> Image.Image:
    """Shuffled channels turn false colour into something like true; turned hues make rare paints common."""
    if (draw := random.random()) < 0.25:
        channels = image.split()
        image = Image.merge("RGB", [channels[place] for place in random.permutation(3)])
    elif draw < 0.5:
        hue, *others = image.convert("HSV").split()
        turned = hue.point(np.roll(np.arange(256), random.integers(256)).tolist())
        image = Image.merge("HSV", [turned, *others]).convert("RGB")
    return ImageEnhance.Color(image).enhance(0 if random.random() < 0.04 else random.uniform(0.75, 1.6))


def _occlude(image: Image.Image, boxes: np.ndarray, random: np.random.Generator) -> Image.Image:
    """Hide a part of some objects behind a patch from elsewhere, so that a rare class is not known by one detail."""
    for box in boxes[random.random(len(boxes)) < OCCLUDED_SHARE]:
        sides = box[2:] - box[:2]
        patch = np.ceil(sides * random.uniform(0.3, 0.6, 2))
        x, y = random.uniform(0, np.subtract(image.size, patch)).astype(int).tolist()
        left, top = (box[:2] + random.uniform(-0.1, 1.1, 2) * (sides - patch)).astype(int).tolist()
        image.paste(image.crop((x, y, x + int(patch[0]), y + int(patch[1]))), (left, top))
    return image


def _degrade(image: Image.Image, random: np.random.Generator) -> Image.Image:
    if random.random() < 0.4:  # Other cameras, and stretched satellite scenes, have black shadows and burnt highlights.
        tones = np.linspace(0, random.uniform(1, 1.5), 256) ** random.uniform(1, 2.6)
        image = image.point((255 * tones.clip(0, 1)).round().astype(int).tolist() * 3)
    image = ImageEnhance.Brightness(image).enhance(random.uniform(0.75, 1.25))
    image = ImageEnhance.Contrast(image).enhance(random.uniform(0.7, 1.3))
    if random.random() < 0.25:
        image = image.filter(ImageFilter.GaussianBlur(random.uniform(0.5, 1.6)))
    if random.random() < 0.1:
        image.save(file := io.BytesIO(), "JPEG", quality=int(random.integers(25, 70)))
        image = Image.open(file)
    return image
