"""`osrank run` on real faces."""

import re
import shutil
import subprocess
import sys
from collections import defaultdict
from itertools import pairwise

import numpy as np
import pytest
from PIL import Image

from osrank.conditions import Blur, Downsample
from osrank.embedding import Embedder
from osrank.embedding.crop_maps import crop_maps
from osrank.experiment.cell import Cell
from osrank.experiment.inputs import Inputs
from osrank.experiment.prefill import embed
from osrank.sweep.composing import load_settings
from tests.commands import OSRANK, in_process
from tests.goldens import write_golden
from tests.needs import program
from tests.sweeps import free_port, read_csv, run_ok

CONDITIONS = ("original", "blur", "downsample")
# In/out accuracy (%) of an independent NumPy and PyTorch prototype on the same faces.
REFERENCE = {
    "rank_mlp": (95.5, 79.7, 85.1),
    "mean": (72.2, 67.3, 69.3),
    "median": (82.1, 76.3, 77.9),
    "max_score": (93.5, 82.5, 88.3),
    "max_score_tuned": (98.7, 82.0, 89.8),
    "fusion_tuned": (98.7, 84.5, 90.9),
    "nac_tuned": (98.6, 84.8, 91.4),
}


def forbid_embedding(monkeypatch):
    monkeypatch.setattr(Embedder, "rows", lambda *_: pytest.fail("an image was embedded"))


def test_bad_photos_are_counted_and_the_cache_changes_nothing(
    tmp_path, few_photos, photo_settings, empty_cache, monkeypatch
):
    root = shutil.copytree(few_photos, tmp_path / "photos")
    first, second, third, *_ = sorted(root.iterdir())
    (first / "torn.jpg").write_bytes(next(first.iterdir()).read_bytes()[:900])
    Image.new("RGB", (250, 250), "grey").save(second / "wall.jpg")
    shutil.copy(min(third.iterdir()), third / "z copy.jpg")

    sweep = ("-m", *photo_settings, "dataset.root=photos", "condition=original,blur")
    done = run_ok(*sweep, "out=cold", cwd=tmp_path)
    assert "torn.jpg" in done.stderr
    assert done.stdout.count("1 x image: ") == 3
    dropped = read_csv(next((tmp_path / "cold").rglob("dropped.csv")))
    assert sorted(row["name"].split("/")[1] for row in dropped) == [
        *("torn.jpg", "wall.jpg", "z copy.jpg")
    ]
    forbid_embedding(monkeypatch)
    run_ok(*sweep, "out=warm", cwd=tmp_path)
    assert (tmp_path / "warm/results.csv").read_bytes() == (
        tmp_path / "cold/results.csv"
    ).read_bytes()


def test_a_sweep_maps_the_crops_as_they_are_enrolled_and_searched(
    tmp_path, few_photos, photo_settings, empty_cache, monkeypatch
):
    protocol = "protocol=openset", "protocol.gallery_condition=blur", "decider=[adapted,cosine]"
    protocol += ("condition=downsample",)
    settings = load_settings([*photo_settings, f"dataset.root={few_photos}", *protocol])
    (inputs := Inputs()).check(settings)
    embed([settings], inputs, 0, 1)
    cell, [trial] = Cell(settings, inputs, tmp_path), inputs.trials(settings)
    with monkeypatch.context() as patch:
        forbid_embedding(patch)
        (searches, _, data), samples = cell.prepare(trial), trial.gallery_samples
    assert 0 < len(trial.degraded) < len(samples)
    crops = [
        Blur().apply(crop, 0) if sample.key in trial.degraded else crop
        for sample, crop in zip(samples, inputs.source(settings).crops(samples), strict=True)
    ]
    np.testing.assert_array_equal(data.gallery.maps, crop_maps(crops))
    assert cell.given_to(settings.deciders["cosine"], data).gallery.maps is None
    [crop] = inputs.source(settings).crops(trial.probes[3].samples)
    np.testing.assert_array_equal(
        searches.probes.maps([3]), crop_maps([Downsample().apply(crop, 0)])
    )


