"""All that a query needs: models, reading an image, the collection on disk, and vector search."""

from typing import TYPE_CHECKING

from retrieval.errors import SkyseekError
from retrieval.lazy import lazy_exports

if TYPE_CHECKING:
    from retrieval.collection import Collection
    from retrieval.search.filters import Filter
    from retrieval.search.query import Answer, Query
    from retrieval.store.items import Hit

__all__ = ["Answer", "Collection", "Filter", "Hit", "Query", "SkyseekError"]
__getattr__ = lazy_exports(
    {
        "Answer": "retrieval.search.query",
        "Collection": "retrieval.collection",
        "Filter": "retrieval.search.filters",
        "Hit": "retrieval.store.items",
        "Query": "retrieval.search.query",
    }
)
