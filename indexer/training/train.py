"""`train`: make a scene or region model from annotated folders."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from indexer.training.loop import checkpoint_path
from indexer.training.options import TrainingOptions
from retrieval.errors import ModelError
from retrieval.files import claim_output
from retrieval.models.registry import find_model


def train(
    folders: str | Path | Sequence[str | Path],
    model: str | Path,
    *,
    regions: bool = False,
    force: bool = False,
    **options: Any,
) -> float:
    """Write `model`, and return its score on val. `options` are the fields of `TrainingOptions`."""
    roots = [Path(folder) for folder in ([folders] if isinstance(folders, str | Path) else folders)]
    settings, output = TrainingOptions(**options), Path(model)
    if regions and settings.recipe == "broaden":
        raise ModelError("--recipe broaden is for scene models. To extend a region model, --from is enough.")
    claim_output(output, force)
    start = find_model(settings.start, "region" if regions else "scene") if settings.start else None
    if regions:
        from indexer.training.region.train import train_regions as run
    else:
        from indexer.training.scene.train import train_scenes as run
    score = run(roots, output, settings, start)
    checkpoint_path(output).unlink(missing_ok=True)
    return score
