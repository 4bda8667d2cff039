"""This checkout beside another one: indexing, a cold search, serving, and finding objects.

    git worktree add /tmp/other COMMIT
    python -m benchmarks.releases /tmp/other CAPTIONED_JPEGS FRAMES

Both run in this virtual environment, each with its own bundled models.
"""

import http.client
import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

from benchmarks.measure import cpu_description, row, serving, skyseek

TEXTS = [f"{a} {b}" for a in ("a road near", "many", "trees and", "some white") for b in ("boats", "planes", "houses")]
CLIENTS, REQUESTS = 8, 150


def serve_seconds(collection):
    def client(_):
        connection = http.client.HTTPConnection("127.0.0.1", port)
        for number in range(REQUESTS):
            connection.request("GET", f"/api/search?q={quote(TEXTS[number % len(TEXTS)])}")
            response = connection.getresponse()
            assert response.read() and response.status == 200  # noqa: PT018

    with serving(collection) as (port, _), ThreadPoolExecutor(CLIENTS) as pool:
        client(0)
        start = time.perf_counter()
        list(pool.map(client, range(CLIENTS)))
        return time.perf_counter() - start


def seconds(checkout, images, frames):
    os.environ["PYTHONPATH"] = str(checkout)
    with tempfile.TemporaryDirectory() as scratch:
        scenes = Path(scratch, "a.sky")
        return {
            "index": skyseek("index", images, "-o", scenes).seconds,
            "a cold search": skyseek("search", scenes, "boats in a harbor", times=7).seconds,
            "a cold search, misspelt": skyseek("search", scenes, "boats in a harbr", times=3).seconds,
            f"{CLIENTS * REQUESTS:,} searches by HTTP": serve_seconds(scenes),
            "index --regions": skyseek("index", frames, "-o", Path(scratch, "b.sky"), "--regions").seconds,
        }


other, this = (seconds(checkout, *sys.argv[2:4]) for checkout in (Path(sys.argv[1]).resolve(), Path.cwd()))
print(cpu_description())
row("seconds", "the other", "this checkout", "this one is")
for job in this:
    row(job, other[job], this[job], f"{other[job] / this[job]:.2f}x")
