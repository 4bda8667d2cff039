"""Boxes in JSON, XML and MATLAB files: COCO, Pascal VOC, UA-DETRAC and BIT-Vehicle."""

import io
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from indexer.datasets.boxes.record import Boxes, Corners, class_name, from_size
from indexer.datasets.names import stem_of
from indexer.datasets.text import Fault, FileError, parse_json, read_bytes, read_text
from indexer.datasets.walk import Listing

T = TypeVar("T")
Found = Iterator[Boxes | Fault]

# What indexing into parsed data raises when the data has another shape.
_MALFORMED = (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError)
_HEAD = 4096


def read_coco(listing: Listing) -> Found:
    return _each_file(listing, ".json", "COCO", _coco)


def read_voc(listing: Listing) -> Found:
    return _each_file(listing, ".xml", "Pascal VOC", _voc)


def read_detrac(listing: Listing) -> Found:
    return _each_file(listing, ".xml", "UA-DETRAC", _detrac)


def read_bit_vehicle(listing: Listing) -> Found:
    return _each_file(listing, "vehicleinfo.mat", "BIT-Vehicle", _bit_vehicle)


def looks_like_coco(path: Path) -> bool:
    with suppress(FileError):
        return bool(re.search(rb'"(?:categories|category_id|file_name)"', read_bytes(path, _HEAD)))
    return False


def _coco(path: Path, source: str) -> Found:
    content = read_bytes(path)
    if not all(key in content for key in (b'"images"', b'"annotations"', b'"categories"', b'"bbox"')):
        return
    if not isinstance(data := parse_json(path, read_text(path)), dict):
        raise ValueError("it is not one JSON object")
    names = {str(category["id"]): _category_name(category) for category in data["categories"]}
    # Roboflow lists the parent of its classes as a category too.
    parents = {class_name(str(one.get("supercategory"))) for one in data["categories"] if _has_other_parent(one)}
    declared = tuple(name for name in names.values() if name and name not in parents)
    images: dict[str, Boxes] = {}

    def add_image(image: Any) -> None:
        images[str(image["id"])] = Boxes(_text(image["file_name"]), source, declared=declared)

    def add_box(note: Any) -> None:
        if not isinstance(note["bbox"], list) or len(note["bbox"]) != 4:
            raise ValueError("its bbox is not four numbers")
        for key, known in (("image_id", images), ("category_id", names)):
            if str(note[key]) not in known:
                raise ValueError(f"its {key}, {note[key]!s:.40}, is not in the file")
        crowd = str(note.get("iscrowd")).lower() in ("1", "true")
        images[str(note["image_id"])].add(names[str(note["category_id"])], from_size(*map(float, note["bbox"])), crowd)

    yield from _each_record(source, "image", data["images"], add_image)
    yield from _each_record(source, "annotation", data["annotations"], add_box)
    yield from images.values()


def _category_name(category: Any) -> str:
    name = category.get("name")
    return class_name("" if name is None else str(name)) or f"class {category['id']!s:.20}"


def _has_other_parent(category: Any) -> bool:
    return category.get("supercategory") not in (None, category.get("name"))


def _voc(path: Path, source: str) -> Found:
    def add(element: Element) -> None:
        x0, y0, x1, y1 = _numbers(lambda end: element.findtext(f"bndbox/{end}"), "xmin", "ymin", "xmax", "ymax")
        difficult = element.findtext("difficult", "").strip().lower() in ("1", "true")
        boxes.add(element.findtext("name", "object"), _from_one(x0, y0, x1, y1), difficult)

    if (root := _xml(path, "annotation")) is not None:
        folder, stem = posixpath.split(source[: -len(".xml")])
        # The name inside is often stale, so it only tells apart images of this file's own stem.
        inside = posixpath.basename(root.findtext("filename", "").strip().replace("\\", "/"))
        folder = re.sub(r"(?<![^/])Annotations(?![^/])", "JPEGImages", folder)
        boxes = Boxes(posixpath.join(folder, inside if stem_of(inside) == stem else stem), source)
        yield from _each_record(source, "object", root.iterfind("object"), add)
        yield boxes


