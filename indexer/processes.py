"""Forked processes, for the Python work that would otherwise leave a card waiting on the GIL."""

import ctypes
import gc
import mmap
import pickle
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import closing, contextmanager
from multiprocessing import current_process, get_context
from queue import LifoQueue
from typing import Any, TypeVar

from indexer.parallel import Job, Result, cores, ordered_map
from retrieval.errors import SkyseekError

MOST_PROCESSES = 32
SLOT_BYTES = 64 * 2**20
PR_SET_PDEATHSIG = 1

Final = TypeVar("Final")

_inherited: tuple[Callable[[Any], Any], Sequence[Any], list[memoryview]]


def spare_processes() -> int:
    """Only Linux forks, and a spawned process would run the user's script again."""
    return min(MOST_PROCESSES, cores() - 1) if sys.platform == "linux" and not current_process().daemon else 0


@contextmanager
def in_processes(
    work: Callable[[Job], Result], jobs: Sequence[Job], processes: int, then: Callable[[Job, Result], Final]
) -> Iterator[Iterator[Final]]:
    """`then(job, work(job))` for each job, in order: `work` in a process forked on entering, and `then` in a thread.

    Arrays in a result lie in shared memory that is used again, so they last only until `then` returns.
    """
    slots, free = [memoryview(mmap.mmap(-1, SLOT_BYTES)) for _ in range(processes)], LifoQueue[int]()
    for number in range(processes):
        free.put(number)

    def finish(place: int) -> Final:
        slot = free.get()
        try:
            head, spans = pool.submit(_run, place, slot).result()
            return then(jobs[place], pickle.loads(head, buffers=[slots[slot][span] for span in spans]))
        finally:
            free.put(slot)

    try:
        with ProcessPoolExecutor(processes, get_context("fork"), _start, (work, jobs, slots)) as pool:
            pool.submit(int)  # The first job makes it fork, which is safest before more threads start.
            with closing(ordered_map(finish, range(len(jobs)), processes)) as results:
                yield results
    except BrokenExecutor as error:
        raise SkyseekError("A reading process was killed, perhaps for lack of memory. A rerun goes on.") from error


def die_with_parent(*_: object) -> None:
    """After a kill, a process would wait for ever on its pipe, and keep the collection's lock."""
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def _start(work: Callable[[Any], Any], jobs: Sequence[Any], slots: list[memoryview]) -> None:
    global _inherited
    _inherited = work, jobs, slots
    die_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.freeze()  # Collecting would touch, and so copy, all of the parent's objects.
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)  # Its pool's threads do not survive a fork.


def _run(place: int, slot: int) -> tuple[bytes, list[slice]]:
    work, jobs, slots = _inherited
    spans: list[slice] = []

    def goes_by_pipe(buffer: pickle.PickleBuffer) -> bool:
        data, start = buffer.raw(), spans[-1].stop if spans else 0
        if start + len(data) > SLOT_BYTES:
            return True
        spans.append(slice(start, start + len(data)))
        slots[slot][spans[-1]] = data
        return False

    return pickle.dumps(work(jobs[place]), 5, buffer_callback=goes_by_pipe), spans
