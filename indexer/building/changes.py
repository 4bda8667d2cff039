"""Comparing a folder with the catalog: what to drop, and what to encode."""

from sqlite3 import Row

from indexer.building.options import BuildOptions
from indexer.building.reading import digest_of
from indexer.building.tiling import tile_sides
from indexer.building.writer import Writer
from indexer.datasets.dataset import Dataset
from retrieval.errors import CollectionError
from retrieval.terminal import counted, log

MOST_DROPPED = 0.1


def reconcile(writer: Writer, dataset: Dataset, options: BuildOptions, prune: bool) -> list[str]:
    """Drop the files that have gone, bring the others' splits up to date, and return the paths to encode."""
    listing = dataset.listing
    known = {row["path"]: row for row in writer.db.execute("SELECT * FROM files")}
    wanted = dict.fromkeys(dataset.paths(options.split) if listing.images or not known else ())
    hidden = tuple(path if path.endswith("/") or not path else f"{path}/" for path in listing.unreadable)
    gone = [path for path in known if path not in wanted and not f"{path}/".startswith(hidden)]
    altered = {path for path in wanted if path in known and not _same_content(writer, known[path], dataset)}

    # In another folder, the same name with other content is a loss too.
    elsewhere = known and writer.catalog.imagery().resolve() != dataset.root.resolve()
    lost = len(gone) + sum(bool(elsewhere and known[path]["digest"]) for path in altered)
    if lost > MOST_DROPPED * len(known) and not prune:
        raise CollectionError(
            f"{lost:,} of the collection's {counted(len(known), 'file')} would be dropped, for not being in "
            f"{dataset.root}{f' (split {options.split})' if options.split else ''}. Nothing was changed. "
            "If the folder is right and its disk is mounted, add --prune."
        )
    if not prune and options.captions == writer.catalog.meta("options", {}).get("captions"):
        _refuse_lost_annotations(writer, dataset, [known[path] for path in known if path in listing.images])
    for path in gone:
        writer.forget(known[path]["id"])
    if gone:
        log.info("Dropped %s.", counted(len(gone), "file"))

    splits = [
        (split, path) for path in wanted if path in known and (split := dataset.split_of(path)) != known[path]["split"]
    ]
    writer.db.executemany("UPDATE files SET split = ? WHERE path = ?", splits)
    writer.db.execute("DELETE FROM skipped")
    for path, reason in listing.unreadable.items():
        writer.skip(path or ".", reason)
    return [
        path
        for path in wanted
        if path not in known
        or path in altered
        or known[path]["progress"]
        or _tiling_differs(known[path], dataset, options)
    ]


def _refuse_lost_annotations(writer: Writer, dataset: Dataset, files: list[Row]) -> None:
    """An annotation file that is emptied or missing looks as if its images had no captions or splits."""
    captioned = {row[0] for row in writer.db.execute("SELECT DISTINCT file FROM items WHERE target = 'captions'")}
    for noun, had, has in (
        ("captions", [row for row in files if row["id"] in captioned], dataset.captions.texts.get),
        ("split", [row for row in files if row["split"]], dataset.split_of),
    ):
        lost = [row for row in had if not has(row["path"])]
        emptied = {row["split"] for row in lost} - {row["split"] for row in had if has(row["path"])}
        if emptied or len(lost) > MOST_DROPPED * len(had):
            raise CollectionError(
                f"{counted(len(lost), 'file')}, such as {lost[0]['path']}, would lose their {noun}: an annotation file "
                f"in {dataset.root} may be empty or missing. Nothing was changed. If that is intended, add --prune."
            )


def _same_content(writer: Writer, row: Row, dataset: Dataset) -> bool:
    stamp = dataset.listing.images[row["path"]]
    if row["stamp"] == stamp:
        return True
    # A stamp of several parts stands for several files, and the digest is of one.
    same = (
        bool(row["stamp"] and row["digest"])
        and " " not in stamp
        and row["digest"] == digest_of(dataset.root / row["path"])
    )
    if same:
        writer.db.execute("UPDATE files SET stamp = ? WHERE id = ?", (stamp, row["id"]))
    return same


def _tiling_differs(row: Row, dataset: Dataset, options: BuildOptions) -> bool:
    path = row["path"]
    sides = tile_sides(options.tile, path, path in dataset.captions.texts, row["width"], row["height"], row["metres"])
    return bool(row["tiling"] != str(sides))
