"""An open collection: the Python interface to search."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from retrieval.counting import Count
from retrieval.crops import save_crops
from retrieval.errors import CollectionError, QueryError
from retrieval.files import claim_output
from retrieval.location import locate
from retrieval.models.device import choose_device
from retrieval.query import Answer, Hit, Query
from retrieval.search.counts import Counts, count_items
from retrieval.search.details import Details, Overview, details_of, overview_of, taught_counts
from retrieval.search.embedding import Models
from retrieval.search.milvus import Milvus
from retrieval.search.reader import Reader
from retrieval.search.snapshot import Snapshot
from retrieval.store.catalog import Catalog
from retrieval.store.health import summary
from retrieval.store.judgements import TaughtClasses, read_taught
from retrieval.teaching.lesson import Lesson
from retrieval.teaching.teacher import Progress, TaughtClass, progress, save, taught_classes
from retrieval.terminal import log
from retrieval.vectors import Vectors, export_items, listing, read_vectors


class Collection:
    """Threads may share one. Each call sees the last commit, even one made after opening."""

    def __init__(self, path: Path, device: str, imagery: Path | None, milvus: Milvus | None) -> None:
        self.path, self._device, self._imagery, self._milvus = path, device, imagery, milvus
        self._models = Models(device)
        self._idle: list[Catalog] = []
        self._snapshot: Snapshot | None = None
        self._taught, self._taught_problem = TaughtClasses(), ""
        self._lock, self._closed = threading.Lock(), False

    @classmethod
    def open(
        cls, path: str | Path, device: str = "auto", folder: str | Path | None = None, milvus: str | None = None
    ) -> Self:
        """`folder` says where the imagery is now, if it has moved; `milvus` is a server that it was published to."""
        if folder and not locate(folder).is_dir():
            raise CollectionError(f"{folder}: no such folder.")
        Catalog(Path(path)).close()  # Refuses what is not a collection.
        imagery = locate(folder).absolute() if folder else None
        return cls(Path(path).absolute(), choose_device(device), imagery, Milvus(milvus) if milvus else None)

    def search(self, text: str | None = None, k: int = 10, **options: Any) -> list[Hit]:
        """The best `k` hits. `options` are the fields of `Query` and `Filter`. Unknown words are logged as warnings."""
        [answer] = self.answer([Query.of(text, k=k, **options)])
        if answer.counts:
            log.info("Images with %s.", " and ".join(count.description for count in answer.counts))
        for warning in answer.warnings:
            log.warning(warning)
        return answer.hits

    def answer(self, queries: Sequence[Query], strict: bool = True) -> list[Answer]:
        """Several queries at once, which is faster than one by one.

        Unless `strict`, a query with no known word gets a notice and no hits, in place of raising.
        """
        with self.reading() as reader:
            return reader.answer(queries, strict)

    def count(self, by: str | Sequence[str] = (), **options: Any) -> list[dict[str, Any]]:
        """A row for each label, or each value of `by`, with its `count`. `options` are `target` and the filters."""
        counts = self.tally(Count.of(by=by, **options))
        for notice in counts.notices:
            log.warning(notice)
        return counts.rows

    def tally(self, request: Count, with_geometries: bool = False) -> Counts:
        """The rows of `count` with its notices, and if asked a geometry for each."""
        with self.reading() as reader:
            return count_items(reader, request, with_geometries)

    def teach(self, name: str, text: str | None = None, **options: Any) -> Progress:
        """Start or improve a class, and get the items most worth judging next. `options` are the fields of `Lesson`."""
        lesson = Lesson(name, text, **options)
        with self.reading() as reader:
            notices = save(reader, lesson)
        with self.reading() as reader:
            return progress(reader, lesson, notices)

    def taught(self) -> list[TaughtClass]:
        """Every taught class, by name."""
        with self.reading() as reader:
            return taught_classes(reader)

    def vectors(self, target: str = "images", **filters: Any) -> Vectors:
        """The ids and vectors of all that passes the filters, as arrays."""
        with self.reading() as reader:
            return read_vectors(reader, listing(target, **filters))

    def export(self, output: str | Path, target: str = "images", *, force: bool = False, **filters: Any) -> int:
        """Write all that passes the filters as GeoParquet, and return the number of rows."""
        query, path = listing(target, **filters), Path(output)
        if path.suffix.lower() not in (".parquet", ".geoparquet", ".pq"):
            raise QueryError(f"export writes Parquet, so name the file .parquet, not {path.name!r}.", "output")
        claim_output(path, force)
        with self.reading() as reader:
            return export_items(reader, query, path)

    def crops(self, hits: Sequence[Hit], folder: str | Path, force: bool = False) -> list[Path]:
        """Save each hit's pixels in a folder, as a GeoTIFF if it has a georeference, and return the files."""
        with self.reading() as reader:
            return save_crops(reader, hits, Path(folder), force)

    def details(self, id: int) -> Details:
        """An item with its file's captions and objects."""
        with self.reading() as reader:
            return details_of(reader, id)

    def overview(self) -> Overview:
        """What there is to search and filter by."""
        with self.reading() as reader:
            return overview_of(reader)

    def info(self) -> dict[str, Any]:
        with self.reading() as reader:
            facts = summary(reader.catalog)
            return facts | {"class_counts": facts["class_counts"] | taught_counts(reader)}

    @contextmanager
    def reading(self) -> Iterator[Reader]:
        """A reader that sees the last commit, and no later one, for as long as the block lasts."""
        if self._closed:
            raise CollectionError(f"{self.path} has been closed.")
        catalog = self._connect()
        try:
            with catalog.translate_errors():
                yield Reader(catalog, self._begin(catalog), self._models)
            catalog.check_unchanged()
        finally:
            catalog.end()
            self._idle.append(catalog)

    def _connect(self) -> Catalog:
        with self._lock:
            while self._idle:
                if (catalog := self._idle.pop()).is_current():
                    return catalog
                catalog.close()
            return Catalog(self.path)

    def _begin(self, catalog: Catalog) -> Snapshot:
        failed = None
        with self._lock:
            while True:
                catalog.begin()
                generation = catalog.meta("generation")
                try:
                    if not self._snapshot or self._snapshot.commit != generation:
                        self._snapshot = Snapshot(catalog, self._device, self._snapshot, self._imagery, self._milvus)
                    self._snapshot = self._snapshot.with_taught(self._read_taught())
                    return self._snapshot
                except CollectionError:
                    # The writer may have just replaced a segment. It is damage only if no newer commit explains it.
                    if generation == failed:
                        raise
                    failed = generation
                    catalog.end()

    def _read_taught(self) -> TaughtClasses:
        """Damage to the taught classes does not stop other searches."""
        try:
            self._taught = read_taught(self.path, self._taught)
        except CollectionError as error:
            if str(error) != self._taught_problem:
                log.warning(str(error))
            self._taught, self._taught_problem = TaughtClasses(), str(error)
        return self._taught

    def close(self) -> None:
        self._closed, self._snapshot = True, None
        while self._idle:
            self._idle.pop().close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
