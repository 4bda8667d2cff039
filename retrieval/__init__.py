"""All that a query needs: models, reading an image, the collection on disk, and vector search."""

from typing import TYPE_CHECKING

from retrieval.errors import SkyseekError
from retrieval.lazy import lazy_exports

if TYPE_CHECKING:
    from retrieval.collection import Collection
    from retrieval.filters import Filter
    from retrieval.query import Answer, Hit, Query

__all__ = ["Answer", "Collection", "Filter", "Hit", "Query", "SkyseekError"]
__getattr__ = lazy_exports(
    {
        "Answer": "retrieval.query",
        "Collection": "retrieval.collection",
        "Filter": "retrieval.filters",
        "Hit": "retrieval.query",
        "Query": "retrieval.query",
    }
)
