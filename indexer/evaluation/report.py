"""An evaluation as one HTML file: the tables, curves over k, and the worst queries with their images."""

import base64
import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Template

from indexer.evaluation.benchmarks import Benchmark, Scored
from indexer.evaluation.evaluate import Comparison
from indexer.evaluation.precision import Retrieval
from indexer.evaluation.recall import Ranks, Recall
from indexer.evaluation.tables import Table, table_of
from retrieval.imagery.open import open_image

MAX_K = 50
WORST = 12


class Section(NamedTuple):
    table: Table
    results: Sequence[Scored]
    curves: dict[str, tuple[str, ...]]
    """For each plot, each model's line."""
    worst: list[list[dict[str, Any]]]


def render_report(comparisons: Sequence[Comparison]) -> str:
    template = Template(Path(__file__).with_name("report.html").read_text("utf-8"), autoescape=True)
    return str(template.render(sections=list(map(_section, comparisons)), deepest=MAX_K))


def _section(comparison: Comparison) -> Section:
    lines, worst, benchmark = [], [], comparison.benchmark
    for metrics in (scored.metrics for scored in comparison.scored):
        if isinstance(metrics, Recall):
            lines.append(list(map(_recall_curve, (metrics.image_to_text, metrics.text_to_image))))
            if isinstance(benchmark, Benchmark) and not benchmark.missing:
                worst.append(_worst_queries(benchmark, metrics.text_to_image))
        else:
            lines.append(list(map(_precision_curve, (metrics.image_to_image, metrics.class_to_image))))
    titles = (
        ("Recall at K, image to text", "Recall at K, text to image")
        if isinstance(benchmark, Benchmark)
        else ("Precision at k, image to image", "Precision at k, class name to image")
    )
    curves = dict(zip(titles, zip(*lines, strict=True), strict=False))
    return Section(table_of(comparison), comparison.scored, curves, worst)


def _worst_queries(benchmark: Benchmark, ranks: Ranks) -> list[dict[str, Any]]:
    paths, owners, texts = benchmark.paths, benchmark.examples.owners, benchmark.examples.texts
    # One caption for each image, or a single odd image would fill the list.
    captions = {owners[row]: row for row in np.argsort(ranks.above, kind="stable")}.values()
    return [
        {
            "text": texts[row],
            "rank": ranks.above[row] + 1,
            "wanted": _inline(paths[owners[row]]),
            "got": _inline(paths[ranks.first[row]]),
        }
        for row in sorted(captions, key=lambda row: -ranks.above[row])[:WORST]
        if ranks.above[row]
    ]


def _recall_curve(ranks: Ranks) -> str:
    return _points(lambda k: 100 * ranks.chance_within(k).mean())


def _precision_curve(retrieval: Retrieval | None) -> str:
    return _points(retrieval.precision_at) if retrieval else ""


def _points(percent_at: Callable[[int], float]) -> str:
    """SVG points on a 400 × 200 plot."""
    return " ".join(f"{400 * k / MAX_K:.0f},{200 - 2 * percent_at(k):.1f}" for k in range(1, MAX_K + 1))


def _inline(path: Path) -> str:
    with open_image(path) as image:
        image.preview(None, 160).convert("RGB").save(file := io.BytesIO(), "JPEG", quality=80)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
