"""A decider: a scorer and a threshold rule, as one config file names them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import Field

from osrank.conditions import Condition, condition_named
from osrank.core.arrays import Mask
from osrank.core.errors import OsrankError
from osrank.core.hashing import digest, generator
from osrank.core.options import BUILT_IN, Config, Options, interpolated
from osrank.core.parts import TARGET, Part, explained, plain
from osrank.core.records import ORIGINAL
from osrank.core.schema import DeciderSettings
from osrank.deciders.baselines import RankScorer
from osrank.deciders.calibration import TargetFpir
from osrank.deciders.contract import Circumstances, FitData, FittedDecider, Scorer, ThresholdRule
from osrank.deciders.thresholds import FalseMatchRate, TrainingFpir
from osrank.search import Searches

VALIDATION_FOLDS = 5


class Decider(Part):
    """A config that names just a scorer is calibrated for a target FPIR."""

    config_group = "decider"

    scorer: Scorer
    threshold: ThresholdRule = Field(default_factory=TargetFpir)
    labelled_only: bool = False  # refuses to be calibrated where there are no training searches
    title: str = ""  # for the report
    description: str = ""

    @classmethod
    def build(cls, config: Mapping[str, Any], key: str = "") -> Self:
        return super().build({TARGET: f"{cls.__module__}.{cls.__name__}", **config}, key)

    @classmethod
    def option(cls, name: str, /, config_dir: str | Path | None = None, **settings: Any) -> Self:
        """`settings` are those that deciders refer to, such as `nac={"k": 32}`."""
        with explained():
            return cls.named(name, DeciderSettings(**settings), Options.at(config_dir))

    @classmethod
    def named(
        cls, name: str, settings: DeciderSettings, options: Options, own: Config | None = None
    ) -> Self:
        """An option whose references, such as `${nac.k}`, are filled from `settings`.

        `own` changes its other settings, and may have been saved by anyone.
        """
        root = {key: plain(getattr(settings, key)) for key in DeciderSettings.model_fields}
        config = options.restore(cls.config_group, (own or {}) | {"kind": name})
        return cls.build(interpolated(config, root), f"decider.{name}")

    def rule(self, labelled: bool, listed: bool = False) -> ThresholdRule:
        """Its own, unless that needs training searches or vectors, and there are none."""
        rule = TargetFpir() if self.threshold.needs_labels and not labelled else self.threshold
        return TrainingFpir() if listed and isinstance(rule, TargetFpir | FalseMatchRate) else rule

    def obstacle(self, given: Circumstances, listed: bool = False) -> str | None:
        """Why it cannot run, with the fix. `listed` means on score lists."""
        if listed and not self.scorer.portable:
            return "needs face vectors, and score lists hold none; choose another decider"
        if listed and isinstance(self.scorer, RankScorer):
            if not given.labelled:
                return "is fitted on labelled lists; use protocol=inout"
            if given.gallery_sizes == range(1, 2):
                return "needs lists that show two images or more of a subject; choose another"
        if (self.labelled_only or self.scorer.needs_labels) and not given.labelled:
            return "is fitted on labelled probes; use protocol=inout"
        return self.scorer.obstacle(given)

    def fit(self, data: FitData) -> FittedDecider:
        rule = self.rule(data.training is not None, listed=not data.gallery.has_vectors)
        elsewhere = data.training and data.training.searches.gallery.names != data.gallery.names
        if elsewhere and rule.needs_labels and not self.scorer.portable:
            raise OsrankError(f"decider={self.label} cannot be fitted on another group's gallery")
        return rule.fit(self.scorer, data)

    def cross_validate(
        self, fitted: FittedDecider, data: FitData, searches: Searches
    ) -> Mask | None:
        """Whether each training search is accepted by a fit that did not learn from it.

        None if `fitted` learnt nothing from them, so that its own decisions serve.
        """
        training, scorer = data.training, fitted.scorer
        assert training is not None
        learnt = scorer.needs_labels or (scorer.state and scorer.portable)
        if not (learnt or self.rule(True, not data.gallery.has_vectors).can_overfit):
            return None
        groups, group_of = np.unique(training.cv_groups, return_inverse=True)
        order = generator(data.seed, "validation").permutation(len(groups))
        fold_of, accepted = order[group_of] % VALIDATION_FOLDS, np.zeros(len(group_of), bool)
        for held_out in (fold_of == fold for fold in np.unique(fold_of)):
            refitted = self.fit(replace(data, training=training.select(~held_out)))
            accepted[held_out] = refitted.decide(searches.select(held_out)).accepted
        return accepted


def copies_to_enrol(
    settings: DeciderSettings, wanted: Iterable[str], options: Options
) -> dict[str, Condition]:
    """Those of `adapted.conditions`, then any others that scorers want."""
    usual = settings.adapted.conditions
    return copy_conditions([*usual, *(name for name in wanted if name not in usual)], options)


def copy_conditions(
    names: Sequence[str], options: Options = BUILT_IN, key: str = "adapted.conditions"
) -> dict[str, Condition]:
    """The conditions under which enrolled images are embedded again. Errors call them `key`."""
    copies = {name: condition_named(name, options) for name in names}
    for name, condition in copies.items():
        if not condition.changes_pixels or condition.photographed != ORIGINAL:
            raise OsrankError(f"{key}: {name} cannot be made from a photo; use one like blur_3")
    if len({digest(each.settings()) for each in copies.values()}) < len(names):
        raise OsrankError(f"{key}: a condition is listed twice; list each once")
    return copies
