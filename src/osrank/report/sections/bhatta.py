"""Bhatta et al.'s Tables 1 to 3, beside their published figures, and their Figure 5."""

from collections.abc import Callable, Iterator
from statistics import fmean

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from osrank.core.arrays import Ints
from osrank.report import charts
from osrank.report import published_results as published
from osrank.report.blocks import Chart, Entry, Section, Table, pivot, rate_entry
from osrank.report.measures import ACCURACY, DEEPEST_RANK
from osrank.report.ranking import choose_panels
from osrank.report.study import Method, Setup, Study
from osrank.report.wording import OWN_TRAINING_SET, Levels, percent, without
from osrank.results.records import CellResult

_GRID = ("matcher", "group", "condition")
_PAPERS_ORDER = (*published.MATCHERS, *published.GROUPS, *published.CONDITIONS)
_CATEGORIES = {
    "max_score": "Thresholding",
    "mean": "Statistical classifier",
    "median": "Statistical classifier",
    "fusion": "Gallery image fusion",
    "caface": "Gallery image fusion",
    "rank_mlp": "Rank classifier",
}
_UNITS = "In/out accuracy in per cent, with 95% intervals."
_BESIDE = (
    " Beneath it is the figure that the paper prints. Its detector, weights, split and turbulence "
    "simulator need not be the ones used here."
)
_ON_TABLE_3 = (
    " The paper captions Table 3 as AdaFace, but its MLP row equals Table 1(d), which is TransFace "
    "by the order of the text. It is quoted as printed."
)

_Lookup = Callable[[CellResult, str], float | None]
_FEWEST = 10  # P(in gallery) is drawn only at ranks that have this many images.
_BANDS = ((2, 2), (3, 5), (6, 10), (11, DEEPEST_RANK), (DEEPEST_RANK + 1, DEEPEST_RANK + 1))
_OUT, _IN = "#d55e00", charts.ACCENT


def tables(study: Study) -> Section | None:
    """Shown where the sweep covers some of the paper's grid, or is one of its cells."""
    if not study.traits.labelled:
        return None
    on_grid = set(_GRID) & set(study.factors)
    found = (table for table in (_table_1(study), *_tables_3(study)) if table.rows)
    shown = (table for table in found if on_grid or _BESIDE in table.caption)
    return Section.of("Bhatta et al.'s tables", *shown)


def _table_1(study: Study) -> Table:
    methods = [method for method in study.methods if method.decider == "rank_mlp"]
    entries = [
        ((*method.levels, *place), _entry(study, setup, method, published.in_tables_1_and_2))
        for method in methods
        for place, setup in _places(study)
        if (setup, method) in study.runs
    ]
    on_mfad = study.cells[0].result.settings.get("dataset.kind") in ("mfad", "simulated_mfad")
    number = 2 if on_mfad else 1
    caption = _UNITS + (_BESIDE if _any_published(entries) else "")
    title = f"The rank MLP by matcher, group and condition (Table {number})"
    return pivot(f"table-{number}", title, caption, entries, _across(study))


def _tables_3(study: Study) -> Iterator[Table]:
    """As in the paper, for one matcher and group; and for CAFace, which has its own backbone."""
    across = _across(study)
    parts: dict[Levels, list[tuple[Levels, Setup]]] = {}
    for place, setup in _places(study):
        parts.setdefault(without(place, *across), []).append((place, setup))
    chosen = {"table-3": max(parts, key=lambda part: _priority(study, parts[part]))}
    if with_caface := [part for part in parts if ("matcher", "caface") in part]:
        best = max(with_caface, key=lambda part: _priority(study, parts[part]))
        chosen |= {} if best == chosen["table-3"] else {"table-3-caface": best}
    order = [*_CATEGORIES, *(method.decider for method in study.methods)]
    for name, part in chosen.items():
        entries = [
            (
                (*_row(method), *without(place, *dict(part))),
                _entry(study, setup, method, published.in_table_3),
            )
            for method in sorted(study.methods, key=lambda method: order.index(method.decider))
            for place, setup in parts[part]
            if (setup, method) in study.runs
        ]
        caption = _UNITS + (_BESIDE + _ON_TABLE_3 if _any_published(entries) else "")
        title = f"Methods compared (Table 3): {', '.join(map(' '.join, part))}"
        repeats_results = len(parts) == 1 and not _any_published(entries)
        yield pivot(name, title, caption, entries, across, folded=repeats_results)


def _row(method: Method) -> Levels:
    category = _CATEGORIES.get(method.decider, "Not in the paper")
    return ("category", category), ("method", method.name)


def _priority(study: Study, places: list[tuple[Levels, Setup]]) -> tuple[bool, int, float]:
    """The paper's own choice comes first, then the largest group and its best matcher."""
    setups = [setup for _, setup in places]
    cell = study.first_cell(setups[0])
    scores = [score.value for setup in setups for score in study.scores(setup, ACCURACY).values()]
    is_papers = published.in_table_3(cell.result, "mean") is not None
    return is_papers, cell.count("gallery_subjects"), fmean(scores or [0])


