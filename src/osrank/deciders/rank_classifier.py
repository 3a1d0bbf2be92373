"""Bhatta et al.'s classifier, for any enrolment: one network for each number of ranks."""

from functools import cached_property
from itertools import combinations_with_replacement
from typing import cast, get_args

import numpy as np
from pydantic import Field

from osrank.core.arrays import Floats, Ints, Mask
from osrank.core.errors import OsrankError
from osrank.core.hashing import generator
from osrank.core.schema import MlpSettings
from osrank.deciders.baselines import FEWEST_SEARCHES, RankScorer, fall_back_line
from osrank.deciders.contract import (
    Circumstances,
    FitData,
    State,
    TrainingSearches,
    prefixed,
    substate,
)
from osrank.results.store import MODEL
from osrank.search import BlindSearches, Enrolled, Matches, Probes, Searches
from osrank.training.trained_mlp import Features, TrainedMlp, as_safetensors

MOST_RANKS = 3  # Bhatta et al. find no gain beyond four enrolled images
MOST_PROBES = 2000  # taken from the gallery to train on
TIE_BREAK = 1e-3  # log odds for a whole unit of cosine
FALL_BACK = "max_score fall-back"
# Counts of other subjects' images ahead of a rank: each one to 15, then two steps to a doubling.
GRID = np.concatenate([np.arange(16), np.geomspace(16, 2**16, 25).round().astype(np.int64)])


class LowerEnvelope:
    """A network's lowest log odds for these ranks or better ones, so worse ranks never gain.

    The network alone normalises its layers, and so can take (100, 101, 102) for (2, 3, 4).
    """

    def __init__(self, model: TrainedMlp, width: int) -> None:
        self.best = np.arange(width) + 2  # the top image has rank 1
        steps = np.array(list(combinations_with_replacement(range(len(GRID)), width)))
        self.table = np.full((len(GRID),) * width, np.inf)  # only ascending steps are looked up
        self.table[tuple(steps.T)] = model.log_odds(self.best + GRID[steps])
        for axis in range(width):
            self.table = np.minimum.accumulate(self.table, axis=axis)

    def log_odds(self, ranks: Ints) -> Floats:
        """A rank between two steps of the grid counts as the worse, and one beyond as the last."""
        steps = np.searchsorted(GRID[:-1], ranks - self.best)
        log_odds: Floats = self.table[tuple(steps.T)]
        return log_odds


class RankClassifier(RankScorer):
    """Scores the log odds that the top image's subject is the probe's.

    Labelled searches give the published networks as they are. Trained from the gallery, each
    network answers through its lower envelope, and the cosine breaks ties.
    """

    mlp: MlpSettings

    def fit(self, data: FitData) -> State:
        from osrank.training.rank_mlp import train_rank_mlp  # imports Lightning

        images = np.zeros(0, np.int64) if data.training else _training_images(data)
        training = data.training or _both_searches(data.gallery, images)
        state: State = {"seed": np.array(str(data.seed)), "trained_on": images}
        widths = []
        for ranks, rows in self._training_sets(data, training):
            labels, device = (training.mated[rows], training.cv_groups[rows]), data.gallery.device
            model = train_rank_mlp(ranks, *labels, self.mlp, data.seed, device, data.trainer)
            widths.append(width := ranks.shape[1])
            state |= prefixed(f"model{width}", dict(model.weights))
            state |= prefixed(f"curves{width}", {n: np.array(c) for n, c in model.curves.items()})
            state["val_accuracy"] = np.array(model.val_accuracy)  # the widest network's stays
        if not widths:
            raise OsrankError(_too_small(labelled=data.training is not None))
        return state | {"widths": np.array(widths), "fall_back": fall_back_line(training)}

    def score(self, searches: BlindSearches) -> Matches:
        matches, ranks = searches.by_image(), searches.ranks
        slope, boundary = self.state["fall_back"]
        log_odds = slope * (matches.score - boundary)
        counts = np.count_nonzero(ranks, axis=1)
        for count in np.unique(counts).tolist():
            if self._width_for(count):
                log_odds[counts == count] = self.log_odds(ranks[counts == count, :count])
        if len(self.trained_on):  # ranks are coarse: over 1% of strangers can share the best ones
            log_odds += TIE_BREAK * matches.score
        return matches.scored(log_odds)

    def log_odds(self, ranks: Ints) -> Floats:
        """For rows of ascending ranks, all of one length that some network can take."""
        count = ranks.shape[1]
        width = self._width_for(count)
        model = self._answering[width]
        if count == width:
            return model.log_odds(ranks)
        # The same draws for every search, so that an answer never depends on its batch.
        random = generator(int(self.state["seed"].item()), "rank subsamples", count)
        draws = _random_places(np.full(self.mlp.subsamples, count), width, random)
        each = (model.log_odds(subsample(ranks, places[None])) for places in draws)
        return sum(each, np.zeros(len(ranks))) / len(draws)

    def obstacle(self, given: Circumstances) -> str | None:
        why = "would learn from the images that the matcher was tuned on; use finetune=none"
        return super().obstacle(given) or (why if given.tuned else None)

    def method_for(self, size: int) -> str:
        """A network such as `2 ranks`, or the fall-back."""
        width = self._width_for(size - 1)
        if not width:
            return FALL_BACK
        return f"{width} rank{'s' * (width > 1)}{', subsampled' * (width < size - 1)}"

    @property
    def trained_on(self) -> Ints:
        return self.state["trained_on"]

    @property
    def val_accuracy(self) -> float:
        return float(self.state["val_accuracy"])

    @property
    def curves(self) -> dict[str, list[float]]:
        prefixes = {width: f"mlp_{width}_ranks" for width in self.models} | {
            max(self.models): "mlp"
        }
        return {
            f"{prefix}/{name}": values.tolist()
            for width, prefix in prefixes.items()
            for name, values in substate(f"curves{width}", self.state).items()
        }

    @property
    def files(self) -> dict[str, bytes]:
        return {MODEL: as_safetensors(self.models)}

    @property
    def features(self) -> Features:
        return self.mlp.features

    @property
    def models(self) -> dict[int, TrainedMlp]:
        """By their number of ranks."""
        return {
            width: TrainedMlp(substate(f"model{width}", self.state), self.features)
            for width in self.state["widths"].tolist()
        }

    @cached_property
    def _answering(self) -> dict[int, TrainedMlp | LowerEnvelope]:
        return {
            width: LowerEnvelope(model, width) if len(self.trained_on) else model
            for width, model in self.models.items()
        }

    def _training_sets(self, data: FitData, training: TrainingSearches) -> list[tuple[Ints, Ints]]:
        """For each network, its features and the searches that they come from."""
        ranks = training.searches.ranks
        sizes = np.union1d(data.gallery.sizes, training.searches.gallery.sizes)
        if data.training and len(sizes) == 1:
            return [(ranks, np.arange(len(ranks)))] if ranks.size else []

        # Every search with enough ranks trains a network, cut down to its width. Sorting them by
        # size instead would give the label away: leaving the probe out shrinks only the mate.
        random, counts = generator(data.seed, "rank subsamples"), np.count_nonzero(ranks, axis=1)
        fewest = max(FEWEST_SEARCHES, self.mlp.folds)
        usable = {
            width: rows
            for width in range(1, MOST_RANKS + 1)
            if len(rows := _balanced(counts >= width, training.mated, random)) >= 2 * fewest
        }
        sets = []
        for width in np.unique(np.minimum(sizes - 1, len(usable))).tolist():
            if width:
                rows = usable[width]
                places = _random_places(counts[rows], width, random)
                sets.append((subsample(ranks[rows], places), rows))
        return sets

    def _width_for(self, count: int) -> int:
        """The widest network that `count` ranks can feed; 0 if there is none."""
        return max((width for width in self.state["widths"].tolist() if width <= count), default=0)


