from retrieval.search.faiss_index import write_index

__all__ = ["write_index"]
