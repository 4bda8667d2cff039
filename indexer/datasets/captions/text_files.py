"""Captions in plain text: AMFMN's `precomp` pairs, and a `.txt` beside each image."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from indexer.datasets.captions.record import CaptionFile, Record
from indexer.datasets.text import Fault, FileError, read_text
from indexer.datasets.walk import Listing

PRECOMP_SUFFIX = "_caps.txt"
PRECOMP_CAPTIONS = 5

_NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:e-?\d+)?")
_WORD = re.compile(r"[^\W\d]{2,}(?:-\w+)*")


def read_precomp(path: Path) -> CaptionFile:
    """Line n of the captions belongs to line n of the names, or to name n // 5 if each is listed once."""
    names_path = path.with_name(path.name[: -len(PRECOMP_SUFFIX)] + "_filename.txt")
    try:
        names = read_text(names_path).split("\n")
    except FileError as error:
        raise FileError(path, f"it needs the names in {error.fault(names_path.name)}") from error
    names = [name.strip() for name in names if name.strip()]
    # Blank lines stay, or every later caption would shift to another image.
    captions = read_text(path).removesuffix("\n").split("\n")
    for each in (1, PRECOMP_CAPTIONS):
        wanted = len(names) * each
        if len(captions) >= wanted and not "".join(captions[wanted:]).strip():
            records = [Record(names[n // each], [captions[n]], None, f"line {n + 1}") for n in range(wanted)]
            return CaptionFile("precomp text", records)
    raise FileError(
        path,
        f"it has {len(captions):,} lines for the {len(names):,} names of {names_path.name}. "
        f"It needs one or {PRECOMP_CAPTIONS} for each",
    )


def read_sidecars(listing: Listing) -> Iterator[tuple[str, Record] | Fault]:
    """Each text file of captions that lies beside an image, with its record."""
    texts = {path[:-4]: path for path in listing.ending(".txt")}
    for image in listing.images if texts else ():
        if sidecar := texts.get(os.path.splitext(image)[0]) or texts.get(image):
            try:
                lines = [line for line in read_text(listing.root / sidecar).split("\n") if line.strip()]
            except FileError as error:
                yield error.fault(sidecar)
                continue
            if lines and not any(map(_is_box_label, lines)):
                yield sidecar, Record(image, lines, None, "")


def _is_box_label(line: str) -> bool:
    """YOLO, DOTA and similar layouts keep boxes in a file of the same name."""
    return len(_NUMBER.findall(line)) >= 4 and len(_WORD.findall(line)) <= 1
