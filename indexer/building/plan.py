"""The first stage of a build: compare the folder with the catalog, and decide what to do. Nothing is written."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

from indexer.building.options import BuildOptions
from indexer.building.sources import Chunk, Header, Source, Version, read_header
from indexer.building.tiling import tile_sides
from indexer.datasets.dataset import Dataset
from indexer.parallel import ordered_map, process_pool, spare_processes
from retrieval.errors import CollectionError, ImageError
from retrieval.location import is_remote
from retrieval.store.catalog import Catalog
from retrieval.store.files import FileRecord, FileState, Skipped, files_with, read_files, read_skipped
from retrieval.terminal import counted, log, progress

MAX_DROPPED_SHARE = 0.1
"""Losing more than this share of the files, or of their annotations, needs --prune."""
HEADERS_PER_JOB = 1024
REMOTE_READERS = 16


@dataclass(frozen=True)
class Plan:
    kept: dict[str, FileRecord]
    """The files that stay in the collection, by path, with their stamps and splits brought up to date."""
    updated: list[FileRecord]
    """Those of `kept` that differ from the catalog."""
    dropped: list[FileRecord]
    skipped: dict[str, Skipped]
    images: list[Chunk]
    videos: list[Chunk]


def make_plan(
    catalog: Catalog, dataset: Dataset, options: BuildOptions, prune: bool, warm_up: Callable[[], None]
) -> Plan:
    """`warm_up` starts loading the model in the background. It is called if there are many headers to read."""
    listing, known = dataset.listing, read_files(catalog)
    wanted = dict.fromkeys(dataset.paths(options.split) if listing.images or not known else ())
    # What lies in a folder that cannot be listed may well still be there.
    unlisted = tuple(path if path.endswith("/") or not path else f"{path}/" for path in listing.unreadable)
    kept = {path: file for path, file in known.items() if path in wanted or f"{path}/".startswith(unlisted)}
    dropped = [file for path, file in known.items() if path not in kept]
    present = [file for path, file in kept.items() if path in wanted]
    restamped = [file for file in present if file.stamp != listing.images[file.path]]
    changed = {file.path for file, same in zip(restamped, _same_content(restamped, dataset), strict=True) if not same}
    if known and not prune:
        moved = catalog.imagery().resolve() != dataset.root.resolve()
        # In another place, a changed file is likely another file under the same name.
        replaced = [path for path in changed if moved and (known[path].digest or is_remote(dataset.root))]
        _refuse_lost_files(len(dropped) + len(replaced), len(known), dataset, options)
        _refuse_lost_annotations(
            catalog, [file for file in known.values() if file.path in listing.images], dataset, options
        )

    updated = []
    for file in present:
        stamp, split = file.stamp if file.path in changed else listing.images[file.path], dataset.split_of(file.path)
        if (stamp, split) != (file.stamp, file.split):
            updated.append(file._replace(stamp=stamp, split=split))
    kept |= {file.path: file for file in updated}

    skipped = {path or ".": Skipped(reason) for path, reason in dataset.skipped.items()}
    for path, why in read_skipped(catalog).items() if known else ():
        if path in wanted and why.version == skip_version(dataset, path):
            skipped[path] = why
    paths = [
        path
        for path in wanted
        if path not in skipped and (path not in kept or path in changed or _is_outdated(kept[path], dataset, options))
    ]
    images: list[Chunk] = []
    videos: list[Chunk] = []
    for path, header in zip(paths, _read_headers(dataset.root, paths, options.bands, warm_up), strict=True):
        if isinstance(header, ImageError):
            skipped[path] = Skipped(header.reason)
            continue
        source = Source.of(
            path, Version.of(listing, path), header, _sides(path, header, dataset, options), options.every
        )
        done = kept[path].progress if path in kept else None
        start = done.parts_done if done and done.version == source.progress_key else 0
        (images if header.seconds is None else videos).extend(Chunk(source, n) for n in range(start, source.chunks))
    _report_notices([chunk for chunk in images if chunk.is_last])
    return Plan(kept, updated, dropped, skipped, images, videos)


def skip_version(dataset: Dataset, path: str) -> str:
    """An empty image stays empty until it changes, or until a caption makes it one image in place of tiles."""
    return f"{dataset.listing.images[path]} {path in dataset.captions.texts}"


def _report_notices(chunks: Sequence[Chunk]) -> None:
    """Each distinct notice is given once, however many files it is about."""
    paths = defaultdict(list)
    for source, _ in chunks:
        for notice in source.header.notices:
            paths[notice].append(source.path)
    for notice, (first, *others) in paths.items():
        log.warning("%s%s: %s", first, f" and {counted(len(others), 'other file')}" if others else "", notice)


def _same_content(files: Sequence[FileRecord], dataset: Dataset) -> Iterable[bool]:
    def compare(file: FileRecord) -> bool:
        return bool(file.digest) and file.digest == Version.of(dataset.listing, file.path).digest()

    return ordered_map(compare, files)


def _is_outdated(file: FileRecord, dataset: Dataset, options: BuildOptions) -> bool:
    unfinished = file.state != FileState.COMPLETE or file.progress is not None
    return unfinished or file.tiling != _sides(file.path, file, dataset, options)


def _sides(path: str, size: Header | FileRecord, dataset: Dataset, options: BuildOptions) -> list[int]:
    return tile_sides(options.tile, path, path in dataset.captions.texts, size.width, size.height, size.metres)


def _refuse_lost_files(lost: int, known: int, dataset: Dataset, options: BuildOptions) -> None:
    if lost > MAX_DROPPED_SHARE * known:
        narrowed = " as --bbox, --after, --before and --max-cloud narrow it" if options.narrowing.is_set else ""
        raise CollectionError(
            f"{lost:,} of the collection's {counted(known, 'file')} would be dropped, because they are not in "
            f"{dataset.root}{f' (split {options.split})' if options.split else ''}{narrowed}. Nothing was changed. "
            "If the folder is right and its disk is mounted, add --prune."
        )


def _refuse_lost_annotations(
    catalog: Catalog, files: Sequence[FileRecord], dataset: Dataset, options: BuildOptions
) -> None:
    """An annotation file that is emptied or missing looks as if its images had no captions, boxes or splits."""

    def check(noun: str, had: set[int], has: Callable[[str], object], is_file_lost: bool = False) -> None:
        annotated = [file for file in files if file.id in had]
        lost = [file for file in annotated if not has(file.path)]
        emptied_splits = {file.split for file in lost} - {file.split for file in annotated if has(file.path)}
        if emptied_splits or (lost and is_file_lost) or len(lost) > MAX_DROPPED_SHARE * len(annotated):
            raise CollectionError(
                f"{counted(len(lost), 'file')}, such as {lost[0].path}, would lose their {noun}: an annotation file "
                f"in {dataset.root} may be empty or missing. Nothing was changed. If that is intended, add --prune."
            )

    before = BuildOptions(**catalog.meta("options"))
    if options.captions == before.captions:
        is_file_lost = not set(catalog.meta("caption_files", ())) <= dataset.captions.files.keys()
        check("captions", files_with(catalog, "captions"), dataset.captions.texts.get, is_file_lost)
        check("split", {file.id for file in files if file.split}, dataset.split_of)
    if options.own_boxes and before.own_boxes:
        boxed = {path for path, boxes in dataset.boxes.images.items() if boxes.labels}
        check("boxes", files_with(catalog, "regions"), boxed.__contains__)


def _read_headers(
    root: Path, paths: Sequence[str], bands: Sequence[int] | None, warm_up: Callable[[], None]
) -> list[Header | ImageError]:
    """Over a network, this is waiting. On a disk it is Python's own work, which threads would only slow."""
    read, headers = partial(_header_of, root, bands), []
    with ExitStack() as stack:
        results: Iterator[Header | ImageError] = map(read, paths)
        if is_remote(root):
            results = ordered_map(read, paths, REMOTE_READERS)
        elif (processes := min(math.ceil(len(paths) / HEADERS_PER_JOB), spare_processes())) > 1:
            results = stack.enter_context(process_pool(processes)).map(read, paths, chunksize=HEADERS_PER_JOB)
            warm_up()  # Only now, since forking is not safe once other threads run.
        advance = stack.enter_context(progress("Reading headers", len(paths)))
        while batch := list(islice(results, 64)):
            headers += batch
            advance(len(batch))
    return headers


def _header_of(root: Path, bands: Sequence[int] | None, path: str) -> Header | ImageError:
    return read_header(root / path, bands)
