"""The cosine that a match with a poor subject needs, on simulated faces."""

from dataclasses import replace

import numpy as np
import pytest

from osrank.core.arrays import unit
from osrank.deciders.vetting import POOR_MATCH
from tests.deciders.worlds import World, calibrated, scored

SUBJECTS = 150
EVERYONE = np.arange(SUBJECTS)


def among_poor_subjects(damage, condition, seed=0):
    """A decider that takes every subject for so damaged, and a mated search for each."""
    world = World(seed)
    gallery = world.enrol([4] * SUBJECTS)
    decider = calibrated("adapted", gallery)
    decider.vetting = replace(decider.vetting, damage=np.full(SUBJECTS, damage))
    searches = world.both_searches(gallery, condition)
    return decider, searches.select(searches.mated)


def limits(decider, searches, restored):
    return decider.vetting.objections(searches, EVERYONE, np.full(SUBJECTS, restored)).limit


@pytest.mark.parametrize("seed", range(3))
def test_degraded_mates_of_slightly_poor_subjects_are_judged_as_restored(seed, monkeypatch):
    decider, searches = among_poor_subjects(0.35, "blur", seed)
    eased = decider.decide(searches)
    monkeypatch.setattr("osrank.deciders.vetting.UNRESTORABLE", 1e-9)
    plain = decider.decide(searches)
    assert eased.accepted[plain.accepted].all()
    assert eased.doubt.count(POOR_MATCH) < 0.75 * plain.doubt.count(POOR_MATCH)


def test_restoring_counts_for_less_as_the_damage_grows_and_at_last_for_nothing():
    eased = []
    for damage in (0.35, 0.5, 0.9):
        decider, searches = among_poor_subjects(damage, "blur")
        eased.append(limits(decider, searches, -1.0) - limits(decider, searches, 0.9))
    assert (eased[0] > eased[1]).all()
    assert eased[1].min() >= 0
    assert not eased[2].any()


def test_restoring_counts_for_nothing_with_a_subject_who_looks_bent():
    decider, searches = among_poor_subjects(0.35, "blur")
    oddness = replace(decider.vetting.oddness, bent=1.5 * (EVERYONE % 2))
    decider.vetting = replace(decider.vetting, oddness=oddness)
    eased = limits(decider, searches, -1.0) - limits(decider, searches, 0.9)
    assert np.array_equal(eased > 0, EVERYONE % 2 == 0)


def test_restoring_never_raises_a_limit():
    decider, searches = among_poor_subjects(0.35, "blur")
    assert np.array_equal(limits(decider, searches, -1.0), limits(decider, searches, -np.inf))


def test_a_clean_probe_gains_nothing_from_restoring(monkeypatch):
    decider, searches = among_poor_subjects(0.45, "original")
    eased = decider.decide(searches)
    monkeypatch.setattr("osrank.deciders.vetting.UNRESTORABLE", 1e-9)
    plain, clean = decider.decide(searches), np.array(eased.condition) == "original"
    assert "damage" in plain.grounds.rule[clean]
    assert np.array_equal(eased.grounds.threshold[clean], plain.grounds.threshold[clean])


def test_hits_keep_the_cosine_that_found_their_subject():
    _, searches = among_poor_subjects(0, "original")
    means = unit(searches.gallery.vectors.reshape(SUBJECTS, 4, -1).mean(axis=1))
    nac = calibrated("nac", searches.gallery).scorer
    best = (searches.probes.vectors @ means.T).max(axis=1)
    assert scored(nac, searches).cosine == pytest.approx(best, abs=1e-5)
