"""Spreading work over this machine's cores: on threads, or in processes where Python itself is the bottleneck."""

import ctypes
import gc
import os
import shutil
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from multiprocessing import current_process, get_context
from typing import Any, TypeVar

from retrieval.errors import SkyseekError

MAX_PROCESSES = 32
SHARED_BYTES_PER_PROCESS = 128 * 2**20
PR_SET_PDEATHSIG = 1

Job = TypeVar("Job")
Result = TypeVar("Result")

_worker = threading.local()


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def ordered_map(
    work: Callable[[Job], Result], jobs: Iterable[Job], threads: int | None = None
) -> Generator[Result, None, None]:
    """Like `map`, with a thread for each core and only a few jobs ahead. Decoders and encoders release the GIL.

    Closing it does not wait for the running jobs. A long one should call `raise_if_cancelled` now and then.
    """
    threads, cancelled, running = threads or cores(), threading.Event(), deque[Future[Result]]()
    pool = ThreadPoolExecutor(threads, initializer=setattr, initargs=(_worker, "cancelled", cancelled))
    try:
        for job in jobs:
            running.append(pool.submit(work, job))
            if len(running) > 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        cancelled.set()
        pool.shutdown(wait=False, cancel_futures=True)


def raise_if_cancelled() -> None:
    """Within a job of `ordered_map`: stop if its result is no longer wanted, as after Ctrl-C."""
    if (cancelled := getattr(_worker, "cancelled", None)) and cancelled.is_set():
        raise CancelledError


def spare_processes() -> int:
    """Only Linux forks, and a spawned process would run the user's script again."""
    return min(MAX_PROCESSES, cores() - 1) if sys.platform == "linux" and not current_process().daemon else 0


@contextmanager
def process_pool(processes: int) -> Iterator[ProcessPoolExecutor]:
    pool = ProcessPoolExecutor(processes, get_context("fork"), _start_process)
    try:
        yield pool
    except BrokenExecutor as error:
        raise _killed() from error
    finally:
        pool.shutdown(cancel_futures=True)


def loader_processes() -> int:
    """How many processes `prefetch` uses. Their results pass through /dev/shm, which is small in a container."""
    return spare_processes() and min(spare_processes(), shutil.disk_usage("/dev/shm").free // SHARED_BYTES_PER_PROCESS)


def prefetch(work: Callable[[Job], Result], jobs: Sequence[Job]) -> Iterator[Result]:
    """Like `map`, in a DataLoader's processes, to keep a GPU fed. Tensors in the results are not copied."""
    from torch.utils.data import DataLoader

    if not (processes := loader_processes()):
        return map(work, jobs)
    forking: dict[str, Any] = {"multiprocessing_context": "fork", "worker_init_fn": _start_process}
    collate: Any = work  # With no batch size, a DataLoader hands each job alone to this function.
    return _reporting_kills(iter(DataLoader(jobs, None, collate_fn=collate, num_workers=processes, **forking)))  # type: ignore[arg-type]


def _reporting_kills(results: Iterator[Result]) -> Iterator[Result]:
    try:
        yield from results
    except RuntimeError as error:
        if "DataLoader worker (pid" in str(error):
            raise _killed() from error
        raise


def _killed() -> SkyseekError:
    return SkyseekError("A reading process was killed, perhaps for lack of memory. Run the command again to resume.")


def _start_process(*_: object) -> None:
    # If it outlived a killed parent, it would wait for ever on its pipe and keep the collection's lock.
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.freeze()  # Collecting would touch, and so copy, all of the parent's objects.
