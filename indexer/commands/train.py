"""`skyseek train`."""

from pathlib import Path
from typing import Any

import click

from indexer.commands.index import captions_option
from retrieval.cli import device_option
from retrieval.terminal import log


@click.command()
@click.argument("folders", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "-o", "--output", required=True, type=click.Path(path_type=Path), metavar="MODEL", help="The file to write."
)
@click.option("--regions", is_flag=True, help="Train a region model on the folders' boxes.")
@click.option(
    "--recipe", type=click.Choice(["default", "long", "broaden", "paper"]), default="default", show_default=True
)
@click.option(
    "--from", "start", metavar="MODEL", help="Fine-tune this model or `bundled`; for a CLIP-like one, fit adapters."
)
@click.option("--teacher", metavar="MODEL", help="Also learn from this model: a CLIP-like one, or the --from one.")
@click.option("--imagery", multiple=True, metavar="FOLDER", help="With --teacher: also learn from these images.")
@click.option("--words", metavar="FILE", help="With --teacher: also learn the words of this text file.")
@click.option("--lora", type=click.IntRange(1, 256), metavar="RANK", help="Tune the towers of a CLIP-like --from too.")
@click.option("--exclude", multiple=True, metavar="FOLDER", help="Leave out images that this folder's test split has.")
@captions_option
@click.option(
    "--classes", metavar="FILE", help="For regions: the classes to learn, as a file or as a,b,c. [default: all]"
)
@click.option(
    "--background",
    multiple=True,
    metavar="FOLDER[=CLASSES]",
    help="For regions: images that hold no object, or none of the classes listed. Repeatable.",
)
@click.option("--text-backbone", metavar="NAME", help="For regions: a BERT, by Hugging Face name or folder.")
@click.option("--epochs", type=click.IntRange(1), help="[default: the recipe's]")
@click.option("--batch-size", type=click.IntRange(2), help="[default: the recipe's]")
@click.option("--rate", type=click.FloatRange(0, min_open=True), help="The learning rate. [default: the recipe's]")
@click.option(
    "--image-size", type=click.IntRange(64, 2048), help="The side of a training image. [default: the recipe's]"
)
@click.option("--without", multiple=True, metavar="PART", help="Leave out a part of the network. Repeatable.")
@click.option("--pretrained/--no-pretrained", default=True, help="Start from ImageNet weights, downloaded once.")
@click.option("--seed", type=click.IntRange(0, 2**32), default=0, show_default=True)
@click.option("--force", is_flag=True, help="Replace MODEL if it exists.")
@device_option
def train(folders: tuple[Path, ...], output: Path, **options: Any) -> None:
    """Train a model on folders with captions, boxes, or a folder for each class.

    With --regions, one of FOLDERS may be a plan in TOML. After a kill, the same command resumes.
    """
    import indexer

    score = indexer.train(folders, output, **options)
    log.info(
        "Wrote %s, from the best epoch: %s %.2f on val.", output, "mAP50" if options["regions"] else "mR or mAP", score
    )
