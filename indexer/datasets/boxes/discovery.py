"""Finding a folder's object boxes, and tying them to its images."""

import posixpath
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from indexer.datasets.boxes.lines import read_dota, read_vhr10, read_yolo
from indexer.datasets.boxes.record import Boxes
from indexer.datasets.boxes.structured import read_bit_vehicle, read_coco, read_detrac, read_voc
from indexer.datasets.names import ImageFinder
from indexer.datasets.split_lists import listed_name, split_lists
from indexer.datasets.text import split_in
from indexer.datasets.walk import Listing
from retrieval.errors import DatasetError
from retrieval.terminal import counted, log

READERS: dict[str, Callable[[Listing], Iterator[Boxes]]] = {
    "COCO": read_coco,
    "Pascal VOC": read_voc,
    "UA-DETRAC": read_detrac,
    "BIT-Vehicle": read_bit_vehicle,
    "NWPU VHR-10": read_vhr10,
    "DOTA": read_dota,
    "YOLO": read_yolo,
}


@dataclass(frozen=True)
class BoxSet:
    layout: str
    images: dict[str, Boxes]
    missing: list[Boxes]

    @property
    def classes(self) -> list[str]:
        return sorted({label for boxes in self.images.values() for label in boxes.labels})


def find_boxes(listing: Listing) -> BoxSet:
    """The boxes of the first layout that the folder has. Images without annotations are not in the set."""
    for layout, read in READERS.items():
        if annotated := list(read(listing)):
            return _attach(layout, annotated, listing)
    raise DatasetError(f"{listing.root} has no object boxes in a known layout ({', '.join(READERS)}).")


def _attach(layout: str, annotated: list[Boxes], listing: Listing) -> BoxSet:
    finder, listed = ImageFinder(listing.images), split_lists(listing)
    images: dict[str, Boxes] = {}
    closeness: dict[str, tuple[int, ...]] = {}
    missing = []
    for boxes in annotated:
        boxes.split = split_in(boxes.source) or listed.get(listed_name(boxes.image))
        match = finder.find(boxes.image, posixpath.dirname(boxes.source), boxes.split)
        if not match or match.closeness <= closeness.get(match.path, ()):
            missing.append(boxes)
            continue
        missing += [images[match.path]] if match.path in images else []
        boxes.split = boxes.split or split_in(posixpath.dirname(match.path))
        images[match.path], closeness[match.path] = boxes, match.closeness
    log.info("Boxes: %s, for %s.", layout, counted(len(images), "image"))
    if missing:
        log.warning("Found no image for %s, such as %s.", counted(len(missing), "annotated name"), missing[0].image)
    return BoxSet(layout, dict(sorted(images.items())), missing)
