"""An open collection follows what happens to its folder."""

import json
import shutil
import subprocess
import sys

import pytest

from indexer import build
from retrieval import Collection, SkyseekError
from tests.generated_data import save

# A limit on the size of files stops SQLite making its shared memory, as a full or read-only disk does.
UNABLE_TO_WRITE = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
from retrieval import Collection
with Collection.open(sys.argv[1], "cpu") as collection:
    for _ in sys.stdin:
        print(json.dumps(sorted(hit.path for hit in collection.search("road"))), flush=True)
"""


def test_a_reader_that_cannot_write_searches_and_sees_each_commit(folder, sky):
    save(folder / "a.jpg")
    build(folder, sky)
    command = [sys.executable, "-B", "-c", UNABLE_TO_WRITE, sky]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as reader:

        def paths():
            print(file=reader.stdin, flush=True)
            return json.loads(reader.stdout.readline())

        assert paths() == ["a.jpg"]
        save(folder / "b.jpg", 1)
        build(folder, sky)
        assert paths() == ["a.jpg", "b.jpg"]


def test_a_deleted_collection_is_an_error_until_it_is_rebuilt(folder, sky):
    save(folder / "a.jpg")
    build(folder, sky)
    with Collection.open(sky) as collection:
        assert len(collection.search("road")) == 1
        shutil.rmtree(sky)
        with pytest.raises(SkyseekError, match="does not exist"):
            collection.search("road")
        save(folder / "b.jpg", 1)
        build(folder, sky)
        assert len(collection.search("road")) == 2
