"""Timing a whole process, with its peak memory."""

import os
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from retrieval.models.graphs import has_amx, has_vnni, instructions

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has bytecode, and so should a checkout.
SKYSEEK = Path(sys.executable).with_name("skyseek")
# A process inherits its parent's peak memory, so a small one starts the command.
TIMER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


class Run(NamedTuple):
    seconds: float
    megabytes: float


def run(*command: object, times: int = 1) -> Run:
    """The fastest of `times` runs."""
    timer = [sys.executable, "-c", TIMER, *map(str, command)]
    return min(Run(*map(float, subprocess.check_output(timer).split())) for _ in range(times))


def skyseek(*arguments: object, times: int = 1) -> Run:
    return run(SKYSEEK, "-q", *arguments, times=times)


@contextmanager
def serving(collection):
    """The port and process id of a server on loopback."""
    with subprocess.Popen([SKYSEEK, "serve", collection, "--port", "0"], stdout=subprocess.PIPE, text=True) as server:
        try:
            yield urlsplit(server.stdout.readline().split()[-1]).port, server.pid
        finally:
            server.kill()


def median_ms(work, inputs):
    times = []
    for one in inputs:
        start = time.perf_counter()
        work(one)
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times)


def cpu_description() -> str:
    """The cores, and the instructions that decide the speed of 8-bit arithmetic. X86_V3 is AVX2."""
    found = ", ".join(instructions()) or "no AVX2"
    return f"{len(os.sched_getaffinity(0))} cores, with {found}; VNNI: {has_vnni()}, AMX: {has_amx()}"


def row(*cells: object) -> None:
    print("|", " | ".join(f"{cell:,.2f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)
