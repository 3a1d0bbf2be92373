"""The table that ends a run."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from osrank.core.terminal import aligned, show
from osrank.results.records import LABELS, CellResult
from osrank.results.store import Sweep
from osrank.results.table import varied_settings
from osrank.tracking.address import sqlite_file

MAX_ROWS = 32


def show_results(sweep: Sweep, out: Path, tracking_uri: str) -> None:
    lines = []
    if sweep.simulated:
        lines.append("SIMULATED data: these figures say nothing about real faces.")
    if sweep.unfinished:
        lines.append(f"PARTIAL: {len(sweep.results)} of {len(sweep.plan.cells)} cells finished.")
    for labelled in dict.fromkeys(result.traits.labelled for result in sweep.results):
        own = [result for result in sweep.results if result.traits.labelled == labelled]
        lines += _table(sweep, own, "accuracy" if labelled else "fnir_at_fpir_0.01")
    lines += _undecided(sweep.results)
    dropped = Counter[str]()
    for result in sweep.results:
        dropped |= Counter(result.dropped)
    most = " (the most in any cell)" if len(sweep.results) > 1 else ""
    lines += [f"Dropped{most}: {count} x {reason}" for reason, count in dropped.items()]
    lines += dict.fromkeys(f"Note: {note}" for result in sweep.results for note in result.notes)
    lines += [
        f"Results: {out / sweep.folder.table.name}",
        f"Report:  {out / sweep.folder.report.name}",
        f"MLflow:  {_how_to_browse(tracking_uri)}",
    ]
    show(["", *lines])


def _table(sweep: Sweep, results: Sequence[CellResult], metric: str) -> list[str]:
    """Deciders across, and down whatever was swept; seeds are averaged."""
    keys = [
        name
        for name in LABELS
        if len({r.labels[name] for r in sweep.results}) > 1 and name != "seed"
    ]
    keys += varied_settings(sweep.plan.cells)
    rows: defaultdict[tuple[str, ...], list[CellResult]] = defaultdict(list)
    for result in results:
        values = result.settings | result.labels
        rows[tuple(str(values.get(key, "")) for key in keys)].append(result)
    deciders = list(dict.fromkeys(name for result in results for name in result.metrics))
    seeds = len({result.labels["seed"] for result in results})
    unit = f"%, mean of {seeds} seeds" if seeds > 1 else "%"

    if len(rows) == 1 and len(results) == len(sweep.results):
        metrics = ("accuracy", "fpir", "fnir", "auroc", "fnir_at_fpir_0.01")
        body = [[name, *(_mean(results, name, metric) for metric in metrics)] for name in deciders]
        return aligned([[f"decider ({unit})", *metrics], *body], labels=1)
    body = [[*key, *(_mean(own, name, metric) for name in deciders)] for key, own in rows.items()]
    table = aligned([[*keys, *deciders], *body[:MAX_ROWS]], labels=len(keys))
    more = [f"... and {len(body) - MAX_ROWS} more rows"] if len(body) > MAX_ROWS else []
    return [f"{metric} ({unit})", *table, *more]


def _undecided(results: Sequence[CellResult]) -> list[str]:
    undecided, searches = Counter[str](), Counter[str]()
    for result in results:
        for decider, metrics in result.metrics.items():
            undecided[decider] += int(metrics.get("n_undecided") or 0)
            searches[decider] += sum(int(metrics[key] or 0) for key in ("n_mated", "n_nonmated"))
    counts = [f"{name} {count} of {searches[name]}" for name, count in undecided.items() if count]
    return [f"Undecided test searches: {', '.join(counts)}"] if counts else []


def _mean(results: Sequence[CellResult], decider: str, metric: str) -> str:
    values = [result.metrics.get(decider, {}).get(metric) for result in results]
    known = [value for value in values if value is not None]
    return f"{100 * fmean(known):.1f}" if len(known) == len(values) else "-"


def _how_to_browse(uri: str) -> str:
    database = sqlite_file(uri)
    if database is None:
        return "on the server at tracking.uri"
    if database == Path("outputs/mlflow.db").absolute():
        return "osrank ui"
    return f"osrank ui {shlex.quote(f'tracking.uri={uri}')}"
