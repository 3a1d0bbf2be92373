"""Paper 1's Tables 1 to 3 in its layout, with its printed figures where they are comparable."""

from collections.abc import Callable, Iterator
from statistics import fmean

from osrank.report import printed
from osrank.report.blocks import Entry, Section, Table, pivot, rate_entry
from osrank.report.factors import OWN_TRAINING_SET, Levels, without
from osrank.report.measures import ACCURACY
from osrank.report.study import Method, Setup, Study
from osrank.report.words import method_name
from osrank.results.records import CellResult

_GRID = ("matcher", "group", "condition")
_PAPERS_ORDER = (*printed.MATCHERS, *printed.GROUPS, *printed.CONDITIONS)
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


def paper_1(study: Study) -> Section | None:
    """Shown where the sweep covers some of the paper's grid, or is one of its cells."""
    if study.protocol != "inout":
        return None
    tables = [table for table in (_table_1(study), *_tables_3(study)) if table.rows]
    if not set(_GRID) & set(study.factors):
        tables = [table for table in tables if _BESIDE in table.caption]
    return Section("Paper 1's tables", tables) if tables else None


def _table_1(study: Study) -> Table:
    methods = [method for method in study.methods if method.decider == "rank_mlp"]
    entries = [
        ((*method.levels, *place), _entry(study, setup, method, printed.in_tables_1_and_2))
        for method in methods
        for place, setup in _places(study)
        if (setup, method) in study.runs
    ]
    number = 2 if "mfad" in study.cells[0].result.settings["dataset.kind"] else 1
    caption = _UNITS + (_BESIDE if _any_printed(entries) else "")
    title = f"The rank MLP by matcher, group and condition (Table {number})"
    return pivot(f"table-{number}", title, caption, entries, _across(study))


def _tables_3(study: Study) -> Iterator[Table]:
    """As in the paper, for one matcher and group; and for CAFace, which has its own backbone."""
    across = _across(study)
    parts: dict[Levels, list[tuple[Levels, Setup]]] = {}
    for place, setup in _places(study):
        parts.setdefault(without(place, *across), []).append((place, setup))
    chosen = {"table-3": max(parts, key=lambda part: _claim(study, parts[part]))}
    if with_caface := [part for part in parts if ("matcher", "caface") in part]:
        best = max(with_caface, key=lambda part: _claim(study, parts[part]))
        chosen |= {} if best == chosen["table-3"] else {"table-3-caface": best}
    order = [*_CATEGORIES, *(method.decider for method in study.methods)]
    for name, part in chosen.items():
        entries = [
            (
                (*_row(method), *without(place, *dict(part))),
                _entry(study, setup, method, printed.in_table_3),
            )
            for method in sorted(study.methods, key=lambda method: order.index(method.decider))
            for place, setup in parts[part]
            if (setup, method) in study.runs
        ]
        caption = _UNITS + (_BESIDE + _ON_TABLE_3 if _any_printed(entries) else "")
        title = f"Methods compared (Table 3): {', '.join(map(' '.join, part))}"
        repeats_results = len(parts) == 1 and not _any_printed(entries)
        yield pivot(name, title, caption, entries, across, folded=repeats_results)


def _row(method: Method) -> Levels:
    category = _CATEGORIES.get(method.decider, "Not in the paper")
    return ("category", category), ("method", method_name(method))


def _claim(study: Study, places: list[tuple[Levels, Setup]]) -> tuple[bool, int, float]:
    """The paper's own choice comes first, then the largest group and its best matcher."""
    setups = [setup for _, setup in places]
    cell = study.a_cell_of(setups[0])
    scores = [score.value for setup in setups for score in study.scores(setup, ACCURACY).values()]
    is_papers = printed.in_table_3(cell.result, "mean") is not None
    return is_papers, cell.count("gallery_subjects"), fmean(scores or [0])


def _places(study: Study) -> list[tuple[Levels, Setup]]:
    """Each setup with its matcher, group and condition spelled out, in the paper's order."""
    others = [factor for factor in study.setup_factors if factor not in _GRID]

    def order(place: Levels) -> list[int]:
        codes = [printed.group_code(value.rstrip(OWN_TRAINING_SET)) for _, value in place[:3]]
        known = [code if code in _PAPERS_ORDER else "" for code in codes]
        return [(*_PAPERS_ORDER, "").index(code) for code in known]

    places = [(study.a_cell_of(s).levels([*_GRID, *others]), s) for s in study.setups]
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


def _any_printed(entries: list[tuple[Levels, Entry]]) -> bool:
    return any("paper" in entry.values for _, entry in entries)
