"""Finding a folder's captions, and tying each to its image."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from indexer.datasets.captions.json_layouts import read_json
from indexer.datasets.captions.record import CAPTION_FIELDS, IMAGE_FIELDS, CaptionFile, Record
from indexer.datasets.captions.tables import read_table
from indexer.datasets.captions.text_files import PRECOMP_SUFFIX, read_precomp, read_sidecars
from indexer.datasets.names import ImageFinder, Match
from indexer.datasets.text import split_in
from indexer.datasets.walk import Listing
from retrieval import limits
from retrieval.errors import DatasetError
from retrieval.terminal import counted, log

# In order of trust: where two files give the same captions, the first one's splits count.
READERS: dict[str, Callable[[Path], CaptionFile | None]] = {
    ".json": read_json,
    ".jsonl": read_json,
    ".csv": read_table,
    ".tsv": read_table,
    PRECOMP_SUFFIX: read_precomp,
}
NO_CAPTIONS = "none"


@dataclass
class Captions:
    texts: dict[str, list[str]] = field(default_factory=dict)
    splits: dict[str, str] = field(default_factory=dict)
    missing: dict[str, str | None] = field(default_factory=dict)
    """Each name that has captions but no image, with its split."""
    sources: dict[str, str] = field(default_factory=dict)
    empty: int = 0
    by_stem: int = 0

    def add(self, image: str, source: str, records: list[Record]) -> None:
        texts = [text for record in records for text in self._usable(record, source)]
        if image in self.texts and _wording(self.texts[image]) != _wording(texts) and texts:
            raise DatasetError(
                f"{self.sources[image]} and {source} give {image} different captions. Choose one with --captions."
            )
        if texts:
            self.texts.setdefault(image, texts)
            self.sources.setdefault(image, source)
        if split := records[0].split:
            self.splits.setdefault(image, split)

    def _usable(self, record: Record, source: str) -> list[str]:
        if any(len(text) > limits.TEXT_CHARACTERS for text in record.captions):
            raise DatasetError(
                f"{source}, {record.where}: a caption is over the limit of {limits.TEXT_CHARACTERS:,} characters."
            )
        # Half a surrogate pair is legal in JSON, but cannot be stored or printed.
        texts = [" ".join(text.encode(errors="replace").decode().split()) for text in record.captions]
        usable = [text for text in texts if any(map(str.isalnum, text))]
        self.empty += len(texts) - len(usable)
        return usable


def find_captions(listing: Listing, chosen: str | Path | None = None) -> Captions:
    """Read the `chosen` file, or else every caption file in the folder, and say what was found."""
    captions = Captions()
    if str(chosen) == NO_CAPTIONS:
        return captions
    files = _read_chosen(Path(chosen), listing) if chosen else _read_all(listing)
    for source, file in files.items():
        log.info("Captions: %s, in %s.", file.layout, source)
    _attach(files, ImageFinder(listing.images), captions)
    if not chosen and not captions.texts:
        for image, sidecar, lines in read_sidecars(listing):
            captions.add(image, sidecar, [Record(image, [text], None, f"line {n}") for n, text in enumerate(lines, 1)])
        if captions.texts:
            log.info("Captions: a text file beside each image.")
    _report(captions, listing)
    return captions


def _read_chosen(path: Path, listing: Listing) -> dict[str, CaptionFile]:
    path = path if path.is_absolute() or not (listing.root / str(path)).exists() else listing.root / str(path)
    reader = next((read for end, read in READERS.items() if path.name.lower().endswith(end)), read_table)
    if not (file := reader(path)):
        raise DatasetError(
            f"{path}: no captions found. It needs a field for the image ({', '.join(IMAGE_FIELDS[:3])}, ...) "
            f"and one for the text ({', '.join(CAPTION_FIELDS[1:6])}, ...)."
        )
    return {name_within(listing.root, path): file}


def name_within(root: Path, path: Path) -> str:
    """Relative to the folder when it lies inside, so that the two can move together."""
    return str(path.resolve()).removeprefix(str(root.resolve()).rstrip("/") + os.sep).replace(os.sep, "/")


def _read_all(listing: Listing) -> dict[str, CaptionFile]:
    files = {}
    for ending, reader in READERS.items():
        for path in listing.ending(ending):
            try:
                file = reader(listing.root / path)
            except DatasetError as error:
                raise DatasetError(f"{error} To pass it over, give --captions another file, or `none`.") from error
            if file:
                files[path] = file
            elif reader is read_table:
                log.warning("Passed over %s: it has no header with both a filename and a caption column.", path)
    return files


class _Claim(NamedTuple):
    """A caption file's entries under one name, and the image that the name seems to mean."""

    match: Match
    source: str
    records: list[Record]

    @property
    def spelling(self) -> tuple[str, str]:
        """Equal for names that differ only in how they were typed."""
        return posixpath.dirname(self.source), self.records[0].image.strip().replace("\\", "/").casefold()


def _attach(files: dict[str, CaptionFile], finder: ImageFinder, captions: Captions) -> None:
    claims: dict[str, list[_Claim]] = defaultdict(list)
    for source, file in files.items():
        for name, records in _by_name(source, file).items():
            if match := finder.find(name, posixpath.dirname(source), records[0].split):
                claims[match.path].append(_Claim(match, source, records))
            else:
                captions.missing[name or f"{source}, {records[0].where}"] = records[0].split
    for image, rivals in claims.items():
        closest = max(claim.match.closeness for claim in rivals)
        owners = {claim.spelling for claim in rivals if claim.match.closeness == closest}
        by_source: dict[str, list[Record]] = defaultdict(list)
        for claim in rivals:
            if claim.spelling in owners:
                by_source[claim.source] += claim.records
                captions.by_stem += claim.match.by_stem
            else:  # Another entry names this image better, so this one means some other, absent image.
                captions.missing[claim.records[0].image] = claim.records[0].split
        for source, records in by_source.items():
            captions.add(image, source, records)


def _by_name(source: str, file: CaptionFile) -> dict[str, list[Record]]:
    # The folders above a file that lies outside the dataset say nothing of its split.
    named, split = defaultdict(list), split_in(Path(source).name if Path(source).is_absolute() else source)
    for record in file.records:
        named[record.image].append(record if record.split else record._replace(split=split))
    return named


def _report(captions: Captions, listing: Listing) -> None:
    if captions.by_stem:
        log.warning("Matched %s to an image of the same stem and another suffix.", counted(captions.by_stem, "name"))
    if captions.empty:
        log.warning("Skipped %s.", counted(captions.empty, "empty caption"))
    if captions.missing:
        count, example = counted(len(captions.missing), "captioned name"), next(iter(captions.missing))
        log.warning("Found no image, or several, for %s, such as %s.", count, example)
    if captions.texts and (bare := [path for path in listing.images if path not in captions.texts]):
        log.warning("Found no caption for %s, such as %s.", counted(len(bare), "image"), bare[0])


def _wording(texts: list[str]) -> set[tuple[str, ...]]:
    return {tuple(re.findall(r"\w+", text.casefold())) for text in texts}
