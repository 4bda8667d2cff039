"""Bringing a collection's captions in line with the folder's."""

from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from indexer.building.workers import Workers
from indexer.building.writer import Writer
from indexer.datasets.dataset import Dataset
from indexer.parallel import ordered_map
from retrieval.models.protocol import SceneEncoder
from retrieval.terminal import counted, log, progress

DESCRIPTIONS = Path(__file__).with_name("descriptions.txt").read_text().splitlines()
"""What answers image-to-text in a folder that has no captions."""
CHUNK = 2048


def sync_captions(writer: Writer, dataset: Dataset, workers: Workers[SceneEncoder]) -> None:
    """A caption that has not changed keeps its id and its vector."""
    stored: dict[int | None, list[tuple[int, str]]] = defaultdict(list)
    for id, file, caption in writer.db.execute("SELECT id, file, caption FROM items WHERE target = 'captions'"):
        stored[file].append((id, caption))
    files = "SELECT id, path FROM files WHERE stamp IS NOT NULL ORDER BY id"
    wanted: dict[int | None, list[str]] = {
        # A file that could not be listed has no say, and keeps what it had.
        id: dataset.captions.texts.get(path, []) if path in dataset.listing.images else [text for _, text in stored[id]]
        for id, path in (writer.db.execute(files) if dataset.captions.texts or any(stored) else ())
    }
    wanted[None] = [] if any(wanted.values()) else DESCRIPTIONS
    new = []
    for file, texts in wanted.items():
        if texts != [text for _, text in stored.get(file, ())]:
            lacking = Counter(texts)
            for id, text in stored.get(file, ()):
                lacking[text] -= 1
                if lacking[text] < 0:
                    writer.db.execute("DELETE FROM items WHERE id = ?", (id,))
            new += [(file, text) for text in lacking.elements()]
    if new:
        _add(writer, new, workers.model)
    # A caption lies where its image does, so that filters and exports treat the two alike.
    writer.db.execute(
        """UPDATE items SET (west, south, east, north, corners)
            = (image.west, image.south, image.east, image.north, image.corners)
        FROM items AS image WHERE items.target = 'captions' AND image.target = 'images' AND image.file = items.file
        AND image.y0 + image.y1 IS NULL AND image.corners IS NOT items.corners"""
    )


def _add(writer: Writer, captions: list[tuple[int | None, str]], model: SceneEncoder) -> None:
    distinct = list(dict.fromkeys(text for _, text in captions))
    places, vectors = (
        {text: place for place, text in enumerate(distinct)},
        np.empty((len(distinct), model.dimension), np.float16),
    )
    with progress("Encoding captions", len(distinct)) as advance:
        starts = range(0, len(distinct), CHUNK)
        for start, block in zip(
            starts, ordered_map(lambda at: model.embed_texts(distinct[at : at + CHUNK]), starts), strict=True
        ):
            vectors[start : start + CHUNK] = block
            advance(len(block))
    for start in range(0, len(captions), CHUNK):
        chunk = captions[start : start + CHUNK]
        rows = [{"file": file, "caption": text} for file, text in chunk]
        writer.add("captions", rows, vectors[[places[text] for _, text in chunk]])
        writer.commit_if_due()
    if blank := int((~vectors.any(1)).sum()):
        log.warning(
            "The model knows no word of %s. `skyseek train --from bundled` teaches it.", counted(blank, "caption")
        )
