"""Every decider in every setup: the score, the paired difference and the spread over seeds."""

from collections.abc import Iterator

import numpy as np

from osrank.report.blocks import (
    Chart,
    Entry,
    Section,
    Table,
    pivot,
    rate_entry,
)
from osrank.report.factors import Levels
from osrank.report.sections.answer import reference_entry, reference_text
from osrank.report.sections.heatmap import heat_map
from osrank.report.study import Method, Setup, Study
from osrank.report.verdicts import rank, reference
from osrank.report.words import capital, method_name, percent

_Entries = Iterator[tuple[Levels, Entry]]


def results(study: Study) -> Section | None:
    blocks: list[Table | Chart | None] = []
    if len(study.setups) > 1:
        blocks += [heat_map(study), _scores(study), _differences(study)]
    blocks.append(_spread(study))
    shown = [block for block in blocks if block]
    return Section("Results in full", shown) if shown else None


def across(study: Study) -> list[str]:
    """The factors that make the columns: the condition, where that varies."""
    conditions = [factor for factor in study.setup_factors if factor.startswith("condition")]
    return conditions or study.setup_factors[-1:]


def _place(setup: Setup, method: Method) -> Levels:
    return (*setup, ("decider", method_name(method)))


def _scores(study: Study) -> Table:
    def entries() -> _Entries:
        for setup in study.setups:
            scores = study.scores(setup, study.headline)
            best = rank(scores, study.headline).best
            for method in study.methods:
                if (setup, method) in study.runs:
                    yield _place(setup, method), rate_entry(scores.get(method), best=method == best)

    tunings = " and tuning" if "finetune" in study.factors else ""
    return pivot(
        "results",
        f"{capital(study.headline.name)} of every decider{tunings}",
        "Per cent, with 95% intervals. Within a setup all deciders answer the same probes. One is "
        "marked only where its paired interval against every other leaves out zero. A dash stands "
        "where a cell is missing, or too small for the figure.",
        entries(),
        across(study),
    )


def _differences(study: Study) -> Table | None:
    metric = study.headline
    bases = {setup: base for setup in study.setups if (base := reference(study, [setup]))}
    whole = reference(study, list(bases)) if bases else None
    if whole is None or len(study.methods) < 2:
        return None

    def entries() -> _Entries:
        for setup, base in bases.items():
            for method, score in study.scores(setup, metric).items():
                yield _place(setup, method), reference_entry(base.change(method, score), metric)

    return pivot(
        "differences",
        "Paired differences from the reference",
        f"Points of {metric.name}, with 95% intervals; marked where the interval leaves out zero. "
        + reference_text(study, whole),
        entries(),
        across(study),
        folded=len(study.setups) > 6,
    )


def _spread(study: Study) -> Table | None:
    if all(len(cells) < 2 for cells in study.runs.values()):
        return None

    def entry(setup: Setup, method: Method) -> Entry:
        values = [estimate.value for estimate in study.by_seed(setup, method, study.headline)]
        if len(values) < 2:
            return Entry()
        low, high, deviation = min(values), max(values), float(np.std(values, ddof=1))
        return Entry(
            f"± {percent(deviation)}",
            f"{percent(low)} to {percent(high)}, {len(values)} seeds",
            {"sd": deviation, "lowest": low, "highest": high, "seeds": len(values)},
        )

    return pivot(
        "seeds",
        "Spread over seeds",
        f"The standard deviation of {study.headline.name} in points, then the lowest and highest "
        "seed. Seeds redraw the gallery, the split and the training, but reuse the same people.",
        (
            (_place(setup, method), entry(setup, method))
            for setup in study.setups
            for method in study.methods
            if (setup, method) in study.runs
        ),
        across(study),
        head=capital(study.headline.name),
        folded=len(study.setups) > 1,
    )
