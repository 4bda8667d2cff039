"""Running the app on waitress, so that a light request never waits behind heavy ones.

Each kind of request has its own queue and threads.
"""

import os
import re
from typing import Any
from urllib.parse import parse_qsl

from flask import Flask
from waitress import create_server
from waitress.task import ThreadedTaskDispatcher

from retrieval import limits

THREADS = {"light": min(4, max(2, os.cpu_count() or 1)), "images": 4, "map": 4, "bulk": 2}
"""Searches keep their core busy, so more threads than cores would only compete for the GIL."""
MAX_LIGHT_HITS = 1000
"""A search that goes deeper than this is a bulk request."""


def lane_of(method: str, path: str, query: str) -> str:
    if path.startswith("/api/map/"):
        return "map"
    if path.startswith(("/api/batch", "/api/export", "/api/count")):
        return "bulk"
    if method == "POST" or path.endswith(("/thumbnail", "/image", "/frame", "/heat")):
        return "images"
    parameters = dict(parse_qsl(query))
    depth = sum(
        int(number) for name in ("k", "offset") if re.fullmatch(r"[0-9]{1,9}", number := parameters.get(name, ""))
    )
    return "bulk" if depth > MAX_LIGHT_HITS or parameters.keys() & {"changed", "was", "now"} else "light"


class Lanes:
    """Stands in for waitress's one pool of threads."""

    def __init__(self) -> None:
        self._pools = {lane: ThreadedTaskDispatcher() for lane in THREADS}
        for lane, pool in self._pools.items():
            pool.set_thread_count(THREADS[lane])

    def add_task(self, channel: Any) -> None:
        request = channel.requests[0]
        lane = "light" if request.error else lane_of(request.command, request.path, request.query)
        self._pools[lane].add_task(channel)

    def shutdown(self) -> None:
        for pool in self._pools.values():
            pool.shutdown()


def make_server(app: Flask, host: str, port: int) -> Any:
    return create_server(
        app,
        host=host,
        port=port,
        _dispatcher=Lanes(),
        connection_limit=500,
        max_request_body_size=4 * limits.UPLOAD_BYTES,  # Up to here, the app answers in its own words.
        ident="skyseek",
    )
