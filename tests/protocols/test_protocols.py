from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from osrank.core.errors import OsrankError
from osrank.core.records import Sample, count_drops
from osrank.protocols import FewShot, Ijbc, InOut, OpenSet
from osrank.protocols.trial import Population
from osrank.training.datamodules import pool

SIZES = st.lists(st.integers(1, 9), max_size=30).map(lambda sizes: [*sizes, *[6] * 5])
SEEDS = st.integers(0, 1000)


def people(sizes, **more):
    samples = [Sample(f"s{s}/{i}", f"s{s}") for s, size in enumerate(sizes) for i in range(size)]
    return Population(samples, **more)


def only_trial(settings, population, seed=0):
    (trial,) = settings.draw(population, seed).trials
    return trial


def enrolled_keys(trial):
    return {images[0].subject: [sample.key for sample in images] for images in trial.gallery}


def held_out(trial):
    return {trial.probes[probe].subject for probe in trial.probe[trial.is_test]}


@given(SIZES, SEEDS)
def test_bhatta_et_al_enrol_four_and_search_twice_with_the_latest(sizes, seed):
    draw = InOut().draw(people(sizes), seed)
    (trial,) = draw.trials
    latest = [f"s{s}/{size - 1}" for s, size in enumerate(sizes) if size >= 5]
    assert [probe.key for probe in trial.probes] == latest
    assert len(draw.drops) == len(sizes) - len(latest)
    for probe, keys in zip(trial.probes, enrolled_keys(trial).values(), strict=True):
        assert len(set(keys)) == 4
        assert probe.key not in keys
    searches = sorted(zip(trial.probe, trial.mated, strict=True))
    assert searches == [(probe, mated) for probe in range(len(latest)) for mated in (False, True)]
    assert not set(trial.probe[trial.is_test]) & set(trial.probe[~trial.is_test])
    assert len(held_out(trial)) == round(len(latest) / 5)


def test_the_seed_decides_who_is_enrolled_and_held_out():
    first, again, other = (only_trial(InOut(), people([9] * 50), seed) for seed in (0, 0, 1))
    assert (enrolled_keys(first), held_out(first)) == (enrolled_keys(again), held_out(again))
    assert enrolled_keys(first) != enrolled_keys(other)
    assert held_out(first) != held_out(other)


def test_the_row_split_is_stratified_and_parts_some_probes():
    trial = only_trial(InOut(split="row"), people([5] * 100))
    assert trial.is_test[trial.mated].sum() == trial.is_test[~trial.mated].sum() == 20
    assert set(trial.probe[trial.is_test]) & set(trial.probe[~trial.is_test])


def test_a_smaller_gallery_is_part_of_a_larger_one():
    small, large = (only_trial(InOut(subject_share=s), people([8] * 80)) for s in (0.25, 0.5))
    assert (len(small.gallery), len(large.gallery)) == (20, 40)
    assert enrolled_keys(small).items() <= enrolled_keys(large).items()


def test_uneven_enrolment_draws_every_size():
    trial = only_trial(InOut(enrolled=6, uneven=True), people([7] * 100))
    assert {len(images) for images in trial.gallery} == {1, 2, 3, 4, 5, 6}


def test_sunglasses_change_the_probes_and_nothing_else():
    samples = []
    for subject, own in people([7] * 20).subjects().items():
        samples += own
        if subject != "s3":
            samples.append(Sample(f"{subject}/dark", subject, condition="sunglasses"))
    clean = only_trial(InOut(), Population(samples))
    draw = InOut().draw(Population(samples, probe_condition="sunglasses"), 0)
    (dark,) = draw.trials
    assert enrolled_keys(dark) == enrolled_keys(clean)
    assert held_out(dark) == held_out(clean) - {"s3"}
    assert all(probe.key.endswith("/6") for probe in clean.probes)
    assert all(probe.key.endswith("/dark") for probe in dark.probes)
    assert not any("dark" in key for keys in enrolled_keys(dark).values() for key in keys)
    assert [drop.name for drop in draw.drops] == ["s3"]


def test_a_faceless_latest_photo_gives_way_to_the_one_before():
    trial = only_trial(InOut(), people([6] * 9 + [5], unusable=frozenset({"s0/5", "s9/0"})))
    assert trial.probes[0].key == "s0/4"
    assert "s9" not in trial.subjects


def test_too_few_subjects_is_refused():
    with pytest.raises(OsrankError, match="too few eligible subjects: 2 have 5"):
        InOut().draw(people([5, 5, 4, 4]), 0)


@given(SIZES, SEEDS)
def test_every_open_set_image_is_enrolled_or_searched_for(sizes, seed):
    population = people([*sizes, 1])
    trial = only_trial(OpenSet(), population, seed)
    enrolled = [key for keys in enrolled_keys(trial).values() for key in keys]
    keys = enrolled + [probe.key for probe in trial.probes]
    assert sorted(keys) == sorted(sample.key for sample in population.samples)
    assert list(trial.mated) == [probe.subject in trial.subjects for probe in trial.probes]


