"""Spreading work over this machine's cores, in threads."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def ordered_map(
    work: Callable[[Job], Result], jobs: Iterable[Job], threads: int | None = None
) -> Generator[Result, None, None]:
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
