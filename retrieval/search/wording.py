"""How a query's typed texts are understood, and the notices that tell the user so."""

from collections.abc import Callable
from dataclasses import dataclass

from retrieval.models.protocol import Reading
from retrieval.negation import split_negation
from retrieval.query import Query

MAX_WORDS_NAMED = 8


@dataclass(frozen=True)
class Wording:
    wanted: Reading | None
    """None if the query has no text, or one that only rules things out."""
    negated: list[Reading]
    """What the text itself rules out."""
    unwanted: list[Reading]
    """That, and the texts of `not`."""

    @classmethod
    def of(cls, query: Query, read: Callable[[str], Reading]) -> "Wording":
        wanted, ruled_out = split_negation(query.text or "")
        negated = list(map(read, ruled_out))
        return cls(read(wanted) if wanted else None, negated, negated + list(map(read, query.not_texts)))

    @property
    def readings(self) -> list[Reading]:
        return [self.wanted, *self.unwanted] if self.wanted else self.unwanted

    @property
    def unknown_words(self) -> dict[str, list[str]]:
        return {word: near for reading in self.readings for word, near in reading.unknown.items()}

    @property
    def notices(self) -> list[str]:
        notices = []
        if corrected := {word: right for reading in self.readings for word, right in reading.corrected.items()}:
            pairs = [f"{word!r} as {right!r}" for word, right in corrected.items()]
            notices.append(f"Read {', '.join(pairs[:MAX_WORDS_NAMED])}.")
        if guessed := list(dict.fromkeys(word for reading in self.readings for word in reading.guessed)):
            named = ", ".join(map(repr, guessed[:MAX_WORDS_NAMED]))
            notices.append(f"The model knows {named} only from parts of the spelling. A commoner word may find more.")
        if ruled_out := [repr(reading.text[:80]) for reading in self.negated if reading.text]:
            notices.append(f"Ranked lower what looks like {' or '.join(ruled_out[:MAX_WORDS_NAMED])}.")
        return notices
