"""The report as one HTML file, its tables as CSV, Markdown and LaTeX, and its figures as files."""

import re
from collections.abc import Iterator, Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from osrank import __version__
from osrank.files.spreadsheet import csv_text
from osrank.report.blocks import Chapter, Chart, Entry, Row, Table
from osrank.report.charts import render

_ROWS_ON_A_PAGE = 40
_LATEX = str.maketrans(
    {
        **{mark: f"\\{mark}" for mark in "&%$#_{}"},
        **{mark: f"{{{mark}}}" for mark in "[]*`"},  # A \\ would take these for its arguments.
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "−": "$-$",
    }
)


def page(title: str, warnings: Sequence[str], chapters: Sequence[Chapter]) -> str:
    environment = Environment(
        loader=PackageLoader("osrank.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["table"] = lambda block: isinstance(block, Table)
    environment.globals.update(svg=_svg, repeated=_repeated, is_narrow=_is_narrow)
    return environment.get_template("report.html").render(
        title=title, warnings=warnings, chapters=chapters, version=__version__
    )


def _svg(chart: Chart, marks: Sequence[str]) -> Markup:
    document = render(chart, marks, "svg").decode()
    return Markup(document[document.index("<svg") :])  # Matplotlib has escaped its text.


def _repeated(row: Row, previous: Row | None) -> int:
    """How many of a row's first labels repeat the row above. The last is always shown."""
    pairs = zip(row.labels[:-1], previous.labels if previous else (), strict=False)
    same = [label == above for label, above in pairs]
    return [*same, False].index(False)


def _is_narrow(table: Table) -> bool:
    """Whether each entry's small print fits beside it, so that a row takes one line."""
    details = [entry.detail for row in table.rows for entry in row.entries]
    labels = max((sum(len(label) + 3 for label in row.labels) for row in table.rows), default=0)
    return 0 < max(map(len, details), default=0) <= 16 and labels + 21 * len(table.heads) <= 122


def exports(chapters: Sequence[Chapter]) -> Iterator[tuple[str, str | bytes]]:
    """Each file's relative path and content."""
    for chapter in chapters:
        for block in (block for section in chapter.sections for block in section.blocks):
            if isinstance(block, str):
                continue
            name = "-".join(re.findall(r"[a-z0-9_]+", f"{chapter.name} {block.name}".lower()))
            if isinstance(block, Chart):
                for form in ("svg", "pdf"):
                    yield f"figures/{name}.{form}", render(block, chapter.marks, form)
            else:
                for form, write in (("csv", as_csv), ("md", as_markdown), ("tex", as_latex)):
                    yield f"tables/{name}.{form}", write(block, chapter.marks)


def as_csv(table: Table, marks: Sequence[str]) -> str:
    """Rates are fractions, with a column for each end of an interval; marks go on every row."""
    grid = [[_values(entry) for entry in row.entries] for row in table.rows]
    columns = [
        (index, suffix)
        for index in range(len(table.heads))
        for suffix in dict.fromkeys(suffix for row in grid for suffix in row[index]) or [""]
    ]
    note = [" ".join(marks)] if marks else []
    heads = [f"{table.heads[index]} {suffix}".strip() for index, suffix in columns]
    rows = (
        [*row.labels, *(values[index].get(suffix) for index, suffix in columns), *note]
        for row, values in zip(table.rows, grid, strict=True)
    )
    return csv_text([*table.label_heads, *heads, *(["Note"] if note else [])], rows)


def as_markdown(table: Table, marks: Sequence[str]) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$#@]|:(?=//)|(?<=www)\.", r"\\\g<0>", text)

    def cell(entry: Entry) -> str:
        text = f"**{escape(entry.text)}**" if entry.tone else escape(entry.text)
        return text + escape(_aside(entry))

    lines = [
        [*map(escape, [*table.label_heads, *table.heads])],
        ["---"] * len(table.label_heads) + ["---:"] * len(table.heads),
        *([*map(escape, row.labels), *map(cell, row.entries)] for row in table.rows),
    ]
    body = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    return f"**{escape(table.title)}.** {escape(' '.join([table.caption, *marks]))}\n\n{body}"


def as_latex(table: Table, marks: Sequence[str]) -> str:
    def escape(text: str) -> str:
        return text.translate(_LATEX)

    def cell(entry: Entry) -> str:
        text = rf"\textbf{{{escape(entry.text)}}}" if entry.tone else escape(entry.text)
        return text + (rf"{{\scriptsize{escape(_aside(entry))}}}" if entry.detail else "")

    def line(cells: Sequence[str]) -> str:
        return " & ".join(cells) + r" \\"

    columns = "l" * len(table.label_heads) + "r" * len(table.heads)
    caption = rf"\caption{{{escape(' '.join([f'{table.title}.', table.caption, *marks]))}}}"
    head = [r"\toprule", line([*map(escape, [*table.label_heads, *table.heads])]), r"\midrule"]
    body = [line([*map(escape, row.labels), *map(cell, row.entries)]) for row in table.rows]
    if len(body) > _ROWS_ON_A_PAGE:
        start = [rf"\begin{{longtable}}{{{columns}}}", caption + r" \\", *head, r"\endfirsthead"]
        start, end = [*start, *head, r"\endhead"], [r"\end{longtable}"]
    else:
        tabular = rf"\begin{{tabular}}{{{columns}}}"
        start = [r"\begin{table}", r"\centering", caption, tabular, *head]
        end = [r"\end{tabular}", r"\end{table}"]
    return "\n".join(
        [r"% Needs \usepackage{booktabs,longtable}", *start, *body, r"\bottomrule", *end, ""]
    )


def _values(entry: Entry) -> dict[str, float | str]:
    if not entry.values:
        return {} if entry == Entry() else {"": entry.text}
    return {k: v if isinstance(v, str) else round(v, 6) for k, v in entry.values.items()}


def _aside(entry: Entry) -> str:
    return f" ({'; '.join(entry.detail.splitlines())})" if entry.detail else ""
