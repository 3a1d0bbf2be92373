"""Paper 1's classifier, for any enrolment: one network for each number of ranks."""

from dataclasses import replace
from itertools import combinations_with_replacement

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


class RankClassifier:
    """Scores the log odds that the top image's subject is the probe's.

    Labelled searches give paper 1's networks as they are. Trained from the gallery, each network
    answers through its lower envelope, and the cosine breaks ties.
    """

    def __init__(self, settings: MlpSettings) -> None:
        self.settings = settings
        self.models: dict[int, TrainedMlp] = {}  # by number of ranks

    def fit(self, training: Training) -> None:
        self.seed, self.from_gallery = training.seed, training.searches is None
        self.trained_on = np.zeros(0, np.int64)  # gallery images that must not calibrate it too
        if training.searches is None:
            self.trained_on = _training_images(training)
            searches = _both_searches(training.gallery, self.trained_on)
            units = searches.probes.own[searches.probe]
        else:
            searches = training.searches
            units = searches.probe if training.units is None else training.units

        models = {
            ranks.shape[1]: self._train(ranks, searches.mated[rows], units[rows], training)
            for ranks, rows in self._training_sets(training, searches)
        }
        if not models:
            raise OsrankError(_too_small(labelled=not self.from_gallery))
        self._use(models)
        self.fall_back = _fall_back_line(searches)

    def score(self, searches: Searches) -> Hits:
        hits, ranks = MaxScore().score(searches), searches.ranks
        slope, boundary = self.fall_back
        log_odds = slope * (hits.score - boundary)
        counts = np.count_nonzero(ranks, axis=1)
        for count in np.unique(counts).tolist():
            if self._width_for(count):
                log_odds[counts == count] = self.log_odds(ranks[counts == count, :count])
        if self.from_gallery:  # ranks are coarse: over 1% of strangers can share the best pattern
            log_odds += TIE_BREAK * hits.score
        return replace(hits, score=log_odds)

    def log_odds(self, ranks: Ints) -> Floats:
        """For rows of ascending ranks, all of one length that some network can take."""
        count = ranks.shape[1]
        width = self._width_for(count)
        model = self._answering[width]
        if count == width:
            return model.log_odds(ranks)
        # The same draws for every search, so that an answer never depends on its batch.
        random = generator(self.seed, "rank subsamples", count)
        draws = _random_places(np.full(self.settings.subsamples, count), width, random)
        each = (model.log_odds(subsample(ranks, places[None])) for places in draws)
        return sum(each, np.zeros(len(ranks))) / len(draws)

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
            "from_gallery": np.array(self.from_gallery),
        }
        for width, model in self.models.items():
            state |= nested(f"model{width}", dict(model.weights))
        return state

    def restore(self, gallery: Enrolled, state: State) -> None:
        self.seed, self.from_gallery = int(state["seed"].item()), bool(state["from_gallery"])
        self.fall_back = tuple(state["fall_back"].tolist())
        features, widths = state["features"].item(), state["widths"].tolist()
        self._use({width: TrainedMlp(part(f"model{width}", state), features) for width in widths})

    def _use(self, models: dict[int, TrainedMlp]) -> None:
        self.models = models
        self._answering: dict[int, TrainedMlp | LowerEnvelope] = {
            width: LowerEnvelope(model, width) if self.from_gallery else model
            for width, model in models.items()
        }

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
