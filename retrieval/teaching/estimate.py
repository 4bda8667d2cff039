"""A taught class's true total, precision and recall, estimated from a stratified random sample.

The items that the classifier has not learnt from are ranked by it and cut into strata, narrow near the class's
boundary and wide far from it. Each item has a fixed random key, and a stratum's sample is its items in order of key,
as far as the first that is not judged. So the user cannot choose what is in the sample, and when files are added the
earlier verdicts count again as soon as the new items among them are judged.

The one assumption is that the share of true members tends to fall from each stratum to the next, by an unknown amount.
Its log-odds are a random walk on a grid, whose posterior is drawn from exactly, by forward filtering and backward
sampling. This is what lets a small sample say anything about the large strata in which it finds nothing.
"""

from dataclasses import astuple, dataclass
from functools import cached_property
from itertools import pairwise, takewhile
from typing import NamedTuple

import numpy as np

from retrieval.teaching.members import Members, sigmoid

CONFIDENCE = 0.95
TAIL = 0.0125
"""The posterior mass beyond each end. It is half of what CONFIDENCE allows, since the prior is only roughly right."""
MIN_SAMPLE = 20
DRAWS = 2000

INSIDE = (0.5, 0.8, 1)
"""Where each stratum of members ends, as a share of them."""
OUTSIDE = (0.3, 0.8, *(3 * 2**doubling - 1 for doubling in range(32)))
"""Where each stratum of the rest ends, in multiples of the number of members."""
MIN_SCALE = 10
"""Stands in for that number if there are fewer members."""

GRID_STEP = 0.25
LOG_ODDS = np.arange(-20, 11, GRID_STEP)
RISE = 0.3
"""From one stratum to the next the log-odds may also rise, by about this much."""


class _Prior(NamedTuple):
    """One way in which the log-odds may run down the ranking."""

    probability: float
    first: tuple[float, float]
    """Their mean and standard deviation in the first stratum."""
    falls: tuple[float, ...]
    """As the rank doubles they fall by an exponential amount. Its mean is one of these, each equally likely."""


PRIORS = (
    _Prior(0.3, (8.0, 2.5), (1.0, 8.0)),  # The classifier's members are nearly all right.
    _Prior(0.5, (1.5, 3.0), (0.3, 1.2, 6.0)),
    _Prior(0.2, (-3.0, 2.5), (0.15,)),  # It knows next to nothing.
)


@dataclass(frozen=True)
class Interval:
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Estimate:
    """Each interval holds the true value with a probability of about `confidence`."""

    total: Interval
    """How many items truly belong to the class, found or not."""
    precision: Interval | None
    """None if the class has no members."""
    recall: Interval
    confidence: float = CONFIDENCE


class _Stratum(NamedTuple):
    is_inside: bool
    middle_rank: float
    unjudged: int
    sampled: list[bool]
    """The verdicts on its first items in order of key."""
    waiting: list[int]
    """The ids to judge next, in order of key."""


class Sample:
    def __init__(self, members: Members, seed: int, count: int = 0) -> None:
        """`count` is the number of items that `next_ids` gives."""
        self._members, self._seed, self._count = members, seed, count
        self._strata = _stratify(members, seed, count)
        self.size = sum(len(stratum.sampled) for stratum in self._strata)

    def next_ids(self) -> list[int]:
        """Most come from the strata where a verdict says most about the total. Their order says nothing."""
        rates = self._rates
        log_totals = np.log1p(
            rates @ [stratum.unjudged for stratum in self._strata] + sum(self._members.verdicts.values())
        )
        means = rates.mean(0)
        shares = np.abs((log_totals - log_totals.mean()) @ rates) / np.sqrt(means * (1 - means)) + 1e-9
        turns = [
            ((place + 0.5) / share, id)
            for stratum, share in zip(self._strata, shares, strict=True)
            for place, id in enumerate(stratum.waiting)
        ]
        ids = np.array([id for _, id in sorted(turns)[: self._count]], np.int64)
        return list(map(int, ids[np.argsort(_random_keys(ids, self._seed + 1))]))

    def estimate(self) -> Estimate | None:
        unjudged = np.array([stratum.unjudged for stratum in self._strata], np.int64)
        if self.size < MIN_SAMPLE and unjudged.any():
            return None
        true = np.random.default_rng(self._seed + 1).binomial(unjudged, self._rates)
        known, members = sum(self._members.verdicts.values()), len(self._members.member_ids)
        found = known + true @ np.array([stratum.is_inside for stratum in self._strata], int)
        total = known + true.sum(1)
        return Estimate(
            total=Interval(*map(int, astuple(_interval(total)))),
            precision=_interval(found / members) if members else None,
            recall=_interval(np.divide(found, total, out=np.ones(DRAWS), where=total > 0)),
        )

    @cached_property
    def _rates(self) -> np.ndarray:
        """[draws, strata]: the share of true members in each stratum, drawn from the posterior."""
        if not self._strata:
            return np.empty((DRAWS, 0))
        generator, draws = np.random.default_rng(self._seed), []
        evidences, filtered = zip(*(_filter(self._strata, prior) for prior in PRIORS), strict=True)
        weights = np.exp(np.subtract(evidences, max(evidences)))
        for count, joints in zip(generator.multinomial(DRAWS, weights / weights.sum()), filtered, strict=True):
            cells = [_draw(joints[-1].sum(0)[None], np.zeros(count, int), generator)]
            for joint in joints[:0:-1]:
                cells.append(_draw(joint.T, cells[-1], generator))
            draws.append(LOG_ODDS[np.column_stack(cells[::-1])])
        return sigmoid(np.vstack(draws) + GRID_STEP * generator.uniform(-0.5, 0.5, (DRAWS, len(self._strata))))


