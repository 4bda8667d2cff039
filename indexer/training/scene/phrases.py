"""Made-up queries, from which the text encoder learns words and wordings that no caption uses."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from indexer.training.scene.concepts import Concepts, content_words
from indexer.training.scene.teacher import Teacher
from retrieval.models.scene.vocabulary import STOP_WORDS, Vocabulary, split_words

NO_WORD = -1
TEMPLATES = ("a {}", "many {}", "aerial view of {}", "{} near {}", "{} and {}", "a {} with {}", "{} {}")
FILLERS = (
    *("a {}", "a {}", "an {}", "the {}", "some {}", "{} area", "an area of {}", "an area with {}", "land with {}"),
    *("a satellite image of {}", "a satellite photo of a {}", "satellite view of {}", "satellite imagery showing {}"),
    *("an aerial photo of {}", "aerial view of a {}", "an aerial image of the {}", "overhead view of {}"),
    *("a photo of a {}", "a picture of {}", "images of {}", "drone shot of {}", "a remote sensing image of {}"),
    *("{} seen from above", "a {} from the air", "{} seen from space", "{} in a satellite image", "a scene with {}"),
    *("show me {}", "find {}", "find me a {}", "where are the {}", "looking for {}", "places with {}", "tiles with {}"),
    *("a sentinel 2 image of {}", "a centered satellite photo of {}", "land covered by {}", "mostly {}"),
    *("{} in the landscape", "{} in the countryside", "a {} winding through the land", "{} across the terrain"),
    *("a {} flowing through the landscape", "a {} cutting across the land", "an expanse of {}", "a stretch of {}"),
    *("a region of {}", "a landscape of {}", "{} land", "land used for {}", "plots of {}", "a {} zone"),
)
"""Words around a query that do not change its meaning."""
JOINERS = (
    *("and", "and", "or", "with", "with", "near", "next to", "beside a", "by the", "in a", "in the", "on a", "at an"),
    *("along a", "among", "surrounded by", "crossing", "running through", "over a", "full of", "of", "such as", ""),
)
MODIFIERS = (
    "large small big huge tiny long wide narrow many several few two three green blue white red brown yellow grey dark "
    "bright dry lush dense sparse empty busy crowded round circular rectangular straight curved winding open parked "
    "moored rural natural calm deep flat"
)
LONGEST_FRAGMENT = 6
PHRASES_PER_WORDING = 24
FILLED_SHARE, SPELT_SHARE = 0.45, 0.12
TEACHER_SHARE = 0.15
"""The teacher's weight in the target of a phrase that only names concepts. Each other content word adds 1."""
LATER_MENTION = 0.5
FEWEST_USES, UNSEEN_DOUBT = 5, 1.2


class Phrase(NamedTuple):
    text: str
    meaning: str
    """The text whose vector it should have."""
    is_caption: bool = False


class UnseenWords(NamedTuple):
    """Words that no training image shows are known only from the teacher, and deserve lower scores.

    So a part of their vectors points where no image lies. That changes no ranking, but a search can say that it doubts.
    """

    shown: frozenset[str]
    nowhere: Tensor

    @classmethod
    def of(cls, captions: Sequence[str], concepts: Concepts, images: Tensor) -> "UnseenWords":
        """`images` are the teacher's vectors of the training images."""
        uses = Counter(word for caption in captions for word in split_words(caption))
        shown = {word for word, count in uses.items() if count >= FEWEST_USES}
        shown |= {word for text in concept_texts(concepts, range(len(concepts))) for word in split_words(text)}
        nowhere = torch.linalg.eigh(images.float().T @ images.float()).eigenvectors[:, 0]
        return cls(frozenset(shown | {f"{word}s" for word in shown} | {w.removesuffix("s") for w in shown}), nowhere)

    def doubt(self, text: str) -> float:
        words = content_words(split_words(text))
        return UNSEEN_DOUBT * sum(word not in self.shown for word in words) / max(1, len(words))


@dataclass(frozen=True)
class PhraseTable:
    """A phrase's target is a blend of the teacher's vector and the prototypes of the concepts that it mentions."""

    words: Tensor
    taught: Tensor
    """[N, D]: the teacher's vectors, times their weights."""
    mentions: Tensor
    """[N, concepts]"""
    doubts: Tensor
    """[N, 1]: how much of `nowhere` [D] each target gets; see `UnseenWords`."""
    nowhere: Tensor

    @classmethod
    def of(
        cls,
        phrases: Sequence[Phrase],
        vocabulary: Vocabulary,
        concepts: Concepts | None,
        teacher: Teacher | None,
        dimension: int,
        unseen: UnseenWords | None = None,
    ) -> "PhraseTable":
        mentions = np.zeros((len(phrases), len(concepts or ())), np.float16)
        weights = np.ones((len(phrases), 1), np.float32)
        for row, phrase in enumerate(phrases):
            if (
                concepts
                and not phrase.is_caption
                and (found := concepts.mentions(words := split_words(phrase.meaning)))
            ):
                mentions[row, [mention.concept for mention in found]] = LATER_MENTION
                mentions[row, found[0].concept] = 1
                named = sum(len(content_words(words[start:end])) for _, start, end in found)
                weights[row] = TEACHER_SHARE + len(content_words(words)) - named
        meanings = [phrase.meaning for phrase in phrases]
        taught = (
            teacher.texts(meanings) * torch.from_numpy(weights) if teacher else torch.zeros(len(phrases), dimension)
        )
        rng = random.Random(0)
        encoded = [_sometimes_spelt(phrase.text, vocabulary, rng) for phrase in phrases]
        doubts = torch.tensor([unseen.doubt(text) if unseen else 0 for text in meanings])[:, None]
        nowhere = unseen.nowhere if unseen else torch.zeros(dimension)
        return cls(padded(encoded), taught.half(), torch.from_numpy(mentions), doubts, nowhere)

    def sample(self, count: int, prototypes: Tensor) -> tuple[Tensor, Tensor]:
        """The word ids of some phrases, and their target vectors."""
        rows = torch.randint(len(self.words), (min(count, len(self.words)),))
        named = functional.normalize(self.mentions[rows].to(prototypes) @ prototypes)
        meant = functional.normalize(named + self.taught[rows].to(prototypes))
        return self.words[rows], functional.normalize(meant + (self.doubts[rows] * self.nowhere).to(prototypes))


