"""Milvus as the index of a collection's three sets: publishing to it, and searching through it.

Milvus only makes shortlists. The collection applies the filter again and computes the final scores.
"""

import hashlib
import json
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import numpy as np

from retrieval.errors import CollectionError, SkyseekError
from retrieval.filters import Compare, Condition, Touches
from retrieval.search.engine import SegmentSearcher, Selection, VectorSet
from retrieval.search.scan import Ranking, rescore
from retrieval.store.catalog import Catalog
from retrieval.store.selection import read_fields
from retrieval.terminal import progress

# Milvus's documented limits are 16,384 for k and for queries a request, and 64 MB a request or answer.
MAX_DEPTH = 16_384
MAX_HITS_PER_REQUEST = 500_000
MAX_QUERIES_PER_REQUEST = 4096
MAX_ROWS_PER_REQUEST = 2000
TIMEOUT_SECONDS = 60
STATE = "state"
"""A one-row Milvus collection that holds the generation which has been published in full."""


class Column(NamedTuple):
    name: str
    type: str
    missing: Any
    """Stands for a value that an item lacks."""
    convert: Callable[[Any], Any] = lambda value: value


# The catalog's fields that are published. A filter on any other is applied by the collection alone.
COLUMNS = {
    **{side: Column(side, "DOUBLE", 999) for side in ("west", "south", "east", "north")},
    "split": Column("split", "VARCHAR", ""),
    "date": Column("acquired", "INT64", 0, lambda day: int(day.replace("-", ""))),
    "label": Column("label", "VARCHAR", ""),
    "confidence": Column("confidence", "DOUBLE", 0.0),
    "size": Column("side", "INT64", 0),
}


