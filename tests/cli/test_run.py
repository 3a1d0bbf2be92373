"""`osrank run` from start to finish, on simulated vectors."""

from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
import yaml
from mlflow import MlflowClient
from sklearn.metrics import roc_auc_score

from osrank.deciders.contract import Thresholded
from osrank.experiment.cell import Cell
from osrank.report.build import build_report
from tests.commands import assert_refused, in_process, osrank
from tests.report import reading
from tests.sweeps import SMALL, read_csv, run_ok, save_vectors, tracked

SWEEP = ("-m", *SMALL, "condition=original,blur", "seed=0,1")
COLUMNS = (
    "dataset,group,condition,matcher,seed,decider,accuracy,fpir,fnir,auroc,fnir_at_fpir_0.01,"
    "n_mated,n_nonmated,"
)
DECIDERS = "rank_mlp mean median max_score fusion max_score_tuned fusion_tuned nac_tuned adapted"
SAVED = ("dataset=embeddings", "dataset.path=faces.npz", "mlp.epochs=2", "out=study")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    return folder, run_ok(*SWEEP, "out=study", cwd=folder)


def test_results_have_a_row_for_each_cell_and_decider(finished):
    folder, done = finished
    table = folder / "study" / "results.csv"
    assert table.read_text().startswith(COLUMNS)
    assert [(row["condition"], row["seed"], row["decider"]) for row in read_csv(table)] == [
        (condition, seed, decider)
        for condition in ("original", "blur")
        for seed in "01"
        for decider in DECIDERS.split()
    ]
    assert "SIMULATED" in done.stdout
    assert "study/results.csv" in done.stdout
    assert "[4/4] blur seed=1 sim_good cf simulated" in done.stderr
    assert "simulated" in (folder / "study" / "report.html").read_text().lower()


def test_the_metrics_follow_from_the_saved_searches(finished):
    study = finished[0] / "study"
    for row in read_csv(study / "results.csv"):
        searches = read_csv(study / "cells" / row["cell"] / "searches.csv")
        test = [search for search in searches if search["split"] == "test"]
        mated = np.array([search["mated"] == "1" for search in test])
        scores = [float(search[f"{row['decider']}.score"]) for search in test]
        assert float(row["auroc"]) == pytest.approx(roc_auc_score(mated, scores), abs=1e-6)
        if row["accuracy"]:
            accepted = np.array([search[f"{row['decider']}.accepted"] == "1" for search in test])
            right = np.array([s[f"{row['decider']}.candidate"] == s["subject"] for s in test])
            got = [float(row[name]) for name in ("accuracy", "fpir", "fnir")]
            misses = ~(accepted & right)[mated]
            want = [(accepted == mated).mean(), accepted[~mated].mean(), misses.mean()]
            assert got == pytest.approx(want, abs=1e-6)


def test_a_cell_keeps_its_config_and_a_model_without_pickle(finished):
    study = finished[0] / "study"
    cell = study / "cells" / read_csv(study / "results.csv")[-1]["cell"]
    assert yaml.safe_load((cell / "config.yaml").read_text())["condition"]["sigma"] == 5
    weights = safetensors.numpy.load_file(cell / "rank_mlp.safetensors")
    assert weights["raw3.hidden1.weight"].shape == (3, 16)


def test_mlflow_has_a_run_for_each_cell_and_a_summary(finished):
    folder, _ = finished
    runs, rows = tracked(folder), read_csv(folder / "study" / "results.csv")
    assert [run.info.status for run in runs] == ["FINISHED"] * 4
    last = runs[-1]
    assert last.info.run_name == "blur seed=1 sim_good cf simulated"
    assert [last.data.params[key] for key in ("group", "condition", "matcher")] == [
        *("cf", "blur", "sim_good")
    ]
    for row in rows[-9:]:
        assert last.data.metrics[f"{row['decider']}/auroc"] == float(row["auroc"])
    client = MlflowClient(f"sqlite:///{folder / 'outputs' / 'mlflow.db'}")
    assert len(client.get_metric_history(last.info.run_id, "mlp/fold9/loss")) == 2
    fold = int(last.data.metrics["mlp/saved/fold"])
    assert last.data.metrics["mlp/saved/loss"] == last.data.metrics[f"mlp/fold{fold}/loss"]
    (summary,) = tracked(folder, kind="summary")
    for run, files in (
        (last, "config.yaml rank_mlp rank_mlp.safetensors"),
        (summary, "report.html results.csv"),
    ):
        assert [file.path for file in client.list_artifacts(run.info.run_id)] == files.split()


