"""`skyseek publish`."""

from pathlib import Path

import click

from retrieval.terminal import counted, log


@click.command()
@click.argument("collection", type=click.Path(path_type=Path))
@click.option("--milvus", required=True, metavar="URI", help="The server, as in http://localhost:19530.")
def publish(collection: Path, milvus: str) -> None:
    """Load a collection into Milvus, or update the copy that is there."""
    import indexer

    counts = indexer.publish(collection, milvus)
    log.info("Milvus is up to date: sent %s and removed %s.", counted(counts["sent"], "row"), f"{counts['removed']:,}")
