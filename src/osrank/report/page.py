"""The report as one HTML file, for a screen, a phone or paper."""

from collections.abc import Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from osrank import __version__
from osrank.report import figures, layout
from osrank.report.blocks import Chapter, Chart, Row, Table

# In ems of a table's type. The style sheet sizes that type so that A4 and any wider page has _ROOM.
_ROOM, _ROOM_ON_A_PHONE = 60, 29
_MOST_UNFOLDED = 40  # A table with more rows is folded.


def page(title: str, warnings: Sequence[str], chapters: Sequence[Chapter]) -> str:
    environment = Environment(
        loader=PackageLoader("osrank.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests.update(
        table=lambda block: isinstance(block, Table),
        folded=lambda table: table.folded or len(table.rows) > _MOST_UNFOLDED,
        narrow=_is_narrow,
    )
    environment.filters.update(
        parts=lambda table: [part.table for part in layout.fit(table, _ROOM)],
        abreast=lambda table: layout.abreast(table, _ROOM_ON_A_PHONE),
        breakable=_breakable,
        panel_width=figures.panel_width,
        drawings=_drawings,
        outline=figures.marker_outline,
    )
    return environment.get_template("report.html").render(
        title=title, warnings=warnings, chapters=chapters, version=__version__, repeated=_repeated
    )


def _drawings(chart: Chart) -> list[Markup]:
    """Matplotlib has escaped their text."""
    return [Markup(svg[svg.index("<svg") :]) for svg in figures.panels_as_svg(chart)]


def _breakable(text: str) -> Markup:
    """With places at which a line can break inside a long word."""
    *firsts, last = layout.pieces(text) or [""]
    joints = (piece + Markup("" if piece.endswith(" ") else "<wbr>") for piece in firsts)
    return Markup().join([*joints, last])


def _repeated(row: Row, previous: Row | None) -> int:
    """How many of a row's first labels repeat the row above. The last is always shown."""
    pairs = zip(row.labels[:-1], previous.labels if previous else (), strict=False)
    same = [label == above for label, above in pairs]
    return [*same, False].index(False)


def _is_narrow(table: Table) -> bool:
    """Whether each entry's interval fits beside it, so that a row takes one line."""
    entries = [entry for row in table.rows for entry in row.entries]
    only_intervals = any(e.interval for e in entries) and not any(e.detail for e in entries)
    return only_intervals and layout.one_line_width(table) + 2 * len(table.heads) <= _ROOM
