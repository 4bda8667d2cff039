"""Answering queries, all from the same commit."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from retrieval.errors import QueryError
from retrieval.filters import count_sql
from retrieval.query import Answer, Query
from retrieval.search.embedding import Embedder, Models
from retrieval.search.engine import Selection
from retrieval.search.paging import page
from retrieval.search.snapshot import Snapshot
from retrieval.store.catalog import Catalog
from retrieval.store.items import Hit


@dataclass(frozen=True)
class Reader:
    catalog: Catalog
    snapshot: Snapshot
    models: Models

    def answer(self, queries: Sequence[Query], strict: bool = True) -> list[Answer]:
        queries = [query.with_counts_read(self.snapshot.classes) for query in queries]
        alike = groupby(queries, lambda query: (query.target, query.filter, query.describes))
        return [answer for _, group in alike for answer in self._answer_alike(list(group), strict)]

    def heat(self, item: Hit, query: Query) -> np.ndarray:
        """A grid over an item: how well each cell matches the query, by the scene model."""
        embedder = self._embedder("images", [query])
        if fault := embedder.fault(query) if query.describes else QueryError("Give some text or an id to match.", "q"):
            raise fault
        vector = embedder.vector(query)
        with self.snapshot.picture_of(item) as picture:
            return self.models.scenes(self.snapshot).heat(picture, item.box, vector)

    def _answer_alike(self, queries: list[Query], strict: bool) -> Iterator[Answer]:
        first = queries[0]
        embedder = self._embedder(first.target, queries)
        allowed, notices = self.snapshot.allowed(self.catalog, first.target, first.filter)
        faults = [embedder.fault(query) for query in queries]
        good = [query for query, fault in zip(queries, faults, strict=True) if not fault]
        if first.describes and good:
            streams = iter(self.snapshot.sets[first.target].ranked(np.stack(list(map(embedder.vector, good))), allowed))
        else:
            streams = (self._by_count(query, allowed) for query in good)
        for query, fault in zip(queries, faults, strict=True):
            if fault and strict:
                raise fault
            unknown = embedder.unknown_words(" ".join([query.text or "", *query.not_texts]))
            if fault:
                yield Answer([], unknown, [fault.summary])
            else:
                yield Answer(page(self.catalog, next(streams), query), unknown, notices)

    def _by_count(self, query: Query, allowed: Selection) -> Iterator[tuple[int, float]]:
        """With nothing to be near to, an image's score is its number of the counted objects."""
        ids = self.snapshot.sets[query.target].ids(allowed)
        labels = list(query.filter.counts())
        total = " + ".join([count_sql()] * len(labels))
        sql = f"SELECT id, 1.0 * ({total}) FROM items WHERE id IN (SELECT value FROM json_each(?)) ORDER BY 2 DESC, 1"
        return iter([(id, count) for id, count in self.catalog.db.execute(sql, (*labels, json.dumps(ids.tolist())))])

    def _embedder(self, target: str, queries: Sequence[Query]) -> Embedder:
        return Embedder(self.models, self.snapshot, self.catalog, target, queries)
