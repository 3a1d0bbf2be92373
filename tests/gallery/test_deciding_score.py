"""The figure that an answer shows is the one that decided it. The faces are simulated vectors."""

import csv
import io
import re
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from osrank import Gallery
from osrank.cli.gallery_text import comparison, evidence
from osrank.core.arrays import unit
from osrank.deciders.calibration import DIVIDED, TOO_FEW, UNCLEAR
from osrank.deciders.vetting import DOUBTFUL_NAME, POOR_MATCH
from osrank.gallery.answers import Identification
from osrank.gallery.identification import rounded_apart
from tests.gallery.people import face, names, objects, people, run, save

DECIDERS = ["adapted", "max_score", "cosine", "nac", "local_score", "s_norm", "evm"]
POOR, TWICE = "p001", "p002"
SHORT = 0.5  # a poor photo's vector is this much shorter


def imperfect(folder, count):
    """With a misfiled photo under p000, a subject with poor photos, and one under two names."""
    gallery, everyone = Gallery(folder), people(names(count))
    everyone.vectors["original"][4:8] *= SHORT
    gallery.enrol(everyone)
    gallery.enrol(face("outsider", 0), subject="p000")
    gallery.enrol(*(face(TWICE, number) for number in (5, 6, 7)), subject="alias")
    return gallery


@pytest.fixture(scope="module")
def galleries(tmp_path_factory):
    root = tmp_path_factory.mktemp("imperfect")
    return {count: imperfect(root / str(count), count) for count in (8, 110)}


def blends(seed, frames):
    """Sets of frames that run from strangers to mates, so that many lie near a threshold."""
    random, sets = np.random.default_rng(seed), []
    for number in range(120):
        name, likeness = ["outsider", *names(5)][number % 6], random.uniform(0.1, 1)
        photos = [
            likeness * face(name, (seed, number, frame))
            + (1 - likeness) * face(f"visitor {seed} {number}", frame)
            for frame in range(frames)
        ]
        sets.append(unit(np.stack(photos)) * np.float32(9 * SHORT if name == POOR else 9))
    return sets


def trusted_photos(name):
    numbers = (5, 6, 7) if name == "alias" else range(4)
    return unit(np.stack([face(TWICE if name == "alias" else name, n) for n in numbers]))


def assert_the_figures_decide(answer):
    score, threshold = answer.deciding_score, answer.threshold
    if answer.rule is None:
        assert (answer.decision, score, threshold) == ("undecided", None, None)
        assert answer.reason not in (None, UNCLEAR, POOR_MATCH)
        assert comparison(answer) == ""
        return
    if score >= threshold:
        expected = "in_gallery", answer.nearest, None
    elif answer.rule == "damage":
        expected = "undecided", None, POOR_MATCH
    elif answer.rule == "extrapolated" and score >= answer.lower_threshold:
        expected = "undecided", None, UNCLEAR
    else:
        expected = "not_in_gallery", None, None
    assert (answer.decision, answer.subject, answer.reason) == expected
    assert answer.nearest in [each.subject for each in answer.candidates]
    said = re.match(r"deciding score (\S+), .*(above|below) .* of ([-.\d]+)", comparison(answer))
    assert (float(said[1]) >= float(said[3])) == (said[2] == "above") == (score >= threshold)


def independent_score(answer, frames, decider):
    """From the raw vectors alone; None for a decider whose formula is tested elsewhere."""
    mean = np.array([each.weight for each in answer.frames] or [1]) @ unit(frames)
    photos, length = trusted_photos(answer.nearest), np.linalg.norm(mean)
    if answer.rule == "damage":
        return np.mean(photos @ mean)
    if answer.rule == "extrapolated":
        return np.mean(photos @ mean) / length / (1 + (1 / length - 1) / 2)
    if decider == "max_score":
        return np.max(photos @ mean) / length
    return unit(photos.mean(axis=0)) @ mean / length if decider == "cosine" else None


