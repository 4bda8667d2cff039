"""A collection's captions: which have changed, and their vectors."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from indexer.datasets.dataset import Dataset
from indexer.parallel import ordered_map
from retrieval.models.protocol import SceneEncoder
from retrieval.store.catalog import Catalog
from retrieval.store.files import FileRecord, FileState, read_captions
from retrieval.store.writer import NewItem
from retrieval.terminal import counted, log, progress

DESCRIPTIONS = Path(__file__).with_name("descriptions.txt").read_text().splitlines()
"""These answer image-to-text queries in a collection that has no captions."""
BLOCK = 2048


class CaptionPlan(NamedTuple):
    dropped: list[int]
    new: list[NewItem]


def plan_captions(catalog: Catalog, files: Iterable[FileRecord], dataset: Dataset) -> CaptionPlan:
    """A caption that has not changed keeps its id and its vector."""
    stored = read_captions(catalog)
    wanted: dict[int | None, list[str]] = {}
    for file in files if dataset.captions.texts or any(stored) else ():
        if file.path not in dataset.listing.images:  # It could not be listed, and keeps what it had.
            wanted[file.id] = list(stored.get(file.id, {}).values())
        elif file.state != FileState.PARTIAL:
            wanted[file.id] = dataset.captions.texts.get(file.path, [])
    wanted[None] = [] if any(wanted.values()) else DESCRIPTIONS
    plan = CaptionPlan([], [])
    for file_id, texts in wanted.items():
        missing = Counter(texts)
        for id, text in stored.get(file_id, {}).items():
            missing[text] -= 1
            if missing[text] < 0:
                plan.dropped.append(id)
        plan.new.extend(NewItem(file=file_id, caption=text) for text in missing.elements())
    return plan


def encode_captions(model: SceneEncoder, items: Sequence[NewItem]) -> Iterator[tuple[Sequence[NewItem], np.ndarray]]:
    """The items with their vectors, a block at a time. Each distinct text is encoded once."""
    texts = list(dict.fromkeys(item.caption or "" for item in items))
    vectors, starts = np.empty((len(texts), model.dimension), np.float16), range(0, len(texts), BLOCK)
    with progress("Encoding captions", len(texts)) as advance:
        blocks = ordered_map(lambda start: model.embed_texts(texts[start : start + BLOCK]), starts)
        for start, block in zip(starts, blocks, strict=True):
            vectors[start : start + BLOCK] = block
            advance(len(block))
    if blank := int((~vectors.any(1)).sum()):
        log.warning(
            "The model knows no word of %s. `skyseek train --from bundled` teaches it.", counted(blank, "caption")
        )
    rows = {text: row for row, text in enumerate(texts)}
    for some in (items[start : start + BLOCK] for start in range(0, len(items), BLOCK)):
        yield some, vectors[[rows[item.caption or ""] for item in some]]
