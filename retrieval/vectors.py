"""Giving out a collection's vectors: as arrays, and as GeoParquet with each item's fields."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple, get_args, get_origin

import numpy as np

from retrieval.files import replacing
from retrieval.filters import Compare, Filter
from retrieval.models.region.detections import from_stored
from retrieval.query import Hit, Query
from retrieval.search.reader import Reader
from retrieval.store.items import read_hits
from retrieval.store.selection import select
from retrieval.terminal import log, progress

ROWS_PER_GROUP = 16_384
"""One row group is in memory at a time."""


class Vectors(NamedTuple):
    ids: np.ndarray
    """[N], ascending."""
    vectors: np.ndarray
    """[N, D] in float32, of unit length."""


def listing(target: str = "images", **filters: Any) -> Query:
    """A query for all of a set that passes the filters, of which there may be none."""
    return Query(target=target, filter=Filter(**filters) or Filter(split="all"))


def read_vectors(reader: Reader, query: Query) -> Vectors:
    ids = _passing(reader, query := reader.retargeted(query))
    return Vectors(ids, _vectors(reader, query.target, ids))


def export_items(reader: Reader, query: Query, path: Path) -> int:
    """Write every item that passes the query's filter, and return how many there were."""
    ids = _passing(reader, query := reader.retargeted(query))
    placed = select(reader.catalog, query.target, [Compare("south", ">=", -90)])

    def groups() -> Iterator[list[Hit]]:
        with progress("Exporting", len(ids)) as advance:
            for start in range(0, len(ids), ROWS_PER_GROUP):
                some = ids[start : start + ROWS_PER_GROUP].tolist()
                yield reader.labelled(read_hits(reader.catalog, [(id, 0.0) for id in some]), query)
                advance(len(some))

    _write(reader, query.target, groups(), path, placed=bool(np.isin(ids, placed).any()), scored=False)
    return len(ids)


def export_hits(reader: Reader, target: str, hits: Sequence[Hit], path: Path) -> None:
    _write(reader, target, [hits] if hits else [], path, placed=any(hit.bounds for hit in hits), scored=True)


def _passing(reader: Reader, query: Query) -> np.ndarray:
    reader.snapshot.model_for(query.target)
    selection = reader.select(query)
    for notice in selection.notices:
        log.warning(notice)
    return reader.snapshot.sets[query.target].ids(selection)


def _vectors(reader: Reader, target: str, ids: np.ndarray | Sequence[int]) -> np.ndarray:
    """A region's is given without the confidence that is folded into its stored vector."""
    stored = reader.snapshot.sets[target].vectors(ids)
    return from_stored(stored) if target == "regions" else stored


def _write(
    reader: Reader, target: str, groups: Iterable[Sequence[Hit]], path: Path, placed: bool, scored: bool
) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq
    import shapely

    from retrieval.areas import footprints

    left_out = {"corners"} if scored else {"corners", "score", "earlier_id", "earlier_date"}
    columns = {one.name: _arrow_type(one.type) for one in fields(Hit) if one.name not in left_out}
    dimension = max(1, _vectors(reader, target, []).shape[1])
    schema = pa.schema(columns | {"vector": pa.list_(pa.float32(), dimension)})
    if placed:
        # With no `crs`, GeoParquet's coordinates are longitude and latitude in WGS 84.
        geometry = {"geometry": {"encoding": "WKB", "geometry_types": []}}
        about = {"version": "1.1.0", "primary_column": "geometry", "columns": geometry}
        schema = schema.append(pa.field("geometry", pa.binary())).with_metadata({"geo": json.dumps(about)})
    with (
        replacing(path) as scratch,
        scratch.open("wb") as file,
        pq.ParquetWriter(file, schema, use_dictionary=list(columns)) as writer,
    ):
        for hits in groups:
            values: dict[str, Any] = {name: [getattr(hit, name) for hit in hits] for name in columns}
            vectors = _vectors(reader, target, values["id"])
            values["vector"] = pa.FixedSizeListArray.from_arrays(vectors.ravel(), dimension)
            if placed:
                values["geometry"] = shapely.to_wkb(footprints([(hit.bounds, hit.corners) for hit in hits]))
            writer.write_table(pa.table(values, schema))


def _arrow_type(annotation: Any) -> Any:
    """Of a field of `Hit`, such as `str | None` or `tuple[int, ...]`."""
    import pyarrow as pa

    if parts := get_args(annotation):
        return pa.list_(_arrow_type(parts[0])) if get_origin(annotation) is tuple else _arrow_type(parts[0])
    return {int: pa.int64(), float: pa.float64(), str: pa.string(), bool: pa.bool_()}[annotation]