def test_few_shot_knows_half_of_the_subjects_if_they_have_over_ten_images():
    trial = only_trial(FewShot(), people([11] * 30 + [10] * 10))
    assert [len(images) for images in trial.gallery] == [3] * 20
    assert all(int(name[1:]) < 30 for name in trial.subjects)
    assert trial.mated.sum() == 20 * 8

    short = FewShot(max_probes=5).draw(people([11] * 4 + [7] * 16), 0)
    assert "Only 4 of 20" in short.notes[0]
    assert len(short.trials[0].probes) == 20 * 5


def test_few_shot_enrols_stills_and_searches_with_frames():
    samples = [
        replace(sample, role="gallery" if int(sample.key.split("/")[1]) < 5 else "probe")
        for sample in people([12] * 10).samples
    ]
    trial = only_trial(FewShot(), Population(samples))
    assert {sample.role for images in trial.gallery for sample in images} == {"gallery"}
    assert {probe.samples[0].role for probe in trial.probes} == {"probe"}


def test_ijbc_searches_each_gallery_apart():
    samples = [
        replace(sample, template=f"{'g' if sample.key[-1] in '01' else 'p'}{sample.subject}")
        for sample in people([4] * 7).samples
    ]
    lists = {
        "G1": frozenset({"gs0", "gs1", "gs2"}),
        "G2": frozenset({"gs3", "gs4", "gs5", "gs6"}),
        "probe": frozenset(f"ps{subject}" for subject in range(7)),
    }
    first, second = Ijbc().draw(Population(samples, template_lists=lists), 0).trials
    assert list(first.mated) == [True] * 3 + [False] * 4 == list(~second.mated)
    assert {len(probe.samples) for probe in first.probes} == {2}
    with pytest.raises(OsrankError, match="G1, G2"):
        Ijbc().draw(Population(samples), 0)


def test_a_long_video_counts_as_much_as_one_still():
    template = [Sample(str(i), "s", media=media) for i, media in enumerate("vvvs")]
    vectors = np.array([[1, 0], [2, 0], [3, 0], [0, 2]], np.float32)
    assert pool(vectors, [template, []]).tolist() == [[2, 2], [0, 0]]


ROLES = "key,role\n" + "".join(f"s{s}/0,gallery\ns{s}/1,mated\n" for s in range(3))
ROLES += "s3/0,stranger\n"


def from_roles(tmp_path, text, **more):
    (tmp_path / "roles.csv").write_bytes(text.encode())
    return OpenSet(roles=tmp_path / "roles.csv").draw(people([2] * 4, **more), 0)


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n").replace(",", ";").replace("/", "\\"),
        lambda text: "Roles\n\n" + text.replace("mated", " Mated ").replace("key", "KEY"),
    ],
)
def test_a_table_of_roles_is_followed(tmp_path, resave):
    draw = from_roles(tmp_path, resave(ROLES), unusable=frozenset({"s1/1"}))
    (trial,) = draw.trials
    assert enrolled_keys(trial) == {"s0": ["s0/0"], "s1": ["s1/0"], "s2": ["s2/0"]}
    assert list(trial.mated) == [True, True, True, False]
    assert [len(probe.samples) for probe in trial.probes] == [1, 0, 1, 1]
    assert count_drops(draw.drops) == {"image: has no role": 1}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("s0/1,mated", "s0/1,stranger", "line 3.*subject is in the gallery"),
        ("s3/0,stranger", "s3/0,mated", "line 8.*no gallery image"),
        ("s0/1,mated", "s0/0,mated", "line 3.*two roles"),
        ("s0/1,mated", "s0/9,mated", "line 3.*no image 's0/9'"),
        ("s0/1,mated", "s0/1,probe", "line 3.*'probe'"),
    ],
)
def test_contradictory_roles_are_refused(tmp_path, old, new, message):
    with pytest.raises(OsrankError, match=message):
        from_roles(tmp_path, ROLES.replace(old, new))


def test_a_subject_whom_a_table_fails_to_enrol_stays_mated(tmp_path):
    text = ROLES.replace("s3/0,stranger", "s3/0,gallery\ns3/1,mated")
    (trial,) = from_roles(tmp_path, text, unusable=frozenset({"s3/0"})).trials
    assert trial.subjects == ["s0", "s1", "s2"]
    assert list(trial.mated) == [True] * 4
    assert [len(probe.samples) for probe in trial.probes] == [1, 1, 1, 0]


def test_what_a_table_lists_and_the_data_lacks_is_counted(tmp_path):
    draw = from_roles(tmp_path, ROLES + "s9/0,stranger\n", other_keys=frozenset({"s9/0"}))
    assert draw.notes == ["Images that the roles table lists and this cell lacks: 1."]


def test_ijbc_keeps_a_failed_enrolment_mated_and_counts_absent_templates():
    samples = [replace(sample, template=sample.key) for sample in people([2] * 7).samples]
    lists = {
        "G1": frozenset(f"s{subject}/0" for subject in range(3)),
        "G2": frozenset(f"s{subject}/0" for subject in range(3, 7)),
        "probe": frozenset(f"s{subject}/1" for subject in range(8)),
    }
    draw = Ijbc().draw(Population(samples, frozenset({"s6/0"}), template_lists=lists), 0)
    first, second = draw.trials
    assert list(second.mated) == [False] * 3 + [True] * 4
    assert (len(first.probes[6].samples), len(second.probes[6].samples)) == (1, 0)
    assert "the data lacks: 1." in draw.notes[0]


