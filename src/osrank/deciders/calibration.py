"""Thresholds for a target FPIR, from the gallery alone."""

from collections.abc import Sequence
from dataclasses import asdict, astuple, dataclass, replace
from functools import cached_property

import numpy as np
import numpy.typing as npt

from osrank.core.arrays import Floats, Ints, Mask
from osrank.core.records import ORIGINAL
from osrank.deciders.adapted import Adapted
from osrank.deciders.contract import Decisions, Scorer, State, Stateful, Training, nested, part
from osrank.deciders.rank_classifier import RankClassifier
from osrank.deciders.stand_ins import NO_GROUP, choose_stand_ins, group_numbers, usable_images
from osrank.deciders.stranger_scores import SPARE, StrangerLogOdds, StrangerScores
from osrank.deciders.vetting import OBJECTIONS, Vetting
from osrank.deciders.wrecks import Wrecks
from osrank.search.enrolled import NOBODY, Enrolled
from osrank.search.hits import Hits
from osrank.search.searches import Searches

TOO_FEW = "too few faces calibrate the gallery for this false-match rate"
WRECKED = "the face is far outside the calibrated conditions"
UNCLEAR = "the likeness is neither clearly high nor clearly low, and the gallery is small"
LOWEST_EXTRAPOLATED = 0.01  # the strictest target that a small gallery decides clear cases for
FEWEST_IN_GROUP = 20  # faces; a smaller group has only the whole gallery's threshold


@dataclass(frozen=True, eq=False)
class _Trials:
    """The calibration searches."""

    score: Floats
    condition: Ints  # under which the face was embedded
    likely: Ints  # the condition that it seems to have
    group: Ints  # of the face, not of its top candidate
    method: npt.NDArray[np.str_]
    refused: Mask  # by the vetting, whatever the threshold, so they must not lift it

    def scores_of(self, rows: Mask) -> Floats:
        """A refused search among the top fifth counts as a stranger who scored nothing."""
        scores = self.score[rows]
        high = scores > np.quantile(scores, 0.8, method="higher")
        return np.where(self.refused[rows] & high, -np.inf, scores)


