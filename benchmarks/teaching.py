"""How well a class is learnt from 40 judgements, with a script as the judge, against the page's thumbs.

python -m benchmarks.teaching COLLECTION [--share 0.01] [--repeats N]

The collection is indexed from a folder for each class, or with --own-boxes to teach on regions. Each class starts from
its name. Thumbs judge the top ten hits and search again with `like` and `unlike`. They give no threshold, so their F1
is taken at the best one, which only the true labels can tell. --share drops members until each class is that share
of the set. The collection itself is not changed.
"""

import argparse
import re
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from benchmarks.measure import row
from retrieval import Collection, Query
from retrieval.store.items import read_hits
from retrieval.store.writer import writing

ROUNDS, PER_ROUND = 4, 10


def true_classes(path):
    """The set to teach on, and the ids of each class."""
    with Collection.open(path, "cpu") as collection, collection.reading() as reader:
        target = "regions" if reader.catalog.meta("options")["own_boxes"] else "images"
        hits = read_hits(reader.catalog, [(id, 0.0) for id in collection.vectors(target).ids.tolist()])
    classes = {}
    for hit in hits:
        name = hit.label or re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", Path(hit.path).parent.name).lower()
        classes.setdefault(name, set()).add(hit.id)
    return target, dict(sorted(classes.items()))


@contextmanager
def scratch_copy(path, without=()):
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(path, Path(folder, "copy.sky"), ignore=shutil.ignore_patterns("taught.sqlite"))
        if len(without):
            with writing(copy) as writer:
                writer.delete_ids(map(int, without))
        with Collection.open(copy, "cpu") as collection:
            yield collection


def surplus(classes, name, share, seed):
    """Ids to drop so that a class is `share` of the set. Each repeat after the first drops a tenth of the rest too."""
    generator = np.random.default_rng(seed)
    own, others = sorted(classes[name]), sorted(set().union(*classes.values()) - classes[name])
    kept = round(len(others) * share / (1 - share)) if share else len(own)
    return [*generator.permutation(own)[kept:], *generator.permutation(others)[: len(others) // 10 * bool(seed)]]


def judge(collection, name, hits, truth, rounds, **options):
    for _ in range(rounds):
        ids = [hit.id for hit in hits]
        progress = collection.teach(name, yes=set(ids) & truth, no=set(ids) - truth, **options)
        hits = progress.hits
    return progress


def by_teaching(collection, target, text, truth):
    judge(collection, "taught", collection.teach("taught", text, target=target).hits, truth, ROUNDS)
    with collection.reading() as reader:
        members = reader.snapshot.members(reader.catalog, "taught")
    found = set(members.member_ids.tolist())
    scores = np.where(np.isin(members.ids, members.member_ids), 1e6, 0) + members.logits.astype(float)
    return 2 * len(found & truth) / (len(found) + len(truth)), ranking_scores(members.ids, scores, truth)[1]


def by_thumbs(collection, target, text, truth):
    like, unlike = [], []
    for _ in range(ROUNDS):
        hits = collection.search(text, PER_ROUND + len(like), target=target, like=like, unlike=unlike)
        for id in [hit.id for hit in hits if hit.id not in like][:PER_ROUND]:
            (like if id in truth else unlike).append(id)
    with collection.reading() as reader:
        ids, scores = reader.scores(Query(text, target=target, like=like, unlike=unlike))
    return ranking_scores(ids, scores + 9 * np.isin(ids, like) - 9 * np.isin(ids, unlike), truth)


def ranking_scores(ids, scores, truth):
    """F1 at the best threshold, and average precision."""
    right = np.isin(ids[np.argsort(-scores, kind="stable")], list(truth))
    found, ranks = right.cumsum(), np.arange(1, len(ids) + 1)
    return (2 * found / (ranks + len(truth))).max(), (found / ranks)[right].mean()


def trials(path, share, repeats):
    """A fresh collection for each class and repeat, with its set, the class's name and its true members."""
    target, classes = true_classes(path)
    for name in (name for name, ids in classes.items() if len(ids) >= PER_ROUND):
        for seed in range(repeats):
            dropped = surplus(classes, name, share, seed)
            with scratch_copy(path, dropped) as collection:
                yield collection, target, name, classes[name].difference(dropped)


def arguments(doc, repeats=1):
    parser = argparse.ArgumentParser(description=doc, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("collection", type=Path)
    parser.add_argument("--share", type=float)
    parser.add_argument("--repeats", type=int, default=repeats)
    return parser


if __name__ == "__main__":
    given, results = arguments(__doc__).parse_args(), {}
    for trial in trials(given.collection, given.share, given.repeats):
        results.setdefault(trial[2], []).append([*by_teaching(*trial), *by_thumbs(*trial)])
    row("class", "teach: F1", "teach: AP", "thumbs: best F1", "thumbs: AP")
    for name, scores in [*results.items(), ("mean", np.concatenate(list(results.values())))]:
        row(name, *(f"{score:.3f}" for score in np.mean(scores, 0)))
