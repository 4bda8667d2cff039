from retrieval.search.faiss_index import tuned_index as compress

__all__ = ["compress"]
