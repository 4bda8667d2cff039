"""An open collection: the Python face of search."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Self

from retrieval.errors import CollectionError
from retrieval.filters import Filter
from retrieval.imagery.reader import PixelBox
from retrieval.location import locate
from retrieval.models.device import choose_device
from retrieval.query import Answer, Query
from retrieval.search.embedding import Models
from retrieval.search.milvus import Milvus
from retrieval.search.reader import Reader
from retrieval.search.snapshot import Snapshot
from retrieval.store.catalog import Catalog
from retrieval.store.health import summary
from retrieval.store.items import Hit
from retrieval.terminal import log


class Collection:
    """Threads may share one. Each call sees the last commit, even one made after opening."""

    def __init__(self, path: Path, device: str, imagery: Path | None, milvus: Milvus | None) -> None:
        self.path, self._device, self._imagery, self._milvus = path, device, imagery, milvus
        self._models = Models(device)
        self._idle: list[Catalog] = []
        self._snapshot: Snapshot | None = None
        self._lock, self._closed = threading.Lock(), False

    @classmethod
    def open(
        cls, path: str | Path, device: str = "auto", folder: str | Path | None = None, milvus: str | None = None
    ) -> Self:
        """`folder` says where the imagery is now, if it has moved; `milvus` is a server that it was published to."""
        if folder and not locate(folder).is_dir():
            raise CollectionError(f"{folder}: no such folder.")
        with closing(Catalog(Path(path))) as catalog, catalog.translate_errors():
            server = Milvus(milvus, catalog.meta("identity")) if milvus else None
        return cls(Path(path).absolute(), choose_device(device), locate(folder).absolute() if folder else None, server)

    def search(
        self,
        text: str | None = None,
        k: int = 10,
        *,
        image: str | Path | bytes | None = None,
        like: int | Sequence[int] = (),
        box: PixelBox | None = None,
        not_texts: str | Sequence[str] = (),
        unlike: int | Sequence[int] = (),
        target: str = "images",
        offset: int = 0,
        distinct: bool = False,
        **filters: Any,
    ) -> list[Hit]:
        """The best `k` hits. `filters` are the fields of `Filter`; unknown words are logged as warnings."""
        liked, unliked = ([ids] if isinstance(ids, int) else ids for ids in (like, unlike))
        nots = [not_texts] if isinstance(not_texts, str) else not_texts
        [answer] = self.answer(
            [Query(text, image, liked, box, nots, unliked, target, k, offset, distinct, Filter(**filters))]
        )
        for warning in answer.warnings:
            log.warning(warning)
        return answer.hits

    def answer(self, queries: Sequence[Query], strict: bool = True) -> list[Answer]:
        """Several queries at once, which is faster than one by one.

        Unless `strict`, a query with no known word gets a notice and no hits, in place of raising.
        """
        with self.reading() as reader:
            return reader.answer(queries, strict)

    def info(self) -> dict[str, Any]:
        with self.reading() as reader:
            return summary(reader.catalog)

    @contextmanager
    def reading(self) -> Iterator[Reader]:
        """Hold the last commit still for as long as the block lasts."""
        if self._closed:
            raise CollectionError(f"{self.path} has been closed.")
        with self._lock:
            catalog = self._idle.pop() if self._idle else Catalog(self.path)
        try:
            with catalog.translate_errors():
                yield Reader(catalog, self._begin(catalog), self._models)
        finally:
            catalog.db.rollback()
            self._idle.append(catalog)

    def _begin(self, catalog: Catalog) -> Snapshot:
        failed = None
        with self._lock:
            while True:
                catalog.db.execute("BEGIN")
                generation = catalog.meta("generation")
                try:
                    if not self._snapshot or self._snapshot.generation != generation:
                        self._snapshot = Snapshot(catalog, self._device, self._snapshot, self._imagery, self._milvus)
                    return self._snapshot
                except CollectionError:
                    # The writer may have just replaced a segment. It is damage only if no newer commit explains it.
                    if generation == failed:
                        raise
                    failed = generation
                    catalog.db.rollback()

    def close(self) -> None:
        self._closed, self._snapshot = True, None
        while self._idle:
            self._idle.pop().close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
