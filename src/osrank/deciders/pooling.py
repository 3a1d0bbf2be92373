"""Several frames of one person as one probe.

The mean of the frames is less noisy than any of them, so a mate's score rises. A stranger's rises
too, by less. Both go by how much the frames differ, not by how many there are: a hundred copies of
a photo are still one photo. `gain` measures that, and `StrangerRise` allows for it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import NormalDist

import numpy as np

from osrank.core.arrays import Floats, Ints, Mask, Vectors, lengths_of, unit
from osrank.deciders.image_quality import UNREADABLE, ImageQuality, photo_damage
from osrank.deciders.label_audit import people_in
from osrank.deciders.similarity_levels import SimilarityLevels
from osrank.embedding.crop_maps import WIDTH
from osrank.search import NOBODY, Enrolled, Probes, Searches
from osrank.search.blocks import one_blas_thread

STEEPNESS = 3.0  # a frame's weight is exp(-STEEPNESS x its damage)
NEAR_COPY = 0.6  # of the way from the genuine level to 1: frames as alike as this share one weight

# Strangers' top scores, as normal deviates, move up by `shift` and spread by WIDENING for each unit
# of gain. The shift is measured on the gallery, starting from a cautious one.
WIDENING = 0.5
CAUTIOUS_SHIFT = 3.0
CAUTIOUS_GAIN = 4.0  # the cautious shift counts as this much measured gain, or about 25 subjects

_NORMAL = NormalDist()
_RAREST = 1e-12


@dataclass(frozen=True, eq=False, kw_only=True)
class PooledProbes(Probes):
    """One probe for each set of frames. Every decider takes them as it takes single photos."""

    gain: Floats  # of each set: 1 / the length of its mean - 1; so 0 for copies of one frame
    divided: Mask  # no one person is in most of the set's frames, so all of them were pooled
    bounds: Ints  # set s has the frames from `bounds[s]` up to `bounds[s + 1]`
    frames: Vectors  # of unit length
    weight: Floats  # of each frame in its set's mean
    unreadable: Mask  # frames that were set aside as too damaged
    someone_else: Mask  # frames that were set aside as unlike most of their set

    def frames_of(self, probe: int) -> slice:
        return slice(self.bounds[probe], self.bounds[probe + 1])

    def mostly_resemble(self, probe: Ints, means: Vectors, level: float) -> Mask:
        """Whether over half of each probe's readable frames reach a cosine with its mean."""
        sets = (self.frames[rows][~self.unreadable[rows]] for rows in map(self.frames_of, probe))
        cosines = map(np.vecdot, sets, means)
        return np.array([len(each) < 2 or np.mean(each >= level) > 0.5 for each in cosines], bool)


@dataclass(frozen=True, eq=False)
class Pooling:
    """Judges frames by one gallery's usual photo, and by how alike one person's photos are."""

    levels: SimilarityLevels
    quality: ImageQuality
    has_matcher: bool  # saved vectors are never taken for unreadable

    @classmethod
    def of(
        cls, gallery: Enrolled, subjects: Mask, unrecognisable: Vectors | None = None
    ) -> "Pooling":
        """The arguments are those of `FitData`: only the images of `subjects` are learnt from."""
        quality = ImageQuality.fitted(gallery, subjects, unrecognisable)
        levels = SimilarityLevels.measured(gallery, subjects)
        return cls(levels, quality, unrecognisable is not None)

    @one_blas_thread()
    def probes(
        self,
        gallery: Enrolled,
        embedded: Vectors,
        sizes: Sequence[int],
        true_subject: Ints | None = None,
    ) -> PooledProbes:
        """`embedded` has each set's frames side by side, as the matcher gave them.

        A set with no frames gives a zero vector, which matches nothing.
        """
        frames, lengths = unit(embedded), lengths_of(embedded)
        damage = photo_damage(self.quality.signs(frames, lengths))
        unreadable = (damage >= UNREADABLE) & self.has_matcher
        bounds = np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)
        someone_else, weight = np.zeros(len(frames), bool), np.zeros(len(frames))
        means = np.zeros((len(sizes), frames.shape[1]), np.float32)
        divided, usual_lengths = np.zeros(len(sizes), bool), np.zeros(len(sizes), np.float32)
        for number, (first, end) in enumerate(pairwise(bounds.tolist())):
            if first == end:
                continue
            unreadable[first:end] &= not unreadable[first:end].all()
            rows = first + np.flatnonzero(~unreadable[first:end])
            majority = self._majority(frames[rows])
            divided[number] = not majority.any()
            someone_else[rows] = ~majority & majority.any()
            rows = rows[~someone_else[rows]]
            weight[rows] = self._weights(frames[rows], damage[rows])
            means[number] = weight[rows] @ frames[rows]
            usual_lengths[number] = weight[rows] @ lengths[rows]
        return PooledProbes(
            gallery,
            unit(means),
            np.full(len(sizes), NOBODY) if true_subject is None else true_subject,
            lengths=usual_lengths,
            gain=gain_of(means),
            divided=divided,
            bounds=bounds,
            frames=frames,
            weight=weight,
            unreadable=unreadable,
            someone_else=someone_else,
        )

    def _majority(self, frames: Vectors) -> Mask:
        """The frames of the person who is in over half of them. Quality gives no further votes."""
        person = people_in(frames, self.levels)
        majority: Mask = 2 * np.bincount(person)[person] > len(frames)
        return majority

    def _weights(self, frames: Vectors, damage: Floats) -> Floats:
        alike = self.levels.genuine + NEAR_COPY * (1 - self.levels.genuine)
        copies = np.count_nonzero(frames @ frames.T >= alike, axis=1)
        weights: Floats = np.exp(-STEEPNESS * (damage - damage.min())) / np.maximum(copies, 1)
        return weights / float(weights.sum())