def test_a_faceless_probe_is_a_miss_and_never_a_false_positive(
    tmp_path, few_photos, photo_settings
):
    root = shutil.copytree(few_photos, tmp_path / "photos")
    for shade, folder in enumerate(root.iterdir()):
        Image.new("RGB", (250, 250), (shade,) * 3).save(folder / "wall.png")
    overrides = ("dataset.root=photos", "protocol=openset", "protocol.fpir=0.2", "decider=fusion")
    run_ok(*photo_settings, *overrides, "out=study", cwd=tmp_path)
    (row,) = read_csv(tmp_path / "study/results.csv")
    counts = [row[name] for name in ("n_mated", "n_mated_no_face", "n_nonmated_no_face")]
    assert counts == ["18", "6", "6"]
    assert float(row["dir_at_far_1"]) == pytest.approx(12 / 18, abs=1e-6)
    searches = read_csv(next((tmp_path / "study").rglob("searches.csv")))
    assert {s["fusion.accepted"] for s in searches if "wall" in s["probe"]} == {"0"}


def test_shards_fill_the_cache_for_a_sweep(
    tmp_path, few_photos, photo_settings, empty_cache, monkeypatch
):
    sweep = (*photo_settings, f"dataset.root={few_photos}", "condition=original,jpeg")
    done = in_process("embed", "--shards", 3, *sweep, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    forbid_embedding(monkeypatch)
    run_ok("-m", *sweep, cwd=tmp_path)


def addresses_contacted(command, folder):
    """Every internet address in a system call of the command or its children."""
    trace = [program("strace"), "-f", "--seccomp-bpf", "-qq", "-o", folder / "trace"]
    trace += ["-e", "trace=connect,sendto,sendmsg,sendmmsg"]
    done = subprocess.run([*trace, *map(str, command)], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return re.findall(r'inet_(?:addr\(|pton\(AF_INET6, )"(.+?)"', (folder / "trace").read_text())


def test_the_runtimes_first_use_leaves_no_trace(tmp_path, drawn_onnx, empty_cache, monkeypatch):
    """OpenVINO's telemetry would make an identity in the home folder, and holds back in CI."""
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    for name in ("CI", "TF_BUILD", "JENKINS_URL", "DO_NOT_TRACK", "ORT_DISABLE_TELEMETRY"):
        monkeypatch.delenv(name, raising=False)
    model = str(drawn_onnx)
    script = f"from osrank.matchers import Onnx; Onnx(weights={model!r}).load('cpu').check()"
    assert addresses_contacted([sys.executable, "-c", script], tmp_path) == []
    assert list(empty_cache.glob("models/compiled-*"))
    assert not list(home.iterdir())


def test_no_command_opens_a_connection(tmp_path, few_photos, photo_settings, empty_cache):
    control = f"import socket; socket.socket().connect_ex(('127.0.0.1', {free_port()}))"
    assert addresses_contacted([sys.executable, "-c", control], tmp_path) == ["127.0.0.1"]

    dataset, models = (*photo_settings, f"dataset.root={few_photos}"), photo_settings[1:]
    names = sorted(folder.name for folder in few_photos.iterdir())
    pairs = [f"{a}\t1\t2\n{a}\t1\t{b}\t1\n" for a, b in pairwise(names[:11])]
    (tmp_path / "pairs.txt").write_text("10\t1\n" + "".join(pairs))
    for command in (
        ("run", *dataset, "out=study"),
        ("report", "study"),
        ("inspect", *dataset),
        ("preview", *dataset),
        ("embed", *dataset),
        ("verify", "pairs.txt", "--root", few_photos, *models),
        ("enrol", "gallery", few_photos, *models),
        ("identify", "gallery", few_photos / names[0]),
        ("gallery", "info", "gallery"),
    ):
        assert addresses_contacted([*OSRANK, *command], tmp_path) == [], command


@pytest.mark.slow
def test_ten_seeds_from_the_photos_agree_with_the_reference(tmp_path, shared, photo_settings):
    swept = (
        f"condition={','.join(CONDITIONS)}",
        "seed=range(10)",
        f"decider={','.join(REFERENCE)}",
    )
    run_ok(
        "-m", *photo_settings, f"dataset.root={shared}/lfw/images", *swept, "out=lfw", cwd=tmp_path
    )
    accuracy = defaultdict(list)
    for row in read_csv(tmp_path / "lfw/results.csv"):
        accuracy[row["decider"], row["condition"]].append(100 * float(row["accuracy"]))
    for decider, expected in REFERENCE.items():
        measured = [np.mean(accuracy[decider, condition]) for condition in CONDITIONS]
        assert measured == pytest.approx(expected, abs=3), decider


def morph_folder(few_photos, root, subjects):
    """MORPH's layout and table, around photos that are not MORPH's."""
    (root / "Album2").mkdir(parents=True)
    rows = ["id_num,picture_num,dob,doa,race,gender,facial_hair,age,age_diff,glasses,photo"]
    for number, folder in enumerate(sorted(few_photos.iterdir())[:subjects], start=900001):
        for picture, photo in enumerate(sorted(folder.iterdir())[:5]):
            name = f"Album2/{number}_{picture:02}M40.JPG"
            shutil.copy(photo, root / name)
            taken = f"05/{20 - picture}/2004"  # the first picture is the most recent
            rows.append(f"{number},{picture},02/13/1964,{taken},W,M,NULL,40,NULL,NULL,{name}")
    (root / "morph_2008_nonCommercial.csv").write_text("\n".join(rows) + "\n")
    return root


@pytest.mark.slow
def test_the_papers_four_matchers_on_a_morph_folder(tmp_path, shared, few_photos, photo_settings):
    goldens = {
        "facenet": "facenet_vggface2",
        "arcface": "cvlface_arcface_ir101",
        "adaface": "cvlface_adaface_ir101",
        "transface": "transface_l",
    }
    weights = [f"weights.{m}={write_golden(shared, name, tmp_path)}" for m, name in goldens.items()]
    root = morph_folder(few_photos, tmp_path / "morph", subjects=4)
    data = (f"dataset.root={root}", photo_settings[1], "group=cm")
    run_ok("multirun=morph", *data, *weights, "out=study", cwd=tmp_path)
    rows = read_csv(tmp_path / "study/results.csv")
    assert {(row["matcher"], row["condition"]) for row in rows if row["decider"] == "rank_mlp"} == {
        (matcher, condition) for matcher in goldens for condition in (*CONDITIONS, "turbulence")
    }
    searches = read_csv(next((tmp_path / "study").rglob("searches.csv")))
    assert all("_00M" in search["probe"] for search in searches)


@pytest.mark.slow
def test_caface_stands_beside_plain_averaging(tmp_path, shared, few_photos, photo_settings):
    root = morph_folder(few_photos, tmp_path / "morph", subjects=4)
    matcher = ("matcher=caface", f"matcher.weights={write_golden(shared, 'caface', tmp_path)}")
    data = ("dataset=morph", f"dataset.root={root}", photo_settings[1])
    run_ok(*data, *matcher, "decider=caface,fusion", "out=study", cwd=tmp_path)
    searches = read_csv(next((tmp_path / "study").rglob("searches.csv")))
    fused, averaged = ([float(s[f"{d}.score"]) for s in searches] for d in ("caface", "fusion"))
    assert fused != averaged
    assert fused == pytest.approx(averaged, abs=0.1)


def test_ijbc_templates_that_share_photos_are_all_searched(tmp_path, cases, photo_settings):
    data = ("dataset=ijbc", f"dataset.root={cases / 'ijbc'}", "protocol=ijbc")
    done = run_ok(*data, *photo_settings[2:], "align=landmarks", "out=study", cwd=tmp_path)
    for row in read_csv(tmp_path / "study/results.csv"):
        counts = [row[name] for name in ("n_mated", "n_nonmated", "n_mated_no_face")]
        assert counts == ["120", "120", "0"]
    assert "Dropped" not in done.stdout
    assert "Duplicates: 160, kept" in in_process("inspect", *data).stdout
