"""Training crops for regions: cut around objects, with scale, direction, colour and sharpness varied."""

import io
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter

from indexer.training.region.colours import UNCLEAR, name_colour
from indexer.training.region.sets import Example, TrainingSet
from indexer.training.region.wordings import TYPES
from retrieval.imagery.open import open_image

GREY = (114, 114, 114)
MIN_VISIBLE = 0.4
MIN_SIDE = 4
OCCLUDED_SHARE, MARKED_SHARE = 0.12, 0.2
MAX_COLOURS_NAMED = 12


class Objects(NamedTuple):
    boxes: np.ndarray
    classes: np.ndarray
    """[objects, classes], as in `Example`."""
    types: np.ndarray
    """[objects, types]: a teacher's probabilities, or NaN."""
    colours: np.ndarray

    @classmethod
    def of(cls, boxes: np.ndarray, classes: np.ndarray) -> "Objects":
        return cls(boxes, classes, np.full((len(boxes), len(TYPES)), np.nan, np.float32), np.full(len(boxes), UNCLEAR))


class Crop(NamedTuple):
    image: Image.Image
    objects: Objects
    doubtful: np.ndarray
    """Boxes that are neither objects nor background."""


def cut(
    source: TrainingSet, example: Example, around: np.ndarray | None, size: np.ndarray, random: np.random.Generator
) -> Crop:
    """A crop of `size` that holds the box `around`, or with None one of anywhere."""
    zoom = np.exp(random.uniform(*np.log(source.options.zoom)) + random.uniform(-0.08, 0.08, 2))
    if not source.overhead and random.random() < 0.6:  # Some datasets squeeze a wide frame into a square.
        zoom *= np.exp(random.uniform(-0.6, 0.6) * np.array([0.5, -0.5]))
    transposed = source.overhead and random.random() < 0.5
    size = size[::-1] if transposed else size
    with open_image(example.path) as reader:
        whole = np.array([reader.width, reader.height])
        zoom *= max(1, 0.9 * (size / zoom / whole).max())  # Padding teaches nothing.
        if around is None:
            centre = random.uniform(0, whole)
        else:
            low, high = around.reshape(2, 2)
            fitting = (1.05 * size / ((high - low) * zoom).clip(1)).min()
            zoom *= min(1, max(fitting, source.options.zoom[0] / zoom.mean()))
            centre = (low + high) / 2 + random.uniform(-0.5, 0.5, 2) * (size / zoom - (high - low))
        extent = np.minimum(size / zoom, whole).astype(int).clip(1)
        corner = np.clip(centre - extent / 2, 0, whole - extent).astype(int)
        shown = np.clip(np.round(extent * zoom), 1, size).astype(int)
        x0, y0, x1, y1 = np.concatenate([corner, corner + extent]).tolist()
        image = Image.new("RGB", (int(size[0]), int(size[1])), GREY)
        image.paste(reader.read((x0, y0, x1, y1), (int(shown[0]), int(shown[1]))).convert("RGB"))

    def placed(boxes: np.ndarray) -> np.ndarray:
        return np.asarray((boxes - np.tile(corner, 2)) * np.tile(shown / extent, 2))

    for area in placed(example.hidden).clip(0, np.tile(size, 2)).round().astype(int).tolist():
        image.paste(GREY, area)
    objects = Objects.of(placed(example.boxes), example.classes)
    for row, probabilities in example.types.items():
        objects.types[row] = probabilities
    crop = Crop(image, objects, placed(example.doubtful))
    crop = _mirrored(crop, Image.Transpose.TRANSPOSE) if transposed else crop
    crop = _mirrored(crop, Image.Transpose.FLIP_TOP_BOTTOM) if source.overhead and random.random() < 0.5 else crop
    return _mirrored(crop, Image.Transpose.FLIP_LEFT_RIGHT) if random.random() < 0.5 else crop


def augment(crop: Crop, overhead: bool, random: np.random.Generator) -> Crop:
    """Drop the objects that are mostly outside, name the others' colours, and vary the crop's look."""
    image, objects, limits = _recolour(crop.image, overhead, random), crop.objects, np.tile(crop.image.size, 2)
    seen = objects.boxes.clip(0, limits).astype(np.float32)
    sides, full_sides = seen[:, 2:] - seen[:, :2], objects.boxes[:, 2:] - objects.boxes[:, :2]
    kept = (sides.prod(1) >= MIN_VISIBLE * full_sides.prod(1)) & (sides.min(1) >= MIN_SIDE)
    objects = Objects(*(values[kept] for values in objects._replace(boxes=seen)))
    for row in random.permutation(kept.sum())[:MAX_COLOURS_NAMED]:  # Before the exposure changes: shade is no paint.
        objects.colours[row] = name_colour(image, objects.boxes[row].tolist())
    doubtful = np.vstack([seen[~kept], crop.doubtful.clip(0, limits)]).astype(np.float32)
    if not overhead:
        image = _paint_markings(image, seen, random) if random.random() < MARKED_SHARE else image
        image = _occlude(image, objects.boxes, random)
    return Crop(_degrade(image, overhead, random), objects, doubtful[(doubtful[:, 2:] > doubtful[:, :2]).all(1)])


