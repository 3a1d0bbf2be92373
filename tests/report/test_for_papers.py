"""The exports that go into a paper: LaTeX tables, figures and their points."""

import csv
import re
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest

from osrank.cli.sweeps import report
from osrank.core.errors import OsrankError
from osrank.report.blocks import Chart, Table
from osrank.report.build import build_report
from osrank.results.store import SweepFolder
from tests.needs import program
from tests.report.reading import blocks, drawn, entries, table
from tests.report.sweeps import AWKWARD, grid, save_sweep

NINE = "rank_mlp max_score fusion cosine nac adapted caface fusion_tuned nac_tuned".split()  # noqa: SIM905
COLUMN = 229.5 * 72 / 72.27  # Of a two-column article, in PostScript points.


def read_csv(path):
    with path.open() as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """Nine deciders under two conditions, and the folder of their exports."""
    path = tmp_path_factory.mktemp("nine")
    skills = {name: 1 + index / 4 for index, name in enumerate(NINE)}
    save_sweep(path, grid(condition=["original", "blur"]), skills=skills, subjects=500)
    built = build_report([path])
    built.export(path)
    return built, path


def test_each_float_has_its_own_label(exported):
    built, path = exported
    for folder, prefix, kind in (("tables", "tab", Table), ("figures", "fig", Chart)):
        for block in blocks(built, kind):
            text = (path / folder / f"{block.name}.tex").read_text()
            assert re.findall(r"\\label\{(.*?)\}", text) == [f"{prefix}:{block.name}"]
            assert "longtable" not in text


def test_figures_fit_a_column_with_type_of_eight_points(exported):
    files = list((exported[1] / "figures").glob("*.svg"))
    assert len(files) >= 4
    for file in files:
        assert COLUMN - 5 < float(ElementTree.parse(file).getroot().get("width")[:-2]) <= COLUMN
        assert set(re.findall(r"font(?:-size)?: ([\d.]+)px", file.read_text())) == {"8"}


@pytest.mark.parametrize("name", ["fnir-against-fpir", "cmc"])
def test_curves_can_be_told_apart_in_grey(exported, name):
    lines = drawn(exported[0], name)[0].lines
    assert len(lines) >= 5
    assert len({line.get_marker() for line in lines}) == len(lines)
    assert not {line.get_marker() for line in lines} & {"", "None"}


def test_a_figure_too_tall_for_a_page_is_continued(tmp_path):
    conditions = [f"damage{letter}" for letter in "ABCDEFGHIJKL"]
    save_sweep(tmp_path, grid(condition=conditions), skills={"nac": 2}, subjects=30)
    build_report([tmp_path]).export(tmp_path)
    figure = (tmp_path / "figures" / "cmc.tex").read_text()
    sheets = re.findall(r"\\includegraphics\{(.*?)\}", figure)
    assert sheets == ["cmc", "cmc-part2"]
    assert "This is the first part." in figure
    svgs = "".join((tmp_path / "figures" / f"{sheet}.svg").read_text() for sheet in sheets)
    assert re.findall(r"damage[A-Z]", svgs) == conditions


def test_the_leaders_can_be_told_in_grey(exported):
    dots = drawn(exported[0], "ranking")[0].collections[-1]
    hollow = (dots.get_facecolors() == 1).all(axis=1)
    assert (hollow[0], hollow[-1]) == (False, True)


def test_error_curves_have_log_axes_that_hold_every_point(exported):
    for axes in drawn(exported[0], "fnir-against-fpir"):
        assert (axes.get_xscale(), axes.get_yscale()) == ("log", "log")
        rates = np.concatenate([line.get_ydata() for line in axes.lines])
        assert 0 < axes.get_ylim()[0] < rates.min() < rates.max() < axes.get_ylim()[1]
        assert len(axes.get_yticks()) >= 2
    assert drawn(exported[0], "cmc")[0].get_xscale() == "log"


def test_a_curve_without_misses_says_so(tmp_path):
    save_sweep(tmp_path, skills={"nac": 12}, subjects=12)
    (axes,) = drawn(build_report([tmp_path]), "fnir-against-fpir")
    assert [text.get_text() for text in axes.texts] == ["No misses"]


def test_the_points_of_the_curves_are_exported(tmp_path):
    """There are more deciders than a figure draws."""
    skills = dict.fromkeys([*NINE, "mean", "median"], 2)
    cells = grid({"protocol": "openset"}, condition=["original", "blur"], seed=[0, 1])
    save_sweep(tmp_path, cells, skills=skills, subjects=300)
    build_report([tmp_path]).export(tmp_path)
    blurred = SweepFolder(tmp_path).load().results[2:]
    for name, x, at, y, column in (
        ("fnir-against-fpir", "FPIR", "0.01", "FNIR", "fnir_at_fpir_0.01"),
        ("cmc", "Rank", "1", "Found", "dir_at_far_1"),
    ):
        rows = read_csv(tmp_path / "figures" / f"{name}.csv")
        found = {r["Decider"]: float(r[y]) for r in rows if (r["Condition"], r[x]) == ("blur", at)}
        expected = [np.mean([result.metrics[d][column] for result in blurred]) for d in skills]
        assert list(found.values()) == pytest.approx(expected, abs=1e-6)


