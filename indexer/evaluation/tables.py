"""Results as tables, for a terminal, a spreadsheet or a paper."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from indexer.evaluation.benchmarks import Benchmark
from indexer.evaluation.evaluate import Comparison
from indexer.evaluation.published import recognise

Row = dict[str, str | float | int | None]
Result = dict[str, Any]

_SIDES = {"image_to_text": "i2t", "text_to_image": "t2i", "image_to_image": "i2i", "class_to_image": "c2i"}
_LATEX = {"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}"} | {
    sign: rf"\text{name}{{}}" for sign, name in {"<": "less", ">": "greater", "|": "bar"}.items()
}


@dataclass(frozen=True)
class Table:
    """One dataset's results, with a row for each model. A row lacks the columns that do not apply to it."""

    dataset: str
    title: str
    rows: list[Row]
    scores: list[str]
    """The columns in which models are compared, higher being better."""
    notes: list[str] = field(default_factory=list)

    @cached_property
    def header(self) -> list[str]:
        return list(dict.fromkeys(["model", *self.scores, *(name for row in self.rows for name in row)]))

    @cached_property
    def cells(self) -> list[list[str]]:
        return [[_text(row.get(name)) for name in self.header] for row in self.rows]

    @cached_property
    def best(self) -> set[tuple[int, int]]:
        """The row and column of each best score, as it is printed, where there are several."""
        best = set()
        for column in range(1, len(self.scores) + 1):
            values = {row: float(cells[column]) for row, cells in enumerate(self.cells) if cells[column]}
            best |= {
                (row, column) for row, value in values.items() if len(values) > 1 and value == max(values.values())
            }
        return best


def table_of(comparison: Comparison) -> Table:
    return _scene_table(comparison) if comparison.benchmark else _detection_table(comparison.results)


def csv_rows(tables: Sequence[Table]) -> list[list[str | float]]:
    """The header, then the rows. Several datasets get a column that names them."""
    header = list(dict.fromkeys(["dataset"] * (len(tables) > 1) + [name for table in tables for name in table.header]))
    rows = [{"dataset": table.dataset, **row} for table in tables for row in table.rows]
    # Numbers stay numbers, or a negative one would be guarded as a formula.
    cells = [[round(cell, 2) if isinstance(cell := row.get(name), float) else cell for name in header] for row in rows]
    return [[*header], *(["" if cell is None else cell for cell in row] for row in cells)]


def latex(tables: Sequence[Table]) -> str:
    """Several datasets stand side by side, with their scores alone. Their intervals go in the comments."""
    widths = [len(table.scores) if tables[1:] else len(table.header) - 1 for table in tables]
    rows: dict[tuple[str, int], list[list[str]]] = {}
    for place, table in enumerate(tables):
        for number, (model, *cells) in enumerate(table.cells):
            repeats = [row[0] for row in table.cells[:number]].count(model)
            own = rows.setdefault((model, repeats), [[""] * width for width in widths])
            own[place] = [
                rf"\textbf{{{cell}}}" if (number, column) in table.best else cell
                for column, cell in enumerate(cells[: widths[place]], 1)
            ]
    parts = list(zip(tables, widths, strict=True))
    lines = (
        [["", *(rf"\multicolumn{{{width}}}{{c}}{{{_escaped(one.dataset)}}}" for one, width in parts)]]
        if tables[1:]
        else []
    )
    lines.append(["model", *(_escaped(name) for table, width in parts for name in table.header[1 : width + 1])])
    body = [[_escaped(model), *(cell for part in own for cell in part)] for (model, _), own in rows.items()]
    comments = [line for table in tables for line in (table.title, *(_details(table) if tables[1:] else ()))]
    comments += notes_of(tables)
    return "\n".join(
        [
            *(f"% {' '.join(line.split())}" for line in comments),
            rf"\begin{{tabular}}{{l{'r' * sum(widths)}}}",
            *(line for block in (lines, body) for line in (r"\hline", *(" & ".join(row) + r" \\" for row in block))),
            r"\hline",
            r"\end{tabular}",
        ]
    )


def notes_of(tables: Sequence[Table]) -> list[str]:
    return list(dict.fromkeys(note for table in tables for note in table.notes))


