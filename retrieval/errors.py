"""What skyseek raises for input that it cannot use. Each message names the value and the way out."""


class SkyseekError(Exception):
    """The base class: the command line prints one as a line, and the API answers it as JSON."""


class CollectionError(SkyseekError):
    """A collection is missing, damaged, busy, or was built another way."""


class DatasetError(SkyseekError):
    """A dataset folder or one of its annotation files cannot be used."""


class ImageError(SkyseekError):
    """A file cannot be read as an image."""

    def __init__(self, name: object, reason: str) -> None:
        super().__init__(name, reason)
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.args[0]}: {self.reason}"


class UnavailableError(ImageError):
    """A file could not be reached, because of its server or disk. It may well be read on the next try."""


class ModelError(SkyseekError):
    """A model cannot be found, opened or trained."""


class QueryError(SkyseekError):
    """A query cannot be answered as asked. `field` names the parameter at fault."""

    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


def first_sentence(problem: object) -> str:
    """Of a library's error or warning, which may run to many lines."""
    return str(problem).strip().partition("\n")[0].partition(". ")[0].rstrip(".") or type(problem).__name__
