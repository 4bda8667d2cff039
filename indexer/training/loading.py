"""Making a GPU's batches ahead of it, in processes."""

from indexer.parallel import prefetch as made_ahead

__all__ = ["made_ahead"]
