"""Text to the word ids that a scene model knows."""

import difflib
import string
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from Stemmer import Stemmer

STOP_WORDS = frozenset(Path(__file__).with_name("stop_words.txt").read_text().split())
_NO_PUNCTUATION = str.maketrans(dict.fromkeys(string.punctuation + "‘’“”–—…", " "))


def split_words(text: str) -> list[str]:
    text = text.casefold().translate(_NO_PUNCTUATION)
    if all(word.isalnum() for word in text.split()):
        tokens = text.split()  # What nltk would give, without an import that outlasts the search.
    else:
        from nltk.tokenize import wordpunct_tokenize

        tokens = wordpunct_tokenize(text)
    return [token for token in tokens if token.isalnum()]


def _stems(words: Sequence[str]) -> list[str]:
    """By Snowball's own stemmer, since importing nltk's outlasts the search. Threads cannot share one."""
    return list(Stemmer("english", maxCacheSize=0).stemWords(words))


class Vocabulary:
    """Known words, commonest first; a word's id is its place."""

    def __init__(self, words: Sequence[str] = (), drop_stop_words: bool = False) -> None:
        self.words = list(words)
        self.drop_stop_words = drop_stop_words
        self._ids = {word: place for place, word in enumerate(self.words)}

    def __len__(self) -> int:
        return len(self.words)

    def extended(self, texts: Iterable[str], min_count: int) -> "Vocabulary":
        """This vocabulary, ids unchanged, plus the words that `texts` use at least `min_count` times."""
        counts = Counter(word for text in texts for word in self._words_of(text))
        new = [word for word, count in counts.most_common() if count >= min_count and word not in self._ids]
        return Vocabulary(self.words + new, self.drop_stop_words)

    def encode(self, text: str) -> list[int]:
        """The ids of the words known by spelling or by stem; none if only stop words are known."""
        known = [(word, id) for word in self._words_of(text) if (id := self._id_of(word)) is not None]
        return [] if all(word in STOP_WORDS for word, _ in known) else [id for _, id in known]

    def unknown(self, text: str) -> dict[str, list[str]]:
        """Each word that `encode` leaves out, with the nearest known spellings."""
        missing = dict.fromkeys(word for word in split_words(text) if word not in STOP_WORDS)
        strangers = [word for word in missing if self._id_of(word) is None]
        # Matching spellings is slow, and nobody reads the suggestions for a whole foreign paragraph.
        return {word: self._spellings(word) if place < 8 else [] for place, word in enumerate(strangers)}

    def _spellings(self, word: str) -> list[str]:
        return difflib.get_close_matches(word, self.words, n=3, cutoff=0.75)

    def _words_of(self, text: str) -> list[str]:
        return [word for word in split_words(text) if not (self.drop_stop_words and word in STOP_WORDS)]

    def _id_of(self, word: str) -> int | None:
        return self._ids[word] if word in self._ids else self._ids_by_stem.get(_stems([word])[0])

    @cached_property
    def _ids_by_stem(self) -> dict[str, int]:
        # Reversed, so that the commonest word of a stem is the one that stays.
        words = [word for word in reversed(self.words) if word not in STOP_WORDS]
        return dict(zip(_stems(words), map(self._ids.__getitem__, words), strict=True))
