"""The one place that decides which split an image is in.

Three kinds of evidence count, in this order:

1. A `split` field in the image's own record.
2. A file that names the image and is named for a split: `test.txt`, `captions_val2017.json`.
3. A folder above the image: `test/`, `VisDrone2019-DET-val/`, or one that `data.yaml` gives to a split.

Where evidence of one kind disagrees, test wins over val and val over train, so that held-out images stay held out.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from indexer.datasets import yolo_settings
from indexer.datasets.names import ImageFinder, stem_of
from indexer.datasets.text import Fault, FileError, read_text
from indexer.datasets.walk import Listing
from retrieval.splits import SPLIT_WORDS

_HELD_OUT = {None: 0, "train": 1, "val": 2, "test": 3}
PLAIN_WORDS = frozenset(
    {"data", "dataset", "set", "split", "list", "files", "part", "v", "challenge"}
    | {"image", "images", "img", "imgs", "jpegimages", "frames", "videos"}
    | {"label", "labels", "annotation", "annotations", "xml", "gt"}
)
"""Words that say nothing of what a folder shows. `train_images` is a split, and `train_station` is not."""


def most_held_out(splits: Iterable[str | None]) -> str | None:
    return max(splits, key=_HELD_OUT.__getitem__, default=None)


def split_in(name: str) -> str | None:
    """The split that any word of a file's name gives, as in `captions_val2017.json`."""
    words = _words(name)
    named = {SPLIT_WORDS[word] for word in words if word in SPLIT_WORDS and (word != "dev" or "test" not in words)}
    if named == {"train", "val"}:
        return "train"
    return named.pop() if len(named) == 1 else None


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _telling_words(name: str) -> list[str]:
    return [word for word in _words(name) if word not in PLAIN_WORDS]


def _ends_in_split(name: str) -> bool:
    return bool(split_in(name)) and _telling_words(name)[-1] in SPLIT_WORDS


class SplitFolders:
    """Which of a dataset's folders stand for a split."""

    def __init__(self, listing: Listing) -> None:
        self._holding_images = {posixpath.dirname(path) for path in listing.images}
        self._children: dict[str, set[str]] = defaultdict(set)
        for folder in self._holding_images:
            for above in _lineage(folder):
                self._children[posixpath.dirname(above)].add(posixpath.basename(above))
        self._deciding: dict[str, str] = {}
        self._holds_splits: dict[str, bool] = {}

    def __contains__(self, folder: str) -> bool:
        """Whether images lie in or under it."""
        return folder in self._holding_images or folder in self._children

    def split_of(self, path: str) -> str | None:
        """The split that the folders above a file give."""
        return split_in(posixpath.basename(self.deciding(posixpath.dirname(path))))

    def split_of_annotations(self, source: str) -> str | None:
        """For a file that annotates many images, whose own name may give a split."""
        own = split_in(posixpath.basename(source))
        return own or (None if posixpath.isabs(source) else self.split_of(source))

    def deciding(self, folder: str) -> str:
        """The folder, at or above this one, that gives its split. Empty if none does."""

        def weight(above: str) -> tuple[bool, int]:
            name = posixpath.basename(above)
            return all(word in SPLIT_WORDS for word in _telling_words(name)), _HELD_OUT[split_in(name)]

        if folder not in self._deciding:
            self._deciding[folder] = max(filter(self._is_split, _lineage(folder)), key=weight, default="")
        return self._deciding[folder]

    def _is_split(self, folder: str) -> bool:
        parent, name = posixpath.split(folder)
        if not split_in(name):
            return False
        others = self._children.get(parent, set()) - {name}
        if name.lower() == "train" and len(others) > 1 and not any(map(split_in, others)):
            # Among `bus`, `car` and `train`, it is a vehicle.
            return not all(posixpath.join(parent, one) in self._holding_images for one in (name, *others))
        if parent not in self._holds_splits:
            named = [split_in(sibling) for sibling in self._children.get(parent, ())]
            self._holds_splits[parent] = len(set(named) - {None}) > 1 and 2 * named.count(None) < len(named)
        # `train_day` is a split beside `test_night`.
        return _ends_in_split(name) or self._holds_splits[parent]


