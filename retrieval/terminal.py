"""Progress and notices. Both go to standard error, so that standard output holds results alone."""

import logging
import sys
import time
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager

log = logging.getLogger("skyseek")

SECONDS_BETWEEN_LINES = 30


@contextmanager
def progress(title: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Yield a function that counts finished work: a bar on a terminal, an occasional line in a log."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    visible = console.is_terminal and log.isEnabledFor(logging.INFO)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    last_line = time.monotonic()
    with Progress(*columns, console=console, transient=True, disable=not visible) as bar:
        task = bar.add_task(title, total=total, completed=done)

        def advance(count: int) -> None:
            nonlocal done, last_line
            done += count
            bar.advance(task, count)
            if not visible and time.monotonic() - last_line > SECONDS_BETWEEN_LINES:
                last_line = time.monotonic()
                log.info("%s: %s of %s", title, f"{done:,}", f"{total:,}")

        yield advance


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def printable(text: str) -> str:
    """File names and captions may hold control characters, which a terminal would obey."""
    return "".join(character if character.isprintable() else " " for character in text)


def print_table(
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
    title: str | None = None,
    bold: Container[tuple[int, int]] = (),
) -> None:
    """To standard output. Columns with nothing in them are left out. `bold` holds rows and columns of cells."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    cells = [["" if cell is None else printable(str(cell)) for cell in row] for row in rows]
    used = [place for place in range(len(header)) if any(row[place] for row in cells)]
    table = Table(box=None, pad_edge=False, header_style="bold")
    for place in used:
        numeric = all(row[place].replace(".", "").lstrip("-").isdigit() for row in cells if row[place])
        table.add_column(Text(header[place]), justify="right" if numeric else "left", overflow="fold")
    for number, row in enumerate(cells):
        table.add_row(*(Text(row[place], "bold" if (number, place) in bold else "") for place in used))
    console = Console(width=None if sys.stdout.isatty() else 10_000)
    if title:
        console.print(Text(printable(title)))
    console.print(table)
