"""A segment: ids and float16 vectors in an HDF5 file, written once and read by memory map."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from retrieval.errors import CollectionError
from retrieval.files import replacing


class Segment(NamedTuple):
    ids: np.ndarray
    """[N], ascending."""
    vectors: np.ndarray
    """[N, D]"""


def write_segment(path: Path, rows: int, dimension: int, blocks: Iterable[Segment]) -> None:
    # Through a Python file, so that a full disk is an ordinary OSError.
    with replacing(path) as scratch, scratch.open("wb+") as raw, h5py.File(raw, "w") as file:
        ids, vectors = (
            file.create_dataset("ids", (rows,), "<i8"),
            file.create_dataset("vectors", (rows, dimension), "<f2"),
        )
        start = 0
        for block in blocks:
            end = start + len(block.ids)
            ids[start:end], vectors[start:end] = block.ids, block.vectors.astype(np.float16, copy=False)
            start = end


def open_segment(path: Path, rows: int) -> Segment:
    try:
        with h5py.File(path, "r", locking=False) as file:
            places = [(data.id.get_offset(), data.dtype, data.shape) for data in (file["ids"], file["vectors"])]
        whole = np.memmap(path, mode="r")
        segment = Segment(
            *(np.frombuffer(whole, dtype, math.prod(shape), at).reshape(shape) for at, dtype, shape in places)
        )
        if len(segment.ids) != rows or len(segment.vectors) != rows:
            raise ValueError("wrong number of rows")
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise CollectionError(f"{path} is missing or damaged. Run `skyseek index` again to rebuild it.") from error
    return segment
