"""Hydra's own flags, shell completion and Optuna, on simulated data."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import osrank
from osrank.cli.main import COMMANDS
from osrank.results.store import SweepFolder
from tests.commands import assert_refused, in_process
from tests.sweeps import SMALL, read_csv, run_ok, tracked

OPTUNA = (
    "hydra/sweeper=optuna",
    "hydra.sweeper.n_trials=4",
    "hydra.sweeper.n_jobs=1",
    "hydra.sweeper.sampler.seed=0",
)


def test_cfg_prints_one_package():
    done = in_process(
        "run", "--cfg", "job", "-p", "condition", "condition=blur", "condition.sigma=3"
    )
    assert yaml.safe_load(done.stdout) == {
        "kind": "blur",
        "_target_": "osrank.conditions.Blur",
        "sigma": 3,
    }
    of_a_sweep = in_process("run", "--cfg", "job", "-p", "dataset.scale", "multirun=smoke")
    assert of_a_sweep.stdout == "0.5\n"


@pytest.mark.parametrize(
    ("topic", "shown"),
    [
        ("defaults", "condition/blur"),
        ("searchpath", "conf"),
        ("plugins", "JoblibLauncher"),
        ("all", "sigma"),
    ],
)
def test_info(topic, shown):
    command = [sys.executable, "-m", "osrank.cli", "run", "condition=blur", "--info", topic]
    assert shown in subprocess.check_output(command, text=True)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("osrank id", {"identify"}),
        ("osrank run condition=do", {"condition=downsample"}),
        ("osrank run -m condition=blur seed=0,1 condition.si", {"condition.sigma="}),
        ("osrank run decider=nac", {"decider=nac", "decider=nac_tuned"}),
        ("osrank enrol staff photos --no-crops matcher=sf", {"matcher=sface"}),
        ("osrank run -cd {} condition=so", {"condition=soft"}),
    ],
)
def test_bash_completes_commands_and_overrides(tmp_path, line, expected):
    (tmp_path / "condition").mkdir()
    (tmp_path / "condition/soft.yaml").write_text("defaults: [blur]\n")
    script = f"""
        eval "$(osrank -sc install=bash)"
        COMP_LINE='{line.format(tmp_path)}' COMP_CWORD={len(line.split()) - 1}
        hydra_bash_completion; echo "${{COMPREPLY[@]}}"
    """
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    assert (
        set(subprocess.check_output(["bash", "-c", script], env=env, text=True).split()) == expected
    )


@pytest.mark.parametrize(
    "command", [*sorted(set(COMMANDS) - {"gallery"}), "gallery list", "gallery tune"]
)
def test_every_command_takes_a_config_dir(command, capsys):
    from osrank.cli.main import main

    with pytest.raises(SystemExit):
        main([*command.split(), "--help"])
    assert "--config-dir" in capsys.readouterr().out


def test_optuna_finds_the_best_validation_accuracy(tmp_path):
    search = ("condition=blur", "matcher=sim_weak", "decider=nac_tuned", "nac.k=range(1,60)")
    run_ok("-m", *SMALL, *OPTUNA, *search, "out=study", cwd=tmp_path)
    table = osrank.load_results(tmp_path / "study").table
    best = yaml.safe_load((tmp_path / "study/optimization_results.yaml").read_text())
    assert len(table) == len(tracked(tmp_path)) > 1
    assert best["best_value"] == table.val_accuracy.max() > table.val_accuracy.min()
    assert (
        best["best_params"]["nac.k"]
        in table["nac.k"][table.val_accuracy == best["best_value"]].tolist()
    )
    assert (table.val_accuracy < table.train_accuracy).any()
    assert (tmp_path / "study/report.html").exists()


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        (["mlp.dropout=interval(0,0.5)"], "objective="),
        (["mlp.dropuot=interval(0,0.5)", "objective=rank_mlp"], "did you mean mlp.dropout"),
        (["nac.k=1,2", "decider=nac", "protocol=openset"], "only test searches"),
    ],
)
def test_a_search_without_a_sound_objective_is_refused_at_once(tmp_path, overrides, words):
    assert_refused(in_process("run", "-m", *SMALL, *OPTUNA, *overrides, cwd=tmp_path), words)
    assert not list(tmp_path.iterdir())


def test_an_interval_needs_a_sweeper_that_searches(tmp_path):
    assert_refused(in_process("run", "-m", "mlp.dropout=interval(0,1)", cwd=tmp_path), "optuna")


def test_thresholds_and_tags_reach_the_results_and_mlflow(tmp_path):
    run_ok(*SMALL, "dataset.scale=0.3", "+tracking.tags.owner=Ada L.", "out=study", cwd=tmp_path)
    results, (run,) = osrank.load_results(tmp_path / "study"), tracked(tmp_path)
    cell = next(tmp_path.glob("study/cells/*"))
    searches, listed = read_csv(cell / "searches.csv"), read_csv(cell / "thresholds.csv")
    assert run.data.tags["owner"] == "Ada L."
    assert results.table.val_accuracy.between(0.6, 1).all()
    for name, threshold in zip(results.table.decider, results.table.threshold, strict=True):
        own = [row for row in listed if row["decider"] == name]
        assert run.data.metrics[f"{name}/threshold"] == threshold == float(own[0]["threshold"])
        if name == "adapted":
            assert [row["condition"] for row in own] == ["original", "blur", "downsample"]
        else:
            accepted = [float(row[f"{name}.score"]) >= threshold for row in searches]
            assert accepted == [row[f"{name}.accepted"] == "1" for row in searches]
    assert_refused(in_process("run", "+tracking.tags.cell=x", cwd=tmp_path), "another name")


def test_the_trainer_and_callbacks_groups_reach_the_rank_mlp(tmp_path):
    def epochs(*overrides):
        run_ok(*SMALL, "mlp.epochs=30", "decider=rank_mlp", "out=study", *overrides, cwd=tmp_path)
        (result,) = SweepFolder(tmp_path / "study").load().results
        return len(result.curves["mlp/fold0/loss"])

    assert epochs("trainer.max_epochs=3") == 3
    assert epochs("callbacks=early_stopping", "callbacks.early_stopping.min_delta=1") == 4
