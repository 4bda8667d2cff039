"""Captions in tables: CSV and TSV as programs and spreadsheets save them, and Parquet."""

import ast
import csv
import io
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path

from indexer.datasets.captions.json_layouts import read_entries
from indexer.datasets.captions.record import (
    NO_CAPTION_FIELD,
    CaptionFile,
    Record,
    UnrelatedFile,
    caption_fields,
    image_field,
    split_field,
)
from indexer.datasets.text import FileError, read_text
from retrieval.location import as_os_errors
from retrieval.splits import normal_split

SEPARATORS = ",\t;|"
HEADER_WITHIN_LINES = 30

_QUOTED = r"""(?:'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+")"""
_LIST = re.compile(rf"\[\s*+(?:{_QUOTED}[\s,]*+)++\]")


def read_table(path: Path) -> CaptionFile:
    lines = io.StringIO(read_text(path))
    for number, line in enumerate(islice(lines, HEADER_WITHIN_LINES), 1):
        for separator in SEPARATORS:
            header = next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True), [])
            if image_field(header) and caption_fields(header):
                records = _rows(path, lines, separator, header, number)
                return CaptionFile("TSV" if separator == "\t" else "CSV", records)
    raise UnrelatedFile(path, NO_CAPTION_FIELD)


def read_parquet(path: Path) -> CaptionFile:
    import pyarrow
    from pyarrow import parquet

    try:
        with as_os_errors(path), path.open("rb") as content:
            table = parquet.ParquetFile(content)
            fields = table.schema_arrow.names
            if not (image := image_field(fields)) or not (captions := caption_fields(fields)):
                raise UnrelatedFile(path, NO_CAPTION_FIELD)
            if "binary" in str(table.schema_arrow.field(image).type):
                raise UnrelatedFile(path, "its images are inside it. Save them as files, with a metadata.csv")
            rows = table.read([image, *captions, *filter(None, [split_field(fields)])]).to_pylist()
    except (OSError, ValueError, KeyError, pyarrow.ArrowException) as error:
        raise FileError(path, f"not valid Parquet ({error})") from error
    if not (file := read_entries(path, "Parquet", rows)):
        raise UnrelatedFile(path, NO_CAPTION_FIELD)
    return file


def _rows(path: Path, lines: io.StringIO, separator: str, header: list[str], header_line: int) -> list[Record]:
    image, split = header.index(image_field(header) or ""), split_field(header)
    captions = [place for place, field in enumerate(header) if field in caption_fields(header)]
    width = max(place for place, field in enumerate(header, 1) if field.strip())
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != "\t", strict=True)
    records, where = [], f"line {header_line + 1}"
    try:
        for row in reader:
            cells = [cell.strip() for cell in row] + [""] * width
            if any(cells[len(header) :]):
                fault = f"more cells than the header's {width}. Put quotes around a caption that holds {separator!r}"
                records.append(Record(cells[image], [], None, where, fault))
            elif any(cells) and row != header:
                texts = [text for place in captions for text in _texts(cells[place])]
                named = normal_split(cells[header.index(split)]) if split else None
                records.append(Record(cells[image], texts, named, where))
            where = f"line {header_line + reader.line_num + 1}"
    except csv.Error as error:
        raise FileError(path, f"{error}. Check the quotes there", where) from error
    return records


def _texts(cell: str) -> list[str]:
    """pandas writes a list of captions into one cell as `['a', 'b']`, and an array as `['a' 'b']`."""
    if _LIST.fullmatch(cell):
        with suppress(ValueError, SyntaxError):
            return [ast.literal_eval(text) for text in re.findall(_QUOTED, cell)]
    return [cell]
