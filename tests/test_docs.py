"""The pages link to files and headings that exist, and the README leads to every page."""

import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[1]
MANUAL = sorted(ROOT.glob("docs/*.md"))


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def anchors(page):
    """As GitHub makes them."""
    parsed = tokens(page)
    titles = (parsed[at + 1] for at, token in enumerate(parsed) if token.type == "heading_open")
    texts = ("".join(part.content for part in title.children) for title in titles)
    return {re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-") for text in texts}


def links(page):
    """The file and the anchor of each relative link or image."""
    parts = (part for token in tokens(page) for part in token.children or ())
    addresses = filter(None, (part.attrs.get("href") or part.attrs.get("src") for part in parts))
    for address in map(urlsplit, addresses):
        if not address.scheme:
            file = page.parent / unquote(address.path) if address.path else page
            yield file.resolve(), unquote(address.fragment)


def broken(page):
    return [
        (file.name, anchor)
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]


@pytest.mark.parametrize("page", [*sorted(ROOT.glob("*.md")), *MANUAL], ids=lambda page: page.name)
def test_every_link_resolves(page):
    assert broken(page) == []
    assert all(file.is_relative_to(ROOT) for file, _ in links(page))


def test_a_missing_file_image_or_heading_is_noticed(tmp_path):
    (page := tmp_path / "page.md").write_text(
        "# Park et al.'s `bn`\n\n[a](#park-et-als-bn) [b](page.md#gone) [c](https://example.org/x)\n\n"
        "| x |\n|---|\n| [d](lost.md) ![e](lost.png) |\n"
    )
    assert broken(page) == [("page.md", "gone"), ("lost.md", ""), ("lost.png", "")]


def test_the_readme_links_to_every_page():
    assert set(MANUAL) <= {file for file, _ in links(ROOT / "README.md")}


def test_the_pages_that_the_code_names_exist():
    folders = ("benchmarks", "conf", "docker", "examples", "multirun", "src", "tests")
    files = (file for folder in folders for file in (ROOT / folder).rglob("*"))
    texts = (file.read_text("utf-8") for file in files if file.suffix in (".py", ".yaml", ".html"))
    named = {ROOT / name for text in texts for name in re.findall(r"docs/\w+\.md", text)}
    assert named
    assert named <= set(MANUAL)
