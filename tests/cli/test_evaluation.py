"""Distractors, degraded galleries, real conditions, groups and the tuned classifier in a sweep."""

import numpy as np
import pytest
import torch
from PIL import Image

from osrank.conditions import Blur, Downsample, Original
from osrank.core.arrays import unit
from osrank.core.errors import OsrankError
from osrank.core.options import BUILT_IN
from osrank.datasets import Cfp, Folders
from osrank.experiment.cell import Cell
from osrank.experiment.inputs import Inputs
from osrank.experiment.saved import load_decider
from osrank.protocols import OpenSet, Population
from osrank.sweep.composing import load_settings
from osrank.sweep.grids import expand, split_request
from osrank.sweep.hydra_app import HydraApp
from osrank.testing import check_reader
from osrank.training.datamodules import EmbeddingDataModule
from osrank.training.rank_mlp import train_rank_mlp
from tests.commands import assert_refused, in_process
from tests.embedding.fakes import Thumbnails, open_fake, write_photos
from tests.sweeps import read_csv, run_ok


@pytest.fixture(scope="module")
def faces(tmp_path_factory):
    """120 subjects with five images and a profile, of whom women are harder, and 150 with one."""
    random, rows = np.random.default_rng(0), []
    for subject in range(270):
        centre, group = random.normal(size=32), ("female", "male")[subject % 2]
        for image in range(6 if subject < 120 else 1):
            noise = (1.1 if group == "female" else 0.5) * random.normal(size=32)
            condition = "Profile" if image == 5 else "original"
            rows.append((centre + noise, f"s{subject}/{image}", f"s{subject}", group, condition))
    names = ("embedding", "key", "subject", "group", "condition")
    arrays = dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))
    folder = tmp_path_factory.mktemp("faces")
    np.savez(folder / "original.npz", **arrays)
    np.savez(folder / "blur.npz", embedding=random.normal(size=arrays["embedding"].shape))
    return "dataset=embeddings", f"dataset.path={folder}"


def test_a_real_condition_goes_by_its_name_and_groups_share_a_threshold(faces, tmp_path):
    run_ok(
        *("-m", *faces, "condition=original,profile", "protocol=openset", "decider=max_score"),
        *("protocol.distractors=40", "out=study"),
        cwd=tmp_path,
    )
    rows = {row["condition"]: row for row in read_csv(tmp_path / "study/results.csv")}
    assert [row["gallery_subjects"] for row in rows.values()] == ["160", "160"]
    profiles = read_csv(tmp_path / "study/cells" / rows["profile"]["cell"] / "searches.csv")
    assert {search["probe"][-2:] for search in profiles} == {"/5"}

    searches = read_csv(tmp_path / "study/cells" / rows["original"]["cell"] / "searches.csv")
    strangers = sorted(float(s["max_score.score"]) for s in searches if s["mated"] == "0")
    assert len(strangers) == 110
    missed = [
        np.mean(
            [
                s["max_score.candidate"] != s["subject"]
                or float(s["max_score.score"]) <= strangers[-2]
                for s in searches
                if (s["mated"], s["group"]) == ("1", group)
            ]
        )
        for group in ("female", "male")
    ]
    gini = (missed[0] - missed[1]) / sum(missed)
    assert float(rows["original"]["fnir_gini"]) == pytest.approx(gini, abs=1e-6)
    page = (tmp_path / "study/report.html").read_text("utf-8")
    shared = page[page.index("Here every group meets the same threshold") :]
    assert "female above male" in shared
    assert f"{100 * missed[0]:.1f}" in shared
    assert "Missed at rank 50" in page


def test_a_sweep_over_protocols_prints_each_by_its_own_metric(faces, tmp_path):
    done = run_ok("-m", *faces, "protocol=inout,openset", "decider=max_score", cwd=tmp_path)
    lines = [line.split() for line in done.stdout.strip().splitlines()]
    assert [line[0] for line in lines[:6:3]] == ["accuracy", "fnir_at_fpir_0.01"]
    assert [(line[0], float(line[-1]) > 0) for line in lines[2:6:3]] == [
        ("inout", True),
        ("openset", True),
    ]


