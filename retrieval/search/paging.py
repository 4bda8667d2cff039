"""From a ranked stream of ids to a page of hits."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from retrieval.imagery.reader import PixelBox
from retrieval.query import Query
from retrieval.store.catalog import Catalog
from retrieval.store.items import Hit, read_hits

CROWDING = 0.2
"""Tiles that share more than this of the smaller one show the same spot."""
MOST = 2**31


def page(catalog: Catalog, ranked: Iterator[tuple[int, float]], query: Query) -> list[Hit]:
    end = min(query.offset + query.k, MOST)
    hits = _read_lazily(catalog, (pair for pair in ranked if pair[0] not in query.unlike), end)
    held: dict[int, Hit] = {}
    if query.target == "images":
        hits = _spread(hits, held)
    elif query.target == "captions" and query.distinct:
        hits = _distinct(hits)
    return sorted(islice(hits, min(query.offset, end), end), key=lambda hit: (hit.id in held, -hit.score, hit.id))


def _read_lazily(catalog: Catalog, ranked: Iterator[tuple[int, float]], chunk: int) -> Iterator[Hit]:
    while scored := list(islice(ranked, chunk)):
        yield from read_hits(catalog, scored)


def _spread(hits: Iterator[Hit], held: dict[int, Hit]) -> Iterator[Hit]:
    """Hold back each tile that overlaps a better one, until nothing else is left."""
    shown: dict[tuple[str | None, int, int], list[PixelBox]] = defaultdict(list)
    for hit in hits:
        if hit.box:
            x0, y0, x1, y1 = hit.box
            cells = [
                shown[hit.path, x, y] for x in range(x0 >> 10, (x1 >> 10) + 1) for y in range(y0 >> 10, (y1 >> 10) + 1)
            ]
            if any(_crowds(hit.box, other) for cell in cells for other in cell):
                held[hit.id] = hit
                continue
            for cell in cells:
                cell.append(hit.box)
        yield hit
    yield from held.values()


def _crowds(one: PixelBox, other: PixelBox) -> bool:
    width = min(one[2], other[2]) - max(one[0], other[0])
    height = min(one[3], other[3]) - max(one[1], other[1])
    smaller = min((x1 - x0) * (y1 - y0) for x0, y0, x1, y1 in (one, other))
    return width > 0 and width * height > CROWDING * smaller


def _distinct(hits: Iterator[Hit]) -> Iterator[Hit]:
    seen = set()
    for hit in hits:
        if (wording := (hit.caption or "").casefold().rstrip(" .")) not in seen:
            seen.add(wording)
            yield hit
