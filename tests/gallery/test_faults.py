"""Kills, rivals, full disks and damage, with real processes where the fault needs one."""

import json
import os
import resource
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from osrank import Gallery, OsrankError
from osrank.core.hashing import generator
from osrank.gallery.store import Store
from tests.commands import OSRANK, assert_refused
from tests.gallery.people import face, files, holds, names, objects, people, run, save

FIXTURES = Path(__file__).parents[1] / "fixtures"
QUIET = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


def start(*arguments):
    return subprocess.Popen([*OSRANK, *map(str, arguments)], **QUIET)


def kill_enrolments(tmp_path, base, sources, rounds, seed):
    """Kill at seeded moments between the first write and the end, and then enrol again."""

    def enrol(name):
        folder = shutil.copytree(base, tmp_path / name)
        count = len(os.listdir(folder / "data"))  # noqa: PTH208
        process = start("enrol", folder, *sources)
        while process.poll() is None and len(os.listdir(folder / "data")) == count:  # noqa: PTH208
            time.sleep(0.001)
        return folder, process

    whole, process = enrol("whole")
    began, old = time.monotonic(), (base / "gallery.json").read_bytes()
    while process.poll() is None and (whole / "gallery.json").read_bytes() == old:
        time.sleep(0.001)
    writing = time.monotonic() - began
    process.communicate()
    assert process.returncode == 0
    before, after, outcomes = Gallery(base).subjects(), Gallery(whole).subjects(), []
    for number, share in enumerate([0, *generator(seed).uniform(0, 1.3, rounds - 1)]):
        folder, process = enrol(f"round{number}")
        time.sleep(share * writing)
        process.kill()
        process.communicate()
        outcomes.append(Gallery(folder).subjects())
        assert outcomes[-1] in (before, after)
        Gallery(folder).enrol(*sources)
        assert files(folder) == files(whole)
        shutil.rmtree(folder)
    assert before in outcomes  # so at least one kill came before the commit


@pytest.mark.parametrize("rounds", [2, pytest.param(20, marks=pytest.mark.slow)])
def test_a_killed_enrolment_of_vectors_leaves_all_or_none(gallery, tmp_path, rounds):
    sources = [save(tmp_path / f"{n}.npz", people(names(25, f"q{n}-"))) for n in range(30)]
    kill_enrolments(tmp_path, gallery.folder, sources, rounds, "vectors")


@pytest.mark.slow
def test_a_killed_enrolment_of_photos_leaves_all_or_none(real, albums, tmp_path):
    for name in list(albums)[12:52]:
        shutil.copytree(albums[name][0].parent, tmp_path / "photos" / name)
    kill_enrolments(tmp_path, real.folder, [tmp_path / "photos"], 4, "photos")


@pytest.mark.parametrize(
    ("what", "trace", "count"),
    [(["p001"], b"p001", "4 images"), (["--image", "p001/2.jpg"], b"p001/2.jpg", "1 image")],
)
def test_a_removal_that_was_cut_short_is_finished_by_running_it_again(
    gallery, monkeypatch, capsys, what, trace, count
):
    monkeypatch.setattr(Store, "_delete_stale", lambda self: None)
    run(capsys, "gallery", "remove", gallery.folder, *what)
    monkeypatch.undo()
    assert holds(gallery.folder, trace)
    status, output, _ = run(capsys, "gallery", "remove", gallery.folder, *what)
    assert (status, output) == (
        0,
        f"Finished a removal that had been interrupted.\nErased {count}.\n",
    )
    assert not holds(gallery.folder, trace)
    status, _, error = run(capsys, "gallery", "remove", gallery.folder, *what)
    assert (status, "nothing was removed" in error) == (1, True)


def test_a_mistyped_name_is_not_taken_for_the_removal_that_was_cut_short(gallery, monkeypatch):
    monkeypatch.setattr(Store, "_delete_stale", lambda self: None)
    gallery.remove("p001")
    monkeypatch.undo()
    with pytest.raises(OsrankError, match="no subject"):
        gallery.remove("typo")
    assert not holds(gallery.folder, b"p001")


