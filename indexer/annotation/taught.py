"""Labelling with the classes that were taught in a collection, beside the region model's own."""

from collections import defaultdict
from functools import cached_property
from pathlib import Path

import numpy as np

from indexer.annotation.formats import LabelledObject
from indexer.datasets.boxes.record import class_name
from retrieval import Collection, Query
from retrieval.errors import DatasetError
from retrieval.imagery.reader import ImageReader
from retrieval.models.registry import ModelSource
from retrieval.query import Hit
from retrieval.store.judgements import StoredClass
from retrieval.teaching.members import probabilities_of


class Taught:
    """A class of regions applies to the objects of any imagery. A class of images has only its indexed members."""

    def __init__(self, collection: str | Path) -> None:
        self._path = collection
        with Collection.open(collection, "cpu") as opened, opened.reading() as reader:
            self.classes: dict[str, StoredClass] = {
                class_name(name): one for name, one in reader.snapshot.taught.items()
            }
            self.region_model: ModelSource | None = reader.snapshot.region_model
        if not self.classes:
            raise DatasetError(f"{collection} has no taught class. Teach one with `skyseek teach`.")

    def of(self, target: str) -> list[str]:
        return [name for name, taught in self.classes.items() if taught.target == target]

    def probabilities(self, name: str, vectors: np.ndarray) -> np.ndarray:
        """That each of these objects belongs to a class of regions."""
        return probabilities_of(self.classes[name], vectors)

    def tiles(
        self, classes: list[tuple[str, int]], path: Path, time: float | None, image: ImageReader
    ) -> list[LabelledObject]:
        """The members in one file or frame of these classes of images, which come with their indices."""
        return [
            LabelledObject(index, list(hit.box or image.box), hit.score)
            for name, index in classes
            for hit in self._members.get((name, path.resolve(), time), [])
        ]

    def require_indexed(self, root: Path) -> None:
        with Collection.open(self._path, "cpu") as opened:
            indexed, given = Path(opened.info()["folder"]).resolve(), root.resolve()
        if not (given.is_relative_to(indexed) or indexed.is_relative_to(given)):
            raise DatasetError(
                f"A class of images has members only in {indexed}, which {self._path} indexes. "
                f"Index {root} too, and carry the class over with `skyseek teach --from`."
            )

    @cached_property
    def _members(self) -> dict[tuple[str, Path, float | None], list[Hit]]:
        members = defaultdict(list)
        with Collection.open(self._path, "cpu") as opened, opened.reading() as reader:
            for name in self.of("images"):
                [answer] = reader.answer([Query.of(label=self.classes[name].name, k=2**31)])
                for hit in answer.hits:
                    members[name, reader.snapshot.path_of(str(hit.path)).resolve(), hit.time].append(hit)
        return members