def with_masks(sizes, condition="mask"):
    samples = []
    for subject, own in people(sizes).subjects().items():
        samples += [*own, Sample(f"{subject}/mask", subject, condition="mask")]
    return Population(samples, probe_condition=condition)


DRAWN = [InOut(), OpenSet(), FewShot(enrolled=4, min_images=5)]


@pytest.mark.parametrize("settings", DRAWN, ids=lambda settings: settings.kind)
def test_four_originals_are_enrolled_and_the_masked_photo_is_the_probe(settings):
    trial = only_trial(settings, with_masks([4] * 10))
    assert [len(images) for images in trial.gallery] == [4] * (10 if settings == InOut() else 5)
    assert [probe.key for probe in trial.probes] == [f"s{subject}/mask" for subject in range(10)]
    with pytest.raises(OsrankError, match=r"under condition original.*another condition"):
        only_trial(settings, with_masks([4] * 10, "original"))


@pytest.mark.parametrize("settings", DRAWN, ids=lambda settings: settings.kind)
def test_a_masked_fifth_photo_leaves_the_gallery_the_same_under_every_condition(settings):
    clean, masked = (
        only_trial(settings, with_masks([3, 4, 5, 6] * 10, name)) for name in ("original", "mask")
    )
    assert enrolled_keys(clean) == enrolled_keys(masked)
    assert {int(name[1:]) % 4 for name in clean.subjects} == {1, 2, 3}
    enrolled = {sample.key for sample in clean.gallery_samples}
    assert not enrolled & {probe.key for probe in clean.probes}


def test_a_refusal_names_the_setting_that_asks_for_more_images():
    with pytest.raises(OsrankError, match=r"lower protocol\.min_images"):
        only_trial(FewShot(), with_masks([4] * 10))


@given(SIZES, SEEDS, st.sampled_from([InOut, OpenSet]), st.integers(1, 2))
def test_distractors_are_enrolled_never_searched_for_and_move_nobody_else(sizes, seed, kind, count):
    population = people([*sizes, *[1, 3] * 4])
    without = only_trial(kind(known_share=0.2) if kind is OpenSet else kind(), population, seed)
    settings = {"known_share": 0.2} if kind is OpenSet else {}
    trial = only_trial(kind(distractors=count, **settings), population, seed)
    added = enrolled_keys(trial).keys() - enrolled_keys(without).keys()
    assert len(added) == count
    assert enrolled_keys(without).items() <= enrolled_keys(trial).items()
    assert trial.probes == [probe for probe in without.probes if probe.subject not in added]
    assert held_out(trial) == held_out(without) - added
    assert trial.subjects == [name for name in population.subjects() if name in trial.subjects]
    assert trial.fault(kind.labelled, is_given=False) is None


def test_all_distractors_are_those_with_too_few_images():
    population = people([5] * 10 + [1, 2, 4])
    draw = InOut(distractors="all", subject_share=0.5).draw(population, 0)
    sizes = [len(images) for images in draw.trials[0].gallery]
    assert sizes == [4] * 5 + [1, 2, 4]
    assert count_drops(draw.drops) == {"subject: left out by protocol.subject_share": 5}
    assert "Only 3 subjects" in InOut(distractors=9).draw(population, 0).notes[0]
    with pytest.raises(OsrankError, match="nobody to be a stranger; give a number below 3"):
        OpenSet(distractors="all", known_share=1).draw(population, 0)


@pytest.mark.parametrize("kind", [InOut, OpenSet])
def test_a_share_of_the_enrolled_images_is_degraded_and_shares_are_nested(kind):
    none, few, many = (
        only_trial(kind(gallery_condition=name, gallery_condition_share=share), people([6] * 20))
        for name, share in ((None, 0.5), ("blur", 0.25), ("blur", 0.5))
    )
    enrolled = {sample.key for sample in none.gallery_samples}
    assert not none.degraded
    assert few.degraded < many.degraded < enrolled
    assert (4 * len(few.degraded), 2 * len(many.degraded)) == (len(enrolled), len(enrolled))


@given(SIZES, SEEDS, st.sampled_from([InOut, OpenSet]), st.integers(2, 3))
def test_a_probe_can_be_several_photos_of_which_none_is_enrolled(sizes, seed, kind, count):
    population = people([*sizes, *[7] * 5])
    draw = kind(probe_images=count).draw(population, seed)
    (trial,) = draw.trials
    used = [sample.key for sample in (*trial.gallery_samples, *trial.probe_samples)]
    assert len(used) == len(set(used))
    assert {len(images) for images in trial.gallery} == {4}
    for probe in trial.probes:
        assert [sample.subject for sample in probe.samples] == [probe.subject] * count
        assert (
            kind is OpenSet or list(probe.samples) == population.subjects()[probe.subject][-count:]
        )
    assert kind is InOut or len(used) + len(draw.drops) == len(population.samples)
