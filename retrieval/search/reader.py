"""Answering queries, all from the same commit."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from retrieval.errors import CollectionError, QueryError
from retrieval.filters import Contains
from retrieval.query import Answer, Hit, Query
from retrieval.search.embedding import Embedder, Models
from retrieval.search.engine import Selection
from retrieval.search.notices import WEAK_MATCH, mention_regions, weak_region_match, weak_score
from retrieval.search.paging import page
from retrieval.search.snapshot import Snapshot
from retrieval.search.wording import Wording
from retrieval.store.catalog import Catalog
from retrieval.store.items import read_item
from retrieval.store.selection import confidences, region_counts, regions_of_images
from retrieval.typed_counts import Described


@dataclass(frozen=True)
class Reader:
    """One thread's view of one commit. `Collection.reading` makes it."""

    catalog: Catalog
    snapshot: Snapshot
    models: Models

    def answer(self, queries: Sequence[Query], strict: bool = True) -> list[Answer]:
        read = [self.retargeted(query).with_typed_counts(self.snapshot.classes.of_regions) for query in queries]
        batches = groupby(
            (query for query, _ in read), lambda query: (query.target, query.filter, query.has_vector, query.is_change)
        )
        answers = (answer for _, batch in batches for answer in self._answer_batch(list(batch), strict))
        return [
            replace(answer, counts=typed.counts, notices=typed.notices + answer.notices)
            if typed.counts or typed.notices
            else answer
            for answer, (_, typed) in zip(answers, read, strict=True)
        ]

    def item(self, id: int) -> Hit:
        return read_item(self.catalog, id)

    def retargeted(self, query: Query) -> Query:
        """A label that was taught on regions says by itself which set is meant."""
        of_regions = self.snapshot.classes.taught.get(query.filter.label or "") == "regions"
        if of_regions and query.target == "images" and not query.is_change and query.filter.applies_to("regions"):
            return replace(query, target="regions")
        return query

    def labelled(self, hits: list[Hit], query: Query) -> list[Hit]:
        """If the query names a taught class, each hit gets that label and its probability."""
        if (name := query.filter.label or "") not in self.snapshot.taught:
            return hits
        probabilities = self.snapshot.members(self.catalog, name).probabilities(np.array([hit.id for hit in hits], int))
        return [replace(hit, label=name, probability=p) for hit, p in zip(hits, probabilities.tolist(), strict=True)]

    def select(self, query: Query) -> Selection:
        return self.snapshot.select(self.catalog, query.target, query.filter)

    def embedder(self, target: str, queries: Sequence[Query]) -> Embedder:
        return Embedder(self.models, self.snapshot, self.catalog, target, queries)

    def scores(self, query: Query) -> tuple[np.ndarray, np.ndarray]:
        """The id, ascending, and the score of every item that passes the query's filter."""
        if query.is_change:
            raise QueryError("A change search scores only its hits.", "changed")
        query, _ = self.retargeted(query).with_typed_counts(self.snapshot.classes.of_regions)
        vectors, selection = self.snapshot.sets[query.target], self.select(query)
        ids = vectors.ids(selection)
        if query.has_vector:
            return ids, vectors.scores(self.embedder(query.target, [query]).vector(query), selection)
        if query.described:
            regions = regions_of_images(self.catalog, ids)
            return ids, np.mean([self._best_objects(regions, one) for one in query.described], axis=0)
        if (name := query.filter.label or "") in self.snapshot.taught:
            return ids, self.snapshot.members(self.catalog, name).probabilities(ids)
        if query.target == "regions":
            self.snapshot.model_for("regions")
            return ids, confidences(self.catalog, ids)
        if counted := _counted(selection):
            return ids, region_counts(self.catalog, ids, counted)
        return ids, np.ones(len(ids))

    def heat(self, item: Hit, query: Query) -> np.ndarray:
        """A grid over an item: how well each cell matches the query, by the scene model."""
        if not query.has_vector:
            raise QueryError("Give some text or an id to match.", "q")
        vector = self.embedder("images", [query]).vector(query)
        with self.snapshot.open_image(item) as image:
            return self.models.scenes(self.snapshot).heat(image, item.box, vector)

    def check_health(self) -> None:
        """Raise if a file of this commit is gone, or if a search has found one damaged."""
        for segment in (segment for vectors in self.snapshot.sets.values() for segment in vectors.segments):
            if segment.damage:
                raise CollectionError(str(segment.damage))
        # Segments are mapped already, but a model is read when a query first needs it.
        for model in (self.snapshot.scene_model, self.snapshot.region_model):
            if model and model.file and not model.file.is_file():
                raise CollectionError(f"{model.file} is missing. Run `skyseek index` again to restore it.")

    def _answer_batch(self, queries: list[Query], strict: bool) -> Iterator[Answer]:
        """The queries share a target and a filter."""
        first = queries[0]
        if first.is_change:
            from retrieval.search.changes import ChangeSearch  # It needs scipy, which is slow to import.

            for query in queries:
                answer = ChangeSearch(self, query).answer(strict)
                yield replace(answer, hits=self.labelled(answer.hits, query))
            return
        embedder, selection = self.embedder(first.target, queries), self.select(first)
        faults = [embedder.fault(query) for query in queries]
        if strict and (fault := next(filter(None, faults), None)):
            raise fault
        good = [query for query, fault in zip(queries, faults, strict=True) if not fault]
        if first.has_vector and good:
            vectors = np.stack([embedder.vector(query) for query in good])
            rankings = iter(self.snapshot.sets[first.target].ranked(vectors, selection))
        else:
            rankings = map(self._listing, good)
        for query, fault in zip(queries, faults, strict=True):
            wording = embedder.wording(query)
            if fault:
                yield Answer([], wording.unknown_words, [fault.summary])
            else:
                hits = self.labelled(self._with_counts(page(self.catalog, next(rankings), query), selection), query)
                notices = [*wording.notices, *selection.notices, *self._match_notices(query, wording, hits)]
                yield Answer(hits, wording.unknown_words, notices)

    def _match_notices(self, query: Query, wording: Wording, hits: list[Hit]) -> list[str]:
        if query.target == "captions" or not wording.wanted:
            return []
        # Scores are calibrated for one text, and only the first page has the best of them.
        plain = hits and not (wording.unwanted or query.like or query.unlike or query.image is not None or query.offset)
        if query.target == "regions":
            return weak_region_match(self.models.regions(self.snapshot), hits) if plain else []
        classes = self.snapshot.classes
        notices = mention_regions(wording.wanted.text, [name for name in classes.names if name not in classes.taught])
        if plain and hits[0].score < weak_score(self.models.scenes(self.snapshot), self.snapshot):
            notices.insert(0, WEAK_MATCH)
        return notices

    def _best_objects(self, regions: list[list[int]], described: Described) -> np.ndarray:
        """For each image, the mean score of its best regions for a description, as many as were asked for."""
        ids, scores = self.scores(Query.of(described.text, target="regions", label=described.label))
        known = dict(zip(ids.tolist(), scores.tolist(), strict=True))
        best = (heapq.nlargest(described.number, (known[id] for id in own if id in known)) for own in regions)
        return np.fromiter((sum(own) / described.number for own in best), float)

    def _with_counts(self, hits: list[Hit], selection: Selection) -> list[Hit]:
        if not (counted := _counted(selection)):
            return hits
        counts = region_counts(self.catalog, np.array([hit.id for hit in hits]), counted)
        return [replace(hit, count=int(count)) for hit, count in zip(hits, counts, strict=True)]

    def _listing(self, query: Query) -> Iterator[tuple[int, float]]:
        """Everything that passes the filter, by score and then by id."""

        def ranking() -> tuple[np.ndarray, np.ndarray]:
            ids, scores = self.scores(query)
            order = np.argsort(-scores, kind="stable")
            return ids[order], scores[order]

        ids, scores = self.snapshot.cached(("listing", query.target, query.filter, query.described), ranking)
        return zip(map(int, ids), map(float, scores), strict=True)


def _counted(selection: Selection) -> list[Contains]:
    return [one for one in selection.conditions if isinstance(one, Contains)]
