"""A face that is missed in a damaged photo counts against the decider."""

import pytest

from tests.sweeps import read_csv, run_ok


@pytest.mark.parametrize("protocol", ["openset", "inout"])
def test_a_missed_face_is_a_miss(tmp_path, few_photos, photo_settings, protocol):
    given = (*photo_settings, f"dataset.root={few_photos}", f"protocol={protocol}")
    damage = ("condition=noise+detect", "condition.noise.sigma=57")
    run_ok(
        *given,
        *damage,
        "decider=mean" if protocol == "inout" else "decider=fusion",
        "out=study",
        cwd=tmp_path,
    )
    (row,) = read_csv(tmp_path / "study/results.csv")
    searches = read_csv(next((tmp_path / "study").rglob("searches.csv")))
    assert row["condition"] == "noise+detect"
    assert 0 < int(row["n_mated_no_face"]) < sum(search["mated"] == "1" for search in searches)
