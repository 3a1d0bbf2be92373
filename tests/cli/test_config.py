import subprocess
import sys
from pathlib import Path

import pytest

from osrank.core.errors import OsrankError
from osrank.core.options import BUILT_IN, HOME, Options
from osrank.core.parts import locate
from osrank.core.schema import DeciderSettings
from osrank.matchers import Onnx
from osrank.protocols import InOut
from osrank.sweep.composing import load_config, load_settings
from osrank.sweep.grids import expand, split_request
from osrank.sweep.hydra_app import PART_GROUPS, HydraApp
from tests.commands import assert_refused, in_process

OPTIONS = sorted(path for group in PART_GROUPS for path in HOME.glob(f"conf/{group}/*.yaml"))


@pytest.mark.parametrize("path", OPTIONS, ids=lambda path: f"{path.parent.name}={path.stem}")
def test_an_option_lists_every_setting_and_python_repeats_no_default(path):
    group, name = path.parent.name, path.stem
    config = load_config([f"{group}={name}"], BUILT_IN)[group]
    assert config == BUILT_IN.read(group, name) | {"kind": name}  # as read without Hydra
    fields = locate(config.pop("_target_")).model_fields
    assert config.keys() == fields.keys()
    assert [key for key, field in fields.items() if not field.is_required()] == ["kind"]


def test_python_callers_get_the_defaults_of_the_command_line():
    settings = load_settings(
        ["dataset=folders", "dataset.root=x", "matcher=onnx", "matcher.weights=w"]
    )
    assert {name: getattr(settings, name) for name in DeciderSettings.model_fields} == dict(
        DeciderSettings()
    )
    assert (settings.matcher, settings.protocol) == (Onnx(weights="w"), InOut())


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("seeed=1", "did you mean seed?"),
        ("mlp.dropuot=0", "did you mean mlp.dropout?"),
        ("model.depth=5", "no setting model.depth; `osrank run --cfg job`"),
        ("epochs=5", "did you mean mlp.epochs?"),
        ("condition.sigma=3", "no setting condition.sigma"),
        ("+mlp.width=3", "mlp.width=3"),
        ("condition=blurr", "choose from blur, camera, captured"),
        ("mlp.dropout=high", "mlp.dropout=high"),
        ("protocol.test_share=1.5", "protocol.test_share=1.5"),
        ("decider=best", "rank_mlp"),
        ("dataset=folders", "dataset.root must be set"),
        ("seed=1,2", "-m"),
        ("seed", "KEY=VALUE"),
        ("multirun=evidence", "paths.lfw_gender must be set; add paths.lfw_gender=..."),
        ("multirun=nope", "rank_dim"),
        ("tracking.uri=file:///tmp/mlruns", "tracking.uri"),
    ],
)
def test_a_typo_fails_in_one_line(tmp_path, override, message):
    done = in_process("run", override, cwd=tmp_path)
    assert_refused(done, message)
    assert len(done.stderr.splitlines()) == 1
    assert not list(tmp_path.iterdir())


def test_help_and_typos_do_not_import_the_heavy_libraries():
    script = (
        "import sys; from osrank.cli.main import main\n"
        "main(['--help']); main(['run', 'seeed=1']); main(['run', 'mlp.dropout=2'])\n"
        "sys.exit(str({'torch', 'mlflow', 'numpy', 'pandas'} & set(sys.modules)))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stderr.splitlines()[-1] == "set()"


@pytest.mark.parametrize("name", ["2024_01", "a=b (copy)", "Zoë's [1]", "a,b", "true", "back\\"])
def test_a_path_is_taken_as_typed(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).mkdir()
    settings = load_settings(["dataset=folders", f"dataset.root={name}", f"out={name}/new"])
    assert (settings.dataset.root, settings.out) == (Path(name), Path(name, "new"))


def test_each_sort_of_data_has_its_own_default_matcher():
    assert load_settings([]).matcher.label == "sim_good"
    assert load_settings(["dataset=embeddings", "dataset.path=x"]).matcher.label == "saved"
    photos = load_settings(["dataset=folders", "dataset.root=x", "weights.adaface=a.ckpt"])
    assert (photos.matcher.label, photos.align.label) == ("adaface", "yunet")
    assert photos.matcher.weights == Path("a.ckpt")


def cells_of(*arguments, config_dir=None):
    grids = expand(HydraApp(Options(config_dir)), split_request(arguments)[1], multirun=True)
    return [cell.planned() for grid in grids for cell, _ in grid.cells]


NEEDS = {"morph": ["dataset.root=x"], "mfad": ["dataset.path=x"]}
NEEDS["evidence"] = ["paths.lfw_gender=x", "paths.cfp=x", "weights.onnx=x"]
PAPER_SIZES = {"morph": 64, "mfad": 40, "simulated": 104}


@pytest.mark.parametrize("name", sorted(path.stem for path in (HOME / "multirun").glob("*.yaml")))
def test_a_shipped_sweep_gives_distinct_cells(name):
    cells = cells_of(f"multirun={name}", "seed=0", *NEEDS.get(name, []))
    assert len({cell.id for cell in cells}) == len(cells) > 1
    assert len(cells) == PAPER_SIZES.get(name, len(cells))


def test_the_users_overrides_replace_a_sweeps_own():
    cells = cells_of("multirun=simulated", "group=cf", "condition=blur", "matcher=sim_weak")
    assert [cell.labels["dataset"] for cell in cells] == ["simulated", "simulated_mfad"]


def test_users_can_bring_their_own_sweeps_and_overlays(tmp_path):
    (tmp_path / "mine.yaml").write_text("common:\n  condition: blur\n  condition.sigma: 1,3\n")
    cells = cells_of(f"multirun={tmp_path / 'mine.yaml'}")
    assert [cell.settings["condition.sigma"] for cell in cells] == [1, 3]

    (tmp_path / "experiment").mkdir()
    overlay = (
        "# @package _global_\nmlp:\n  epochs: 3\nhydra:\n  sweeper:\n    params:\n      seed: 4,5\n"
    )
    (tmp_path / "experiment" / "short.yaml").write_text(overlay)
    cells = cells_of("experiment=short", config_dir=tmp_path)
    assert [(cell.labels["seed"], cell.settings["mlp.epochs"]) for cell in cells] == [
        (4, 3),
        (5, 3),
    ]

    (tmp_path / "mine.yaml").write_text("condition: blur\n")
    with pytest.raises(OsrankError, match="not a sweep definition"):
        cells_of(f"multirun={tmp_path / 'mine.yaml'}")


def test_a_sweep_over_matchers_takes_a_file_for_onnx_too():
    files = ("weights.onnx=a.onnx", "weights.mobilefacenet=b.ckpt")
    cells = cells_of("dataset=folders", "dataset.root=x", "matcher=onnx,mobilefacenet", *files)
    assert [cell.settings["matcher.weights"] for cell in cells] == ["a.onnx", "b.ckpt"]
