"""`skyseek eval`."""

import os
from pathlib import Path
from typing import Any

import click

from indexer.commands.index import captions_option
from retrieval.cli import device_option
from retrieval.errors import SkyseekError
from retrieval.files import claim_output
from retrieval.terminal import log, print_table


@click.command("eval")
@click.argument("folders", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--split", help="The split to score, or `all`. [default: test; all for class folders without splits]")
@click.option(
    "--model",
    "models",
    multiple=True,
    metavar="[NAME=]MODEL",
    help="A model, or your own scores as .npy, .npz or .h5. {dataset} stands for each folder's name. "
    "Repeatable; the others are compared with the first.",
)
@captions_option
@click.option(
    "-k",
    "ks",
    type=click.IntRange(1),
    multiple=True,
    help="The k of R@k or P@k. Repeatable. [default: 1, 5 and 10; for class folders, 10 and 50; for regions, 20]",
)
@click.option("--regions", is_flag=True, help="Score a region model on the folder's boxes.")
@click.option(
    "--classes",
    metavar="FILE",
    help="`name: description` lines. For class folders, the text that asks for each class. "
    "For regions, the classes to score. [default: their names; those the model knows]",
)
@click.option(
    "--queries", type=click.Path(path_type=Path), metavar="FILE", help="For regions: `class: query` lines to score too."
)
@click.option(
    "--format", "form", type=click.Choice(["table", "json", "csv", "latex"]), default="table", show_default=True
)
@click.option(
    "--report", type=click.Path(path_type=Path), metavar="FILE.html", help="Also write curves and the worst queries."
)
@click.option("--force", is_flag=True, help="Replace the report if it exists.")
@device_option
def evaluate(
    folders: tuple[Path, ...], models: tuple[str, ...], form: str, report: Path | None, force: bool, **options: Any
) -> None:
    """Score models on one or more datasets.

    A captioned folder gives Recall@K, a folder for each class gives mAP and P@k, and boxes give COCO's mAP.
    """
    from indexer.evaluation.evaluate import Evaluation, as_json
    from indexer.evaluation.report import render_report
    from indexer.evaluation.tables import csv_rows, latex, notes_of, table_of
    from retrieval.exports import csv_text, json_text

    if report and options["regions"]:
        raise SkyseekError("--report goes without --regions.")
    if report:
        claim_output(report, force)
    comparisons = Evaluation(**options).run(folders, list(map(_named, models)) or [(None, None)])
    tables = list(map(table_of, comparisons))
    if report:
        report.write_text(render_report(comparisons), "utf-8")

    if form == "table":
        for number, table in enumerate(tables):
            click.echo(nl=number > 0)
            print_table(table.header, table.cells, table.title, table.best)
    elif form == "latex":
        click.echo(latex(tables))
    else:
        for table in tables:
            log.info(table.title)
        click.echo(json_text(as_json(comparisons)) if form == "json" else csv_text(csv_rows(tables)), nl=False)
    for note in notes_of(tables):
        log.info(note)


def _named(given: str) -> tuple[str | None, str]:
    """A path such as `runs/lr=0.1/model` is a model, and has no name in it."""
    name, equals, model = given.partition("=")
    return (
        (name, model)
        if equals and not os.path.exists(given) and not os.path.isdir(os.path.dirname(name))
        else (None, given)
    )
