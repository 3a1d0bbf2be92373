"""Calibrated deciders on real faces: LFW, with the MS1M MobileFaceNet."""

import csv

import numpy as np
import pytest

from osrank.align import Landmarks, NoAlign
from osrank.conditions import Blur, Downsample, Noise, Original
from osrank.core.arrays import unit
from osrank.deciders import Pooling
from osrank.deciders.calibration import UNRECOGNISABLE
from osrank.deciders.quality_gate import unrecognisable_pictures
from osrank.embedding import Embedder
from osrank.files.images import decode_image
from osrank.matchers.settings import Onnx
from osrank.metrics.rates import Outcomes, dir_at_far
from osrank.search.enrolled import NOBODY, Enrolled
from osrank.search.searches import Probes, Searches
from tests.deciders.worlds import CONDITIONS, ask, calibrated


def read_rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


class Lfw:
    def __init__(self, folder):
        saved = {name: np.load(folder / f"embeddings/{name}.npz") for name in CONDITIONS}
        self.vectors = {name: unit(file["embedding"]) for name, file in saved.items()}
        roles = {row["key"]: row["role"] for row in read_rows(folder / "open_set.csv")}
        self.role = np.array([roles[key] for key in saved["original"]["key"]])
        subjects, rows = saved["original"]["subject"], np.flatnonzero(self.role == "gallery")
        self.rows = rows[np.argsort(subjects[rows], kind="stable")].reshape(-1, 4)
        numbers = {name: number for number, name in enumerate(subjects[self.rows[:, 0]])}
        self.true_subject = np.array([numbers.get(name, NOBODY) for name in subjects])

    def enrol(self, rows):
        views = {name: vectors[rows.ravel()] for name, vectors in self.vectors.items()}
        return Enrolled(views.pop("original"), np.full(len(rows), rows.shape[1]), copies=views)

    def rates(self, name):
        """Per cent, by condition: FNIR at FPIR 1%, and FPIR at the decider's own threshold."""
        gallery, probes = self.enrol(self.rows), self.role != "gallery"
        decider, own, rates = calibrated(name, gallery), self.true_subject[probes], []
        for vectors in self.vectors.values():
            mated = own != NOBODY
            searches = Searches(Probes(gallery, vectors[probes], own), np.arange(len(own)), mated)
            made = decider.decide(searches)
            found = dir_at_far(Outcomes(mated, made.hits.score, made.hits.mate_rank), 0.01)
            rates.append((1 - found, made.accepted[~mated].mean()))
        return 100 * np.array(rates).T


@pytest.fixture(scope="module")
def lfw(shared):
    return Lfw(shared / "lfw")


def test_adapted_meets_its_targets(lfw):
    fnir, fpir = lfw.rates("adapted")
    assert (fnir <= [1.3, 23, 14.5]).all()
    assert ((fpir > 0.3) & (fpir <= 1.5)).all()


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("max_score", [1.37, 42.17, 23.09]),
        ("cosine", [1.15, 37.11, 18.58]),
        ("nac", [1.10, 38.26, 19.02]),
    ],
)
def test_the_baselines_match_an_independent_implementation(lfw, name, reference):
    fnir, fpir = lfw.rates(name)
    np.testing.assert_allclose(fnir, reference, atol=0.2)
    assert (fpir <= 1.5).all()


@pytest.mark.parametrize(("subjects", "size"), [(25, 4), (50, 2), (100, 1)])
def test_the_smallest_galleries_hold_one_per_cent(lfw, subjects, size):
    random, rates = np.random.default_rng(0), []
    strangers = [vectors[lfw.role == "stranger"][::3] for vectors in lfw.vectors.values()]
    for _ in range(20):
        gallery = lfw.enrol(random.permutation(lfw.rows)[:subjects, :size])
        decider = calibrated("adapted", gallery)
        made = [ask(decider, gallery, vectors) for vectors in strangers]
        assert max(np.isnan(each.threshold).mean() for each in made) < 0.03
        rates.append([each.accepted.mean() for each in made])
    assert np.mean(rates, axis=0).max() <= 0.01


def test_destroyed_faces_are_undecided_and_ordinary_ones_are_not(lfw, shared):
    matcher = Onnx(weights=shared / "models/mobilefacenet_ms1m.onnx").load("cpu")
    aligner, crops = Landmarks(), []
    for row in read_rows(shared / "lfw/manifest.csv")[::300]:
        image = decode_image((shared / "lfw" / row["path"]).read_bytes())
        [face] = aligner.find(image, [float(row[f"{a}{n}"]) for n in range(1, 6) for a in "xy"])
        crops.append(aligner.crop(image, face))
    damage = [Blur(sigma=20), Downsample(size=5), Noise(sigma=200)]
    blanks = [np.full_like(crop, crop[100, 100]) for crop in crops]
    destroyed = Embedder(NoAlign(), matcher).embed(crops, damage, range(len(crops)))
    destroyed += Embedder(NoAlign(), matcher).embed(blanks, [Original()], range(len(crops)))

    for subjects in (25, 423):
        gallery = lfw.enrol(lfw.rows[:subjects])
        decider = calibrated(
            "adapted", gallery, unrecognisable=unit(matcher.embed(unrecognisable_pictures()))
        )
        assert set(ask(decider, gallery, unit(np.vstack(destroyed))).doubt) == {UNRECOGNISABLE}
        for vectors in lfw.vectors.values():
            assert np.isnan(ask(decider, gallery, vectors).threshold).mean() < 0.015


def test_four_photos_together_hold_the_rate_and_find_more_blurred_mates(lfw):
    albums = [np.flatnonzero(lfw.true_subject == subject) for subject in range(len(lfw.rows))]
    rates = []
    for seed in range(6):
        members, strangers = np.split(np.random.default_rng(seed).permutation(len(albums)), [200])
        gallery = lfw.enrol(lfw.rows[members])
        decider, pooling = calibrated("adapted", gallery), Pooling.of(gallery, np.ones(200, bool))
        people = [*(each for each in members if len(albums[each]) >= 8), *strangers]
        frames = lfw.vectors["blur"][np.array([albums[each][-4:] for each in people])]
        probes = pooling.probes(gallery, np.vstack(frames), [4] * len(people))
        mated = np.isin(people, members)
        together = decider.decide(Searches(probes, np.arange(len(people)), np.zeros_like(mated)))
        for made in (together, *(ask(decider, gallery, v) for v in (probes.vectors, frames[:, 0]))):
            right = made.accepted & (members[made.hits.subject] == people)
            rates.append([made.accepted[~mated].mean(), 1 - right[mated].mean()])
    together, as_one_photo, alone = np.mean(np.reshape(rates, (-1, 3, 2)), axis=0)
    assert together[0] <= 0.01 < as_one_photo[0]
    assert together[1] < alone[1] / 2
