import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

import psutil
import pytest

from indexer import parallel
from indexer.parallel import ordered_map, prefetch, process_pool, raise_if_cancelled
from retrieval import SkyseekError

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


def kill_itself(_):
    os.kill(os.getpid(), signal.SIGKILL)


def test_closing_a_map_stops_its_running_jobs():
    started, stopped = threading.Event(), threading.Event()

    def work(job):
        if not job:
            return started.wait()
        try:
            started.set()
            while not stopped.wait(0.01):
                raise_if_cancelled()
        finally:
            stopped.set()

    results = ordered_map(work, range(2), threads=2)
    next(results)
    results.close()
    assert stopped.wait(10)


@linux_only
def test_prefetched_results_come_in_order_from_other_processes(monkeypatch):
    monkeypatch.setattr(parallel, "cores", lambda: 3)
    numbers, processes = zip(*prefetch(lambda job: (job, os.getpid()), range(9)), strict=True)
    assert numbers == tuple(range(9))
    assert os.getpid() not in processes


@linux_only
def test_a_killed_process_gives_an_error_in_words(monkeypatch):
    monkeypatch.setattr(parallel, "cores", lambda: 2)
    with pytest.raises(SkyseekError, match="was killed"), process_pool(2) as pool:
        list(pool.map(kill_itself, range(9)))
    with pytest.raises(SkyseekError, match="was killed"):
        list(prefetch(kill_itself, range(9)))


@linux_only
def test_processes_end_when_their_parent_is_killed():
    script = """
import os, time
from indexer.parallel import process_pool
with process_pool(1) as pool:
    print(pool.submit(os.getpid).result(), flush=True)
    time.sleep(60)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        worker = psutil.Process(int(parent.stdout.readline()))
        parent.kill()
        # The pipe closes when the last process that holds it has ended.
        assert parent.communicate(timeout=3)[0] == b""
    # A process closes its files a moment before it becomes a zombie, and may be reaped at any time after.
    deadline = time.monotonic() + 5
    with suppress(psutil.NoSuchProcess):
        while worker.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.01)
