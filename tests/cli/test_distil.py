"""`finetune=distil` in sweeps, on drawn people and a tiny matcher."""

import pandas as pd
import pytest

from osrank.cli.sweeps import run
from osrank.core.hashing import digest
from osrank.matchers.deltas import _read
from tests.training.students import OVERRIDES, write_matcher, write_people


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    root = tmp_path_factory.mktemp("distil")
    matcher, photos = write_matcher(root), write_people(root / "photos", range(60), 5)

    def command(name, *overrides):
        data = ["dataset=folders", f"dataset.root={photos}", "align=none", "condition=blur"]
        network = ["matcher=onnx", f"matcher.weights={matcher.weights}", "matcher.mean=127.5"]
        outputs = [f"out={root / name}", f"tracking.uri=sqlite:///{root / 'mlflow.db'}"]
        assert run([*data, *network, "matcher.precision=float32", *outputs, *overrides]) == 0
        return root / name

    return command


def test_under_inout_it_learns_from_training_subjects_only(study):
    out = study("inout", "finetune=distil", *OVERRIDES, "decider=[rank_mlp,fusion_tuned]")
    (file,), (table,) = out.glob("tuned/*/tuned.safetensors"), out.glob("cells/*/searches.csv")
    searches, seen = pd.read_csv(table), _read(file).subjects
    trained = set(map(digest, searches.subject[searches.split == "train"]))
    assert seen < trained
    assert len(seen) == 0.75 * len(trained)
    assert pd.read_csv(out / "results.csv").accuracy.notna().all()


def test_other_peoples_photos_raise_the_hit_rate_and_leave_everyone_to_calibrate(study, tmp_path):
    others = write_people(tmp_path, range(2000, 2040), 1)
    common = "protocol=fewshot", "protocol.min_images=5", "decider=cosine"
    plain = study("plain", *common)
    tuned = study("others", *common, "finetune=distil", f"finetune.photos={others}", *OVERRIDES)
    before, after = (pd.read_csv(each / "results.csv").iloc[0] for each in (plain, tuned))
    assert after["auc"] > before["auc"] + 0.05
    assert not _read(next(tuned.glob("tuned/*/tuned.safetensors"))).subjects
