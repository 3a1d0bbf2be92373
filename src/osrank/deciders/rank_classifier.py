"""Paper 1's classifier, for any enrolment: one network for each number of ranks."""

from dataclasses import replace

import numpy as np

from osrank.core.arrays import Floats, Ints, Mask
from osrank.core.errors import OsrankError
from osrank.core.hashing import generator
from osrank.deciders.baselines import MaxScore
from osrank.deciders.contract import State, Training, nested, part
from osrank.metrics.thresholds import most_accurate_threshold
from osrank.models.settings import MlpSettings
from osrank.models.trained_mlp import TrainedMlp
from osrank.search.enrolled import Enrolled
from osrank.search.hits import Hits
from osrank.search.searches import Probes, Searches

MOST_RANKS = 3  # paper 1 finds no gain beyond four enrolled images
FEWEST_SEARCHES = 10  # of each kind, to train one network under uneven enrolment
MOST_PROBES = 2000  # taken from the gallery to train on
TIE_BREAK = 1e-3  # log odds for a whole unit of cosine
FALL_BACK = "max_score fall-back"


class RankClassifier:
    """Scores the log odds that the top image's subject is the probe's."""

    def __init__(self, settings: MlpSettings) -> None:
        self.settings = settings
        self.models: dict[int, TrainedMlp] = {}  # by number of ranks

    def fit(self, training: Training) -> None:
        self.seed = training.seed
        self.trained_on = np.zeros(0, np.int64)  # gallery images that must not calibrate it too
        if training.searches is None:
            self.trained_on = _training_images(training)
            searches = _both_searches(training.gallery, self.trained_on)
            units = searches.probes.own[searches.probe]
            # Ranks are coarse: over 1% of strangers can share the very best pattern.
            self.tie_break = TIE_BREAK
        else:
            searches = training.searches
            units = searches.probe if training.units is None else training.units
            self.tie_break = 0.0

        self.models = {}
        for ranks, rows in self._training_sets(training, searches):
            self.models[ranks.shape[1]] = self._train(
                ranks, searches.mated[rows], units[rows], training
            )
        if not self.models:
            raise OsrankError(_too_small(labelled=training.searches is not None))
        self.fall_back = _fall_back_line(searches)

    def score(self, searches: Searches) -> Hits:
        hits, ranks = MaxScore().score(searches), searches.ranks
        slope, boundary = self.fall_back
        log_odds = slope * (hits.score - boundary)
        counts = np.count_nonzero(ranks, axis=1)
        for count in np.unique(counts).tolist():
            if width := self._width_for(count):
                log_odds[counts == count] = self._log_odds(ranks[counts == count, :count], width)
        return replace(hits, score=log_odds + self.tie_break * hits.score)

    def methods(self, searches: Searches) -> list[str]:
        """What scored each search."""
        sizes = searches.gallery.sizes[MaxScore().score(searches).subject]
        return [self.method_for(size) for size in sizes.tolist()]

    def method_for(self, size: int) -> str:
        """For a top subject with `size` images: a network such as `2 ranks`, or the fall-back."""
        width = self._width_for(size - 1)
        if not width:
            return FALL_BACK
        return f"{width} rank{'s' * (width > 1)}{', subsampled' * (width < size - 1)}"

    def state(self) -> State:
        state: State = {
            "widths": np.array(list(self.models)),
            "features": np.array(self.settings.features),
            "seed": np.array(str(self.seed)),
            "fall_back": np.array(self.fall_back),
            "tie_break": np.array(self.tie_break),
        }
        for width, model in self.models.items():
            state |= nested(f"model{width}", dict(model.weights))
        return state

    def restore(self, gallery: Enrolled, state: State) -> None:
        self.models = {
            width: TrainedMlp(part(f"model{width}", state), state["features"].item())
            for width in state["widths"].tolist()
        }
        self.seed, self.tie_break = int(state["seed"].item()), float(state["tie_break"])
        self.fall_back = tuple(state["fall_back"].tolist())

    def _training_sets(self, training: Training, searches: Searches) -> list[tuple[Ints, Ints]]:
        """For each network, its features and the searches that they come from."""
        ranks, sizes = searches.ranks, np.union1d(training.gallery.sizes, searches.gallery.sizes)
        if training.searches is not None and len(sizes) == 1:
            return [(ranks, np.arange(len(ranks)))] if ranks.size else []

        # Every search with enough ranks trains a network, cut down to its width. Sorting them by
        # size instead would give the label away: leaving the probe out shrinks only the mate.
        random, counts = generator(self.seed, "rank subsamples"), np.count_nonzero(ranks, axis=1)
        fewest = max(FEWEST_SEARCHES, self.settings.folds)
        usable = {
            width: rows
            for width in range(1, MOST_RANKS + 1)
            if len(rows := _balanced(counts >= width, searches.mated, random)) >= 2 * fewest
        }
        sets = []
        for width in np.unique(np.minimum(sizes - 1, len(usable))).tolist():
            if width:
                rows = usable[width]
                places = _random_places(counts[rows], width, random)
                sets.append((subsample(ranks[rows], places), rows))
        return sets

    def _train(self, ranks: Ints, mated: Mask, units: Ints, training: Training) -> TrainedMlp:
        from osrank.deciders.rank_training import train_rank_mlp  # imports Lightning

        device = training.gallery.device
        return train_rank_mlp(ranks, mated, units, self.settings, training.seed, device)

    def _width_for(self, count: int) -> int:
        """The widest network that `count` ranks can feed; 0 if there is none."""
        return max((width for width in self.models if width <= count), default=0)

    def _log_odds(self, ranks: Ints, width: int) -> Floats:
        model, count = self.models[width], ranks.shape[1]
        if count == width:
            return model.log_odds(ranks)
        # The same draws for every search, so that an answer never depends on its batch.
        random = generator(self.seed, "rank subsamples", count)
        draws = _random_places(np.full(self.settings.subsamples, count), width, random)
        each = (model.log_odds(subsample(ranks, places[None])) for places in draws)
        return sum(each, np.zeros(len(ranks))) / len(draws)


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


