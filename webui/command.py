"""`skyseek serve`."""

import logging
import re
import secrets
import socket
import threading
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Any

import click

from retrieval.cli import opening_options
from retrieval.errors import SkyseekError

LOOPBACK = ("127.0.0.1", "localhost", "::1")
WILDCARDS = {"0.0.0.0": socket.AF_INET, "::": socket.AF_INET6}


@click.command()
@click.argument("collection", type=click.Path(path_type=Path))
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 takes any free port.")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on. Others need a token.")
@click.option(
    "--token", envvar="SKYSEEK_TOKEN", show_envvar=True, help="Demand this token. [default: a new one, off loopback]"
)
@click.option(
    "--basemap", metavar="URL", help="Map tiles to show under the imagery, as in https://host/{z}/{x}/{y}.png."
)
@click.option("--read-only", is_flag=True, help="Let no visitor teach, rename or delete a class.")
@opening_options
def serve(
    collection: Path, port: int, host: str, token: str | None, basemap: str | None, read_only: bool, **opening: Any
) -> None:
    """Serve the search page and its API."""
    from urllib.parse import quote

    from retrieval import Collection, Query
    from webui.app import create_app
    from webui.server import make_server

    if basemap and not re.fullmatch(r"https?://[\w{}.:-]+/\S*", basemap):
        raise SkyseekError(f"--basemap takes an address such as https://host/{{z}}/{{x}}/{{y}}.png, not {basemap!r}.")
    token = token or (None if host in LOOPBACK else secrets.token_urlsafe(24))
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # A page of thumbnails always queues.
    with Collection.open(collection, **opening) as opened:
        opened.answer([Query("road")], strict=False)  # Loads the model, and shows any damage now.

        def load_region_model() -> None:
            with suppress(SkyseekError):  # There may be no regions; a real query will say so.
                opened.answer([Query("car", target="regions")])

        threading.Thread(target=load_region_model, daemon=True).start()
        try:
            app = create_app(opened, token, basemap, read_only)
            server = make_server(app, "127.0.0.1" if host == "localhost" else host, port)
        except (OSError, ValueError) as error:
            raise SkyseekError(f"Cannot listen on {host}, port {port}: {error}. Choose another with --port.") from error
        port = getattr(server, "effective_port", port)
        first, *others = (
            f"http://{name}:{port}/{f'?token={quote(token)}' if token else ''}" for name in reachable_names(host)
        )
        click.echo("\n  and at ".join([f"Serving {collection} at {first}", *others]))
        server.run()


def reachable_names(host: str) -> list[str]:
    """What to put in a URL for a server that listens on `host`. A wildcard stands for this machine's own addresses."""
    import psutil

    names = [host]
    if family := WILDCARDS.get(host):
        own = [
            entry.address for entries in psutil.net_if_addrs().values() for entry in entries if entry.family == family
        ]
        names = sorted((name for name in own if not ip_address(name).is_link_local), key=lambda name: name in LOOPBACK)
    return [f"[{name}]" if ":" in name else name for name in names] or ["localhost"]
