"""The page from which an examiner judges a search."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby
from operator import itemgetter
from pathlib import Path

from osrank.cli.gallery_text import is_narrow
from osrank.cli.pages import enrolled_pictures, write_page
from osrank.deciders.vetting import OBJECTIONS
from osrank.gallery.answers import Answers, Candidate, Identification, Photo
from osrank.gallery.gallery import Gallery
from osrank.gallery.identification import first_of
from osrank.gallery.session import DEFAULT_DECIDER

# The index's headings, in its order.
DECISIONS = {
    "in_gallery": "In the gallery",
    "undecided": "Undecided",
    "not_in_gallery": "Not in the gallery",
    "no_face": "No face",
    "unreadable": "Unreadable",
}
# Enrolled photos that a page shows for each of three kinds of candidate: the nearest, the others of
# faces that deserve a look, and the others of plain strangers.
MOST_SHOWN = 6000
FEWEST_SHOWN = {"nearest": 12, "other": 1, "unlikely": 1}  # of a candidate, however long the page
MANY_FACES = 200  # beyond which the other candidates' pictures are smaller
FEW_ROWS = 10
GAUGE = -2, 4  # the margins at its ends
DISTANT = 0.15  # of a photo's longer side: a smaller face needs the photo shown large


@dataclass(frozen=True)
class Entry:
    """One answer on the page."""

    number: int  # in the order of the search, from 1
    answer: Identification

    @property
    def candidates(self) -> tuple[Candidate, ...]:
        return first_of(self.answer.candidates, self.answer.nearest)

    @property
    def kinds(self) -> list[str]:
        """Of each candidate, as in `FEWEST_SHOWN`."""
        plain = self.answer.decision == "not_in_gallery" and not is_narrow(self.answer)
        others = "unlikely" if plain else "other"
        return [others if place else "nearest" for place in range(len(self.candidates))]

    @property
    def priority(self) -> tuple[int, float, float]:
        """By decision, then by margin, and where there is none by the nearest photo."""
        decision, margin = list(DECISIONS).index(self.answer.decision), self.answer.margin
        similarity = self.candidates[0].score if self.candidates else 0
        return decision, math.inf if margin is None else -margin, -similarity


@dataclass(frozen=True)
class Probe:
    """A file, a saved vector or a set of frames, with the answers for it."""

    entries: list[Entry]

    @property
    def photo(self) -> Photo | None:
        """None for a ready crop, which shows nothing more."""
        answer = self.entries[0].answer
        photo = answer.photo
        return None if not photo or answer.box == (0, 0, photo.width, photo.height) else photo

    @property
    def is_scene(self) -> bool:
        """Whether the photo is too detailed to stand beside a face."""
        photo, box = self.photo, self.entries[0].answer.box
        if not photo or not box:
            return False
        return len(self.entries) > 1 or max(box[2:]) < DISTANT * max(photo.width, photo.height)

    def edges(self, box: Sequence[int]) -> list[float]:
        """The shares of the photo that lie left of a box, above it, right of it and below it."""
        assert self.photo
        (x, y, width, height), across, down = box, self.photo.width, self.photo.height
        shares = x / across, y / down, 1 - (x + width) / across, 1 - (y + height) / down
        return [max(share, 0) for share in shares]


def write_identify_page(
    path: Path, gallery: Gallery, answers: Answers, fpir: float, decider: str | None
) -> None:
    """`answers` come from a search with `pictures`."""
    entries = [Entry(number, answer) for number, answer in enumerate(answers, start=1)]
    most = _allowances(entries)
    large, rest = set[str](), set[str]()
    for entry in entries:
        for place, (each, shown) in enumerate(
            zip(entry.candidates, most[entry.number], strict=True)
        ):
            (rest if place else large).update(image.image_id for image in each.images[:shown])
    small = rest - large if len(entries) > MANY_FACES else ()
    ordered, info = _by_priority(entries), gallery.info(measure=False)
    probes = sorted(_probes(entries), key=lambda probe: probe.entries[0].priority)
    write_page(
        path,
        "identify.html",
        gallery,
        info,
        answers=answers,
        fpir=fpir,
        decider=decider or info.settings.get("decider", DEFAULT_DECIDER),
        decisions=DECISIONS,
        index={key: [e for e in ordered if e.answer.decision == key] for key in DECISIONS},
        probes=probes,
        in_groups={entry.number for each in probes if each.entries[1:] for entry in each.entries},
        pictures=enrolled_pictures(gallery, large | rest, small),
        most=most,
        in_view=in_view,
        on_gauge=on_gauge,
        objections=OBJECTIONS,
    )


def in_view(entries: Sequence[Entry]) -> int:
    """How many of one decision's rows the index shows before a click."""
    if entries[0].answer.decision in ("in_gallery", "undecided") or len(entries) <= 2 * FEW_ROWS:
        return len(entries)
    return max(FEW_ROWS, sum(is_narrow(entry.answer) for entry in entries))


def on_gauge(margin: float) -> str:
    low, high = GAUGE
    return f"{min(max((margin - low) / (high - low), 0), 1):.1%}"


def _allowances(entries: Sequence[Entry]) -> dict[int, list[int]]:
    """By entry, how many photos of each candidate may be shown."""
    counts = Counter(kind for entry in entries for kind in entry.kinds)
    each = {kind: max(FEWEST_SHOWN[kind], MOST_SHOWN // count) for kind, count in counts.items()}
    return {entry.number: [each[kind] for kind in entry.kinds] for entry in entries}


def _by_priority(entries: Sequence[Entry]) -> list[Entry]:
    return sorted(entries, key=lambda entry: entry.priority)


def _probes(entries: Sequence[Entry]) -> list[Probe]:
    """A photo's faces come together, numbered from 1."""
    numbers = accumulate(int(entry.answer.face in (None, 1)) for entry in entries)
    groups = groupby(zip(numbers, entries, strict=True), itemgetter(0))
    return [Probe(_by_priority([entry for _, entry in group])) for _, group in groups]
