"""`skyseek export`."""

from pathlib import Path
from typing import Any

import click

from retrieval.cli import declared_options
from retrieval.filters import Filter
from retrieval.store.layout import TARGETS
from retrieval.terminal import counted, log


@click.command()
@click.argument("collection", type=click.Path(path_type=Path))
@click.option("-o", "--output", required=True, type=click.Path(path_type=Path), help="The .parquet file to write.")
@click.option(
    "--in", "target", type=click.Choice(TARGETS), default="images", show_default=True, help="The set to export."
)
@declared_options(Filter)
@click.option("--force", is_flag=True, help="Replace the file if it exists.")
def export(collection: Path, output: Path, **options: Any) -> None:
    """Write vectors, footprints and fields as GeoParquet.

    Where nothing has a place on the map, the file is plain Parquet.
    """
    from retrieval import Collection

    with Collection.open(collection, "cpu") as opened:
        log.info("Wrote %s to %s.", counted(opened.export(output, **options), "row"), output)
