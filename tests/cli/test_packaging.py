"""The installed command finds its configs from any folder."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.sweeps import read_csv

CHECKOUT = Path(__file__).parents[2]
PIP = [sys.executable, "-m", "pip", "--quiet"]


@pytest.mark.parametrize("route", ["wheel", pytest.param("git", marks=pytest.mark.slow)])
def test_an_installed_copy_runs_from_another_folder(tmp_path, route, drawn_photos, drawn_settings):
    source = f"git+{CHECKOUT.as_uri()}"
    if route == "wheel":
        subprocess.run([*PIP, "wheel", "--no-deps", "-w", tmp_path, CHECKOUT], check=True)
        (source,) = tmp_path.glob("osrank-*.whl")
    site = tmp_path / "site"
    subprocess.run([*PIP, "install", "--no-deps", "--target", site, source], check=True)

    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}, "check": True}
    where = [sys.executable, "-c", "from osrank.core.options import HOME; print(HOME, end='')"]
    assert subprocess.run(where, capture_output=True, text=True, **options).stdout == str(
        site / "osrank"
    )
    sweep = ["multirun=smoke", "dataset.scale=0.05", "condition=blur", "out=study"]
    subprocess.run([site / "bin" / "osrank", "run", *sweep], **options)
    assert {row["matcher"] for row in read_csv(tmp_path / "study/results.csv")} == {
        "sim_fair",
        "sim_strong",
    }
    assert (tmp_path / "study/report.html").exists()

    command, probe = site / "bin" / "osrank", min(drawn_photos.glob("*/*"))
    subprocess.run([command, "enrol", "staff", drawn_photos, *drawn_settings[1:]], **options)
    answer = subprocess.run([command, "identify", "staff", probe], capture_output=True, **options)
    assert probe.parent.name in answer.stdout.decode().replace(str(probe), "").replace(
        probe.name, ""
    )
