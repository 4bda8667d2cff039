"""`teach`: saving a user's judgements, fitting the class to them, and choosing what to ask next."""

import zlib
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from retrieval.errors import QueryError
from retrieval.query import Hit, UnknownId
from retrieval.search.reader import Reader
from retrieval.store.items import read_hits
from retrieval.store.judgements import Judgement, Judgements, StoredClass, editing
from retrieval.teaching.classifier import Learner
from retrieval.teaching.estimate import MIN_SAMPLE, Estimate, Sample
from retrieval.teaching.lesson import Lesson
from retrieval.teaching.members import Members, features, live_ids, locate
from retrieval.teaching.rounds import carried_round, new_round

BACKGROUND_ITEMS = 400
CANDIDATES = 300


@dataclass(frozen=True)
class TaughtClass:
    name: str
    target: str
    """The set that its members are in: `images` or `regions`."""
    text: str | None
    yes: int
    no: int
    members: int
    sampled: int
    """How many items of the random sample are judged."""
    estimate: Estimate | None
    """None until enough of the random sample is judged."""


@dataclass(frozen=True)
class Progress:
    """The answer to `teach`."""

    taught: TaughtClass | None
    """None if the call deleted the class, or undid its first round."""
    hits: list[Hit]
    """What to judge next."""
    notices: list[str]

    def as_json(self) -> dict[str, Any]:
        taught = self.taught and asdict(self.taught)
        return {"taught": taught, "hits": [hit.as_json() for hit in self.hits], "notices": self.notices}


def save(reader: Reader, lesson: Lesson) -> list[str]:
    """Make the lesson's change, if it asks for one, and return notices about it."""
    known = reader.snapshot.taught.get(lesson.name)
    if known and not lesson.source:
        _check_target(known, lesson.target)
        if not (lesson.yes or lesson.no or lesson.is_management) and lesson.text in (None, known.description.text):
            return []
    with editing(reader.catalog.folder) as store:
        if lesson.is_management:
            return _manage(reader, store, lesson)
        taught = next((one for one in store.classes(lesson.name) if not one.deleted), None)
        if lesson.source:
            target, added, notices = carried_round(reader, lesson.source, lesson.name)
        elif lesson.sample and not taught:
            raise _unknown(reader, lesson.name)
        else:
            _check_target(taught, lesson.target)
            target, added, notices = new_round(reader, lesson, taught)
        if not len(live_ids(reader.snapshot, target)):
            raise QueryError(f"This collection has no {target} to teach from.", "in")
        if taught:
            _check_target(taught, target)
            _check_model(reader, taught)
        else:
            _make_room(reader, store, lesson.name, "name")
            taught = store.create(lesson.name, target, reader.snapshot.model_for(target).fingerprint)
            notices = [f"Started the class {lesson.name!r}, on {target}.", *notices]
        store.add_round(taught, added)
        if not added.sampled:
            _refit(reader, store, lesson.name)
        return notices


def progress(reader: Reader, lesson: Lesson, notices: list[str]) -> Progress:
    if not (taught := reader.snapshot.taught.get(lesson.rename or lesson.name)):
        return Progress(None, [], notices)
    members = reader.snapshot.members(reader.catalog, taught.name)
    if lesson.sample:
        sample = _sample(members, taught, lesson.k)
        hits = read_hits(reader.catalog, [(id, 0.0) for id in sample.next_ids()])  # A score would sway the user.
        if hits and sample.size < MIN_SAMPLE:
            notices = [*notices, f"Judge {MIN_SAMPLE - sample.size} more of the sample for a first estimate."]
        return Progress(_describe(reader, taught, sample), hits, notices)
    ids = _worth_judging(reader, taught, members, lesson.k) if lesson.k else []
    probabilities = members.probabilities(np.array(ids, np.int64)).tolist()
    hits = [
        replace(hit, probability=hit.score) for hit in read_hits(reader.catalog, zip(ids, probabilities, strict=True))
    ]
    return Progress(_describe(reader, taught), hits, notices)


def taught_classes(reader: Reader) -> list[TaughtClass]:
    return [_describe(reader, taught) for taught in reader.snapshot.taught.values()]


def _describe(reader: Reader, taught: StoredClass, sample: Sample | None = None) -> TaughtClass:
    members = reader.snapshot.members(reader.catalog, taught.name)
    if len(members.verdicts) > len(members.trained) or len(members.verdicts) == len(members.ids):
        sample = sample or _sample(members, taught)
    verdicts = [judgement.verdict for judgement in _latest(reader, taught)]
    return TaughtClass(
        *(taught.name, taught.target, taught.description.text),
        yes=sum(verdicts),
        no=len(verdicts) - sum(verdicts),
        members=len(members.member_ids),
        sampled=sample.size if sample else 0,
        estimate=sample.estimate() if sample else None,
    )


