"""Each table as CSV, Markdown and LaTeX, and each figure as SVG and PDF."""

import re
from collections.abc import Iterator, Sequence

from osrank.files.spreadsheet import csv_text
from osrank.report.blocks import Chapter, Chart, Entry, Table
from osrank.report.charts import render

_ROWS_ON_A_PAGE = 40
_LATEX = str.maketrans(
    {
        **{mark: f"\\{mark}" for mark in "&%$#_{}"},
        **{mark: f"{{{mark}}}" for mark in "[]*`"},  # \\ would take them for its arguments
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "−": "$-$",
    }
)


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
        start = [
            r"\begin{table}",
            r"\centering",
            caption,
            rf"\begin{{tabular}}{{{columns}}}",
            *head,
        ]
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
