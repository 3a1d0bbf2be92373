"""From score lists to a report and to decisions, and from vectors to other tools' files."""

import csv
import io
import json
import subprocess
import venv

import numpy as np
import pytest

from osrank.core.errors import OsrankError
from osrank.datasets import Embeddings
from osrank.experiment.cell import Cell
from osrank.experiment.inputs import Inputs
from osrank.sweep.composing import load_settings
from tests.commands import assert_refused, in_process
from tests.datasets.score_layouts import HEADER, frte, study, table, write
from tests.sweeps import read_csv, run_ok, save_vectors

QUICK = ("mlp.epochs=30", "mlp.folds=2", "protocol.fpir=0.05")


def cell_of(*overrides):
    """A cell's metrics and the rows of its searches.csv, without a sweep around it."""
    settings, inputs = load_settings([*QUICK, *overrides]), Inputs()
    inputs.check(settings)
    result, files = Cell(settings, inputs, settings.out).run()
    return result, list(csv.DictReader(io.StringIO(files["searches.csv"].decode())))


def on(reader):
    return "dataset=scores", f"dataset.path={reader.path}"


@pytest.fixture(scope="module")
def from_vectors(tmp_path_factory):
    """The folder of a run on vectors that are noisy enough to give errors."""
    folder, random = tmp_path_factory.mktemp("vectors"), np.random.default_rng(1)
    save_vectors(folder / "v.npz", 100, edit=lambda v: v.__iadd__(random.normal(size=v.shape)))
    data = "dataset=embeddings", f"dataset.path={folder / 'v.npz'}"
    deciders = "decider=rank_mlp,mean,max_score_tuned,fusion_tuned"
    run_ok(*data, *QUICK, deciders, "out=study", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def vendor(tmp_path_factory):
    """A run on top-20 lists of whole numbers, and the study that they come from."""
    folder, data = tmp_path_factory.mktemp("vendor"), study(120, 30, images=4, noise=0.7)
    data.scores = (5000 + 4999 * data.scores).round()
    rows = [("failed", "s0", "", "", "", ""), *data.rows(20)]
    path = write(folder / "lists.csv", rows, HEADER)
    run_ok("dataset=scores", f"dataset.path={path}", *QUICK, "out=study", cwd=folder)
    return folder, data


def exported(folder, name, *options):
    done = in_process("export", "study", name, *options, cwd=folder)
    assert (done.returncode, done.stderr) == (0, "")
    return folder / name


def test_a_full_matrix_gives_the_ranks_and_decisions_of_the_vectors(from_vectors):
    path = exported(from_vectors, "all.csv", "--format", "lists")
    deciders = "decider=rank_mlp,mean,max_score_tuned"
    _, searches = cell_of("dataset=scores", f"dataset.path={path}", deciders)
    expected = read_csv(next(from_vectors.glob("study/cells/*/searches.csv")))
    assert {search.pop("censored") for search in searches} == {"0"}
    assert searches == [{key: row[key] for key in searches[0]} for row in expected]


def test_cut_lists_censor_the_ranks_beyond_them(from_vectors):
    path = exported(from_vectors, "top.csv", "--format", "lists", "--top", "20")
    result, searches = cell_of("dataset=scores", f"dataset.path={path}", "decider=mean")
    assert "Every search reads 16" in result.notes[0]
    assert result.metrics["mean"]["miss_at_rank_50"] is None
    expected = read_csv(next(from_vectors.glob("study/cells/*/searches.csv")))
    for search, whole in zip(searches, expected, strict=True):
        ranks = [whole[f"rank_{n}"] if int(whole[f"rank_{n}"]) <= 16 else "" for n in (1, 2, 3)]
        assert [search[f"rank_{n}"] for n in (1, 2, 3)] == ranks
        assert int(search["censored"]) == ranks.count("")


def test_exported_vectors_are_the_cells_own(from_vectors):
    again, first = (
        Embeddings(path=path).read()
        for path in (exported(from_vectors, "x.npz"), from_vectors / "v.npz")
    )
    assert [s.role for s in again.samples] == (["gallery"] * 4 + ["probe"]) * 100
    for one, other in zip(again.samples, first.samples, strict=True):
        vector = first.vectors["original"][other.row]
        assert again.vectors["original"][one.row] == pytest.approx(vector, abs=1e-5)


def test_an_exported_bob_file_gives_the_cells_own_rates(from_vectors):
    path = exported(from_vectors, "scores.csv")
    result, _ = cell_of("dataset=scores", f"dataset.path={path}", "protocol=openset")
    rows = {row["decider"]: row for row in read_csv(from_vectors / "study/results.csv")}
    for metric in ("n_mated", "n_nonmated", "dir_at_far_0.1", "auroc", "miss_at_rank_1"):
        assert result.metrics["max_score"][metric] == float(rows["max_score_tuned"][metric])


BOB = """
import json, sys
import bob.measure
from bob.bio.base.score import load
searches, threshold = load.cmc(sys.argv[1]), float(sys.argv[2])
mated = [search for search in searches if search[1] is not None]
cmc = bob.measure.cmc(mated)
print(json.dumps({
    "n_mated": len(mated),
    "n_nonmated": len(searches) - len(mated),
    "fpir": bob.measure.false_alarm_rate(searches, threshold),
    "fnir": 1 - bob.measure.detection_identification_rate(searches, threshold),
    "miss_at_rank_1": 1 - cmc[0],
    "miss_at_rank_10": 1 - cmc[9],
}))
"""


@pytest.mark.slow
def test_bobs_own_reader_and_metrics_agree(from_vectors, vendor, tmp_path):
    """bob needs NumPy 1, so it gets an environment of its own."""
    builder = venv.EnvBuilder(with_pip=True)
    builder.create(tmp_path / "bob")
    python = builder.ensure_directories(tmp_path / "bob").env_exec_cmd
    wanted = ["bob.bio.base==8.1.1", "scikit-learn<1.6"]  # bob's dask-ml fails on later ones
    install = [python, "-m", "pip", "install", "-q", "--no-compile", *wanted]
    subprocess.run(install, check=True)
    cases = (from_vectors, "fusion_tuned", ["--fused"]), (vendor[0], "max_score_tuned", [])
    for folder, decider, options in cases:
        row = next(r for r in read_csv(folder / "study/results.csv") if r["decider"] == decider)
        command = [python, "-c", BOB, exported(folder, "bob.csv", *options), row["threshold"]]
        theirs = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        assert theirs == pytest.approx({key: float(row[key]) for key in theirs}, abs=1e-6)
        assert 0 < theirs["fnir"] < 1


def test_every_decider_that_needs_no_vectors_runs_with_the_usual_report(vendor):
    rows = {row["decider"]: row for row in read_csv(vendor[0] / "study/results.csv")}
    scores = ("max_score", "fusion", "max_score_tuned", "fusion_tuned", "nac_tuned")
    assert list(rows) == ["rank_mlp", "mean", "median", *scores]
    assert min(float(row["accuracy"]) for row in rows.values()) > 0.6
    searches = read_csv(next(vendor[0].glob("study/cells/*/searches.csv")))
    assert [(s["mated"], s["fusion.accepted"]) for s in searches if s["probe"] == "failed"] == [
        ("1", "0")
    ]
    assert {s["split"] for s in searches if int(s["subject"][1:]) >= 120} == {"test"}  # strangers
    trained = [s for s in searches if (s["split"], s["mated"]) == ("train", "0")]
    assert sum(s["fusion.accepted"] == "1" for s in trained) == int(0.05 * (len(trained) + 1)) - 1
    page = (vendor[0] / "study/report.html").read_text("utf-8")
    assert "Rank patterns" in page
    assert "s0/0.jpg" not in page


def test_no_decision_depends_on_the_scale_of_the_scores(tmp_path):
    data, decisions = study(60, 0, images=4), []
    data.scores = (64 * data.scores).round() / 64
    for scores in (data.scores, 8192 * data.scores + 9000, 2 - 2 * data.scores):
        rows = zip(
            data.rows(20),
            np.take_along_axis(scores, np.argsort(-data.scores, 1, kind="stable"), 1)[
                :, :20
            ].ravel(),
            strict=True,
        )
        path = write(tmp_path / "l.csv", [(*row[:4], score) for row, score in rows], HEADER[:5])
        _, searches = cell_of("dataset=scores", f"dataset.path={path}", "mlp.epochs=2")
        decisions.append([[v for k, v in s.items() if k.endswith("accepted")] for s in searches])
    assert decisions[0] == decisions[1] == decisions[2]


@pytest.mark.parametrize(
    ("top", "override", "message"),
    [
        (20, "decider=adapted", "needs face vectors"),
        (20, "protocol.enrolled=2", "come with their gallery"),
        (20, "protocol=fewshot", "cannot use score lists"),
        (20, "condition=blur", "a condition that its `condition` column names"),
        (20, "matcher=adaface", "use matcher=saved"),
        (1, "seed=0", "too short to strike out the mates"),
    ],
)
def test_what_lists_cannot_give_is_refused(tmp_path, top, override, message):
    with pytest.raises(OsrankError, match=message):
        cell_of(*on(table(tmp_path, study(noise=0.3), top)), override)


@pytest.mark.parametrize("decider", ["rank_mlp", "median", "fusion", "nac_tuned"])
def test_decide_answers_unlabelled_lists_as_the_cell_did(vendor, tmp_path, decider):
    folder, data = vendor
    (cell,) = folder.glob("study/cells/*")
    rows = [(r[0], *r[2:5]) for r in data.rows(20)[::-1]] + [("failed", "", "", "")]
    path = write(tmp_path / "new.csv", rows, ["probe", *HEADER[2:5]])
    done = in_process("decide", cell, path, "--decider", decider, "--json")
    answers = {each["probe"]: each for each in map(json.loads, done.stdout.splitlines())}
    assert answers.pop("failed")["decision"] == "no_candidates"
    searches = {s["probe"]: s for s in read_csv(cell / "searches.csv")[::-1]}  # each one's first
    assert len(answers) == 150
    for name, answer in answers.items():
        candidate, accepted = (searches[name][f"{decider}.{k}"] for k in ("candidate", "accepted"))
        assert answer["score"] == pytest.approx(float(searches[name][f"{decider}.score"]))
        assert (answer["decision"] != "not_in_gallery") == (accepted == "1")
        assert answer["subject"] == (candidate if answer["decision"] == "in_gallery" else None)


def test_decide_reads_other_layouts_and_names_nobody_on_a_tie(vendor, tmp_path):
    folder, data = vendor
    new = type(data)(data.scores[:2].copy(), [("=1+1", ""), ("tie", "")], data.candidates)
    new.scores[:, :4] = new.scores[1, 4:8] = 9900
    reader = frte(tmp_path, new, 20)
    arguments = "decide", folder / "study", reader.path, f"dataset.subjects={reader.subjects}"
    rows = list(csv.DictReader(io.StringIO(in_process(*arguments, "--csv").stdout)))
    assert [(row["probe"], row["decision"], row["subject"]) for row in rows] == [
        ("'=1+1", "in_gallery", "s0"),
        ("tie", "undecided", ""),
    ]
    assert "of strangers and missed" in in_process(*arguments).stdout


@pytest.mark.parametrize(
    ("change", "top", "message"),
    [
        (lambda score: score / 9999, 20, "another scale"),
        (lambda score: score * 10, 20, "another scale"),
        (lambda score: 9999 - score, 20, "another scale"),
        (float, 10, "lists of length 10, and the decider was fitted on the top 20"),
        (float, 50, "lists of length 50"),
    ],
)
def test_decide_refuses_another_scale_or_length(vendor, tmp_path, change, top, message):
    rows = [(*row[:4], change(row[4])) for row in vendor[1].rows(top)]
    path = write(tmp_path / "new.csv", rows, HEADER[:5])
    assert_refused(in_process("decide", vendor[0] / "study", path), message)


def test_decide_needs_a_cell_that_was_fitted_on_lists(from_vectors, vendor):
    done = in_process("decide", from_vectors / "study", vendor[0] / "lists.csv")
    assert_refused(done, "fitted on vectors")
    assert_refused(in_process("export", "study", "v.npz", cwd=vendor[0]), "needs face vectors")
