"""Finding a folder's captions, and tying each to its image."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from indexer.datasets.captions.json_layouts import read_json
from indexer.datasets.captions.record import (
    CAPTION_FIELDS,
    IMAGE_FIELDS,
    NO_CAPTION_FIELD,
    CaptionFile,
    Record,
    UnrelatedFile,
    plain,
)
from indexer.datasets.captions.tables import read_parquet, read_table
from indexer.datasets.captions.text_files import PRECOMP_SUFFIX, read_precomp, read_sidecars
from indexer.datasets.names import ImageFinder, Match
from indexer.datasets.splits import SplitFolders, most_held_out
from indexer.datasets.text import Fault, FileError, read_bytes, refuse_many, report_faults
from indexer.datasets.walk import Listing
from retrieval import limits
from retrieval.errors import DatasetError
from retrieval.terminal import counted, log

# In order of trust: where two files give the same captions, the first one's split fields count.
READERS: dict[str, Callable[[Path], CaptionFile | None]] = {
    ".json": read_json,
    ".jsonl": read_json,
    ".csv": read_table,
    ".tsv": read_table,
    ".parquet": read_parquet,
    PRECOMP_SUFFIX: read_precomp,
}
NO_CAPTIONS = "none"
_HEAD = 4096


class Entry(NamedTuple):
    """All that a caption file has under one name."""

    name: str
    image: str | None
    split: str | None
    records: list[Record]

    @property
    def captions(self) -> list[str]:
        return usable_captions([text for record in self.records for text in record.captions])


@dataclass
class Captions:
    texts: dict[str, list[str]] = field(default_factory=dict)
    """Each image's captions, in the order of the caption files."""
    splits: dict[str, str] = field(default_factory=dict)
    """Each image's own split field."""
    file_splits: dict[str, str | None] = field(default_factory=dict)
    """The split that each image's caption file is named for."""
    missing: dict[str, str | None] = field(default_factory=dict)
    """Each name that has captions but no image, with its split."""
    files: dict[str, CaptionFile] = field(default_factory=dict)
    """The caption files as they were read, whether or not their images are there."""
    entries: list[Entry] = field(default_factory=list)
    sources: dict[str, str] = field(default_factory=dict)
    faults: list[Fault] = field(default_factory=list)
    empty: int = 0
    by_stem: int = 0

    def add(self, image: str, source: str, records: list[Record], file_split: str | None = None) -> None:
        given = [text for record in records for text in record.captions]
        texts = usable_captions(given)
        self.empty += len(given) - len(texts)
        if image in self.texts and _wording(self.texts[image]) != _wording(texts) and texts:
            raise DatasetError(
                f"{self.sources[image]} and {source} give {image} different captions. Choose one with --captions."
            )
        if texts:
            self.texts.setdefault(image, texts)
            self.sources.setdefault(image, source)
        if split := next((record.split for record in records if record.split), None):
            self.splits.setdefault(image, split.encode(errors="replace").decode())
        if file_split:
            self.file_splits[image] = most_held_out([self.file_splits.get(image), file_split])


def usable_captions(given: list[str]) -> list[str]:
    # Half a surrogate pair is legal in JSON, but cannot be stored or printed.
    texts = [" ".join(text.encode(errors="replace").decode().replace("\0", " ").split()) for text in given]
    return [text for text in texts if any(map(str.isalnum, text))]


def find_captions(listing: Listing, folders: SplitFolders, chosen: str | Path | None = None) -> Captions:
    """Read the `chosen` file, or else every caption file in the folder, and say what was found."""
    if str(chosen) == NO_CAPTIONS:
        return Captions()
    files, faults = (_read_chosen(Path(chosen), listing), []) if chosen else _read_all(listing)
    captions = Captions(files=files, faults=faults)
    for source, file in files.items():
        log.info("Captions: %s, in %s.", file.layout, source)
        captions.faults += _faults(source, file)
    _attach(files, ImageFinder(listing.images, folders.split_of), folders, captions)
    if not chosen and not captions.texts:
        _attach_sidecars(listing, captions)
    _report(captions, listing)
    return captions


def _read_chosen(path: Path, listing: Listing) -> dict[str, CaptionFile]:
    path = path if path.is_absolute() or not (listing.root / str(path)).exists() else listing.root / str(path)
    reader = next((read for end, read in READERS.items() if path.name.lower().endswith(end)), read_table)
    if not (file := reader(path)):
        raise FileError(path, NO_CAPTION_FIELD)
    return {name_within(listing.root, path): _checked(str(path), file)}


def name_within(root: Path, path: Path) -> str:
    """Relative to the folder when it lies inside, so that the two can move together."""
    return str(path.resolve()).removeprefix(str(root.resolve()).rstrip("/") + os.sep).replace(os.sep, "/")


