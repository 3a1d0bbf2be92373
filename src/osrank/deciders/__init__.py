"""Ways to decide whether the top match is really in the gallery."""

from osrank.deciders.adapted import Adapted
from osrank.deciders.baselines import Fused, MaxScore, Nac, NearestCentre, Prototype
from osrank.deciders.calibration import Calibrated, TargetFpir
from osrank.deciders.contract import (
    Circumstances,
    Decisions,
    FitData,
    FittedDecider,
    Scorer,
    State,
    ThresholdRule,
    TrainingSearches,
)
from osrank.deciders.decider import Decider
from osrank.deciders.pooling import PooledProbes, Pooling
from osrank.deciders.rank_classifier import RankClassifier
from osrank.deciders.thresholds import BestAccuracy, EvenOdds, FalseMatchRate, Fixed

__all__ = [
    "Adapted",
    "BestAccuracy",
    "Calibrated",
    "Circumstances",
    "Decider",
    "Decisions",
    "EvenOdds",
    "FalseMatchRate",
    "FitData",
    "FittedDecider",
    "Fixed",
    "Fused",
    "MaxScore",
    "Nac",
    "NearestCentre",
    "PooledProbes",
    "Pooling",
    "Prototype",
    "RankClassifier",
    "Scorer",
    "State",
    "TargetFpir",
    "ThresholdRule",
    "TrainingSearches",
]
