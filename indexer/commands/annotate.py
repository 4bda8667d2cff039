"""`skyseek annotate`."""

from pathlib import Path
from typing import Any

import click

from retrieval.cli import device_option
from retrieval.terminal import counted, log


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(path_type=Path),
    metavar="OUT",
    help="A folder, or a .json for COCO.",
)
@click.option("--format", type=click.Choice(["coco", "yolo", "voc"]), default="coco", show_default=True)
@click.option(
    "--classes", metavar="FILE", help="The classes to write, as `name: description` lines. [default: the model's]"
)
@click.option("--model", "--region-model", "model", help="A region model. [default: bundled]")
@click.option("--min-confidence", type=click.FloatRange(0, 1), default=0.5, show_default=True)
@click.option("--force", is_flag=True, help="Write over the labels in OUT.")
@device_option
def annotate(folder: Path, output: Path, **options: Any) -> None:
    """Write object labels for a folder of images."""
    import indexer

    images = indexer.annotate(folder, output, **options)
    objects = sum(len(image.things) for image in images)
    log.info("Wrote %s of %s to %s.", counted(objects, "object"), counted(len(images), "image"), output)
