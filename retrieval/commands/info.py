"""`skyseek info`."""

import json
from contextlib import closing
from pathlib import Path

import click

from retrieval.errors import CollectionError
from retrieval.terminal import counted, log, print_table, printable


@click.command()
@click.argument("collection", type=click.Path(path_type=Path))
@click.option("--check", is_flag=True, help="Verify checksums, and that rows and vectors agree.")
@click.option("--format", "form", type=click.Choice(["table", "json"]), default="table", show_default=True)
def info(collection: Path, check: bool, form: str) -> None:
    """Show what a collection holds, which files it skipped, and which device would search it."""
    from retrieval.models.device import best_device
    from retrieval.store.catalog import Catalog
    from retrieval.store.health import catalog_problems, damaged_catalog, problems, refuse_lost_catalog, summary
    from retrieval.store.judgements import read_taught
    from retrieval.store.layout import CATALOG

    if not (path := collection / CATALOG).is_file() or not path.stat().st_size:
        refuse_lost_catalog(collection)
    with closing(Catalog(collection)) as catalog, catalog.translate_errors():
        catalog.begin()
        if check and (faults := catalog_problems(catalog, thorough=True)):
            raise damaged_catalog(collection, faults)
        facts = summary(catalog)
        if check:
            facts["problems"] = problems(catalog)
    if read_taught(collection).classes and not facts.get("problems"):
        from retrieval import Collection

        with Collection.open(collection, "cpu") as opened:
            facts["class_counts"] = opened.info()["class_counts"]
    facts["device"], facts["device_reason"], _ = best_device()
    if form == "json":
        click.echo(json.dumps(facts))
    else:
        for name, value in (facts | facts["options"] | facts).items():
            if name not in ("skipped", "options", "problems", "class_counts") and (
                value or name in ("files", "images")
            ):
                shown = ", ".join(map(str, value)) if isinstance(value, list | dict) else value
                click.echo(printable(f"{name.replace('_', ' '):<14}{shown}"))
        if facts["class_counts"]:
            click.echo()
            print_table(("class", "count"), sorted(facts["class_counts"].items(), key=lambda pair: -pair[1]))
        if facts["skipped"]:
            click.echo()
            print_table(("skipped", "reason"), [entry.values() for entry in facts["skipped"]])
    if found := facts.get("problems"):
        raise CollectionError(
            f"{counted(len(found), 'problem')}: {'; '.join(found)}. Run `skyseek index` again to repair it."
        )
    if check:
        log.info("All checksums match, and rows and vectors agree.")
