"""Paper 2's account of why a matcher does well: how its vectors lie."""

import numpy as np

from osrank.experiments.evaluation import Metrics
from osrank.metrics.clusters import cluster_metrics
from osrank.metrics.rates import Outcomes, dir_far_auc
from osrank.search.neighbours import nac
from osrank.search.searches import Searches


def describe_geometry(searches: Searches, k: int) -> Metrics:
    probe, mated = searches.probe, searches.mated
    neighbours = searches.probes.by_prototype(k)
    hits = neighbours.hits(probe, mated)
    cosine_auc, nac_auc = (
        dir_far_auc(Outcomes(mated, score, hits.mate_rank))
        for score in (hits.score, nac(neighbours.top_scores(probe, mated)))
    )
    first, second = searches.probes.by_prototype(max(k, 2)).top_scores(probe, mated).T[:2]
    gaps = {"top2_gap_known": (first - second)[mated], "top2_gap_unknown": (first - second)[~mated]}
    return {
        "nac_auc_gain": None if cosine_auc is None or nac_auc is None else nac_auc - cosine_auc,
        **{name: float(np.mean(gap)) if len(gap) else None for name, gap in gaps.items()},
        **cluster_metrics(searches.gallery.vectors, searches.gallery.subject_of),
    }
