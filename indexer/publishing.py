"""`publish`: load a collection's vectors and filter fields into Milvus."""

from pathlib import Path

from retrieval import Collection
from retrieval.search.milvus import Milvus


def publish(collection: str | Path, milvus: str) -> dict[str, int]:
    """Return how many rows were `sent` and `removed`. A run that was cut short resumes where it stopped."""
    with Collection.open(collection, "cpu") as opened, opened.reading() as reader:
        return Milvus(milvus).publish(reader.catalog, reader.snapshot.sets)
