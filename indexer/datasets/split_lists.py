"""Splits given as lists of names, in a `train.txt`, `val.txt` or `test.txt`."""

import posixpath

from indexer.datasets.text import read_text, split_in
from indexer.datasets.walk import Listing


def split_lists(listing: Listing) -> dict[str, str]:
    """The split of each `listed_name`."""
    splits: dict[str, str] = {}
    for source in listing.ending(".txt"):
        if (name := listed_name(source).lower()) in ("train", "val", "valid", "test"):
            names = read_text(listing.root / source).split("\n")
            splits |= {listed_name(line): split_in(name) or name for line in names if line.strip()}
    return splits


def listed_name(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path.strip().replace("\\", "/")))[0]
