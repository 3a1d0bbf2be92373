"""`osrank.run` and what it leaves, and one pipeline for sweeps and galleries."""

import csv
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import hydra
import numpy as np
import pandas as pd
import pytest

import osrank
from osrank import Gallery, OsrankError
from osrank.align import NoAlign
from osrank.matchers import Onnx
from osrank.search import Enrolled
from tests.commands import assert_refused, in_process
from tests.fixtures.drawn import NAMES, PROBES, write_manifest, write_onnx
from tests.sweeps import SMALL, read_csv, run_ok, save_vectors


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_run_gives_the_table_that_the_command_writes(tmp_path, capsys):
    sweep, handler = (
        (*SMALL, "seed=0,1", "decider=median,nac_tuned"),
        signal.getsignal(signal.SIGTERM),
    )
    with hydra.initialize(version_base=None), ThreadPoolExecutor(1) as pool:  # as notebooks may
        results = pool.submit(osrank.run, *sweep).result()
    assert (capsys.readouterr().out, signal.getsignal(signal.SIGTERM)) == ("", handler)
    run_ok("-m", *sweep, "out=command", cwd=tmp_path)
    assert (results.folder / "results.csv").read_text() == (
        tmp_path / "command/results.csv"
    ).read_text()
    pd.testing.assert_frame_equal(results.table, osrank.load_results("command").table)
    assert results.table.accuracy.tolist() == pd.read_csv("command/results.csv").accuracy.tolist()
    with pytest.raises(OsrankError, match=r"did you mean mlp\.dropout"):
        osrank.run("mlp.dropuot=0")


def test_a_loaded_decider_decides_as_it_did(tmp_path):
    saved = np.load(save_vectors(tmp_path / "v.npz", subjects=150))
    results = osrank.run(
        "dataset=embeddings",
        "dataset.path=v.npz",
        "decider=rank_mlp,mean,fusion,nac_tuned,nac,adapted",
    )
    cell, is_probe = results.cell(results.table.cell[0]), np.arange(750) % 5 == 4
    gallery = Enrolled.of(saved["embedding"][~is_probe], saved["subject"][~is_probe])
    searches = [row for row in read_csv(cell / "searches.csv") if row["mated"] == "1"]
    for name, threshold in zip(results.table.decider, results.table.threshold, strict=True):
        decider = osrank.load_decider(cell, name)
        expected = [
            row[f"{name}.candidate"] if row[f"{name}.accepted"] == "1" else None for row in searches
        ]
        assert decider.threshold == threshold
        assert (
            decider.identify(saved["embedding"][is_probe], gallery if decider.portable else None)
            == expected
        )
    with pytest.raises(OsrankError, match="gallery that it was fitted on"):
        decider.identify(saved["embedding"][0], gallery)
    with pytest.raises(OsrankError, match="choose from rank_mlp"):
        osrank.load_decider(cell, "median")

    assert all(array.size < 600 for array in np.load(cell / "deciders.npz").values())  # no faces
    save_vectors(tmp_path / "v.npz", subjects=150, seed=1)
    assert osrank.load_decider(cell, "fusion").threshold is not None
    with pytest.raises(OsrankError, match="has changed"):
        osrank.load_decider(cell, "adapted")


