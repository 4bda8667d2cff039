from dataclasses import replace

import numpy as np
import pytest

from retrieval.teaching.estimate import Sample
from retrieval.teaching.members import Members


def population(share, shift, size=3000):
    """A classifier with normal scores. `shift` moves its threshold away from the best one."""
    generator = np.random.default_rng(0)
    truth = generator.random(size) < share
    return Members(np.arange(1, size + 1), generator.normal(3.5 * truth - 2.5 + shift), {}, frozenset()), truth


def judged(members, truth, count, seed):
    asked = Sample(members, seed, count).next_ids()
    return replace(members, verdicts=members.verdicts | {id: bool(truth[id - 1]) for id in asked})


@pytest.mark.parametrize(("share", "shift"), [(0.1, 0), (0.1, -1), (0.1, 1), (0.02, 0)])
def test_the_intervals_hold_the_truth_and_are_not_merely_wide(share, shift):
    (members, truth), held, widths = population(share, shift), [], []
    for seed in range(0, 80, 2):
        now = judged(members, truth, 60, seed)
        estimate, found = Sample(now, seed).estimate(), truth[now.member_ids - 1].sum()
        values = truth.sum(), found / len(now.member_ids), found / truth.sum()
        intervals = estimate.total, estimate.precision, estimate.recall
        held.append([one.low <= value <= one.high for one, value in zip(intervals, values, strict=True)])
        widths.append((estimate.total.high - estimate.total.low) / truth.sum())
    assert np.mean(held, 0).min() >= 0.85
    assert np.median(widths) < 1.5


def test_items_that_the_user_picks_do_not_count_as_a_sample():
    members, _ = population(0.1, 0)
    best = members.ids[np.argsort(-members.logits)[:50]].tolist()
    assert Sample(replace(members, verdicts=dict.fromkeys(best, True)), 0).estimate() is None


def test_new_items_are_sampled_too_and_earlier_verdicts_count_again():
    members, truth = population(0.1, 0)
    early = judged(Members(members.ids[:2000], members.logits[:2000], {}, frozenset()), truth, 60, 0)
    grown = replace(members, verdicts=early.verdicts)
    asked = Sample(grown, 0, 20).next_ids()
    assert Sample(grown, 0).size < 30
    assert sum(id > 2000 for id in asked) >= 15
    assert Sample(judged(grown, truth, 40, 0), 0).size > 80
