"""Detections objects as COCO, YOLO or Pascal VOC. Each writer gives the files to make, as a name and a text."""

import json
import posixpath
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple
from xml.etree import ElementTree

from retrieval.errors import DatasetError


class Thing(NamedTuple):
    kind: int
    box: list[float]
    score: float


class Labelled(NamedTuple):
    path: str
    width: int
    height: int
    things: list[Thing]


Files = Iterator[tuple[str, str]]


def coco(images: Sequence[Labelled], classes: Sequence[str]) -> Files:
    things = [(number, thing) for number, image in enumerate(images, 1) for thing in image.things]
    annotations = []
    for id, (image_id, (kind, (x0, y0, x1, y1), score)) in enumerate(things, 1):
        box = [round(value, 1) for value in (x0, y0, x1 - x0, y1 - y0)]
        place = {"bbox": box, "area": round(box[2] * box[3], 1), "iscrowd": 0}
        annotations.append({"id": id, "image_id": image_id, "category_id": kind + 1, **place, "score": round(score, 3)})
    document = {
        "info": {"description": "Model-labelled by skyseek."},
        "images": [
            {"id": id, "file_name": path, "width": w, "height": h} for id, (path, w, h, _) in enumerate(images, 1)
        ],
        "categories": [{"id": id, "name": name} for id, name in enumerate(classes, 1)],
        "annotations": annotations,
    }
    yield "annotations.json", json.dumps(document)


def yolo(images: Sequence[Labelled], classes: Sequence[str]) -> Files:
    yield "classes.txt", "".join(f"{name}\n" for name in classes)
    yield "data.yaml", f"nc: {len(classes)}\nnames: {json.dumps(list(classes))}\n"
    for stem, (_, width, height, things) in _by_stem(images):
        rows = []
        for kind, (x0, y0, x1, y1), _ in things:
            shares = (x0 + x1) / 2 / width, (y0 + y1) / 2 / height, (x1 - x0) / width, (y1 - y0) / height
            rows.append(f"{kind} {' '.join(f'{share:.6f}' for share in shares)}\n")
        yield f"labels/{stem}.txt", "".join(rows)


def voc(images: Sequence[Labelled], classes: Sequence[str]) -> Files:
    def node(tag: str, *children: ElementTree.Element, **texts: object) -> ElementTree.Element:
        element = ElementTree.Element(tag)
        for name, text in texts.items():
            ElementTree.SubElement(element, name).text = str(text)
        element.extend(children)
        return element

    for stem, (path, width, height, things) in _by_stem(images):
        objects = [
            node(
                "object",
                node("bndbox", xmin=round(x0) + 1, ymin=round(y0) + 1, xmax=round(x1), ymax=round(y1)),
                name=classes[kind],
                difficult=0,
            )
            for kind, (x0, y0, x1, y1), _ in things
        ]
        root = node("annotation", node("size", width=width, height=height, depth=3), *objects, filename=path)
        ElementTree.indent(root)
        yield f"Annotations/{stem}.xml", ElementTree.tostring(root, "unicode") + "\n"


WRITERS: dict[str, Callable[[Sequence[Labelled], Sequence[str]], Files]] = {"coco": coco, "yolo": yolo, "voc": voc}


def _by_stem(images: Sequence[Labelled]) -> Iterator[tuple[str, Labelled]]:
    stems = [posixpath.splitext(image.path)[0].removeprefix("images/") for image in images]
    if shared := [stem for stem, count in Counter(stems).items() if count > 1]:
        raise DatasetError(f"Several images are named {shared[0]}, and would share one label file. Use --format coco.")
    return zip(stems, images, strict=True)
