"""`skyseek publish`."""

from pathlib import Path

import click

from retrieval.terminal import counted, log


@click.command()
@click.argument("collection", type=click.Path(path_type=Path))
@click.option("--milvus", required=True, metavar="URI", help="The server, as in http://localhost:19530.")
def publish(collection: Path, milvus: str) -> None:
    """Load a collection into Milvus, or bring it in step there."""
    import indexer

    counts = indexer.publish(collection, milvus)
    log.info("Milvus is in step: sent %s and removed %s.", counted(counts["sent"], "row"), f"{counts['removed']:,}")
