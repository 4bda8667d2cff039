"""A remote file, read by byte range through a cache of blocks that are fetched several at once."""

import io
import itertools
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor

from cachetools import LRUCache

BLOCK_BYTES = 2**16
MAX_BLOCKS_PER_REQUEST = 16
MAX_PREFETCH_BYTES = 32 * 2**20
CACHE_BYTES = 256 * 2**20
CONNECTIONS = 12

_Block = tuple[Future[bytes], int]
"""The request that holds a block, and the block's offset in the response."""

_blocks: LRUCache[tuple[int, int], _Block] = LRUCache(CACHE_BYTES // BLOCK_BYTES)
_blocks_lock = threading.Lock()
_requests = ThreadPoolExecutor(CONNECTIONS, thread_name_prefix="skyseek-fetch")
_file_numbers = itertools.count()


class RemoteFile(ABC):
    """One version of a file. Threads may share it."""

    def __init__(self, name: str, size: int, stamp: str, first_block: bytes | None = None) -> None:
        self.name, self.size, self.stamp = name, size, stamp
        self._number = next(_file_numbers)
        if first_block is not None:
            fetched: Future[bytes] = Future()
            fetched.set_result(first_block)
            with _blocks_lock:
                _blocks[self._number, 0] = fetched, 0

    @abstractmethod
    def fetch(self, start: int, end: int) -> bytes:
        """Exactly these bytes, from the server. Raises OSError."""

    def read(self, start: int, end: int) -> bytes:
        end = min(end, self.size)
        blocks = self._request(_block_numbers(start, end))
        data = b"".join(request.result()[offset : offset + BLOCK_BYTES] for request, offset in blocks)
        return data[start % BLOCK_BYTES :][: end - start]

    def prefetch(self, ranges: Iterable[tuple[int, int]]) -> None:
        """Start fetching these byte ranges, first ones first, without waiting for them."""
        numbers = dict.fromkeys(
            number for start, end in ranges for number in _block_numbers(start, min(end, self.size))
        )
        self._request(list(numbers)[: MAX_PREFETCH_BYTES // BLOCK_BYTES])

    def _request(self, numbers: Iterable[int]) -> list[_Block]:
        """Each block, with one request for each run of neighbours that are not yet cached."""
        with _blocks_lock:
            blocks = {number: _blocks.get((self._number, number)) for number in numbers}
            missing = [number for number, block in blocks.items() if not block or _has_failed(block[0])]
            for run in _runs(missing):
                request = _requests.submit(self.fetch, run.start * BLOCK_BYTES, min(run.stop * BLOCK_BYTES, self.size))
                for number in run:
                    blocks[number] = _blocks[self._number, number] = request, (number - run.start) * BLOCK_BYTES
        return [block for block in blocks.values() if block]


class RemoteStream(io.RawIOBase):
    """A position in a remote file. While it is read in order, it can read further and further ahead."""

    def __init__(self, file: RemoteFile, reads_ahead: bool) -> None:
        self._file, self._reads_ahead = file, reads_ahead
        self._position = self._read_in_order = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._file.size)[whence]
        if position != self._position:
            self._position, self._read_in_order = position, 0
        return position

    def read(self, size: int = -1) -> bytes:
        start = self._position
        end = self._file.size if size < 0 else start + size
        if self._reads_ahead and (ahead := self._read_in_order // BLOCK_BYTES * BLOCK_BYTES):
            step = min(ahead, MAX_BLOCKS_PER_REQUEST * BLOCK_BYTES)
            self._file.prefetch([(start, (end + min(ahead, 4 * step)) // step * step)])
        data = self._file.read(start, end)
        self._position += len(data)
        self._read_in_order += len(data)
        return data


def _block_numbers(start: int, end: int) -> range:
    return range(start // BLOCK_BYTES, -(-end // BLOCK_BYTES) if end > start else 0)


def _runs(numbers: list[int]) -> list[range]:
    runs: list[range] = []
    for number in numbers:
        if runs and runs[-1].stop == number and len(runs[-1]) < MAX_BLOCKS_PER_REQUEST:
            runs[-1] = range(runs[-1].start, number + 1)
        else:
            runs.append(range(number, number + 1))
    return runs


def _has_failed(request: Future[bytes]) -> bool:
    return request.done() and request.exception() is not None