def test_a_condition_that_neither_a_file_nor_the_data_has_stops_the_sweep(faces, tmp_path):
    done = in_process("run", "-m", *faces, "condition=original,profil", cwd=tmp_path)
    assert_refused(done, "no condition=profil in dataset=embeddings", "original, profile")
    assert not list(tmp_path.iterdir())


def test_a_real_condition_can_be_chained_and_a_pattern_is_not_taken_for_one(faces):
    chain = load_settings([*faces, "condition=[Profile,jpeg]"]).condition
    assert (chain.photographed, chain.changes_pixels) == ("profile", True)
    _, requested = split_request([*faces, "condition=glob(bl*)"])
    (grid,) = expand(HydraApp(BUILT_IN), requested, multirun=True)
    assert [settings.condition.label for settings, _ in grid.cells] == ["blur"]


def test_the_best_rank_mlp_is_chosen_on_validation_and_distractors_leak_nothing(faces, tmp_path):
    deciders = "decider=rank_mlp,rank_mlp_tuned,mean,max_score_tuned"
    quick = ("mlp.epochs=1", "mlp.folds=3", "decider.rank_mlp_tuned.scorer.steps=150")
    run_ok(*faces, deciders, *quick, "protocol.distractors=all", "out=study", cwd=tmp_path)
    rows = {row["decider"]: row for row in read_csv(tmp_path / "study/results.csv")}
    paper, tuned = (float(rows[name]["val_accuracy"]) for name in ("rank_mlp", "rank_mlp_tuned"))
    assert tuned > paper + 0.05
    assert "The best fair rank MLP" in (tmp_path / "study/report.html").read_text("utf-8")

    cell = tmp_path / "study/cells" / rows["mean"]["cell"]
    assert load_decider(cell, "rank_mlp_tuned").scorer.val_accuracy == pytest.approx(tuned, 1e-5)
    # A top subject with one image is always a distractor. That must not be what rejects them.
    singles = [search for search in read_csv(cell / "searches.csv") if not search["rank_1"]]
    assert len(singles) > 10
    for name in ("rank_mlp", "mean"):
        assert all(s[f"{name}.accepted"] == s["max_score_tuned.accepted"] for s in singles)


def test_training_goes_on_until_it_has_taken_the_steps():
    settings = load_settings(["mlp.epochs=2", "mlp.folds=2", "mlp.batch_size=10"]).mlp
    rows = np.arange(100)
    for steps, epochs in ((None, 2), (3, 2), (21, 5)):  # a fold trains on 50 rows, in 5 steps
        mlp = settings.model_copy(update={"steps": steps})
        model = train_rank_mlp(rows[:, None] + 2, rows % 2 == 0, rows, mlp, 0, "cpu")
        assert len(model.curves["fold0/loss"]) == epochs


def test_degraded_enrolment_leaves_no_trace_of_the_clean_photo(tmp_path, empty_cache):
    photos = write_photos(tmp_path / "photos", 12)
    samples = [type(p)(p.key, f"s{at // 3}", p.image) for at, p in enumerate(photos)]
    protocol = OpenSet(enrolled=2, known_share=0.75, gallery_condition="blur")
    (trial,) = protocol.draw(Population(samples), 0).trials
    source, copies = open_fake(samples, Thumbnails()), {"downsample": Downsample(size=4)}
    data = EmbeddingDataModule(source, trial, Original(), copies, 0, "cpu", Blur(sigma=20))
    data.setup()
    assert len(trial.degraded) == 2
    for row, sample in enumerate(trial.gallery_samples):
        crop = source.crops([sample])[0]
        crop = Blur(sigma=20).apply(crop, 0) if sample.key in trial.degraded else crop
        clean, copy = (
            unit(source.embed_clean(each[None]))[0]
            for each in (crop, copies["downsample"].apply(crop, 0))
        )
        assert data.probes.gallery.vectors[row] == pytest.approx(clean, abs=1e-6)
        assert data.probes.gallery.copies["downsample"][row] == pytest.approx(copy, abs=1e-6)


