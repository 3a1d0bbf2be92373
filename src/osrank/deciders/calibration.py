"""Thresholds for a target FPIR, from the gallery alone."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np
import numpy.typing as npt

from osrank.core.arrays import Floats, Ints, Mask
from osrank.core.records import ORIGINAL
from osrank.deciders.adapted import Adapted
from osrank.deciders.contract import Decisions, Scorer, State, Stateful, Training, nested, part
from osrank.deciders.rank_classifier import RankClassifier
from osrank.deciders.stand_ins import NO_GROUP, choose_stand_ins, group_numbers
from osrank.deciders.stranger_scores import SPARE, StrangerLogOdds, StrangerScores
from osrank.deciders.wrecks import Wrecks
from osrank.search.enrolled import NOBODY, Enrolled
from osrank.search.searches import Searches

TOO_FEW = "too few faces calibrate the gallery for this false-match rate"
WRECKED = "the face is far outside the calibrated conditions"
FEWEST_IN_GROUP = 20  # faces; a smaller group has only the whole gallery's threshold


@dataclass(frozen=True, eq=False)
class _Trials:
    """The calibration searches."""

    score: Floats
    condition: Ints  # under which the face was embedded
    likely: Ints  # the condition that it seems to have
    group: Ints  # of the face, not of its top candidate
    method: npt.NDArray[np.str_]


class Calibrated:
    """Enrolled images play strangers, by searching with their own subject left out.

    A search must pass the threshold of its likely condition, both among all those strangers and
    among those of its top candidate's group.
    """

    def __init__(self, scorer: Scorer) -> None:
        self.scorer = scorer

    def fit(self, training: Training) -> None:
        self.scorer.fit(training)
        gallery = training.gallery
        self.fpir, self.groups = training.fpir, group_numbers(gallery)
        self.method_count = self._count_methods(gallery)
        faces = choose_stand_ins(training, self._conditions, self._usable_images(training))
        searches = Searches.non_mated(gallery, faces.vectors, faces.own)
        self.trials = _Trials(
            score=self.scorer.score(searches).score,
            condition=faces.condition,
            likely=self._likely(searches),
            group=np.where(faces.own == NOBODY, NO_GROUP, self.groups[faces.own]),
            method=self._methods(searches),
        )
        views = [faces.vectors[faces.condition == each] for each in range(len(self._conditions))]
        self.wrecks = Wrecks.beyond(views, training.wrecks)

    @property
    def lowest_fpir(self) -> float:
        """The lowest target that every condition supports; 1 if there is none."""
        return float(self._lowest_rates().max())

    def decide(self, searches: Searches, fpir: float | None = None) -> Decisions:
        """Decide at `fpir`, or else at the target that was fitted for."""
        fpir = self.fpir if fpir is None else fpir
        hits, likely = self.scorer.score(searches), self._likely(searches)
        groups, share = self.groups[hits.subject], self._lowest_rates()[likely]
        too_few, methods = share > fpir, self._methods(searches)
        threshold = np.full(len(share), -np.inf)
        for condition, group, method in set(zip(likely, groups, methods, strict=True)):
            here = (likely == condition) & (groups == group) & (methods == method)
            for strangers in self._strangers(condition, group, method):
                threshold[here] = np.maximum(threshold[here], strangers.threshold(fpir))
                share[here] = np.maximum(share[here], strangers.share(hits.score[here]))

        wrecked = self.wrecks.resemble(searches.probes.vectors)[searches.probe]
        return Decisions(
            hits,
            threshold=np.where(wrecked | too_few, np.nan, threshold),
            stranger_share=np.where(wrecked, np.nan, share),
            condition=[self._conditions[c] for c in likely] if len(self._conditions) > 1 else None,
            method=methods.tolist() if self.method_count else None,
            doubt=np.select([wrecked, too_few], [WRECKED, TOO_FEW], "").tolist(),
        )

    def state(self) -> State:
        return {
            "fpir": np.array(self.fpir),
            "groups": self.groups,
            **nested("trials", asdict(self.trials)),
            **nested("wrecks", asdict(self.wrecks)),
            **nested("scorer", self.scorer.state() if isinstance(self.scorer, Stateful) else {}),
        }

    def restore(self, gallery: Enrolled, state: State) -> None:
        """Stand in for `fit` on the same gallery, which need not hold its copies."""
        if isinstance(self.scorer, Stateful):
            self.scorer.restore(gallery, part("scorer", state))
        self.fpir, self.groups = float(state["fpir"]), state["groups"]
        self.method_count = self._count_methods(gallery)
        self.trials = _Trials(**part("trials", state))
        self.wrecks = Wrecks(**part("wrecks", state))

    @property
    def _conditions(self) -> tuple[str, ...]:
        return self.scorer.conditions if isinstance(self.scorer, Adapted) else (ORIGINAL,)

    def _count_methods(self, gallery: Enrolled) -> int:
        """How many methods the rank classifier has for this gallery; 0 for any other scorer."""
        if isinstance(self.scorer, RankClassifier):
            return len(set(map(self.scorer.method_for, np.unique(gallery.sizes).tolist())))
        return 0

    def _methods(self, searches: Searches) -> npt.NDArray[np.str_]:
        if isinstance(self.scorer, RankClassifier):
            return np.array(self.scorer.methods(searches), np.str_)
        return np.full(len(searches.probe), "")

    def _likely(self, searches: Searches) -> Ints:
        if isinstance(self.scorer, Adapted):
            return self.scorer.likely(searches.probes.vectors)[searches.probe]
        return np.zeros(len(searches.probe), np.int64)

    def _usable_images(self, training: Training) -> Mask:
        gallery = training.gallery
        usable: Mask = (training.subjects & training.unseen)[gallery.subject_of]
        if isinstance(self.scorer, RankClassifier):
            usable[self.scorer.trained_on] = False
        return usable & (len(gallery.sizes) > 1)  # a lone subject has nobody to be mistaken for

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
        if not self.method_count:
            return [StrangerScores(trials.score[rows]) for rows in samples]
        same = trials.method == method
        return [StrangerLogOdds(trials.score[r], same[r], self.method_count) for r in samples]
