import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from retrieval.errors import ImageError, UnavailableError
from retrieval.imagery.open import open_image
from retrieval.location import Asset
from retrieval.remote import http
from tests.generated_data import write_raster
from tests.generated_imagery import shown
from tests.web_server import CUT, WebServer

NOISE = np.random.default_rng(0).integers(1, 256, (3, 1536, 1536), np.uint8)
PIXELS = NOISE.transpose(1, 2, 0)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    write_raster(folder / "a.tif", NOISE, driver="COG", blocksize=256, compress="none")
    return folder


@pytest.fixture
def server(served, monkeypatch):
    monkeypatch.setattr(http, "FIRST_DELAY", 0.001)
    http.forget_files()
    with WebServer(served) as running:
        yield running


def asset(server, name="a.tif"):
    return Asset(name.partition("?")[0], (f"{server.url}/{name}",))


def test_a_window_or_a_preview_fetches_a_small_part_of_a_cog(server):
    with open_image(asset(server)) as image:
        assert np.array_equal(image.read((800, 800, 1000, 1000), (200, 200)), PIXELS[800:1000, 800:1000])
        image.preview(None, 48)
    assert server.bytes_sent() < NOISE.size / 8
    assert {request.path for request in server.requests} == {"/a.tif"}


def test_prefetching_asks_for_several_parts_at_once_and_for_no_byte_twice(server):
    boxes = [(x, y, x + 256, y + 256) for y in range(0, 1280, 192) for x in range(0, 1280, 192)]
    with open_image(asset(server)) as image:
        together, count = threading.Barrier(4, timeout=20), itertools.count()
        server.fault = lambda _: next(count) < 4 and together.wait() and None
        image.prefetch(boxes)
        for x0, y0, x1, y1 in boxes:
            assert np.array_equal(image.read((x0, y0, x1, y1), (256, 256)), PIXELS[y0:y1, x0:x1])
    assert not together.broken
    assert len(server.requests) < 15
    assert server.bytes_sent() < 1.05 * NOISE.size


@pytest.mark.parametrize("fault", [(429, {"Retry-After": 0}), (503, {}), (500, {}), CUT])
def test_temporary_failures_are_retried(server, fault):
    seen = set()

    def fail_each_range_once(request):
        end = request.headers["Range"].partition("-")[2]
        return None if end in seen else seen.add(end) or fault

    server.fault = fail_each_range_once
    assert np.array_equal(shown(asset(server)), PIXELS)
    assert len(server.requests) == 2 * len(seen)


def test_a_cut_connection_is_resumed_and_not_begun_again(server):
    file = http.open_url(f"{server.url}/a.tif")
    server.fault = lambda request: CUT if len(server.requests) < 10 else None
    assert file.read(2**16, 2**20) == (server.folder / "a.tif").read_bytes()[2**16 : 2**20]
    assert server.bytes_sent() == 2**20


def test_retry_after_is_obeyed(server, monkeypatch):
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    server.fault = lambda _: (429, {"Retry-After": 7}) if len(server.requests) == 1 else None
    http.open_url(f"{server.url}/a.tif")
    assert max(waits) == 7


@pytest.mark.parametrize(("status", "requests"), [(403, 1), (404, 1), (503, http.ATTEMPTS)])
def test_a_lasting_failure_gives_its_status_and_not_the_signature(server, status, requests):
    server.fault = lambda _: (status, {})
    with pytest.raises(UnavailableError, match=str(status)) as raised:
        open_image(asset(server, "a.tif?sig=secret"))
    assert "secret" not in f"{raised.value} {raised.value.__cause__} {raised.value.__cause__.__context__}"
    assert len(server.requests) == requests


def test_a_server_that_goes_down_is_not_taken_for_a_damaged_file(server):
    with open_image(asset(server)) as image:
        server.stop()
        with pytest.raises(UnavailableError, match="cannot be reached"):
            image.preview(None, 2000)
    server.start()
    http.forget_files()
    assert np.array_equal(shown(asset(server)), PIXELS)


def test_two_versions_of_a_file_are_never_mixed(server):
    with open_image(asset(server)) as image:
        (server.folder / "a.tif").touch()
        with pytest.raises(UnavailableError, match="changed on the server"):
            image.preview(None, 2000)


def test_a_server_without_ranges_is_asked_for_the_whole_file_once(server):
    server.has_ranges = False
    assert np.array_equal(shown(asset(server)), PIXELS)
    assert len(server.requests) == 2  # The first is dropped after the header.


def test_a_redirect_is_followed_only_on_the_same_server(server):
    with WebServer(server.folder) as other:
        targets = {"/moved.tif": "/a.tif", "/away.tif": f"{other.url}/a.tif?sig=secret"}
        server.fault = lambda request: request.path in targets and (302, {"Location": targets[request.path]})
        assert np.array_equal(shown(asset(server, "moved.tif")), PIXELS)
        with pytest.raises(ImageError, match=f"does not follow: {other.url}/a.tif$"):
            open_image(asset(server, "away.tif"))
    assert not other.requests


@pytest.mark.parametrize("name", ["b.jpg", "b.png", "b.jp2", "b.tif"])
def test_other_formats_read_as_they_do_from_a_disk_on_many_threads(server, name):
    Image.fromarray(PIXELS[:300, :300]).save(server.folder / name)
    with ThreadPoolExecutor(4) as pool:
        for pixels in pool.map(shown, [asset(server, name)] * 8):
            assert np.array_equal(pixels, shown(server.folder / name))


def test_a_remote_vrt_is_refused(server):
    (server.folder / "a.vrt").write_text('<VRTDataset rasterXSize="9" rasterYSize="9"/>')
    with pytest.raises(ImageError, match="only from a local disk"):
        open_image(asset(server, "a.vrt"))
