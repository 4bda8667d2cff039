"""The drawn sample: its captions and boxes are true of its images."""

import json
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from random import Random

import numpy as np
import pytest
import rasterio
from PIL import Image

from indexer.sample import KINDS, draw_scene, objects, write_mosaic, write_sample
from indexer.sample.canvas import Canvas, Pen

NUMBERS = {"one": 1, "two": 2, "three": 3, "four": 4, "five": 5, "six": 6}
LABELS = {"plane": "airplane", "boat": "ship", "pier": "harbor"}
NOUNS = "car|truck|bus|airplane|plane|ship|boat|pier"
COUNTED = re.compile(rf"\b({'|'.join(NUMBERS)}) (?:({'|'.join(objects.PAINTS)}) )?({NOUNS})")


@pytest.mark.parametrize("kind", KINDS)
def test_a_seed_always_gives_the_same_scene_with_five_captions(kind: str) -> None:
    scene = draw_scene(1, kind, size=96)
    assert scene == draw_scene(1, kind, size=96)
    assert scene.image != draw_scene(2, kind, size=96).image
    assert (scene.kind, scene.image.mode, scene.image.size) == (kind, "RGB", (96, 96))
    assert len(set(scene.captions)) == 5
    assert all(re.fullmatch(r"[A-Z][a-z, ]+\.", caption) for caption in scene.captions)


def test_an_unknown_kind_is_answered_with_the_known_ones() -> None:
    with pytest.raises(ValueError, match=r"'volcano'.*harbor"):
        draw_scene(0, "volcano")


@pytest.mark.parametrize("turn", [0, 35, 90, 200])
@pytest.mark.parametrize(
    "draw",
    [
        objects.boat,
        objects.vehicle,
        lambda pen, rng: objects.vehicle(pen, rng, "truck"),
        lambda pen, rng: objects.airplane(pen, rng, "white"),
    ],
)
def test_a_box_hugs_the_pixels_of_its_object(draw: Callable[[Pen, Random], None], turn: int) -> None:
    canvas = Canvas(Random(0), 128)
    canvas.sun = 0  # Overhead, since shadows do not belong in the box.
    draw(Pen(canvas, 128 + 128j, 2).at(turn=turn), Random(0))
    assert canvas.image.reduce(2).getbbox() == pytest.approx(canvas.objects[0].box, abs=1)


@pytest.mark.parametrize("kind", ["airport", "harbor", "parking_lot", "residential", "river", "road"])
def test_counts_in_captions_agree_with_the_objects(kind: str) -> None:
    checked = 0
    for scene in (draw_scene(seed, kind, size=64) for seed in range(15)):
        for number, colour, noun in COUNTED.findall(" ".join(scene.captions).lower()):
            alike = [drawn for drawn in scene.objects if drawn.label == LABELS.get(noun, noun)]
            assert sum(colour in ("", drawn.colour) for drawn in alike) == NUMBERS[number], scene.captions
            checked += 1
    assert checked


def test_the_written_sample_has_captions_splits_and_boxes(tmp_path: Path) -> None:
    write_sample(tmp_path, count=20)
    captioned = json.loads((tmp_path / "dataset.json").read_text())["images"]
    coco = json.loads((tmp_path / "instances.json").read_text())
    assert Counter(image["split"] for image in captioned).keys() == {"train", "val", "test"}
    assert [f"images/{image['filename']}" for image in captioned] == [i["file_name"] for i in coco["images"]]
    with Image.open(tmp_path / coco["images"][0]["file_name"]) as image:
        assert image.size == (256, 256)
    boxes = [annotation["bbox"] for annotation in coco["annotations"]]
    assert boxes
    assert all(0 <= x < x + width <= 256 and 0 <= y < y + height <= 256 for x, y, width, height in boxes)
    assert "not photographs" in (tmp_path / "README.txt").read_text()


def test_different_seeds_share_no_image(tmp_path: Path) -> None:
    for seed in (0, 1):
        write_sample(tmp_path / str(seed), count=12, seed=seed)
    assert len({path.read_bytes() for path in tmp_path.rglob("*.jpg")}) == 24


def test_the_mosaic_is_tiled_and_has_half_metre_pixels_in_utm(tmp_path: Path) -> None:
    cells = write_mosaic(tmp_path / "mosaic.tif", columns=3, rows=2)
    assert len({kind for kind, _ in cells}) == 6
    assert cells[4][1] == (256, 256, 512, 512)
    with rasterio.open(tmp_path / "mosaic.tif") as raster:
        assert (raster.crs.to_dict()["proj"], raster.res, raster.profile["tiled"]) == ("utm", (0.5, 0.5), True)
        pixels = raster.read()
    assert pixels.shape == (3, 512, 768)
    assert all(np.std(pixels[1, y0:y1, x0:x1]) > 5 for _, (x0, y0, x1, y1) in cells)
