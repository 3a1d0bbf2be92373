import csv
import io

import numpy as np
import pytest

from osrank import Gallery
from tests.commands import in_process
from tests.gallery.people import face, names, objects, people, run, save

HOSTILE = [
    '=HYPERLINK("x")',
    "<script>document.title='run'</script>",
    '"><img src=x onerror="document.title=1">',
    "red\x1b[31m\nIN THE GALLERY\u202e",
    "{{ 7 * 7 }}",
]


def test_enrol_list_identify_remove(tmp_path, capsys):
    folder, source = tmp_path / "g", save(tmp_path / "staff.npz", people(names(40)))
    probes = save(tmp_path / "probes.npz", people(["p001", "visitor"], images=[9]))
    status, output, _ = run(capsys, "enrol", folder, source, "matcher=saved", "matcher.name=mine")
    first, last = output.splitlines()
    assert (status, first) == (0, "Enrolled 160 images of 40 subjects.")
    assert last.startswith("The gallery recognises 100% of its own photos (160 of 160)")
    assert objects(run(capsys, "enrol", folder, source, "--json")[1])[0]["already"] == 160

    listed = objects(run(capsys, "gallery", "list", folder, "--json")[1])
    assert listed == [{"name": name, "images": 4, "group": None} for name in names(40)]
    assert "mine, 64 dimensions" in run(capsys, "gallery", "info", folder, "--verify")[1]

    status, output, _ = run(capsys, "identify", folder, "--top", 3, probes, "--json")
    member, visitor = objects(output)
    assert status == 0
    assert (member["probe"], member["decision"]) == ("p001/9.jpg", "in_gallery")
    assert (visitor["decision"], visitor["subject"]) == ("not_in_gallery", None)
    assert member["stranger_share"] <= 0.01 < visitor["stranger_share"]
    assert len(visitor["candidates"]) == 3
    rows = list(csv.DictReader(io.StringIO(run(capsys, "identify", folder, probes, "--csv")[1])))
    assert [row["subject"] for row in rows] == ["p001", ""]
    assert rows[1]["candidate_1_subject"] == visitor["candidates"][0]["subject"]
    text = run(capsys, "identify", folder, probes)[1]
    assert "IN THE GALLERY: p001" in text
    assert "not proof" in text

    assert run(capsys, "gallery", "remove", folder, "p001")[:2] == (0, "Erased 4 images.\n")
    assert objects(run(capsys, "identify", folder, probes, "--json")[1])[0]["subject"] is None


@pytest.mark.parametrize(
    ("words", "device"),
    [
        (["identify", "g", "a.jpg", "b.PNG"], "cpu"),
        (["identify", "g", "a.jpg", "nac.k=8"], "cpu"),
        (["identify", "g", "a.jpg", "device=cuda"], "cuda"),
        (["identify", "g", "folder"], "auto"),
        (["identify", "g", *["a.jpg"] * 101], "auto"),
        (["gallery", "list", "g"], "cpu"),
    ],
)
def test_a_gpu_is_not_started_for_little_work(gallery, monkeypatch, words, device):
    asked = []
    monkeypatch.setattr("osrank.gallery.gallery.resolve_device", lambda d: asked.append(d) or "cpu")
    in_process(*(gallery.folder if word == "g" else word for word in words))
    assert asked[-1] == device