def _mirrored(crop: Crop, how: Image.Transpose) -> Crop:
    def moved(boxes: np.ndarray) -> np.ndarray:
        x0, y0, x1, y1 = boxes.T
        width, height = crop.image.size
        corners = {
            Image.Transpose.TRANSPOSE: (y0, x0, y1, x1),
            Image.Transpose.FLIP_TOP_BOTTOM: (x0, height - y1, x1, height - y0),
            Image.Transpose.FLIP_LEFT_RIGHT: (width - x1, y0, width - x0, y1),
        }
        return np.stack(corners[how], 1)

    return Crop(crop.image.transpose(how), crop.objects._replace(boxes=moved(crop.objects.boxes)), moved(crop.doubtful))


def _recolour(image: Image.Image, overhead: bool, random: np.random.Generator) -> Image.Image:
    """Shuffled channels make rare paints common. From above, colour tells water from asphalt, so it is left alone."""
    if not overhead and random.random() < 0.3:
        channels = image.split()
        image = Image.merge("RGB", [channels[place] for place in random.permutation(3)])
    return ImageEnhance.Color(image).enhance(0 if random.random() < 0.03 else random.uniform(0.7, 1.5))


def _paint_markings(image: Image.Image, boxes: np.ndarray, random: np.random.Generator) -> Image.Image:
    """Worn road markings behind the objects. Seen from near, they are as long and as pale as piers and boats."""
    draw = ImageDraw.Draw(paint := Image.new("L", image.size))
    width, length = np.exp(random.uniform(np.log([3, 25]), np.log([26, 300])))
    along = np.array([np.cos(angle := random.uniform(0, np.pi)), np.sin(angle)])
    step = along * length * random.uniform(1.3, 2) if random.random() < 0.5 else along[::-1] * (-1, 1) * width * 2.2
    for start in random.uniform(0, image.size) + np.arange(-random.integers(4), random.integers(1, 4))[:, None] * step:
        draw.line([*(start - along * length / 2), *(start + along * length / 2)], 255, round(width))
    for box in boxes.tolist():
        draw.rectangle(box, 0)
    wear = Image.fromarray(random.uniform(random.uniform(0.3, 0.9), 1, (40, 40)).astype("f")).resize(image.size)
    mask = Image.fromarray((np.asarray(paint) * np.asarray(wear).clip(0, 1)).astype(np.uint8))
    colour = (235, 190, 50) if random.random() < 0.2 else (int(random.integers(180, 256)),) * 3
    image.paste(colour, mask=mask.filter(ImageFilter.GaussianBlur(0.8)))
    return image


def _occlude(image: Image.Image, boxes: np.ndarray, random: np.random.Generator) -> Image.Image:
    """Hide a part of some objects behind a patch from elsewhere, so that a class is not known by one detail."""
    for box in boxes[random.random(len(boxes)) < OCCLUDED_SHARE]:
        sides = box[2:] - box[:2]
        patch = np.ceil(sides * random.uniform(0.25, 0.55, 2))
        x, y = random.uniform(0, np.subtract(image.size, patch)).astype(int).tolist()
        left, top = (box[:2] + random.uniform(-0.1, 1.1, 2) * (sides - patch)).astype(int).tolist()
        image.paste(image.crop((x, y, x + int(patch[0]), y + int(patch[1]))), (left, top))
    return image


def _degrade(image: Image.Image, overhead: bool, random: np.random.Generator) -> Image.Image:
    tones = np.tile(np.linspace(0, 1, 256), (3, 1))
    if overhead and random.random() < 0.3:  # Rasters are stretched band by band, which burns them and shifts colour.
        low, high = (
            np.percentile(np.asarray(image)[::4, ::4], [random.uniform(1, 15), 98], axis=(0, 1))[..., None] / 255
        )
        tones = ((tones - low) / np.maximum(high - low, 0.25)).clip(0, 1)
    elif overhead and random.random() < 0.2:  # Next to bright sand or roofs, asphalt comes out as black as water.
        tones = np.interp(tones, [0, np.percentile(np.asarray(image)[::4, ::4], 55) / 256, 1], [0, 0.12, 1])
    if random.random() < 0.4:
        tones = (tones * random.uniform(1, 1.3)).clip(0, 1) ** np.exp(random.uniform(-0.4, 0.8))
    haze = random.uniform(0, 0.3) * (random.random() < 0.3)
    tones = (tones * (1 - haze) + haze * 0.7) * random.uniform(0.75, 1.2) * random.uniform(0.94, 1.06, (3, 1))
    image = image.point((255 * tones.clip(0, 1)).round().astype(int).ravel().tolist())
    if (draw := random.random()) < 0.2:
        image = image.filter(ImageFilter.GaussianBlur(random.uniform(0.4, 1.3)))
    elif draw < 0.3:
        image = ImageEnhance.Sharpness(image).enhance(random.uniform(1.5, 3))
    if random.random() < 0.12:
        image.save(file := io.BytesIO(), "JPEG", quality=int(random.integers(25, 70)))
        image = Image.open(file)
    return image
