"""`build`: make a collection from a folder, or bring one up to date."""

import os
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from indexer.building.captions import sync_captions
from indexer.building.changes import reconcile
from indexer.building.images import add_images
from indexer.building.models import settle_model
from indexer.building.options import BuildOptions
from indexer.building.regions import sync_regions
from indexer.building.repair import forget_damage
from indexer.building.tuning import region_queries, scene_queries
from indexer.building.upkeep import tidy
from indexer.building.workers import Workers
from indexer.building.writer import writing
from indexer.datasets.dataset import Dataset
from retrieval.errors import DatasetError
from retrieval.location import is_remote, locate
from retrieval.models.registry import load_region_model, load_scene_model
from retrieval.store.health import summary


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
    regions: bool = False,
    region_model: str | Path | None = None,
    own_boxes: bool | None = None,
    classes: str | Path | None = None,
    prune: bool = False,
    ray: str | None = None,
    device: str = "auto",
) -> dict[str, Any]:
    """Index `folder` into `collection`, and return what `skyseek info` would say of it.

    An option left at None is the collection's own, or for a new collection the default.
    """
    root = locate(folder).absolute() if ray else locate(folder)
    with writing(Path(collection)) as writer:
        catalog = writer.catalog
        options = BuildOptions(**catalog.meta("options", {})).updated(
            root,
            fixed=bool(catalog.value("SELECT 1 FROM files")),
            split=split,
            captions=captions,
            tile=tile,
            bands=bands,
            every=every,
            regions=regions or region_model or own_boxes or classes or None,
            own_boxes=own_boxes,
            classes=classes,
        )
        dataset = Dataset.read(root, options.captions)
        scenes = Workers(settle_model(writer, "scene", model), load_scene_model, device, ray)
        objects = None
        if options.regions:
            objects = Workers(settle_model(writer, "region", region_model), load_region_model, device, ray)

        forget_damage(writer)
        paths = reconcile(writer, dataset, options, prune)
        writer.set("options", asdict(options))
        writer.set("folder", [str(root.resolve()), _relative(root, catalog.folder)])
        if paths:
            add_images(writer, dataset, paths, options, scenes)
        if paths and not catalog.value("SELECT 1 FROM files"):
            path, reason = catalog.db.execute("SELECT * FROM skipped").fetchone()
            raise DatasetError(f"No image in {root} could be indexed. {path}: {reason}.")
        sync_captions(writer, dataset, scenes)
        if objects:
            sync_regions(writer, dataset, options, objects)
        writer.commit()
        for target in ("images", "captions"):
            tidy(writer, target, partial(scene_queries, catalog, scenes, target))
        if objects:
            tidy(writer, "regions", partial(region_queries, catalog, objects))
        return summary(catalog)


def _relative(root: Path, collection: Path) -> str | None:
    if is_remote(root):
        return None
    try:
        return Path(os.path.relpath(root.resolve(), collection.resolve())).as_posix()
    except ValueError:  # They are on two Windows drives.
        return None
