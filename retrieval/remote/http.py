"""HTTP requests that are retried, stay on the server that was named, and keep a URL's secrets out of their errors."""

import errno
import hashlib
import http.client
import itertools
import random
import re
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, TypeVar
from urllib.parse import urljoin

import requests
from cachetools import LRUCache, TTLCache, cached
from urllib3.exceptions import HTTPError, InvalidHeader, NewConnectionError
from urllib3.util import Retry

from retrieval.location import without_secrets
from retrieval.remote.file import BLOCK_BYTES, CONNECTIONS, RemoteFile

TIMEOUTS = (10, 30)
"""Seconds to connect, and to wait for the next byte."""
FIRST_DELAY, MAX_DELAY, MAX_RETRY_AFTER = 0.25, 8, 120
ATTEMPTS, ATTEMPTS_TO_CONNECT, ATTEMPTS_WHEN_THROTTLED = 6, 4, 10
TEMPORARY_STATUSES = (408, 429, 500, 502, 503, 504)
_CHUNK_BYTES = 2**14

T = TypeVar("T")


class _Session(requests.Session):
    def get_redirect_target(self, response: requests.Response) -> str | None:
        target = super().get_redirect_target(response)
        # The test for sending credentials on is the one wanted here: the same host and port, or http to https.
        if target and self.should_strip_auth(response.url, address := urljoin(response.url, target)):
            response.close()
            reason = f"the server redirects to another one, which skyseek does not follow: {without_secrets(address)}"
            raise OSError(errno.EPERM, reason)
        return target


_session = _Session()
_session.headers["User-Agent"] = "skyseek"
for _scheme in ("http://", "https://"):
    _session.mount(_scheme, requests.adapters.HTTPAdapter(pool_maxsize=4 * CONNECTIONS))

# So that a thousand files on a server that is down do not each wait through their own retries.
_servers_down: TTLCache[str, OSError] = TTLCache(64, ttl=5)
_servers_lock = threading.Lock()


def request(url: str, read: Callable[[requests.Response], T], method: str = "GET", **options: Any) -> T:
    """Send a request and `read` its response, again after any temporary failure of either. Raises OSError."""
    server = "/".join(without_secrets(url).split("/")[:3])
    for attempt in itertools.count(1):
        with _servers_lock:
            if down := _servers_down.get(server):
                raise OSError(down.errno, down.strerror)
        delay = min(MAX_DELAY, FIRST_DELAY * 2 ** (attempt - 1)) * random.uniform(0.75, 1.25)
        try:
            with _session.request(method, url, stream=True, timeout=TIMEOUTS, **options) as response:
                if response.ok:
                    return read(response)
                error, attempts = _status_error(response.status_code)
                with suppress(InvalidHeader):
                    delay = max(delay, Retry().parse_retry_after(response.headers.get("Retry-After", "0")))
        except (requests.RequestException, HTTPError, ValueError) as failure:
            error, attempts = _connection_error(failure)
        if attempt >= attempts or delay > MAX_RETRY_AFTER:
            break
        time.sleep(delay)
    if error.errno == errno.EHOSTUNREACH:
        with _servers_lock:
            _servers_down[server] = error
    raise error  # Outside the handler, since the library's own error quotes the whole URL.


def read_body(response: requests.Response, max_bytes: int) -> bytes:
    body = bytearray()
    for chunk in response.iter_content(_CHUNK_BYTES):
        body += chunk
        if len(body) > max_bytes:
            raise OSError(errno.EFBIG, f"the response is over the limit of {max_bytes // 2**20} MiB")
    return bytes(body)


def forget_files() -> None:
    """Make the next reads ask the servers again."""
    with _servers_lock:
        _servers_down.clear()
    open_url.cache_clear()


