"""Reading an annotation file's text, and the split that a name tells of."""

import json
import re
import unicodedata
from functools import lru_cache
from pathlib import Path
from typing import Any

from retrieval import limits
from retrieval.errors import DatasetError
from retrieval.location import reason_of

_SPLITS = {
    **dict.fromkeys(("train", "training", "restval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > limits.ANNOTATION_BYTES:
            raise DatasetError(f"{path} is over the limit of {limits.ANNOTATION_BYTES >> 20:,} MiB. Split it.")
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DatasetError(f"{path}, line {line}: not UTF-8 text. Save it as UTF-8.") from error
    except OSError as error:
        raise DatasetError(f"{path}: {reason_of(error)}.") from error


def parse_json(path: Path, text: str) -> Any:
    """One JSON value, or the list of them in a JSON Lines file, whichever way the file is named."""
    decoder, values, place = json.JSONDecoder(), [], 0
    visible = re.compile(r"\S")
    try:
        while start := visible.search(text, place):
            value, place = decoder.raw_decode(text, start.start())
            values.append(value)
    except json.JSONDecodeError as error:
        raise DatasetError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}).") from error
    except RecursionError as error:
        raise DatasetError(f"{path}: its JSON is nested too deeply.") from error
    return values[0] if len(values) == 1 else values


def normal_split(name: object) -> str | None:
    text = unicodedata.normalize("NFKC", str(name or "")).strip(" .\t").lower()
    return _SPLITS.get(text, text) or None


@lru_cache(maxsize=1024)
def split_in(path: str) -> str | None:
    """The split that a path names, as in `test/1.jpg` or `captions_val2017.json`."""
    named = [_SPLITS[word] for word in re.findall(r"[a-z]+", path.lower()) if word in _SPLITS]
    return named[-1] if named else None