def with_maps(probes: Probes, sizes: Sequence[int], of_frames: Callable[[Ints], Vectors]) -> Probes:
    """Probes of so many frames each, whose map is their frames' mean, weighted as in pooling.

    A frame that was set aside thus cannot dilute a mark that the pooled ones share.
    """
    owner = np.repeat(np.arange(len(sizes)), sizes)
    weight = probes.weight if isinstance(probes, PooledProbes) else 1 / np.bincount(owner)[owner]

    def maps(rows: Ints) -> Vectors:
        frames = np.flatnonzero(np.isin(owner, rows) & (weight > 0))
        wanted, means = np.unique(rows), np.zeros((len(rows), WIDTH), np.float32)
        if len(frames):
            weighted = weight[frames, None] * of_frames(frames)
            np.add.at(means, np.searchsorted(wanted, owner[frames]), weighted)
        return means[np.searchsorted(wanted, rows)]

    return replace(probes, maps=maps)


def gain_of(means: Vectors) -> Floats:
    """By what share normalising each mean of unit vectors lifts its cosines."""
    lengths = lengths_of(means).astype(np.float64)
    return np.where((lengths > 0) & (lengths < 0.9999), 1 / np.maximum(lengths, 0.01) - 1, 0)


def gains(searches: Searches) -> Floats:
    """Of each search; 0 for a single photo."""
    if isinstance(searches.probes, PooledProbes):
        return searches.probes.gain[searches.probe]
    return np.zeros(len(searches.probe))


def as_average_frames(searches: Searches) -> Searches:
    """With each set's plain mean, so that any cosine is the mean of its frames' cosines.

    Limits on damage that were made for one photo then hold for a set.
    """
    if not isinstance(probes := searches.probes, PooledProbes):
        return searches
    means = (probes.vectors / (1 + probes.gain[:, None])).astype(np.float32)
    return replace(searches, probes=replace(probes, vectors=means))


@dataclass(frozen=True)
class StrangerRise:
    """Converts between false-match rates of single photos and of sets, at any one threshold.

    It works on rates and not on scores, so that it serves every scorer.
    """

    shift: float

    @classmethod
    def measured(cls, single: Floats, pooled: Floats, gain: Floats) -> "StrangerRise":
        """From the top scores of some pseudo-impostors' photos, and of each one's photos pooled."""
        rise = 0.0
        if len(pooled):
            ordered = np.sort(single)
            below, up_to = (np.searchsorted(ordered, pooled, side) for side in ("left", "right"))
            rise = sum(map(_NORMAL.inv_cdf, (below + up_to + 1) / (2 * len(single) + 2)))
        shift = (rise + CAUTIOUS_SHIFT * CAUTIOUS_GAIN) / (gain.sum() + CAUTIOUS_GAIN)
        return cls(max(float(shift), 0.0))

    def rate_for_singles(self, rate: float, gain: float) -> float:
        """The threshold that gives single photos this rate gives sets with that `gain` `rate`."""
        if not gain:
            return rate
        deviate = _deviate(rate) * (1 + WIDENING * gain) + self.shift * gain
        return min(rate, max(_NORMAL.cdf(-deviate), _RAREST))

    def rate_for_sets(self, rate: float, gain: float) -> float:
        """The inverse of `rate_for_singles`."""
        if not gain:
            return rate
        deviate = (_deviate(rate) - self.shift * gain) / (1 + WIDENING * gain)
        return max(rate, _NORMAL.cdf(-deviate))


def _deviate(rate: float) -> float:
    return -_NORMAL.inv_cdf(min(max(rate, _RAREST), 1 - _RAREST))
