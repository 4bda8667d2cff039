"""Precision of change search, on edits pasted into real scenes.

python -m benchmarks.changes RASTERS UCM WORK [--design] [--trials N] [--repeat N]

RASTERS holds spacenet_vegas.tif and spacenet_paris.tif. In each trial the earlier date is the scene on another grid:
in UTM, cropped, at another resolution, and a pixel or two out of register. The later date has other light, haze, noise
and the pasted edits, which are cut from UCM's images. Both dates get clouds and a wedge of nodata.

A hit is right if it holds at least a quarter of an edit that no better hit has been credited with. `--design` uses
UCM's train split and other seeds: those are the edits that the method was chosen on. `--repeat` mirrors each scene N
times each way, so that the edits are fewer among more tiles.
"""

import argparse
import json
import random
import shutil
from pathlib import Path

import numpy as np
import rasterio
from PIL import Image
from rasterio.warp import Resampling, calculate_default_transform, reproject
from scipy.ndimage import gaussian_filter, zoom

from benchmarks.measure import row
from indexer import build
from retrieval import Collection

SCENES = {"vegas": ("EPSG:32611", 12), "paris": ("EPSG:32631", 3)}
"""Each with its UTM zone and its number of edits."""
UCM_CLASSES = {"farmland": 0, "airplanes": 1, "a beach": 3, "buildings": 4, "forest": 7, "a harbor": 10, "tanks": 19}
DIRECTED = [("forest", "buildings"), ("buildings", "forest"), ("farmland", "a harbor"), ("forest", "a beach")]