def test_saved_vectors_can_be_enrolled_under_a_condition_that_they_hold(faces, tmp_path):
    def missed(*overrides):
        settings = load_settings([*faces, "protocol=openset", "decider=max_score", *overrides])
        (inputs := Inputs()).check(settings)
        return Cell(settings, inputs, tmp_path).run()[0].metrics["max_score"]["miss_at_rank_1"]

    everything = "protocol.gallery_condition_share=1"
    assert missed(everything) < 0.2 < 0.9 < missed(everything, "protocol.gallery_condition=blur")
    with pytest.raises(OsrankError, match="no vectors under jpeg"):
        missed("protocol.gallery_condition=jpeg")


def test_pooled_probes_are_missed_less_and_strangers_no_more_often_accepted(tmp_path):
    random = np.random.default_rng(0)
    vectors = random.normal(size=(600, 1, 32)) + 1.2 * random.normal(size=(600, 10, 32))
    np.savez(tmp_path / "v.npz", embedding=vectors.reshape(-1, 32), subject=np.arange(6000) // 10)

    def rates(count):
        data = ["dataset=embeddings", f"dataset.path={tmp_path / 'v.npz'}", "protocol=openset"]
        own = [f"protocol.probe_images={count}", "protocol.fpir=0.05", "decider=cosine"]
        return Cell(load_settings(data + own), Inputs(), tmp_path).run()[0].metrics["cosine"]

    single, pooled = rates(1), rates(3)
    assert (pooled["n_mated"], pooled["n_nonmated"]) == (300 * 2, 300 * 3)
    assert pooled["fnir"] < single["fnir"] - 0.1
    assert pooled["fpir"] < 0.07


def test_only_a_machine_that_will_run_the_cells_must_have_a_gpu(faces, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert_refused(in_process("run", *faces, "device=cuda", cwd=tmp_path), "finds no GPU")
    assert not list(tmp_path.iterdir())

    _, requested = split_request([*faces, "device=cuda", "hydra/launcher=slurm_gpu"])
    ((settings, _),) = expand(HydraApp(BUILT_IN), requested, multirun=True)[0].cells
    inputs = Inputs()
    inputs.check_files(settings)
    inputs.check(settings)
    assert inputs.digest(settings)
    with pytest.raises(OsrankError, match="finds no GPU"):  # as a job without one would
        Cell(settings, inputs, tmp_path)


def test_cfp_is_read_as_it_is_shipped(tmp_path):
    data = tmp_path / "cfp-dataset/Data"
    for subject in ("001", "002"):
        for name in ("frontal/01", "frontal/02", "frontal/10", "profile/01"):
            path = data / "Images" / subject / f"{name}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.new("RGB", (8, 8)).save(path)
    (data / "list_name.txt").write_text("Ann Lee\nBo Li\n")
    for root in (tmp_path, data.parent, data, data / "Images"):
        reader = load_settings(["dataset=cfp", f"dataset.root={root}"]).dataset
        check_reader(reader)
        assert [(s.key, s.subject, s.condition) for s in reader.read().samples[2:5]] == [
            ("001/frontal/10.jpg", "001", "original"),
            ("001/profile/01.jpg", "001", "profile"),
            ("002/frontal/01.jpg", "002", "original"),
        ]
    with pytest.raises(OsrankError, match="holds no photo such as Data/Images"):
        Cfp(root=data / "Images/001").read()


def test_a_table_gives_the_subjects_of_folders_their_groups(tmp_path):
    for subject in ("Ann_Lee", "0045", "Cy"):
        (tmp_path / "photos" / subject).mkdir(parents=True)
        Image.new("RGB", (8, 8)).save(tmp_path / "photos" / subject / "1.jpg")
    table = tmp_path / "groups.csv"
    table.write_text("Subject;Group\nANN LEE;Female\n45;male\nCy;N/A\nDi;female\n")
    dataset = Folders(root=tmp_path / "photos", groups=table).read()
    assert {s.subject: s.group for s in dataset.samples} == {
        "0045": "male",
        "Ann_Lee": "female",
        "Cy": "",
    }
    assert "no group: 1" in dataset.notes[-1]
    table.write_text("subject,group\nCy,a\ncy,b\n")
    with pytest.raises(OsrankError, match="line 3: 'cy' has two groups"):
        Folders(root=tmp_path / "photos", groups=table).read()
