"""A web server on loopback that serves a folder by byte range, and can be slow or fail as real servers do."""

import json
import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

CUT = "cut"
"""As a fault: send half of the response and close the connection."""


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: dict
    body: dict
    bytes_sent: int = 0


class WebServer:
    """`fault(request)` may return CUT, or a status and headers. `routes` has a function to JSON for each path."""

    def __init__(self, folder, latency=0, has_ranges=True):
        self.folder, self.latency, self.has_ranges = folder, latency, has_ranges
        self.requests, self.routes, self.fault = [], {}, lambda request: None
        self._port = 0

    def start(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", self._port), _Handler, bind_and_activate=False)
        self._server.request_queue_size, self._server.owner, self._server.is_running = 64, self, True
        self._server.server_bind()
        self._server.server_activate()
        self._port = self._server.server_port
        self.url = f"http://127.0.0.1:{self._port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self._server.is_running = False
        self._server.shutdown()
        self._server.server_close()

    def bytes_sent(self, suffix=""):
        return sum(request.bytes_sent for request in self.requests if request.path.endswith(suffix))

    def answer(self, request):
        if request.path in self.routes:
            return 200, {"Content-Type": "application/json"}, json.dumps(self.routes[request.path](request)).encode()
        if not (path := self.folder / request.path.lstrip("/")).is_file():
            return 404, {}, b""
        size, headers = path.stat().st_size, {"ETag": f'"{path.stat().st_mtime_ns}"'}
        if not (self.has_ranges and (asked := re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers.get("Range", "")))):
            return 200, headers, path.read_bytes()
        start, last = int(asked[1]), min(int(asked[2]), size - 1)
        with path.open("rb") as file:
            file.seek(start)
            return 206, headers | {"Content-Range": f"bytes {start}-{last}/{size}"}, file.read(last + 1 - start)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        if not self.server.is_running:  # A connection that was kept open.
            self.close_connection = True
            return
        owner, address = self.server.owner, urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        request = Request(self.command, unquote(address.path), dict(parse_qsl(address.query)), dict(self.headers), body)
        owner.requests.append(request)
        time.sleep(owner.latency)
        fault = owner.fault(request)
        status, headers, content = (*fault, b"") if fault and fault != CUT else owner.answer(request)
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        if fault == CUT:
            content, self.close_connection = content[: len(content) // 2], True
        if self.command != "HEAD":
            request.bytes_sent = len(content)
            self.wfile.write(content)

    do_POST = do_HEAD = do_GET

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass
