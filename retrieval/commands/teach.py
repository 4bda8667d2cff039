"""`skyseek teach`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from retrieval.cli import declared_options
from retrieval.errors import QueryError
from retrieval.exports import TABLE_HEADER, json_text, table_rows, to_json
from retrieval.options import options_of
from retrieval.teaching.lesson import Lesson
from retrieval.terminal import counted, log, print_table

if TYPE_CHECKING:
    from retrieval.teaching.teacher import TaughtClass


@click.command()
@click.argument("collection", type=click.Path(path_type=Path))
@click.argument("name", required=False)
@click.argument("text", required=False)
@declared_options(Lesson, without=["name", "text"])
@click.option("--format", "form", type=click.Choice(["table", "json"]), default="table", show_default=True)
def teach(collection: Path, name: str | None, text: str | None, form: str, **options: Any) -> None:
    """Teach a class by judging a few items, and show the ones most worth judging next.

    A new class starts from TEXT, from examples given with --yes, or from both. Its NAME then works as a --label.
    Without a NAME, list the taught classes.
    """
    from retrieval import Collection

    with Collection.open(collection, "cpu") as opened:
        if name is None:
            if any(value != options_of(Lesson)[option].default for option, value in options.items()):
                raise QueryError(f"Name the class, as in `skyseek teach {collection} NAME`.")
            _print_classes(opened.taught(), form)
            return
        progress = opened.teach(name, text, **options)
    for notice in progress.notices:
        log.info(notice)
    if form == "json":
        click.echo(to_json(progress.hits), nl=False)
    elif progress.hits:
        score, rows = TABLE_HEADER.index("score"), table_rows(progress.hits)
        print_table(TABLE_HEADER, [[*row[:score], None, *row[score + 1 :]] for row in rows])
    if taught := progress.taught:
        log.info(
            "%s has %s, from %d yes and %d no.", taught.name, counted(taught.members, "member"), taught.yes, taught.no
        )
        if taught.estimate:
            figures = "; ".join(f"{name} {figure}" for name, figure in _figures(taught).items() if figure)
            log.info("By a random sample of %d, with 95%% confidence: %s.", taught.sampled, figures)
    if progress.hits and form == "table":
        log.info("Judge these with %s--yes ID and --no ID.", "--sample, " * options["sample"])


def _print_classes(classes: "list[TaughtClass]", form: str) -> None:
    if form == "json":
        click.echo(json_text(list(map(asdict, classes))), nl=False)
    elif not classes:
        log.info("No class has been taught.")
    else:
        rows = [
            [one.name, one.target, one.members, one.yes, one.no, *_figures(one).values(), one.text] for one in classes
        ]
        print_table(["name", "in", "members", "yes", "no", *_figures(classes[0]), "text"], rows)


def _figures(taught: "TaughtClass") -> dict[str, str | None]:
    def words(name: str, form: str) -> str | None:
        if not (interval := getattr(taught.estimate, name, None)):
            return None
        return f"{interval.value:{form}}, between {interval.low:{form}} and {interval.high:{form}}"

    return {"true total": words("total", ","), "precision": words("precision", ".0%"), "recall": words("recall", ".0%")}
