"""osrank preview and osrank verify."""

import io
import pickle
import re
import shutil

import numpy as np
import pytest
from PIL import Image

from osrank.align import Yunet, central
from osrank.cli.data import preview, verify
from osrank.conditions import Blur
from osrank.core.errors import OsrankError
from osrank.files.images import decode_image
from osrank.metrics import verification


@pytest.fixture(scope="module")
def photos(shared, tmp_path_factory):
    """Five subjects with three photos each; the first subject's last one has no face."""
    root = tmp_path_factory.mktemp("lfw")
    for subject in sorted((shared / "lfw/images").iterdir())[:5]:
        (root / subject.name).mkdir()
        for path in sorted(subject.iterdir())[:3]:
            shutil.copyfile(path, root / subject.name / path.name)
    Image.new("RGB", (250, 250), "grey").save(sorted(root.glob("*/*"))[2])
    return root


@pytest.fixture(scope="module")
def detector(shared):
    return shared / "models/face_detection_yunet_2023mar.onnx"


@pytest.fixture(scope="module")
def overrides(shared, detector):
    weights = shared / "models/mobilefacenet_ms1m.onnx"
    return ["matcher=onnx", f"matcher.weights={weights}", f"align.weights={detector}"]


def crop_of(path, detector):
    aligner, image = Yunet(weights=detector), decode_image(path.read_bytes())
    return aligner.crop(image, central(aligner.find(image), image.shape))


def test_preview_shows_the_chosen_strength_and_skips_the_faceless(photos, detector, tmp_path):
    out = tmp_path / "new/sheet.png"
    dataset = ["dataset=folders", f"dataset.root={photos}", f"align.weights={detector}"]
    chosen = ["condition=blur", "--faces", "2", "condition.sigma=2"]
    assert preview([*dataset, *chosen, "--out", str(out)]) == 0
    sheet = np.array(Image.open(out))
    assert sheet.shape == (52 + 2 * 250, 8 + 7 * 232, 3)
    crop = crop_of(sorted(photos.glob("*/*"))[5], detector)
    assert np.array_equal(sheet[52:276, 8:232], crop)
    assert np.array_equal(sheet[52:276, 240:464], Blur(sigma=2).apply(crop, 0))
    assert not out.stat().st_mode & 0o077


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [([], "no photos"), (["--out", "sheet.txt"], r"\.png"), (["--faces", "0"], "1 to 100")],
)
def test_preview_refusals(arguments, cause):
    with pytest.raises(OsrankError, match=cause):
        preview(arguments)


def test_verify_counts_faceless_photos_against_the_matcher(photos, overrides, tmp_path, capsys):
    a, b, c, d, e = sorted(path.name for path in photos.iterdir())
    lines = ["2 2", f"{a} 1 3", f"{b} 1 2", f"{a} 1 {b} 1", f"{c} 1 {d} 1"]
    lines += [f"{c} 1 2", f"{d} 1 2", f"{b} 2 {e} 1", f"{a} 3 {e} 2"]
    (pairs := tmp_path / "pairs.txt").write_text("\n".join(lines).replace(" ", "\t"))
    assert verify([str(pairs), "--root", str(photos), *overrides]) == 0
    printed = capsys.readouterr().out
    assert "1 image: no face found" in printed
    assert re.search("Not compared +2 pairs", printed)
    assert re.search("Accuracy +87.50%", printed)


def test_verify_takes_a_bin_as_ready_crops(photos, overrides, detector, tmp_path, capsys):
    def encoded(path):
        crop = Image.fromarray(crop_of(path, detector)).resize((112, 112))
        crop.save(buffer := io.BytesIO(), "JPEG", quality=95)
        return buffer.getvalue()

    a1, a2, _, b1, b2 = map(encoded, sorted(photos.glob("*/*"))[3:8])
    images = [a1, a2, a1, b1, b1, b2, a2, b2] * 5
    (pairs := tmp_path / "lfw.bin").write_bytes(pickle.dumps((images, [True, False] * 10)))
    assert verify([str(pairs), *overrides]) == 0
    printed = capsys.readouterr().out
    assert re.search("Alignment +none", printed)
    assert re.search("Accuracy +100.00%", printed)


@pytest.mark.parametrize("seed", range(5))
def test_each_folds_threshold_is_the_best_on_the_others(seed):
    random = np.random.default_rng(seed)
    same, folds = random.random(200) < 0.5, np.arange(200) % 10
    scores = (random.normal(size=200) + same).round(1)
    scores[::17] = np.nan
    result = verification.cross_validated(scores, same, folds)
    for fold, (accuracy, chosen) in enumerate(
        zip(result.accuracies, result.thresholds, strict=True)
    ):
        right = {t: (scores >= t) == same for t in [chosen, *np.arange(-4, 5, 0.1) + 0.05]}
        assert right[chosen][folds != fold].sum() == max(
            r[folds != fold].sum() for r in right.values()
        )
        assert accuracy == right[chosen][folds == fold].mean()


def test_one_fold_is_refused():
    with pytest.raises(OsrankError, match="two folds"):
        verification.cross_validated(
            np.array([0.9, 0.1]), np.array([True, False]), np.zeros(2, int)
        )
