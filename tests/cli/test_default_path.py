"""The README's commands with no model named, against a stand-in for the hub and for LFW's host.

It serves the real YuNet and SFace files. AdaFace is IR-18 with stand-in weights in the released
layout, and LFW is a part of it, so only those two expected hashes are replaced.
"""

import hashlib
import io
import re
import shlex
import shutil
import tarfile
from dataclasses import replace
from pathlib import Path

import huggingface_hub.constants
import pytest
from PIL import Image

from osrank.align import yunet
from osrank.datasets import Lfw, lfw
from osrank.files import downloads
from osrank.matchers import Adaface, Sface
from osrank.matchers.weights import MODEL_YAML
from tests.commands import assert_refused, in_process
from tests.files.serving import standing_in
from tests.goldens import write_golden
from tests.sweeps import free_port, read_csv

pytestmark = pytest.mark.slow

README = (Path(__file__).parents[2] / "README.md").read_text("utf-8")


def from_readme(start):
    return shlex.split(re.search(f"^osrank ({start}.*)$", README, re.M)[1], comments=True)


def point_hub_at(address, monkeypatch):
    template = address + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", address)
    monkeypatch.setattr(huggingface_hub.constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)


@pytest.fixture
def outside(tmp_path, shared, few_photos, empty_cache, monkeypatch):
    """The server. Its `lfw` is the address that LFW's is taken to."""
    (sface,), (adaface, *others) = Sface.releases, Adaface.releases
    weights = write_golden(shared, "cvlface_adaface_ir18", tmp_path).read_bytes()
    adaface = replace(adaface, sha256=hashlib.sha256(weights).hexdigest())
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w:gz") as tar:
        tar.add(few_photos, "lfw")
    files = {
        f"/{yunet.HUB_REPOSITORY}/resolve/main/{yunet.HUB_FILE}": shared
        / "models"
        / yunet.HUB_FILE,
        f"/{sface.repo}/resolve/{sface.revision}/{sface.filename}": shared
        / "models"
        / sface.filename,
    }
    files = {name: path.read_bytes() for name, path in files.items()} | {
        f"/{adaface.repo}/resolve/{adaface.revision}/{adaface.filename}": weights,
        f"/{adaface.repo}/resolve/{adaface.revision}/{MODEL_YAML}": b"color_space: RGB\n",
        "/lfw.tgz": archive.getvalue(),
    }

    def download(url, sha256, destination):
        assert (url, sha256) == (Lfw().url, Lfw().sha256)
        sha256 = hashlib.sha256(files["/lfw.tgz"]).hexdigest()
        return downloads.download(server.lfw, sha256, destination)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(Adaface, "releases", (adaface, *others))
    monkeypatch.setattr(lfw, "download", download)
    monkeypatch.setattr(downloads, "_PAUSES", (0, 0, None))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    shutil.copytree(few_photos, tmp_path / "photos")
    with standing_in(files) as server:
        server.lfw = f"{server.address}/lfw.tgz"
        point_hub_at(server.address, monkeypatch)
        yield server


def succeed(arguments, folder):
    done = in_process(*arguments, cwd=folder)
    assert done.returncode == 0, done.stderr
    return done


def test_the_readmes_commands_on_photos(outside, tmp_path):
    for folder in (tmp_path / "photos").iterdir():  # stand-in weights can match only near copies
        first = Image.open(min(folder.iterdir())).copy()
        for number, photo in enumerate(sorted(folder.iterdir())):
            first.save(photo, quality=95 - number)
    outside.faults = [None, "cut", "damage"]  # after the YAML file, the weights fail twice
    succeed(from_readme("run -m dataset=folders"), tmp_path)
    rows = read_csv(tmp_path / "outputs/mine/results.csv")
    assert {(row["matcher"], row["condition"]) for row in rows} == {
        ("adaface", condition) for condition in ("original", "blur", "downsample")
    }
    assert (tmp_path / "outputs/mine/report.html").exists()
    assert not outside.faults

    outside.asked.clear()
    shutil.copy(probe := min(tmp_path.glob("photos/*/*")), tmp_path / "door.jpg")
    succeed(from_readme("enrol staff"), tmp_path)
    assert probe.parent.name in succeed(from_readme("identify staff"), tmp_path).stdout
    succeed(from_readme("gallery check staff"), tmp_path)
    assert outside.asked == []


def test_the_lfw_sweep(outside, tmp_path):
    outside.faults = ["cut", "damage", None, "damage"]  # the archive twice, and then SFace
    succeed(["run", "multirun=lfw"], tmp_path)
    (table,) = tmp_path.glob("outputs/*/results.csv")
    rows = [row for row in read_csv(table) if row["decider"] == "fusion_tuned"]
    assert len(rows) == 20
    assert min(float(row["accuracy"]) for row in rows if row["condition"] == "original") > 0.7
    assert not outside.faults


def test_without_a_network_each_message_can_be_followed(outside, tmp_path, shared, monkeypatch):
    closed = f"http://127.0.0.1:{free_port()}"
    point_hub_at(closed, monkeypatch)
    outside.lfw = f"{closed}/lfw.tgz"
    done = in_process("run", "multirun=lfw", cwd=tmp_path)
    assert_refused(done, outside.lfw, "save it as", ".tgz", "dataset.root=DIR")
    done = in_process(*from_readme("enrol staff"), cwd=tmp_path)
    assert_refused(done, "cvlface_adaface_ir101_webface12m/resolve/54f602a", "matcher.weights=FILE")

    command = [*from_readme("enrol staff"), "matcher=sface"]
    for _ in ("the matcher", "the detector"):
        message = in_process(*command, cwd=tmp_path).stderr
        advice = re.search(r"download https://huggingface.co/\S+/(\S+) and set (\S+)=FILE", message)
        command.append(f"{advice[2]}={shared / 'models' / advice[1]}")
    succeed(command, tmp_path)
