"""`skyseek annotate`."""

from pathlib import Path
from typing import Any

import click

from indexer.commands.index import captions_option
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
    help="A folder for the images and labels, or a .json file for COCO labels alone.",
)
@click.option(
    "--format", type=click.Choice(["coco", "yolo", "voc"]), default="coco", show_default=True, help="The label format."
)
@click.option(
    "--classes", metavar="FILE", help="The classes to write, as `name: description` lines. [default: the model's]"
)
@click.option(
    "--taught", type=click.Path(path_type=Path), metavar="COLLECTION", help="Use this collection's taught classes too."
)
@click.option("--model", "--region-model", "model", help="A region model. [default: bundled]")
@click.option(
    "--min-confidence",
    type=click.FloatRange(0, 1),
    default=0.5,
    show_default=True,
    help="Leave out detections below this.",
)
@click.option(
    "--every", type=float, default=1.0, metavar="SECONDS", help="The interval between a video's frames. [default: 1]"
)
@captions_option
@click.option("--force", is_flag=True, help="Write over the images, labels and split lists in OUT.")
@device_option
def annotate(folder: Path, output: Path, **options: Any) -> None:
    """Label the objects in a folder of images and videos."""
    import indexer

    images = indexer.annotate(folder, output, **options)
    objects = sum(len(image.objects) for image in images)
    log.info("Wrote %s in %s to %s.", counted(objects, "object"), counted(len(images), "image"), output)
