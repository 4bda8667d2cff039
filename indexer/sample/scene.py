"""From a seed to a finished scene."""

from dataclasses import dataclass
from random import Random

from PIL import Image

from indexer.sample import land, roads, waters  # noqa: F401  # Importing them registers their painters.
from indexer.sample.canvas import PAINTERS, Canvas, DrawnObject, Pen
from indexer.sample.words import sentence

KINDS: tuple[str, ...] = tuple(sorted(PAINTERS))


@dataclass(frozen=True)
class Scene:
    """An RGB image, five captions that are true of it, and its objects."""

    kind: str
    image: Image.Image
    captions: tuple[str, ...]
    objects: tuple[DrawnObject, ...]


def draw_scene(seed: int, kind: str | None = None, size: int = 256) -> Scene:
    """Draw the scene that `seed` stands for. `size` sets the resolution, not how much ground is seen."""
    if kind is None:
        kind = Random(seed).choice(KINDS)
    if kind not in PAINTERS:
        raise ValueError(f"No scene kind {kind!r}. Choose one of: {', '.join(KINDS)}.")
    if size < 32:
        raise ValueError(f"A scene of {size} pixels is too small to draw. Ask for 32 or more.")
    rng = Random(f"{kind} {seed}")
    canvas = Canvas(rng, size)
    centre = Pen(canvas, canvas.side * (0.5 + 0.5j), canvas.side / 256)
    pen = centre.at(rng.uniform(-14, 14), rng.uniform(-14, 14), rng.uniform(0, 360), rng.uniform(0.95, 1.2))
    captions = tuple(sentence(template, rng) for template in rng.sample(PAINTERS[kind](pen, rng), 5))
    return Scene(kind, canvas.develop(), captions, tuple(canvas.objects))
