"""Making a round of judgements: from a user's ids and text, or from a class that was taught in another collection."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from retrieval.errors import CollectionError, ImageError, QueryError
from retrieval.query import Hit, Query
from retrieval.search.reader import Reader
from retrieval.store.items import read_item
from retrieval.store.judgements import Judgement, Place, Round, StoredClass, file_digests, read_taught
from retrieval.teaching.lesson import Lesson
from retrieval.teaching.members import features, locate
from retrieval.terminal import counted


class NewRound(NamedTuple):
    target: str
    round: Round
    notices: list[str]


def new_round(reader: Reader, lesson: Lesson, taught: StoredClass | None) -> NewRound:
    """A new class with neither a text nor an example is described by its name."""
    given = [(field, read_item(reader.catalog, id, field)) for field in ("yes", "no") for id in getattr(lesson, field)]
    of_examples = "regions" if given and given[0][1].target == "regions" else "images"
    target = taught.target if taught else lesson.target or of_examples
    reader.snapshot.model_for(target)
    for field, hit in given:
        if hit.target != target:
            raise QueryError(f"Id {hit.id} is one of the {hit.target}, but this class is taught on {target}.", field)
    judgements = [_judgement(reader, hit, field == "yes") for field, hit in given]
    text = lesson.text or (None if taught or lesson.yes else lesson.name)
    if text and not (taught and text == taught.description.text):
        vector, notices = _embed(reader, target, text)
        return NewRound(target, Round(judgements, False, text, vector), notices)
    if not (lesson.sample and taught):
        return NewRound(target, Round(judgements), [])
    # To judge an item again that the classifier has learnt from is more teaching.
    trained = set(locate(reader.snapshot, reader.catalog, target, taught.judgements[: taught.trained]))
    return NewRound(target, Round(judgements, sampled=trained.isdisjoint([*lesson.yes, *lesson.no])), [])


def carried_round(reader: Reader, source: str | Path, name: str) -> NewRound:
    """The other collection may have another model, another tile size or other imagery."""
    classes = {one.name: one for one in read_taught(Path(source)).classes}
    if not (taught := classes.get(name)):
        known = f" Its taught classes are {', '.join(classes)}." if classes else ""
        raise QueryError(f"{source} has no taught class {name!r}.{known}", "from")
    theirs = list({one.place: one for one in taught.judgements}.values())
    without_ids = [one._replace(place=one.place._replace(item=None)) for one in theirs]
    same_model = taught.model == reader.snapshot.model_for(taught.target).fingerprint
    ids = locate(reader.snapshot, reader.catalog, taught.target, without_ids, same_model)
    absent = [one for id, one in zip(ids, theirs, strict=True) if not id]
    examples = absent if same_model or not absent else _encode_again(reader, source, taught.target, absent)
    kept = [one._replace(place=one.place._replace(item=None)) for one in examples]
    kept += [_judgement(reader, reader.item(id), one.verdict) for id, one in zip(ids, theirs, strict=True) if id]
    if not (text := taught.description.text) and not kept:
        raise QueryError(f"The imagery of every judgement of {name!r} is gone or has changed.", "from")
    vector, notices = _embed(reader, taught.target, text) if text else (None, [])
    notices.append(f"Carried over {counted(len(kept), 'judgement')}.")
    if examples:
        notices.append(f"For {len(examples):,} of them this collection has no such item, so they are only examples.")
    if lost := len(theirs) - len(kept):
        notices.append(f"Left out {counted(lost, 'judgement')} whose imagery is gone or has changed.")
    return NewRound(taught.target, Round(kept, False, text, vector), notices)


def _judgement(reader: Reader, hit: Hit, verdict: bool) -> Judgement:
    path = str(hit.path)
    place = Place(hit.id, path, file_digests(reader.catalog, [path])[path], hit.time, hit.box)
    return Judgement(verdict, place, features(reader.snapshot, hit.target, [hit.id])[0])


def _embed(reader: Reader, target: str, text: str) -> tuple[np.ndarray | None, list[str]]:
    embedder = reader.embedder(target, [query := Query(text, target=target)])
    if fault := embedder.fault(query):
        return None, [f"{fault.summary} The class will learn from your judgements alone."]
    vector = embedder.vector(query)
    return vector[:-1] if target == "regions" else vector, embedder.wording(query).notices


def _encode_again(reader: Reader, source: str | Path, target: str, judgements: Sequence[Judgement]) -> list[Judgement]:
    """With this collection's model, from the source's imagery. What cannot be read is left out."""
    from retrieval.collection import Collection

    embedder, encoded = reader.embedder(target, []), []
    with suppress(CollectionError), Collection.open(source, "cpu") as other, other.reading() as old:
        ids = locate(old.snapshot, old.catalog, target, judgements)
        for item, judgement in ((old.item(id), one) for id, one in zip(ids, judgements, strict=True) if id):
            with suppress(ImageError), old.snapshot.open_image(item) as image:
                encoded.append(judgement._replace(vector=embedder.pixels(image, item.box)))
    return encoded
