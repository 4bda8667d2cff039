"""`build`: make a collection from a folder, or bring one up to date.

Images, captions and regions each go through three stages. Planning compares the folder with the catalog, encoding
turns files into vectors, and committing writes them. Each stage returns its result to the next.
"""

import os
import shutil
import threading
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import asdict
from datetime import date
from pathlib import Path
from typing import Any

from indexer.building.captions import encode_captions, plan_captions
from indexer.building.commit import Committer
from indexer.building.encode import encode_chunks, gpu_jpeg_encoder
from indexer.building.executors import Executor, Models, RayExecutor
from indexer.building.models import choose_model
from indexer.building.options import BuildOptions
from indexer.building.plan import Plan, make_plan
from indexer.building.regions import Labeller, Regions, find_regions, plan_regions
from indexer.building.search_index import update_search_index
from indexer.building.video import VideoJob, encode_videos
from indexer.datasets.dataset import Dataset
from indexer.datasets.sources import list_source
from retrieval.errors import DatasetError, ImageError, SkyseekError
from retrieval.location import is_remote, locate, stored_assets
from retrieval.models.registry import Kind, ModelSource
from retrieval.store.files import has_files, read_skipped
from retrieval.store.health import summary
from retrieval.store.layout import TARGETS
from retrieval.store.maintenance import drop_damaged_files
from retrieval.store.writer import Writer, writing
from retrieval.terminal import counted, log, progress

CATALOG_BYTES_PER_ITEM = 250


def build(
    folder: str | Path,
    collection: str | Path,
    *,
    model: str | Path | None = None,
    split: str | None = None,
    captions: str | Path | None = None,
    tile: str | int | Sequence[str | int] | None = None,
    bands: str | Sequence[int] | None = None,
    every: float | None = None,
    track_every: float | None = None,
    regions: bool = False,
    region_model: str | Path | None = None,
    own_boxes: bool | None = None,
    classes: str | Path | None = None,
    bbox: str | Sequence[float] | None = None,
    after: str | date | None = None,
    before: str | date | None = None,
    max_cloud: float | None = None,
    prune: bool = False,
    ray: str | None = None,
    device: str = "auto",
) -> dict[str, Any]:
    """Index `folder` into `collection`, and return what `skyseek info` would say of it.

    `folder` may also be one file, an s3:// address, an image's URL, or a STAC item, collection or API.
    An option left at None is the collection's own, or for a new collection the default.
    """
    root = locate(folder)
    if not is_remote(root):
        folder = root = root.absolute() if ray else root
        root = root.parent if root.is_file() else root
    with writing(Path(collection)) as writer:
        options = BuildOptions(**writer.catalog.meta("options", {})).updated(
            root,
            fixed=has_files(writer.catalog),
            split=split,
            captions=captions,
            tile=tile,
            bands=bands,
            every=every,
            track_every=track_every,
            regions=regions or region_model or own_boxes or classes or track_every or None,
            own_boxes=own_boxes,
            classes=classes,
            bbox=bbox,
            after=after,
            before=before,
            max_cloud=max_cloud,
        )
        dataset = Dataset(list_source(folder, options.narrowing, options.bands), options.captions)
        sources: dict[Kind, ModelSource] = {"scene": choose_model(writer, "scene", model)}
        if options.regions:
            sources["region"] = choose_model(writer, "region", region_model)
        models = Models(sources, device)
        with closing(RayExecutor(models, ray) if ray else Executor(models)) as executor:
            _Build(writer, dataset, options, executor).run(prune)
        return summary(writer.catalog)


