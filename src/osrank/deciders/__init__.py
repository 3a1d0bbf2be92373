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
from osrank.deciders.extreme_value import ExtremeValue
from osrank.deciders.local_score import LocalScore
from osrank.deciders.pooling import PooledProbes, Pooling
from osrank.deciders.rank_classifier import RankClassifier
from osrank.deciders.s_norm import SNorm
from osrank.deciders.thresholds import BestAccuracy, EvenOdds, FalseMatchRate, Fixed

__all__ = [
    "Adapted",
    "BestAccuracy",
    "Calibrated",
    "Circumstances",
    "Decider",
    "Decisions",
    "EvenOdds",
    "ExtremeValue",
    "FalseMatchRate",
    "FitData",
    "FittedDecider",
    "Fixed",
    "Fused",
    "LocalScore",
    "MaxScore",
    "Nac",
    "NearestCentre",
    "PooledProbes",
    "Pooling",
    "Prototype",
    "RankClassifier",
    "SNorm",
    "Scorer",
    "State",
    "TargetFpir",
    "ThresholdRule",
    "TrainingSearches",
]
