"""`skyseek eval`."""

import json
from pathlib import Path

import click

from indexer.commands.index import captions_option
from retrieval.cli import device_option
from retrieval.errors import SkyseekError
from retrieval.files import claim_output
from retrieval.terminal import log, print_table


@click.command("eval")
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--split", default="test", show_default=True, help="The split to score, or `all`.")
@click.option("--model", "models", multiple=True, help="A model, or your own scores as .npy, .npz or .h5. Repeatable.")
@captions_option
@click.option(
    "-k", "ks", type=click.IntRange(1), multiple=True, help="Repeatable. [default: 1, 5 and 10; for regions, 20]"
)
@click.option("--regions", is_flag=True, help="Score a region model on the folder's boxes.")
@click.option("--classes", metavar="FILE", help="For regions: the classes to score. [default: those the model knows]")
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
    folder: Path,
    split: str,
    models: tuple[str, ...],
    captions: str | None,
    ks: tuple[int, ...],
    regions: bool,
    classes: str | None,
    queries: Path | None,
    form: str,
    report: Path | None,
    force: bool,
    device: str,
) -> None:
    """Score models on a captioned folder, by Recall@K."""
    from indexer.evaluation.evaluate import Benchmark
    from indexer.evaluation.published import recognise
    from indexer.evaluation.recall import KS
    from indexer.evaluation.tables import detection_table, recall_table
    from retrieval.exports import csv_text

    if (report or len(ks) > 1) if regions else (classes or queries):
        raise SkyseekError("--classes and --queries go with --regions; --report and several -k go without it.")
    if report:
        claim_output(report, force)
    if regions:
        from indexer.evaluation.regions import evaluate_regions

        results = [
            evaluate_regions(folder, split, model, classes, queries, ks[0] if ks else 20, device)
            for model in models or [None]
        ]
        table = detection_table(results)
    else:
        benchmark = Benchmark.read(folder, split, captions)
        scored = [benchmark.score(model, device) for model in models or [None]]
        results = [benchmark.as_json(one, ks or KS) for one in scored]
        table = recall_table(results, recognise(benchmark))
        if report:
            from indexer.evaluation.report import render_report

            report.write_text(render_report(benchmark, scored, table), "utf-8")

    if form == "table":
        print_table(table.header, table.cells, table.title)
    elif form == "latex":
        click.echo(table.latex())
    else:
        log.info(table.title)
        click.echo(
            json.dumps(results if len(results) > 1 else results[0])
            if form == "json"
            else csv_text([table.header, *table.cells]).rstrip()
        )
    for note in table.notes:
        log.info(note)
