"""The whole product on real faces, through the commands. `pytest -s` shows the figures."""

import shutil

import pytest
from PIL import Image, ImageFilter

from tests.commands import osrank
from tests.gallery.people import objects


def blurred(photos, folder):
    """The aligned crop is about 1.8 times the photo's scale, so this is about its sigma of 5."""
    for photo in photos:
        (folder / photo.parent.name).mkdir(parents=True, exist_ok=True)
        target = folder / photo.parent.name / f"{photo.stem}.png"
        Image.open(photo).filter(ImageFilter.GaussianBlur(2.8)).save(target)
    return folder


@pytest.mark.slow
def test_members_are_named_and_strangers_are_kept_out(shared, albums, networks, tmp_path):
    for name, album in albums.items():
        for part, photos in (("enrolled", album[:4]), ("others", album[4:])):
            (tmp_path / part / name).mkdir(parents=True)
            for photo in photos:
                shutil.copy(photo, tmp_path / part / name)
    settings = [f"{group}.weights={part.weights}" for group, part in networks.items()]
    done = osrank("enrol", tmp_path / "g", tmp_path / "enrolled", "matcher=onnx", *settings)
    assert done.returncode == 0, done.stderr
    print(done.stdout)

    def named(folder):
        done = osrank("identify", tmp_path / "g", folder, "--face", "central", "--json")
        assert done.returncode == 0, done.stderr
        answers = objects(done.stdout)
        right = sum(each["subject"] == each["probe"].split("/")[-2] for each in answers)
        accepted = sum(each["decision"] == "in_gallery" for each in answers)
        undecided = sum(each["decision"] in ("undecided", "no_face") for each in answers)
        print(f"{folder.name}: {len(answers)} photos, {right=}, {accepted=}, {undecided=}")
        return right / len(answers), accepted / len(answers)

    strangers = shared / "lfw/strangers"
    assert named(tmp_path / "others")[0] >= 0.96
    assert named(strangers)[1] <= 0.02
    assert named(blurred(strangers.glob("*/*.jpg"), tmp_path / "blurred_strangers"))[1] <= 0.02
    assert named(blurred(tmp_path.glob("others/*/*.jpg"), tmp_path / "blurred_others"))[0] >= 0.5
