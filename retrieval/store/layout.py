"""The names inside a collection's folder."""

CATALOG = "skyseek.sqlite"
WRITER_LOCK = "writer.lock"
DATA = "data"
"""The subfolder of files that are written once: segments, FAISS indexes and models."""

FORMAT = 1
TARGETS = ("images", "captions", "regions")
