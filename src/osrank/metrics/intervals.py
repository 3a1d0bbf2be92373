"""95% intervals by resampling subjects: a Bayesian bootstrap.

Each draw gives every subject an exponential weight. The weights follow from the subject's name
alone, so any two estimates are paired wherever they share subjects, whatever their seed, condition
or matcher. docs/report.md has the reasoning.
"""

import hashlib
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache

import numpy as np
import numpy.typing as npt

from osrank.core.arrays import Floats, Ints, Mask
from osrank.metrics import rates
from osrank.metrics.rates import Outcomes

Draws = npt.NDArray[np.float32]

DRAWS = 2000
_STREAM = 1_048_573  # A subject's weights start at one of this prime number of places.
_BLOCK = 128  # The weights of this many subjects are held at once.

_UNIFORM = np.random.default_rng(1).permutation((np.arange(DRAWS) + 0.5) / DRAWS)
# A threshold can lie above every non-mated score that was seen. Jeffreys' prior allows for that
# with the weight of half a search that outscores them all.
_UNSEEN_STRANGER = np.random.default_rng(2).gamma(0.5, size=DRAWS).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Estimate:
    """A rate, or a difference of two, and what it comes to in each draw."""

    value: float
    draws: Draws
    subjects: Ints  # The distinct keys of the subjects who were searched for.
    extremes: tuple[float, float] | None = (0, 1)  # What one more subject could score.

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """Each end allows for one more subject who pulls that way, so 0 of n is not certainty.

        With one search a subject this is the Clopper-Pearson interval.
        """
        lows = highs = self.draws.astype(np.float64)
        if self.extremes:
            pull = _weight_of_one_more(len(self.subjects))
            lows, highs = (lows + pull * (extreme - lows) for extreme in self.extremes)
        tail = int(DRAWS * (1 - level) / 2)
        low, high = np.partition(lows, tail)[tail], np.partition(highs, -1 - tail)[-1 - tail]
        return min(float(low), self.value), max(float(high), self.value)

    def complement(self) -> "Estimate":
        return replace(self, value=1 - self.value, draws=1 - self.draws)


def mean(estimates: Sequence[Estimate]) -> Estimate:
    """Their plain mean. A subject that recurs counts once towards the sample's size."""
    if len(estimates) == 1:
        return estimates[0]
    # A stable sort merges sorted runs, which is several times faster than np.unique.
    keys = np.sort(np.concatenate([estimate.subjects for estimate in estimates]), kind="stable")
    return Estimate(
        float(np.mean([estimate.value for estimate in estimates])),
        np.mean([estimate.draws for estimate in estimates], axis=0),
        keys[np.diff(keys, prepend=keys[:1] - 1) != 0],
        estimates[0].extremes,
    )


def difference(first: Estimate, second: Estimate, *, smooth: bool = False) -> Estimate:
    """first - second. A `smooth` statistic counts no rare events, so needs no allowance for one."""
    return Estimate(
        first.value - second.value,
        first.draws - second.draws,
        min(first.subjects, second.subjects, key=len),
        None if smooth else (-1, 1),
    )


def subject_keys(names: Iterable[str]) -> Ints:
    return np.array([zlib.crc32(name.encode()) for name in names], np.int64)


class Resampled:
    """Searches of one kind, mated or not, given by the key of each one's subject."""

    def __init__(self, keys: Ints) -> None:
        self.keys = keys
        self.subjects, self._subject_of = np.unique(keys, return_inverse=True)
        self._totals: dict[bytes, Draws] = {}
        self.weight = self.total(np.ones(len(keys)))

    @staticmethod
    def of(keys: Ints) -> "Resampled":
        """The same object for the same keys, since cells that follow each other share a split."""
        return _resampled(keys.astype(np.int64).tobytes())

    def total(self, values: Floats | Mask) -> Draws:
        """The weighted sum of a value for each search."""
        sums = np.bincount(self._subject_of, values, len(self.subjects)).astype(np.float32)
        digest = hashlib.sha256(sums.data).digest()  # Deciders often err on the same searches.
        if digest not in self._totals:
            subjects, sums = self.subjects[sums != 0], sums[sums != 0]
            total = np.zeros(DRAWS, np.float32)
            for block, weights in _weights(subjects):
                total += sums[block] @ weights
            self._totals[digest] = total
        return self._totals[digest].copy()

    def share(self, values: Floats | Mask) -> Estimate:
        """The mean of a value between 0 and 1 for each search."""
        value = float(values.mean())
        if value > 0.5:  # Zeros are skipped in the sum, so count the rarer event.
            return Estimate(
                value, 1 - self.total(1 - values.astype(np.float64)) / self.weight, self.subjects
            )
        return Estimate(value, self.total(values) / self.weight, self.subjects)