def test_a_small_gallery_names_the_way_out(tmp_path, capsys):
    folder, source = tmp_path / "g", save(tmp_path / "few.npz", people(names(5)))
    crowd = save(tmp_path / "crowd.npz", people(names(200, "s"), images=[0]))
    run(capsys, "enrol", folder, source)
    status, output, _ = run(capsys, "identify", folder, source, "--fpir", 0.005)
    assert status == 0
    assert f"--fpir {Gallery(folder).info().lowest_fpir:g}" in output
    assert "--strangers PATH" in output
    assert "20 in the gallery" in run(capsys, "identify", folder, source, "--strangers", crowd)[1]
    assert "200 strangers" in run(capsys, "enrol", folder, "--strangers", crowd)[1]
    assert "20 in the gallery" in run(capsys, "identify", folder, source)[1]


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("identify nowhere v.npz", "there is no gallery at"),
        ("identify gallery absent.jpg", "absent.jpg does not exist"),
        ("identify gallery v.npz --fpir 5", "between 0 and 1"),
        ("identify gallery v.npz --html v.npz", "would overwrite"),
        ("identify gallery v.npz condition=blur", "neither a file nor a setting"),
        ("identify gallery v.npz matcher=adaface", "neither aligned nor embedded"),
        ("enrol gallery v.npz matcher.name=other", "not 'other'"),
        ("enrol gallery v.npz ~matcher.kind=saved", "cannot be deleted"),
        ("enrol v.npz v.npz", "cannot change the gallery"),
        ("gallery list nowhere", "there is no gallery at"),
        ("gallery remove nowhere a", "there is no gallery at"),
        ("gallery remove gallery", "name a SUBJECT"),
        ("gallery remove gallery --image absent.jpg", "there is no image 'absent.jpg'"),
        ("gallery remove gallery --image 1.jpg", "40 images are called '1.jpg'"),
        ("gallery check gallery --html v.npz", "would overwrite"),
        ("gallery check nowhere", "there is no gallery at"),
        ("gallery tune gallery --undo", "nothing to undo"),
    ],
)
def test_bad_input_gives_one_line(gallery, tmp_path, monkeypatch, capsys, command, words):
    monkeypatch.chdir(tmp_path)
    save("v.npz", people(["a"]))
    status, output, error = run(capsys, *command.split())
    assert (status, output, error.count("\n")) == (1, "", 1)
    assert words in error
    assert not (tmp_path / "nowhere").exists()


def test_hostile_names_stay_text_in_the_terminal_and_a_spreadsheet(gallery, tmp_path, capsys):
    for name in HOSTILE:
        gallery.enrol(face(name, 0), face(name, 1), subject=name)
    probes = save(tmp_path / "probes.npz", people(HOSTILE, images=[0]))
    shown = run(capsys, "identify", gallery.folder, probes)[1]
    shown += run(capsys, "gallery", "list", gallery.folder)[1]
    table = run(capsys, "identify", gallery.folder, probes, "--csv")[1]
    for output in (shown, table):
        assert r"red\x1b[31m\nIN THE GALLERY\u202e" in output
        assert not set(output) & {"\x1b", "\u202e"}
    cells = [cell for row in csv.reader(io.StringIO(table)) for cell in row]
    assert "'" + HOSTILE[0] in cells
    assert not any(cell.startswith("=") for cell in cells)
    exact = objects(run(capsys, "identify", gallery.folder, probes, "--json")[1])
    assert [each["subject"] for each in exact] == HOSTILE


def test_dataset_settings_reach_the_strangers_but_a_list_of_labels_does_not(tmp_path, capsys):
    for name, dataset in (("staff", people(names(3))), ("crowd", people(names(7, "s"), [0]))):
        vectors = dataset.vectors["original"]
        np.savez(tmp_path / f"{name}.npz", wanted=vectors, other=vectors[:, :32])
    (tmp_path / "list.txt").write_text("".join(f"{n}.jpg p{n // 4}\n" for n in range(12)))
    settings = ["dataset.array=wanted", f"dataset.labels={tmp_path / 'list.txt'}"]
    sources = [tmp_path / "g", tmp_path / "staff.npz", "--strangers", tmp_path / "crowd.npz"]
    [done] = objects(run(capsys, "enrol", *sources, *settings, "--json")[1])
    assert (done["added"], done["subjects"], done["strangers"]) == (12, 3, 7)
    assert "12 in the gallery" in run(capsys, "identify", *sources, *settings)[1]
