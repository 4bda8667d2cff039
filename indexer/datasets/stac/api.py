"""Searching a STAC API through pystac-client."""

import json
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import parse_qs, urljoin, urlsplit

from pystac_client import ItemSearch
from pystac_client.stac_api_io import StacApiIO

from indexer.datasets.stac.narrowing import Json, Narrowing
from retrieval.location import is_url
from retrieval.remote.assets import read_json

PAGE_SIZE = 100


def search_pages(
    url: str, method: str, narrowing: Narrowing, collection: str | None, conformance: Sequence[str]
) -> Iterator[Json]:
    """Each page of results. Raises OSError if one cannot be read, since a part of them would look like all."""
    parameters: dict[str, Any] = {
        "limit": PAGE_SIZE,
        "collections": collection and [collection],
        "bbox": narrowing.bbox,
    }
    if narrowing.after or narrowing.before:
        parameters["datetime"] = f"{narrowing.after or '..'}/{narrowing.before or '..'}"
    if narrowing.max_cloud is not None and any("#query" in str(name) for name in conformance):
        parameters["query"] = {"eo:cloud_cover": {"lte": narrowing.max_cloud}}
    given = set(parse_qs(urlsplit(url).query))  # What the URL already asks for is not asked twice.
    given |= {"bbox"} if "intersects" in given else set()
    parameters = {name: value for name, value in parameters.items() if name not in given}
    yield from ItemSearch(url, method=method, stac_io=_RetryingIO(url), **parameters).pages_as_dicts()


class _RetryingIO(StacApiIO):
    """Sends pystac-client's requests through skyseek's own, which retry and keep secrets out of errors."""

    def __init__(self, url: str) -> None:
        super().__init__()
        self._url = url
        self._sent: set[str] = set()

    def request(
        self,
        href: str,
        method: str | None = None,
        headers: dict[str, str] | None = None,
        parameters: Json | None = None,
    ) -> str:
        url, method = urljoin(self._url, href), (method or "GET").upper()
        if not is_url(url) or method not in ("GET", "POST"):
            raise OSError("its link to the next page is not an HTTP request for one")
        if (request := repr((url, headers, parameters))) in self._sent:
            raise OSError("its pages link to one another in a loop")
        self._sent.add(request)
        page, _ = read_json(url, method, headers=headers, **{"json" if method == "POST" else "params": parameters})
        if not isinstance(page, dict) or not isinstance(page.get("features"), list):
            raise OSError("its answer is not a page of STAC items")
        return json.dumps(page)
