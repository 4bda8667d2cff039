"""From a ranked stream of ids to a page of hits."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from retrieval.imagery.reader import PixelBox
from retrieval.query import Hit, Query
from retrieval.store.catalog import Catalog
from retrieval.store.items import read_hits

MAX_OVERLAP = 0.2
"""Tiles that share more than this of the smaller one show the same spot."""
MAX_DEPTH = 2**31


def page(catalog: Catalog, ranked: Iterator[tuple[int, float]], query: Query) -> list[Hit]:
    end = min(query.offset + query.k, MAX_DEPTH)
    start = min(query.offset, end)
    if not query.has_vector and not query.distinct and not (query.filter.at_least or query.filter.at_most):
        return read_hits(catalog, islice(ranked, start, end))
    hits = _read_lazily(catalog, (pair for pair in ranked if pair[0] not in query.unlike), end)
    if query.target == "captions":
        hits = _without_repeats(hits, read_hits(catalog, [(id, 0.0) for id in query.unlike]), query.distinct)
    tagged = _spread(hits) if query.target == "images" else ((hit, False) for hit in hits)
    # An approximate search can find a better hit in a deeper tier.
    return [hit for hit, _ in sorted(islice(tagged, start, end), key=lambda one: (one[1], -one[0].score, one[0].id))]


def _read_lazily(catalog: Catalog, ranked: Iterator[tuple[int, float]], chunk: int) -> Iterator[Hit]:
    while scored := list(islice(ranked, chunk)):
        yield from read_hits(catalog, scored)


def _spread(hits: Iterator[Hit]) -> Iterator[tuple[Hit, bool]]:
    """Each hit, and whether it was deferred: a tile that overlaps a better one comes after all that do not."""
    shown: dict[tuple[str | None, int, int], list[PixelBox]] = defaultdict(list)
    deferred = []
    for hit in hits:
        if hit.box:
            x0, y0, x1, y1 = hit.box
            cells = [
                shown[hit.path, x, y] for x in range(x0 >> 10, (x1 >> 10) + 1) for y in range(y0 >> 10, (y1 >> 10) + 1)
            ]
            if any(_overlaps(hit.box, other) for cell in cells for other in cell):
                deferred.append((hit, True))
                continue
            for cell in cells:
                cell.append(hit.box)
        yield hit, False
    yield from deferred


def _overlaps(one: PixelBox, other: PixelBox) -> bool:
    width = min(one[2], other[2]) - max(one[0], other[0])
    height = min(one[3], other[3]) - max(one[1], other[1])
    smaller = min((x1 - x0) * (y1 - y0) for x0, y0, x1, y1 in (one, other))
    return width > 0 and width * height > MAX_OVERLAP * smaller


def _without_repeats(captions: Iterator[Hit], unliked: list[Hit], distinct: bool) -> Iterator[Hit]:
    """Leave out the wording of each unliked caption and, if `distinct`, of each caption already given."""
    excluded = {_wording(hit) for hit in unliked if hit.target == "captions"}
    for hit in captions:
        if (wording := _wording(hit)) not in excluded:
            if distinct:
                excluded.add(wording)
            yield hit


def _wording(hit: Hit) -> str:
    return (hit.caption or "").casefold().rstrip(" .")
