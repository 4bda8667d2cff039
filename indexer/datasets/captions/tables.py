"""Captions in CSV and TSV, as programs and spreadsheets save them."""

import ast
import csv
import io
from contextlib import suppress
from itertools import islice
from pathlib import Path

from indexer.datasets.captions.record import CaptionFile, Record, caption_fields, image_field, split_field
from indexer.datasets.text import normal_split, read_text
from retrieval.errors import DatasetError

SEPARATORS = ",\t;|"
HEADER_WITHIN_LINES = 30


def read_table(path: Path) -> CaptionFile | None:
    lines = io.StringIO(read_text(path))
    for number, line in enumerate(islice(lines, HEADER_WITHIN_LINES), 1):
        for separator in SEPARATORS:
            header = next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True), [])
            if image_field(header) and caption_fields(header):
                records = _rows(path, lines, separator, header, number)
                return CaptionFile("TSV" if separator == "\t" else "CSV", records)
    return None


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
                raise DatasetError(
                    f"{path}, {where}: more cells than the header's {width}. "
                    f"Put quotes around a caption that holds {separator!r}."
                )
            if any(cells) and row != header:
                texts = [text for place in captions for text in _texts(cells[place])]
                named = normal_split(cells[header.index(split)]) if split else None
                records.append(Record(cells[image], texts, named, where))
            where = f"line {header_line + reader.line_num + 1}"
    except csv.Error as error:
        raise DatasetError(f"{path}, {where}: {error}. Check the quotes there.") from error
    return records


def _texts(cell: str) -> list[str]:
    """pandas writes a list of captions into one cell as `['a', 'b']`."""
    if cell.startswith(("['", '["')):
        with suppress(ValueError, SyntaxError):
            return [str(text) for text in ast.literal_eval(cell)]
    return [cell]