def padded(encoded: Sequence[Sequence[int]]) -> Tensor:
    ids = np.full((len(encoded), max([1, *map(len, encoded)])), NO_WORD)
    for row, words in zip(ids, encoded, strict=True):
        row[: len(words)] = words
    return torch.from_numpy(ids)


def word_phrases(words: Sequence[str], captions: Sequence[str], each: int) -> list[Phrase]:
    """About `each` phrases for every word, and as many again that are cut from the captions, as queries are."""
    rng = random.Random(0)
    sentences = [sentence for caption in captions if len(sentence := split_words(caption)) > 1] or [["a", "place"]]
    things = [word for sentence in sentences for word in content_words(sentence)] or ["place"]

    def using(word: str) -> Iterator[str]:
        yield word
        for number in range(1, each):
            if number % 2:
                template = rng.choice(TEMPLATES)
                yield template.format(*rng.sample([word, rng.choice(things)][: (n := template.count("{}"))], n))
            else:
                sentence = list(rng.choice(sentences))
                indices = [index for index, old in enumerate(sentence) if old not in STOP_WORDS]
                sentence[rng.choice(indices or [0])] = word
                yield " ".join(sentence)

    def fragment() -> str:
        sentence = rng.choice(sentences)
        start = rng.randrange(len(sentence))
        return " ".join(sentence[start : start + rng.randint(1, LONGEST_FRAGMENT)])

    made = [phrase for word in words for phrase in using(word)]
    made += [" ".join(fragment() for _ in range(rng.randint(1, 3))) for _ in made]
    return [Phrase(_filled(text, rng, FILLED_SHARE / 3), text) for text in dict.fromkeys(made)]


def concept_phrases(concepts: Concepts, taught: Sequence[int], captions: Sequence[str]) -> list[Phrase]:
    """Each wording of the `taught` concepts: alone, qualified, with another, and in place of a synonym in a caption."""
    rng, modifiers = random.Random(0), MODIFIERS.split()
    uses: dict[int, list[tuple[list[str], int, int]]] = {}
    for words in map(split_words, captions):
        for concept, start, end in concepts.mentions(words):
            uses.setdefault(concept, []).append((words, start, end))

    def phrase(concept: int, wording: str) -> Phrase:
        name, draw = concepts.wordings[concept][0], rng.random()
        if draw < 0.15 and concept in uses:
            words, start, end = rng.choice(uses[concept])
            return Phrase(" ".join([*words[:start], wording, *words[end:]]), " ".join(words), is_caption=True)
        if draw < 0.55:
            text = meaning = wording
        elif draw < 0.7:
            modifier = rng.choice(modifiers)
            text, meaning = f"{modifier} {wording}", f"{modifier} {name}"
        else:
            other = rng.choice(concepts.wordings[concept if draw < 0.76 else rng.choice(taught)])
            first, second = rng.sample([wording, other], 2)
            text, meaning = f"{first} {rng.choice(JOINERS)} {second}", f"{first} and {second}"
        return Phrase(_filled(text, rng, FILLED_SHARE), meaning)

    return [
        phrase(concept, wording)
        for concept in taught
        for wording in [*[concepts.wordings[concept][0]] * 2, *concepts.wordings[concept]]
        for _ in range(PHRASES_PER_WORDING)
    ]


def concept_texts(concepts: Concepts, taught: Sequence[int]) -> list[str]:
    """Texts with every word that `concept_phrases` adds to the captions' own."""
    return [*(wording for concept in taught for wording in concepts.wordings[concept]), *FILLERS, *JOINERS, MODIFIERS]


def _filled(text: str, rng: random.Random, share: float) -> str:
    return rng.choice(FILLERS).format(text) if rng.random() < share else text


def _sometimes_spelt(text: str, vocabulary: Vocabulary, rng: random.Random) -> list[int]:
    """Now and then one word is given as sub-word pieces, as an unknown word would be. That is how pieces are learnt."""
    words = content_words(split_words(text))
    return vocabulary.encode(text, rng.choice(words) if words and rng.random() < SPELT_SHARE else None)
