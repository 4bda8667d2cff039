"""All that runs offline over a dataset folder: readers, the build, training, evaluation and annotation."""

from typing import TYPE_CHECKING

from retrieval.lazy import lazy_exports

if TYPE_CHECKING:
    from indexer.annotation.annotate import annotate
    from indexer.building.build import build
    from indexer.evaluation.evaluate import evaluate
    from indexer.publishing import publish
    from indexer.training.train import train

__all__ = ["annotate", "build", "evaluate", "publish", "train"]
__getattr__ = lazy_exports(
    {
        "annotate": "indexer.annotation.annotate",
        "build": "indexer.building.build",
        "evaluate": "indexer.evaluation.evaluate",
        "publish": "indexer.publishing",
        "train": "indexer.training.train",
    }
)