@pytest.mark.parametrize("frames", [1, 3])
@pytest.mark.parametrize(
    ("decider", "count"), [("rank_mlp", 110), *((d, n) for d in DECIDERS for n in (8, 110))]
)
def test_the_figures_decide_in_every_case(galleries, decider, count, frames):
    seen = Counter()
    for seed, fpir in enumerate((0.01, 0.02)):
        sets = blends(seed, frames)
        options = {"decider": decider, "fpir": fpir, "together": frames > 1, "top": 1}
        answers, thresholds = galleries[count].identify(*sets, **options), defaultdict(set)
        for answer, probe in zip(answers, sets, strict=True):
            assert_the_figures_decide(answer)
            seen[answer.rule, answer.decision] += 1
            # All the rank classifier's matches lie at its ceiling, and must not look bare.
            scaled = answer.rule not in (None, "damage") and decider != "rank_mlp"
            assert (answer.margin is not None) == scaled
            if answer.rule and (score := independent_score(answer, probe, decider)) is not None:
                assert answer.deciding_score == pytest.approx(score, abs=2e-3)
            if answer.rule not in (None, "damage"):
                thresholds[answer.method].add(answer.threshold)
        # No threshold is made to fit its probe, as those of a sweep's baselines can be.
        if frames == 1 and decider != "rank_mlp":
            assert [max(each) - min(each) < 2e-4 for each in thresholds.values()] == [True]
    rule = "calibrated" if count > 100 else "extrapolated"
    cases = [(rule, "in_gallery"), (rule, "not_in_gallery"), (None, "undecided")]
    cases += [("damage", "undecided")] * (decider != "rank_mlp")
    cases += [(rule, "undecided")] * (rule == "extrapolated")
    assert all(seen[case] for case in cases), seen


@pytest.mark.parametrize("count", [8, 110])
def test_half_of_the_strangers_score_under_the_typical_one(galleries, count):
    answers = galleries[count].identify(people(names(300, "s"), images=[0]))
    margins = [each.margin for each in answers if each.margin is not None]
    assert np.median(margins) == pytest.approx(-1, abs=0.15)


def test_frames_that_differ_face_a_higher_threshold(galleries):
    photos = [face("p005", number) for number in range(10, 14)]
    one, copies, several = galleries[110].identify(photos[0], photos[:1] * 4, photos, together=True)
    assert one.threshold == copies.threshold < several.threshold


def test_no_figure_is_shown_where_none_decided(galleries):
    pair = [face("visitor", 0), face("guest", 0)]
    answers = galleries[110].identify(face(TWICE, 9), pair, together=True)
    answers += galleries[8].identify(face("p005", 9), fpir=0.001)
    assert [each.reason for each in answers] == [DOUBTFUL_NAME, DIVIDED, TOO_FEW]
    assert {(each.deciding_score, each.threshold, each.rule) for each in answers} == {(None,) * 3}


def test_the_lowest_share_that_can_be_measured_is_worded_as_a_bound(gallery):
    mate, visitor = gallery.identify(face("p005", 9), face("visitor", 0))
    assert mate.stranger_share == pytest.approx(1 / 161, rel=0.01)  # 0.621%
    assert (mate.stranger_share_is_bound, visitor.stranger_share_is_bound) == (True, False)
    assert evidence(mate).startswith("at most 0.63% of strangers")
    assert evidence(visitor).startswith("an estimated ")


@given(st.floats(-1e6, 1e6), st.floats(0, 1), st.integers(0, 20), st.booleans())
def test_rounding_never_moves_a_score_across_its_threshold(threshold, gap, zeros, above):
    exact = threshold + (gap if above else -gap) / 10**zeros
    score, rounded = rounded_apart([exact, threshold])
    assert (score, rounded) == pytest.approx((exact, threshold), abs=1e-4)
    answer = Identification("probe", "not_in_gallery", deciding_score=score, threshold=rounded)
    said = re.findall(r"-?\d+\.\d+", comparison(replace(answer, rule="calibrated")))
    assert (float(said[0]) >= float(said[1])) == (score >= rounded) == (exact >= threshold)


def test_every_output_has_the_figures_after_its_older_fields(gallery, tmp_path, capsys):
    probes = save(tmp_path / "probes.npz", people(["p001", "visitor"], images=[9]))
    command = "identify", gallery.folder, probes
    answers, text = objects(run(capsys, *command, "--json")[1]), run(capsys, *command)[1]
    rows = list(csv.DictReader(io.StringIO(run(capsys, *command, "--csv")[1])))
    added = ["deciding_score", "threshold", "lower_threshold", "typical_stranger", "rule"]
    added += ["nearest", "stranger_share_is_bound"]
    for answer, row, side in zip(answers, rows, ("above", "below"), strict=True):
        assert list(answer)[-8:] == list(row)[-8:] == ["first_frame_only", *added]
        assert [row[key] for key in added] == [
            str(answer[key]).replace("None", "") for key in added
        ]
        assert list(answer["candidates"][0])[-1] == "image_id"
        said = re.search(rf"{answer['nearest']}: deciding score (\S+), .*{side} .* of (\S+)", text)
        figures = answer["deciding_score"], answer["threshold"]
        assert tuple(map(float, said.groups())) == pytest.approx(figures, abs=1e-3)
