"""The page in a browser: on a screen, on a phone and on paper."""

import re
import subprocess
from collections import Counter

import pytest

from osrank.report.blocks import Table
from osrank.report.build import build_report
from tests.browser import chromium_page
from tests.needs import program
from tests.report.reading import blocks
from tests.report.sweeps import AWKWARD

PAPER = {"A4": 687, "Letter": 710}  # The width between the margins, in CSS pixels.

# The text that is hidden, lies off the page, or is cut off by a box around it.
LOST = """() => [...document.querySelectorAll("td, tbody th, svg text, li")].filter(element => {
    const box = element.getBoundingClientRect();
    if (!element.textContent.trim()) return false;
    if (!element.checkVisibility() || box.left < -1 || box.right > innerWidth + 1) return true;
    if (element.matches("td, th") && element.scrollWidth > element.clientWidth + 1) return true;
    for (let outer = element.parentElement; outer; outer = outer.parentElement) {
        if (getComputedStyle(outer).overflow === "visible") continue;
        const {left, right, top, bottom} = outer.getBoundingClientRect();
        if (box.left < left - 1 || box.right > right + 1) return true;
        if (box.top < top - 1 || box.bottom > bottom + 1) return true;
    }
    return false;
}).map(element => element.textContent)"""
SMALLEST_TYPE_IN_A_CHART = """() => Math.min(...[...document.querySelectorAll("main svg text")].map(
    text => parseFloat(getComputedStyle(text).fontSize)
        * Math.hypot(text.getScreenCTM().a, text.getScreenCTM().b)))"""
# The level text of a chart that runs into another.
COLLIDING = """() => [...document.querySelectorAll("svg")].flatMap(svg => {
    const level = [...svg.querySelectorAll("text")].filter(text => !text.getCTM().b);
    const boxes = level.map(text => text.getBoundingClientRect());
    const meet = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
        && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 0.3 * a.height;
    return level.filter((_, i) => boxes.slice(0, i).some(other => meet(boxes[i], other)));
}).map(text => text.textContent)"""
UNFOLD = "document.querySelectorAll('details').forEach(details => details.open = true)"


@pytest.fixture(scope="module")
def browser():
    with chromium_page() as page:
        yield page


@pytest.fixture(scope="module", params=AWKWARD)
def written(request, tmp_path_factory):
    path = tmp_path_factory.mktemp(request.param)
    report = build_report([AWKWARD[request.param](path)])
    report.write(path / "report.html")
    return report, path / "report.html"


@pytest.fixture
def tables(written):
    return blocks(written[0], Table)


@pytest.fixture
def show(browser, written):
    def show(width, media="screen"):
        browser.set_viewport_size({"width": width, "height": 844})
        browser.emulate_media(media=media)
        browser.goto(written[1].as_uri())
        return browser

    return show


def entry_count(tables):
    return sum(len(table.rows) * len(table.heads) for table in tables)


@pytest.mark.parametrize("paper", PAPER)
def test_every_table_and_column_fits_on_paper(show, tables, paper):
    page = show(PAPER[paper], "print")
    assert page.locator("details:not([open])").count() > 0
    assert page.evaluate(LOST) == []
    assert page.locator("td").count() == entry_count(tables)
    assert page.evaluate(SMALLEST_TYPE_IN_A_CHART) >= 7 * 96 / 72


@pytest.mark.slow
@pytest.mark.parametrize("paper", PAPER)
def test_the_printed_file_holds_every_figure(show, tables, tmp_path, paper):
    show(1400, "print").pdf(path=tmp_path / "report.pdf", format=paper)
    command = [program("pdftotext"), "-raw", tmp_path / "report.pdf", "-"]
    text = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    entries = (entry for table in tables for row in table.rows for entry in row.entries)
    expected = " ".join(line for entry in entries for line in (entry.text, *entry.small_print))

    def numbers(text):
        return Counter(re.findall(r"\d+(?:\.\d+)?", text))

    assert not numbers(expected) - numbers(text)
    assert all(table.title in " ".join(text.split()) for table in tables)


@pytest.mark.parametrize("width", [390, 705, 1010, 1400])
def test_nothing_is_cut_off_on_a_screen(show, tables, width):
    page = show(width)
    page.evaluate(UNFOLD)
    assert page.evaluate(LOST) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate(SMALLEST_TYPE_IN_A_CHART) >= 9.5
    assert page.evaluate(COLLIDING) == []


@pytest.mark.slow
def test_no_text_is_cut_off_in_an_exported_figure(show, written, tmp_path):
    written[0].export(tmp_path)
    page = show(1400)
    drawings = [file.read_text() for file in tmp_path.glob("figures/*.svg")]
    page.set_content("<br>".join(svg[svg.index("<svg") :] for svg in drawings))
    assert page.locator("svg").count() == len(drawings) > 3
    assert page.evaluate(LOST) == []
    assert page.evaluate(COLLIDING) == []


def test_on_a_phone_each_figure_is_seen_with_its_row_and_column(show):
    page = show(390)
    page.evaluate(UNFOLD)
    unnamed = page.evaluate(
        """() => [...document.querySelectorAll("table:has(td)")].filter(table => {
            const rows = table.tBodies[0].rows, row = rows[Math.floor(rows.length / 2)];
            const cell = row.lastElementChild, head = table.rows[0].lastElementChild;
            cell.scrollIntoView({block: "center", inline: "end"});
            const seen = element => {
                const {left, right, top, bottom} = element.getBoundingClientRect();
                return element.contains(document.elementFromPoint(left + 2, (top + bottom) / 2));
            };
            const own = getComputedStyle(cell, "::before").content.includes(head.textContent);
            const above = Math.abs(head.getBoundingClientRect().x - cell.getBoundingClientRect().x);
            const named = own || (seen(head) && above < 2);
            return !(named && seen(cell) && [...row.querySelectorAll("th")].every(seen));
        }).map(table => table.rows[0].textContent)"""
    )
    assert unnamed == []


def test_a_long_table_gives_its_length_and_opens_in_full(show, tables):
    longest = max(tables, key=lambda table: len(table.rows))
    page = show(1400)
    summary = page.locator("summary", has_text=f"{longest.title} {len(longest.rows)} rows")
    rows = summary.locator("xpath=following::tbody[1]/tr")
    assert rows.count() == len(longest.rows) > 20
    assert rows.first.is_visible() == (len(longest.rows) <= 40)
    if not rows.first.is_visible():
        summary.click()
    page.evaluate("y => scrollBy(0, y - 400)", rows.last.bounding_box()["y"])
    assert rows.last.evaluate(
        """row => {
            const {x, y} = row.getBoundingClientRect();
            return row.contains(document.elementFromPoint(x + 5, y + 5));
        }"""
    ), "scrolling the page alone reaches the last row"
