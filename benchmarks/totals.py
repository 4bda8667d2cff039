"""How often the intervals of `teach --sample` hold the truth, by simulation on labelled data.

python -m benchmarks.totals COLLECTION [--share 0.01] [--repeats N] [--samples N]

The collection is one that benchmarks.teaching takes. Each class is taught with 10 judgements and with 40. For each of
those classifiers, many random samples are drawn and judged by the true labels.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from benchmarks.measure import row
from benchmarks.teaching import PER_ROUND, arguments, judge, trials
from retrieval.teaching.estimate import Sample

SIZES = (20, 50, 100)


def simulate(members, truth, seed):
    """Judge a sample ten items at a time, and check the estimate at each of the sizes."""
    for size in range(0, max(SIZES) + 1, PER_ROUND):
        sample = Sample(members, seed, PER_ROUND)
        if size in SIZES:
            yield size, checked(sample.estimate(), members, truth)
        members = replace(members, verdicts=members.verdicts | {id: id in truth for id in sample.next_ids()})


def checked(estimate, members, truth):
    """Whether each interval holds its true value, and the total's width and error as shares of the true total."""
    found = len(truth.intersection(members.member_ids.tolist()))
    true_values = len(truth), found / max(1, len(members.member_ids)), found / len(truth)
    pairs = zip((estimate.total, estimate.precision, estimate.recall), true_values, strict=True)
    held = [interval.low <= value <= interval.high if interval else np.nan for interval, value in pairs]
    total = estimate.total
    errors = total.high - total.low, abs(total.value - len(truth)), abs(len(members.member_ids) - len(truth))
    return *held, *np.divide(errors, len(truth))


if __name__ == "__main__":
    parser, results = arguments(__doc__), defaultdict(lambda: defaultdict(list))
    parser.add_argument("--samples", type=int, default=40)
    given, seeds = parser.parse_args(), iter(range(0, 2**32, 2))
    for collection, target, name, truth in trials(given.collection, given.share, given.repeats):
        hits = collection.teach("taught", name, target=target).hits
        for judgements, rounds in ((10, 1), (40, 3)):
            hits = judge(collection, "taught", hits, truth, rounds).hits
            with collection.reading() as reader:
                members = reader.snapshot.members(reader.catalog, "taught")
            for _ in range(given.samples):
                for size, result in simulate(members, truth, next(seeds)):
                    results[judgements, size][name].append(result)
    row(
        *("judgements", "sample", "total held", "precision held", "recall held", "total held, worst class"),
        *("median width", "mean error", "mean error of the members' count"),
    )
    for key, by_class in results.items():
        runs, worst = np.concatenate(list(by_class.values())), min(np.mean(own, 0)[0] for own in by_class.values())
        shares = *np.nanmean(runs[:, :3], 0), worst, np.median(runs[:, 3]), *runs[:, 4:].mean(0)
        row(*key, *(f"{share:.1%}" for share in shares))
