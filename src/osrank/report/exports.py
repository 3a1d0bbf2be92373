"""The report's tables and figures as files of their own."""

import re
from collections.abc import Iterator, Sequence

from osrank.files.spreadsheet import csv_text
from osrank.report import figures, latex
from osrank.report.blocks import Chapter, Chart, Entry, Table

_File = tuple[str, str | bytes]  # A relative path, and the content.


def exports(chapters: Sequence[Chapter], intervals: bool) -> Iterator[_File]:
    """Without `intervals`, the Markdown and LaTeX tables leave them out."""
    for chapter in chapters:
        for block in (block for section in chapter.sections for block in section.blocks):
            if isinstance(block, str):
                continue
            name = "-".join(re.findall(r"[a-z0-9_]+", f"{chapter.name} {block.name}".lower()))
            if isinstance(block, Chart):
                yield from _figure_files(block, name, chapter.marks)
            else:
                shown = block if intervals else block.without_intervals()
                yield f"tables/{name}.csv", as_csv(block, chapter.marks)
                yield f"tables/{name}.md", as_markdown(shown, chapter.marks)
                yield f"tables/{name}.tex", latex.table_floats(shown, name, chapter.marks)


def _figure_files(chart: Chart, name: str, marks: Sequence[str]) -> Iterator[_File]:
    sheets = figures.sheets(chart, marks, latex.figure_height(chart, marks))
    names = [name, *(f"{name}-part{number}" for number in range(2, len(sheets) + 1))]
    for sheet_name, forms in zip(names, sheets, strict=True):
        yield from ((f"figures/{sheet_name}.{form}", content) for form, content in forms.items())
    yield f"figures/{name}.tex", latex.figure_floats(chart, name, names, marks)
    if chart.points:
        yield f"figures/{name}.csv", as_csv(chart.points(), marks)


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
        return text + escape(f" ({'; '.join(entry.small_print)})" if entry.small_print else "")

    lines = [
        [*map(escape, [*table.label_heads, *table.heads])],
        ["---"] * len(table.label_heads) + ["---:"] * len(table.heads),
        *([*map(escape, row.labels), *map(cell, row.entries)] for row in table.rows),
    ]
    body = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    caption = " ".join([table.whole_caption, *marks])
    return f"**{escape(table.title)}.** {escape(caption)}\n\n{body}"


def _values(entry: Entry) -> dict[str, float | str]:
    if not entry.values:
        return {} if entry == Entry() else {"": entry.text}
    return {k: v if isinstance(v, str) else round(v, 6) for k, v in entry.values.items()}