class _Build:
    def __init__(self, writer: Writer, dataset: Dataset, options: BuildOptions, executor: Executor) -> None:
        self.writer, self.dataset, self.options, self.executor = writer, dataset, options, executor
        self.catalog, self.models = writer.catalog, executor.models

    def run(self, prune: bool) -> None:
        drop_damaged_files(self.writer)
        if self.options.own_boxes:
            _ = self.dataset.boxes  # Read now, so that the plan lists the files that they skip.
        elif files := self.dataset.likely_box_files():
            log.info(
                "Left %s unread, such as %s. --own-boxes indexes their boxes.",
                counted(len(files), "label file"),
                files[0],
            )
        plan = make_plan(self.catalog, self.dataset, self.options, prune, self._warm_up)
        self.writer.set("options", asdict(self.options))
        self.writer.set("folder", [str(self.dataset.root.resolve()), _relative(self.dataset.root, self.catalog.folder)])
        self.writer.set("caption_files", sorted(self.dataset.captions.files))
        # An image that is kept although it could not be listed this time keeps its address too.
        assets = {path: asset for path, asset in self.catalog.meta("assets", {}).items() if path in plan.kept}
        listed = stored_assets(self.dataset.root)
        self.writer.set("assets", {} if listed is None else assets | listed)
        committer = Committer(self.writer, self.dataset, plan)
        labeller = self._update_classes() if self.options.regions else None
        self._index_images(plan, committer, labeller)
        self._index_captions(committer)
        if labeller:
            self._index_regions(committer, labeller)
        self.writer.commit()
        for target in TARGETS:
            update_search_index(self.writer, target, self.models)

    def _update_classes(self) -> Labeller:
        labeller = Labeller(self.models, self.dataset, self.options)
        if not self.options.own_boxes and labeller.classes != self.catalog.meta("classes"):
            for labels in labeller.relabel(self.catalog):
                self.writer.set_labels(labels)
        self.writer.set("classes", labeller.classes)
        self.writer.set("parents", labeller.parents)
        return labeller

    def _index_images(self, plan: Plan, committer: Committer, labeller: Labeller | None) -> None:
        """A video's objects are found here too, so that it is decoded only once."""
        with progress("Encoding images", self._announce(plan)) as advance:
            with closing(encode_chunks(self.executor, plan.images, self.options.bands)) as results:
                for encoded in results:
                    committer.add_images(encoded)
                    advance(sum(len(read.chunk.images) for read in encoded.chunks))
                    self.writer.commit_if_due()
            jobs = [VideoJob(chunk.source.location, chunk) for chunk in plan.videos]
            with closing(encode_videos(self.executor, jobs, self.options, advance)) as videos:
                for (source, _), video in zip(plan.videos, videos, strict=True):
                    if video.error:
                        committer.fail(source.path, video.error)
                    if video.frames:
                        committer.add_images(video.frames)
                    if labeller and video.tracks is not None and source.path in committer.files:
                        regions = Regions.of_tracks(source.path, video.tracks, self.options, source.header.footprint)
                        committer.add_regions(regions, labeller.labels(regions.vectors))
                    self.writer.commit_if_due()
        failed = [pair for pair in read_skipped(self.catalog).items() if pair[0] in self.dataset.listing.images]
        if failed and not committer.files:
            path, why = failed[0]
            raise DatasetError(f"No image in {self.dataset.root} could be indexed. {path}: {why.reason}.")

    def _index_captions(self, committer: Committer) -> None:
        plan = plan_captions(self.catalog, committer.files.values(), self.dataset)
        self.writer.delete_ids(plan.dropped)
        for items, vectors in encode_captions(self.models.scene, plan.new) if plan.new else ():
            self.writer.add_items("captions", items, vectors)
            self.writer.commit_if_due()
        self.writer.place_captions()

    def _index_regions(self, committer: Committer, labeller: Labeller) -> None:
        tasks = plan_regions(committer.files.values(), self.dataset, self.options)
        with closing(find_regions(self.executor, tasks, self.options)) as results:
            for task, regions in results:
                if isinstance(regions, ImageError):
                    committer.fail(task.path, regions)
                else:
                    labels = task.own.labels if task.own and regions.items else labeller.labels(regions.vectors)
                    committer.add_regions(regions, labels)
                self.writer.commit_if_due()

    def _announce(self, plan: Plan) -> int:
        """Say how much there is to encode, and return the number of images."""
        chunks = plan.images + plan.videos
        files, images = len({chunk.source.path for chunk in chunks}), sum(len(chunk.images) for chunk in chunks)
        if chunks:
            needed = images * (2 * self.models.scene.dimension + CATALOG_BYTES_PER_ITEM)
            log.info(
                "Encoding %s%s. That needs about %s MB of disk, and %s MB is free.",
                counted(files, "file"),
                f", which give{'s' * (files == 1)} up to {images:,} tiles or frames" if images != files else "",
                f"{max(0.1, needed / 1e6):,.1f}",
                f"{shutil.disk_usage(self.catalog.folder).free // 10**6:,}",
            )
        return images

    def _warm_up(self) -> None:
        """Starting a GPU takes about as long as reading many headers, so the two overlap."""

        def start() -> None:
            with suppress(SkyseekError):  # The build meets the same error when it needs the model.
                gpu_jpeg_encoder(self.models.scene)

        if not self.executor.is_remote:
            threading.Thread(target=start, daemon=True).start()


def _relative(root: Path, collection: Path) -> str | None:
    if is_remote(root):
        return None
    try:
        return Path(os.path.relpath(root.resolve(), collection.resolve())).as_posix()
    except ValueError:  # They are on two Windows drives.
        return None
