"""A supersampled canvas, and a pen that draws on it in local coordinates.

Points are complex numbers, so moving, turning and scaling a shape is one multiply and one add.
"""

import cmath
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

import numpy as np
from PIL import Image, ImageChops, ImageDraw

RGB = tuple[int, int, int]
PixelBox = tuple[int, int, int, int]
SUPERSAMPLE = 2
SHADOW = (8, 14, 30, 62)


@dataclass(frozen=True)
class DrawnObject:
    """An object and its pixel box (x0, y0, x1, y1). `colour` is None for piers and bridges."""

    label: str
    colour: str | None
    box: PixelBox


def shade(colour: RGB, gain: float) -> RGB:
    red, green, blue = (min(255, int(channel * gain)) for channel in colour)
    return red, green, blue


def rectangle(width: float, height: float, x: float = 0, y: float = 0) -> list[complex]:
    return [complex(x + i * width / 2, y + j * height / 2) for i, j in ((-1, -1), (1, -1), (1, 1), (-1, 1))]


def arc(radius: float, start: float = 0, stop: float = 360) -> list[complex]:
    return [cmath.rect(radius, math.radians(start + (stop - start) * step / 48)) for step in range(49)]


def mirrored(*half: complex) -> list[complex]:
    """The outline that is symmetric about the x axis, from one of its sides."""
    return [*half, *(point.conjugate() for point in reversed(half))]


class Canvas:
    """The image in progress, its sun, and the objects marked on it."""

    def __init__(self, rng: Random, size: int) -> None:
        self.rng, self.size, self.side = rng, size, size * SUPERSAMPLE
        self.image = Image.new("RGB", (self.side, self.side))
        self.draw = ImageDraw.Draw(self.image, "RGBA")
        self.sun = cmath.rect(1, rng.uniform(0, math.tau))  # The direction in which shadows fall.
        self.objects: list[DrawnObject] = []

    def noise(self, cells: int, strength: float, side: int) -> Image.Image:
        grid = np.random.default_rng(self.rng.getrandbits(64)).normal(128, strength, (cells, cells))
        return Image.fromarray(grid.clip(0, 255).astype(np.uint8)).resize((side, side), Image.Resampling.BICUBIC)

    def weather(self, strength: float) -> None:
        """Mottle all that is drawn so far, so that flat colours read as ground."""
        texture = Image.new("L", (192, 192), 128)
        for cells, weight in ((5, 1.0), (14, 0.7), (48, 0.5), (160, 0.6)):
            texture = ImageChops.add(texture, self.noise(cells, strength * weight, 192), offset=-128)
        texture = texture.resize(self.image.size, Image.Resampling.BILINEAR)
        self.image.paste(ImageChops.overlay(self.image, texture.convert("RGB")))

    def develop(self) -> Image.Image:
        """The finished image, with a camera's grain and a little haze."""
        image = self.image.reduce(SUPERSAMPLE)
        image = ImageChops.overlay(image, self.noise(self.size, 3, self.size).convert("RGB"))
        haze = self.rng.choice([(170, 185, 205), (205, 195, 170), (60, 70, 80)])
        return Image.blend(image, Image.new("RGB", image.size, haze), self.rng.uniform(0, 0.1))


@dataclass(frozen=True)
class Pen:
    """A local frame on a canvas. A scene's first pen sees about -128 to 128 on both axes."""

    canvas: Canvas
    origin: complex
    axis: complex

    def at(self, x: float = 0, y: float = 0, turn: float = 0, scale: float = 1) -> "Pen":
        origin = self.origin + complex(x, y) * self.axis
        return Pen(self.canvas, origin, self.axis * cmath.rect(scale, math.radians(turn)))

    @property
    def sun(self) -> complex:
        """The direction of shadows in this frame."""
        return self.canvas.sun * abs(self.axis) / self.axis

    def in_view(self, margin: float = 0) -> bool:
        """Whether the origin is at least `margin` inside the image; a negative margin reaches outside."""
        x, y, side = self.origin.real, self.origin.imag, self.canvas.side
        return min(x, y, side - x, side - y) >= margin * abs(self.axis)

    def pixels(self, points: Sequence[complex], shift: complex = 0) -> list[tuple[float, float]]:
        placed = (self.origin + (point + shift) * self.axis for point in points)
        return [(point.real, point.imag) for point in placed]

    def fill(self, colour: RGB) -> None:
        self.canvas.image.paste(colour, (0, 0, *self.canvas.image.size))

    def polygon(self, outline: Sequence[complex], colour: RGB, tall: float = 0) -> None:
        # Two faint shadows of different lengths give a soft edge for far less than a blur costs.
        for reach in (0.6 * tall, tall) if tall else ():
            self.canvas.draw.polygon(self.pixels(outline, self.sun * reach), SHADOW)
        self.canvas.draw.polygon(self.pixels(outline), colour)

    def rect(self, width: float, height: float, colour: RGB, x: float = 0, y: float = 0, tall: float = 0) -> None:
        self.polygon(rectangle(width, height, x, y), colour, tall)

    def disc(self, radius: float, colour: tuple[int, ...], centre: complex = 0, tall: float = 0) -> None:
        for reach in (0.6 * tall, tall) if tall else ():
            self.disc(radius, SHADOW, centre + self.sun * reach)
        point, r = self.origin + centre * self.axis, radius * abs(self.axis)
        self.canvas.draw.ellipse((point.real - r, point.imag - r, point.real + r, point.imag + r), colour)

    def line(self, points: Sequence[complex], width: float, colour: tuple[int, ...]) -> None:
        self.canvas.draw.line(self.pixels(points), colour, max(1, round(width * abs(self.axis))))

    def mark(self, label: str, colour: str | None, outline: Sequence[complex]) -> bool:
        """Record an object about to be drawn, unless the image's edge would cut off too much of it.

        Callers leave a refused object out, so that nothing visible is missing from boxes and counts.
        """
        points = np.array(self.pixels(outline)) / SUPERSAMPLE
        whole = np.array([np.floor(points.min(axis=0)), np.ceil(points.max(axis=0))])
        seen = whole.clip(0, self.canvas.size)
        if np.prod(seen[1] - seen[0]) < 0.8 * np.prod(whole[1] - whole[0]):
            return False
        x0, y0, x1, y1 = (int(edge) for edge in seen.flat)
        self.canvas.objects.append(DrawnObject(label, colour, (x0, y0, x1, y1)))
        return True

    def marked(self, *labels: str) -> list[DrawnObject]:
        return [drawn for drawn in self.canvas.objects if drawn.label in labels]


Painter = Callable[[Pen, Random], list[str]]
PAINTERS: dict[str, Painter] = {}


def painter(paint: Painter) -> Painter:
    """Register a kind of scene: a function that draws it and returns five or more caption templates."""
    PAINTERS[paint.__name__] = paint
    return paint
