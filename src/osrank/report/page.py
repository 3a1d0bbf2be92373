"""The report as one HTML file."""

from collections.abc import Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from osrank import __version__
from osrank.report.blocks import Chapter, Chart, Row, Table
from osrank.report.charts import render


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
    return Markup(document[document.index("<svg") :])  # matplotlib has escaped its text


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
