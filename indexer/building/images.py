"""Encoding new and changed files into a collection."""

import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

from indexer.building.encoding import Encoder
from indexer.building.ledger import Ledger
from indexer.building.options import BuildOptions
from indexer.building.survey import Part, Survey, survey
from indexer.building.workers import Workers
from indexer.building.writer import Writer
from indexer.datasets.dataset import Dataset
from indexer.parallel import ordered_map
from indexer.processes import in_processes, spare_processes
from retrieval.errors import ImageError
from retrieval.location import is_remote
from retrieval.models.protocol import SceneEncoder
from retrieval.terminal import counted, log, progress

CATALOG_BYTES_A_ROW = 250
REMOTE_READERS = 16
CHUNK = 1024


def add_images(
    writer: Writer, dataset: Dataset, paths: Sequence[str], options: BuildOptions, workers: Workers[SceneEncoder]
) -> None:
    ledger = Ledger(writer, dataset)
    files = _surveyed(ledger, dataset, paths, options, workers)
    parts = [Part(file, number) for file in files for number in range(ledger.parts_done(file), file.parts)]
    if not parts:
        return
    views = sum(part.planned_views for part in parts)
    _announce(writer, files, views, workers.model.dimension)
    waiting = (part for part in parts if part.file.path not in ledger.failed)
    jobs = Encoder(dataset.root, options).encode(workers, waiting, workers.readers(dataset.root, views))
    with progress("Encoding images", views) as advance, closing(jobs):
        for job in jobs:
            ledger.enter(job)
            advance(sum(part.planned_views for part in job.parts))
            writer.commit_if_due()


def _surveyed(
    ledger: Ledger, dataset: Dataset, paths: Sequence[str], options: BuildOptions, workers: Workers[SceneEncoder]
) -> list[Survey]:
    files = []
    with _headers(dataset, paths, options, workers) as chunks, progress("Reading headers", len(paths)) as advance:
        for some, results in chunks:
            for path, file in zip(some, results, strict=True):
                if isinstance(file, ImageError):
                    ledger.give_up(path, file.reason)
                else:
                    files.append(file)
            advance(len(some))
    return files


@contextmanager
def _headers(
    dataset: Dataset, paths: Sequence[str], options: BuildOptions, workers: Workers[SceneEncoder]
) -> Iterator[Iterator[tuple[Sequence[str], list[Survey | ImageError]]]]:
    """On a disk this is Python's own work, which threads would only slow; over a network it is waiting."""

    def read(some: Sequence[str]) -> list[Survey | ImageError]:
        return [survey(dataset.root, path, path in dataset.captions.texts, options) for path in some]

    chunks = [paths[at : at + CHUNK] for at in range(0, len(paths), CHUNK)]
    if is_remote(dataset.root):
        yield ordered_map(lambda some: (some, read(some)), ([path] for path in paths), REMOTE_READERS)
    elif (processes := min(len(chunks), spare_processes())) > 1:
        with in_processes(read, chunks, processes, lambda *both: both) as done, ThreadPoolExecutor(1) as beside:
            if not workers.ray:  # Waking a card takes as long as reading the headers.
                beside.submit(lambda: workers.model.jpeg_encoder())
            yield done
    else:
        yield zip(chunks, map(read, chunks), strict=True)


def _announce(writer: Writer, files: Sequence[Survey], views: int, dimension: int) -> None:
    needed, free = (views * (2 * dimension + CATALOG_BYTES_A_ROW), shutil.disk_usage(writer.catalog.folder).free)
    work = f"{counted(len(files), 'file')}" + (f" as up to {views:,} tiles and images" if views != len(files) else "")
    log.info("Encoding %s: about %s MB on disk, of %s MB free.", work, f"{needed / 1e6:,.1f}", f"{free // 10**6:,}")
