"""`skyseek count`."""

from pathlib import Path
from typing import Any

import click

from retrieval.cli import declared_options
from retrieval.counting import Count
from retrieval.exports import COUNT_FORMATS, count_table
from retrieval.filters import Filter
from retrieval.terminal import log, print_table


@click.command()
@click.argument("collection", type=click.Path(path_type=Path))
@declared_options(Count)
@declared_options(Filter)
@click.option("--format", "form", type=click.Choice(["table", *COUNT_FORMATS]), default="table", show_default=True)
def count(collection: Path, form: str, **options: Any) -> None:
    """Count objects or images by label, file, area or time.

    An object that is followed through a video counts once, when it is first seen. Images on the map also give their
    area in km2, with overlaps merged.
    """
    from retrieval import Collection

    request = Count.of(**options)
    with Collection.open(collection, "cpu") as opened:
        counts = opened.tally(request, with_geometries=form == "geojson")
    for notice in counts.notices:
        log.warning(notice)
    if form != "table":
        click.echo(COUNT_FORMATS[form](counts), nl=False)
    elif counts.rows:
        (header, *rows), keys = count_table(counts), len(counts.keys)
        print_table(
            list(map(str, header)),
            [["unknown" if cell is None else cell for cell in row[:keys]] + row[keys:] for row in rows],
        )
    else:
        log.info("Nothing passes the filters.")
