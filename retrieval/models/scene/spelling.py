"""Reading a typed text: correcting what is no word at all, and noting what the model does not know."""

import gzip
import json
from collections.abc import Container
from functools import cache
from importlib.resources import files

from retrieval.models.protocol import Reading
from retrieval.models.scene.vocabulary import STOP_WORDS, Vocabulary, split_words

MAX_CHECKED_WORDS = 8
"""Comparing spellings is slow, and a text with more unknown words is in another language."""
SHORTEST_CORRECTED, SHORTEST_WITH_TWO_ERRORS = 4, 7
BRITISH_SPELLINGS = (("our", "or"), ("tre", "ter"), ("ise", "ize"))


def read(text: str, vocabulary: Vocabulary) -> Reading:
    """A real word is never replaced, since the nearest known spelling of "flood" may be "floor"."""
    words = split_words(text)
    strangers = [word for word in dict.fromkeys(words) if word not in STOP_WORDS and not vocabulary.knows(word)]
    corrected, guessed, unknown = {}, [], {}
    for index, word in enumerate(strangers):
        near = _near_spellings(word, vocabulary) if index < MAX_CHECKED_WORDS else []
        is_real = _is_real(word)
        if near and not is_real:
            corrected[word] = near[0]
        elif not is_real and (compound := _split_compound(word, vocabulary)):
            corrected[word] = compound
        elif is_real and vocabulary.pieces(word):
            guessed.append(word)
        else:
            unknown[word] = near
    kept = " ".join(corrected.get(word, word) for word in words if word not in unknown)
    return Reading(kept, corrected, guessed, unknown)


def _near_spellings(word: str, vocabulary: Vocabulary) -> list[str]:
    """Up to three known words, by fewest edits, then with the same first letter, then by frequency in the captions."""
    from rapidfuzz import process
    from rapidfuzz.distance import OSA

    if len(word) < SHORTEST_CORRECTED or not (word.isascii() and word.isalpha()):
        return []
    limit = 2 if len(word) >= SHORTEST_WITH_TWO_ERRORS else 1
    found = process.extract(word, vocabulary.whole_words, scorer=OSA.distance, score_cutoff=limit, limit=None)
    # The vocabulary also has the captions' own typos.
    ranked = sorted((not _is_real(near), edits, near[0] != word[0], index, near) for near, edits, index in found)
    return [near for *_, near in ranked[:3]]


def _split_compound(word: str, vocabulary: Vocabulary) -> str | None:
    """Two known words that were typed without a space."""
    pairs = ((word[:cut], word[cut:]) for cut in range(3, min(len(word) - 2, 20)))
    return next((" ".join(pair) for pair in pairs if all(part in vocabulary for part in pair)), None)


def _is_real(word: str) -> bool:
    """The dictionary is American."""
    return any(form in _dictionary() for form in (word, *(word.replace(*pair) for pair in BRITISH_SPELLINGS)))


@cache
def _dictionary() -> Container[str]:
    """pyspellchecker's words. Its own class takes three times as long to load them."""
    words: Container[str] = json.loads(gzip.decompress((files("spellchecker") / "resources/en.json.gz").read_bytes()))
    return words
