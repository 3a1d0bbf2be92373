"""What did not run, what was dropped, and what it takes to repeat a sweep."""

from collections import Counter, defaultdict
from dataclasses import replace

from osrank.report.blocks import Entry, Row, Section, Table, factor_head, text_table
from osrank.report.study import decider_titles, swept_factors
from osrank.report.wording import Wording, capital, counted, distinct_values, listed, plain
from osrank.results.records import CellResult
from osrank.results.store import Sweep

_NO_FACE = {
    "n_mated_no_face": "kept as a miss: no face was found in a mated probe or its enrolled photos",
    "n_nonmated_no_face": "kept as a rejection: no face was found in a stranger's probe",
}
_OF_THE_MATCHER = ("matcher_sha256", "channel_order", "own_training_set")
_ON_SINGLE_PAIRS = ("max_score", "fusion", "caface")


def sections(sweep: Sweep, wording: Wording) -> list[Section]:
    sections = [_unfinished(sweep, wording)] if sweep.unfinished else []
    if sweep.results:
        words = [wording.settings(result) for result in sweep.results]
        folded = (replace(table, folded=True) for table in (_settings(words), _versions(sweep)))
        repeat = [_weights(sweep, words), *folded]
        text = "Paths are left out of this report. They are in each cell's config.yaml."
        sections += [
            Section("Dropped data and notes", [_dropped(sweep), *_notes(sweep)]),
            Section("How to repeat it", [text, *(table for table in repeat if table.rows)]),
            Section("The deciders", [_glossary(sweep)]),
        ]
    return sections


def _unfinished(sweep: Sweep, wording: Wording) -> Section:
    planned = [wording.settings(cell) for cell in sweep.plan.cells]
    factors = [*swept_factors(sweep.plan.cells, planned), "seed"]
    rows = []
    for cell in sweep.unfinished:
        words, failed = wording.settings(cell), sweep.folder.cell(cell.id).error is not None
        status = Entry("failed", tone="bad") if failed else Entry("not run")
        rows.append(Row([words.get(factor, "") for factor in factors], [status]))
    caption = (
        "To finish them, run the same command with the same out=. "
        "If a cell failed, its error.txt says why."
    )
    title = f"{capital(counted(len(rows), 'cell'))} of {len(sweep.plan.cells)} did not finish"
    heads = [factor_head(factor) for factor in factors]
    return Section(
        "Unfinished cells", [Table("unfinished", title, caption, heads, ["State"], rows)]
    )


def _dropped(sweep: Sweep) -> Table | str:
    counts: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for result in sweep.results:
        for reason, count in _losses(result).items():
            where = (result.labels["dataset"], result.labels["group"], reason)
            counts[tuple(plain(str(label)) for label in where)].append(count)
    if not counts:
        return "No image or subject was dropped."

    def entries(each: list[int]) -> list[Entry]:
        low, high = min(each), max(each)
        text = f"{low:,}" if low == high else f"{low:,} to {high:,}"
        cells = Entry(str(len(each)), values={"": len(each)})
        return [Entry(text, values={"fewest": low, "most": high}), cells]

    rows = [Row(where, entries(each)) for where, each in sorted(counts.items())]
    caption = "The names are in each cell's dropped.csv."
    heads = ["Dataset", "Group", "Reason"]
    return Table(
        "dropped", "What was dropped", caption, heads, ["Per cell", "Cells affected"], rows
    )


def _losses(result: CellResult) -> dict[str, int]:
    metrics = next(iter(result.metrics.values()), {})
    faceless = {text: int(count) for key, text in _NO_FACE.items() if (count := metrics.get(key))}
    return result.dropped | faceless


def _notes(sweep: Sweep) -> list[str]:
    notes = Counter(plain(note) for result in sweep.results for note in result.notes)
    cells = len(sweep.results)
    return [note if n == cells else f"In {n} of {cells} cells: {note}" for note, n in notes.items()]


def _weights(sweep: Sweep, words: list[dict[str, str]]) -> Table:
    rows = dict.fromkeys(
        (cell["matcher"], plain(digest), plain(result.provenance.get("channel_order", "")))
        for result, cell in zip(sweep.results, words, strict=True)
        if (digest := result.provenance.get("matcher_sha256"))
    )
    heads = ["Matcher", "SHA-256", "Channel order"]
    return text_table("weights", "Weights", "These files were loaded.", heads, list(rows))


def _settings(words: list[dict[str, str]]) -> Table:
    values = distinct_values(words)
    rows = [
        (key, " | ".join(values[key])) for key in sorted(values, key=lambda k: len(values[k]) == 1)
    ]
    caption = "The settings that take several values come first."
    return text_table("settings", "Settings", caption, ["Setting", "Values"], rows)


def _versions(sweep: Sweep) -> Table:
    values = distinct_values([result.provenance for result in sweep.results])
    rows = [(key, " | ".join(each)) for key, each in values.items() if key not in _OF_THE_MATCHER]
    caption = "These are the versions that ran the cells."
    return text_table("versions", "Versions", caption, ["Name", "Version"], rows)


def _glossary(sweep: Sweep) -> Table:
    about = {n: plain(t.description) for r in sweep.results for n, t in r.traits.deciders.items()}
    rows = [(title, plain(name), about[name]) for name, title in decider_titles(sweep).items()]
    caption = "A decider scores the top candidate of a search, and accepts or rejects it."
    if paired := [title for title, name, _ in rows if name in _ON_SINGLE_PAIRS]:
        caption += (
            f" Under Bhatta et al.'s protocol, the threshold of {listed(paired)} comes from a "
            "false match rate over single pairs. Under the others it comes from the gallery alone."
        )
    heads = ["Decider", "In results.csv", "What it is"]
    return text_table("deciders", "What each decider is", caption, heads, rows)
