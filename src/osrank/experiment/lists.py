"""A fitted decider's answers on new, unlabelled score lists."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from osrank.core.arrays import Floats
from osrank.core.errors import OsrankError
from osrank.core.records import NOBODY, ScoreLists
from osrank.deciders import FittedDecider, State
from osrank.search import Searches
from osrank.search.lists import ListedProbes, ListForm

SLACK = 1.25  # whole galleries that differ in size by more than this have other ranks


@dataclass(frozen=True)
class ListDecision:
    """The answer for one list."""

    probe: str
    decision: Literal["in_gallery", "not_in_gallery", "undecided", "no_candidates"]
    subject: str | None = None  # None unless the decision is `in_gallery`
    candidate: str | None = None  # the top subject, whatever the decision
    score: float | None = None  # the decider's, which is accepted from `threshold` up
    threshold: float | None = None
    reason: str | None = None


def describe_lists(lists: ScoreLists, form: ListForm) -> State:
    """What `decide_lists` needs to know of the lists that a decider was fitted on."""
    middle, spread = _scale(lists, form.depth)
    known = asdict(form) | {
        "distances": lists.distances,
        "usual_length": np.median(lists.lengths[lists.lengths > 0]),
        "middles": np.quantile(middle, [0, 1]),
        "spreads": np.quantile(spread, [0, 1]),
    }
    return {name: np.array(value) for name, value in known.items()}


def decide_lists(
    decider: FittedDecider, known: State, names: Sequence[str], lists: ScoreLists, path: Path
) -> list[ListDecision]:
    """`known` is from `describe_lists`."""
    form = ListForm(*(known[name].item() for name in ListForm.__dataclass_fields__))
    _require_alike(lists, form, known, path)
    if not form.images:
        form = ListForm.of(lists, striking=False)
    rows = np.arange(len(names))
    probes = ListedProbes.of(lists, rows, form)
    made = decider.decide(Searches(probes, rows, np.zeros(len(rows), bool)))
    tied = _tied_at_the_top(lists)

    def answer(row: int) -> ListDecision:
        if (subject := made.hits.subject[row]) == NOBODY:
            return ListDecision(names[row], "no_candidates", reason="the search listed nobody")
        top = lists.subjects[subject], float(made.hits.score[row]), float(made.threshold[row])
        if top[1] < top[2]:
            return ListDecision(names[row], "not_in_gallery", None, *top)
        if tied[row]:
            return ListDecision(
                names[row], "undecided", None, *top, "two subjects share the top score"
            )
        return ListDecision(names[row], "in_gallery", top[0], *top)

    return list(map(answer, range(len(names))))


def _require_alike(lists: ScoreLists, form: ListForm, known: State, path: Path) -> None:
    again = "or fit on lists like these with 'osrank run dataset=scores'"
    length = int(lists.lengths.max())
    if form.images:
        # Where a threshold cut most lists short, any new one may be short too.
        least = form.depth if known["usual_length"] == form.length else 1
        fits, wanted = least <= length <= form.length, f"the top {form.length:,}"
    else:
        fits = length == len(lists.candidates) and 1 / SLACK <= length / form.length <= SLACK
        wanted = f"all of about {form.length:,} candidates"
    if not fits:
        raise OsrankError(
            f"{path} has lists of length {length:,}, and the decider was fitted on {wanted}; "
            f"give lists of that length, {again}"
        )
    middle, spread = map(np.median, _scale(lists, form.depth))
    (low, high), (narrow, wide) = known["middles"], known["spreads"]
    margin = (high - low) / 2
    if (
        lists.distances != known["distances"]
        or not low - margin <= middle <= high + margin
        or (spread and not narrow / 4 <= spread <= wide * 4)
    ):
        theirs, ours = (
            _scale_text([middle], lists.distances),
            _scale_text([low, high], known["distances"]),
        )
        raise OsrankError(
            f"{path} seems to be on another scale: its lists centre on {theirs}, and the decider's "
            f"on {ours}; give the scores of the same matcher as it gives them, {again}"
        )


def _scale(lists: ScoreLists, depth: int) -> tuple[Floats, Floats]:
    """The middle score of each list that has any, and how far its first lies above its last."""
    first, length = (
        lists.bounds[:-1][lists.lengths > 0],
        np.minimum(lists.lengths[lists.lengths > 0], depth),
    )
    return lists.score[first + length // 2], lists.score[first] - lists.score[first + length - 1]


def _scale_text(scores: Sequence[float], distances: object) -> str:
    values = " to ".join(f"{v:.3g}" for v in sorted(-s if distances else s for s in scores))
    return f"{'distances' if distances else 'scores'} of {values}"


def _tied_at_the_top(lists: ScoreLists) -> np.ndarray:
    """Whether each list's best score belongs to several subjects."""
    owner = np.repeat(np.arange(len(lists.lengths)), lists.lengths)
    first, subject = lists.bounds[owner], lists.subject_of[lists.candidate]
    rivals = (lists.score == lists.score[first]) & (subject != subject[first])
    return np.bincount(owner[rivals], minlength=len(lists.lengths)) > 0
