"""`osrank run` on datasets that give their photos roles. The pictures are drawn."""

import shutil

from tests.fixtures.drawn import LANDMARKS
from tests.sweeps import read_csv, run_ok


def ijbc_folder(drawn_photos, root):
    """IJB-C's layout: each subject's first three photos are stills, and the rest one video."""
    (root / "loose_crop").mkdir(parents=True)
    (root / "meta").mkdir()
    header = "TEMPLATE_ID,SUBJECT_ID,FILENAME,SIGHTING_ID"
    lists = {name: [header] for name in ("gallery_G1", "gallery_G2", "probe_mixed")}
    points = " ".join(map(str, LANDMARKS.values()))
    faces, marks = [], []
    for number, photo in enumerate(sorted(drawn_photos.glob("*/*"))):
        marks.append(f"{number}.jpg {points} 0.99")
        subject, is_frame = number // 6, number % 6 >= 3
        shutil.copy(photo, root / "loose_crop" / f"{number}.jpg")
        template, media = subject + 100 * is_frame, 900 + subject if is_frame else number
        name = "probe_mixed" if is_frame else f"gallery_G{1 + subject % 2}"
        source = f"{'frames' if is_frame else 'img'}/{number}.jpg"
        lists[name].append(f"{template},{subject},{source},{media}")
        faces.append(f"{number}.jpg {template} {media}")
    for name, rows in lists.items():
        (root / "meta" / f"ijbc_1N_{name}.csv").write_text("\n".join(rows))
    (root / "meta" / "ijbc_face_tid_mid.txt").write_text("\n".join(faces))
    (root / "meta" / "ijbc_name_5pts_score.txt").write_text("\n".join(marks))
    return root


def test_an_ijbc_folder_under_its_own_protocol_and_park_et_als(
    tmp_path, drawn_photos, drawn_settings
):
    root = ijbc_folder(drawn_photos, tmp_path / "IJBC")
    data = (*drawn_settings[2:], "align=landmarks", "dataset=ijbc", f"dataset.root={root}")
    run_ok(*data, "protocol=ijbc", "out=own", cwd=tmp_path)
    run_ok(*data, "protocol=fewshot", "protocol.min_images=6", "out=few", cwd=tmp_path)
    own, few = (read_csv(tmp_path / out / "results.csv")[0] for out in ("own", "few"))
    assert (own["n_mated"], own["n_nonmated"], own["dir_at_far_1"]) == ("12", "12", "1.0")
    assert (few["n_mated"], few["n_nonmated"], few["gallery_images"]) == ("18", "18", "18")


def test_sunglasses_probes_come_from_the_manifest(tmp_path, drawn_photos, drawn_settings):
    rows = [
        f"{photo},{photo.parent.name},CF,{'sunglasses' if number % 6 == 0 else ''}"
        for number, photo in enumerate(sorted(drawn_photos.glob("*/*")))
    ]
    (tmp_path / "mfad.csv").write_text("\n".join(["path,subject,group,condition", *rows]))
    data = (*drawn_settings[1:], "dataset=mfad", "dataset.path=mfad.csv", "group=CF")
    run_ok("-m", *data, "condition=original,sunglasses", "decider=median", "out=s", cwd=tmp_path)
    clean, dark = (read_csv(path) for path in sorted((tmp_path / "s").rglob("searches.csv")))
    assert {search["probe"][-8:] for search in clean} == {"0006.jpg"}
    assert {search["probe"][-8:] for search in dark} == {"0001.jpg"}
    assert [search["split"] for search in dark] == [search["split"] for search in clean]


def test_four_originals_and_a_masked_probe_are_enough(tmp_path, drawn_photos, drawn_settings):
    rows = [
        f"{photo},{photo.parent.name},{'mask' if number % 6 == 4 else ''}"
        for number, photo in enumerate(sorted(drawn_photos.glob("*/*")))
        if number % 6 < 5
    ]
    (tmp_path / "masks.csv").write_text("\n".join(["path,subject,condition", *rows]))
    data = (*drawn_settings[1:], "dataset=manifest", "dataset.path=masks.csv", "decider=fusion")
    masked = ("condition=sunglasses", "condition.name=mask")
    protocols = ("protocol=inout,openset,fewshot", "protocol.enrolled=4", "protocol.min_images=5")
    run_ok("-m", *data, *masked, *protocols, "out=study", cwd=tmp_path)
    rows = read_csv(tmp_path / "study/results.csv")
    assert [row["gallery_images"] for row in rows] == ["48", "24", "24"]
    for path in (tmp_path / "study").rglob("searches.csv"):
        assert {search["probe"][-8:] for search in read_csv(path)} == {"0005.jpg"}
