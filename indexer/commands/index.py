"""`skyseek index`."""

import gc
import os
from pathlib import Path
from typing import Any

import click

from retrieval.cli import device_option
from retrieval.terminal import counted, log

SKIPPED_SHOWN = 10
INTERRUPTED = 130

captions_option = click.option(
    "--captions", metavar="FILE", help="The caption file to read, or `none`. [default: found]"
)


@click.command()
@click.argument("source")
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(path_type=Path),
    metavar="COLLECTION",
    help="The collection to make or update.",
)
@click.option("--model", help="A scene model. [default: bundled]")
@click.option("--split", help="Index only this split, or `all`.")
@captions_option
@click.option(
    "--tile",
    metavar="SIZE",
    help="The side of a tile: pixels (256), metres (100m), several (128,512), or 0 for whole images. "
    "[default: auto, which follows the ground resolution]",
)
@click.option("--bands", metavar="R,G,B", help="The bands to show as colour, counting from 1. [default: by their tags]")
@click.option(
    "--every", type=float, metavar="SECONDS", help="The interval between the indexed frames of a video. [default: 1]"
)
@click.option(
    "--track-every",
    type=float,
    metavar="SECONDS",
    help="The interval at which objects in a video are detected and tracked. [default: 0.2]",
)
@click.option("--regions", is_flag=True, help="Also find and index objects.")
@click.option("--region-model", help="A region model. [default: bundled]")
@click.option(
    "--own-boxes/--found-boxes", default=None, help="Index the folder's annotated boxes in place of found ones."
)
@click.option("--classes", metavar="FILE", help="More classes to label regions with, as `name: description` lines.")
@click.option(
    "--bbox", metavar="W,S,E,N", help="Of a STAC source, index only the tiles that touch this box, in degrees."
)
@click.option("--after", metavar="DATE", help="Of a STAC source, index only the items of this day or later.")
@click.option("--before", metavar="DATE", help="Of a STAC source, index only the items of this day or earlier.")
@click.option(
    "--max-cloud", type=float, metavar="PERCENT", help="Of a STAC source, leave out the items with more cloud cover."
)
@click.option("--prune", is_flag=True, help="Allow dropping more than a tenth of the files, captions, boxes or splits.")
@click.option("--ray", metavar="ADDRESS", help="Encode on this Ray cluster; `local` starts one.")
@device_option
def index(source: str, output: Path, **options: Any) -> None:
    """Build a collection, or bring it up to date.

    SOURCE is a folder, a file, s3://bucket/prefix, an image's URL, or a STAC item, collection or API.
    """
    gc.set_threshold(5000, 10, 1000)  # By default, collecting garbage takes seconds of a large build.
    from indexer import build

    try:
        facts = build(source, output, **options)
    except KeyboardInterrupt:
        log.warning("Interrupted. What was committed is kept, and the same command resumes from there.")
        os._exit(INTERRUPTED)  # The collection is closed. A normal exit would wait for the threads' jobs to end.
    for entry in facts["skipped"][:SKIPPED_SHOWN]:
        log.warning("Skipped %s: %s", entry["path"], entry["reason"])
    if len(facts["skipped"]) > SKIPPED_SHOWN:
        log.warning("Skipped %s in all; `skyseek info` lists them.", counted(len(facts["skipped"]), "file"))
    counts = [counted(facts[f"{noun}s"], noun) for noun in ("file", "image", "caption", "region") if facts[f"{noun}s"]]
    log.info("%s holds %s.", output, ", ".join(counts) or "nothing")
