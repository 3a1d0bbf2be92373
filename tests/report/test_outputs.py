"""The page, the exports and the command."""

import csv
import gc
import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from osrank.cli.sweeps import report
from osrank.core.errors import OsrankError
from osrank.report.build import build_report, write_report
from osrank.results.store import SweepFolder
from tests.browser import chromium_page
from tests.report.reading import entries, table
from tests.report.sweeps import grid, save_sweep

SCRIPT = "<script>alert(1)</script>"
IMAGE = '"><img src=x>'
FORMULA = "=1+1"
MARKUP = r"$\x{$ a_b|c&d%"
TITLE = "</title>{{ 7*7 }} [a](b) 顔\x07"


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    """A simulated, partial sweep on a matcher's own data, with awkward names; and its exports."""
    path = tmp_path_factory.mktemp("hostile")
    cells = grid(
        {"dataset": "../../up", "dataset.root": "secret_root", "other": "C:\\secret_folder"},
        matcher=[SCRIPT, "_m"],
        group=[FORMULA, IMAGE],
        condition=[MARKUP, "blur"],
    )
    provenance = {"own_training_set": "true"}
    save_sweep(path, cells, name=TITLE, finished=7, simulated=True, provenance=provenance)
    failed = SweepFolder(path).load().unfinished[0]
    SweepFolder(path).cell(failed.id).fail("cannot read /secret_folder/Secret Person.jpg")
    assert report([str(path), "--export", str(path / "exports")]) == 0
    return path


def test_the_page_works_offline_and_names_stay_text(hostile):
    with chromium_page() as page:
        requests, events = [], []
        page.on("request", lambda request: requests.append(request.url))
        for event in ("dialog", "pageerror", "console"):  # a blocked load shows in the console
            page.on(event, lambda happened: events.append(happened))
        page.goto((hostile / "report.html").as_uri())
        assert requests == [(hostile / "report.html").as_uri()]
        assert events == []
        assert page.locator("script, img, iframe, a:not([href^='#'])").count() == 0
        assert page.locator("h1").inner_text() == TITLE.rstrip("\x07")
        labels = set(page.locator("th").all_text_contents())
        assert {SCRIPT + "†", IMAGE, FORMULA, MARKUP} <= labels
        drawn = "".join(page.locator("svg text").all_text_contents()).replace(" ", "")
        assert all(name.replace(" ", "") in drawn for name in (SCRIPT, IMAGE, MARKUP))

        assert page.locator(".lead").first.bounding_box()["y"] < 500, "the answer comes first"
        targets = [link.get_attribute("href") for link in page.locator("nav a").all()]
        assert all(page.locator(target).count() == 1 for target in targets)
        for width in (1400, 390):
            page.set_viewport_size({"width": width, "height": 900})
            assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_no_subject_file_or_path_is_named(hostile):
    for file in [hostile / "report.html", *(hostile / "exports").glob("*/*.[cmts]*")]:
        assert "secret" not in file.read_text().lower(), file
        assert str(hostile) not in file.read_text()


def test_every_export_carries_the_warnings(hostile):
    files = list((hostile / "exports").glob("*/*.[cmts]*"))
    assert {file.suffix for file in files} == {".csv", ".md", ".tex", ".svg"}
    for file in [hostile / "report.html", *files]:
        text = file.read_text()
        if file.suffix == ".svg":
            text = " ".join("".join(ElementTree.fromstring(text).itertext()).split())
        for mark in ("Simulated data", "Partial sweep", "own training set"):
            assert mark in text, file
    for figure in (hostile / "exports" / "figures").glob("*.svg"):
        assert figure.with_suffix(".pdf").read_bytes().startswith(b"%PDF")


