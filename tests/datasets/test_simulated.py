from collections import Counter

import numpy as np
import pytest
from scipy.stats import ks_2samp, skew

from osrank.core.arrays import unit
from osrank.core.errors import OsrankError
from osrank.datasets import Reader, Simulated, read_dataset, simulated
from osrank.datasets.samples import select_group
from osrank.datasets.simulated import CONDITIONS, simulate

SMALL = Simulated(subjects={"a": 423})
SAMPLES = read_dataset(SMALL).samples


def scores(gallery, probes):
    """Mated and non-mated scores of subjects with five images each."""
    subjects = np.arange(len(gallery)) // 5
    same = subjects[:, None] == subjects
    matrix = unit(probes) @ unit(gallery).T
    return matrix[same & ~np.eye(len(gallery), dtype=bool)], matrix[~same]


def simulated_scores(quality, condition):
    return scores(*(simulate(SMALL, SAMPLES, quality, each) for each in ("original", condition)))


def test_the_groups_have_the_papers_sizes():
    dataset = read_dataset(Simulated())
    subjects = Counter(group for _, group in {(s.subject, s.group) for s in dataset.samples})
    assert subjects == {"aam": 4500, "cm": 2000, "aaf": 1500, "cf": 1000}
    assert (dataset.name, dataset.simulated, len(dataset.samples)) == ("simulated", True, 45_000)


def test_mfad_has_a_sunglasses_probe_for_each_subject():
    settings = Reader.option("simulated_mfad", scale=0.1)
    dataset = read_dataset(settings)
    assert dataset.name == "simulated_mfad"
    kinds = Counter((s.condition, s.role) for s in select_group(dataset, "cf"))
    assert kinds == {("original", ""): 250, ("sunglasses", "probe"): 50}
    clean, worn = (simulate(settings, dataset.samples, 0.5, c) for c in ("original", "sunglasses"))
    assert (clean == worn).all(axis=1).tolist() == [s.role == "probe" for s in dataset.samples]


@pytest.mark.parametrize("condition", ["original", "blur", "downsample"])
def test_scores_resemble_those_of_real_faces(shared, condition):
    clean, degraded = (np.load(shared / f"lfw/embeddings/{c}.npz") for c in ("original", condition))
    _, owner, counts = np.unique(clean["subject"], return_inverse=True, return_counts=True)
    rows = np.concatenate([np.flatnonzero(owner == k)[:5] for k in np.flatnonzero(counts >= 5)])
    real_gallery, real_probes = clean["embedding"][rows], degraded["embedding"][rows]
    real = scores(real_gallery, real_probes)
    made = simulated_scores(0.5, condition)

    for ours, theirs in zip(made, real, strict=True):
        assert ours.mean() == pytest.approx(theirs.mean(), abs=0.015)
        assert ours.std() == pytest.approx(theirs.std(), rel=0.15)
        assert ks_2samp(ours[:50_000], theirs[:50_000], method="asymp").statistic < 0.08
    assert np.quantile(made[0], 0.01) == pytest.approx(np.quantile(real[0], 0.01), abs=0.06)
    assert np.quantile(made[1], 0.9999) == pytest.approx(np.quantile(real[1], 0.9999), abs=0.03)
    assert skew(made[0]) == pytest.approx(skew(real[0]), abs=0.3)

    probes = simulate(SMALL, SAMPLES, 0.5, condition)
    drift = [np.linalg.norm(unit(each).mean(axis=0)) for each in (probes, real_probes)]
    assert drift[0] == pytest.approx(drift[1], abs=0.03)
    likeness = (unit(probes) * unit(simulate(SMALL, SAMPLES, 0.5, "original"))).sum(axis=1)
    real_likeness = (unit(real_probes) * unit(real_gallery)).sum(axis=1)
    assert likeness.mean() == pytest.approx(real_likeness.mean(), abs=0.03)


def test_mated_scores_rise_with_quality_and_fall_under_every_condition():
    means = [simulated_scores(quality, "blur")[0].mean() for quality in (0.25, 0.5, 0.7, 1.0)]
    assert np.diff(means).min() > 0.05
    clean, *degraded = (simulated_scores(0.7, condition)[0].mean() for condition in CONDITIONS)
    assert max(degraded) < clean - 0.03


def test_a_vector_does_not_depend_on_what_else_is_asked_for():
    settings = Simulated(scale=0.01, dimension=32)
    samples = read_dataset(settings).samples
    everything = simulate(settings, samples, 0.5, "blur")
    simulated._draws.cache_clear()
    assert np.array_equal(simulate(settings, samples[::-7], 0.5, "blur"), everything[::-7])
    assert len(np.unique(everything, axis=0)) == len(samples)
    reseeded = settings.model_copy(update={"seed": 1})
    assert not np.isin(simulate(reseeded, samples[:3], 0.5, "blur"), everything).any()


def test_only_the_groups_asked_for_are_drawn_and_only_once():
    settings = Simulated(scale=0.01)
    simulated._draws.cache_clear()
    for quality, condition in enumerate(CONDITIONS, 1):
        simulate(settings, select_group(read_dataset(settings), "cf"), quality / 10, condition)
    assert simulated._draws.cache_info().misses == 1


def test_what_cannot_be_simulated_is_refused():
    with pytest.raises(OsrankError, match="no condition 'fog'"):
        simulate(SMALL, SAMPLES, 0.5, "fog")
    with pytest.raises(OsrankError, match=r"lower dataset\.scale"):
        read_dataset(Simulated(scale=1000))
