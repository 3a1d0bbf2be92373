"""Thresholds for a target FPIR, from the gallery alone."""

import math
from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import asdict, astuple, dataclass, field, replace
from functools import cached_property
from itertools import product
from statistics import NormalDist

import numpy as np
import numpy.typing as npt

from osrank.core.arrays import Floats, Ints, Mask, unit
from osrank.core.errors import OsrankError
from osrank.core.records import ORIGINAL
from osrank.deciders.contract import (
    Decisions,
    FitData,
    FittedDecider,
    Grounds,
    Scorer,
    State,
    ThresholdRule,
    prefixed,
    substate,
)
from osrank.deciders.impostors import (
    NO_GROUP,
    SPARE,
    StrangerLogOdds,
    StrangerScores,
    choose_impostors,
    group_numbers,
    usable_images,
)
from osrank.deciders.pooling import (
    WIDENING,
    PooledProbes,
    StrangerRise,
    as_average_frames,
    gain_of,
    gains,
)
from osrank.deciders.quality_gate import QualityGate
from osrank.deciders.vetting import OBJECTIONS, POOR_MATCH, Vetting
from osrank.search import NOBODY, BlindSearches, Enrolled, Searches
from osrank.search.neighbours import Hits, nearest_subjects
from osrank.search.searches import ScoredHits

TOO_FEW = "too few faces calibrate the gallery for this false-match rate"
UNRECOGNISABLE = "the face is far outside the calibrated conditions"
UNCLEAR = "the likeness is neither clearly high nor clearly low, and the gallery is small"
TWO_ALIKE = "another subject is nearly as alike, and the gallery is small"
DIVIDED = "no one person is in most of the frames"
LOWEST_EXTRAPOLATED = 0.01  # the strictest target that a small gallery decides clear cases for
FEWEST_IN_GROUP = 20  # faces; a smaller group has only the whole gallery's threshold
MOST_POOLED = 500  # subjects whose photos are searched together, to see how strangers' scores rise


@dataclass(frozen=True, eq=False)
class _Trials:
    """The calibration searches."""

    score: Floats
    condition: Ints  # under which the face was embedded
    likely: Ints  # the condition that it seems to have
    group: Ints  # of the face, not of its top candidate
    method: npt.NDArray[np.str_]
    refused: Mask  # by the vetting, whatever the threshold, so they must not lift it
    faces: Ints  # how many there are under each condition, the scorer's own first

    def scores_of(self, rows: Mask) -> Floats:
        """A refused search among the top fifth counts as a stranger who scored nothing."""
        scores = self.score[rows]
        high = scores > np.quantile(scores, 0.8, method="higher")
        return np.where(self.refused[rows] & high, -np.inf, scores)


class TargetFpir(ThresholdRule):
    """Calibrates on the gallery alone, for `protocol.fpir` or a search's own target."""

    needs_labels = can_overfit = portable = False

    def fit(self, scorer: Scorer, data: FitData) -> "Calibrated":
        vetting, whole = Vetting.of(data), _as_needed(scorer, data.gallery)
        # A network that was tuned on the subjects sets them further apart than it does strangers.
        extrapolates = bool(data.unseen[data.subjects].all())
        if data.distilled_on is None:
            data = replace(data, gallery=whole)
        else:
            check_copies(data.gallery.copies)
            extrapolates &= not data.distilled_on.any()
        trusted = vetting.applied(data)
        scorer = scorer.with_state(scorer.fit(trusted))
        calibrated = Calibrated(scorer, whole, vetting, data.fpir, extrapolates, data.subjects)
        calibrated.calibrate(trusted)
        return calibrated

    def resume(self, scorer: Scorer, gallery: Enrolled | None, state: State) -> "Calibrated":
        assert gallery is not None
        calibrated = Calibrated(
            scorer.with_state(substate("scorer", state)),
            _as_needed(scorer, gallery),
            Vetting.restored(substate("vetting", state)),
            float(state["fpir"]),
            bool(state["extrapolates"]),
            state["fitted"],
        )
        calibrated.trials = _Trials(**substate("trials", state))
        calibrated.gate = QualityGate(**substate("gate", state))
        calibrated.rise = StrangerRise(float(state["rise"]))
        return calibrated


