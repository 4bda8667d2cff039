"""`skyseek sample`."""

from pathlib import Path

import click

from retrieval.errors import DatasetError
from retrieval.terminal import counted, log


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--count", type=click.IntRange(1), default=330, show_default=True, help="How many scenes.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@click.option("--mosaic", is_flag=True, help="Also draw a georeferenced mosaic.")
def sample(folder: Path, count: int, seed: int, mosaic: bool) -> None:
    """Draw a folder of captioned overhead scenes to try skyseek on."""
    from indexer.sample import write_mosaic, write_sample

    if folder.exists() and any(folder.iterdir()):
        raise DatasetError(f"{folder} is not empty. Name a new folder.")
    write_sample(folder, count, seed)
    if mosaic:
        write_mosaic(folder / "drawn_mosaic.tif", seed)
    log.info("Drew %s in %s. They are not photographs.", counted(count, "scene"), folder)
