"""Thresholds for a target FPIR, from the gallery alone."""

from dataclasses import asdict, dataclass

import numpy as np

from osrank.core.arrays import Floats, Ints, Mask
from osrank.core.records import ORIGINAL
from osrank.deciders.adapted import Adapted
from osrank.deciders.contract import Decisions, Scorer, State, Stateful, Training, nested, part
from osrank.deciders.rank_classifier import RankClassifier
from osrank.deciders.stand_ins import NO_GROUP, choose_stand_ins, group_numbers
from osrank.deciders.stranger_scores import SPARE, StrangerScores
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
        faces = choose_stand_ins(training, self._conditions, self._usable_images(training))
        searches = Searches.non_mated(gallery, faces.vectors, faces.own)
        self.trials = _Trials(
            score=self.scorer.score(searches).score,
            condition=faces.condition,
            likely=self._likely(searches),
            group=np.where(faces.own == NOBODY, NO_GROUP, self.groups[faces.own]),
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
        too_few = share > fpir
        threshold = np.full(len(share), -np.inf)
        for condition, group in set(zip(likely.tolist(), groups.tolist(), strict=True)):
            here = (likely == condition) & (groups == group)
            for strangers in self._strangers(condition, group):
                threshold[here] = np.maximum(threshold[here], strangers.threshold(fpir))
                share[here] = np.maximum(share[here], strangers.share(hits.score[here]))

        wrecked = self.wrecks.resemble(searches.probes.vectors)[searches.probe]
        scorer = self.scorer
        return Decisions(
            hits,
            threshold=np.where(wrecked | too_few, np.nan, threshold),
            stranger_share=np.where(wrecked, np.nan, share),
            condition=[self._conditions[c] for c in likely] if len(self._conditions) > 1 else None,
            method=scorer.methods(searches) if isinstance(scorer, RankClassifier) else None,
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
        self.trials = _Trials(**part("trials", state))
        self.wrecks = Wrecks(**part("wrecks", state))

    @property
    def _conditions(self) -> tuple[str, ...]:
        return self.scorer.conditions if isinstance(self.scorer, Adapted) else (ORIGINAL,)

    @property
    def _bounded(self) -> bool:
        return isinstance(self.scorer, RankClassifier)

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
        return np.minimum(1, (1 + SPARE * self._bounded) / (faces + 1))

    def _strangers(self, condition: int, group: int) -> list[StrangerScores]:
        """The samples whose thresholds a search must pass."""
        trials = self.trials
        # Its own copies count too, so that a condition that is seldom recognised keeps enough.
        everyone = (trials.likely == condition) | (trials.condition == condition)
        samples = [everyone] if everyone.any() else []
        members = (trials.group == group) & (group != NO_GROUP)
        if np.count_nonzero(members & (trials.condition == condition)) >= FEWEST_IN_GROUP:
            samples.append(everyone & members)
        return [StrangerScores(trials.score[rows], self._bounded) for rows in samples]
