"""A compressed index on disk: FAISS's own file and, after a large one, a table by which it is read a list at a time.

The table lets a first query on ten million vectors read only the lists that it probes.
"""

import struct
import threading
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import faiss
import numpy as np
from safetensors.numpy import load, save

from retrieval.files import replacing
from retrieval.store.health import is_intact

LARGEST_READ_WHOLE = 16 * 2**20
_ENDING = struct.Struct("<QI8s")  # The table's length and CRC-32, and the mark.
_MARK = b"skylists"


class DamagedIndex(Exception):
    pass


class IndexFile:
    def __init__(self, path: Path, checksum: str) -> None:
        self._lock, self.unread = threading.Lock(), dict[int, list[int]]()
        try:
            self._data = np.memmap(path, mode="r")  # Through Python, since FAISS cannot open every path itself.
            length, crc, mark = _ENDING.unpack(self._data[-_ENDING.size :].tobytes())
        except (OSError, ValueError, struct.error) as error:
            raise DamagedIndex from error
        table = self._data[-_ENDING.size - length : -_ENDING.size] if mark == _MARK else None
        if not (is_intact(path, checksum) if table is None else zlib.crc32(table.data) == crc):
            raise DamagedIndex
        parts = {"index": self._data} if table is None else load(table.tobytes())
        self.index: Any = faiss.deserialize_index(parts["index"])
        if table is not None:
            self.unread = dict(enumerate(parts["lists"].tolist()))

    def read_lists(self, numbers: Iterable[int]) -> None:
        """A list must be read before a search probes it."""
        lists: Any = faiss.extract_index_ivf(self.index).invlists
        with self._lock:
            for number in self.unread.keys() & numbers:
                rows, ids, codes, end, crc = self.unread[number]
                if zlib.crc32(self._data[ids:end].data) != crc:
                    raise DamagedIndex
                lists.resize(number, rows)
                faiss.memcpy(lists.get_ids(number), faiss.swig_ptr(self._data[ids:]), 8 * rows)
                faiss.memcpy(lists.get_codes(number), faiss.swig_ptr(self._data[codes:]), end - codes)
                del self.unread[number]


def write_index(index: Any, path: Path) -> None:
    """This empties `index` if it is large."""
    data = faiss.serialize_index(index)
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write(data.data)
        if len(data) > LARGEST_READ_WHOLE:
            table = _table(index, data)
            file.write(table + _ENDING.pack(len(table), zlib.crc32(table), _MARK))


def _table(index: Any, data: np.ndarray) -> bytes:
    """The index without its rows, and where each list lies in `data`.

    FAISS writes the lists last: for each, the ids and then the codes, both after their length.
    """
    inverted: Any = faiss.extract_index_ivf(index)
    sizes = [inverted.invlists.list_size(number) for number in range(inverted.nlist)]
    index.reset()
    empty = faiss.serialize_index(index)
    place, lists = len(empty) - 16 * len(sizes), []
    for rows in sizes:
        ids, codes = place + 8, place + 16 + 8 * rows
        if struct.unpack_from("<Q", data.data, place) != (rows,):
            raise RuntimeError("This release of FAISS lays out its lists in an unknown way.")
        place = codes + struct.unpack_from("<Q", data.data, codes - 8)[0]
        lists.append((rows, ids, codes, place, zlib.crc32(data[ids:place].data)))
    return save({"index": empty, "lists": np.array(lists, np.int64)})
