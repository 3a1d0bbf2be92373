"""What the gallery commands print for a person to read."""

from collections import Counter
from collections.abc import Iterator, Sequence

from osrank.cli.printing import printable
from osrank.deciders.calibration import TOO_FEW
from osrank.gallery.answers import Enrolment, Identification, Info, Subject
from osrank.gallery.intake import AMBIGUOUS

MAX_LISTED = 20  # names under one heading; --json has them all
MAX_RANKS = 6
LEAD = "A match is a lead, not proof. A score is a similarity, not a probability."
CONFLICT = "another face in this photo was given the same subject, so one of them may be wrong"
HEADLINES = {
    "in_gallery": "in the gallery",
    "not_in_gallery": "not in the gallery",
    "undecided": "undecided",
    "no_face": "no face",
    "unreadable": "unreadable",
}


def percent(share: float) -> str:
    return f"{float(f'{100 * share:.2g}'):g}%"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def ranks(values: Sequence[int]) -> str:
    more = f" and {len(values) - MAX_RANKS} more" if len(values) > MAX_RANKS else ""
    return ", ".join(map(str, values[:MAX_RANKS])) + more or "-"


def evidence(answer: Identification) -> str:
    """What stands behind a decision, or why there is none."""
    if answer.stranger_share is None:
        return answer.reason or ""
    parts = [
        f"an estimated {percent(answer.stranger_share)} of strangers would score this high",
        f"likely condition: {answer.condition}" if answer.condition else "",
        f"by {answer.method}" if answer.method != "adapted" else "",
    ]
    return "; ".join(filter(None, parts))


def closing(answers: Sequence[Identification], fpir: float) -> Iterator[str]:
    tally = Counter[str](answer.decision for answer in answers)
    counts = ", ".join(f"{tally[key]:,} {words}" for key, words in HEADLINES.items() if tally[key])
    yield f"At a false-match rate of {percent(fpir)}: {counts}."
    if short := [answer for answer in answers if answer.reason == TOO_FEW]:
        lowest = short[0].lowest_fpir
        supported = f"The lowest that it supports is --fpir {lowest:g}. " if lowest else ""
        yield (
            f"The gallery is too small for that rate. {supported}"
            "Enrol more people, or add calibration faces with --strangers PATH."
        )


def identification_lines(answers: Sequence[Identification], fpir: float) -> Iterator[str]:
    for answer in answers:
        where = ""
        if answer.box:
            where = " (face {} at {},{}, {}x{})".format(answer.face, *answer.box)
        named = f": {answer.subject}" if answer.subject else ""
        yield f"{answer.probe}{where}"
        yield f"  {HEADLINES[answer.decision].upper()}{named} ({evidence(answer)})"
        if answer.conflict:
            yield f"  WARNING: {CONFLICT}"
        rows = [
            (c.subject, f"{c.score:.3f}", str(c.rank), ranks(c.other_ranks), c.image)
            for c in answer.candidates
        ]
        if rows:
            header = ("candidate", "score", "rank", "other ranks", "best image")
            yield from (f"    {line}" for line in _table([header, *rows]))
        yield ""
    yield from closing(answers, fpir)
    yield LEAD


def enrolment_lines(done: Enrolment) -> Iterator[str]:
    yield f"Enrolled {counted(done.added, 'image')} of {counted(done.subjects, 'subject')}."
    if done.strangers:
        yield f"Stored {counted(done.strangers, 'stranger')} for calibration."
    if done.already:
        yield f"Passed over {counted(done.already, 'image')} that the gallery already holds."
    if done.dominant:
        heading = (
            f"Took the dominant one of several faces in {counted(len(done.dominant), 'photo')}"
        )
        yield from _listing(heading, done.dominant)
    for kind, reason in sorted({(drop.kind, drop.reason) for drop in done.left_out}):
        names = [drop.name for drop in done.left_out if (drop.kind, drop.reason) == (kind, reason)]
        fix = "; --face central or --face largest picks one" if reason == AMBIGUOUS else ""
        yield from _listing(f"Left out {counted(len(names), kind)} ({reason}{fix})", names)
    if done.lookalikes:
        yield from _listing(
            "WARNING: these may be one person under two names, which spoils calibration; "
            "if so, remove one name and enrol its photos under the other",
            [f"{p.subject} and {p.other} (score {p.similarity:.2f})" for p in done.lookalikes],
        )
    if done.unchecked:
        yield (
            "The gallery is large, so only a sample was checked for one person under two names: "
            f"{done.subjects - done.unchecked:,} of these {done.subjects:,} subjects."
        )


def subject_lines(subjects: Sequence[Subject]) -> Iterator[str]:
    columns = 3 if any(subject.group for subject in subjects) else 2
    rows = [
        ("subject", "images", "group"),
        *((s.name, str(s.images), s.group or "") for s in subjects),
    ]
    return _table([row[:columns] for row in rows])


def info_lines(info: Info) -> Iterator[str]:
    lowest = info.lowest_fpir
    tuned = f"{info.tuning}, on {counted(info.tuned_subjects, 'subject')}" if info.tuning else ""
    rows = {
        "subjects": f"{info.subjects:,}",
        "images": f"{info.images:,}, of which {info.crops:,} have a crop",
        "strangers": f"{info.strangers:,}",
        "groups": ", ".join(f"{name} {count:,}" for name, count in info.groups.items()),
        "lowest --fpir": f"{lowest:g}" if lowest else "none: enrol more people, or strangers",
        "matcher": f"{info.matcher}, {info.dimensions} dimensions",
        "weights": info.weights or "",
        "weights SHA-256": info.weights_sha256 or "",
        "tuning": tuned,
        "alignment": info.align or "none needed: saved vectors",
        "conditions": ", ".join(info.conditions),
        "on disk": f"{info.bytes / 1e6:,.1f} MB, in format {info.format}",
    }
    return _table([row for row in rows.items() if row[1]])


def _listing(heading: str, names: Sequence[str]) -> Iterator[str]:
    yield f"{heading}:"
    yield from (f"  {name}" for name in names[:MAX_LISTED])
    if len(names) > MAX_LISTED:
        yield f"  ... and {len(names) - MAX_LISTED:,} more, which --json lists"


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
