"""Scores as a table, for a terminal, a spreadsheet or a paper."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from indexer.evaluation.published import Standard

Cell = str | float | int | None
_LATEX = {"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}"}


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[Cell]]
    notes: Sequence[str] = ()

    @property
    def cells(self) -> list[list[str]]:
        return [
            [f"{cell:.2f}" if isinstance(cell, float) else "" if cell is None else str(cell) for cell in row]
            for row in self.rows
        ]

    def latex(self) -> str:
        def escaped(text: str) -> str:
            return re.sub(r"[\\^~&%$#_{}]", lambda match: _LATEX.get(match[0], f"\\{match[0]}"), text)

        header, *rows = (" & ".join(map(escaped, row)) + r" \\" for row in (self.header, *self.cells))
        begin = rf"\begin{{tabular}}{{l{'r' * (len(self.header) - 1)}}}"
        comments = [f"% {' '.join(line.split())}" for line in (self.title, *self.notes)]
        return "\n".join([*comments, begin, r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}"])


def recall_table(results: list[dict[str, Any]], published: tuple[Standard, str] | None) -> Table:
    first, sides = results[0], {"image_to_text": "i2t", "text_to_image": "t2i"}
    recalls = [f"{short} {name}" for side, short in sides.items() for name in first[side]]
    rows: list[list[Cell]] = []
    for result in results:
        scores = [value for side in sides for value in result[side].values()]
        rows.append([result["model"], *scores, result["mR"], *result["mR_interval"], result["seen_in_training"]])
    notes = ["i2t is image to text, and t2i the reverse. Low and high bound a 95% bootstrap interval of mR."]
    notes += [
        f"{result['model']} was trained on {result['seen_in_training']:,} of these images, which lifts its score."
        for result in results
        if result["seen_in_training"]
    ]
    if published:
        rows += [
            [f"published: {name}", *[None] * len(recalls), mean, None, None, None]
            for name, mean in published[0].rows.items()
        ]
        notes.append(published[1])
    title = f"{first['dataset']}, {first['split']} split: {first['images']:,} images, {first['captions']:,} captions"
    return Table(title, ["model", *recalls, "mR", "low", "high", "seen"], rows, notes)


def detection_table(results: list[dict[str, Any]]) -> Table:
    first = results[0]
    header = ["model", "mAP50", "mAP50_95", *(f"AP50 {name}" for name in first["classes"])]
    header += [f"P@{first['k']} {text}" for text in first["precision"]]
    rows = [
        [one["model"], one["mAP50"], one["mAP50_95"], *one["classes"].values(), *one["precision"].values()]
        for one in results
    ]
    return Table(
        f"{first['dataset']}, {first['split']} split: {first['images']:,} images, {first['boxes']:,} boxes",
        header,
        rows,
    )
