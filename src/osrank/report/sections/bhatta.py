"""Bhatta et al.'s Tables 1 to 3, beside their published figures, and their Figure 5."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from statistics import fmean

import numpy as np
from matplotlib.axes import Axes

from osrank.core.arrays import Floats, Ints
from osrank.report import charts
from osrank.report import published_results as published
from osrank.report.blocks import Chart, Entry, Look, Section, Table, pivot, points_table, rate_entry
from osrank.report.measures import ACCURACY, DEEPEST_RANK
from osrank.report.ranking import choose_panels
from osrank.report.study import Method, Setup, Study
from osrank.report.wording import OWN_TRAINING_SET, Levels, listed, matcher_name, percent, without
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
_UNITS = "In/out accuracy is in per cent."
_BESIDE = (
    " Where they publish a figure, it stands beneath osrank's. Their detector, weights, split and "
    "turbulence simulator need not be the ones used here."
)
_ON_TABLE_3 = (
    " They caption that table as AdaFace, but its MLP row equals their Table 1(d), which is "
    "TransFace by the order of their text. It is quoted as printed."
)

_Lookup = Callable[[CellResult, str], float | None]
_FEWEST = 10  # P(in gallery) is drawn only at ranks that have this many images.
_RANKS = range(2, DEEPEST_RANK + 1)
_BANDS = ((2, 2), (3, 5), (6, 10), (11, DEEPEST_RANK), (DEEPEST_RANK + 1, DEEPEST_RANK + 1))
_IN, _OUT = Look("#9cc7e0", width=6), Look("#b54f00", dashes=(3, 1))
_CHANCE = Look(charts.INK, "o", width=0.8)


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
    caption = f"{_UNITS} Bhatta et al. use this layout in their Table {number}."
    caption += _BESIDE if _any_published(entries) else ""
    title = "The rank MLP by matcher, group and condition"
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
        caption = f"{_UNITS} Bhatta et al. use this layout in their Table 3."
        caption += _BESIDE + _ON_TABLE_3 if _any_published(entries) else ""
        title = ", ".join(["The methods compared", *_chosen_phrases(part)])
        repeats_results = len(parts) == 1 and not _any_published(entries)
        yield pivot(name, title, caption, entries, across, folded=repeats_results)


def _chosen_phrases(part: Levels) -> list[str]:
    """Such as `using AdaFace` and `on the group “aam”`."""
    levels = dict(part)
    matcher, group = levels.pop("matcher"), levels.pop("group")
    chosen = [] if matcher == "saved" else [matcher_name(matcher)]
    chosen += [f"{factor}={value}" for factor, value in levels.items()]
    phrases = [f"using {listed(chosen, len(chosen))}"] if chosen else []
    return phrases if group.lower() == "all" else [*phrases, f"on the group “{group}”"]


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
    values = {**entry.values, "paper": figure / 100}
    return replace(entry, detail=f"paper: {figure:.2f}", values=values)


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
        "When it is a look-alike, they scatter. The rank classifiers see nothing else. Bhatta et "
        "al. show this in their Figure 5."
    )
    blocks = text, _rank_chart(study, counts), _rank_table(counts)
    return Section("Rank patterns", blocks)


def _rank_chart(study: Study, counts: dict[Setup, Ints]) -> Chart:
    shown = choose_panels(study, list(counts))
    legend = {
        "Share of images, in gallery": _IN,
        "Share of images, out of gallery": _OUT,
        "P(in gallery | rank)": _CHANCE,
    }

    def draw(setup: Setup, axes: Axes) -> None:
        outside, inside, chance = 100 * _by_rank(counts[setup])
        edges = np.append(_RANKS, DEEPEST_RANK + 1) - 0.5
        axes.fill_between(edges, np.append(inside, 0), step="post", fc=_IN.colour)
        axes.step(edges, np.append(outside, outside[-1]), where="post", **charts.line_style(_OUT))
        axes.plot(_RANKS, chance, markersize=2.5, **charts.line_style(_CHANCE))
        axes.set(ylim=(0, 104), yticks=[0, 25, 50, 75, 100])
        charts.x_axis(axes, [2, 5, 10, 20, 50], log=True, ends=(edges[0], edges[-1]))

    def points() -> Table:
        heads = ("Share out of gallery", "Share in gallery", "P(in gallery)")
        return points_table(
            (setup, {"Rank": rank, **dict(zip(heads, values, strict=True))})
            for setup, found in counts.items()
            for rank, values in zip(_RANKS, _by_rank(found).T.tolist(), strict=True)
        )

    caption = (
        f"The top subject's other images are counted by rank, up to {DEEPEST_RANK}, over all "
        "seeds. The dots give the chance that an image at that rank comes from an in-gallery "
        f"search, where at least {_FEWEST} images have that rank. Half of all searches are in the "
        f"gallery.{shown.remark}"
    )
    panels = shown.panels("Rank (log scale)", "Per cent", draw)
    title = "How the top subject's other images rank"
    return Chart("rank-patterns", title, caption, panels, legend, shown.across, points)


def _by_rank(counts: Ints) -> Floats:
    """At each of _RANKS: the share of images out of the gallery, that in it, and P(in gallery)."""
    drawn = counts[:, _RANKS]
    seen = drawn.sum(axis=0)
    chance = drawn[1] / np.where(seen >= _FEWEST, seen, np.nan)
    return np.vstack([drawn / counts.sum(axis=1, keepdims=True), chance])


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
            band = f"Ranks {first} to {last}" if first < last else f"Rank {first}"
            place = (*setup, ("metric", f"Beyond {DEEPEST_RANK}" if first > DEEPEST_RANK else band))
            entries.append((place, entry(*found[:, first : last + 1].sum(axis=1).tolist())))
    caption = "The chance is in per cent. Beneath it are the images from each kind of search."
    title = "The chance of being in the gallery, by rank"
    return pivot("rank-patterns", title, caption, entries, ["metric"], folded=True)
