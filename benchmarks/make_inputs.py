"""Large inputs from a folder of real images: 200,000 random crops and turns, and two mosaics.

python -m benchmarks.make_inputs IMAGES WORK
"""

import random
import sys
from pathlib import Path

import numpy as np
import rasterio
from PIL import Image
from rasterio.transform import from_origin

from indexer.parallel import prefetch

SIDE = 256
FOLDERS, FILES_A_FOLDER = 10, 20_000


def crop(images, chance):
    image = chance.choice(images)
    side = int(min(image.size) * chance.uniform(0.5, 1))
    x, y = (chance.randint(0, length - side) for length in image.size)
    view = image.resize((SIDE, SIDE), Image.Resampling.BILINEAR, (x, y, x + side, y + side))
    return view.transpose(chance.choice(list(Image.Transpose)))


def write_mosaic(path, side, images, chance):
    path.parent.mkdir(parents=True)
    place = {"crs": "EPSG:32631", "transform": from_origin(400_000, 5_000_000, 0.5, 0.5)}
    layout = {"tiled": True, "compress": "jpeg", "photometric": "ycbcr", "bigtiff": "yes"}
    with rasterio.open(path, "w", width=side, height=side, count=3, dtype="uint8", **place, **layout) as file:
        for _, window in file.block_windows():
            file.write(
                np.asarray(crop(images, chance))[: window.height, : window.width].transpose(2, 0, 1), window=window
            )


def write_crops(work, images):
    def write_folder(number):
        (folder := work / "crops" / ("train" if number < FOLDERS // 2 else "val") / str(number)).mkdir(parents=True)
        chance = random.Random(number)
        for name in range(FILES_A_FOLDER):
            crop(images, chance).save(folder / f"{name}.jpg")

    list(prefetch(write_folder, range(FOLDERS)))


def read_images(folder):
    return [Image.open(path).convert("RGB") for path in sorted(folder.rglob("*.jpg"))]


if __name__ == "__main__":
    images, work = read_images(Path(sys.argv[1])), Path(sys.argv[2])
    write_crops(work, images)
    for side in (10_000, 40_000):
        write_mosaic(work / f"scene-{side}/scene.tif", side, images, random.Random(side))
