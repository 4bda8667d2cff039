import numpy as np
from PIL import Image

from indexer import build
from retrieval import Collection
from retrieval.models import registry
from retrieval.models.protocol import Reading, unit
from retrieval.models.registry import ModelSource, ModelType

COLOURS = {"red": (200, 0, 0), "green": (0, 200, 0), "blue": (0, 0, 200)}


class MeanColour:
    dimension, batch_size, weak_score = 3, 8, None

    def view(self, image, box):
        return image.pixels(box, 4)

    def embed_images(self, pixels):
        return unit(pixels.mean((1, 2)))

    def embed_texts(self, texts):
        return unit(np.array([COLOURS.get(text, (1, 1, 1)) for text in texts]))

    def read(self, text):
        return Reading(text)


def test_one_row_adds_a_type_of_model(folder, sky, monkeypatch):
    row = ModelType(
        "scene",
        matches=lambda source: source.name == "colours",
        load=lambda source, device: MeanColour(),
        find=lambda given: ModelSource(given, "1") if given == "colours" else None,
    )
    monkeypatch.setattr(registry, "TYPES", [row, *registry.TYPES])
    for name, colour in COLOURS.items():
        Image.new("RGB", (32, 32), colour).save(folder / f"{name}.png")
    build(folder, sky, model="colours", device="cpu")
    with Collection.open(sky, "cpu") as collection:
        assert [collection.search(name, k=1)[0].path for name in COLOURS] == [f"{name}.png" for name in COLOURS]