def test_names_stay_text_in_every_export(hostile):
    tables = hostile / "exports" / "tables"
    with (tables / "results.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert {row["Group"] for row in rows} == {"'" + FORMULA, IMAGE}

    tokens = MarkdownIt("commonmark").enable("table").parse((tables / "results.md").read_text())
    inline = [child for token in tokens for child in token.children or []]
    assert {child.type for child in inline} == {"text", "strong_open", "strong_close"}
    assert {SCRIPT + "†", IMAGE, MARKUP, "_m†"} <= {child.content for child in inline}

    latex = (tables / "results.tex").read_text()
    assert r"\$\textbackslash{}x\{\$ a\_b\textbar{}c\&d\%" in latex
    body = [line for line in latex.splitlines() if line.endswith(r"\\")]
    assert {len(re.findall(r"(?<!\\)&", line)) for line in body} == {4}

    figure = ElementTree.parse(hostile / "exports" / "figures" / "heat-map.svg")
    assert MARKUP in " ".join("".join(figure.getroot().itertext()).split())


def test_csv_has_fractions_and_interval_ends(hostile):
    with (hostile / "exports" / "tables" / "ranking.csv").open() as file:
        row = next(csv.DictReader(file))
    entry = entries(table(build_report([hostile]), "ranking"))[row["Decider"], "Accuracy"]
    exported = [float(row[f"Accuracy{end}"]) for end in ("", " low", " high")]
    assert exported == pytest.approx(list(entry.values.values()), abs=1e-6)
    assert 0.5 < exported[1] < exported[0] < exported[2] <= 1


def test_unfinished_cells_are_listed(hostile):
    (row,) = table(build_report([hostile]), "unfinished").rows
    assert (row.labels, row.entries[0].text) == (["_m", IMAGE, "blur", "0"], "failed")


def test_a_sweep_with_no_finished_cell_says_so(tmp_path):
    write_report([save_sweep(tmp_path, grid(seed=[0, 1]), finished=0)], tmp_path / "report.html")
    assert "only 0 of 2 cells finished" in (tmp_path / "report.html").read_text()


def test_a_loaded_sweep_gives_the_same_page_as_its_folder(tmp_path):
    save_sweep(tmp_path, skills={"nac": 2})
    write_report([tmp_path], tmp_path / "a.html")
    write_report([SweepFolder(tmp_path).load()], tmp_path / "b.html")
    assert (tmp_path / "a.html").read_bytes() == (tmp_path / "b.html").read_bytes()
    assert gc.isenabled()


def test_a_whole_sweep_of_real_faces_has_no_warning(tmp_path):
    report = build_report([save_sweep(tmp_path)])
    assert not report.warnings
    assert not any(chapter.marks for chapter in report.chapters)


def test_another_process_gives_the_same_bytes_without_torch_or_mlflow(tmp_path):
    for name in "ab":
        save_sweep(tmp_path / name, grid(condition=["original", "blur"]), skills={"nac": 2})
    report([str(tmp_path / "a"), "--export", str(tmp_path / "a" / "exports")])
    script = (
        "import sys; from osrank.cli.main import main; status = main(sys.argv[1:]);"
        "sys.exit(status or ', '.join({'torch', 'mlflow', 'hydra'} & set(sys.modules)) or 0)"
    )
    (tmp_path / "matplotlibrc").write_text("lines.linewidth: 9\ntext.usetex: True\n")
    command = [sys.executable, "-c", script, "report", "b", "--export", "b/exports"]
    subprocess.run(command, cwd=tmp_path, check=True)
    files = [tmp_path / "a" / "report.html", *(tmp_path / "a").glob("exports/*/*")]
    assert len(files) > 10
    for file in files:
        assert file.read_bytes() == (tmp_path / "b" / file.relative_to(tmp_path / "a")).read_bytes()


def test_a_comparison_leaves_each_sweeps_report_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "ab":
        save_sweep(tmp_path / name, name=name, skills={"nac": 2})
    report(["a", "b", "./a/"])
    assert [p.as_posix() for p in tmp_path.rglob("*.html")] == [
        f"{tmp_path}/outputs/comparison.html"
    ]
    assert "<h1>a and b</h1>" in (tmp_path / "outputs" / "comparison.html").read_text()


def test_bad_input_is_refused(tmp_path):
    with pytest.raises(OsrankError, match=r"holds no sweep\.json"):
        report([str(tmp_path)])
    save_sweep(tmp_path)
    with pytest.raises(OsrankError, match=r"end its name with \.html"):
        report([str(tmp_path), "--out", str(tmp_path / "sweep.json")])
    searches = next(tmp_path.glob("cells/*/searches.csv"))
    searches.write_bytes(searches.read_bytes()[:-50])
    with pytest.raises(OsrankError, match="missing or changed"):
        report([str(tmp_path)])
    assert not (tmp_path / "report.html").exists()
