"""Killing builds at random moments. The tests do it a few times, and benchmarks/kills.py many."""

import multiprocessing
import shutil
import time
from contextlib import closing

from indexer import build
from indexer.building import sources
from indexer.sample import write_mosaic, write_sample
from retrieval import Collection
from retrieval.errors import CollectionError
from retrieval.store import writer
from retrieval.store.catalog import Catalog
from retrieval.store.health import problems
from retrieval.terminal import log
from tests.generated_data import contents, save, stored

PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload([__name__, "indexer.building.build", "retrieval.imagery.raster"])


def eager_build(folder, collection, started):
    """Commits after every image and every few tiles, so that a kill is likely to land inside a commit."""
    writer.SECONDS_BETWEEN_COMMITS = 0
    sources.TILES_PER_CHUNK = 4
    log.setLevel("ERROR")
    started.set()
    build(folder, collection, prune=True)


def run(folder, collection, seconds=None):
    """Build in another process, killed after `seconds`. Returns how long it ran, and whether it was cut short."""
    process = PROCESSES.Process(target=eager_build, args=(folder, collection, started := PROCESSES.Event()))
    process.start()
    assert started.wait(120)
    start = time.monotonic()
    process.join(seconds)
    process.kill()
    process.join()
    assert process.exitcode in (0, -9)
    return time.monotonic() - start, process.exitcode == -9


def committed(collection):
    """The image rows of the last commit, which must be whole and searchable."""
    try:
        catalog = Catalog(collection)
    except CollectionError:  # Killed before its first commit.
        return {}
    with closing(catalog), Collection.open(collection) as opened:
        assert problems(catalog) == []
        rows = {id: key for id, (key, _) in stored(collection).items()}
        assert {hit.id for hit in opened.search("road", k=10_000)} == rows.keys()
    return rows


def kill_builds(scratch, kills, random):
    """Kill first builds and updates until `kills` have landed, checking each against a clean build."""
    before, after = scratch / "before", scratch / "after"
    write_sample(before, count=11, seed=3)
    write_mosaic(before / "mosaic.tif", 3, columns=3, rows=2)
    shutil.copytree(before, after)
    write_mosaic(after / "mosaic.tif", 4, columns=3, rows=2)
    for seed, path in enumerate(sorted((after / "images").iterdir())[:4]):
        save(path, seed) if seed % 2 else path.unlink()
    save(after / "new.jpg")
    for folder in (before, after, after):
        shutil.rmtree(clean := folder.with_suffix(".sky"), ignore_errors=True)
        duration, _ = run(folder, clean)

    landed, collection = 0, scratch / "killed.sky"
    while landed < kills:
        shutil.rmtree(collection, ignore_errors=True)
        for folder in (before, after):
            history, killed = [], True
            while killed:
                _, killed = run(folder, collection, random.uniform(0, duration) if landed < kills else None)
                landed += killed
                history.append(committed(collection))
            assert contents(collection) == contents(folder.with_suffix(".sky"))
            # What a commit added is never encoded again, so it is still there under the same id.
            old = max(stored(before.with_suffix(".sky"), "captions")) if folder == after else 0
            assert all({id for id in rows if id > old} <= history[-1].keys() for rows in history)
    return landed
