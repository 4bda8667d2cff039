"""Notices about what a text query found: that nothing matches it well, or that regions may serve it better."""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from retrieval.models.protocol import SceneEncoder
from retrieval.models.region.model import RegionModel
from retrieval.query import Hit
from retrieval.search.snapshot import Snapshot
from retrieval.typed_counts import class_spellings, plural

WEAK_MATCH = "Nothing matches this well, so it may not be in these images. The hits are only the nearest."
RARE_SIGHTS = (
    *("a volcano", "a pyramid", "a lighthouse", "a ferris wheel", "a shipwreck", "a rocket launch pad", "a waterfall"),
    *("a herd of elephants", "an iceberg", "a ski slope", "a hot air balloon", "a wildfire", "a submarine", "a castle"),
    *("a wind turbine", "an open pit mine"),
)
RARE_SIGHT_QUANTILE = 0.6
"""Not the highest, since a collection may have a few of them."""
REGION_MATCH_MARGIN = 0.1
"""Objects of a rare class or type score a little under the cosine at which training puts a match."""


def weak_score(model: SceneEncoder, snapshot: Snapshot) -> float:
    """The best hit's score below which a text is probably absent.

    A model that was not calibrated in training is calibrated here, by how well the images match rare sights.
    """

    def calibrate() -> float:
        images, texts = snapshot.sets["images"], model.embed_texts(RARE_SIGHTS)
        known = texts[texts.any(1)]
        if len(known) < len(texts) / 2:
            return -1
        return float(np.quantile([scores[0] for scores in images.best(known, 1, images.live)[1]], RARE_SIGHT_QUANTILE))

    return snapshot.cached("weak score", calibrate) if model.weak_score is None else model.weak_score


def weak_region_match(model: RegionModel, hits: Sequence[Hit]) -> list[str]:
    """A notice, if the text describes none of the regions found. A region's score is its confidence times a cosine."""
    best = max(hit.score / (hit.confidence or 1) for hit in hits)
    if model.config.match_cosine is None or best >= model.config.match_cosine - REGION_MATCH_MARGIN:
        return []
    return [
        "No object here matches this well, so the hits are only the nearest. "
        f"The model can find these: {', '.join(model.classes)}."
    ]


_spellings = lru_cache(maxsize=8)(class_spellings)


def mention_regions(text: str, classes: Sequence[str]) -> list[str]:
    """A notice, if the text names one of the collection's classes of objects."""
    words = " ".join(re.findall(r"\w+", text.lower()))
    for spelling, name in _spellings(tuple(classes)).items():
        # A car park is a scene, and not a car.
        if spelling in words and re.search(rf"\b{re.escape(spelling)}\b(?! (?:park|stop|station|lot)s?\b)", words):
            return [f"This collection also has regions. Search in regions to find individual {plural(name)}."]
    return []
