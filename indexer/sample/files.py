"""Drawn scenes on disk: a captioned detection dataset, and a georeferenced mosaic."""

import json
from pathlib import Path
from random import Random

import numpy as np
import rasterio
from rasterio.transform import from_origin
from rasterio.windows import Window

from indexer.sample.canvas import PixelBox
from indexer.sample.scene import KINDS, draw_scene

LABELS = ("car", "truck", "bus", "airplane", "ship", "harbor", "bridge")
SPLITS = ("train",) * 8 + ("val", "test")
SIDE = 256
# Each seed owns a block of scene seeds: the dataset counts up from its start, the mosaic down from its end.
BLOCK = 2**32
README = """\
These images are drawn by a program (skyseek's indexer.sample). They are not photographs.
The same program wrote the captions and boxes from what it drew.

images/         the drawn scenes
dataset.json    five captions and a split for each image (Karpathy format)
instances.json  object boxes (COCO format)
"""


def write_sample(folder: Path, count: int = 330, seed: int = 0) -> None:
    """Write `count` scenes with their captions and boxes. Different seeds share no scene."""
    (folder / "images").mkdir(parents=True, exist_ok=True)
    captioned, images = [], []
    annotations: list[dict[str, object]] = []
    for number in range(count):
        lap, position = divmod(number, len(KINDS))
        scene = draw_scene(seed * BLOCK + number, KINDS[position], SIDE)
        name = f"drawn_{scene.kind}_{number}.jpg"
        scene.image.save(folder / "images" / name, quality=92)
        # Staggered by kind, so that even a small sample has all three splits.
        split = SPLITS[(lap + position) % len(SPLITS)]
        captioned.append({"filename": name, "split": split, "sentences": [{"raw": c} for c in scene.captions]})
        images.append({"id": number + 1, "file_name": f"images/{name}", "width": SIDE, "height": SIDE})
        for drawn in scene.objects:
            x0, y0, x1, y1 = drawn.box
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": number + 1,
                    "category_id": LABELS.index(drawn.label) + 1,
                    "bbox": [x0, y0, x1 - x0, y1 - y0],
                    "area": (x1 - x0) * (y1 - y0),
                    "iscrowd": 0,
                    "attributes": {"colour": drawn.colour},
                }
            )
    categories = [{"id": index, "name": label} for index, label in enumerate(LABELS, 1)]
    instances = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "dataset.json").write_text(json.dumps({"dataset": "skyseek drawn sample", "images": captioned}))
    (folder / "instances.json").write_text(json.dumps(instances))
    (folder / "README.txt").write_text(README)


def write_mosaic(path: Path, seed: int = 0, columns: int = 6, rows: int = 4) -> list[tuple[str, PixelBox]]:
    """Write scenes side by side as a tiled GeoTIFF of 0.5 m pixels; return each cell's kind and pixel box."""
    path.parent.mkdir(parents=True, exist_ok=True)
    kinds, cells = Random(seed).sample(KINDS, len(KINDS)), []
    with rasterio.open(
        path, "w", driver="GTiff", width=columns * SIDE, height=rows * SIDE, count=3, dtype="uint8",
        crs="EPSG:32631", transform=from_origin(500_000, 5_800_000, 0.5, 0.5),  # Open sea, so no real place.
        tiled=True, blockxsize=SIDE, blockysize=SIDE, compress="deflate", photometric="RGB",
    ) as raster:  # fmt: skip
        for number in range(columns * rows):
            scene = draw_scene((seed + 1) * BLOCK - 1 - number, kinds[number % len(kinds)], SIDE)
            x, y = number % columns * SIDE, number // columns * SIDE
            raster.write(np.asarray(scene.image).transpose(2, 0, 1), window=Window(x, y, SIDE, SIDE))
            cells.append((scene.kind, (x, y, x + SIDE, y + SIDE)))
    return cells
