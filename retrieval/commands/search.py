"""`skyseek search`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import click

from retrieval.cli import opening_options
from retrieval.errors import QueryError
from retrieval.terminal import log, print_table

if TYPE_CHECKING:
    from retrieval import Collection, Hit, Query

BATCH = 256


@click.command()
@click.argument("collection", type=click.Path(path_type=Path))
@click.argument("text", required=False)
@click.option("--image", type=click.Path(path_type=Path), metavar="FILE", help="Search with this image.")
@click.option("--like", type=int, multiple=True, metavar="ID", help="Search for more like this hit. Repeatable.")
@click.option("--box", metavar="X0,Y0,X1,Y1", help="Use only this part of --image, or of the first --like.")
@click.option("--not", "not_texts", multiple=True, metavar="TEXT", help="Push away from this. Repeatable.")
@click.option("--unlike", type=int, multiple=True, metavar="ID", help="Push away from this hit. Repeatable.")
@click.option("--queries", type=click.File(encoding="utf-8-sig"), metavar="FILE", help="Run each line as a query.")
@click.option(
    "--in", "target", type=click.Choice(["images", "captions", "regions"]), default="images", show_default=True
)
@click.option("-k", default=10, show_default=True, help="How many hits.")
@click.option("--offset", default=0, help="Skip this many hits first.")
@click.option("--distinct", is_flag=True, help="Give each wording of a caption once.")
@click.option("--bbox", metavar="W,S,E,N", help="Only what touches this box, in degrees.")
@click.option("--path", metavar="PATTERN", help="Only files whose name, folder or path matches, as in '2024/*.tif'.")
@click.option("--split", help="Only this split.")
@click.option("--after", metavar="DATE", help="Only images acquired on or after this day, as in 2024-05-31.")
@click.option("--before", metavar="DATE", help="Only images acquired on or before this day.")
@click.option("--label", "--class", "label", help="Only regions of this class.")
@click.option("--min-confidence", type=float, help="Only regions at least this sure to be objects, from 0 to 1.")
@click.option("--min-size", type=float, metavar="PIXELS", help="Only regions whose longer side is at least this.")
@click.option("--max-size", type=float, metavar="PIXELS", help="Only regions whose longer side is at most this.")
@click.option("--at-least", metavar="CLASS:N,...", help="Only images with this many objects, as in truck:5.")
@click.option(
    "--format", "form", type=click.Choice(["table", "json", "csv", "geojson"]), default="table", show_default=True
)
@opening_options
def search(collection: Path, text: str | None, queries: TextIO | None, form: str, **options: Any) -> None:
    """Find images, captions or objects by text or by example."""
    from retrieval import Collection, Filter, Query
    from retrieval.exports import EXPORTS
    from retrieval.query import parse_box

    if queries and (text or form == "geojson"):
        raise QueryError("--queries goes with no TEXT, and with the formats table, json and csv.")
    if (device := options.pop("device")) == "auto" and not queries:
        device = "cpu"  # It answers one query before a card has woken up.
    with Collection.open(collection, device, options.pop("folder"), options.pop("milvus")) as opened:
        filter = Filter(**{name: options.pop(name) for name in Filter.__dataclass_fields__})
        query = Query(
            "each line in turn" if queries else text, box=parse_box(options.pop("box")), filter=filter, **options
        )
        if queries:
            return _search_lines(opened, query, queries, form)
        [answer] = opened.answer([query])
    for warning in answer.warnings:
        log.warning(warning)
    if form == "table":
        _print_hits(answer.hits)
    else:
        click.echo(EXPORTS[form](answer.hits), nl=False)
    return None


def _search_lines(collection: "Collection", pattern: "Query", file: TextIO, form: str) -> None:
    """A line that cannot be answered gets no hits and a warning, so that the output stays in step."""
    from retrieval.exports import CSV_HEADER, csv_rows, csv_text, to_json

    try:
        texts = [line.strip() for line in file if line.strip()]
    except UnicodeDecodeError as error:
        raise QueryError(f"{file.name} is not UTF-8 text. Save it as UTF-8.") from error
    queries = [replace(pattern, text=text) for text in texts]
    if form == "csv":
        click.echo(csv_text([("query", *CSV_HEADER)]), nl=False)
    for start in range(0, len(queries), BATCH):
        batch = queries[start : start + BATCH]
        for query, answer in zip(batch, collection.answer(batch, strict=False), strict=True):
            for warning in answer.warnings:
                log.warning("%s: %s", query.text, warning)
            if form == "table":
                _print_hits(answer.hits, query.text)
            else:
                click.echo(
                    to_json(answer.hits)
                    if form == "json"
                    else csv_text([query.text, *row] for row in csv_rows(answer.hits)),
                    nl=False,
                )


def _print_hits(hits: "list[Hit]", title: str | None = None) -> None:
    if not hits:
        log.info("No hits.")
    rows = [
        (
            *(hit.id, f"{hit.score:.3f}", "(built-in description)" if hit.builtin else hit.path),
            *(hit.time, hit.box and ",".join(map(str, hit.box)), hit.label, hit.confidence, hit.caption),
        )
        for hit in hits
    ]
    print_table(("id", "score", "path", "time", "box", "label", "confidence", "caption"), rows, title)