def test_the_points_of_the_rank_patterns_are_exported(exported):
    built, path = exported
    first = read_csv(path / "figures" / "rank-patterns.csv")[0]
    counts = entries(table(built, "rank-patterns"))["original", "Rank 2"].values
    assert (first["Condition"], first["Rank"]) == ("original", "2")
    assert float(first["P(in gallery)"]) == pytest.approx(counts[""], abs=1e-6)
    assert float(first["Share in gallery"]) == pytest.approx(counts["in gallery"] / 500)


def test_deciders_can_be_chosen_and_intervals_left_out(tmp_path):
    save_sweep(tmp_path, grid(condition=["original", "blur"]))
    (tmp_path / "report.html").write_text("the whole report")
    options = ["--deciders", "max_score_tuned, rank_mlp", "--no-intervals"]
    assert report([str(tmp_path), "--export", str(tmp_path), *options]) == 0

    assert (tmp_path / "report.html").read_text() == "the whole report"
    assert "covers 2 of the 3 deciders" in (tmp_path / "report-selection.html").read_text()
    for file in [tmp_path / "report-selection.html", *tmp_path.glob("[tf]*/*.[cmts]*")]:
        assert "NAC" not in file.read_text(), file
    rows = read_csv(tmp_path / "tables" / "results.csv")
    assert [row["Decider"] for row in rows] == ["Tuned max score", "Rank MLP"]
    assert float(rows[1]["blur low"]) < float(rows[1]["blur"])
    for form in ("md", "tex"):
        text = (tmp_path / "tables" / f"results.{form}").read_text()
        assert f"{100 * float(rows[1]['blur']):.1f}" in text
        assert not re.search(r"\d to \d|interval", text)


def test_a_compared_sweep_may_lack_the_chosen_deciders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("nac", "mean"):
        save_sweep(tmp_path / name, name=name, skills={name: 2}, subjects=20)
    assert report(["nac", "mean", "--deciders", "nac,nac", "--export", "paper"]) == 0
    page = (tmp_path / "outputs" / "comparison-selection.html").read_text()
    assert "covers 1 of the 2 deciders" in page
    assert "Mean classifier" not in page


def test_intervals_are_exported_by_default(exported):
    built, path = exported
    for form in ("md", "tex"):
        text = (path / "tables" / f"results.{form}").read_text()
        assert table(built, "results").rows[0].entries[0].interval in text
        assert "95% intervals" in text.replace("\\", "")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--deciders", "nac"], "decider 'nac'; choose among rank_mlp, max_score_tuned, nac_tuned"),
        (["--deciders", ""], "decider ''; choose among"),
        (["--no-intervals"], "add --export"),
    ],
)
def test_options_that_cannot_work_are_refused(tmp_path, options, message):
    with pytest.raises(OsrankError, match=message):
        report([str(save_sweep(tmp_path)), *options])
    assert not list(tmp_path.glob("*.html"))


@pytest.mark.slow
@pytest.mark.parametrize("sweep", AWKWARD)
def test_the_latex_compiles_in_one_column_and_two_without_overflow(tmp_path, sweep):
    pdflatex, pdftohtml = program("pdflatex"), program("pdftohtml")
    built = build_report([AWKWARD[sweep](tmp_path / "sweep")])
    built.export(tmp_path)
    files = sorted(path.relative_to(tmp_path) for path in tmp_path.glob("*/*.tex"))
    body = [rf"See \ref{{{str(f)[:3]}:{f.stem}}}. \input{{{f}}}\clearpage" for f in files]
    preamble = r"\usepackage{booktabs,graphicx}\graphicspath{{figures/}}\begin{document}"
    for options in ("onecolumn", "twocolumn", "twocolumn,a4paper,11pt"):
        start = rf"\documentclass[{options}]{{article}}"
        (tmp_path / "paper.tex").write_text("\n".join([start, preamble, *body, r"\end{document}"]))
        for _ in range(2):
            command = [pdflatex, "-interaction=nonstopmode", "-no-shell-escape", "paper"]
            done = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
            assert done.returncode == 0, done.stdout
        log = (tmp_path / "paper.log").read_text(errors="replace")
        assert re.findall(r"^(?:Overfull|LaTeX Warning|Missing char).*", log, re.MULTILINE) == [], (
            options
        )

        command = [pdftohtml, "-xml", "-i", "-zoom", "3", "-stdout", "paper.pdf"]
        xml = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout.decode()
        sizes = re.findall(r'size="(\d+)" family="\w+\+CMR', xml)
        assert min(map(int, sizes)) >= 3 * 6, "no table is made to fit by shrinking its type far"
        text = re.sub(r"<.*?>", "", xml)
        shown = (e for t in blocks(built, Table) for row in t.rows for e in row.entries)
        assert {n for e in shown for n in re.findall(r"\d+\.\d+", e.text) if n not in text} == set()