def _detrac(path: Path, source: str) -> Found:
    def corners(box: Element | None) -> Corners:
        return from_size(*_numbers(({} if box is None else box.attrib).get, "left", "top", "width", "height"))

    def add(boxes: Boxes, target: Element) -> None:
        about = {name: value for element in target.iterfind("attribute") for name, value in element.items()}
        boxes.add(about["vehicle_type"], corners(target.find("box")))

    if (root := _xml(path, "sequence")) is not None:
        ignored = [corners(box) for box in root.iterfind("ignored_region/box")]
        for frame in root.iterfind("frame"):
            boxes = Boxes(f"{root.attrib['name']}/img{int(frame.attrib['num']):05}.jpg", source)
            for area in ignored:
                boxes.ignore(area)
            where = f"frame {frame.attrib['num']}, target"
            yield from _each_record(source, where, frame.iterfind("*/target"), partial(add, boxes))
            yield boxes


def _bit_vehicle(path: Path, source: str) -> Found:
    from scipy.io import loadmat

    def add(boxes: Boxes, vehicle: Any) -> None:
        boxes.add(_text(vehicle["category"]), _from_one(*_numbers(vehicle.get, "left", "top", "right", "bottom")))

    content = io.BytesIO(read_bytes(path))
    try:
        variables = loadmat(content, simplify_cells=True)
    except Exception as error:  # SciPy has no one error for a damaged file.
        raise ValueError(error) from error
    for image in _listed(variables["VehicleInfo"]):
        boxes = Boxes(_text(image["name"]), source)
        yield from _each_record(source, f"{boxes.image}, vehicle", _listed(image["vehicles"]), partial(add, boxes))
        yield boxes


def _each_file(listing: Listing, ending: str, layout: str, read: Callable[[Path, str], Found]) -> Found:
    for source in listing.ending(ending):
        try:
            yield from list(read(listing.root / source, source))
        except FileError as error:
            yield error.fault(source)
        except _MALFORMED as error:
            yield Fault(source, f"not valid {layout} ({_reason(error)})")


def _each_record(source: str, noun: str, records: Iterable[T], add: Callable[[T], None]) -> Iterator[Fault]:
    for number, record in enumerate(records, 1):
        try:
            add(record)
        except _MALFORMED as error:
            yield Fault(source, _reason(error), f"{noun} {number}")


def _reason(error: Exception) -> str:
    return f"{error} is missing" if isinstance(error, KeyError) else f"{error!s:.200}"


def _xml(path: Path, tag: str) -> Element | None:
    """The file's root, if it has this tag. The parser gets bytes, since XML declares its own encoding."""
    if not re.search(rf"<{tag}[\s>/]".encode(), read_bytes(path, _HEAD).replace(b"\0", b"")):
        return None
    try:
        root = ElementTree.fromstring(read_bytes(path).lstrip())
    except ElementTree.ParseError as error:
        raise FileError(path, f"not valid XML ({error})") from error
    return root if root.tag == tag else None


def _numbers(get: Callable[[str], Any], *names: str) -> list[float]:
    if absent := [name for name in names if get(name) is None]:
        raise KeyError(absent[0])
    return [float(get(name)) for name in names]


def _from_one(x0: float, y0: float, x1: float, y1: float) -> Corners:
    """From pixels that count from 1, with both ends inside the box."""
    return min(x0, x1) - 1, min(y0, y1) - 1, max(x0, x1), max(y0, y1)


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("a name is not text")
    return value


def _listed(structs: Any) -> list[Any]:
    """MATLAB makes no difference between one struct and a list of one."""
    return [structs] if isinstance(structs, dict) else list(structs)
