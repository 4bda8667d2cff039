"""Drawing map tiles that colour every item by how well it matches a query."""

import numpy as np
from PIL import Image

from retrieval import Query
from retrieval.search.reader import Reader
from retrieval.store.items import placed_items
from webui.map_tiles import SIDE, MapBoxes, Tile

SCALE_QUANTILES = (0.25, 0.999)
"""Similarities have no fixed range, so the colours span these quantiles of them."""
# From the worst match to the best, as in the page's legend.
MATCH_COLOURS = np.array([(20, 0, 70, 150), (130, 20, 200, 130), (255, 50, 90, 150), (255, 225, 30, 190)])


def draw_matches(reader: Reader, query: Query, tile: Tile, day: str | None) -> Image.Image:
    """A pixel shows the mean of the items that cover it: those of `day`, where there are any."""
    cached = reader.snapshot.cached
    ids, boxes = cached(("map boxes", query.target), lambda: _placed(reader, query.target), of_commit=True)
    shares, lifted = cached(
        ("matches", query, day), lambda: (_shares(reader, query, ids), _is_of_day(reader, query, ids, day))
    )
    found, edges = boxes.on(tile)
    spans = (np.floor(edges) + np.array([0, 0, 1, 1])).clip(0, SIDE).astype(int)  # At least a pixel for each item.
    passing, means = np.isfinite(shares[found]), np.full((SIDE, SIDE), np.nan)
    for layer in (~lifted[found], lifted[found]):
        means[_paint(spans[layer], np.ones(layer.sum())) > 0] = np.nan
        chosen = layer & passing
        count = _paint(spans[chosen], np.ones(chosen.sum()))
        np.divide(_paint(spans[chosen], shares[found[chosen]]), count, out=means, where=count > 0)
    steps = np.linspace(0, 1, len(MATCH_COLOURS))
    colours = np.stack([np.interp(means, steps, channel) for channel in MATCH_COLOURS.T], axis=-1)
    return Image.fromarray(np.nan_to_num(colours).astype(np.uint8))


def _placed(reader: Reader, target: str) -> tuple[np.ndarray, MapBoxes]:
    ids, corners = placed_items(reader.catalog, target)
    return ids, MapBoxes(np.hstack([corners.min(1), corners.max(1)]))


def _shares(reader: Reader, query: Query, ids: np.ndarray) -> np.ndarray:
    """From 0 to 1 for each of the ascending `ids`, or NaN for one that the filter leaves out."""
    passing, scores = reader.scores(query)
    shares = np.full(len(ids), np.nan, np.float32)
    if len(scores):
        low, high = np.quantile(scores, SCALE_QUANTILES) if query.has_vector else (0, max(1, scores.max()))
        scaled = np.interp(scores, (low, high), (0, 1))
        shares[np.isin(ids, passing)] = scaled[np.isin(passing, ids)]
    return shares


def _is_of_day(reader: Reader, query: Query, ids: np.ndarray, day: str | None) -> np.ndarray:
    if not day:
        return np.zeros(len(ids), bool)
    selection = reader.select(Query.of(target=query.target, after=day, before=day))
    return np.isin(ids, reader.snapshot.sets[query.target].ids(selection))


def _paint(spans: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The sum at each pixel of the values whose spans cover it, from differences at their corners."""
    x0, y0, x1, y1 = spans.T
    corners = np.concatenate([y0, y0, y1, y1]) * (SIDE + 1) + np.concatenate([x0, x1, x0, x1])
    differences = np.bincount(corners, np.concatenate([values, -values, -values, values]), (SIDE + 1) ** 2)
    return np.asarray(differences.reshape(SIDE + 1, -1).cumsum(0).cumsum(1)[:SIDE, :SIDE])
