"""The `skyseek` command. Each package adds its own commands through entry points, and imports lazily within them."""

import atexit
import gc
import io
import logging
import os
import sys
from collections.abc import Callable, Collection
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import click

from retrieval.errors import SkyseekError
from retrieval.options import options_of
from retrieval.terminal import log, printable

ENTRY_POINTS = "skyseek.commands"


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(distribution("skyseek").entry_points.select(group=ENTRY_POINTS).names)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        entries = distribution("skyseek").entry_points.select(group=ENTRY_POINTS, name=cmd_name)
        return next((entry.load() for entry in entries), None)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly on it.
        except (SkyseekError, OSError) as error:
            raise click.ClickException(printable(str(error))) from error


class Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + printable(record.getMessage()), file=sys.stderr)  # Looked up now: a progress bar swaps it.


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="skyseek")
@click.option("-q", "--quiet", is_flag=True, help="Print only results, warnings and errors.")
def main(quiet: bool) -> None:
    """Search satellite and traffic imagery by typing what you want to see."""
    # Collecting garbage among freshly imported modules, and again at exit, would take a sixth of a cold search.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # As JSON and GeoJSON must be, whatever the locale.
    log.setLevel(logging.WARNING if quiet else logging.INFO)
    log.handlers, log.propagate = [Notices()], False


device_option = click.option(
    "--device",
    type=click.Choice(["auto", "cpu", "cuda"]),
    default="auto",
    help="Where to run. [default: a GPU, if there is one]",
)


def declared_options(cls: type, without: Collection[str] = ()) -> Callable[[Any], Any]:
    """A flag for each option that a dataclass such as `Query` or `Filter` declares."""

    def decorate(command: Any) -> Any:
        for field, option in reversed(options_of(cls).items()):
            if field in without:
                continue
            name = (option.name or field).replace("_", "-")
            kind = click.Path(path_type=Path) if option.type is Path else option.type
            command = click.option(
                *(f"--{name}" if len(name) > 1 else f"-{name}", *option.aliases, field),
                type=click.Choice(option.choices) if option.choices else kind,
                default=option.default,
                show_default=bool(option.default),
                is_flag=option.type is bool or None,
                multiple=option.multiple,
                metavar=option.metavar,
                help=option.help + " Repeatable." * option.multiple,
            )(command)
        return command

    return decorate


def opening_options(command: Any) -> Any:
    """The options of `Collection.open`."""
    folder = click.option("--folder", metavar="FOLDER", help="Where the imagery is now, if it has moved.")
    milvus = click.option("--milvus", metavar="URI", help="Search through this Milvus server, after `skyseek publish`.")
    return folder(milvus(device_option(command)))