class TunedRankClassifier(RankClassifier):
    """Of the classifier as it is set and some longer trainings, the one that validates best."""

    needs_labels = True

    steps: int = Field(ge=1)

    def fit(self, data: FitData) -> State:
        longer = [{"steps": self.steps, "features": features} for features in get_args(Features)]
        fits = [
            RankClassifier(mlp=mlp).fit(data) | {"features": np.array(mlp.features)}
            for mlp in (self.mlp.model_copy(update=changes) for changes in [{}, *longer])
        ]
        return max(fits, key=lambda state: float(state["val_accuracy"]))

    @property
    def features(self) -> Features:
        return cast(Features, str(self.state["features"]))

    # A cell's curves and model file are those of the published classifier.

    @property
    def curves(self) -> dict[str, list[float]]:
        return {}

    @property
    def files(self) -> dict[str, bytes]:
        return {}


def subsample(ranks: Ints, places: Ints) -> Ints:
    """The ranks at ascending `places`, as if the subject's images elsewhere were not enrolled."""
    return np.take_along_axis(ranks, places, axis=1) - places + np.arange(places.shape[1])


def _random_places(counts: Ints, width: int, random: np.random.Generator) -> Ints:
    """For each count, `width` different places below it, ascending."""
    keys = random.random((len(counts), counts.max()))
    keys[np.arange(keys.shape[1]) >= counts[:, None]] = np.inf
    return np.sort(keys.argsort(axis=1)[:, :width], axis=1)


def _balanced(usable: Mask, mated: Mask, random: np.random.Generator) -> Ints:
    """Usable searches, as many mated as not."""
    kinds = [random.permutation(np.flatnonzero(usable & kind)) for kind in (mated, ~mated)]
    return np.sort(np.concatenate([rows[: min(map(len, kinds))] for rows in kinds]))


def _training_images(data: FitData) -> Ints:
    """Up to half of each subject's images; the others are left to calibrate."""
    gallery, random = data.gallery, generator(data.seed, "rank training")
    large = gallery.sizes >= 3  # the probe, the top image and one to rank
    able = np.flatnonzero(data.subjects & data.unseen & large)
    if not len(able) or len(gallery.sizes) < 2:
        raise OsrankError(_too_small(labelled=False))
    images: list[int] = []
    for subject in random.permutation(able)[:MOST_PROBES]:
        size = gallery.sizes[subject]
        places = random.permutation(size)[: min(size // 2, MOST_RANKS + 1)]
        images.extend(gallery.bounds[subject] + places)
    return np.sort(random.permutation(images)[:MOST_PROBES])


def _both_searches(gallery: Enrolled, images: Ints) -> TrainingSearches:
    """Each image searches with its subject's other images enrolled, and without them."""
    probes = Probes(gallery, gallery.vectors[images], gallery.subject_of[images], images)
    probe, mated = np.tile(np.arange(len(images)), 2), np.arange(2 * len(images)) < len(images)
    subjects = probes.true_subject[probe]
    return TrainingSearches(
        BlindSearches(Searches(probes, probe, mated)), mated, subjects, subjects
    )


def _too_small(labelled: bool) -> str:
    need = "two enrolled images" if labelled else "three enrolled images"
    return (
        f"too few subjects have {need} or more to train rank_mlp; "
        "enrol more images, or use another decider"
    )
