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


def by_colour(objects: Sequence[DrawnObject], noun: str | None = None) -> str:
    """The two commonest kinds among the objects, as in 'three white cars and a red bus'."""
    kinds = Counter(f"{drawn.colour} {noun or drawn.label}" for drawn in objects)
    return " and ".join(count(number, kind) for kind, number in kinds.most_common(2)) or "no vehicles"


def by_label(objects: Sequence[DrawnObject]) -> str:
    """Every label among the objects, as in 'many cars and two trucks'."""
    labels = Counter(drawn.label for drawn in objects)
    phrases = [count(number, label) for label, number in labels.most_common()]
    return ", ".join([*phrases[:-2], " and ".join(phrases[-2:])]) or "no vehicles"


def sentence(template: str, rng: Random) -> str:
    text = re.sub(r"\[(.*?)\]", lambda choice: rng.choice(choice[1].split("|")), template)
    text = re.sub(r"\ba (?=[aeiou])", "an ", " ".join(text.split()))
    return f"{text[0].upper()}{text[1:]}."
