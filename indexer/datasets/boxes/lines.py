"""Boxes in a text file for each image, a line for each object: YOLO, DOTA and NWPU VHR-10."""

import posixpath
import re
from collections.abc import Callable, Iterator

import yaml

from indexer.datasets.boxes.record import Boxes, Corners
from indexer.datasets.text import read_text
from indexer.datasets.walk import Listing
from retrieval.errors import DatasetError

VHR10_CLASSES = (
    *("airplane", "ship", "storage tank", "baseball diamond", "tennis court"),
    *("basketball court", "ground track field", "harbor", "bridge", "vehicle"),
)

_NUMBER = r"-?\d*\.?\d+(?:[eE][-+]?\d+)?"
_YOLO = re.compile(rf"\d+(?:\.0*)?(?:\s+{_NUMBER}){{4,}}")
_DOTA = re.compile(rf"(?:{_NUMBER}\s+){{8}}[^\W\d]\S*(?:\s+\d)?")
_VHR10 = re.compile(r"\(\s*\d+\s*,\s*\d+\s*\)\s*,\s*\(\s*\d+\s*,\s*\d+\s*\)\s*,\s*\d+")
_DOTA_HEADER = ("imagesource", "gsd", "acquisition")


def read_yolo(listing: Listing) -> Iterator[Boxes]:
    names = _yolo_names(listing)

    def add(boxes: Boxes, line: str) -> None:
        number, *values = map(float, line.split())
        if not names:
            raise ValueError("no data.yaml or classes.txt names the classes")
        if int(number) not in names:
            raise ValueError(f"class {number:.0f} is not among the {len(names)} named classes")
        if max(values) > 1.5:
            raise ValueError("coordinates must be shares of the image's size, not pixels")
        x, y, width, height = values[:4]
        box = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
        boxes.relative = True
        boxes.add(names[int(number)], box if len(values) <= 5 else _around(values))

    return _read_lines(listing, "YOLO", _YOLO, add)


def read_dota(listing: Listing) -> Iterator[Boxes]:
    def add(boxes: Boxes, line: str) -> None:
        fields = line.split()
        boxes.add(fields[8], _around([float(value) for value in fields[:8]]), fields[9:] not in ([], ["0"]))

    return _read_lines(listing, "DOTA", _DOTA, add)


def read_vhr10(listing: Listing) -> Iterator[Boxes]:
    def add(boxes: Boxes, line: str) -> None:
        x0, y0, x1, y1, number = map(int, re.findall(r"\d+", line))
        if not 1 <= number <= len(VHR10_CLASSES):
            raise ValueError(f"class {number} is not from 1 to {len(VHR10_CLASSES)}")
        boxes.add(VHR10_CLASSES[number - 1], (x0, y0, x1, y1))

    return _read_lines(listing, "NWPU VHR-10", _VHR10, add)


def _read_lines(
    listing: Listing, layout: str, form: re.Pattern[str], add: Callable[[Boxes, str], None]
) -> Iterator[Boxes]:
    stems = {posixpath.splitext(posixpath.basename(image))[0] for image in listing.images}
    files = {}
    for source in listing.ending(".txt"):
        if posixpath.basename(source)[: -len(".txt")] in stems:
            lines = enumerate(map(str.strip, read_text(listing.root / source).split("\n")), 1)
            files[source] = [(n, line) for n, line in lines if line and not line.startswith(("#", *_DOTA_HEADER))]
    # One good line marks a whole folder, so that a bad file in it is named and not passed over.
    folders = {posixpath.dirname(source) for source, lines in files.items() if lines and form.fullmatch(lines[0][1])}
    for source in (source for source in files if posixpath.dirname(source) in folders):
        boxes = Boxes(_image_beside(source), source)
        for number, line in files[source]:
            try:
                if not form.fullmatch(line):
                    raise ValueError(f"{line[:60]!r} is not a {layout} box")
                add(boxes, line)
            except ValueError as error:
                raise DatasetError(f"{listing.root / source}, line {number}: {error}.") from error
        yield boxes


def _image_beside(source: str) -> str:
    """The image's likeliest name: these layouts keep labels in a sister folder of the images."""
    name = re.sub(r"(?<![^/])(?:labels|labelTxt[^/]*)(?=/)", "images", source[: -len(".txt")])
    return re.sub(r"ground([ _])truth(?=/)", r"positive\1image\1set", name)


def _around(polygon: list[float]) -> Corners:
    return min(polygon[::2]), min(polygon[1::2]), max(polygon[::2]), max(polygon[1::2])


def _yolo_names(listing: Listing) -> dict[int, str]:
    for source in listing.ending(".yaml", ".yml"):
        try:
            settings = yaml.safe_load(read_text(listing.root / source))
        except yaml.YAMLError as error:
            raise DatasetError(f"{listing.root / source} is not valid YAML: {' '.join(str(error).split())}") from error
        if isinstance(settings, dict) and isinstance(names := settings.get("names"), list | dict):
            pairs = names.items() if isinstance(names, dict) else enumerate(names)
            return {int(number): str(name) for number, name in pairs}
    for source in listing.ending("classes.txt", ".names"):
        return dict(enumerate(read_text(listing.root / source).strip().split("\n")))
    return {}