class Milvus:
    """A server. It holds each skyseek collection under that collection's identity."""

    def __init__(self, uri: str) -> None:
        if (parts := urlsplit(uri)).scheme not in ("http", "https", "tcp"):
            raise SkyseekError("--milvus takes a server's address, such as http://localhost:19530.")
        self._uri = uri
        self._address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"  # Without its password.
        self._verified_generation: str | None = None

    def require(self, identity: str, generation: str) -> None:
        """Raise unless the server holds this commit in full."""
        if self._verified_generation == generation:
            return
        with self._connection() as client:
            name = _name(identity, STATE)
            exists = client.has_collection(name, timeout=TIMEOUT_SECONDS)
            rows = client.get(name, [1], output_fields=["generation"], timeout=TIMEOUT_SECONDS) if exists else []
        if not rows or rows[0]["generation"] != generation:
            raise CollectionError(
                f"Milvus at {self._address} is not up to date with this collection. Run `skyseek publish`."
            )
        self._verified_generation = generation

    def nearest(
        self, identity: str, target: str, queries: np.ndarray, count: int, conditions: Sequence[Condition]
    ) -> Iterator[np.ndarray]:
        """For each query, the ids of its shortlist."""
        name, step = _name(identity, target), min(MAX_QUERIES_PER_REQUEST, MAX_HITS_PER_REQUEST // count)
        with self._connection() as client:
            for start in range(0, len(queries), step):
                batch = queries[start : start + step].tolist()
                for hits in client.search(name, batch, expression(conditions), limit=count, timeout=TIMEOUT_SECONDS):
                    yield np.array([hit["id"] for hit in hits], np.int64)

    def publish(self, catalog: Catalog, sets: dict[str, VectorSet]) -> dict[str, int]:
        """Send only what differs, and return how many rows were `sent` and `removed`."""
        identity, counts = catalog.meta("identity"), {"sent": 0, "removed": 0}
        with self._connection() as client:

            def mark(generation: str) -> None:
                row = {"id": 1, "vector": [1.0, 0.0], "generation": generation}
                client.upsert(_name(identity, STATE), [row], timeout=TIMEOUT_SECONDS)

            _create(client, _name(identity, STATE), 2, {"generation": "VARCHAR"})
            mark("")
            for target, vectors in sets.items():
                if vectors.segments:
                    sent, removed = _update(client, _name(identity, target), catalog, target, vectors)
                    counts = {"sent": counts["sent"] + sent, "removed": counts["removed"] + removed}
            mark(catalog.meta("generation"))
        return counts

    @contextmanager
    def _connection(self) -> Iterator[Any]:
        try:
            from grpc import RpcError
            from pymilvus import MilvusException
        except ImportError as error:
            raise SkyseekError("--milvus needs skyseek's `milvus` extra.") from error
        try:
            yield self._client
        except (MilvusException, RpcError) as error:
            detail = " ".join(str(getattr(error, "message", type(error).__name__)).split())
            raise CollectionError(f"Milvus at {self._address} is down or refused: {detail}") from error

    @cached_property
    def _client(self) -> Any:
        import logging

        from pymilvus import MilvusClient

        logging.getLogger("pymilvus").setLevel(logging.CRITICAL)  # It logs each error that it also raises.
        # pymilvus pings every ten seconds, and a server with gRPC's defaults drops such a client when it is idle.
        pings = {"grpc.keepalive_time_ms": 360_000, "grpc.keepalive_permit_without_calls": False}
        return MilvusClient(self._uri, timeout=5, grpc_options=pings)


class MilvusSet(VectorSet):
    def __init__(
        self, segments: Sequence[SegmentSearcher], deleted: np.ndarray, server: Milvus, catalog: Catalog, target: str
    ) -> None:
        super().__init__(segments, deleted)
        self._server, self._target = server, target
        self._identity, self._generation = catalog.meta("identity"), catalog.meta("generation")

    def best(self, queries: np.ndarray, count: int, selection: Selection) -> Ranking:
        self._server.require(self._identity, self._generation)
        if count > MAX_DEPTH:
            return super().best(queries, count, selection)
        depth = min(MAX_DEPTH, 4 * count)
        lists = self._server.nearest(self._identity, self._target, queries, depth, selection.conditions)
        rankings = [self._rescore(ids, query, count, selection) for ids, query in zip(lists, queries, strict=True)]
        return Ranking(*map(np.vstack, zip(*rankings, strict=True)))

    def _rescore(self, ids: np.ndarray, query: np.ndarray, count: int, selection: Selection) -> Ranking:
        parts = []
        for segment, allowed in zip(self.segments, selection.parts, strict=True):
            rows = np.searchsorted(segment.ids, ids).clip(max=len(segment.ids) - 1)
            rows = rows[(segment.ids[rows] == ids) & (True if allowed.mask is None else allowed.mask[rows])]
            parts.append(Ranking(segment.ids[rows][None], segment.checked(rescore(segment.vectors, query, rows))[None]))
        ranking = Ranking.best_of(parts, count)
        # Conditions that Milvus cannot test may leave a list too short. The collection's own search then fills it.
        return ranking if ranking.ids.size == count else super().best(query[None], count, selection)


def expression(conditions: Sequence[Condition]) -> str:
    """As much of a filter as Milvus can test, in its syntax."""
    terms = []
    for condition in conditions:
        match condition:
            case Touches(area):
                west, south, east, north = area.bounds
                spans = f"((west <= {east!r} and east >= {west!r}) or east >= {west + 360!r})"
                terms.append(f"south <= {north!r} and north >= {south!r} and {spans}")
            case Compare(field, operator, value) if field in COLUMNS and operator != "matches":
                column = COLUMNS[field]
                value = column.convert(value)
                if column.type == "INT64":  # A server refuses to compare such a field with a float.
                    value = min(2**62, math.ceil(value) if operator == ">=" else math.floor(value))
                    terms.append(f"{column.name} != {column.missing}")
                terms.append(f"{column.name} {operator} {json.dumps(value, ensure_ascii=False)}")
    return " and ".join(terms)


def _name(identity: str, part: str) -> str:
    return f"skyseek_{identity}_{part}"


def _create(client: Any, name: str, dimension: int, fields: dict[str, str]) -> None:
    from pymilvus import DataType

    if not client.has_collection(name, timeout=TIMEOUT_SECONDS):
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


def _update(client: Any, name: str, catalog: Catalog, target: str, vectors: VectorSet) -> tuple[int, int]:
    """Bring one set up to date. Returns how many rows were sent and removed."""
    _create(client, name, vectors.dimension, {"version": "INT64"} | {one.name: one.type for one in COLUMNS.values()})
    published, items, sent = _published_versions(client, name), read_fields(catalog, target, list(COLUMNS)), 0
    with progress(f"Publishing {target}", sum(part.total for part in vectors.live.parts)) as advance:
        while batch := list(islice(items, MAX_ROWS_PER_REQUEST)):
            rows = map(_row, batch, vectors.vectors([item[0] for item in batch]))
            if changed := [row for row in rows if published.pop(row["id"], None) != row["version"]]:
                client.upsert(name, changed, timeout=TIMEOUT_SECONDS)
            sent += len(changed)
            advance(len(batch))
    gone = list(published)
    for start in range(0, len(gone), MAX_ROWS_PER_REQUEST):
        client.delete(name, gone[start : start + MAX_ROWS_PER_REQUEST], timeout=TIMEOUT_SECONDS)
    client.flush(name)
    return sent, len(gone)


def _row(item: Sequence[Any], vector: np.ndarray) -> dict[str, Any]:
    """`version` is a hash of the rest, by which a later run sees whether the row has changed."""
    fields = {
        column.name: column.missing if value is None else column.convert(value)
        for column, value in zip(COLUMNS.values(), item[1:], strict=True)
    }
    digest = hashlib.blake2b(repr(list(fields.values())).encode() + vector.tobytes(), digest_size=7).digest()
    return {"id": item[0], "vector": vector, "version": int.from_bytes(digest), **fields}


def _published_versions(client: Any, name: str) -> dict[int, int]:
    pages, versions = client.query_iterator(name, MAX_DEPTH, output_fields=["version"]), dict[int, int]()
    while page := pages.next():
        versions.update((row["id"], row["version"]) for row in page)
    pages.close()
    return versions