@pytest.mark.parametrize("rounds", [1, pytest.param(5, marks=pytest.mark.slow)])
def test_four_processes_share_one_gallery(tmp_path, rounds):
    groups = [people(names(20, letter)) for letter in "abcd"]
    sources = [save(tmp_path / f"{n}.npz", group) for n, group in enumerate(groups)]
    probes = save(tmp_path / "probes.npz", people(["a000", "d019"], images=[9]))
    serial = Gallery(tmp_path / "serial")
    serial.enrol(*sources)
    for number in range(rounds):
        folder = tmp_path / f"shared{number}"
        creators = [start("enrol", folder, source) for source in sources]
        assert [(p.communicate()[1], p.returncode)[1] for p in creators] == [0] * 4
        assert Gallery(folder).identify(*sources) == serial.identify(*sources)

        readers = [start("identify", folder, probes, "--json") for _ in range(3)]
        while any(reader.poll() is None for reader in readers):
            Gallery(folder).enrol(people(["passing"]))
            Gallery(folder).remove("passing")
            time.sleep(0.3)
        for reader in readers:
            answers = objects(reader.communicate()[0])
            assert [each["subject"] for each in answers] == ["a000", "d019"]


def test_a_full_disk_leaves_the_gallery_as_it_was(gallery, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))

    small, large = (save(tmp_path / f"{n}.npz", people(names(n, f"q{n}"))) for n in (1, 100))
    before = files(gallery.folder)
    command = [*OSRANK, "enrol", gallery.folder, small, large]
    done = subprocess.run(command, preexec_fn=limit, check=False, **QUIET)
    assert_refused(done, "cannot write", "free some space")
    assert files(gallery.folder) == before
    assert gallery.enrol(small, large).added == 404


def test_a_read_only_gallery_can_be_searched(gallery, tmp_path):
    probes, paths = save(tmp_path / "p.npz", people(["p001"], [9])), [*gallery.folder.rglob("*")]
    for path in [gallery.folder, *paths]:
        path.chmod(0o500 if path.is_dir() else 0o400)
    # Root ignores permissions unless it gives up the right to.
    bound = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []

    def osrank(*arguments):
        return subprocess.run([*bound, *OSRANK, *arguments], check=False, **QUIET)

    assert (
        objects(osrank("identify", gallery.folder, probes, "--json").stdout)[0]["subject"] == "p001"
    )
    assert_refused(osrank("enrol", gallery.folder, probes), "may write to")
    assert sorted(gallery.folder.rglob("*")) == sorted(paths)
    for path in [gallery.folder, *paths]:
        path.chmod(0o700)


def test_damage_to_any_file_is_refused_or_harmless(gallery):
    def ask():
        return Gallery(gallery.folder).identify(face("p001", 9), face("nobody", 0))

    right, random = ask(), generator("damage")
    for name, content in files(gallery.folder).items():
        damaged = [content[: len(content) // 2], None] if content else [None]
        for at in random.integers(len(content), size=10) if content else []:
            damaged.append(content[:at] + bytes([content[at] ^ 0x40]) + content[at + 1 :])
        path = gallery.folder / name
        for version in damaged:
            path.unlink() if version is None else path.write_bytes(version)
            if name.startswith("derived"):
                assert ask() == right
            else:
                with pytest.raises(OsrankError, match="the gallery is damaged"):
                    Gallery(gallery.folder).identify(face("p001", 9), decider="cosine")
            path.write_bytes(content)


def test_verify_finds_damage_in_crops_that_a_search_never_reads(drawn_gallery):
    files = (drawn_gallery.folder / "data").iterdir()
    (crops,) = (path for path in files if b"\x89PNG" in path.read_bytes())
    crops.write_bytes(crops.read_bytes()[::-1])
    with pytest.raises(OsrankError, match="checksum"):
        drawn_gallery.info(verify=True)


def test_a_lost_manifest_is_not_taken_for_a_new_gallery(gallery):
    (gallery.folder / "gallery.json").unlink()
    before = files(gallery.folder)
    with pytest.raises(OsrankError, match="is not empty and has no gallery"):
        gallery.enrol(people(["a"]))
    assert files(gallery.folder) == before


def test_a_newer_format_is_refused_and_left_alone(gallery):
    path = gallery.folder / "gallery.json"
    path.write_text(json.dumps({"format": 3, "content": "anything"}))
    before = files(gallery.folder)
    for call in (gallery.subjects, lambda: gallery.enrol(people(["a"])), gallery.remove):
        with pytest.raises(OsrankError, match=r"format 3.*upgrade"):
            call()
    assert files(gallery.folder) == before


def test_a_gallery_in_format_1_still_opens(tmp_path):
    gallery = Gallery(shutil.copytree(FIXTURES / "gallery-v1", tmp_path / "g"))
    info = gallery.info(verify=True)
    assert (info.subjects, info.images, info.strangers, info.matcher) == (30, 120, 20, "simulated")
    assert (info.groups, info.conditions) == ({"cf": 15, "cm": 15}, ("original", "blur"))
    member, stranger = gallery.identify(FIXTURES / "gallery-v1-probes.csv", fpir=0.05)
    assert (member.subject, stranger.decision) == ("p007", "not_in_gallery")
    assert gallery.remove("p007").images == 4
