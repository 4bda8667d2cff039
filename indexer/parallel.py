"""Spreading work over this machine's cores."""

import ctypes
import os
import shutil
import signal
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

SHARED_BYTES_A_PROCESS = 128 * 2**20
PR_SET_PDEATHSIG = 1

Job = TypeVar("Job")
Result = TypeVar("Result")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_order(work: Callable[[Job], Result], jobs: Iterable[Job], threads: int | None = None) -> Iterator[Result]:
    """Like `map`, with a thread to a core and only a few jobs ahead. Decoders and encoders release the GIL."""
    threads = threads or cores()
    pool, running = ThreadPoolExecutor(threads), deque[Future[Result]]()
    try:
        for job in jobs:
            running.append(pool.submit(work, job))
            if len(running) > 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def spare_processes() -> int:
    """How many processes can feed a card. Only Linux forks, and a spawned one would run the user's script again."""
    if sys.platform != "linux":
        return 0
    return min(cores() - 1, shutil.disk_usage("/dev/shm").free // SHARED_BYTES_A_PROCESS)


def in_processes(work: Callable[[Job], Result], jobs: Sequence[Job], processes: int) -> Iterator[Result]:
    """Like `in_order`, for work that holds the GIL; with no `processes`, like `map`. Tensors come back uncopied."""
    if not processes:
        return map(work, jobs)
    from torch.utils.data import DataLoader

    def run(place: Any) -> Result:
        return work(jobs[place])

    places: Any = range(len(jobs))
    forking: dict[str, Any] = {"multiprocessing_context": "fork", "worker_init_fn": _die_with_parent}
    return iter(DataLoader(places, None, collate_fn=run, num_workers=processes, **forking))


def _die_with_parent(_: int) -> None:
    """After a kill, a worker would wait for ever on a full pipe, and keep the collection's lock."""
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
