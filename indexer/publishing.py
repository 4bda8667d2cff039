"""`publish`: load a collection's vectors and filter fields into Milvus, sending only what differs."""

import hashlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from retrieval import Collection
from retrieval.search.milvus import SECONDS, STATE, Milvus
from retrieval.search.reader import Reader
from retrieval.store.layout import TARGETS
from retrieval.terminal import progress

ROWS_A_REQUEST = 2000
"""At up to 4,096 dimensions this is under Milvus's 64 MB."""

# Milvus field: its type, and its value in the catalog. What a row lacks is a value that no filter passes.
FIELDS = {
    "west": ("DOUBLE", "coalesce(west, 999)"),
    "south": ("DOUBLE", "coalesce(south, 999)"),
    "east": ("DOUBLE", "coalesce(east + 360 * (east < west), 999)"),
    "north": ("DOUBLE", "coalesce(north, 999)"),
    "split": ("VARCHAR", "coalesce(split, '')"),
    "acquired": ("INT64", "coalesce(CAST(replace(acquired, '-', '') AS INTEGER), 0)"),
    "label": ("VARCHAR", "coalesce(label, '')"),
    "confidence": ("DOUBLE", "coalesce(confidence, 0.0)"),
    "side": ("INT64", "coalesce(max(x1 - x0, y1 - y0), 0)"),
}


def publish(collection: str | Path, milvus: str) -> dict[str, int]:
    """Return how many rows were `sent` and `removed`. A run that was cut short goes on where it stopped."""
    counts = {"sent": 0, "removed": 0}
    with Collection.open(collection, "cpu") as opened, opened.reading() as reader:
        server = Milvus(milvus, reader.catalog.meta("identity"))
        with server.talking() as client:
            _create(client, server.name(STATE), 2, {"generation": "VARCHAR"})
            _mark(client, server, "")
            for target in TARGETS:
                if reader.snapshot.sets[target].segments:
                    _sync(client, server.name(target), reader, target, counts)
            _mark(client, server, reader.snapshot.generation)
    return counts


def _sync(client: Any, name: str, reader: Reader, target: str, counts: dict[str, int]) -> None:
    dimension = reader.snapshot.sets[target].segments[0].vectors.shape[1]
    _create(client, name, dimension, {"version": "INT64"} | {field: kind for field, (kind, _) in FIELDS.items()})
    held, rows = _versions(client, name), _rows(reader, target)
    with progress(
        f"Publishing {target}", reader.catalog.value("SELECT count(*) FROM items WHERE target = ?", target)
    ) as advance:
        while batch := list(islice(rows, ROWS_A_REQUEST)):
            if changed := [row for row in batch if held.pop(row["id"], None) != row["version"]]:
                client.upsert(name, changed, timeout=SECONDS)
            counts["sent"] += len(changed)
            advance(len(batch))
    gone = list(held)
    for start in range(0, len(gone), ROWS_A_REQUEST):
        client.delete(name, gone[start : start + ROWS_A_REQUEST], timeout=SECONDS)
    counts["removed"] += len(gone)
    client.flush(name)


def _rows(reader: Reader, target: str) -> Iterator[dict[str, Any]]:
    columns = ", ".join(sql for _, sql in FIELDS.values())
    sql = f"SELECT items.id, {columns} FROM items LEFT JOIN files ON files.id = file WHERE target = ? ORDER BY 1"
    for id, *values in reader.catalog.db.execute(sql, (target,)):
        vector = reader.snapshot.sets[target].vector(id)
        version = int.from_bytes(hashlib.blake2b(repr(values).encode() + vector.tobytes(), digest_size=7).digest())
        yield {"id": id, "vector": vector, "version": version, **dict(zip(FIELDS, values, strict=True))}


def _versions(client: Any, name: str) -> dict[int, int]:
    pages, versions = client.query_iterator(name, 16_384, output_fields=["version"]), dict[int, int]()
    while page := pages.next():
        versions.update((row["id"], row["version"]) for row in page)
    pages.close()
    return versions


def _create(client: Any, name: str, dimension: int, fields: dict[str, str]) -> None:
    from pymilvus import DataType

    if not client.has_collection(name, timeout=SECONDS):
        schema = client.create_schema().add_field("id", DataType.INT64, is_primary=True)
        schema.add_field("vector", DataType.FLOAT_VECTOR, dim=dimension)
        for field, kind in fields.items():
            schema.add_field(field, DataType[kind], **({"max_length": 65_535} if kind == "VARCHAR" else {}))
        # Strong, so that a search made just after publishing sees every row.
        client.create_collection(name, schema=schema, consistency_level="Strong")
    if not client.list_indexes(name):
        (index := client.prepare_index_params()).add_index("vector", "AUTOINDEX", metric_type="IP")
        client.create_index(name, index)
    client.load_collection(name)


def _mark(client: Any, server: Milvus, generation: str) -> None:
    client.upsert(server.name(STATE), [{"id": 1, "vector": [1.0, 0.0], "generation": generation}], timeout=SECONDS)