def _places(study: Study) -> list[tuple[Levels, Setup]]:
    """Each setup with its matcher, group and condition spelled out, in the paper's order."""
    others = [factor for factor in study.setup_factors if factor not in _GRID]

    def order(place: Levels) -> list[int]:
        codes = [published.group_code(value.rstrip(OWN_TRAINING_SET)) for _, value in place[:3]]
        return [(*_PAPERS_ORDER, code).index(code) for code in codes]  # Any other comes last.

    places = [(study.first_cell(s).levels([*_GRID, *others]), s) for s in study.setups]
    return sorted(places, key=lambda pair: order(pair[0]))


def _across(study: Study) -> list[str]:
    return ["condition", *(f for f in study.setup_factors if f.startswith("condition."))]


def _entry(study: Study, setup: Setup, method: Method, lookup: _Lookup) -> Entry:
    entry = rate_entry(study.estimate([setup], method, ACCURACY))
    figure = lookup(study.runs[setup, method][0].result, method.decider)
    if figure is None:
        return entry
    detail = f"{entry.detail}\npaper: {figure:.2f}".strip()
    return Entry(entry.text, detail, {**entry.values, "paper": figure / 100})


def _any_published(entries: list[tuple[Levels, Entry]]) -> bool:
    return any("paper" in entry.values for _, entry in entries)


def rank_patterns(study: Study) -> Section | None:
    counts = {
        setup: np.sum([cell.rank_counts for cell in cells], axis=0)
        for setup, cells in study.cells_by(study.vector_factors).items()
    }
    counts = {setup: found for setup, found in counts.items() if found.any(axis=1).all()}
    if not study.traits.labelled or not counts:
        return None
    text = (
        "When the top subject is the right one, their other images rank just behind the first. "
        "When it is a look-alike, they scatter. The rank classifiers see only this."
    )
    blocks = text, _rank_chart(study, counts), _rank_table(counts)
    return Section("Rank patterns (Bhatta et al.'s Figure 5)", blocks)


def _rank_chart(study: Study, counts: dict[Setup, Ints]) -> Chart:
    shown = choose_panels(study, list(counts))
    legend: dict[str, charts.Look] = {
        "Share of images, in gallery": {"color": _IN, "linewidth": 7, "alpha": 0.6},
        "Share of images, out of gallery": {"color": _OUT, "linewidth": 7, "alpha": 0.6},
        "P(in gallery | rank)": {"color": charts.INK, "marker": "o", "markersize": 3},
    }

    def draw() -> Figure:
        x_label = "Rank of the top subject's other images (log scale)"
        figure, panels = shown.draw(x_label, "%", legend)
        for setup, axes in panels.items():
            _draw_panel(axes, counts[setup])
        return figure

    caption = (
        f"Ranks up to {DEEPEST_RANK}, counted over all seeds. The line is the chance that an image "
        f"at that rank comes from an in-gallery search, where at least {_FEWEST} images have it; "
        f"half of all searches are in the gallery.{shown.remark}"
    )
    return Chart("rank-patterns", "Rank histograms and P(in gallery given rank)", caption, draw)


def _draw_panel(axes: Axes, counts: Ints) -> None:
    ranks = np.arange(2, DEEPEST_RANK + 1)
    edges = np.append(ranks, DEEPEST_RANK + 1) - 0.5
    axes.set(xscale="log", xlim=edges[[0, -1]], ylim=(0, 104), yticks=[0, 25, 50, 75, 100])
    axes.minorticks_off()
    axes.set_xticks([2, 5, 10, 20, 50], ["2", "5", "10", "20", "50"])
    for kind, colour in ((1, _IN), (0, _OUT)):
        shares = 100 * counts[kind, ranks] / counts[kind].sum()
        axes.fill_between(edges, np.append(shares, 0), step="post", fc=colour, alpha=0.6)
    seen = counts[:, ranks].sum(axis=0)
    chance = 100 * counts[1, ranks] / np.where(seen >= _FEWEST, seen, np.nan)
    axes.plot(ranks, chance, color=charts.INK, marker="o", markersize=2, linewidth=0.9)


def _rank_table(counts: dict[Setup, Ints]) -> Table:
    def entry(outside: int, inside: int) -> Entry:
        if not inside + outside:
            return Entry()
        chance = inside / (inside + outside)
        values = {"": chance, "in gallery": inside, "out of gallery": outside}
        return Entry(percent(chance), f"{inside:,} in, {outside:,} out", values)

    entries = []
    for setup, found in counts.items():
        for first, last in _BANDS:
            band = f"{first} to {last}" if first < last else str(first)
            place = (*setup, ("rank", f"over {DEEPEST_RANK}" if first > DEEPEST_RANK else band))
            entries.append((place, entry(*found[:, first : last + 1].sum(axis=1).tolist())))
    caption = "Per cent, then the number of images from each kind of search."
    title = "P(in gallery given rank)"
    return pivot("rank-patterns", title, caption, entries, ["rank"], folded=True)