class HttpFile(RemoteFile):
    def __init__(self, url: str, first_bytes: int = BLOCK_BYTES) -> None:
        """Ask for the start of the file, which also tells its size and version."""
        self._url = url

        def read_start(response: requests.Response) -> tuple[requests.Response, bytes]:
            return response, response.raw.read(first_bytes)

        response, self.header = request(url, read_start, headers=_range(0, first_bytes))
        self.has_ranges = response.status_code == http.HTTPStatus.PARTIAL_CONTENT
        size, self._version = _size(response), _version(response)
        stamp = f"{size}:{hashlib.sha256(self._version.encode() + self.header[:1024]).hexdigest()[:16]}"
        if size is None:  # Only the whole response can tell.
            self.has_ranges, size = False, _download(url, stamp).size
        is_first_block = len(self.header) == min(size, BLOCK_BYTES)
        super().__init__(without_secrets(url), size, stamp, self.header if is_first_block else None)

    def fetch(self, start: int, end: int) -> bytes:
        if not self.has_ranges:
            return _download(self._url, self.stamp).read(start, end)
        data = b""
        while (position := start + len(data)) < end:  # After a cut connection, only the rest is asked for.
            data += self._fetch_some(position, end)
        return data

    def _fetch_some(self, start: int, end: int) -> bytes:
        def read(response: requests.Response) -> bytes:
            if (_size(response), _version(response)) != (self.size, self._version):
                open_url.cache_clear()
                raise OSError(errno.ESTALE, "it changed on the server while it was being read")
            if not response.headers.get("Content-Range", "").startswith(f"bytes {start}-"):
                raise OSError(errno.EPROTO, "the server did not send the part of the file that was asked for")
            data = bytearray()
            with suppress(HTTPError):
                while len(data) < end - start and (part := response.raw.read1(end - start - len(data))):
                    data += part
            if not data:
                raise requests.ConnectionError
            return bytes(data)

        return request(self._url, read, headers=_range(start, end))


@cached(TTLCache(256, ttl=60), condition=threading.Condition())
def open_url(url: str) -> HttpFile:
    """The file at a URL. It is shared for a minute, so that each chunk or thumbnail does not fetch its header."""
    return HttpFile(url)


class _Download:
    """A whole file in a temporary one, from a server that cannot send parts of it."""

    def __init__(self, response: requests.Response) -> None:
        self._file: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115
        self._lock = threading.Lock()
        self._file.writelines(response.iter_content(2**20))
        self.size = self._file.tell()

    def read(self, start: int, end: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(end - start)


@cached(LRUCache(2 * CONNECTIONS), condition=threading.Condition())
def _download(url: str, stamp: str) -> _Download:
    return request(url, _Download)


def _range(start: int, end: int) -> dict[str, str]:
    return {"Range": f"bytes={start}-{end - 1}", "Accept-Encoding": "identity"}


def _size(response: requests.Response) -> int | None:
    is_part = response.status_code == http.HTTPStatus.PARTIAL_CONTENT
    match = re.search(r"\d+$", response.headers.get("Content-Range" if is_part else "Content-Length", ""))
    return int(match[0]) if match else None


def _version(response: requests.Response) -> str:
    return response.headers.get("ETag") or response.headers.get("Last-Modified", "")


def _status_error(status: int) -> tuple[OSError, int]:
    """The error for an HTTP status, and how many attempts it deserves."""
    reason = f"the server answered {status} {http.client.responses.get(status, '')}".rstrip()
    if status in (401, 403):
        return OSError(errno.EACCES, f"{reason}; a signed URL may have expired"), 1
    attempts = ATTEMPTS_WHEN_THROTTLED if status == 429 else ATTEMPTS if status in TEMPORARY_STATUSES else 1
    return OSError(errno.EIO, reason), attempts


def _connection_error(failure: Exception) -> tuple[OSError, int]:
    if isinstance(failure, requests.exceptions.SSLError):
        return OSError(errno.EPROTO, "the secure connection failed; the server's certificate may not be trusted"), 2
    if isinstance(failure, requests.TooManyRedirects):
        return OSError(errno.ELOOP, "the server redirects in a loop"), 1
    if isinstance(failure, ValueError):
        return OSError(errno.EINVAL, "it is not a valid URL"), 1
    if isinstance(failure, requests.Timeout):
        return OSError(errno.EHOSTUNREACH, "the server did not answer in time"), 2
    if failure.args and isinstance(getattr(failure.args[0], "reason", None), NewConnectionError):
        return OSError(errno.EHOSTUNREACH, "the server cannot be reached"), ATTEMPTS_TO_CONNECT
    return OSError(errno.ECONNRESET, "the connection to the server was cut"), ATTEMPTS
