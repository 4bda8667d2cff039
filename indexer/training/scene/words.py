"""Choosing the vocabulary of a model in training."""

import string
from collections import Counter
from collections.abc import Sequence

from retrieval.models.scene.vocabulary import PIECE, Vocabulary, split_words

PIECE_COUNTS = {2: 150, 3: 170, 4: 60}
"""How many of the commonest letter sequences of each length become pieces, besides the single letters and digits."""
INFLECTIONS = ("s", "ed", "ly", "ing")
"""In the order in which they are given up: the later ones more often change a word's meaning."""


def choose_vocabulary(
    known: Vocabulary, captions: list[str], needed: list[str], min_count: int, max_words: int | None
) -> Vocabulary:
    """The `known` words, those that `captions` use `min_count` times, and all those of the `needed` texts."""
    vocabulary = known.extended(captions, min_count).extended(needed, min_count=1)
    return _with_pieces(vocabulary, captions + needed, max_words) if max_words else vocabulary


def _with_pieces(vocabulary: Vocabulary, needed: Sequence[str], max_words: int) -> Vocabulary:
    """The vocabulary with sub-word pieces, and without enough inflected forms to have at most `max_words`, if it can.

    An inflected form is still found by its stem. The words of the `needed` texts stay.
    """
    words = vocabulary.whole_words
    pieces = [word for word in vocabulary.words if word.startswith(PIECE)] or _common_pieces(words)
    known, kept = set(words), {word for text in set(needed) for word in split_words(text)}
    spare = [
        word
        for ending in INFLECTIONS
        for word in reversed(words)
        if word.endswith(ending) and word not in kept
        if any(base in known and vocabulary.same_stem(word, base) for base in _bases(word.removesuffix(ending)))
    ]
    dropped = set(spare[: max(0, len(words) + len(pieces) - max_words)])
    return Vocabulary([word for word in words if word not in dropped] + pieces, vocabulary.drop_stop_words)


def _bases(stem: str) -> tuple[str, ...]:
    return stem, f"{stem}e", stem[:-1], f"{stem[:-2]}y"


def _common_pieces(words: Sequence[str]) -> list[str]:
    pieces = list(string.ascii_lowercase + string.digits)
    for length, count in PIECE_COUNTS.items():
        sequences = Counter(word[start : start + length] for word in words for start in range(len(word) - length + 1))
        pieces += [sequence for sequence, _ in sequences.most_common(count)]
    return [PIECE + piece for piece in pieces]
