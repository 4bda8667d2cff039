"""Change search: ranking the ground that was seen on two dates by how much, or how, it changed.

The stored vectors screen every pair of tiles. The best are then read from their files, compared pixel by pixel on one
grid, and scored by the scene model.
"""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from retrieval.errors import ImageError, QueryError
from retrieval.filters import Compare, Filter
from retrieval.imagery.reader import PixelBox
from retrieval.query import Answer, Hit, Query
from retrieval.search.comparison import SIDE, Pixels, compare
from retrieval.search.paging import MAX_DEPTH
from retrieval.search.tile_pairs import DatedTiles, Pairs, anomaly, pair_tiles, text_shifts
from retrieval.store.items import dates, placed_items, read_hits
from retrieval.store.selection import select

if TYPE_CHECKING:
    from retrieval.search.reader import Reader

TIER = 48
"""Pairs are compared this many at a time, whatever page is wanted, so that pages neither repeat nor skip."""
SMALL = 128
"""Up to this many pairs are all compared at once, since so few cannot be screened well."""
MAX_SCREENED_BY_TEXT = 32_768
"""`was` and `now` reorder this many of the pairs that changed most. The rest follow them."""
MAX_TIERS_MERGED = 8
"""While clouds hide most of a tier, the next one joins it. After this many without a clear tile, the search ends."""
REPEAT_WEIGHT = 0.1
"""A tile that shows the same change as a better one is ranked as if its score were this much smaller."""
THREADS = 4
MAX_REMEMBERED = 4096


class Change(NamedTuple):
    hit: Hit
    """The later tile."""
    shift: np.ndarray
    """Its vector minus the earlier one. Zero if no pixel changed."""
    spot: PixelBox | None
    problem: str | None = None
    """Why the files could not be read, so that the vectors are the stored ones."""