def test_parallel_jobs_in_an_empty_folder_give_the_same_table(finished, tmp_path):
    launcher = ("hydra/launcher=joblib", "hydra.launcher.n_jobs=2")
    done = osrank("run", *launcher, *SWEEP, "out=study", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    serial = (finished[0] / "study" / "results.csv").read_bytes()
    assert (tmp_path / "study" / "results.csv").read_bytes() == serial
    assert [run.info.status for run in tracked(tmp_path)] == ["FINISHED"] * 4


def test_names_stay_out_of_mlflow_and_stay_text_in_tables(tmp_path):
    save_vectors(tmp_path / "faces.npz", name="=SECRET{}")
    run_ok(*SAVED, cwd=tmp_path)
    for path in (tmp_path / "outputs").rglob("*"):
        assert path.is_dir() or b"SECRET" not in path.read_bytes(), path
    (searches,) = (tmp_path / "study").rglob("searches.csv")
    assert read_csv(searches)[0]["subject"] == "'=SECRET0"
    assert searches.stat().st_mode & 0o077 == 0


def test_a_rerun_does_only_what_is_missing_changed_or_damaged(tmp_path):
    save_vectors(tmp_path / "faces.npz")
    sweep = ("-m", *SAVED, "decider=median,fusion_tuned")
    run_ok(*sweep, "seed=0,1", cwd=tmp_path)
    assert run_ok(*sweep, "seed=0,1,2", cwd=tmp_path).stderr.count("already done") == 2
    assert (len(tracked(tmp_path)), len(tracked(tmp_path, kind="summary"))) == (3, 1)

    table = (tmp_path / "study" / "results.csv").read_bytes()
    first, second, _ = sorted((tmp_path / "study" / "cells").iterdir())
    (first / "searches.csv").write_text("probe\n")
    (second / "result.json").write_text("{")
    assert_refused(in_process("report", "study", cwd=tmp_path), "searches.csv")
    assert run_ok(*sweep, "seed=0,1,2", cwd=tmp_path).stderr.count("already done") == 1
    assert (tmp_path / "study" / "results.csv").read_bytes() == table

    assert "already done" not in run_ok(*sweep, "protocol.enrolled=3", cwd=tmp_path).stderr
    save_vectors(tmp_path / "faces.npz", seed=1)
    assert "already done" not in run_ok(*sweep, "seed=0,1,2", cwd=tmp_path).stderr
    assert (tmp_path / "study" / "results.csv").read_bytes() != table


def test_a_failed_cell_is_marked_and_the_others_finish(tmp_path, monkeypatch):
    run = Cell.run

    def fail_at_seed_1(cell):
        if cell.settings.seed == 1:
            raise RuntimeError("out of luck")
        return run(cell)

    monkeypatch.setattr(Cell, "run", fail_at_seed_1)
    done = in_process(
        "run", *SMALL, "-m", "seed=0,1,2", "decider=median", "out=study", cwd=tmp_path
    )
    assert done.returncode == 1
    assert done.stderr.index("out of luck") < done.stderr.index("[3/3]")
    assert "1 of 3 cells failed" in done.stderr.splitlines()[-1]
    assert "PARTIAL: 2 of 3" in done.stdout
    (error,) = (tmp_path / "study").rglob("error.txt")
    assert error.stat().st_mode & 0o077 == (tmp_path / "study/.hydra").stat().st_mode & 0o077 == 0
    assert [run.info.status for run in tracked(tmp_path)] == ["FINISHED", "FAILED", "FINISHED"]
    assert "partial" in tracked(tmp_path, kind="summary")[0].info.run_name
    assert [row["seed"] for row in read_csv(tmp_path / "study" / "results.csv")] == ["0", "2"]


def test_a_cell_that_the_data_cannot_give_is_named_before_any_other_runs(tmp_path):
    save_vectors(tmp_path / "faces.npz")
    done = in_process(
        "run", "-m", *SAVED, "decider=median", "condition=original,blur", cwd=tmp_path
    )
    assert done.stderr.startswith("1 of 2 cells will fail")
    assert_refused(done, "blur")
    assert [run.info.status for run in tracked(tmp_path)] == ["FINISHED", "FAILED"]


def test_a_study_of_twenty_leaves_empty_what_it_cannot_support(tmp_path):
    save_vectors(tmp_path / "faces.npz", subjects=20)
    run_ok(*SAVED, cwd=tmp_path)
    rows = {row["decider"]: row for row in read_csv(tmp_path / "study" / "results.csv")}
    assert "adapted" not in rows
    assert rows["rank_mlp"]["n_mated"] == "4"
    assert rows["fusion_tuned"]["accuracy"] != ""
    assert rows["fusion_tuned"]["fnir_at_fpir_0.01"] == rows["max_score"]["accuracy"] == ""


def nan_in_row_7(vectors):
    vectors[7, 3] = np.nan


@pytest.mark.parametrize(
    ("vectors", "overrides", "words"),
    [
        ({}, ["dataset.path=absent.npz"], ["absent.npz"]),
        ({"edit": nan_in_row_7}, [], ["NaN", "person1/2.jpg"]),
        ({"subjects": 2}, [], ["too few eligible subjects"]),
        ({"images": 4}, [], ["too few eligible subjects", "protocol.enrolled"]),
        ({}, ["group=cf"], ["no group 'cf'"]),
        ({}, ["condition=sunglasses"], ["sunglasses"]),
        ({}, ["matcher=adaface"], ["matcher=saved"]),
        ({}, ["decider=caface"], ["matcher=caface"]),
        ({}, ["protocol=fewshot", "finetune=bn"], ["saved"]),
        ({}, ["protocol=openset", "protocol.roles=absent.csv"], ["absent.csv"]),
        ({}, ["-m", "dataset.path=faces.npz,absent.npz"], ["absent.npz"]),
        ({}, ["-m", "out=q${seed}", "seed=0,1"], ["same for every cell"]),
        ({}, ["+trainer.max_epoch=3"], ["max_epoch"]),
        ({}, ["callbacks=early_stopping", "+callbacks.early_stopping.patient=3"], ["patient"]),
        ({}, ["hydra.run.dir=elsewhere"], ["out and hydra.run.dir"]),
        ({}, ["-m", "seed=range(1000000000)"], ["1,000,000,000 cells", "limit is 100,000"]),
        ({}, ["-m", "seed=shuffle(range(999))", "mlp.dropout=range(0,1,1e-3)"], ["999,000"]),
        ({}, ["multirun=simulated", "seed=range(1000)"], ["104,000 cells"]),
        ({}, ["-m", "seed=range(0,5,0)"], ["never ends"]),
        ({}, ["-m", "seed=range(0)"], ["seed no value"]),
        ({}, ["hydra/launcher=slurm_cpu"], ["SQLite", "tracking.uri"]),
    ],
)
def test_bad_input_is_one_line_and_starts_nothing(tmp_path, vectors, overrides, words):
    save_vectors(tmp_path / "faces.npz", **vectors)
    done = in_process("run", *SAVED, *overrides, cwd=tmp_path)
    assert_refused(done, *words)
    assert len(done.stderr.splitlines()) == 1
    assert [path.name for path in tmp_path.iterdir()] == ["faces.npz"]


def test_results_that_are_not_osranks_are_never_overwritten(tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    assert_refused(in_process("run", *SMALL, "out=.", cwd=tmp_path), "out=")
    assert (tmp_path / "results.csv").read_text() == "mine"


def test_transfer_fits_on_the_other_condition_and_tests_on_its_own(tmp_path):
    swept = ("condition=original,blur", "protocol.train_condition=null,original")
    run_ok("-m", *SMALL, *swept, "decider=fusion_tuned", "out=study", cwd=tmp_path)
    clean, clean_on_clean, blur, blur_on_clean = read_csv(tmp_path / "study" / "results.csv")
    assert clean["accuracy"] == clean_on_clean["accuracy"]
    assert blur_on_clean["train_accuracy"] == clean["train_accuracy"] != blur["train_accuracy"]
    assert blur_on_clean["auroc"] == blur["auroc"]
    assert blur_on_clean["protocol.train_condition"] == "original"


@pytest.mark.parametrize(
    ("overrides", "deciders"),
    [
        (["protocol=openset"], "rank_mlp max_score fusion nac adapted"),
        (["protocol=fewshot", "dataset.images=12"], "cosine nac rank_mlp adapted"),
        (["protocol.train_group=cm"], DECIDERS),
        (["protocol.split=row", "protocol.enrolled=2"], DECIDERS),
        (
            ["protocol.uneven=true", "protocol.enrolled=6", "dataset.images=7"],
            DECIDERS.replace("mean median ", ""),
        ),
    ],
)
def test_a_protocol_evaluates_every_decider_that_fits_it(tmp_path, overrides, deciders):
    run_ok(*SMALL, "dataset.scale=0.3", *overrides, "out=study", cwd=tmp_path)
    rows = read_csv(tmp_path / "study" / "results.csv")
    assert [row["decider"] for row in rows] == deciders.split()
    assert min(float(row["auroc"]) for row in rows) > 0.7


def test_a_roles_table_keeps_its_duplicates_and_counts_the_enrolled_ones(tmp_path):
    def copy_rows(vectors):
        vectors[195], vectors[196] = vectors[190], vectors[0]  # another stranger's; an enrolled one

    save_vectors(tmp_path / "faces.npz", edit=copy_rows)
    roles = [
        f"person{subject}/{image}.jpg,"
        + ("stranger" if subject >= 30 else "gallery" if image < 4 else "mated")
        for subject in range(40)
        for image in range(5)
    ]
    (tmp_path / "roles.csv").write_text("\n".join(["key,role", *roles]))
    table = ("protocol=openset", "protocol.roles=roles.csv")
    done = run_ok(*SAVED, *table, "decider=fusion", cwd=tmp_path)
    assert "a copy of an enrolled photo: 1." in done.stdout
    (row,) = read_csv(tmp_path / "study" / "results.csv")
    assert (row["n_nonmated"], row["gallery_images"]) == ("50", "120")


@pytest.mark.parametrize("name", ["why?", "a%20b"])
def test_a_folder_that_mlflow_would_misread_is_refused(tmp_path, name):
    (tmp_path / name).mkdir()
    assert_refused(in_process("run", *SMALL, cwd=tmp_path / name), "tracking.uri")
    assert list(tmp_path.rglob("*")) == [tmp_path / name]


def test_the_store_can_lie_in_a_folder_with_an_odd_name(tmp_path):
    folder = tmp_path / "Zoë's 100% (new) #2"
    folder.mkdir()
    run_ok(*SMALL, "decider=median", cwd=folder)
    assert [run.info.status for run in tracked(folder)] == ["FINISHED"]
    assert list(tmp_path.iterdir()) == [folder]
    assert list((folder / "outputs" / "mlflow-artifacts").rglob("report.html"))


@pytest.mark.parametrize(
    "overrides",
    [
        ["hydra.run.dir=my runs/a"],
        ["-m", "seed=0,1", "hydra.sweep.dir=my runs/${now:%H-%M-%S_%f}"],
        ["-m", "seed=0,1", "out=my runs/${now:%H-%M-%S_%f}"],
    ],
)
def test_hydras_own_settings_name_the_results_folder(tmp_path, overrides):
    run_ok(*SMALL, "decider=median", *overrides, cwd=tmp_path)
    (plan,) = tmp_path.rglob("sweep.json")
    assert plan.parents[1] == tmp_path / "my runs"
    assert plan.with_name("results.csv").exists()


def test_a_setting_may_follow_a_swept_one(tmp_path):
    run_ok(
        "-m", *SMALL, "decider=median", "seed=0,1", "dataset.seed=${seed}", "out=s", cwd=tmp_path
    )
    assert [row["dataset.seed"] for row in read_csv(tmp_path / "s/results.csv")] == ["0", "1"]


def test_undecided_searches_are_counted_everywhere(tmp_path, monkeypatch):
    decide = Thresholded.decide

    def undecided_about_every_third(decider, searches):
        decisions = decide(decider, searches)
        third = np.arange(len(decisions.threshold)) % 3 == 0
        return replace(decisions, threshold=np.where(third, np.nan, decisions.threshold))

    monkeypatch.setattr(Thresholded, "decide", undecided_about_every_third)
    done = run_ok(*SMALL, "decider=fusion_tuned", "out=study", cwd=tmp_path)
    (row,) = read_csv(tmp_path / "study/results.csv")
    searches = read_csv(tmp_path / "study/cells" / row["cell"] / "searches.csv")
    assert [s["fusion_tuned.undecided"] for s in searches] == list("100" * 67)[:200]
    undecided = [s for s in searches[::3] if s["split"] == "test"]
    strangers = sum(search["mated"] == "0" for search in undecided)
    assert 0 < strangers < len(undecided)
    assert {search["fusion_tuned.accepted"] for search in undecided} == {"0"}
    assert (row["n_undecided"], row["n_nonmated_undecided"]) == (
        f"{len(undecided)}",
        f"{strangers}",
    )
    assert f"Undecided test searches: fusion_tuned {len(undecided)} of 40" in done.stdout

    report = build_report([tmp_path / "study"])
    assert f"({len(undecided)} of 40)" in reading.prose(report)
    counts = [entry.text for entry in reading.table(report, "undecided").rows[0].entries]
    assert counts == [f"{len(undecided) - strangers} of 20", f"{strangers} of 20"]
    assert reading.table(report, "undecided").heads == ["Enrolled people", "Strangers"]


def test_a_decider_with_too_few_subjects_leaves_every_search_undecided(tmp_path):
    save_vectors(tmp_path / "faces.npz", subjects=20)
    run_ok(*SAVED, "decider=max_score,fusion_tuned", cwd=tmp_path)
    assert [row["n_undecided"] for row in read_csv(tmp_path / "study/results.csv")] == ["8", "0"]
    assert "Undecided searches" in (tmp_path / "study/report.html").read_text()