@dataclass(eq=False)
class Calibrated(FittedDecider):
    """Enrolled images play strangers, by searching with their own subject left out.

    A search must pass the threshold of its likely condition, both among all those strangers and
    among those of its top candidate's group. Photos and names that the vetting doubts take no part.
    `PooledProbes` must pass the thresholds of a stricter rate, the more so the more they gain.
    """

    scorer: Scorer
    gallery: Enrolled
    vetting: Vetting
    fpir: float
    extrapolates: bool
    fitted: Mask  # the subjects whom it was fitted on
    trials: _Trials = field(init=False)
    gate: QualityGate = field(init=False)
    rise: StrangerRise = field(init=False)

    def calibrate(self, data: FitData) -> None:
        """Make the calibration searches, with the pseudo-impostors that `data` allows."""
        usable, conditions = usable_images(data), self.scorer.known_conditions
        usable[self.scorer.trained_on] = False
        if data.distilled_on is not None:  # whatever the scorer, degraded probes meet the student
            conditions = list(dict.fromkeys([*conditions, *data.gallery.copies]))
        faces = choose_impostors(data, conditions, usable)
        searches = Searches.non_mated(
            self.gallery, faces.vectors, faces.true_subject, faces.lengths
        )
        (hits, _), likely = self._search(searches), self._likely(searches)
        restored = _restored(searches, hits, likely)
        objections = self.vetting.without_maps().objections(searches, hits.subject, restored)
        self.trials = _Trials(
            score=hits.score,
            condition=faces.condition,
            likely=likely,
            group=np.where(faces.true_subject == NOBODY, NO_GROUP, self.groups[faces.true_subject]),
            method=self._methods(self.gallery, hits.subject),
            refused=objections.reason > 0,
            faces=np.bincount(faces.condition, minlength=len(conditions)),
        )
        views = [faces.vectors[faces.condition == each] for each in range(len(conditions))]
        self.gate = QualityGate.beyond(views, data.unrecognisable)
        clean = faces.condition == 0
        self.rise = self._rise(data.gallery, usable, faces.true_subject[clean], hits.score[clean])

    def _rise(self, trusted: Enrolled, usable: Mask, own: Ints, scores: Floats) -> StrangerRise:
        """`scores` are of single photos of the subjects `own`, who now pool all of theirs."""
        several = np.flatnonzero(np.bincount(trusted.subject_of[usable]) > 1)
        several = np.intersect1d(several, own)
        if not len(several):
            return StrangerRise.measured(scores[:0], scores[:0], scores[:0])
        subjects = several[:: -(-len(several) // MOST_POOLED)]
        means = trusted.means_without(subjects, ~usable)
        pooled, _ = self._search(Searches.non_mated(self.gallery, unit(means), subjects))
        return StrangerRise.measured(scores[np.isin(own, subjects)], pooled.score, gain_of(means))

    @property
    def portable(self) -> bool:
        return False

    @cached_property
    def groups(self) -> Ints:
        return group_numbers(self.gallery)

    @property
    def lowest_fpir(self) -> float:
        """The lowest target that enough faces measure under every condition; 1 if there is none."""
        return float(self._lowest_rates().max())

    def supports(self, fpir: float) -> bool:
        return self.lowest_fpir <= fpir or self.can_extrapolate(fpir)

    def can_extrapolate(self, fpir: float) -> bool:
        """Whether it decides clear cases at `fpir` even if too few faces measure that."""
        able = self.extrapolates and self.vetting.levels.separable and not self.method_count
        return able and len(self.groups) > 1 and fpir >= LOWEST_EXTRAPOLATED

    def decide(self, searches: Searches, fpir: float | None = None) -> Decisions:
        """Decide at `fpir`, or else at the target that was fitted for."""
        fpir = self.fpir if fpir is None else fpir
        (hits, searched), likely = self._search(searches), self._likely(searches)
        floor, averaged = self._lowest_rates()[likely], as_average_frames(searches)
        threshold, share, typical = self._calibrated(hits, likely, gains(searches), fpir)
        # The figures that decide, which the rules below replace for some searches.
        score, limit, lower = np.array([hits.score, threshold, np.full(len(floor), np.nan)])

        doubt = np.where(floor > fpir, TOO_FEW, "").astype(object)
        extrapolated = (floor > fpir) & self.can_extrapolate(fpir)
        contested = np.zeros(len(floor), bool)
        if extrapolated.any():
            levels, subjects = self.vetting.levels, len(self.groups)
            cosine, _ = self.vetting.mean_cosines(searches, hits.subject)
            contested = extrapolated & (cosine - self._runner_up(searches) < levels.clear_lead)
            cosine = cosine / (1 + WIDENING * gains(searches))  # its worth in a single photo
            stranger, match = levels.clear_limits(fpir, subjects)
            threshold[extrapolated] = np.where(cosine >= match, -np.inf, np.inf)[extrapolated]
            unclear = (stranger <= cosine) & (cosine < match)
            doubt[extrapolated] = np.where(unclear, UNCLEAR, "")[extrapolated]
            score[extrapolated], limit[extrapolated] = cosine[extrapolated], match
            lower[extrapolated] = stranger
            deviate = NormalDist().inv_cdf(0.5 ** (1 / subjects))  # the median of the highest
            typical[extrapolated] = levels.impostor + deviate * levels.impostor_spread

        passing = np.flatnonzero((hits.score >= threshold) & (doubt == ""))
        objections = self.vetting.objections(
            averaged.select(passing),
            hits.subject[passing],
            _restored(searches, hits, likely)[passing],
        )
        doubt[passing] = np.array(OBJECTIONS)[objections.reason]
        doubt[passing[contested[passing] & (objections.reason == 0)]] = TWO_ALIKE
        if isinstance(searches.probes, PooledProbes):  # they may yet all resemble one subject
            named = (hits.score >= threshold) & (doubt == "")
            doubt[searches.probes.divided[searches.probe] & ~named] = DIVIDED
        rejected = self.gate.rejects(averaged.probes.vectors)[searches.probe]
        doubt[rejected] = UNRECOGNISABLE

        damaged, overruled = doubt == POOR_MATCH, (doubt != "") & (doubt != UNCLEAR)
        for figure in (score, limit, lower, typical):
            figure[overruled] = np.nan
        poor = damaged[passing]
        score[damaged], limit[damaged] = objections.cosine[poor], objections.limit[poor]
        rule = np.select([damaged, extrapolated], ["damage", "extrapolated"], "calibrated")
        conditions = self.scorer.known_conditions
        return Decisions(
            *self._as_published(searches, hits, np.where(doubt == "", threshold, np.nan)),
            stranger_share=np.where(rejected | extrapolated, np.nan, np.maximum(share, floor)),
            condition=[conditions[c] for c in likely] if len(conditions) > 1 else None,
            method=self._methods(searched, hits.subject).tolist() if self.method_count else None,
            doubt=list(map(str, doubt)),
            extrapolated=extrapolated,
            grounds=Grounds(hits.subject, rule, score, limit, lower, typical, share <= floor),
        )

    def _calibrated(
        self, hits: Hits, likely: Ints, gain: Floats, fpir: float
    ) -> tuple[Floats, Floats, Floats]:
        """Each search's threshold, the share of strangers who score as high, and their median."""
        threshold, typical = np.full(len(likely), -np.inf), np.full(len(likely), np.nan)
        share, groups = np.zeros(len(likely)), self.groups[hits.subject]
        # A subject's threshold goes by all their images, or one that is set aside would add a
        # method, and so cost everyone a share of the false matches.
        usual = self._methods(self.gallery, hits.subject)
        for condition, group, method in set(zip(likely, groups, usual, strict=True)):
            here = (likely == condition) & (groups == group) & (usual == method)
            for strangers in self._strangers(condition, group, method):
                limits, shares = self._judged(strangers, fpir, hits.score[here], gain[here])
                threshold[here] = np.maximum(threshold[here], limits)
                share[here] = np.maximum(share[here], shares)
                if isinstance(strangers, StrangerScores):  # log odds have a ceiling, and no scale
                    median = strangers.scores[len(strangers.scores) // 2]
                    typical[here] = np.fmax(typical[here], median)
        return threshold, share, typical

    def thresholds(self) -> dict[tuple[str, str, str], float]:
        """NaN where too few faces measure the target, even if clear cases are still decided."""
        names = dict(zip(self.groups.tolist(), self.gallery.groups, strict=False)) | {NO_GROUP: ""}
        sizes = Counter(self.gallery.sizes.tolist()).most_common()
        methods = dict.fromkeys(self.scorer.method_for(size) for size, _ in sizes)
        conditions, lowest = self.scorer.known_conditions, self._lowest_rates()
        return {
            (conditions[condition], names[group], method): (
                max(each.threshold(self.fpir) for each in self._strangers(condition, group, method))
                if lowest[condition] <= self.fpir
                else math.nan
            )
            for condition, group, method in product(range(len(conditions)), sorted(names), methods)
        }

    @property
    def notes(self) -> list[str]:
        notes = []
        if len(self.vetting.set_aside) or len(self.vetting.labels.nameless):
            notes.append(
                "Some enrolled images seem mislabelled or unreadable, and the calibrated deciders "
                "set them aside. For real data, 'osrank enrol' names them."
            )
        if self.lowest_fpir > self.fpir and self.can_extrapolate(self.fpir):
            notes.append(
                "Too few faces measure the target FPIR, so calibrated thresholds are extrapolated."
            )
        return notes

    def state(self) -> State:
        return {
            "fpir": np.array(self.fpir),
            "extrapolates": np.array(self.extrapolates),
            "fitted": self.fitted,
            "rise": np.array(self.rise.shift),
            **prefixed("vetting", self.vetting.state()),
            **prefixed("trials", asdict(self.trials)),
            **prefixed("gate", asdict(self.gate)),
            **prefixed("scorer", self.scorer.state),
        }

    @cached_property
    def _trusted(self) -> Enrolled:
        """The gallery without the images that were set aside."""
        return self.gallery.without(self.vetting.set_aside)

    def _search(self, searches: Searches) -> tuple[ScoredHits, Enrolled]:
        """Score against the trusted images only. Also gives the gallery that was searched."""
        probes, aside = searches.probes, self.vetting.set_aside
        if len(aside) and (self.scorer.portable or probes.left_out is not None):
            left_out = probes.left_out
            if left_out is not None:
                left_out = np.cumsum(self.gallery.kept_without(aside))[left_out] - 1
            # A self-check happens once, so its copy of the gallery is not kept.
            trusted = self._trusted if left_out is None else self.gallery.without(aside)
            probes = replace(probes, gallery=trusted, left_out=left_out)
            searches = replace(searches, probes=probes)
        return BlindSearches.scored_by(self.scorer.score, searches, self.fitted), searches.gallery

    def _runner_up(self, searches: Searches) -> Floats:
        """Each search's second highest mean cosine with a subject's trusted images."""
        probes, means = searches.probes, self._trusted.subject_means(self._trusted.vectors)
        nearest = nearest_subjects(probes.vectors, means, probes.true_subject, k=2)
        return nearest.top_scores(searches.probe, searches.mated)[:, 1]

    def _methods(self, gallery: Enrolled, subjects: Ints) -> npt.NDArray[np.str_]:
        sizes, place = np.unique(gallery.sizes[subjects], return_inverse=True)
        return np.array(list(map(self.scorer.method_for, sizes.tolist())), np.str_)[place]

    @cached_property
    def method_count(self) -> int:
        """How many methods the scorer has for this gallery; 0 if it names none."""
        return len(set(map(self.scorer.method_for, np.unique(self.gallery.sizes).tolist())) - {""})

    def _as_published(
        self, searches: Searches, hits: ScoredHits, threshold: Floats
    ) -> tuple[Hits, Floats]:
        """The same decisions, with a baseline's scores on the whole gallery.

        Its error curve thus stays that of the published method, which sets nothing aside.
        """
        if not self.scorer.portable or not len(self.vetting.set_aside):
            return hits, threshold
        plain = BlindSearches.scored_by(self.scorer.score, searches, self.fitted)
        accepted = hits.score >= threshold
        renamed = accepted & (plain.subject != hits.subject)
        shown = ScoredHits(
            *(np.where(renamed, *pair) for pair in zip(astuple(hits), astuple(plain), strict=True))
        )
        lowered, raised = np.minimum(threshold, shown.score), np.nextafter(shown.score, np.inf)
        return shown, np.where(accepted, lowered, np.maximum(threshold, raised))

    def _judged(
        self, strangers: StrangerScores | StrangerLogOdds, fpir: float, scores: Floats, gain: Floats
    ) -> tuple[Floats, Floats]:
        """Each search's threshold, and the share of strangers with its gain who score as high."""
        limits, shares = np.full(len(scores), strangers.threshold(fpir)), strangers.share(scores)
        for row in np.flatnonzero(gain):
            limits[row] = strangers.threshold(self.rise.rate_for_singles(fpir, gain[row]))
            shares[row] = self.rise.rate_for_sets(shares[row], gain[row])
        return limits, shares

    def _likely(self, searches: Searches) -> Ints:
        return self.scorer.likely(searches.probes.vectors)[searches.probe]

    def _lowest_rates(self) -> Floats:
        known, untold = np.split(self.trials.faces, [len(self.scorer.known_conditions)])
        faces = np.minimum(known, untold.min(initial=known.max()))
        false_matches = self.method_count + SPARE if self.method_count else 1
        rates: Floats = np.minimum(1, false_matches / (faces + 1))
        return rates

    def _strangers(
        self, condition: int, group: int, method: str
    ) -> Sequence[StrangerScores | StrangerLogOdds]:
        """The samples whose thresholds a search must pass."""
        trials = self.trials
        # Its own copies count too, so that a condition that is seldom recognised keeps enough.
        everyone = (trials.likely == condition) | (trials.condition == condition)
        samples = [everyone] if everyone.any() else []
        members = (trials.group == group) & (group != NO_GROUP)
        if np.count_nonzero(members & (trials.condition == condition)) >= FEWEST_IN_GROUP:
            samples.append(everyone & members)
        # Any probe may have a condition that the scorer cannot tell.
        untold = range(len(self.scorer.known_conditions), len(trials.faces))
        samples += [trials.condition == each for each in untold if trials.faces[each]]
        views = [trials.scores_of(rows) for rows in samples]
        if not self.method_count:
            return list(map(StrangerScores, views))
        same = (trials.method[rows] == method for rows in samples)
        return [StrangerLogOdds(*pair, self.method_count) for pair in zip(views, same, strict=True)]


def check_copies(conditions: Container[str]) -> None:
    """Refuse a distilled matcher without copies that are sure to go through its student."""
    if "blur" not in conditions and "downsample" not in conditions:
        raise OsrankError(
            "a distilled matcher is calibrated on degraded copies; "
            "keep blur or downsample in adapted.conditions"
        )


def _restored(searches: Searches, hits: ScoredHits, likely: Ints) -> Floats:
    """The scorer's cosine for each probe with a condition that it knows, as if of one photo."""
    return np.where(likely > 0, hits.cosine / (1 + gains(searches)), np.nan)


def _as_needed(scorer: Scorer, gallery: Enrolled) -> Enrolled:
    """Without the copies unless the scorer wants them, as a gallery reads them when asked."""
    return gallery if scorer.copies else replace(gallery, copies={})


def lowest_rate(data: FitData, vetting: Vetting) -> float:
    """The `lowest_fpir` that a score would have on clean probes, without making the searches."""
    data = vetting.applied(data.without_copies())
    return 1 / (len(choose_impostors(data, [ORIGINAL], usable_images(data)).true_subject) + 1)
