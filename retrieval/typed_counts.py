"""Counts in a query's text, as people say them: "3 trucks", "5 or more lorries", "between two and four buses"."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

_UNITS = (
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"),
    *("thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen"),
)
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_VALUES = {word: value for value, word in enumerate(_UNITS)} | {word: 10 * n for n, word in enumerate(_TENS, 2)}
_BELOW_100 = rf"(?:(?:{'|'.join(_TENS)})(?:[ -](?:{'|'.join(_UNITS[1:10])}))?|{'|'.join(_UNITS[::-1])})\b"
_NUMBER = (
    rf"(?:[0-9]{{1,3}}(?:,[0-9]{{3}}){{1,2}}|[0-9]{{1,9}}|half a dozen|(?:a |{_BELOW_100} )?dozen"
    rf"|(?:a |{_BELOW_100} )?hundred(?: (?:and )?{_BELOW_100})?|{_BELOW_100})"
)

# Each way to say a range, with what it adds to its number to give the fewest and the most. None is no bound.
_RANGES: dict[str, tuple[int | None, int | None]] = {
    "(?:at least|atleast|no (?:fewer|less) than|not (?:fewer|less) than|(?:a )?min(?:imum)?(?: of)?|>=|≥) ?#": (
        0,
        None,
    ),
    "(?:at most|no more than|not more than|up to|(?:a )?max(?:imum)?(?: of)?|<=|≤) ?#": (None, 0),
    "(?:more than|greater than|over|>) ?#": (1, None),
    "(?:fewer than|less than|under|<) ?#": (None, -1),
    r"#(?: or more| or over| and up| plus| ?\+)": (0, None),
    "# or (?:fewer|less)": (None, 0),
    "(?:between # and #|(?:from )?# to #|# or #|# ?[-–] ?#)": (0, 0),
    "(?:exactly|precisely|only|just) #": (0, 0),
    "#": (0, 0),
}
# Compiling this takes as long as a search, so it is left until a text has a word that could start a count.
_QUANTITY = (
    r"(?<![\w/-])(?<![0-9][.,:])(?:"
    + "|".join(f"(?P<range{n}>{form.replace('#', _NUMBER)})" for n, form in enumerate(_RANGES))
    + r"|(?P<none>no|without(?: any)?)) (?=[^\W\d])"
)
_COUNT_WORDS = frozenset([*_VALUES, "dozen", "hundred", "no", "without"])
_AFTER = re.compile(r" (?:(?P<more>or more|at least)|or (?:fewer|less)|at most)\b(?! (?:than|[0-9]))")
_SYNONYMS = (
    {"car", "automobile"},
    {"truck", "lorry", "hgv"},
    {"bus", "coach"},
    {"motorcycle", "motorbike"},
    {"bicycle", "bike"},
    {"person", "pedestrian"},
    {"airplane", "aeroplane", "plane", "aircraft", "airliner", "jet"},
    {"ship", "boat", "vessel"},
    {"harbor", "harbour"},
    {"swimming pool", "pool"},
)
_IRREGULAR = {"person": "people", "aircraft": "aircraft"}
MAX_ADJECTIVES = 3
# Words that end the thing counted, so that "2 lanes with cars" does not count cars.
_LINKS = frozenset(
    "a an the and or but with without of in on at by to for from near beside behind next is are that which no".split()  # noqa: SIM905
)
_MEASURES = frozenset(
    "am pm m km ft metre meter foot feet ton tonne axle door lane wheel wheeler seat seater engine deck".split()  # noqa: SIM905
)
_ASKING = re.compile(
    r"\b(?:please|find|show|showing|list|get|give|search|for|me|all|any|every|the|where|when|which|that|there|is|are"
    r"|have|has|having|contains?|containing|with|and|but|in|of|it|them|visible"
    r"|(?:image|frame|picture|photo|tile|scene|video)s?)\b|\W"
)


@dataclass(frozen=True)
class TypedCount:
    """A count that was understood."""

    label: str
    at_least: int | None
    at_most: int | None
    phrase: str
    """The words of the query that it was read from."""
    description: str
    """What it was taken to mean, such as "at least 5 trucks"."""


class Described(NamedTuple):
    """Objects of a kind that is not a class, such as "3 red trucks". They cannot be counted, but they can rank."""

    text: str
    label: str
    number: int


class Reading(NamedTuple):
    counts: list[TypedCount]
    rest: str
    """What is left to search for by similarity."""
    notices: list[str]
    described: tuple[Described, ...] = ()
    """Given if `rest` says nothing else."""


def read_counts(text: str, classes: Collection[str]) -> Reading:
    typed = " ".join(text.split())
    lowered = "".join(letter.lower()[0] for letter in typed)  # One for one, so that positions hold in both.
    may_count = any(word in _COUNT_WORDS or word.isdigit() for word in re.findall("[a-z]+|[0-9]", lowered))
    if not may_count or not (quantities := list(re.finditer(_QUANTITY, lowered))):
        return Reading([], text, [])
    names, counts, notices = class_spellings(classes), [], []
    rest, position, only_absences, kinds = "", 0, True, []
    for quantity in quantities:
        if quantity.start() < position:
            continue
        fewest, most = _bounds(quantity)
        if not (thing := _thing(lowered, quantity.end(), names, single=1 in (fewest, most))):
            notices += _unknown(lowered, quantity, classes)
            continue
        label, adjectives, end = thing
        if fewest == most and not quantity["none"] and (after := _AFTER.match(lowered, end)):
            fewest, most, end = (fewest, None, after.end()) if after["more"] else (None, most, after.end())
        described = typed[quantity.end() : thing[2]]
        # Fewer than three red cars says nothing of how many cars there are.
        if adjectives and not fewest:
            notices += [f"{described!r} cannot be counted, only {plural(label)}, so that count was not applied."]
            continue
        if adjectives and fewest:
            notices += [
                f"Counted {plural(label)} of every kind, and put first the images that best match {described!r}."
            ]
            kinds.append(Described(described, label, fewest))
            most = None
        counts.append(TypedCount(label, fewest, most, typed[quantity.start() : end], _describe(label, fewest, most)))
        rest += f"{typed[position : quantity.start()]} {described if adjectives else ''}"
        position, only_absences = end, only_absences and bool(quantity["none"])
    rest = " ".join(f"{rest} {typed[position:]}".split())
    rest = rest if _ASKING.sub("", rest.lower()) else ""
    if not counts or (only_absences and rest):  # "A road with no cars" is a description, which the scene model reads.
        return Reading([], text, [] if only_absences and counts else notices)
    rest = re.sub(rf"^(?:{_ASKING.pattern})+|(?:{_ASKING.pattern})+$", "", rest, flags=re.I)
    only_kinds = _ASKING.sub("", rest.lower()) == _ASKING.sub("", " ".join(kind.text for kind in kinds).lower())
    return Reading(counts, rest, notices, tuple(kinds) if only_kinds else ())


def plural(name: str) -> str:
    if name in _IRREGULAR:
        return _IRREGULAR[name]
    if re.search(r"[^aeiou]y$", name):
        return f"{name[:-1]}ies"
    if re.search(r"(?:[su]s|x|z|ch|sh)$", name):
        return f"{name}es"
    return name if name.endswith("s") else f"{name}s"


def class_spellings(classes: Collection[str]) -> dict[str, str]:
    """Each way to write a class. A class's own name wins over another's synonym."""
    pairs = [(word, name) for name in classes for group in _SYNONYMS if name in group for word in group]
    pairs += [(name.removesuffix("s"), name) for name in classes if plural(name) == name]
    pairs += [(name, name) for name in classes]
    forms = {form: name for word, name in pairs for form in (plural(word), f"{word}s", f"{word}ses", word)}
    return {
        " ".join(re.findall(r"\w+", form)): name for form, name in (forms | {name: name for name in classes}).items()
    }


def _words_from(text: str, start: int) -> Iterator[re.Match[str]]:
    """Up to the end of the noun phrase."""
    while word := re.compile(r"[ -]?(\w+)").match(text, start):
        yield word
        start = word.end()


def _thing(text: str, start: int, names: dict[str, str], single: bool) -> tuple[str, str, int] | None:
    """The class that is named at `start`, the adjectives before it, and where its name ends."""
    matches = list(_words_from(text, start))[:12]
    words = [match[1] for match in matches]
    for skipped, first in enumerate(words[: MAX_ADJECTIVES + 1]):
        for end in range(len(words), skipped, -1):
            if label := names.get(" ".join(words[skipped:end])):
                # "Two car parks" and "3 bus stops" are not about cars and buses.
                compound = (
                    not single
                    and words[end - 1] == label
                    and plural(label) != label
                    and _is_plural(words[end : end + 1])
                )
                return None if compound else (label, " ".join(words[:skipped]), matches[end - 1].end())
        if first in _LINKS or first in _MEASURES or _is_plural([first]) or first.isdecimal():
            break
    return None


def _is_plural(words: list[str]) -> bool:
    return any(re.search(r"..[^su]s$", word) and word not in ("sports", "goods") for word in words)


def _bounds(quantity: re.Match[str]) -> tuple[int | None, int | None]:
    if quantity["none"]:
        return 0, 0
    below, above = next(offsets for n, offsets in enumerate(_RANGES.values()) if quantity[f"range{n}"])
    numbers = [_value(number) for number in re.findall(rf"(?<![a-z]){_NUMBER}", quantity[0])]
    return None if below is None else min(numbers) + below, None if above is None else max(numbers) + above


def _value(number: str) -> int:
    if number[0].isdigit():
        return int(number.replace(",", ""))
    total = 0
    for word in re.split("[ -]", number):
        factor = {"dozen": 12, "hundred": 100}.get(word)
        total = max(total, 1) * factor if factor else total + _VALUES.get(word, 0)
    return total // 2 if number.startswith("half") else total


def _describe(label: str, fewest: int | None, most: int | None) -> str:
    noun = label if (fewest if most is None else most) == 1 else plural(label)
    if most is not None and most < 0:
        return f"fewer than 0 {noun}"
    if most == 0:
        return f"no {noun}"
    if fewest is None or most is None:
        return f"at least {fewest} {noun}" if most is None else f"at most {most} {noun}"
    return f"exactly {most} {noun}" if fewest == most else f"{fewest} to {most} {noun}"


def _unknown(text: str, quantity: re.Match[str], classes: Collection[str]) -> list[str]:
    """A notice, if the words were plainly meant as a count. "Two planes beside a terminal" may be just a caption."""
    words: list[str] = []
    for match in _words_from(text, quantity.end()):
        if match[1] in _LINKS or len(words) > MAX_ADJECTIVES or _is_plural(words):
            break
        words.append(match[1])
    bare = quantity[f"range{len(_RANGES) - 1}"]
    if quantity["none"] or not words or words[0].removesuffix("s") in _MEASURES:
        return []
    if bare and not bare.isdecimal() and _ASKING.sub("", text.replace(f"{bare} {' '.join(words)}", "")):
        return []
    known = f"The classes are {', '.join(classes)}." if classes else "Add objects with `skyseek index --regions`."
    return [f"There is no class {' '.join(words)!r} to count, so the search is by similarity. {known}"]
