"""Boxes in a text file for each image, with a line for each object: YOLO, DOTA and NWPU VHR-10."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

from indexer.datasets import yolo_settings
from indexer.datasets.boxes.record import Boxes, Corners, class_name
from indexer.datasets.names import stem_of
from indexer.datasets.text import Fault, FileError, read_text
from indexer.datasets.walk import Listing
from indexer.datasets.yolo_settings import YoloSettings

VHR10_CLASSES = (
    *("airplane", "ship", "storage tank", "baseball diamond", "tennis court"),
    *("basketball court", "ground track field", "harbor", "bridge", "vehicle"),
)
CLASS_LISTS = ("classes.txt", "labelmap.txt", ".names", ".labels")
FILES_SAMPLED = 20
MAX_FRACTION = 1.5
"""A YOLO box may reach a little outside its image. A larger coordinate is in pixels."""

_NUMBER = r"[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?"
_YOLO = re.compile(rf"\d{{1,9}}(?:\.0*)?(?:\s+{_NUMBER}){{4,}}+")
_DOTA = re.compile(rf"(?:{_NUMBER}\s+){{8}}[^\W\d]\S*(?:\s+\d)?")
_VHR10 = re.compile(r"\(\s*\d+\s*,\s*\d+\s*\)\s*,\s*\(\s*\d+\s*,\s*\d+\s*\)\s*,\s*\d+")
_DOTA_HEADER = ("imagesource", "gsd", "acquisition")

Lines = list[tuple[int, str]]
"""Each line that is not blank or a comment, with its number."""


@dataclass(frozen=True)
class _LabelFolder:
    name: str
    layout: str
    form: re.Pattern[str]
    files: dict[str, Lines | Fault]

    def boxes(
        self, add: Callable[[Boxes, str], None], declared: tuple[str, ...] = (), relative: bool = False
    ) -> Iterator[Boxes | Fault]:
        for source, lines in self.files.items():
            if isinstance(lines, Fault):
                yield lines
                continue
            boxes = Boxes(_image_beside(source), source, declared=declared, relative=relative)
            for number, line in lines:
                try:
                    if not self.form.fullmatch(line):
                        raise ValueError(f"{line[:60]!r} is not a {self.layout} box")
                    add(boxes, line)
                except (ValueError, OverflowError) as error:
                    yield Fault(source, str(error), f"line {number}")
            if not lines or boxes.corners or boxes.ignored:  # A file of only bad lines does not say "no objects".
                yield boxes


def read_dota(listing: Listing) -> Iterator[Boxes | Fault]:
    def add(boxes: Boxes, line: str) -> None:
        fields = line.split()
        boxes.add(fields[8], _around([float(value) for value in fields[:8]]), fields[9:] not in ([], ["0"]))

    for folder in _label_folders(listing, "DOTA", _DOTA):
        yield from folder.boxes(add)


def read_vhr10(listing: Listing) -> Iterator[Boxes | Fault]:
    def add(boxes: Boxes, line: str) -> None:
        x0, y0, x1, y1, number = map(int, re.findall(r"\d+", line))
        if not 1 <= number <= len(VHR10_CLASSES):
            raise ValueError(f"class {number} is not from 1 to {len(VHR10_CLASSES)}")
        boxes.add(VHR10_CLASSES[number - 1], (x0, y0, x1, y1))

    for folder in _label_folders(listing, "NWPU VHR-10", _VHR10):
        yield from folder.boxes(add, VHR10_CLASSES)


def read_yolo(listing: Listing) -> Iterator[Boxes | Fault]:
    folders = list(_label_folders(listing, "YOLO", _YOLO, or_empty=True))
    class_lists = _class_lists(listing) if folders else {}
    for folder in folders:
        settings = _nearest(class_lists, folder.name)
        if isinstance(settings, Fault):
            yield from [settings] if any(folder.files.values()) else []
            continue
        names = {number: class_name(name) or f"class {number}" for number, name in settings.names.items()}
        ends = {
            line.rsplit(None, 1)[-1] for lines in folder.files.values() if isinstance(lines, list) for _, line in lines
        }
        # A coordinate or a confidence is at most 1, and seldom a whole number.
        tracked = all(map(str.isdecimal, ends)) or any(end.isdecimal() and float(end) > 1 for end in ends)
        add = partial(_add_yolo, names=names, keypoints=settings.has_keypoints, tracked=tracked)
        declared = tuple(names[number] for number, name in settings.names.items() if class_name(name))
        yield from folder.boxes(add, declared, relative=True)


def _add_yolo(boxes: Boxes, line: str, names: dict[int, str], keypoints: bool, tracked: bool) -> None:
    """A class, then a box with or without keypoints, or a polygon. A confidence and a track id may follow."""
    number, *values = map(float, fields := line.split())
    if int(number) not in names:
        raise ValueError(f"class {number:.0f} is not among the {len(names)} named classes")
    visibilities = set(values[6::3])
    keypoints = keypoints or (2 in visibilities and visibilities <= {0, 1, 2})
    if tracked and len(values) > 4 and fields[-1].isdecimal():
        values.pop()
    is_box = keypoints or len(values) <= 5
    values = values[: 4 if is_box else len(values) // 2 * 2]
    if max(values) > MAX_FRACTION:
        raise ValueError("coordinates must be fractions of the image's size, not pixels")
    x, y, width, height = values[:4]
    box = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    boxes.add(names[int(number)], box if is_box else _around(values))


def _class_lists(listing: Listing) -> dict[str, YoloSettings | Fault]:
    lists: dict[str, YoloSettings | Fault] = {}
    for source in listing.ending(*yolo_settings.SUFFIXES, *CLASS_LISTS):
        try:
            if source.lower().endswith(yolo_settings.SUFFIXES):
                settings = yolo_settings.read_settings(listing.root / source)
            else:
                settings = YoloSettings(dict(enumerate(read_text(listing.root / source).strip().split("\n"))))
        except FileError as error:
            lists[source] = error.fault(source)
        else:
            lists |= {source: settings} if any(settings.names.values()) else {}
    return lists


def _nearest(lists: dict[str, YoloSettings | Fault], folder: str) -> YoloSettings | Fault:
    """The class list that lies closest to a folder of labels."""

    def closeness(source: str) -> tuple[int, ...]:
        *above, name = source.split("/")
        shared = len(posixpath.commonprefix([above, folder.split("/")]))
        usable, is_yaml = not isinstance(lists[source], Fault), name.lower().endswith(yolo_settings.SUFFIXES)
        return shared, shared == len(above), name.lower() in ("data.yaml", "dataset.yaml"), usable, is_yaml

    if not lists:
        return Fault(folder or ".", "no data.yaml or classes.txt names the classes of these YOLO labels")
    best = max(map(closeness, lists))
    first, *others = (source for source in lists if closeness(source) == best)
    chosen = lists[first]
    for other in others:
        if isinstance(chosen, YoloSettings) and chosen.names != getattr(lists[other], "names", None):
            return Fault(folder or ".", f"{first} and {other} name different classes. Put the right one in this folder")
    return chosen


def _label_folders(
    listing: Listing, layout: str, form: re.Pattern[str], or_empty: bool = False
) -> Iterator[_LabelFolder]:
    """One good line marks a whole folder, so that a bad file in it is named and not passed over.

    With `or_empty`, so does having no line at all: YOLO gives an image without objects an empty file.
    """

    def lines_of(source: str) -> Lines | Fault:
        try:
            lines = enumerate(map(str.strip, read_text(listing.root / source).split("\n")), 1)
        except FileError as error:
            return error.fault(source)
        return [(number, line) for number, line in lines if line and not line.startswith(("#", *_DOTA_HEADER))]

    stems = {stem_of(posixpath.basename(image)) for image in listing.images}
    folders = defaultdict(list)
    for source in listing.ending(".txt"):
        if stem_of(posixpath.basename(source)[: -len(".txt")]) in stems:
            folders[posixpath.dirname(source)].append(source)
    for name, sources in folders.items():
        sample = list(
            islice((lines for lines in map(lines_of, sources) if lines and isinstance(lines, list)), FILES_SAMPLED)
        )
        if any(form.fullmatch(line) for lines in sample for _, line in lines[:3]) or (or_empty and not sample):
            yield _LabelFolder(name, layout, form, {source: lines_of(source) for source in sources})


def _image_beside(source: str) -> str:
    """The image's likeliest name: these layouts keep labels in a sister folder of the images."""
    name = re.sub(r"(?<![^/])(?:labels|labelTxt[^/]*)(?=/)", "images", source[: -len(".txt")])
    return re.sub(r"ground([ _])truth(?=/)", r"positive\1image\1set", name)


def _around(polygon: list[float]) -> Corners:
    return min(polygon[::2]), min(polygon[1::2]), max(polygon[::2]), max(polygon[1::2])