def accuracy(accepted_mated: Estimate, fpir: Estimate) -> Estimate:
    """In/out accuracy. A subject counts once as mated and once as non-mated."""
    return mean([accepted_mated, replace(fpir.complement(), subjects=~fpir.subjects)])


def dir_at_far(outcomes: Outcomes, mated: Resampled, non_mated: Resampled, far: float) -> Estimate:
    """`rates.dir_at_far`, with the threshold set afresh in each draw."""
    right = outcomes.named_rightly[outcomes.mated]
    if far >= 1:
        return mated.share(right)
    scores = outcomes.score[outcomes.mated]
    cutoffs = _highest_rejected(outcomes.score[~outcomes.mated], non_mated, far)
    reachable = cutoffs < np.inf
    always = ~right | (scores <= cutoffs.min())
    sometimes = ~always & (scores <= cutoffs[reachable].max(initial=-np.inf))
    missed, at_risk = mated.total(always), scores[sometimes, None]
    for block, weights in _weights(mated.keys[sometimes]):
        missed += (weights * (at_risk[block] <= cutoffs)).sum(axis=0)
    draws = np.where(reachable, np.maximum(1 - missed / mated.weight, 0), 0)
    return Estimate(rates.dir_at_far(outcomes, far) or 0.0, draws, mated.subjects)


def dir_far_auc(outcomes: Outcomes, mated: Resampled, non_mated: Resampled) -> Estimate:
    """`rates.dir_far_auc`, resampled through each search's share of wins, as DeLong's is."""
    unknown = outcomes.score[~outcomes.mated]
    known = np.where(outcomes.named_rightly, outcomes.score, -np.inf)[outcomes.mated]
    wins = mated.share(np.searchsorted(np.sort(unknown), known, "left") / len(unknown))
    losses = non_mated.share(1 - np.searchsorted(np.sort(known), unknown, "right") / len(known))
    return replace(wins, draws=np.clip(wins.draws + losses.draws - wins.value, 0, 1))


def _highest_rejected(scores: Floats, non_mated: Resampled, far: float) -> Floats:
    """In each draw, the best non-mated score that a FAR of `far` has to reject."""
    order = np.argsort(-scores, kind="stable")
    room = far * (non_mated.weight + _UNSEEN_STRANGER) - _UNSEEN_STRANGER
    place = (room >= 0).astype(np.int64)
    for _, weights in _weights(non_mated.keys[order]):
        left = room - np.cumsum(weights, axis=0)
        place += np.count_nonzero(left >= 0, axis=0)
        room = left[-1]
        if room.max() < 0:
            break
    return np.concatenate([[np.inf], scores[order], [-np.inf]])[place]


@lru_cache(maxsize=8)
def _resampled(keys: bytes) -> Resampled:
    return Resampled(np.frombuffer(keys, np.int64))


@lru_cache
def _weight_of_one_more(subjects: int) -> Floats:
    """In each draw, the share of all weight that one more subject would have: Beta(1, n)."""
    weights: Floats = 1 - _UNIFORM ** (1 / subjects)
    return weights


def _weights(keys: Ints) -> Iterator[tuple[slice, Draws]]:
    """Blocks of `keys`, each with its weights: a row for each key, a column for each draw."""
    for start in range(0, len(keys), _BLOCK):
        block = slice(start, start + _BLOCK)
        yield block, _windows()[keys[block] % _STREAM]


@cache
def _windows() -> Draws:
    """A subject's weights are a window on one seeded stream, so none has to be stored."""
    stream = np.random.default_rng(0).standard_exponential(_STREAM + DRAWS, np.float32)
    return np.lib.stride_tricks.sliding_window_view(stream, DRAWS)
