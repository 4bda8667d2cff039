"""Forgetting damaged files, so that the build makes them again."""

from indexer.building.writer import Writer
from retrieval.store.health import is_intact
from retrieval.terminal import log

_REDO = {
    "images": "UPDATE files SET stamp = '', digest = NULL, progress = NULL WHERE id IN ({})",
    "regions": "UPDATE files SET regions = NULL WHERE id IN ({})",
}


def forget_damage(writer: Writer) -> None:
    for segment in writer.catalog.segments():
        span = (segment.target, segment.first_id, segment.last_id)
        within = "WHERE target = ? AND id BETWEEN ? AND ?"
        if not is_intact(path := writer.catalog.data(segment.name), segment.checksum):
            log.warning("%s is missing or damaged. Its %s are encoded again, under new ids.", path, segment.target)
            if segment.target in _REDO:
                writer.db.execute(_REDO[segment.target].format(f"SELECT file FROM items {within}"), span)
            writer.db.execute(f"DELETE FROM items {within}", span)
            writer.db.execute(f"DELETE FROM deleted {within}", span)
            writer.db.execute("DELETE FROM segments WHERE name = ?", (segment.name,))
        elif segment.faiss and not is_intact(path := writer.catalog.data(segment.faiss.name), segment.faiss.checksum):
            log.warning("%s is missing or damaged, and is built again.", path)
            writer.db.execute("UPDATE segments SET faiss = NULL WHERE name = ?", (segment.name,))
