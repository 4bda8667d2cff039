"""An evaluation as one HTML file: the table, recall curves, and the worst queries in pictures."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jinja2 import Template

from indexer.evaluation.evaluate import Benchmark, Scored
from indexer.evaluation.recall import Standing
from indexer.evaluation.tables import Table
from retrieval.imagery.open import open_image

DEEPEST = 50
WORST = 12


def render_report(benchmark: Benchmark, results: Sequence[Scored], table: Table) -> str:
    examples, texts = benchmark.examples, benchmark.examples.texts
    curves = {
        "Image to text": [_curve(scored.recall.image_to_text) for scored in results],
        "Text to image": [_curve(scored.recall.text_to_image) for scored in results],
    }
    worst = []
    for scored in results:
        standing = scored.recall.text_to_image
        # One caption an image, or a single odd picture would fill the list.
        captions = list({examples.owners[row]: row for row in np.argsort(standing.above, kind="stable")}.values())
        worst.append(
            [
                {
                    "text": texts[row],
                    "rank": standing.above[row] + 1,
                    "wanted": _inline(examples.paths[examples.owners[row]]),
                    "got": _inline(examples.paths[standing.first[row]]),
                }
                for row in sorted(captions, key=lambda row: -standing.above[row])[:WORST]
                if standing.above[row]
            ]
        )
    template = Template(Path(__file__).with_name("report.html").read_text(), autoescape=True)
    return str(template.render(table=table, results=results, curves=curves, worst=worst, deepest=DEEPEST))


def _curve(standing: Standing) -> str:
    """SVG points on a 400 × 200 plot."""
    return " ".join(
        f"{400 * k / DEEPEST:.0f},{200 * (1 - standing.chance_within(k).mean()):.1f}" for k in range(1, DEEPEST + 1)
    )


def _inline(path: Path) -> str:
    with open_image(path) as picture:
        picture.preview(None, 160).convert("RGB").save(file := io.BytesIO(), "JPEG", quality=80)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
