"""The models of a build: chosen once for a collection, and kept inside it."""

from pathlib import Path

from retrieval.errors import CollectionError
from retrieval.models.registry import BUNDLED, Kind, ModelSource, find_model
from retrieval.store.health import is_intact
from retrieval.store.writer import Writer
from retrieval.terminal import log

_FLAGS = {"scene": "--model", "region": "--region-model"}


def choose_model(writer: Writer, kind: Kind, given: str | Path | None) -> ModelSource:
    """The collection's own model if it has one, and otherwise `given`. Naming a different model is an error."""
    kept = writer.catalog.model(kind)
    intact = kept and (not kept.file or is_intact(kept.file, kept.fingerprint))
    if kept and intact and given is None:
        return kept
    source = find_model(given, kind)
    if kept and kept.fingerprint != source.fingerprint:
        if intact and kept.name == source.name == BUNDLED:  # A script that names it must outlive an upgrade.
            log.info("Keeping the earlier bundled %s model that built this collection.", kind)
            return kept
        if not intact:
            raise CollectionError(
                f"{kept.file} is missing or damaged. Give the model {kept} again with {_FLAGS[kind]}."
            )
        raise CollectionError(
            f"This collection was built with the model {kept}, not {source}. "
            f"Leave out {_FLAGS[kind]} to keep it, or index into a new collection with another -o."
        )
    if not intact or not source.file:  # A large model is not copied in, and may have moved.
        writer.keep_model(kind, source)
    return source