def _training_images(training: Training) -> Ints:
    """Up to half of each subject's images; the others are left to calibrate."""
    gallery, random = training.gallery, generator(training.seed, "rank training")
    large = gallery.sizes >= 3  # the probe, the top image and one to rank
    able = np.flatnonzero(training.subjects & training.unseen & large)
    if not len(able) or len(gallery.sizes) < 2:
        raise OsrankError(_too_small(labelled=False))
    images: list[int] = []
    for subject in random.permutation(able)[:MOST_PROBES]:
        size = gallery.sizes[subject]
        places = random.permutation(size)[: min(size // 2, MOST_RANKS + 1)]
        images.extend(gallery.bounds[subject] + places)
    return np.sort(random.permutation(images)[:MOST_PROBES])


def _both_searches(gallery: Enrolled, images: Ints) -> Searches:
    """Each image searches with its subject's other images enrolled, and without them."""
    probes = Probes(gallery, gallery.vectors[images], gallery.subject_of[images], images)
    count = len(images)
    return Searches(probes, np.tile(np.arange(count), 2), np.arange(2 * count) < count)


def _fall_back_line(searches: Searches) -> tuple[float, ...]:
    """The slope and the zero of a line from the top cosine to log odds."""
    score, mated = MaxScore().score(searches).score, searches.mated
    single = np.count_nonzero(searches.ranks, axis=1) == 0
    if min(np.count_nonzero(single & kind) for kind in (mated, ~mated)) >= FEWEST_SEARCHES:
        score, mated = score[single], mated[single]
    gap = abs(score[mated].mean() - score[~mated].mean())
    variance = (score[mated].var() + score[~mated].var()) / 2
    return max(1.0, float(gap / (variance + 1e-6))), most_accurate_threshold(score, mated)


def _too_small(labelled: bool) -> str:
    need = "two enrolled images" if labelled else "three enrolled images"
    return (
        f"too few subjects have {need} or more to train rank_mlp; "
        "enrol more images, or use another decider"
    )