def _lineage(folder: str) -> list[str]:
    """`a` and `a/b`, for `a/b`."""
    parts = folder.split("/") if folder else []
    return ["/".join(parts[:depth]) for depth in range(1, len(parts) + 1)]


class Splits:
    """`stated` holds the records' own split fields, and `annotated` each image with an annotation file's split."""

    def __init__(
        self,
        listing: Listing,
        folders: SplitFolders,
        stated: Mapping[str, str],
        annotated: Iterable[tuple[str, str | None]],
    ) -> None:
        self._listing, self._folders, self._stated = listing, folders, stated
        self.faults: list[Fault] = []
        self._lists = self._named_lists()
        self._given: dict[str, str] = {}
        for split, target in self._yaml_targets():
            known = self._given if target in folders else self._lists
            known[target] = most_held_out([known.get(target), split]) or split
        self._named: dict[str, str | None] = {}
        for path, named in (*annotated, *self._listed()):
            self._named[path] = most_held_out([self._named.get(path), named])

    def of(self, path: str) -> str | None:
        return self._stated.get(path) or self._named.get(path) or self._by_folder(path)

    def _by_folder(self, path: str) -> str | None:
        split = self._folders.split_of(path)
        return most_held_out([split, *map(self._given.get, _lineage(path))]) if self._given else split

    def _listed(self) -> Iterator[tuple[str, str]]:
        finder = ImageFinder(self._listing.images, self._by_folder)
        for source, split in self._lists.items():
            for name in self._names_in(source):
                for match in finder.find_all(name, posixpath.dirname(source), split):
                    # A bare `1` in train.txt does not mean test/1.jpg.
                    if match.exact or most_held_out([split, self._by_folder(match.path)]) == split:
                        yield match.path, split

    def _names_in(self, source: str) -> set[str]:
        try:
            lines = read_text(self._listing.root / source).split("\n")
        except FileError as error:
            if posixpath.basename(source).lower().removesuffix(".txt") in SPLIT_WORDS:
                raise  # Without the list, its images would be trained on.
            self.faults.append(error.fault(source))
            return set()
        # Classification lists put a class number after each name.
        return {name for line in lines for name in (line.strip(), re.sub(r"\s-?\d+$", "", line.strip())) if name}

    def _named_lists(self) -> dict[str, str]:
        lists = {}
        for source in self._listing.ending(".txt"):
            name = posixpath.basename(source)[: -len(".txt")]
            if (split := split_in(name)) and _ends_in_split(name) and name not in self._image_stems:
                lists[source] = split
        # VOC's lists for other tasks, and for each class, overlap its main ones.
        main = {source: split for source, split in lists.items() if re.search(r"ImageSets/Main/[a-z]+\.txt$", source)}
        return main | {source: split for source, split in lists.items() if not (main and "ImageSets/" in source)}

    @cached_property
    def _image_stems(self) -> set[str]:
        return {stem_of(posixpath.basename(path)) for path in self._listing.images}

    def _yaml_targets(self) -> Iterator[tuple[str, str]]:
        """Each split with a folder or list that a `data.yaml` gives it."""
        for source in self._listing.ending(*yolo_settings.SUFFIXES):
            try:
                settings = yolo_settings.read_settings(self._listing.root / source)
            except FileError as error:
                self.faults.append(error.fault(source))
                continue
            taken = set()  # A dataset without a val split gives its train folder twice.
            for split, targets in settings.splits.items():
                for target in dict.fromkeys(targets):
                    found = self._locate(posixpath.dirname(source), settings.base, target)
                    if found and found not in taken:
                        taken.add(found)
                        yield SPLIT_WORDS[split], found

    def _locate(self, beside: str, base: str, target: str) -> str | None:
        """These paths are often those of another computer, so leading folders are dropped until one fits."""
        parts = posixpath.normpath(posixpath.join(base, target).replace("\\", "/")).split("/")[-32:]
        split = split_in(target)
        for start in range(len(parts)):
            rest = "/".join(parts[start:])
            if split and not split_in(rest):  # What is left of `valid/images` must not be just `images`.
                break
            for path in (posixpath.normpath(posixpath.join(beside, rest)), rest):
                if path and (path in self._folders or path in self._text_files):
                    return path
        return None

    @cached_property
    def _text_files(self) -> set[str]:
        return set(self._listing.ending(".txt"))
