"""What region training knows of classes, and the many ways in which people ask for them."""

import random
import string
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from indexer.training.region.colours import COLOUR_WORDS
from retrieval.models.region.classes import Taxonomy
from retrieval.models.region.text import TextBackbone

KNOWN = tomllib.loads(Path(__file__).with_name("classes.toml").read_text())
CLASSES, TYPES = KNOWN["classes"], KNOWN["types"]
ALIASES = {alias: name for name, entry in CLASSES.items() for alias in entry.get("aliases", ())}

TEMPLATES = (
    *("{}", "{}", "a {}", "a {}", "the {}", "{}s", "a photo of a {}"),
    *("find all {}s", "a {} seen from above", "a large {}", "a small {}", "a {} at night"),
)
PLAIN_TEXTS, COLOURED_TEXTS = 40, 8
"""For each class or type, and for each of its colours."""
UNRELATED_WORDS, MADE_UP_WORDS = 2500, 300
RELATED_COSINE = 0.5
"""A word as near as this to one of the wordings may mean the same, so it is not taught as unrelated."""
COLOURED_PER_STEP, UNRELATED_PER_STEP = 56, 24
ANY = -1


def make_taxonomy(descriptions: Mapping[str, str | None], old: Taxonomy) -> Taxonomy:
    """The old classes and the named ones. A parent counts as a class only while it has no child among them."""
    names = {**old.classes, **descriptions}
    parents = {name: CLASSES[name]["parent"] for name in names if "parent" in CLASSES.get(name, ())}
    classes = {
        name: descriptions.get(name) or CLASSES.get(name, {}).get("description") or old.classes.get(name) or f"a {name}"
        for name in names
        if name not in parents.values()
    }
    aliases = {alias: name for alias, name in ALIASES.items() if name in classes and alias not in classes}
    metres = {name: CLASSES[name]["metres"] for name in classes if "metres" in CLASSES.get(name, ())}
    overhead, on_water = ([n for n in classes if CLASSES.get(n, {}).get(key)] for key in ("overhead", "on_water"))
    return Taxonomy(classes, parents, aliases, metres, overhead, on_water)


def class_mask(taxonomy: Taxonomy, names: Sequence[str]) -> list[bool]:
    """For each of the taxonomy's classes, whether one of `names` stands for it."""
    members = taxonomy.members(names)
    return [name in members for name in taxonomy.classes]


class Texts(NamedTuple):
    """The texts of one training step. The first are the classes' descriptions, in order."""

    tokens: Tensor
    mask: Tensor
    classes: Tensor
    """[texts, classes]: the classes that each text can describe."""
    colours: Tensor
    """[texts]: the place in COLOUR_WORDS of the colour that it names, or ANY."""
    types: Tensor
    """[texts]: the place in TYPES of the type that it names, or ANY."""


class _Meaning(NamedTuple):
    texts: list[str]
    classes: list[bool]
    colour: int = ANY
    type: int = ANY


class Wordings:
    """The token features of every wording, made once, in groups that mean the same."""

    def __init__(self, taxonomy: Taxonomy, backbone: TextBackbone) -> None:
        chance, plain, coloured = random.Random(0), [], []
        names = [*taxonomy.classes, *dict.fromkeys(taxonomy.parents.values())]
        subjects = [({"classes": [name], "wordings": [name], **CLASSES.get(name, {})}, ANY) for name in names]
        for entry, type in [*subjects, *((entry, number) for number, entry in enumerate(TYPES.values()))]:
            if any(classes := class_mask(taxonomy, entry["classes"])):
                plain.append(_Meaning(_phrases(entry["wordings"], [""], PLAIN_TEXTS, chance), classes, ANY, type))
                for colour, words in enumerate(() if entry.get("colourless") else COLOUR_WORDS.values()):
                    texts = _phrases(entry["wordings"], words, COLOURED_TEXTS, chance)
                    coloured.append(_Meaning(texts, classes, colour, type))
        unrelated = _Meaning(_unrelated_texts(taxonomy, backbone, chance), class_mask(taxonomy, []))
        described = [_Meaning([text], class_mask(taxonomy, [name])) for name, text in taxonomy.classes.items()]
        meanings = [*described, *plain, unrelated, *coloured]
        self._always, self._coloured = len(described) + len(plain), len(coloured)
        self._sizes = torch.tensor([len(meaning.texts) for meaning in meanings])
        self._facts = [torch.tensor(column) for column in list(zip(*meanings, strict=True))[1:]]
        self._tokens, self._mask = _token_features(backbone, [text for meaning in meanings for text in meaning.texts])

    def draw(self) -> Texts:
        """One random wording of each class and type, and of some coloured and unrelated things."""
        unrelated = torch.full([UNRELATED_PER_STEP], self._always)
        coloured = self._always + 1 + torch.randperm(self._coloured)[:COLOURED_PER_STEP]
        groups = torch.cat([torch.arange(self._always), unrelated, coloured])
        rows = (self._sizes.cumsum(0) - self._sizes)[groups] + (torch.rand(len(groups)) * self._sizes[groups]).long()
        return Texts(self._tokens[rows].float(), self._mask[rows], *(facts[groups] for facts in self._facts))


def _phrases(nouns: Sequence[str], colours: Sequence[str], count: int, chance: random.Random) -> list[str]:
    """The first noun is what most people type, so it comes up in every third phrase."""
    order = chance.sample(nouns, len(nouns))
    return [
        chance.choice(TEMPLATES).format(
            f"{chance.choice(colours)} {order[n % len(order)] if n % 3 else nouns[0]}".strip()
        )
        for n in range(count)
    ]


def _unrelated_texts(taxonomy: Taxonomy, backbone: TextBackbone, chance: random.Random) -> list[str]:
    """Texts that describe no region, so that a search can tell when it is asked for something that it cannot find."""
    vocabulary = sorted(word for word in backbone.tokenizer.get_vocab() if word.isalpha() and len(word) > 3)
    words = chance.sample(vocabulary, min(UNRELATED_WORDS, len(vocabulary)))
    words += ["".join(chance.choices(string.ascii_lowercase, k=chance.randint(4, 9))) for _ in range(MADE_UP_WORDS)]
    known = [*taxonomy.classes, *(text for entry in (*CLASSES.values(), *TYPES.values()) for text in entry["wordings"])]
    tokens, mask = _token_features(backbone, known + words)
    vectors = (tokens.float() * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
    vectors = functional.normalize(vectors - vectors.mean(0))  # The prompt that they share is taken out.
    related = (vectors[len(known) :] @ vectors[: len(known)].T).amax(1) > RELATED_COSINE
    colours = ["", "", *(chance.choice(own) for own in COLOUR_WORDS.values())]
    return [
        chance.choice(TEMPLATES).format(f"{chance.choice(colours) if n % 4 == 0 else ''} {word}".strip())
        for n, word in enumerate(words)
        if not related[n]
    ]


def _token_features(backbone: TextBackbone, texts: Sequence[str]) -> tuple[Tensor, Tensor]:
    batches = [backbone(texts[start : start + 128]) for start in range(0, len(texts), 128)]
    return torch.cat([tokens.half() for tokens, _ in batches]), torch.cat([mask for _, mask in batches])
