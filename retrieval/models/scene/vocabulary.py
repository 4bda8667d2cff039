"""Text to the word ids that a scene model knows."""

import string
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from Stemmer import Stemmer

STOP_WORDS = frozenset(Path(__file__).with_name("stop_words.txt").read_text().split())
PIECE = "#"
"""Marks a sub-word piece in a vocabulary."""
SHORTEST_PART, LONGEST_SPELT = 4, 30
_NO_PUNCTUATION = str.maketrans(dict.fromkeys(string.punctuation + "‘’“”–—…", " "))


def split_words(text: str) -> list[str]:
    text = text.casefold().translate(_NO_PUNCTUATION)
    if all(word.isalnum() for word in text.split()):
        tokens = text.split()  # What nltk would give, without its import, which takes longer than a search.
    else:
        from nltk.tokenize import wordpunct_tokenize

        tokens = wordpunct_tokenize(text)
    return [token for token in tokens if token.isalnum()]


def _stems(words: Sequence[str]) -> list[str]:
    """By Snowball's own stemmer, since nltk's takes longer to import than a search. Threads cannot share one."""
    return list(Stemmer("english", maxCacheSize=0).stemWords(words))


class Vocabulary:
    """Known words, commonest first, and sub-word pieces for all other words. An id is an index into `words`."""

    def __init__(self, words: Sequence[str] = (), drop_stop_words: bool = False) -> None:
        self.words = list(words)
        self.drop_stop_words = drop_stop_words
        self._ids = {word: id for id, word in enumerate(self.words)}

    def __len__(self) -> int:
        return len(self.words)

    def __contains__(self, word: str) -> bool:
        return word in self._ids

    @cached_property
    def whole_words(self) -> list[str]:
        return [word for word in self.words if not word.startswith(PIECE)]

    def extended(self, texts: Iterable[str], min_count: int) -> "Vocabulary":
        """This vocabulary, ids unchanged, plus the words that `texts` use at least `min_count` times."""
        counts = Counter(word for text in texts for word in self._words_of(text))
        new = [word for word, count in counts.most_common() if count >= min_count and word not in self._ids]
        return Vocabulary(self.words + new, self.drop_stop_words)

    def encode(self, text: str, spelt: str | None = None) -> list[int]:
        """The ids of a text; none if only its stop words can be read. Training has the word `spelt` read as pieces."""
        read = [
            (word, ids)
            for word in self._words_of(text)
            if (ids := (word == spelt and self.pieces(word)) or self.word_ids(word))
        ]
        return [] if all(word in STOP_WORDS for word, _ in read) else [id for _, ids in read for id in ids]

    def word_ids(self, word: str) -> list[int]:
        """The id of the word or of another with its stem, or else the ids of its pieces."""
        return self.pieces(word) if (id := self._id_of(word)) is None else [id]

    def knows(self, word: str) -> bool:
        """Whether the word is known whole, by its spelling or its stem."""
        return self._id_of(word) is not None

    def pieces(self, word: str) -> list[int]:
        """The fewest shorter words and pieces that spell a word; none if it cannot be spelt."""
        if f"{PIECE}a" not in self._ids or len(word) > LONGEST_SPELT:
            return []
        spellings: dict[int, list[int]] = {0: []}
        for end in range(1, len(word) + 1):
            options = [
                [*before, id]
                for start, before in spellings.items()
                if (id := self._part_id(word[start:end], whole=end - start == len(word))) is not None
            ]
            if options:
                spellings[end] = min(options, key=len)
        return spellings.get(len(word), [])

    @staticmethod
    def same_stem(first: str, second: str) -> bool:
        return len(set(_stems([first, second]))) == 1

    def _part_id(self, part: str, whole: bool) -> int | None:
        is_word = len(part) >= SHORTEST_PART and not whole and part in self._ids
        return self._ids[part] if is_word else self._ids.get(PIECE + part)

    def _words_of(self, text: str) -> list[str]:
        return [word for word in split_words(text) if not (self.drop_stop_words and word in STOP_WORDS)]

    def _id_of(self, word: str) -> int | None:
        return self._ids[word] if word in self._ids else self._ids_by_stem.get(_stems([word])[0])

    @cached_property
    def _ids_by_stem(self) -> dict[str, int]:
        # Reversed, so that the commonest word of a stem is the one that stays.
        words = [word for word in reversed(self.whole_words) if word not in STOP_WORDS]
        return dict(zip(_stems(words), map(self._ids.__getitem__, words), strict=True))
