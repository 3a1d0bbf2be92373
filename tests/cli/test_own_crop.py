"""A matcher is given the crop that it was trained on, unless another is chosen."""

import shutil

import pytest

from osrank import Gallery
from osrank.align import Box, Yunet
from osrank.matchers.settings import Onnx
from osrank.sweep.composing import load_settings
from tests.cli.test_config import cells_of
from tests.commands import assert_refused, in_process
from tests.sweeps import read_csv, run_ok

PHOTOS = ("dataset=folders", "dataset.root=x")
BOXED = ("matcher=onnx", "matcher.weights=x", "matcher.crop=box")


@pytest.fixture(scope="module")
def photos(few_photos, tmp_path_factory):
    root = tmp_path_factory.mktemp("three")
    for folder in sorted(few_photos.iterdir())[:3]:
        shutil.copytree(folder, root / folder.name)
    return root


@pytest.fixture(scope="module")
def boxed(photo_settings):
    """A small real matcher that claims to take boxes, and the detector's file."""
    return (*photo_settings[1:], "matcher.crop=box")


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (["matcher=facenet"], Box()),
        (["matcher=resnet50", "align.margin=0.3"], Box(margin=0.3)),
        (["matcher=vgg19", "align.weights=yunet.onnx"], Box(weights="yunet.onnx")),
        (BOXED, Box()),
        (BOXED[:2], Yunet()),
        (["align.weights=yunet.onnx"], Yunet(weights="yunet.onnx")),
        (["matcher=facenet", "align=yunet"], Yunet()),
        (["matcher=adaface", "align=box"], Box()),
    ],
)
def test_the_crop_follows_the_matcher_unless_it_is_chosen(overrides, expected):
    assert load_settings([*PHOTOS, *overrides]).align == expected


def test_a_margin_is_refused_where_no_box_is_cut(tmp_path):
    assert_refused(in_process("run", *PHOTOS, "align.margin=0.3", cwd=tmp_path), "add align=box")


def test_a_sweep_gives_each_matcher_its_own_crop_unless_it_chooses(tmp_path):
    def crops(*arguments, **options):
        cells = cells_of(*arguments, **options)
        return {(cell.labels["matcher"], cell.settings["align.kind"]) for cell in cells}

    both = (*PHOTOS, "matcher=facenet,adaface")
    assert crops(*both) == {("facenet", "box"), ("adaface", "yunet")}
    assert ("facenet", "yunet") in crops("multirun=morph", "dataset.root=x", "group=cm")
    (tmp_path / "experiment").mkdir()
    overlay = "# @package _global_\ndefaults:\n  - override /align: yunet\n"
    (tmp_path / "experiment/warped.yaml").write_text(overlay)
    assert ("facenet", "yunet") in crops(*both, "experiment=warped", config_dir=tmp_path)


def test_a_crop_that_follows_the_matcher_is_not_a_swept_setting(tmp_path, shared, photos, boxed):
    (tmp_path / "two.yaml").write_text(
        "grids:\n- {matcher.name: boxes, matcher.crop: box}\n- {matcher.name: faces}\n"
    )
    data = ("dataset=folders", f"dataset.root={photos}", *boxed[:-1], "decider=median")
    done = run_ok("multirun=two.yaml", *data, "out=study", cwd=tmp_path)
    assert "was trained on" not in done.stderr
    rows = read_csv(tmp_path / "study/results.csv")
    assert "align.kind" not in rows[0]
    configs = [(tmp_path / "study/cells" / row["cell"] / "config.yaml").read_text() for row in rows]
    assert ["kind: box" in config for config in configs] == [True, False]


def test_verify_preview_and_embed_cut_boxes_too(tmp_path, photos, boxed, empty_cache):
    def output(*arguments):
        done = in_process(*arguments, *boxed, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        assert "was trained on" not in done.stderr
        return done.stdout

    data = ("dataset=folders", f"dataset.root={photos}")
    output("embed", *data, "decider=median")
    output("embed", *data, "decider=median", "align=box")
    assert len(list(empty_cache.rglob("vectors-*.sqlite"))) == 1

    a, b, c = sorted(folder.name for folder in photos.iterdir())
    pairs = f"2 1\n{a} 1 2\n{a} 1 {b} 1\n{b} 1 2\n{b} 1 {c} 1\n"
    (tmp_path / "pairs.txt").write_text(pairs.replace(" ", "\t"))
    assert "Alignment     box" in output("verify", "pairs.txt", "--root", photos)

    sheets = []
    for chosen in ([], ["align=box"], ["align=yunet"]):
        output("preview", *data, *chosen, "--faces", 1, "--out", "sheet.png")
        sheets.append((tmp_path / "sheet.png").read_bytes())
    assert sheets[0] == sheets[1] != sheets[2]


def test_a_new_gallery_cuts_boxes(tmp_path, shared, photos, boxed, monkeypatch):
    detector, person = shared / "models/face_detection_yunet_2023mar.onnx", min(photos.iterdir())
    done = in_process(
        "enrol", tmp_path / "g", min(person.iterdir()), "--subject", "a", "--face=central", *boxed
    )
    assert done.returncode == 0, done.stderr
    assert Gallery(tmp_path / "g").recipe.align == Box(weights=detector).settings()

    monkeypatch.setattr("osrank.align.yunet._fetch", lambda: detector)
    matcher = Onnx(weights=shared / "models/mobilefacenet_ms1m.onnx", crop="box")
    gallery = Gallery(tmp_path / "h", matcher=matcher)
    gallery.enrol(min(person.iterdir()), subject="a", face="central")
    assert gallery.recipe.align == Box().settings()
