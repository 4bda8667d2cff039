"""Timing a whole process, with its peak memory."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

SKYSEEK = Path(sys.executable).with_name("skyseek")


class Run(NamedTuple):
    seconds: float
    megabytes: float


def run(*command: object, times: int = 1) -> Run:
    """The fastest of `times` runs."""
    runs = []
    for _ in range(times):
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise SystemExit(f"{command} failed.")
        runs.append(Run(time.perf_counter() - start, usage.ru_maxrss / 1024))
    return min(runs)


def skyseek(*arguments: object, times: int = 1) -> Run:
    return run(SKYSEEK, "-q", *arguments, times=times)


def median_ms(work, inputs):
    times = []
    for one in inputs:
        start = time.perf_counter()
        work(one)
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times)


def row(*cells: object) -> None:
    print("|", " | ".join(f"{cell:,.2f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)