def _stratify(members: Members, seed: int, count: int) -> list[_Stratum]:
    verdicts, unseen = members.verdicts, np.ones(len(members.ids), bool)
    unseen[members.rows_of(list(members.trained))] = False
    ids, logits = members.ids[unseen], members.logits[unseen]
    judged = np.isin(ids, list(verdicts.keys() - members.trained))
    inside, descending = int((logits >= 0).sum()), np.r_[np.inf, np.sort(logits)[::-1]]
    ends = [end * inside for end in INSIDE] + [inside + end * max(inside, MIN_SCALE) for end in OUTSIDE]
    # Strata are cut at logits and not at ranks, so that tied items share one.
    limits = np.unique(descending[np.round([0, *ends]).clip(max=len(ids)).astype(int)])[::-1]
    strata, rank, depth = [], MIN_SCALE / 2, count + judged.sum() + 1
    for upper, lower in pairwise(limits.astype(logits.dtype)):
        rows = np.flatnonzero((logits < upper) & (logits >= lower))
        keys = _random_keys(ids[rows], seed)
        lowest = np.argpartition(keys, min(depth, len(rows) - 1))[:depth]
        first = ids[rows[lowest[np.argsort(keys[lowest])]]].tolist()
        sampled = [verdicts[id] for id in takewhile(verdicts.__contains__, first)]
        waiting = [id for id in first if id not in verdicts]
        strata.append(_Stratum(lower >= 0, rank + len(rows) / 2, int((~judged[rows]).sum()), sampled, waiting))
        rank += len(rows)
    return strata


def _filter(strata: list[_Stratum], prior: _Prior) -> tuple[float, list[np.ndarray]]:
    """The log of the prior's evidence, and for each stratum the joint of [the log-odds before it, its own]."""
    shares, falls = sigmoid(LOG_ODDS), LOG_ODDS[:, None] - LOG_ODDS
    joint = _normalised(np.exp(-(((LOG_ODDS - prior.first[0]) / prior.first[1]) ** 2) / 2)[None])
    evidence, joints = np.log(prior.probability), []
    for number, stratum in enumerate(strata):
        if number:
            doublings = np.log2(stratum.middle_rank / strata[number - 1].middle_rank)
            exponents = (np.minimum(-falls / (mean * doublings), falls / RISE) for mean in prior.falls)
            steps = [_normalised(np.exp(exponent.clip(-200))) for exponent in exponents]
            joint = joint.sum(0)[:, None] * np.mean(steps, 0)
        likelihoods = sum(stratum.sampled) * np.log(shares) + stratum.sampled.count(False) * np.log1p(-shares)
        joint = joint * np.exp(likelihoods - likelihoods.max()) + 1e-200
        evidence += np.log(joint.sum())
        joints.append(joint := joint / joint.sum())
    return evidence, joints


def _normalised(weights: np.ndarray) -> np.ndarray:
    return np.asarray(weights / weights.sum(1, keepdims=True))


def _draw(weights: np.ndarray, rows: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """For each of `rows`, a column chosen in proportion to that row's weights."""
    count, width = weights.shape
    running = _normalised(weights).cumsum(1) + np.arange(count)[:, None]
    columns = np.searchsorted(running.ravel(), rows + generator.random(len(rows))) - width * rows
    return np.asarray(columns.clip(0, width - 1))


def _interval(draws: np.ndarray) -> Interval:
    middle, low, high = 1000 * np.quantile(draws, [0.5, TAIL, 1 - TAIL], method="nearest")
    return Interval(round(middle) / 1000, int(np.floor(low)) / 1000, int(np.ceil(high)) / 1000)


def _random_keys(ids: np.ndarray, seed: int) -> np.ndarray:
    """SplitMix64. An item's key depends only on its id and the seed, and not on which other items exist."""
    keys = (ids.astype(np.uint64) + np.uint64(seed << 24)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        keys = (keys ^ (keys >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray(keys ^ (keys >> np.uint64(31)))
