"""Fixtures on drawn data. The sample folders and collections are shared, so tests that change one copy it."""

import os
import shutil

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from indexer import build
from indexer.sample import write_mosaic, write_sample
from retrieval import Collection
from retrieval.cli import main
from retrieval.models.device import has_cuda
from retrieval.terminal import log
from tests.servers import server

settings.register_profile("quick", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("quick")
# Ray reads these when it is imported. They keep it on loopback.
os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
SAMPLE_SEED = 7  # Not one that the bundled models were trained on.


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_cuda():
        pytest.skip("needs a CUDA GPU")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ.setdefault("HF_HOME", os.path.join(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "huggingface"))
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def _plain_logging():
    log.handlers, log.propagate = [], True
    log.setLevel("INFO")


@pytest.fixture
def skyseek():
    def run(*arguments, fails=False):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert (result.exit_code != 0) == fails, result.output
        return result

    return run


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    """110 captioned scenes, ten of each kind, with splits and boxes."""
    write_sample(folder := tmp_path_factory.mktemp("data") / "sample", count=110, seed=SAMPLE_SEED)
    return folder


@pytest.fixture(scope="session")
def sample_sky(sample, tmp_path_factory):
    build(sample, path := tmp_path_factory.mktemp("collections") / "sample.sky")
    return path


@pytest.fixture(scope="session")
def regions_sky(sample, sample_sky):
    shutil.copytree(sample_sky, path := sample_sky.with_name("regions.sky"))
    build(sample, path, regions=True)
    return path


@pytest.fixture(scope="session")
def mosaic(tmp_path_factory):
    """A georeferenced scene's file, the kind and box of each of its cells, and its collection."""
    folder = tmp_path_factory.mktemp("mosaic")
    cells = write_mosaic(folder / "mosaic.tif", seed=SAMPLE_SEED)
    build(folder, path := tmp_path_factory.mktemp("collections") / "mosaic.sky")
    return folder / "mosaic.tif", cells, path


@pytest.fixture(scope="session")
def milvus(tmp_path_factory):
    with server("milvus-lite", "server", "--data-dir", tmp_path_factory.mktemp("milvus")) as address:
        yield address


@pytest.fixture
def collection(sample_sky):
    with Collection.open(sample_sky) as opened:
        yield opened


@pytest.fixture
def folder(tmp_path):
    (path := tmp_path / "folder").mkdir()
    return path


@pytest.fixture
def sky(tmp_path):
    return tmp_path / "out.sky"
