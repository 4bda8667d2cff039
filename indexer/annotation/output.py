"""Where `annotate` puts images and labels.

Other tools want images and labels in one folder, as ordinary 8-bit files. So a photo is copied, and a video's frame
or a raster is saved as the model saw it.
"""

import posixpath
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count, product
from pathlib import Path

from PIL import ExifTags, Image

from indexer.annotation.formats import FORMATS, LabelledImage, LabelledObject, coco_text
from retrieval.errors import DatasetError
from retrieval.files import replacing
from retrieval.imagery.photo import Photo
from retrieval.imagery.reader import ImageReader, PixelBox

MAX_SIDE = 8192
TILE_SIDE = 2048
MIN_VISIBLE = 0.3
"""The part of a box that must lie in a tile for the tile to keep it."""
FRAME_FOLDER = "images/video_frames"
"""Where frames go when labels are written beside the originals."""

_COPIED = {"JPEG": (".jpg", ".jpeg"), "MPO": (".jpg", ".jpeg"), "PNG": (".png",)}


class Output:
    def __init__(self, root: Path, path: Path, format: str, force: bool) -> None:
        if format not in FORMATS:
            raise DatasetError(f"The format must be one of {', '.join(FORMATS)}; not {format!r}.")
        if not force and path.exists() and (path.is_file() or any(path.iterdir())):
            raise DatasetError(f"{path} already exists. Choose another name, or pass --force to write over its labels.")
        self._root, self._path, self._format = root, path, format
        self.single_file = format == "coco" and path.suffix.lower() == ".json"
        source, target = root.resolve(), path.resolve()
        self._in_place = source.is_relative_to(target)
        self._prefix = source.relative_to(target).as_posix() if self._in_place else ""
        self._own_folder = target / FRAME_FOLDER if self._in_place else target
        self._source, self._stems = source, set[str]()

    def holds(self, path: str) -> bool:
        """Whether a file of the source folder was written by an earlier run."""
        return (self._source / path).is_relative_to(self._own_folder)

    def add(self, image: LabelledImage, reader: ImageReader) -> list[LabelledImage]:
        """Save an image if it needs saving, and return it as the labels will name it. A huge one becomes tiles."""
        stem, suffix = posixpath.splitext(image.path)
        if image.time is None and (self.single_file or self._in_place):
            return [replace(image, file=posixpath.normpath(posixpath.join(self._prefix, image.path)))]
        if image.time is None and _is_ordinary(self._root / image.path, reader):
            shutil.copyfile(self._root / image.path, self._file(name := self._name(stem, suffix.lower(), image.split)))
            return [replace(image, file=name)]
        stem += "" if image.time is None else f"_{round(image.time * 1000):09}ms"
        saved = []
        for x0, y0, x1, y1 in _tiles(reader):
            whole = (x0, y0, x1, y1) == reader.box
            name = self._name(stem if whole else f"{stem}_x{x0}_y{y0}", ".jpg", image.split)
            objects = image.objects if whole else list(_within(image.objects, (x0, y0, x1, y1)))
            if not self.single_file:
                pixels = reader.read((x0, y0, x1, y1), (x1 - x0, y1 - y0)).convert("RGB")
                if not whole and not pixels.getbbox():  # It is all nodata.
                    continue
                pixels.save(self._file(name), quality=95, subsampling=0)
            saved.append(replace(image, file=name, width=x1 - x0, height=y1 - y0, objects=objects))
        return saved

    def write_labels(self, images: Sequence[LabelledImage], classes: Sequence[str]) -> None:
        # Beside the originals, annotations/instances_train.json may be the user's own.
        if self._format == "coco" and (self.single_file or self._in_place):
            files = {"" if self.single_file else "annotations.json": coco_text(images, classes)}
        else:
            files = dict(FORMATS[self._format].write(images, classes))
        for name, text in files.items():
            with replacing(self._file(name)) as scratch:
                scratch.write_text(text, "utf-8", newline="\n")

    def _name(self, stem: str, suffix: str, split: str | None) -> str:
        """CVAT matches labels to images by stem alone, so a stem that is taken gets its folders, then a number."""
        stem = re.sub(r"[\x00-\x1f\x7f-\x9f#\\]", "_", stem)
        long = stem.replace("/", "_")[-100:].strip()
        choices = (posixpath.basename(stem).strip() if n == 0 else long if n == 1 else f"{long}_{n}" for n in count())
        free = next(choice for choice in choices if choice.casefold() not in self._stems)
        self._stems.add(free.casefold())
        folder = FRAME_FOLDER if self._in_place else FORMATS[self._format].image_folder.format(split=split or "")
        return free + suffix if self.single_file else posixpath.join(folder, free + suffix)

    def _file(self, name: str) -> Path:
        (self._path / name).parent.mkdir(parents=True, exist_ok=True)
        return self._path / name


def _is_ordinary(path: Path, reader: ImageReader) -> bool:
    """Whether every tool will show the file as the model saw it. Some ignore EXIF's orientation."""
    if not isinstance(reader, Photo) or max(reader.width, reader.height) > MAX_SIDE:
        return False
    with Image.open(path) as image:
        upright = image.getexif().get(ExifTags.Base.Orientation, 1) == 1
        return upright and image.mode in ("RGB", "L") and path.suffix.lower() in _COPIED.get(image.format or "", ())


def _tiles(reader: ImageReader) -> list[PixelBox]:
    def spans(length: int) -> list[tuple[int, int]]:
        parts = -(-length // TILE_SIDE)
        return [(length * part // parts, length * (part + 1) // parts) for part in range(parts)]

    if max(reader.width, reader.height) <= MAX_SIDE:
        return [reader.box]
    return [(x0, y0, x1, y1) for (y0, y1), (x0, x1) in product(spans(reader.height), spans(reader.width))]


def _within(objects: list[LabelledObject], tile: PixelBox) -> Iterator[LabelledObject]:
    left, top, right, bottom = tile
    for one in objects:
        x0, y0, x1, y1 = one.box
        box = [max(x0, left) - left, max(y0, top) - top, min(x1, right) - left, min(y1, bottom) - top]
        if max(0, box[2] - box[0]) * max(0, box[3] - box[1]) > MIN_VISIBLE * (x1 - x0) * (y1 - y0):
            yield one._replace(box=box)
