"""Texts for a teacher to embed, from which a student learns words that no caption uses."""

import random
from collections.abc import Iterator, Sequence

from retrieval.models.scene.vocabulary import STOP_WORDS, split_words

TEMPLATES = ("a {}", "many {}", "aerial view of {}", "{} near {}", "{} and {}", "a {} with {}", "{} {}")
LONGEST_FRAGMENT = 6


def phrases(words: Sequence[str], captions: Sequence[str], each: int) -> list[str]:
    """About `each` phrases for every word, and as many again that are cut from the captions, as queries are."""
    chance = random.Random(0)
    sentences = [sentence for caption in captions if len(sentence := split_words(caption)) > 1] or [["a", "place"]]
    things = [word for sentence in sentences for word in sentence if word not in STOP_WORDS] or ["place"]

    def using(word: str) -> Iterator[str]:
        yield word
        for number in range(1, each):
            if number % 2:
                template = chance.choice(TEMPLATES)
                yield template.format(*chance.sample([word, chance.choice(things)][: (n := template.count("{}"))], n))
            else:
                sentence = list(chance.choice(sentences))
                places = [place for place, old in enumerate(sentence) if old not in STOP_WORDS]
                sentence[chance.choice(places or [0])] = word
                yield " ".join(sentence)

    def fragment() -> str:
        sentence = chance.choice(sentences)
        start = chance.randrange(len(sentence))
        return " ".join(sentence[start : start + chance.randint(1, LONGEST_FRAGMENT)])

    made = [phrase for word in words for phrase in using(word)]
    made += [" ".join(fragment() for _ in range(chance.randint(1, 3))) for _ in made]
    return list(dict.fromkeys(made))