class ChangeSearch:
    def __init__(self, reader: "Reader", query: Query) -> None:
        self._reader, self._query, self._images = reader, query, reader.snapshot.sets["images"]
        self._directed = bool(query.was or query.now)

    def answer(self, strict: bool) -> Answer:
        query = self._query
        texts = {name: Query(text) for name, text in (("was", query.was), ("now", query.now)) if text}
        embedder = self._reader.embedder("images", list(texts.values()))
        wordings = [embedder.wording(text) for text in texts.values()]
        unknown = {word: near for wording in wordings for word, near in wording.unknown_words.items()}
        for name, text in texts.items():
            if fault := embedder.fault(text):
                fault.field = name
                if strict:
                    raise fault
                return Answer([], unknown, [fault.summary])
        # The ways in which a tile's vector should have moved: away from `was`, and towards `now`.
        directions = np.array([embedder.vector(text) * (-1 if name == "was" else 1) for name, text in texts.items()])
        end = min(query.offset + query.k, MAX_DEPTH)
        changes = list(islice(self._ranked(self._screened(directions), directions), min(query.offset, end), end))
        notices = [notice for wording in wordings for notice in wording.notices]
        notices += self._reader.select(query).notices
        if problems := [change.problem for change in changes if change.problem]:
            notices.append(
                f"{len(problems):,} of the hits were ranked by their stored vectors alone, so other light, clouds or a "
                f"shifted grid may count as change. Their files cannot be read: {problems[0]}."
            )
        return Answer([change.hit for change in changes], unknown, notices)

    def _screened(self, directions: np.ndarray) -> Pairs:
        """The pairs whose later tile passes the filter, likeliest to have changed first."""
        snapshot, filter = self._reader.snapshot, self._query.filter
        files = Filter(after=filter.after, before=filter.before, path=filter.path, split=filter.split)
        pairs, scores = snapshot.cached(("tile pairs", files), lambda: self._pair(files))
        rows = np.arange(len(scores))
        if filter != files:
            rows = np.flatnonzero(np.isin(pairs.later, self._images.ids(self._reader.select(self._query))))
        if len(directions) and len(best := rows[:MAX_SCREENED_BY_TEXT]):
            shifts = text_shifts(self._images, pairs.take(best), directions)
            if len(best) > SMALL:
                shifts -= np.median(shifts, 0)  # What all pairs share comes from the light.
            rows[: len(best)] = best[np.argsort(-scores[best] * _combined(shifts), kind="stable")]
        return pairs.take(rows)

    def _pair(self, files: Filter) -> tuple[Pairs, np.ndarray]:
        """All pairs among these files with their anomaly scores, highest first."""
        catalog, classes = self._reader.catalog, self._reader.snapshot.classes
        conditions = [one for one in files.conditions("images", classes) if isinstance(one, Compare)]
        (ids, corners), days = placed_items(catalog, "images"), []
        padded = np.append(ids, 0)
        for day in dates(catalog):
            own = select(catalog, "images", [*conditions, Compare("date", "==", day)])
            rows = np.searchsorted(ids, own)
            rows = rows[padded[rows] == own]
            days.append(DatedTiles(ids[rows], corners.take(rows, 0)))
        pairs = pair_tiles(days)
        if not len(pairs.later):
            which = " that pass the filters" if files else ""
            raise QueryError(
                f"No ground is seen on two dates in the images{which}. "
                "Change search needs georeferenced images of one place, each with its date.",
                "changed",
            )
        scores = anomaly(self._images, pairs)
        order = np.argsort(-scores)
        return pairs.take(order), scores[order]

    def _ranked(self, pairs: Pairs, directions: np.ndarray) -> Iterator[Change]:
        size = len(pairs.later) if 0 < len(pairs.later) <= SMALL else TIER
        tiers = (
            self._compare_all(pairs.take(slice(start, start + size))) for start in range(0, len(pairs.later), size)
        )
        spots: dict[str | None, list[PixelBox]] = {}
        while True:
            changes: list[Change] = []
            for tier in islice(tiers, MAX_TIERS_MERGED):
                changes += tier
                if len(changes) >= TIER * 3 // 4:
                    break
            if not changes:
                return
            ranked = []
            for change in sorted((_scored(one, directions) for one in changes), key=lambda one: -one.hit.score):
                seen, score = spots.setdefault(change.hit.path, []), change.hit.score
                if change.spot and any(_intersect(change.spot, other) for other in seen):
                    score = min(score, REPEAT_WEIGHT * score)
                elif change.spot:
                    seen.append(change.spot)
                ranked.append((-score, change.hit.id, change))
            yield from (change for *_, change in sorted(ranked))

    def _compare_all(self, pairs: Pairs) -> list[Change]:
        """Those of the pairs that are visible on both dates."""
        known = self._reader.snapshot.cached(("comparisons", self._directed), dict[tuple[int, int], Change | None])
        wanted = list(zip(pairs.earlier.tolist(), pairs.later.tolist(), strict=True))
        found = {pair: known[pair] for pair in wanted if pair in known}
        if new := [pair for pair in wanted if pair not in found]:
            hits = {hit.id: hit for hit in read_hits(self._reader.catalog, [(id, 0.0) for pair in new for id in pair])}
            with ThreadPoolExecutor(THREADS) as pool:
                found.update(
                    zip(new, pool.map(lambda pair: self._compare(hits[pair[0]], hits[pair[1]]), new), strict=True)
                )
            if len(known) < MAX_REMEMBERED:
                known.update({pair: change for pair, change in found.items() if not (change and change.problem)})
        return [change for pair in wanted if (change := found[pair])]

    def _compare(self, earlier: Hit, later: Hit) -> Change | None:
        snapshot, hit = self._reader.snapshot, replace(later, earlier_id=earlier.id, earlier_date=earlier.date)
        try:
            with snapshot.open_image(earlier) as old, snapshot.open_image(later) as new:
                comparison = compare(old, new, later.box or new.box)
        except ImageError as error:
            before, after = self._images.vectors([earlier.id, later.id])
            return Change(hit, after - before, later.box, error.reason)
        if not comparison:
            return None
        if not comparison.spot:
            return Change(hit, np.zeros(self._images.dimension, np.float32), None)
        model = self._reader.models.scenes(snapshot)
        # A text describes what changed, so for it the model sees only that part, and a larger part counts for more.
        focus = comparison.focus if self._directed else None
        weight = math.sqrt((focus[2] - focus[0]) / SIDE) if focus else 1
        views = [model.view(Pixels(pixels), focus) for pixels in (comparison.earlier, comparison.later)]
        before, after = model.embed_images(np.stack(views))
        return Change(hit, weight * (after - before), comparison.spot)


def _scored(change: Change, directions: np.ndarray) -> Change:
    shift = change.shift
    score = _combined((directions @ shift)[None])[0] if len(directions) else shift @ shift / 2  # 1 - their cosine.
    return change._replace(hit=replace(change.hit, score=round(float(score), 6) + 0.0))


def _combined(shifts: np.ndarray) -> np.ndarray:
    """One score from how far each pair moved away from `was` and towards `now`, [N, 1 or 2]. Both must hold."""
    first, last = shifts[:, 0], shifts[:, -1]
    return np.asarray((np.minimum(first, last) + (first + last) / 2) / 2)


def _intersect(one: PixelBox, other: PixelBox) -> bool:
    return min(one[2], other[2]) > max(one[0], other[0]) and min(one[3], other[3]) > max(one[1], other[1])
