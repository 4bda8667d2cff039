"""Labels as COCO, YOLO or Pascal VOC, in the folder layouts that Ultralytics and CVAT expect.

A format is a function that yields the name and text of each file, and a row of `FORMATS`.
"""

import hashlib
import json
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from xml.etree import ElementTree

import yaml

from retrieval.errors import DatasetError

VAL_SHARE = 0.1
NO_SPLIT = "default"
"""CVAT's name for the images that are in no split."""


class LabelledObject(NamedTuple):
    class_index: int
    box: list[float]
    """Left, top, right and bottom, in pixels."""
    score: float


@dataclass(frozen=True)
class LabelledImage:
    path: str
    """The file that it comes from, relative to the folder that was annotated."""
    file: str
    """The image as the labels name it, relative to the output folder."""
    width: int
    height: int
    objects: list[LabelledObject]
    split: str | None = None
    time: float | None = None
    """For a video's frame, its time in seconds."""


Images = Sequence[LabelledImage]
Files = Iterator[tuple[str, str]]


def coco(images: Images, classes: Sequence[str]) -> Files:
    yield "annotations.json", coco_text(images, classes)
    # CVAT wants a file for each split, with names relative to images/.
    for split, members in _by_split(images).items():
        yield f"annotations/instances_{split}.json", coco_text(members, classes, "images/")


def coco_text(images: Images, classes: Sequence[str], image_folder: str = "") -> str:
    entries: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for image_id, image in enumerate(images, 1):
        name, time = image.file.removeprefix(image_folder), {} if image.time is None else {"time": image.time}
        size = {"width": image.width, "height": image.height}
        entries.append({"id": image_id, "file_name": name, **size, "source": image.path, **time})
        for index, (x0, y0, x1, y1), score in image.objects:
            box = [round(value, 1) for value in (x0, y0, x1 - x0, y1 - y0)]
            ids = {"id": len(annotations) + 1, "image_id": image_id, "category_id": index + 1}
            shape = {"bbox": box, "area": round(box[2] * box[3], 1), "segmentation": [], "iscrowd": 0}
            annotations.append({**ids, **shape, "score": round(score, 3)})
    categories = [{"id": id, "name": name} for id, name in enumerate(classes, 1)]
    about = {"info": {"description": "Model-labelled by skyseek."}, "licenses": []}
    return json.dumps({**about, "images": entries, "categories": categories, "annotations": annotations})


def yolo(images: Images, classes: Sequence[str]) -> Files:
    # Ultralytics looks for labels in the last `images` folder's sister, or else beside the image.
    names = [re.sub(r"^(.*/)?images/", r"\1labels/", posixpath.splitext(image.file)[0]) for image in images]
    for name, image in zip(_distinct(names), images, strict=True):
        rows = []
        for index, (x0, y0, x1, y1), _ in image.objects:
            width, height = image.width, image.height
            fractions = (x0 + x1) / 2 / width, (y0 + y1) / 2 / height, (x1 - x0) / width, (y1 - y0) / height
            rows.append(f"{index} {' '.join(f'{fraction:.6f}' for fraction in fractions)}")
        yield f"{name}.txt", _lines(rows)
    splits = _with_val(images)
    for split, members in splits.items():
        yield f"{split}.txt", _lines([f"./{image.file}" for image in members])
    lists = {split: f"{split}.txt" for split in splits}
    settings = {"train": None, "val": lists.get("train") or lists.get("test"), **lists}
    yield "data.yaml", yaml.safe_dump({**settings, "nc": len(classes), "names": list(classes)}, sort_keys=False)
    yield "classes.txt", _lines(classes)


def voc(images: Images, classes: Sequence[str]) -> Files:
    def node(tag: str, *children: ElementTree.Element, **texts: object) -> ElementTree.Element:
        element = ElementTree.Element(tag)
        for name, text in texts.items():
            ElementTree.SubElement(element, name).text = str(text)
        element.extend(children)
        return element

    names = {image.file: re.sub(r"^(?:JPEGImages|images)/", "", image.file) for image in images}
    stems = dict(zip(names, _distinct([posixpath.splitext(name)[0] for name in names.values()]), strict=True))
    for image in images:
        root = node("annotation", folder="JPEGImages", filename=names[image.file], segmented=0)
        root.append(node("size", width=image.width, height=image.height, depth=3))
        for index, box, _ in image.objects:
            x0, y0, x1, y1 = map(round, box)
            at_edge = x0 <= 0 or y0 <= 0 or x1 >= image.width or y1 >= image.height
            corners = node("bndbox", xmin=x0 + 1, ymin=y0 + 1, xmax=x1, ymax=y1)
            root.append(
                node("object", corners, name=classes[index], pose="Unspecified", truncated=int(at_edge), difficult=0)
            )
        ElementTree.indent(root)
        yield f"Annotations/{stems[image.file]}.xml", ElementTree.tostring(root, "unicode") + "\n"
    for split, members in _by_split(images).items():
        yield f"ImageSets/Main/{split}.txt", _lines([stems[image.file] for image in members])
    yield "labelmap.txt", _lines([f"{name.replace(':', ' ')}:::" for name in ("background", *classes)])


class Format(NamedTuple):
    write: Callable[[Images, Sequence[str]], Files]
    image_folder: str
    """Where images go. `{split}` is the image's split, or nothing."""


FORMATS = {"coco": Format(coco, "images"), "yolo": Format(yolo, "images/{split}"), "voc": Format(voc, "JPEGImages")}


def _by_split(images: Images) -> dict[str, list[LabelledImage]]:
    splits = defaultdict(list)
    for image in images:
        splits[image.split or NO_SPLIT].append(image)
    return splits


def _with_val(images: Images) -> dict[str, list[LabelledImage]]:
    """Ultralytics needs a val split, so where there is none a tenth of the rest becomes one.

    Neighbouring frames are nearly the same, so a video goes to one side whole, unless it is the only file.
    """
    splits = _by_split(images)
    train = splits.pop("train", []) + splits.pop(NO_SPLIT, [])
    if "val" not in splits and len(train) > 1:
        sources = sorted({image.path for image in train}, key=lambda path: hashlib.sha256(path.encode()).digest())
        held = set(sources[: max(1, round(VAL_SHARE * len(sources)))])
        last = train[-max(1, round(VAL_SHARE * len(train))) :]
        splits["val"] = [image for image in train if image.path in held] if sources[1:] else last
        taken = {image.file for image in splits["val"]}
        train = [image for image in train if image.file not in taken]
    return {"train": train, **splits} if train else splits


def _distinct(stems: list[str]) -> list[str]:
    if shared := [stem for stem, count in Counter(stems).items() if count > 1]:
        raise DatasetError(
            f"Several images are named {posixpath.basename(shared[0])}, and would share one label file. "
            "Write to another folder, or use --format coco."
        )
    return stems


def _lines(rows: Sequence[str]) -> str:
    return "".join(f"{row}\n" for row in rows)
