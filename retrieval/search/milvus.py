"""Milvus as the index of a collection's three sets. It makes the short lists; the collection checks and scores them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

import numpy as np

from retrieval.errors import CollectionError, SkyseekError
from retrieval.search.engine import Selection, VectorSet
from retrieval.search.scan import Ranking, settle
from retrieval.search.segments import SegmentSearcher

# Milvus's documented limits are 16,384 for k and for queries a request, and 64 MB a request or answer.
DEEPEST = 16_384
HITS_A_REQUEST = 500_000
QUERIES_A_REQUEST = 4096
SECONDS = 60
STATE = "state"


class Milvus:
    """One skyseek collection's place on a server."""

    def __init__(self, uri: str, identity: str) -> None:
        if (parts := urlsplit(uri)).scheme not in ("http", "https", "tcp"):
            raise SkyseekError("--milvus takes a server's address, such as http://localhost:19530.")
        self._uri, self._identity = uri, identity
        self.address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"  # Without its password.
        self._agreed: str | None = None

    def name(self, part: str) -> str:
        return f"skyseek_{self._identity}_{part}"

    @contextmanager
    def talking(self) -> Iterator[Any]:
        try:
            from grpc import RpcError
            from pymilvus import MilvusException
        except ImportError as error:
            raise SkyseekError("--milvus needs skyseek's `milvus` extra.") from error
        try:
            yield self._client
        except (MilvusException, RpcError) as error:
            detail = " ".join(str(getattr(error, "message", type(error).__name__)).split())
            raise CollectionError(f"Milvus at {self.address} is down or refused: {detail}") from error

    def published(self) -> str | None:
        """The generation that the server holds in full."""
        with self.talking() as client:
            if not client.has_collection(self.name(STATE), timeout=SECONDS):
                return None
            rows = client.get(self.name(STATE), [1], output_fields=["generation"], timeout=SECONDS)
            return rows[0]["generation"] if rows else None

    def require(self, generation: str) -> None:
        if self._agreed != generation and self.published() != generation:
            raise CollectionError(
                f"Milvus at {self.address} is out of step with this collection. Run `skyseek publish`."
            )
        self._agreed = generation

    def nearest(self, target: str, queries: np.ndarray, count: int, expression: str) -> Iterator[np.ndarray]:
        step = min(QUERIES_A_REQUEST, HITS_A_REQUEST // count)
        with self.talking() as client:
            for start in range(0, len(queries), step):
                batch = queries[start : start + step].tolist()
                for hits in client.search(self.name(target), batch, expression, limit=count, timeout=SECONDS):
                    yield np.array([hit["id"] for hit in hits], np.int64)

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
        self, segments: Sequence[SegmentSearcher], deleted: np.ndarray, server: Milvus, target: str, generation: str
    ) -> None:
        super().__init__(segments, deleted)
        self._server, self._target, self._generation = server, target, generation

    def best(self, queries: np.ndarray, count: int, selection: Selection) -> Ranking:
        self._server.require(self._generation)
        if count > DEEPEST:
            return super().best(queries, count, selection)
        lists = self._server.nearest(self._target, queries, min(DEEPEST, 4 * count), selection.expression)
        rankings = [self._rescored(ids, query, count, selection) for ids, query in zip(lists, queries, strict=True)]
        return Ranking(*map(np.vstack, zip(*rankings, strict=True)))

    def _rescored(self, ids: np.ndarray, query: np.ndarray, count: int, selection: Selection) -> Ranking:
        parts = []
        for segment, allowed in zip(self.segments, selection.parts, strict=True):
            rows = np.searchsorted(segment.ids, ids).clip(max=len(segment.ids) - 1)
            rows = rows[(segment.ids[rows] == ids) & (True if allowed.mask is None else allowed.mask[rows])]
            parts.append(Ranking(segment.ids[rows][None], settle(segment.vectors, query, rows)[None]))
        ranking = Ranking.best_of(parts, count)
        # Path and count filters are applied only here, and may leave a list short. The collection then fills it.
        return ranking if ranking.ids.size == count else super().best(query[None], count, selection)
