"""The whole product on real faces, through the commands. `pytest -s` shows the figures."""

import shutil
from collections import Counter
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import pytest
from PIL import Image, ImageFilter

from osrank import Gallery
from osrank.datasets.sources import read_source
from tests.commands import osrank
from tests.gallery.people import objects

pytestmark = pytest.mark.slow


def blurred(photo):
    """The aligned crop is about 1.8 times the photo's scale, so this is about its sigma of 5."""
    return photo.filter(ImageFilter.GaussianBlur(2.8))


def distant(photo):
    """The face is then about 18 pixels across, just above the limit."""
    canvas = Image.new("RGB", (128, 128), (120, 120, 120))
    canvas.paste(photo.resize((46, 46), Image.Resampling.LANCZOS), (41, 41))
    return canvas


def altered(source, change, parent):
    folder = parent / f"{change.__name__}_{source.name}"
    for photo in source.glob("*/*.jpg"):
        (folder / photo.parent.name).mkdir(parents=True, exist_ok=True)
        change(Image.open(photo)).save(folder / photo.parent.name / f"{photo.stem}.png")
    return folder


def succeed(*arguments):
    done = osrank(*arguments, timeout=3600)
    assert done.returncode == 0, done.stderr
    return done.stdout


def enrol(albums, parent, *settings):
    """Each subject's first four photos. Gives the gallery, and a folder of the other photos."""
    for name, album in albums:
        for part, photos in (("enrolled", album[:4]), ("others", album[4:])):
            (parent / part / name).mkdir(parents=True)
            for photo in photos:
                shutil.copy(photo, parent / part / name)
    print(succeed("enrol", parent / "g", parent / "enrolled", "--face", "central", *settings))
    return parent / "g", parent / "others"


def shares(gallery, folder):
    """Of the photos that were named rightly, and that were given any name."""
    answers = objects(succeed("identify", gallery, folder, "--face", "central", "--json"))
    right = sum(each["subject"] == Path(each["probe"]).parent.name for each in answers)
    decisions = Counter(each["decision"] for each in answers)
    print(f"{folder.name}: {len(answers)} photos, {right} named rightly, {dict(decisions)}")
    return right / len(answers), decisions["in_gallery"] / len(answers)


def test_members_are_named_and_strangers_are_kept_out(shared, albums, networks, tmp_path):
    settings = [f"{group}.weights={part.weights}" for group, part in networks.items()]
    gallery, others = enrol(albums.items(), tmp_path, "matcher=onnx", *settings)
    strangers = shared / "lfw/strangers"
    assert shares(gallery, others)[0] >= 0.96
    assert shares(gallery, strangers)[1] <= 0.02
    assert shares(gallery, altered(strangers, blurred, tmp_path))[1] <= 0.02
    assert shares(gallery, altered(others, blurred, tmp_path))[0] >= 0.71
    assert shares(gallery, altered(strangers, distant, tmp_path))[1] <= 0.03


def test_a_tuned_gallery_still_keeps_strangers_out(shared, albums, networks, tmp_path):
    gallery, others = enrol(
        list(albums.items())[:120],
        tmp_path,
        "matcher=mobilefacenet",
        f"matcher.weights={shared / 'models/mobilefacenet_casia.safetensors'}",
        f"align.weights={networks['align'].weights}",
    )
    for command in ("info", "tune"):
        print(succeed("gallery", command, gallery))
        assert shares(gallery, others)[0] >= 0.7
        assert shares(gallery, shared / "lfw/strangers")[1] <= 0.02


def test_real_people_under_two_names_are_found(shared, tmp_path):
    """Every tenth subject's fifth photo is enrolled under a second name."""
    whole = read_source(shared / "lfw/embeddings/original.npz")
    albums = [list(own) for _, own in groupby(whole.samples, lambda sample: sample.subject)]
    albums, gallery = [album for album in albums if len(album) >= 5], Gallery(tmp_path / "g")
    firsts = [sample for album in albums for sample in album[:4]]
    assert gallery.enrol(replace(whole, samples=firsts)).lookalikes == ()
    aliases = [replace(album[4], subject=f"{album[4].subject}?") for album in albums[::10]]
    pairs = gallery.enrol(replace(whole, samples=aliases)).lookalikes
    print(f"{len(pairs)} of {len(aliases)} second names were reported")
    assert all(pair.other == f"{pair.subject}?" for pair in pairs)
    assert len(pairs) >= 0.9 * len(aliases)
