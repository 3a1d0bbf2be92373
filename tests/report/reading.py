"""Finding things in a built report."""

from matplotlib.figure import Figure

from osrank.report.blocks import Chart, Table


def blocks(report, kind):
    sections = (section for chapter in report.chapters for section in chapter.sections)
    return [block for section in sections for block in section.blocks if isinstance(block, kind)]


def names(report, kind):
    return [block.name for block in blocks(report, kind)]


def table(report, name, index=0):
    return [block for block in blocks(report, Table) if block.name == name][index]


def chart(report, name):
    return next(block for block in blocks(report, Chart) if block.name == name)


def drawn(report, name):
    """The axes of each of a chart's panels."""
    found = []
    for panel in chart(report, name).panels:
        found.append(Figure().add_subplot(title=panel.title))
        panel.draw(found[-1])
    return found


def entries(found):
    """A table's entries by (*row labels, column head)."""
    return {
        (*row.labels, head): entry
        for row in found.rows
        for head, entry in zip(found.heads, row.entries, strict=True)
    }


def values(found):
    return {place: entry.values.get("") for place, entry in entries(found).items()}


def lead(report, index=0):
    return report.chapters[index].sections[0].lead


def prose(report):
    return " ".join(blocks(report, str))
