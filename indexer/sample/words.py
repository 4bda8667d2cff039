"""Caption wording. In a template, `[this|that]` is a choice."""

import re
from collections import Counter
from collections.abc import Sequence
from random import Random

from indexer.sample.canvas import DrawnObject

NUMBERS = ("no", "[a|one]", "two", "three", "four", "five", "six")


def count(number: int, noun: str) -> str:
    """'a car', 'three cars', 'many cars': exact only as far as a person would count at a glance."""
    vague = "[several|some]" if number < 12 else "[many|lots of]"
    plural = "" if number == 1 else "es" if noun.endswith("bus") else "s"
    return f"{NUMBERS[number] if number < len(NUMBERS) else vague} {noun}{plural}"


def are(number: int) -> str:
    return "is" if number == 1 else "are"


def by_colour(things: Sequence[DrawnObject], noun: str | None = None) -> str:
    """The two commonest sorts among the objects, as in 'three white cars and a red bus'."""
    sorts = Counter(f"{thing.colour} {noun or thing.label}" for thing in things)
    return " and ".join(count(number, sort) for sort, number in sorts.most_common(2)) or "no vehicles"


def by_label(things: Sequence[DrawnObject]) -> str:
    """Every label among the objects, as in 'many cars and two trucks'."""
    labels = Counter(thing.label for thing in things)
    phrases = [count(number, label) for label, number in labels.most_common()]
    return ", ".join([*phrases[:-2], " and ".join(phrases[-2:])]) or "no vehicles"


def sentence(template: str, rng: Random) -> str:
    text = re.sub(r"\[(.*?)\]", lambda choice: rng.choice(choice[1].split("|")), template)
    text = re.sub(r"\ba (?=[aeiou])", "an ", " ".join(text.split()))
    return f"{text[0].upper()}{text[1:]}."