def _scene_table(comparison: Comparison) -> Table:
    results, first = comparison.results, comparison.results[0]
    by_captions = "captions" in first
    # Each headline score, and what the columns of its interval start with.
    headlines = {"mR": ""} if by_captions else {"image_to_image_mAP": "i2i ", "class_to_image_mAP": "c2i "}
    rows: list[Row] = []
    scores: dict[str, None] = {}
    for result in results:
        row = {
            f"{short} {name}": value for side, short in _SIDES.items() for name, value in result.get(side, {}).items()
        }
        row |= {"mR": result["mR"]} if by_captions else {}
        scores |= dict.fromkeys(row)
        for name, prefix in headlines.items():
            if name in result:
                row[f"{prefix}low"], row[f"{prefix}high"] = result[f"{name}_interval"]
        row["seen"] = result["seen_in_training"]
        for name, prefix in headlines.items():
            if name in (difference := result.get("difference", {})):
                row[f"{prefix}diff"] = difference[name]
                row[f"{prefix}diff low"], row[f"{prefix}diff high"] = difference[f"{name}_interval"]
        rows.append({"model": result["model"], **row})

    headline = "mR" if by_captions else "mAP"
    notes = [
        "i2t is image to text, and t2i is text to image."
        if by_captions
        else "i2i is image to image, and c2i is class name to image. The images of one class count as relevant.",
        f"low and high bound a 95% bootstrap interval of {headline}.",
    ]
    if results[1:]:
        notes.append(
            f"diff is {headline} minus the first model's. Its 95% interval is paired: if that holds 0, "
            "these images do not show that either model is better."
        )
    if any(result["seen_in_training"] is not None for result in results):
        notes.append(
            "seen is how many of these images look the same as one that the model was trained on, which raises its "
            "score. It is blank where the model kept no record."
        )
    notes += [
        f"{first['dataset']}: {result['model']} has seen {result['seen_in_training']:,} of the images, or lookalikes."
        for result in results
        if result["seen_in_training"]
    ]
    if isinstance(comparison.benchmark, Benchmark) and (published := recognise(comparison.benchmark)):
        rows += [{"model": f"published: {name}", "mR": mean} for name, mean in published[0].rows.items()]
        notes.append(f"{first['dataset']}: {published[1]}")
    kind = "captions" if by_captions else "classes"
    return Table(first["dataset"], f"{_title(first)}, {first[kind]:,} {kind}", rows, list(scores), notes)


def _detection_table(results: list[Result]) -> Table:
    first, notes = results[0], []
    shared = [name for name in first["classes"] if all(name in result["classes"] for result in results)]
    comparable = all(len(result["classes"]) == len(shared) for result in results)
    rows: list[Row] = []
    for result in results:
        row: Row = {"model": result["model"], "mAP50": result["mAP50"], "mAP50_95": result["mAP50_95"]}
        if shared and not comparable:
            row["shared mAP50"] = sum(result["classes"][name] for name in shared) / len(shared)
        row |= {name.replace("_", " "): score for name, score in result["at_default_confidence"].items()}
        row |= {f"AP50 {name}": score for name, score in result["classes"].items()}
        rows.append(row | {f"P@{result['k']} {text}": score for text, score in result["precision"].items()})
    columns = sorted(dict.fromkeys(name for row in rows for name in row), key=lambda name: name.startswith("P@"))[1:]
    columns.remove("false per image")  # Lower is better there, so it has no best to mark.
    if not comparable:
        columns = [name for name in columns if name.startswith(("shared", "AP50", "P@"))]
        notes.append(
            "The models know different classes, so their mAP50 and mAP50_95 are over different boxes. "
            + (f"shared mAP50 is over {', '.join(shared)}." if shared else "They have no class in common.")
        )
    boxes = f", {first['boxes']:,} boxes" if comparable else ""
    return Table(first["dataset"], _title(first) + boxes, rows, columns, notes)


def _details(table: Table) -> list[str]:
    start = len(table.scores) + 1
    pairs = (
        [f"{name} {cell}" for name, cell in zip(table.header[start:], row[start:], strict=True) if cell]
        for row in table.cells
    )
    return [f"{row[0]}: {', '.join(own)}" for row, own in zip(table.cells, pairs, strict=True) if own]


def _title(result: Result) -> str:
    return f"{result['dataset']}, {result['split']} split: {result['images']:,} images"


def _text(cell: str | float | None) -> str:
    return f"{cell:.2f}" if isinstance(cell, float) else "" if cell is None else str(cell)


def _escaped(text: str) -> str:
    # A row that starts with a bracket would be read as the option of the line break before it.
    text = re.sub(r"[\\^~&%$#_{}<>|]", lambda match: _LATEX.get(match[0], f"\\{match[0]}"), " ".join(text.split()))
    return f"{{}}{text}" if text.startswith(("[", "*")) else text
