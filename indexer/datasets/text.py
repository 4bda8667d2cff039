"""Reading annotation files, and what happens to a bad record in one."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from retrieval import limits
from retrieval.errors import DatasetError
from retrieval.location import as_os_errors, reason_of
from retrieval.terminal import counted, log

FEW_FAULTS = 3
MAX_FAULT_SHARE = 0.1


class FileError(DatasetError):
    """An annotation file cannot be read. `where` is the line or entry, if the fault is in one."""

    def __init__(self, path: object, reason: str, where: str = "") -> None:
        super().__init__(path, reason, where)
        self.reason, self.where = reason, where

    def __str__(self) -> str:
        return f"{self.fault(str(self.args[0]))}."

    def fault(self, source: str) -> "Fault":
        return Fault(source, self.reason, self.where)


class Fault(NamedTuple):
    """A record or a file that was left out."""

    source: str
    reason: str
    where: str = ""

    def __str__(self) -> str:
        return f"{self.source}{', ' if self.where else ': '}{self.detail}"

    @property
    def detail(self) -> str:
        return f"{self.where}: {self.reason}" if self.where else self.reason


def refuse_many(faults: Sequence[Fault], good: int) -> None:
    """A few bad records are left out. Many mean that the file is misread, so the rest cannot be trusted."""
    if len(faults) > (max(FEW_FAULTS, MAX_FAULT_SHARE * (good + len(faults))) if good else 0):
        others = f" {counted(len(faults), 'record')} cannot be read in all." if faults[1:] else ""
        raise DatasetError(f"{faults[0]}.{others}")


def report_faults(faults: Sequence[Fault]) -> None:
    for fault in faults[:FEW_FAULTS]:
        log.warning("Skipped %s.", fault)
    if len(faults) > FEW_FAULTS:
        log.warning("Skipped %s more annotation files or records.", f"{len(faults) - FEW_FAULTS:,}")


def read_bytes(path: Path, first: int | None = None, limit: int | None = None) -> bytes:
    """The whole file if it is within `limit`, or only its `first` bytes."""
    limit = limit or limits.ANNOTATION_BYTES
    try:
        with as_os_errors(path):
            if not first and path.stat().st_size > limit:
                raise FileError(path, f"it is over the limit of {limit >> 20:,} MiB")
            with path.open("rb") as file:
                return file.read(first or -1)
    except OSError as error:
        raise FileError(path, reason_of(error)) from error


def read_text(path: Path, limit: int | None = None) -> str:
    """UTF-8 text, with every line ending as a line feed."""
    data = read_bytes(path, limit=limit)
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise FileError(path, "not UTF-8 text. Save it as UTF-8", f"line {line}") from error


def parse_json(path: Path, text: str) -> Any:
    """One JSON value, or the list of them in a JSON Lines file, whichever way the file is named.

    In that list, a line that is not JSON is a `FileError`.
    """
    whole = _parse(path, text)
    if not isinstance(whole, FileError):
        return whole
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if sum(line.startswith("{") for _, line in lines[:3]) < 2:
        raise whole
    values = [_parse(path, line, number) for number, line in lines]
    if not any(isinstance(value, dict) for value in values):
        raise whole
    return values


def _parse(path: Path, text: str, first_line: int = 1) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        return FileError(path, f"not valid JSON ({error.msg})", f"line {first_line + error.lineno - 1}")
    except (ValueError, RecursionError):
        return FileError(path, "its JSON is nested too deeply, or has too long a number")
