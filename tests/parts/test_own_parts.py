"""A researcher's own parts, in sweeps and galleries. The pictures are drawn, not faces."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import yaml

import osrank
from osrank import Gallery, OsrankError
from osrank.conditions import Blur, Condition, Jpeg
from osrank.core.hashing import digest, file_digest
from osrank.deciders import Scorer
from osrank.sweep.composing import load_settings
from tests import commands
from tests.commands import assert_refused, in_process
from tests.parts.conftest import EXAMPLE
from tests.sweeps import SMALL, read_csv, run_ok, tracked

PARTS = ("dataset=booth", "align=middle", "matcher=mine")


@pytest.fixture
def data(lab, booth):
    return ("--config-dir", lab, *PARTS, f"dataset.root={booth}")


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_the_installed_example_sweeps_from_another_folder(tmp_path, booth):
    source, site = shutil.copytree(EXAMPLE, tmp_path / "source"), tmp_path / "site"
    install = ["install", "--quiet", "--no-index", "--no-build-isolation", "--target", site, source]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    shutil.rmtree(source)
    env = os.environ | {"PYTHONPATH": f"{site}:{os.environ.get('PYTHONPATH', '')}"}
    sweep = ["protocol=inout,earliest", "condition=grey,[dim,jpeg]", "decider=gap,gap_lenient,nac"]
    arguments = ("run", "-m", *PARTS, f"dataset.root={booth}", *sweep, "out=study")
    done = commands.osrank(*arguments, cwd=tmp_path, env=env)
    assert done.returncode == 0, done.stderr

    table = osrank.load_results(tmp_path / "study").table
    assert len(table) == 12
    assert (set(table.dataset), set(table.matcher)) == ({"booth"}, {"mine"})
    assert (set(table.condition), set(table.protocol)) == (
        {"grey", "dim+jpeg"},
        {"inout", "earliest"},
    )
    assert table.query("condition == 'dim+jpeg'").auroc.min() > 0.6
    assert table.query("protocol == 'inout' and decider == 'gap_lenient'").threshold.notna().all()
    assert "Lenient gap" in (tmp_path / "study/report.html").read_text()
    assert all("gap/auroc" in run.data.metrics for run in tracked(tmp_path))


def test_a_new_scorer_is_scored_as_written_and_its_settings_can_be_swept(lab, tmp_path):
    sweep = ("decider=gap,fusion_tuned", "+decider.gap.scorer.runners_up=1,5", "out=study")
    run_ok("-m", "-cd", lab, *SMALL, *sweep, cwd=tmp_path)
    results = osrank.load_results(tmp_path / "study")
    rows = results.table.query("decider == 'gap'")
    assert rows["decider.gap.scorer.runners_up"].tolist() == [1, 5]
    assert rows.threshold.is_unique and (rows.auroc > 0.9).all() and (rows.fpir < 0.1).all()
    assert "runners_up=5" in results.report.read_text()


class Spy(Scorer):
    """Keeps all that it is shown."""

    def fit(self, data):
        SEEN.append(len(data.training.mated))
        return {}

    def score(self, searches):
        SEEN.append(searches)
        return searches.by_prototype()


SEEN = []


def test_a_scorer_is_shown_no_test_label(tmp_path):
    (tmp_path / "decider").mkdir()
    config = {
        "_target_": f"{__name__}.Spy",
        "threshold": {"_target_": "osrank.deciders.Fixed", "value": 0.4},
    }
    (tmp_path / "decider/spy.yaml").write_text(yaml.safe_dump(config))
    run_ok("-cd", tmp_path, *SMALL, "decider=spy", cwd=tmp_path)
    trained_on, searches, *_ = SEEN
    assert (trained_on, len(searches)) == (160, 200)
    public = {name for name in dir(searches) if not name.startswith("_")}
    assert public == {"gallery", "vectors", "ranks", "select", "scored_by"} | {
        "by_image",
        "by_prototype",
        "by_reference",
        "cohort",
    }
    matches = searches.by_prototype()
    assert vars(matches).keys() == {"subject", "score", "top", "withheld"}
    assert np.count_nonzero(matches.withheld) == 80  # the training subjects' non-mated searches
    assert abs(matches.score[::2].mean() - matches.score[1::2].mean()) < 0.15  # 0.4 in their order


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("self.gain * crop", "self.gain * crop[::-1]"),
        ("nn.Tanh()", "nn.Sigmoid()"),
        ("self.share * min", "0.5 * self.share * min"),
        ("matches.top[:, 0] -", "2 * matches.top[:, 0] -"),
    ],
    ids=["condition", "matcher", "aligner", "scorer"],
)
def test_editing_a_part_never_returns_stale_results(data, lab, tmp_path, empty_cache, old, new):
    def scores():
        sys.modules.pop("mylab", None)  # as in a new process
        osrank.core.hashing._FIRST_SEEN.clear()
        done = run_ok(
            *data,
            "condition=dim",
            "decider=gap",
            "adapted.conditions=[]",
            "out=study",
            cwd=tmp_path,
        )
        (searches,) = tmp_path.glob("study/cells/*/searches.csv")
        return [row["gap.score"] for row in read_csv(searches)], "already done" in done.stderr

    before, _ = scores()
    assert scores() == (before, True)
    edit(lab.parent / "__init__.py", old, new)
    after, resumed = scores()
    assert (after != before, resumed) == (True, False)


def test_a_module_that_a_part_imports_counts_as_its_code(lab):
    helper = lab.parents[1] / "lab_helpers.py"
    helper.write_text("GAIN = 1\n")
    edit(lab.parent / "__init__.py", "import numpy as np", "import lab_helpers, numpy as np")
    before = Condition.option("dim", lab).code
    assert Condition.option("dim", lab).code == before
    helper.write_text("GAIN = 2\n")
    # Python may now hold either version, so nothing that this process makes is used again.
    assert len({before, Condition.option("dim", lab).code, Condition.option("dim", lab).code}) == 3
    assert Blur().code == ""


def test_an_unknown_transform_is_drawn_again_for_each_seed(data, lab, tmp_path):
    (lab / "condition/flip.yaml").write_text("_target_: albumentations.HorizontalFlip\np: 0.5\n")
    sweep = ("protocol=earliest", "condition=flip", "seed=0,1", "decider=cosine", "out=study")
    run_ok("-m", *data, *sweep, cwd=tmp_path)
    tables = map(read_csv, tmp_path.glob("study/cells/*/searches.csv"))
    first, second = ([row["cosine.score"] for row in table] for table in tables)
    assert 0.3 < np.mean(np.array(first) == second) < 0.7


def test_a_chain_applies_its_steps_in_order_with_their_own_settings(tmp_path):
    crop = np.random.default_rng(0).integers(256, size=(224, 224, 3), dtype=np.uint8)
    chain = load_settings(["condition=[blur,jpeg]", "condition.blur.sigma=2"]).condition
    assert (chain.label, chain.is_random) == ("blur+jpeg", False)
    np.testing.assert_array_equal(
        chain.apply(crop, 0), Jpeg().apply(Blur(sigma=2).apply(crop, 0), 0)
    )
    noisy = load_settings(["condition=[noise,blur]"]).condition
    assert ([step.sigma for step in noisy.steps], noisy.is_random) == ([40, 5], True)
    assert_refused(in_process("run", "condition=[blur,blurr]", cwd=tmp_path), "blurr")

    (tmp_path / "experiment").mkdir()
    overlay = "# @package _global_\ndefaults:\n  - override /condition: [noise, blur]\n"
    (tmp_path / "experiment/both.yaml").write_text(overlay)
    assert_refused(in_process("run", "-cd", ".", "experiment=both", cwd=tmp_path), "blur+jpeg")


def test_a_file_that_builds_on_an_option_by_its_kind_still_works(tmp_path):
    (tmp_path / "condition").mkdir()
    (tmp_path / "condition/soft.yaml").write_text("kind: blur\nsigma: 2\n")
    options = osrank.core.options.Options(tmp_path)
    assert load_settings(["condition=soft"], options).condition == Blur(sigma=2)


@pytest.mark.parametrize(
    ("group", "text", "words"),
    [
        ("condition", "_target_: albumentations.ToGrey", "cannot be imported"),
        ("condition", "_target_: albumentations.ToGray\nmethd: max", "methd"),
        ("condition", "_target_: albumentations.ToGray\np: 2", "cannot build"),
        ("condition", "_target_: albumentations.Normalize", "uint8"),
        ("condition", "_target_: mylab.Net", "subclass of osrank.conditions.Condition"),
        ("condition", "sigma: 3", "no _target_"),
        ("condition", "sigma: [3", "not valid YAML"),
        ("matcher", "_target_: mylab.Net\ndpeth: 5", "depth"),
        ("matcher", "_target_: torch.nn.Identity", "one vector for each"),
        ("matcher", "_target_: pathlib.Path", "must be an nn.Module"),
        ("matcher", "_target_: mylab.Net\ndepth: 2\nweights: absent.pt", "absent.pt"),
        ("decider", "_target_: mylab.Gap\nrunners_up: many", "decider.bad.scorer.runners_up=many"),
        ("protocol", "_target_: mylab.Earliest", "protocol.enrolled must be set"),
    ],
)
def test_a_wrong_config_fails_in_one_line(data, lab, tmp_path, group, text, words):
    (lab / group / "bad.yaml").write_text(text)
    assert_refused(in_process("run", *data, "decider=gap", f"{group}=bad", cwd=tmp_path), words)


@pytest.mark.parametrize("layers", ["bn", "partial", "adapter", "full"])
def test_any_module_can_be_fine_tuned(data, tmp_path, layers):
    tuning = (f"finetune=none,{layers}", "protocol=earliest", "decider=cosine", "out=study")
    run_ok("-m", *data, *tuning, "adapted.conditions=[]", "trainer.max_epochs=2", cwd=tmp_path)
    tables = map(read_csv, tmp_path.glob("study/cells/*/searches.csv"))
    plain, tuned = ([float(row["cosine.score"]) for row in table] for table in tables)
    assert 1e-6 < np.abs(np.subtract(plain, tuned)).max() < 0.3


@pytest.fixture
def enrolled(lab, booth, tmp_path):
    """A gallery with the example's aligner, matcher and decider, and a photo of person3."""
    for photo in booth.glob("*-[0-3].png"):
        (tmp_path / "photos" / photo.stem.partition("-")[0]).mkdir(parents=True, exist_ok=True)
        shutil.copy(photo, tmp_path / "photos" / photo.stem.partition("-")[0])
    done = in_process("enrol", "g", "photos", "-cd", lab, *PARTS[1:], "decider=gap", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    return tmp_path / "g", booth / "person3-5.png"


def test_a_gallery_remembers_own_parts_by_name(enrolled, lab):
    folder, probe = enrolled
    (answer,) = Gallery(folder, config_dir=lab).identify(probe, fpir=0.05)
    assert (answer.subject, answer.method) == ("person3", "gap")
    assert_refused(in_process("identify", folder, probe), "decider=gap", "--config-dir")
    assert Gallery(folder).info().matcher == "mine"
    assert Gallery(folder).remove("person3").images == 4  # erasing needs none of the parts


def test_a_gallery_takes_edited_code_only_while_it_gives_the_same_vectors(enrolled, lab):
    def identify(old, new):
        edit(lab.parent / "__init__.py", old, new)
        sys.modules.pop("mylab")
        return in_process("identify", *enrolled, "-cd", lab, "align=middle", "--fpir", 0.05)

    assert "IN THE GALLERY: person3" in identify("Too little light", "Dusk").stdout
    # Python reuses its bytecode after an edit that keeps the file's size and second.
    assert_refused(identify("maps - maps.mean", "maps + 2 * maps.mean"), "its code has changed")


TRAP = "import pathlib; pathlib.Path(__file__).with_suffix('.ran').touch(); Trap = dict"


def test_a_target_in_a_gallery_is_never_imported(enrolled, lab):
    folder, probe = enrolled
    (trap := lab.parents[1] / "trap.py").write_text(TRAP)
    saved = json.loads((folder / "gallery.json").read_text())
    recipe, hidden = saved["content"]["recipe"], {"_target_": "trap.Trap"}
    for part in (recipe["matcher"], recipe["align"], recipe["conditions"]["blur"]):
        part |= hidden
    saved["content"]["settings"] |= {
        "decider.gap._target_": "trap.Trap",
        "decider.gap.threshold._target_": "trap.Trap",
    }

    def use():
        saved["checksum"] = digest(saved["content"])
        (folder / "gallery.json").write_text(json.dumps(saved))
        return Gallery(folder, config_dir=lab).identify(
            probe, fpir=0.05, strangers=[probe.with_name("person4-5.png")]
        )

    assert use()[0].subject == "person3"
    for change in ({"depth": hidden}, {"depth": [hidden]}, {"kind": "../../../trap"}):
        recipe["matcher"] |= change
        with pytest.raises(OsrankError):
            use()
    assert not trap.with_suffix(".ran").exists()


def test_a_target_in_a_results_folder_is_never_imported(lab, tmp_path):
    (trap := lab.parents[1] / "trap.py").write_text(TRAP)
    run_ok("-cd", lab, *SMALL, "decider=gap,gap_lenient", "out=study", cwd=tmp_path)
    (cell,) = tmp_path.glob("study/cells/*")
    config, result = (
        yaml.safe_load((cell / "config.yaml").read_text()),
        json.loads((cell / "result.json").read_text()),
    )
    for part in (*config.values(), *(decider["scorer"] for decider in config["deciders"].values())):
        if isinstance(part, dict) and "kind" in part:
            part["_target_"] = "trap.Trap"
    config["trainer"]["_target_"], config["callbacks"] = (
        "trap.Trap",
        {"a": {"_target_": "trap.Trap"}},
    )
    (cell / "config.yaml").write_text(yaml.safe_dump(config))
    result["files"]["config.yaml"] = file_digest(cell / "config.yaml")
    (cell / "result.json").write_text(json.dumps(result))

    for name in ("gap", "gap_lenient"):
        assert osrank.load_decider(cell, name, lab).threshold == pytest.approx(
            result["metrics"][name]["threshold"]
        )
    assert in_process("report", tmp_path / "study").returncode == 0
    assert not trap.with_suffix(".ran").exists()
    with pytest.raises(OsrankError, match="--config-dir"):
        osrank.load_decider(cell, "gap")
