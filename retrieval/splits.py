"""The names of a dataset's splits. The indexer stores them and the search filters by them, so both read them here."""

import unicodedata

SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "trainval", "restval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def normal_split(name: object) -> str | None:
    """`Valid` and `validation` are both `val`. Any other name is kept, in lower case."""
    text = unicodedata.normalize("NFKC", str(name or "")).strip(" .\t").lower()
    return SPLIT_WORDS.get(text, text) or None


def chosen_split(name: str | None) -> str | None:
    """The split that an option names, or None for `all`."""
    split = normal_split(name)
    return None if split == "all" else split
