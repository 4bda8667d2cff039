"""A cold `skyseek search` on collections of each size, beside importing torch.

python -m benchmarks.opening COLLECTION...
"""

import subprocess
import sys

from benchmarks.measure import row, run, skyseek

QUERY = "boats in a harbr"
"""Misspelt, since stemming and suggesting are the slow case."""
OPENING = f"""
import logging, sys, time, faiss, onnxruntime
from retrieval import Collection
logging.disable()
start = time.perf_counter()
Collection.open(sys.argv[1], "cpu").search({QUERY!r})
print(time.perf_counter() - start)
"""

torch = run(sys.executable, "-c", "import torch", times=5)
row("collection", "open and one query, seconds", "whole command, seconds", "peak MB", "`import torch` takes")
for path in sys.argv[1:]:
    cold = skyseek("search", path, QUERY, times=5)
    opening = min(float(subprocess.check_output([sys.executable, "-c", OPENING, path])) for _ in range(5))
    row(path, f"{opening:.3f}", cold.seconds, cold.megabytes, f"{torch.seconds / cold.seconds:.1f}x")