def _sample(members: Members, taught: StoredClass, count: int = 0) -> Sample:
    """Each new classifier gets a new sample, and an undo brings the earlier one back."""
    return Sample(members, zlib.crc32(taught.weights.tobytes()), count)


def _manage(reader: Reader, store: Judgements, lesson: Lesson) -> list[str]:
    taught = next(iter(store.classes(lesson.name)), None)
    if not taught or (taught.deleted and not lesson.undo):
        raise _unknown(reader, lesson.name)
    if lesson.rename:
        if lesson.rename != lesson.name:
            _make_room(reader, store, lesson.rename, "rename")
        store.rename(taught, lesson.rename)
        return []
    if lesson.delete or taught.deleted:
        store.set_deleted(taught, lesson.delete)
        return [f"Deleted {taught.name!r}. An undo brings it back, until its name is used again."] * lesson.delete
    _check_model(reader, taught)
    if len(taught.rounds) == 1:
        store.erase(taught)
        return [f"That undid the first round of {taught.name!r}, so the class is gone."]
    store.remove_last_round(taught)
    if not taught.rounds[-1].sampled:
        _refit(reader, store, taught.name)
    return []


def _make_room(reader: Reader, store: Judgements, name: str, field: str) -> None:
    """For a new class of this name."""
    classes = reader.snapshot.classes
    if name in classes.labels or name in classes.parents.values():
        raise QueryError(f"The region model already has a class {name!r}. Choose another name.", field)
    for other in store.classes(name):
        if not other.deleted:
            raise QueryError(f"There is already a taught class {name!r}. Choose another name.", field)
        store.erase(other)


def _check_target(taught: StoredClass | None, target: str | None) -> None:
    if taught and target not in (None, taught.target):
        raise QueryError(f"{taught.name!r} is taught on {taught.target}. Choose another name for {target}.", "in")


def _check_model(reader: Reader, taught: StoredClass) -> None:
    if taught.model != reader.snapshot.model_for(taught.target).fingerprint:
        raise QueryError(
            f"{taught.name!r} was taught with another model. Delete it, and carry it over with --from.", "name"
        )


def _unknown(reader: Reader, name: str) -> UnknownId:
    known = f"The taught classes are {', '.join(reader.snapshot.taught)}." if reader.snapshot.taught else ""
    return UnknownId(f"There is no taught class {name!r}. {known}".strip(), "name")


def _latest(reader: Reader, taught: StoredClass, count: int | None = None) -> list[Judgement]:
    """The last judgement of each item, among the first `count`. Those of files that are gone still count."""
    judgements = taught.judgements
    ids = locate(reader.snapshot, reader.catalog, taught.target, judgements)
    return list({id or one.place: one for id, one in zip(ids[:count], judgements, strict=False)}.values())


def _learner(reader: Reader, taught: StoredClass, count: int | None) -> tuple[np.ndarray, Learner]:
    """The ids of the background items, and a learner with the first `count` judgements."""

    def background() -> tuple[np.ndarray, np.ndarray]:
        ids = live_ids(reader.snapshot, taught.target)
        chosen = np.sort(np.random.default_rng(0).choice(ids, min(len(ids), BACKGROUND_ITEMS), replace=False))
        return chosen, features(reader.snapshot, taught.target, chosen)

    judgements = _latest(reader, taught, count)
    ids, vectors = reader.snapshot.cached(("background", taught.target), background, of_commit=True)
    judged = np.reshape([one.vector for one in judgements], (-1, vectors.shape[1]))
    verdicts = np.array([one.verdict for one in judgements], bool)
    return ids, Learner(vectors, taught.description.text_vector, judged, verdicts)


def _refit(reader: Reader, store: Judgements, name: str) -> None:
    [taught] = store.classes(name)
    store.set_weights(taught, _learner(reader, taught, taught.trained)[1].fit())


def _worth_judging(reader: Reader, taught: StoredClass, members: Members, count: int) -> list[int]:
    if not len(members.ids):
        return []
    background, learner = _learner(reader, taught, None)
    distances = np.abs(members.logits) if learner.has_examples else -members.logits
    distances[members.rows_of(list(members.verdicts))] = np.inf
    depth = min(max(CANDIDATES, count), len(distances) - 1)
    nearest = members.ids[np.argpartition(distances, depth)[: depth + 1]]
    ids = np.setdiff1d(nearest if learner.has_examples else np.union1d(nearest, background), list(members.verdicts))
    rows = learner.choose(taught.weights, features(reader.snapshot, taught.target, ids), count)
    return list(map(int, ids[rows]))
