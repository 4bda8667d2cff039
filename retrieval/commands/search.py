"""`skyseek search`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import click

from retrieval.cli import declared_options, opening_options
from retrieval.errors import QueryError
from retrieval.exports import CSV_HEADER, FORMATS, TABLE_HEADER, csv_rows, csv_text, table_rows
from retrieval.filters import Filter
from retrieval.query import Hit, Query
from retrieval.terminal import counted, log, print_table

if TYPE_CHECKING:
    from retrieval import Collection

BATCH = 256


@click.command()
@click.argument("collection", type=click.Path(path_type=Path))
@click.argument("text", required=False)
@declared_options(Query, without=["text"])
@declared_options(Filter)
@click.option("--queries", type=click.File(encoding="utf-8-sig"), metavar="FILE", help="Run each line as a query.")
@click.option("--format", "form", type=click.Choice(["table", *FORMATS]), default="table", show_default=True)
@click.option(
    "--crops",
    type=click.Path(path_type=Path, file_okay=False),
    metavar="FOLDER",
    help="Also save each hit here as an image: a GeoTIFF if it has a place on the map.",
)
@click.option("--force", is_flag=True, help="Replace crops that exist.")
@opening_options
def search(
    collection: Path,
    text: str | None,
    queries: TextIO | None,
    form: str,
    crops: Path | None,
    force: bool,
    device: str,
    folder: str | None,
    milvus: str | None,
    **options: Any,
) -> None:
    """Find images, captions or objects by text or by example.

    With filters alone, list what passes them. With --changed, --was or --now, find what changed between two dates.
    """
    from retrieval import Collection

    if queries and (text or crops or form == "geojson"):
        raise QueryError("--queries goes with no TEXT or --crops, and with the formats table, json and csv.")
    if device == "auto" and not queries:
        device = "cpu"  # It answers one query before a GPU has started.
    with Collection.open(collection, device, folder, milvus) as opened:
        if queries:
            _search_lines(opened, Query.of("each line in turn", **options), queries, form)
            return
        _print_hits(hits := opened.search(text, **options), form)
        if crops:
            log.info("Saved %s in %s.", counted(len(opened.crops(hits, crops, force)), "file"), crops)


def _search_lines(collection: "Collection", template: Query, file: TextIO, form: str) -> None:
    """A line that cannot be answered gets no hits and a warning, so that there is an answer for each line."""
    try:
        queries = [replace(template, text=line.strip()) for line in file if line.strip()]
    except UnicodeDecodeError as error:
        raise QueryError(f"{file.name} is not UTF-8 text. Save it as UTF-8.") from error
    if form == "csv":
        click.echo(csv_text([("query", *CSV_HEADER)]), nl=False)
    for start in range(0, len(queries), BATCH):
        batch = queries[start : start + BATCH]
        for query, answer in zip(batch, collection.answer(batch, strict=False), strict=True):
            for warning in answer.warnings:
                log.warning("%s: %s", query.text, warning)
            if form == "csv":
                click.echo(csv_text([query.text, *row] for row in csv_rows(answer.hits)), nl=False)
            else:
                _print_hits(answer.hits, form, query.text)


def _print_hits(hits: list[Hit], form: str, title: str | None = None) -> None:
    if form != "table":
        click.echo(FORMATS[form].write(hits), nl=False)
        return
    if not hits:
        log.info("No hits.")
    print_table(TABLE_HEADER, table_rows(hits), title)
