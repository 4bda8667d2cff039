"""Boxes in JSON, XML and MATLAB files: COCO, Pascal VOC, UA-DETRAC and BIT-Vehicle."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

from indexer.datasets.boxes.record import Boxes, from_size
from indexer.datasets.text import parse_json, read_text
from indexer.datasets.walk import Listing
from retrieval.errors import DatasetError


def read_coco(listing: Listing) -> Iterator[Boxes]:
    for source in listing.ending(".json"):
        path = listing.root / source
        text = read_text(path)
        if not all(f'"{key}"' in text for key in ("images", "annotations", "categories", "bbox")):
            continue
        with _blaming(path, "COCO"):
            data = parse_json(path, text)
            names = {category["id"]: category["name"] for category in data["categories"]}
            images = {image["id"]: Boxes(image["file_name"], source) for image in data["images"]}
            for note in data["annotations"]:
                corners = from_size(*map(float, note["bbox"]))
                images[note["image_id"]].add(names[note["category_id"]], corners, bool(note.get("iscrowd")))
        yield from images.values()


def read_voc(listing: Listing) -> Iterator[Boxes]:
    for source, root in _xml_files(listing, "annotation"):
        # The name inside is often stale, so the file's own stem is the image's.
        boxes = Boxes(source[: -len(".xml")], source)
        with _blaming(listing.root / source, "Pascal VOC"):
            for thing in root.iterfind("object"):
                x0, y0, x1, y1 = (
                    float(thing.findtext(f"bndbox/{end}", "")) for end in ("xmin", "ymin", "xmax", "ymax")
                )
                difficult = thing.findtext("difficult", "").strip() == "1"
                boxes.add(thing.findtext("name", "object"), (x0 - 1, y0 - 1, x1, y1), difficult)
        yield boxes


def read_detrac(listing: Listing) -> Iterator[Boxes]:
    def corners(box: ElementTree.Element) -> tuple[float, float, float, float]:
        return from_size(*(float(box.attrib[side]) for side in ("left", "top", "width", "height")))

    for source, root in _xml_files(listing, "sequence"):
        with _blaming(listing.root / source, "UA-DETRAC"):
            ignored = [corners(box) for box in root.iterfind("ignored_region/box")]
            for frame in root.iterfind("frame"):
                boxes = Boxes(f"{root.attrib['name']}/img{int(frame.attrib['num']):05}.jpg", source, ignored=ignored)
                for box, about in zip(
                    frame.iterfind("*/target/box"), frame.iterfind("*/target/attribute"), strict=True
                ):
                    boxes.add(about.attrib["vehicle_type"], corners(box))
                yield boxes


def read_bit_vehicle(listing: Listing) -> Iterator[Boxes]:
    for source in listing.ending("vehicleinfo.mat"):
        from scipy.io.matlab import MatReadError, loadmat

        with _blaming(listing.root / source, "BIT-Vehicle", MatReadError, OSError):
            for image in _listed(
                loadmat(io.BytesIO((listing.root / source).read_bytes()), simplify_cells=True)["VehicleInfo"]
            ):
                boxes = Boxes(image["name"], source)
                for vehicle in _listed(image["vehicles"]):
                    x0, y0, x1, y1 = (float(vehicle[side]) for side in ("left", "top", "right", "bottom"))
                    boxes.add(vehicle["category"], (x0 - 1, y0 - 1, x1, y1))
                yield boxes


def _listed(structs: dict | list[dict]) -> list[dict]:  # type: ignore[type-arg]
    """MATLAB makes no difference between one struct and a list of one."""
    return [structs] if isinstance(structs, dict) else structs


def _xml_files(listing: Listing, tag: str) -> Iterator[tuple[str, ElementTree.Element]]:
    for source in listing.ending(".xml"):
        path = listing.root / source
        with path.open("rb") as file:
            if f"<{tag}".encode() not in file.read(1024):
                continue
        with _blaming(path, "XML", ElementTree.ParseError):
            root = ElementTree.fromstring(read_text(path).lstrip())
        if root.tag == tag:
            yield source, root


@contextmanager
def _blaming(path: Path, layout: str, *also: type[Exception]) -> Iterator[None]:
    faults: tuple[type[Exception], ...] = (TypeError, ValueError, *also)
    try:
        yield
    except KeyError as error:
        raise DatasetError(f"{path} is not valid {layout}: {error} is missing.") from error
    except faults as error:
        raise DatasetError(f"{path} is not valid {layout}: {error}.") from error
