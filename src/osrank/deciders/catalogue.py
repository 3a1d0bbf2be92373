"""Every decider, by the name that `decider=` takes."""

import numpy as np

from osrank.core.errors import OsrankError
from osrank.deciders.adapted import Adapted
from osrank.deciders.baselines import Fused, MaxScore, Nac, NearestCentre, Prototype
from osrank.deciders.calibration import Calibrated
from osrank.deciders.contract import Decider, Scorer
from osrank.deciders.rank_classifier import RankClassifier
from osrank.deciders.settings import DeciderSettings
from osrank.deciders.thresholded import at_false_match_rate, classifier, tuned


def build_decider(name: str, settings: DeciderSettings, labelled: bool) -> Decider:
    """`labelled`: there are training searches, as under paper 1's protocol.

    Without them, every threshold is calibrated from the gallery for a target FPIR.
    """
    scorer = _scorer(name.removesuffix("_tuned"), settings)
    if not labelled or name in ("cosine", "nac", "adapted"):
        if needs_labels(name):
            raise OsrankError(f"decider={name} is fitted on labelled probes; use protocol=inout")
        return Calibrated(scorer)
    if name.endswith("_tuned"):
        return tuned(scorer)
    if isinstance(scorer, MaxScore | Prototype | Fused):
        return at_false_match_rate(scorer, settings.false_match_rate)
    return classifier(scorer)


def needs_labels(name: str) -> bool:
    return name in ("mean", "median") or name.endswith("_tuned")


def _scorer(name: str, settings: DeciderSettings) -> Scorer:
    match name:
        case "rank_mlp":
            return RankClassifier(settings.mlp)
        case "mean":
            return NearestCentre(np.mean)
        case "median":
            return NearestCentre(np.median)
        case "max_score":
            return MaxScore()
        case "fusion" | "cosine":
            return Prototype()
        case "caface":
            return Fused()
        case "nac":
            return Nac(settings.nac.k)
        case "adapted":
            return Adapted(settings.adapted)
    raise OsrankError(f"there is no decider called {name!r}")
