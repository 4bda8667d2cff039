"""Search on the CPU beside other engines, on a collection from `benchmarks.vectors`, with a plot.

python -m benchmarks.search WORK ROWS PLOT.svg usearch=PYTHON lancedb=PYTHON autofaiss=PYTHON

Each PYTHON is that of a virtual environment with the peer and h5py. A peer's index is built once, and kept in WORK.
"""

import json
import math
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import faiss
import numpy as np

from benchmarks import peers
from benchmarks.measure import row
from benchmarks.plot import write_plot
from retrieval import Collection, Filter
from retrieval.search.faiss_index import tuned_index
from retrieval.search.scan import best_rows

RECALLS = (0.95, 0.99)
FILTERS = {"1%": "0", "10%": "?"}
"""Patterns for the folders `0` to `99`."""
LAZIER = (
    (4, 2),
    (3, 2),
    (2.6, 2),
    (2.3, 2),
    (2.1, 2),
    (2, 2),
    (1.5, 2),
    (1.5, 1),
    (1.2, 1),
    (1, 1),
    (0.7, 1),
    (0.5, 1),
    (0.35, 0.5),
)
"""By how much to divide the tuned probes and short list, for the plot."""


class Point(NamedTuple):
    setting: str
    ms: float
    recall: float
    megabytes: float


class Judge:
    """Recall@10, by exact scores, so that a tie counts as found."""

    def __init__(self, vectors, queries, allowed=None):
        self.vectors, self.queries = vectors, queries[: peers.QUERIES]
        self.tenth = best_rows(vectors, self.queries, 10, allowed=allowed)[1][:, -1] - 1e-5

    def point(self, setting, ms, ids, megabytes):
        found = zip(ids, self.queries, self.tenth, strict=True)
        recall = np.mean([(self.vectors[own].astype(float) @ query >= bar).sum() / 10 for own, query, bar in found])
        return Point(setting, ms, float(recall), megabytes)


def run_peer(name, python, segment, work, judge):
    def call(action):
        return subprocess.check_output([python, peers.__file__, name, action, segment, work])

    if not (seconds := work / f"{name.partition('-')[0]}.seconds").exists():
        call("build")
    return [judge.point(**run) for run in json.loads(call("search"))], float(seconds.read_text())


def quickest(points, enough):
    """Of those with enough recall; failing that, the one with the most."""
    return min(points, key=lambda point: (point.recall < enough, point.ms if point.recall >= enough else -point.recall))


def report(name, points, build_seconds, ours, enough=RECALLS[0]):
    best = quickest(points, enough)
    row(name, best.setting, best.ms, f"{best.recall:.3f}", best.megabytes, build_seconds, f"{best.ms / ours.ms:.1f}x")


def main(work, rows, plot, *pythons):
    work, pythons = Path(work), dict(python.split("=") for python in pythons)
    queries, path = np.load(work / "queries.npy"), work / f"{rows}.sky"
    with Collection.open(path, "cpu") as collection, collection.reading() as reader:
        images = reader.snapshot.sets["images"]
        [segment] = images.segments
        file, judge = path / "data" / segment.file.name, Judge(segment.vectors, queries)

        def own_point(setting, selection, judge):
            run = peers.timed(lambda query: ten_rows(images.ranked(query[None], selection)[0]), queries)
            return judge.point(setting, **run, megabytes=peers.private_megabytes())

        def ten_rows(stream):
            return [next(stream)[0] - segment.ids[0] for _ in range(10)]

        ours = own_point("default", images.live, judge)
        filtered = {}
        for share, pattern in FILTERS.items():
            start = time.perf_counter()
            some = reader.snapshot.select(reader.catalog, "images", Filter(path=pattern))
            setting = f"after {1000 * (time.perf_counter() - start):.1f} ms for its first use"
            own_judge = Judge(segment.vectors, queries, some.parts[0])
            filtered[share] = own_point(setting, some, own_judge), own_judge
        index, record, curves = segment.index(), segment.file.faiss, {"skyseek": []}
        for fewer, shorter in LAZIER:
            index.nprobe, index.shortlist = math.ceil(record.nprobe / fewer), max(56, int(record.shortlist / shorter))
            curves["skyseek"].append(own_point(f"{index.nprobe} lists, {index.shortlist} rows", images.live, judge))
        start = time.perf_counter()
        tuned_index(segment.vectors, queries[-128:])
        row(f"{int(rows):,} vectors", "setting", "ms", "recall@10", "private MB", "seconds to build", "skyseek is")
        builds = {"skyseek": time.perf_counter() - start}
        for name, python in pythons.items():
            curves[name], builds[name] = run_peer(name, python, file, work, judge)
        report("skyseek", [ours], builds["skyseek"], ours)
        for enough in RECALLS:
            tuned = quickest(curves["skyseek"], enough)
            for name, seconds in builds.items():
                report(f"{name} at {enough}", curves[name], seconds, tuned, enough)
        flat = faiss.IndexFlatIP(queries.shape[1])
        flat.add(segment.vectors.astype(np.float32))
        run = peers.timed(lambda query: flat.search(query[None], 10)[1][0], queries)
        curves["IndexFlatIP"] = [judge.point("", **run, megabytes=flat.ntotal * flat.code_size >> 20)]
        report("IndexFlatIP", curves["IndexFlatIP"], "", tuned)
        for share, (point, own_judge) in filtered.items():
            report(f"skyseek, {share} filter", [point], "", point)
            if "lancedb" in pythons:
                points, _ = run_peer(f"lancedb-{share}", pythons["lancedb"], file, work, own_judge)
                report(f"lancedb, {share} filter", points, "", point)
    write_plot(Path(plot), {name: [(point.ms, point.recall) for point in curve] for name, curve in curves.items()})


if __name__ == "__main__":
    main(*sys.argv[1:])
