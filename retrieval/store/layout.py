"""The names inside a collection's folder."""

CATALOG = "skyseek.sqlite"
TAUGHT = "taught.sqlite"
WRITER_LOCK = "writer.lock"
FIRST_BUILD = "first-build"
"""A marker that exists until the first commit. It tells a new, empty catalog from one that lost its contents."""
DATA = "data"
"""The subfolder of files that are written once: segments, FAISS indexes and models."""

FORMAT = 2
TARGETS = ("images", "captions", "regions")
