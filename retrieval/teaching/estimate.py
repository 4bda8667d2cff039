"""A taught class's true total, precision and recall, estimated from a stratified random sample.

The items that the classifier has not learnt from are ranked by it and cut into strata, narrow near the class's
boundary and wide far from it. Each item has a fixed random key, and a stratum's sample is its items in order of key,
as far as the first that is not judged. So the user cannot choose what is in the sample, and when files are added the
earlier judgements count again as soon as the new items among them are judged.
"""

from dataclasses import astuple, dataclass
from itertools import pairwise, takewhile
from typing import NamedTuple

import numpy as np

from retrieval.teaching.members import Members

CONFIDENCE = 0.95
MIN_SAMPLE = 20
DRAWS = 4000
MIN_SCALE = 10
"""Strata are sized by the number of members, or by this if there are fewer."""
# The strata below the boundary: where each ends, in multiples of the number of members, and its share of the sample.
OUTSIDE = ((0.5, 0.24), (2, 0.2), (8, 0.14), (32, 0.06), (np.inf, 0.04))
INSIDE = ((0.6, 0.14), (1, 0.24))
PRIOR_ERRORS = 0.4
"""Each stratum starts with this fraction of an error, so that a sample with none does not claim certainty."""
PRIOR_REACH = 0.5
"""A stratum larger than this many times the members starts with proportionally less."""


@dataclass(frozen=True)
class Interval:
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Estimate:
    """Each interval holds the true value with probability `confidence`."""

    sample: int
    """How many randomly chosen items it rests on."""
    total: Interval
    """How many items truly belong to the class, found or not."""
    precision: Interval | None
    """None if the class has no members."""
    recall: Interval
    confidence: float = CONFIDENCE


class _Stratum(NamedTuple):
    ids: np.ndarray
    first: list[int]
    """Its first items in order of key."""
    sampled: list[bool]
    """The verdicts on those of `first` that come before any that is not judged."""
    is_inside: bool
    share: float


class Sample:
    def __init__(self, members: Members, seed: int, ahead: int = 0) -> None:
        """`ahead` is the most items that `next_ids` will be asked for."""
        self._members, self._seed, self._strata = members, seed, []
        unseen = np.ones(len(members.ids), bool)
        unseen[members.rows_of(list(members.trained))] = False
        ids, logits = members.ids[unseen], members.logits[unseen]
        inside = int((logits >= 0).sum())
        self._scale = max(inside, MIN_SCALE)
        ends = [round(end * inside) for end, _ in INSIDE]
        ends += [round(min(len(ids), inside + end * self._scale)) for end, _ in OUTSIDE]
        # Tied items always share a stratum, so that the strata do not depend on how a sort breaks ties.
        descending = np.sort(logits)[::-1]
        limits = [np.inf, *(descending[end - 1] if end else np.inf for end in ends)]
        depth = ahead + len(members.verdicts) - len(members.trained) + 1
        for number, ((upper, lower), (_, share)) in enumerate(zip(pairwise(limits), INSIDE + OUTSIDE, strict=True)):
            if len(own := ids[(logits < upper) & (logits >= lower)]):
                keys = _random_keys(own, seed)
                lowest = np.argpartition(keys, min(depth, len(own) - 1))[:depth]
                first = own[lowest[np.argsort(keys[lowest])]].tolist()
                sampled = [members.verdicts[id] for id in takewhile(members.verdicts.__contains__, first)]
                self._strata.append(_Stratum(own, first, sampled, number < len(INSIDE), share))

    @property
    def size(self) -> int:
        return sum(len(stratum.sampled) for stratum in self._strata)

    def next_ids(self, count: int) -> list[int]:
        """Shuffled, so that their order does not hint at the classifier's opinion."""
        turns = [
            ((place + 0.5) / stratum.share, id)
            for stratum in self._strata
            for place, id in enumerate(stratum.first)
            if id not in self._members.verdicts
        ]
        ids = np.array([id for _, id in sorted(turns)[:count]], np.int64)
        return list(map(int, ids[np.argsort(_random_keys(ids, self._seed + 1))]))

    def estimate(self) -> Estimate | None:
        """By drawing the errors among each stratum's unjudged items from their beta-binomial posterior."""
        verdicts, members = self._members.verdicts, len(self._members.member_ids)
        if self.size < min(MIN_SAMPLE, sum(len(stratum.ids) for stratum in self._strata)):
            return None
        generator, judged = np.random.default_rng(self._seed), np.fromiter(verdicts, np.int64)
        false_members, missed = np.zeros(DRAWS), np.zeros(DRAWS)
        for stratum in self._strata:
            errors = sum(verdict != stratum.is_inside for verdict in stratum.sampled)
            prior = PRIOR_ERRORS * min(1, PRIOR_REACH * self._scale / len(stratum.ids))
            rates = generator.beta(prior + errors, 1 - prior + len(stratum.sampled) - errors, DRAWS)
            unjudged = len(stratum.ids) - int(np.isin(stratum.ids, judged).sum())
            (false_members if stratum.is_inside else missed)[:] += generator.binomial(unjudged, rates)
        found = members - false_members
        total = found + missed
        return Estimate(
            self.size,
            total=Interval(*map(int, astuple(_interval(total)))),
            precision=_interval(found / members) if members else None,
            recall=_interval(np.divide(found, total, out=np.ones(DRAWS), where=total > 0)),
        )


def _interval(draws: np.ndarray) -> Interval:
    tail = (1 - CONFIDENCE) / 2
    middle, low, high = 1000 * np.quantile(draws, [0.5, tail, 1 - tail], method="nearest")
    return Interval(round(middle) / 1000, int(np.floor(low)) / 1000, int(np.ceil(high)) / 1000)


def _random_keys(ids: np.ndarray, seed: int) -> np.ndarray:
    """SplitMix64. An item's key depends only on its id and the seed, and not on which other items exist."""
    keys = (ids.astype(np.uint64) + np.uint64(seed << 24)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        keys = (keys ^ (keys >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray(keys ^ (keys >> np.uint64(31)))