class Trial:
    def __init__(self, ucm, seed, split):
        self.random = np.random.default_rng(seed)
        images = json.loads((ucm / "dataset.json").read_text())["images"]
        numbers = [int(Path(image["filename"]).stem) for image in images if image["split"] == split]
        self.donors = {
            name: [ucm / f"images/{n}.jpg" for n in numbers if (n - 1) // 100 == place]
            for name, place in UCM_CLASSES.items()
        }
        self.edits = []
        """The file, box and kind of each."""

    def write(self, source, name, folder, repeat, directed):
        with rasterio.open(source) as file:
            pixels, grid, crs = file.read([1, 2, 3]).transpose(1, 2, 0).astype(np.float32), file.transform, file.crs
        earlier = np.pad(pixels, [(0, (repeat - 1) * len(pixels))] * 2 + [(0, 0)], "symmetric")
        later, taken = earlier.copy(), []
        for number in range(SCENES[name][1]):
            side = int(self.random.integers(130, 170) if directed else self.random.integers(56, 110))
            kind = DIRECTED[number % len(DIRECTED)] if directed else (None, self.random.choice(list(UCM_CLASSES)))
            if box := self.free_box(len(later), side, taken):
                for image, donor in zip((earlier, later), kind, strict=True):
                    if donor:
                        self.paste(image, box, donor, whole=directed)
                self.edits.append((f"{name}_later.tif", box, kind))
        for image in (earlier, later) * repeat**2:
            if box := self.free_box(len(later), int(self.random.integers(120, 300)), taken):
                self.add_cloud(image, box)
        self.save(folder / f"{name}_later.tif", self.with_nodata(self.relit(later)), grid, crs, "2023-06-01")
        moved = grid * rasterio.Affine.translation(*self.random.uniform(-2, 2, 2))
        regridded = self.regridded(self.with_nodata(earlier), moved, crs, SCENES[name][0])
        self.save(folder / f"{name}_earlier.tif", *regridded, SCENES[name][0], "2020-06-01")

    def free_box(self, size, side, taken):
        """Clear of the others, and of the margin where one date may have no data."""
        for x, y in self.random.integers(size // 16 + 20, size - side - size // 16, (500, 2)).tolist():
            if all(x > x1 + 20 or x + side < x0 - 20 or y > y1 + 20 or y + side < y0 - 20 for x0, y0, x1, y1 in taken):
                taken.append((x, y, x + side, y + side))
                return taken[-1]
        return None

    def paste(self, image, box, kind, whole):
        x0, y0, x1, y1 = box
        donor = Image.open(self.random.choice(self.donors[kind])).convert("RGB")
        middle = donor if whole else donor.crop([donor.width * n // 4 for n in (1, 1, 3, 3)])
        image[y0:y1, x0:x1] = np.asarray(middle.resize((x1 - x0, y1 - y0), Image.Resampling.BICUBIC))

    def noise(self, side, cells):
        return zoom(self.random.normal(size=(cells, cells)), side / cells, order=1)[:side, :side]

    def add_cloud(self, image, box):
        """A billowing one with a soft edge, and its shadow."""
        x0, y0, x1, y1 = box
        side = x1 - x0
        billows = sum(self.noise(side, cells) / cells**0.9 for cells in (4, 8, 16, 32))
        radius = np.hypot(*np.meshgrid(*[np.linspace(-1, 1, side)] * 2))
        cover = gaussian_filter(np.clip(3 * (0.75 - radius + 0.4 * billows), 0, 1) * (radius < 0.95), 2)[..., None]
        shadow = 1 - 0.4 * np.roll(cover, (side // 16,) * 2, (0, 1))
        white = self.random.uniform(215, 255) + 25 * billows[..., None]
        image[y0:y1, x0:x1] = (1 - cover) * shadow * image[y0:y1, x0:x1] + cover * white

    def relit(self, image):
        gain, gamma = self.random.uniform(0.75, 1.25) * self.random.uniform(0.9, 1.1, 3), self.random.uniform(0.75, 1.3)
        haze = (self.random.uniform(0, 0.15) + 0.03 * self.noise(len(image), 3)).clip(0)[..., None]
        lit = 255 * (image.clip(0, 255) / 255) ** gamma * gain * (1 - haze) + 200 * haze
        return lit + self.random.normal(0, 3, image.shape)

    def with_nodata(self, image):
        y, x = np.indices(image.shape[:2])
        return np.rot90(x < (len(image) - y) / 16, self.random.integers(4))[..., None].choose([image.clip(1, 255), 0])

    def regridded(self, image, grid, crs, utm):
        size, bands = len(image), np.ascontiguousarray(image.transpose(2, 0, 1))
        bounds = rasterio.transform.array_bounds(size, size, grid)
        metres = 0.27 * self.random.uniform(0.9, 1.3)
        target, width, height = calculate_default_transform(crs, utm, size, size, *bounds, resolution=metres)
        x, y = self.random.integers(0, 40, 2).tolist()
        target *= rasterio.Affine.translation(x, y)
        out = np.zeros((3, height - y, width - x), np.float32)
        places = {"src_transform": grid, "src_crs": crs, "dst_transform": target, "dst_crs": utm}
        reproject(bands, out, **places, src_nodata=0, dst_nodata=0, resampling=Resampling.bilinear)
        return out.transpose(1, 2, 0), target

    def save(self, path, image, grid, crs, date):
        height, width, _ = image.shape
        with rasterio.open(path, "w", "GTiff", width, height, 3, crs, grid, "uint8", nodata=0, tiled=True) as file:
            file.write(image.round().astype(np.uint8).transpose(2, 0, 1))
            file.update_tags(ACQUISITION_DATE=date)

    def right(self, hits, kind=None):
        """How many of the hits show an edit of their own."""
        left = [edit for edit in self.edits if kind in (None, edit[2])]
        total = len(left)
        for hit in hits:
            shares = [share(box, hit.box) if path == hit.path else 0 for path, box, _ in left]
            if max(shares, default=0) >= 0.25:
                left.pop(int(np.argmax(shares)))
        return total - len(left)


def share(box, tile):
    width, height = (np.minimum(box[2:], tile[2:]) - np.maximum(box[:2], tile[:2])).clip(0)
    return width * height / (box[2] - box[0]) ** 2


def prepare(rasters, ucm, work, seed, split, repeat=1, directed=False):
    trial, folder = Trial(ucm, seed, split), work / f"{split}-{seed}-{repeat}-{int(directed)}"
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "scenes").mkdir(parents=True)
    for name in SCENES:
        trial.write(rasters / f"spacenet_{name}.tif", name, folder / "scenes", repeat, directed)
    build(folder / "scenes", folder / "c.sky")
    return trial, folder / "c.sky"


def main():
    parser = argparse.ArgumentParser()
    for name in ("rasters", "ucm", "work"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--design", action="store_true")
    parser.add_argument("--trials", type=int, default=5)
    parser.add_argument("--repeat", type=int, default=1)
    given = parser.parse_args()
    first, split = (0, "train") if given.design else (1000, "test")
    changed, by_chance, directed = [], [], []
    for seed in range(first, first + given.trials):
        trial, path = prepare(given.rasters, given.ucm, given.work, seed, split, given.repeat)
        with Collection.open(path) as collection:
            changed.append(trial.right(collection.search(changed=True)) / 10)
            later = collection.search(path="*_later.tif", k=10**6)
            by_chance += [trial.right(random.Random(draw).sample(later, 10)) / 10 for draw in range(100)]
        trial, path = prepare(given.rasters, given.ucm, given.work, seed, split, given.repeat, directed=True)
        with Collection.open(path) as collection:
            for was, now in DIRECTED:
                if count := sum(kind == (was, now) for _, _, kind in trial.edits):
                    directed.append(trial.right(collection.search(was=was, now=now, k=count), (was, now)) / count)
            tiles = collection.info()["images"]
    row("query", "measure", "mean", "lowest", "queries", "tiles")
    row("--changed", "precision@10", np.mean(changed), min(changed), len(changed), tiles)
    row("ten tiles at random", "precision@10", np.mean(by_chance), min(by_chance), len(by_chance), tiles)
    row("--was --now", "R-precision", np.mean(directed), min(directed), len(directed), tiles)


if __name__ == "__main__":
    main()