class Calibrated:
    """Enrolled images play strangers, by searching with their own subject left out.

    A search must pass the threshold of its likely condition, both among all those strangers and
    among those of its top candidate's group. Photos and names that the vetting doubts take no part.
    """

    def __init__(self, scorer: Scorer) -> None:
        self.scorer = scorer

    def fit(self, training: Training) -> None:
        whole, self.vetting = self._as_needed(training.gallery), Vetting.of(training)
        self.fpir, self.groups = training.fpir, group_numbers(whole)
        # A network that was tuned on the subjects sets them further apart than it does strangers.
        self.extrapolates = bool(training.unseen[training.subjects].all())
        self._whole = whole
        training = self.vetting.applied(replace(training, gallery=whole))
        self.scorer.fit(training)
        faces = choose_stand_ins(training, self._conditions, self._usable_images(training))
        searches = Searches.non_mated(whole, faces.vectors, faces.own, faces.lengths)
        (hits, _), likely = self._search(searches), self._likely(searches)
        self.trials = _Trials(
            score=hits.score,
            condition=faces.condition,
            likely=likely,
            group=np.where(faces.own == NOBODY, NO_GROUP, self.groups[faces.own]),
            method=self._usual_methods(hits.subject),
            refused=self.vetting.objections(searches, hits.subject, likely > 0) > 0,
        )
        self.method_count = self._count_methods()
        views = [faces.vectors[faces.condition == each] for each in range(len(self._conditions))]
        self.wrecks = Wrecks.beyond(views, training.wrecks)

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
        (hits, methods), likely = self._search(searches), self._likely(searches)
        groups, share = self.groups[hits.subject], self._lowest_rates()[likely]
        too_few = share > fpir
        threshold = np.full(len(share), -np.inf)
        usual = self._usual_methods(hits.subject)
        for condition, group, method in set(zip(likely, groups, usual, strict=True)):
            here = (likely == condition) & (groups == group) & (usual == method)
            for strangers in self._strangers(condition, group, method):
                threshold[here] = np.maximum(threshold[here], strangers.threshold(fpir))
                share[here] = np.maximum(share[here], strangers.share(hits.score[here]))

        doubt = np.where(too_few, TOO_FEW, "").astype(object)
        extrapolated = too_few & self.can_extrapolate(fpir)
        if extrapolated.any():
            cosine, _ = self.vetting.mean_cosines(searches, hits.subject)
            stranger, match = self.vetting.levels.clear_limits(fpir, len(self.groups))
            threshold[extrapolated] = np.where(cosine >= match, -np.inf, np.inf)[extrapolated]
            unclear = (stranger <= cosine) & (cosine < match)
            doubt[extrapolated] = np.where(unclear, UNCLEAR, "")[extrapolated]

        passing = np.flatnonzero((hits.score >= threshold) & (doubt == ""))
        objections = self.vetting.objections(
            searches.select(passing), hits.subject[passing], likely[passing] > 0
        )
        doubt[passing] = np.array(OBJECTIONS)[objections]
        wrecked = self.wrecks.resemble(searches.probes.vectors)[searches.probe]
        doubt[wrecked] = WRECKED
        return Decisions(
            *self._as_published(searches, hits, np.where(doubt == "", threshold, np.nan)),
            stranger_share=np.where(wrecked | extrapolated, np.nan, share),
            condition=[self._conditions[c] for c in likely] if len(self._conditions) > 1 else None,
            method=methods,
            doubt=list(map(str, doubt)),
            extrapolated=extrapolated,
        )

    def state(self) -> State:
        return {
            "fpir": np.array(self.fpir),
            "groups": self.groups,
            "extrapolates": np.array(self.extrapolates),
            **nested("vetting", self.vetting.state()),
            **nested("trials", asdict(self.trials)),
            **nested("wrecks", asdict(self.wrecks)),
            **nested("scorer", self.scorer.state() if isinstance(self.scorer, Stateful) else {}),
        }

    def restore(self, gallery: Enrolled, state: State) -> None:
        """Stand in for `fit` on the same gallery, which need not hold its copies."""
        if isinstance(self.scorer, Stateful):
            self.scorer.restore(gallery, part("scorer", state))
        self.fpir, self.groups = float(state["fpir"]), state["groups"]
        self.extrapolates = bool(state["extrapolates"])
        self.vetting = Vetting.restored(part("vetting", state))
        self._whole = self._as_needed(gallery)
        self.method_count = self._count_methods()
        self.trials = _Trials(**part("trials", state))
        self.wrecks = Wrecks(**part("wrecks", state))

    def _as_needed(self, gallery: Enrolled) -> Enrolled:
        """Only `adapted` searches the copies, and a gallery reads them when they are asked for."""
        return gallery if isinstance(self.scorer, Adapted) else replace(gallery, copies={})

    @cached_property
    def _trusted(self) -> Enrolled:
        """The gallery without the images that were set aside."""
        return self._whole.without(self.vetting.set_aside)

    def _search(self, searches: Searches) -> tuple[Hits, list[str] | None]:
        """Score against the trusted images only. The rank classifier also names its methods."""
        probes, aside = searches.probes, self.vetting.set_aside
        has_own_prototypes = isinstance(self.scorer, Adapted) and probes.left_out is None
        if len(aside) and not has_own_prototypes:
            left_out = probes.left_out
            if left_out is not None:
                left_out = np.cumsum(self._whole.kept_without(aside))[left_out] - 1
            # A self-check happens once, so its copy of the gallery is not kept.
            trusted = self._trusted if left_out is None else self._whole.without(aside)
            probes = replace(probes, gallery=trusted, left_out=left_out)
            searches = replace(searches, probes=probes)
        methods = self.scorer.methods(searches) if isinstance(self.scorer, RankClassifier) else None
        return self.scorer.score(searches), methods

    def _usual_methods(self, subjects: Ints) -> npt.NDArray[np.str_]:
        """Which threshold each subject has under the rank classifier.

        It goes by all their images, or one that is set aside would cost everyone a method's share.
        """
        if not isinstance(self.scorer, RankClassifier):
            return np.full(len(subjects), "")
        sizes = self._whole.sizes[subjects].tolist()
        return np.array(list(map(self.scorer.method_for, sizes)), np.str_)

    @property
    def _conditions(self) -> tuple[str, ...]:
        return self.scorer.conditions if isinstance(self.scorer, Adapted) else (ORIGINAL,)

    def _as_published(
        self, searches: Searches, hits: Hits, threshold: Floats
    ) -> tuple[Hits, Floats]:
        """The same decisions, with a baseline's scores on the whole gallery.

        Its error curve thus stays that of the published method, which sets nothing aside.
        """
        if isinstance(self.scorer, Adapted) or not len(self.vetting.set_aside):
            return hits, threshold
        plain, accepted = self.scorer.score(searches), hits.score >= threshold
        renamed = accepted & (plain.subject != hits.subject)
        shown = Hits(
            *(np.where(renamed, *pair) for pair in zip(astuple(hits), astuple(plain), strict=True))
        )
        lowered, raised = np.minimum(threshold, shown.score), np.nextafter(shown.score, np.inf)
        return shown, np.where(accepted, lowered, np.maximum(threshold, raised))

    def _count_methods(self) -> int:
        """How many methods the rank classifier has for this gallery; 0 for any other scorer."""
        if isinstance(self.scorer, RankClassifier):
            return len(set(map(self.scorer.method_for, np.unique(self._whole.sizes).tolist())))
        return 0

    def _likely(self, searches: Searches) -> Ints:
        if isinstance(self.scorer, Adapted):
            return self.scorer.likely(searches.probes.vectors)[searches.probe]
        return np.zeros(len(searches.probe), np.int64)

    def _usable_images(self, training: Training) -> Mask:
        usable = usable_images(training)
        if isinstance(self.scorer, RankClassifier):
            usable[self.scorer.trained_on] = False
        return usable

    def _lowest_rates(self) -> Floats:
        faces = np.bincount(self.trials.condition, minlength=len(self._conditions))
        false_matches = self.method_count + SPARE if self.method_count else 1
        return np.minimum(1, false_matches / (faces + 1))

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
        views = [trials.scores_of(rows) for rows in samples]
        if not self.method_count:
            return list(map(StrangerScores, views))
        same = (trials.method[rows] == method for rows in samples)
        return [StrangerLogOdds(*pair, self.method_count) for pair in zip(views, same, strict=True)]


def lowest_rate(training: Training, vetting: Vetting) -> float:
    """The `lowest_fpir` that a score would have on clean probes, without making the searches."""
    training = vetting.applied(training.without_copies())
    return 1 / (len(choose_stand_ins(training, [ORIGINAL], usable_images(training)).own) + 1)
