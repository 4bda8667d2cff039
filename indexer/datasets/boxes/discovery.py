"""Finding a folder's object boxes, and tying them to its images."""

import posixpath
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from indexer.datasets.boxes.lines import read_dota, read_vhr10, read_yolo
from indexer.datasets.boxes.record import Boxes
from indexer.datasets.boxes.structured import read_bit_vehicle, read_coco, read_detrac, read_voc
from indexer.datasets.names import ImageFinder
from indexer.datasets.splits import SplitFolders, most_held_out
from indexer.datasets.text import Fault, refuse_many, report_faults
from indexer.datasets.walk import Listing
from retrieval.errors import DatasetError
from retrieval.imagery.formats import is_video
from retrieval.terminal import counted, log

# In order of trust: an image that is annotated in two layouts gets the boxes of the first.
READERS: dict[str, Callable[[Listing], Iterator[Boxes | Fault]]] = {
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
    layouts: list[str]
    images: dict[str, Boxes]
    """Images without an annotation are not among them."""
    missing: list[Boxes]
    """Annotations whose image cannot be found."""
    faults: list[Fault]

    @property
    def layout(self) -> str:
        return self.layouts[0]

    @property
    def classes(self) -> list[str]:
        """The classes that have at least one box."""
        return sorted({label for boxes in self.images.values() for label in boxes.labels})

    @property
    def declared(self) -> list[str]:
        """Those, and any others that a class list has. An image without a box of one is known not to show it."""
        lists = {boxes.declared for boxes in self.images.values()}
        ignored = {label for boxes in self.images.values() for label in boxes.ignored_labels if label}
        return sorted(ignored.union(self.classes, *lists))

    def report(self) -> None:
        log.info("Boxes: %s, for %s.", " and ".join(self.layouts), counted(len(self.images), "image"))
        report_faults(self.faults)
        if self.missing:
            count = counted(len(self.missing), "annotated name")
            log.warning("Found no image, or several, for %s, such as %s.", count, self.missing[0].image)


def read_boxes(listing: Listing, folders: SplitFolders) -> BoxSet:
    """Each `Boxes` has the split that its annotation file is named for. `Dataset.boxes` gives the image's own."""
    paths = {path for path in listing.images if not is_video(path)}
    finder = ImageFinder(paths, folders.split_of)
    images: dict[str, Boxes] = {}
    sets = []
    for layout, read in READERS.items():
        if not images or len(images) < len(paths):
            sets.append(_attach(layout, list(read(listing)), finder, folders, images))
            images |= sets[-1].images
    used = [found for found in sets if found.images] or [found for found in sets if found.missing][:1]
    # A layout that adds no image is a second copy of the labels, or not labels at all, so its faults stop nothing.
    for found in used or sets:
        refuse_many(found.faults, sum(len(boxes.corners) + len(boxes.ignored) for boxes in found.images.values()))
    if not used:
        raise DatasetError(f"{listing.root} has no object boxes in a known layout ({', '.join(READERS)}).")
    missing, faults = [one for found in used for one in found.missing], [one for found in sets for one in found.faults]
    return BoxSet([found.layout for found in used], dict(sorted(images.items())), missing, faults)


def _attach(
    layout: str, read: list[Boxes | Fault], finder: ImageFinder, folders: SplitFolders, taken: dict[str, Boxes]
) -> BoxSet:
    images: dict[str, Boxes] = {}
    closeness: dict[str, tuple[int, ...]] = {}
    missing, rivals = [], dict[str, Fault]()
    for boxes in (boxes for boxes in read if isinstance(boxes, Boxes)):
        # A file for one image is named after that image, and not after a split.
        of_many = boxes.source.lower().endswith((".json", ".mat"))
        boxes.split = (folders.split_of_annotations if of_many else folders.split_of)(boxes.source)
        match = finder.find(boxes.image, posixpath.dirname(boxes.source), boxes.split)
        first = images.get(match.path) if match else None
        same = first and first.source != boxes.source and (first.labels, first.corners) == (boxes.labels, boxes.corners)
        if match and first and (same or match.closeness == closeness[match.path]):
            # `all.json` beside `train.json` and `test.json`: the first gives the boxes, and the others the split.
            first.split = most_held_out([first.split, boxes.split])
            if not same:
                rivals.setdefault(boxes.source, Fault(boxes.source, f"{first.source} has other boxes for {match.path}"))
        elif not match or match.closeness < closeness.get(match.path, ()):
            missing.append(boxes)
        elif match.path not in taken:
            missing += [first] if first else []
            images[match.path], closeness[match.path] = boxes, match.closeness
    return BoxSet([layout], images, missing, [*(fault for fault in read if isinstance(fault, Fault)), *rivals.values()])