def _read_all(listing: Listing) -> tuple[dict[str, CaptionFile], list[Fault]]:
    files, faults = {}, []
    for ending, reader in READERS.items():
        for source in listing.ending(ending):
            try:
                if file := reader(listing.root / source):
                    files[source] = _checked(source, file)
            except DatasetError as error:
                if isinstance(error, FileError) and not _holds_captions(listing.root / source, error):
                    faults.append(error.fault(source))
                else:
                    raise DatasetError(f"{error} To skip it, give --captions another file, or `none`.") from error
    return files, faults


def _holds_captions(path: Path, error: FileError) -> bool:
    """Whether a file that cannot be read was meant to give captions. Only then is it worth stopping for."""
    if isinstance(error, UnrelatedFile):
        return False
    head = b""
    with suppress(FileError):
        head = read_bytes(path, _HEAD)
    fields = {plain(cell).rstrip("0123456789") for cell in re.split(r'[",;|\t\n]', head.decode("ascii", "ignore"))}
    named = re.search(r"caption|_caps\b", path.name, re.I)
    return bool(named or (fields.intersection(IMAGE_FIELDS) and fields.intersection(CAPTION_FIELDS)))


def _checked(source: str, file: CaptionFile) -> CaptionFile:
    file = file._replace(records=list(map(_within_limit, file.records)))
    faults = _faults(source, file)
    refuse_many(faults, len(file.records) - len(faults))
    return file


def _within_limit(record: Record) -> Record:
    if any(len(text) > limits.TEXT_CHARACTERS for text in record.captions):
        return record._replace(
            captions=[], fault=f"a caption is over the limit of {limits.TEXT_CHARACTERS:,} characters"
        )
    return record


def _faults(source: str, file: CaptionFile) -> list[Fault]:
    return [Fault(source, record.fault, record.where) for record in file.records if record.fault]


def _attach_sidecars(listing: Listing, captions: Captions) -> None:
    for found in read_sidecars(listing):
        if isinstance(found, Fault):
            captions.faults.append(found)
        elif (record := _within_limit(found[1])).fault:
            captions.faults.append(Fault(found[0], record.fault))
        else:
            captions.add(record.image, found[0], [record])
    if captions.texts:
        log.info("Captions: a text file beside each image.")


class _Claim(NamedTuple):
    """A caption file's entries under one name, and the image that the name seems to mean."""

    match: Match
    source: str
    records: list[Record]
    split: str | None

    @property
    def spelling(self) -> tuple[str, str]:
        """Equal for names that differ only in how they were typed."""
        return posixpath.dirname(self.source), self.records[0].image.strip().replace("\\", "/").casefold()


def _attach(files: dict[str, CaptionFile], finder: ImageFinder, folders: SplitFolders, captions: Captions) -> None:
    claims: dict[str, list[_Claim]] = defaultdict(list)
    file_splits = {source: folders.split_of_annotations(source) for source in files}
    for source, file in files.items():
        for name, records in file.by_image().items():
            split = records[0].split or file_splits[source]
            match = finder.find(name, posixpath.dirname(source), split)
            split = split or (None if match else folders.split_of(name))
            captions.entries.append(Entry(name, match.path if match else None, split, records))
            if match:
                claims[match.path].append(_Claim(match, source, records, split))
            elif name or not records[0].fault:
                captions.missing[name or f"{source}, {records[0].where}"] = split
    for image, rivals in claims.items():
        closest = max(claim.match.closeness for claim in rivals)
        owners = {claim.spelling for claim in rivals if claim.match.closeness == closest}
        by_source: dict[str, list[Record]] = defaultdict(list)
        for claim in rivals:
            if claim.spelling in owners:
                by_source[claim.source] += claim.records
                captions.by_stem += claim.match.by_stem
            else:  # Another entry names this image better, so this one means some other, absent image.
                captions.missing[claim.records[0].image] = claim.split
        for source, records in by_source.items():
            captions.add(image, source, records, file_splits[source])


def _report(captions: Captions, listing: Listing) -> None:
    report_faults(captions.faults)
    if captions.by_stem:
        log.warning("Matched %s to an image of the same stem and another suffix.", counted(captions.by_stem, "name"))
    if captions.empty:
        log.warning("Skipped %s.", counted(captions.empty, "empty caption"))
    if captions.missing and listing.images:
        count, example = counted(len(captions.missing), "captioned name"), next(iter(captions.missing))
        log.warning("Found no image, or several, for %s, such as %s.", count, example)
    if captions.texts and (bare := [path for path in listing.images if path not in captions.texts]):
        log.warning("Found no caption for %s, such as %s.", counted(len(bare), "image"), bare[0])


def _wording(texts: list[str]) -> set[tuple[str, ...]]:
    return {tuple(re.findall(r"\w+", text.casefold())) for text in texts}