def test_a_gallery_decides_as_the_sweep_whose_settings_it_was_given(
    tmp_path, shared, photo_settings
):
    albums = sorted((shared / "lfw/images").iterdir())[:40]
    roles = []
    for number, album in enumerate(albums):
        for place, photo in enumerate(sorted(album.iterdir())[:5]):
            role = "stranger" if number >= 28 else "gallery" if place < 4 else "mated"
            owner = albums[1] if (number, place) == (0, 0) else album  # one photo is misfiled
            roles.append((f"{owner.name}/{photo.name}", role))
            for top in ("all", "enrolled" if role == "gallery" else "probes"):
                (tmp_path / top / owner.name).mkdir(parents=True, exist_ok=True)
                shutil.copy(photo, tmp_path / top / owner.name)
    with (tmp_path / "roles.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("key", "role"), *roles])

    won = ("adapted.conditions=[blur_3,jpeg]", "nac.k=4")
    names = ("adapted", "nac", "max_score")
    sweep = (
        "dataset.root=all",
        "protocol=openset",
        "protocol.roles=roles.csv",
        f"decider={','.join(names)}",
        "as_gallery=true",
    )
    results = osrank.run(*photo_settings, *sweep, *won)
    searches = read_csv(results.cell(results.table.cell[0]) / "searches.csv")
    done = in_process("enrol", "g", "enrolled", "--face=central", *photo_settings[1:], *won)
    assert done.returncode == 0, done.stderr

    gallery, probes = Gallery("g"), [f"probes/{row['probe']}" for row in searches]
    assert gallery.info().conditions == ("original", "blur_3", "jpeg")
    for name in names:
        answers = gallery.identify(*probes, decider=name, face="central")
        swept = [
            (
                row[f"{name}.candidate"] if row[f"{name}.accepted"] == "1" else None,
                row[f"{name}.undecided"] == "1",
            )
            for row in searches
        ]
        assert [(answer.subject, answer.decision == "undecided") for answer in answers] == swept
        assert 20 < sum(answer.subject is not None for answer in answers) < 32
        threshold = results.table.set_index("decider").threshold[name]
        assert gallery._session.decider(name).threshold == pytest.approx(threshold, abs=1e-5)


def test_a_gallery_remembers_decider_settings_and_can_change_them(tmp_path):
    save_vectors(tmp_path / "v.npz", subjects=60)
    probe = np.load(tmp_path / "v.npz")["embedding"][0] + 1.5

    def answer():
        (found,) = Gallery("g").identify(probe, fpir=0.05)
        return found.method, found.stranger_share

    assert in_process("enrol", "g", "v.npz", "decider=nac", "nac.k=32").returncode == 0
    first = answer()
    assert in_process("enrol", "g", "nac.k=2").returncode == 0
    assert (first[0], answer()[0], answer() != first) == ("nac", "nac", True)
    assert Gallery("g").info().settings == {"decider": "nac", "nac.k": 2}
    for wrong, words in [
        ("nac.kk=3", "did you mean nac.k"),
        ("nac.k=0", "nac.k=0"),
        ("decider=median", "a gallery cannot use median"),
        ("decider=nac,cosine", "one decider"),
        ("adapted.conditions=[jpeg]", "cannot be degraded"),
    ]:
        assert_refused(in_process("enrol", "g", wrong), words)
    Gallery("g").enrol(settings={"nac.k": np.int64(32)})
    assert answer() == first


def test_new_conditions_are_embedded_from_the_crops_as_in_a_new_gallery(tmp_path):
    matcher = Onnx(weights=write_onnx(tmp_path / "m.onnx"))
    photos = write_manifest(tmp_path / "photos", NAMES, range(4))
    settings = {"adapted.conditions": ["jpeg", "noise_20", "blur+jpeg"]}
    changed, fresh, bare = (Gallery(name, matcher=matcher, align=NoAlign()) for name in "abc")
    changed.enrol(photos)
    changed.enrol(settings=settings)
    fresh.enrol(photos, settings=settings)
    probes = write_manifest(tmp_path / "probes", PROBES, [9])
    assert changed.identify(probes, fpir=0.1) == fresh.identify(probes, fpir=0.1)
    assert changed.info(verify=True) == fresh.info()

    bare.enrol(photos, keep_crops=False)
    with pytest.raises(OsrankError, match="without crops"):
        bare.enrol(settings=settings)
    assert bare.info().settings == {}


def test_an_emptied_gallery_takes_a_matcher_that_has_no_config_file(tmp_path):
    matcher = Onnx(weights=write_onnx(tmp_path / "m.onnx"), kind="")
    gallery = Gallery("g", matcher=matcher, align=NoAlign())
    photos = write_manifest(tmp_path / "photos", NAMES, range(2))
    added = gallery.enrol(photos).added
    gallery.remove(*(subject.name for subject in gallery.subjects()))
    with pytest.raises(OsrankError, match="pass it again"):
        Gallery("g").enrol(photos)
    assert gallery.enrol(photos).added == added > 0


def test_an_emptied_gallery_that_is_given_vectors_forgets_its_photos_conditions(tmp_path):
    gallery = Gallery("g", matcher=Onnx(weights=write_onnx(tmp_path / "m.onnx")), align=NoAlign())
    photos = write_manifest(tmp_path / "photos", NAMES, range(2))
    gallery.enrol(photos, settings={"adapted.conditions": ["jpeg"], "decider": "nac"})
    gallery.remove(*(subject.name for subject in gallery.subjects()))
    save_vectors(tmp_path / "v.npz", subjects=20)
    Gallery("g").enrol("v.npz", settings={"nac.k": 3})
    assert Gallery("g").info().settings == {"decider": "nac", "nac.k": 3}
