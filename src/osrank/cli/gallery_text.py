"""What the gallery commands print for a person to read."""

from collections import Counter
from collections.abc import Iterator, Sequence

from osrank.core.terminal import aligned
from osrank.deciders.calibration import TOO_FEW
from osrank.embedding.embedder import AMBIGUOUS
from osrank.gallery.answers import (
    Check,
    Enrolment,
    Identification,
    Info,
    Subject,
    SuspectPhoto,
    SuspectSubject,
)
from osrank.gallery.intake import SHARED

MAX_LISTED = 20  # names under one heading; --json has them all
MAX_SUSPECTS = 200  # the same, for what an enrolment doubts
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
ERASE = "'osrank gallery remove GALLERY --image NAME_OR_ID'"
FIXES = {
    AMBIGUOUS: "; --face central or --face largest picks one",
    SHARED: f"; if an enrolled label is wrong, erase that photo first with {ERASE}",
}
SUSPECTS = {
    "misfiled": "WARNING: these photos do not seem to show their subject, and are set aside; "
    f"enrol each under the right name, or erase it with {ERASE}",
    "not_a_stranger": "WARNING: these strangers seem to be enrolled, and do not calibrate; "
    f"enrol each under that name, or erase it with {ERASE}",
    "unreadable": "WARNING: these photos are too damaged for the matcher, and are set aside; "
    f"erase each with {ERASE}",
    "two_names": "WARNING: these may be one person under two names, so their matches are "
    "undecided; if so, enrol one name's photos under the other, or remove that name",
    "several_people": "WARNING: these subjects' photos seem to show several people, so their "
    f"matches are undecided; enrol each photo under the right name, or erase it with {ERASE}",
    "no_readable_photo": "WARNING: these subjects have no photo that the matcher can read, so "
    "their matches are undecided; enrol better photos",
    "poor_photos": "These subjects have poor photos, so a match with them must be closer; "
    "better photos would help",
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
    if answer.reason:
        return answer.reason
    if answer.stranger_share is None:
        strength = f"a clear {'match' if answer.subject else 'stranger'}, at an extrapolated rate"
    else:
        strength = (
            f"an estimated {percent(answer.stranger_share)} of strangers would score this high"
        )
    parts = [
        strength,
        f"likely condition: {answer.condition}" if answer.condition else "",
        f"by {answer.method}" if answer.method != "adapted" else "",
    ]
    return "; ".join(filter(None, parts))


def closing(answers: Sequence[Identification], fpir: float) -> Iterator[str]:
    tally = Counter[str](answer.decision for answer in answers)
    counts = ", ".join(f"{tally[key]:,} {words}" for key, words in HEADLINES.items() if tally[key])
    yield f"At a false-match rate of {percent(fpir)}: {counts}."
    if any(answer.extrapolated for answer in answers):
        yield (
            "That rate is extrapolated: the gallery is too small to measure it, so only clear "
            "cases are decided. To measure it, enrol more people or add --strangers PATH."
        )
    if short := [answer for answer in answers if answer.reason == TOO_FEW]:
        lowest = short[0].lowest_fpir
        supported = f"The lowest that it can measure is --fpir {lowest:g}. " if lowest else ""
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
            yield from (f"    {line}" for line in aligned([header, *rows]))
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
        fix = FIXES.get(reason, "")
        yield from _listing(f"Left out {counted(len(names), kind)} ({reason}{fix})", names)
    if done.relabelled:
        heading = f"Corrected the label of {counted(len(done.relabelled), 'suspect photo')}"
        yield from _listing(heading, done.relabelled)
    yield from check_lines(done.check, MAX_SUSPECTS)


def check_lines(check: Check, most: int | None = None) -> Iterator[str]:
    if check.fault:
        yield f"WARNING: {check.fault}."
    for kind, heading in SUSPECTS.items():
        photos = [_suspect_photo(each) for each in check.photos if each.kind == kind]
        subjects = [_suspect_subject(each) for each in check.subjects if each.kind == kind]
        if photos or subjects:
            yield from _listing(heading, photos + subjects, most)
    if check.unchecked:
        yield (
            f"The gallery is large, so {counted(check.unchecked, 'subject')} went without a "
            "comparison with all the others."
        )
    if check.recognised is not None:
        right = round(check.recognised * check.tested)
        yield (
            f"The gallery recognises {check.recognised:.0%} of its own photos ({right:,} of "
            f"{check.tested:,}), each left out in turn, at a false-match rate of 1%."
        )
    elif check.unchecked:
        yield "'osrank gallery check GALLERY' tests it on its own photos."
    else:
        yield "The gallery has too few photos of too few subjects to test itself on them."


def _suspect_photo(photo: SuspectPhoto) -> str:
    under = f"under {photo.subject}" if photo.subject else "among the strangers"
    shows = f", but looks like {photo.resembles}" if photo.resembles else ""
    return f"{photo.image} ({under}{shows}; id {photo.image_id})"


def _suspect_subject(each: SuspectSubject) -> str:
    return each.subject + (f" and {each.other} (score {each.similarity:.2f})" if each.other else "")


def subject_lines(subjects: Sequence[Subject]) -> list[str]:
    columns = 3 if any(subject.group for subject in subjects) else 2
    rows = [
        ("subject", "images", "group"),
        *((s.name, str(s.images), s.group or "") for s in subjects),
    ]
    return aligned([row[:columns] for row in rows])


def info_lines(info: Info) -> list[str]:
    lowest = info.lowest_fpir
    tuned = f"{info.tuning}, on {counted(info.tuned_subjects, 'subject')}" if info.tuning else ""
    rows = {
        "subjects": f"{info.subjects:,}",
        "images": f"{info.images:,}, of which {info.crops:,} have a crop",
        "strangers": f"{info.strangers:,}",
        "groups": ", ".join(f"{name} {count:,}" for name, count in info.groups.items()),
        "lowest measured --fpir": f"{lowest:g}"
        if lowest
        else "none: enrol more people, or strangers",
        "matcher": f"{info.matcher}, {info.dimensions} dimensions",
        "weights": info.weights or "",
        "weights SHA-256": info.weights_sha256 or "",
        "tuning": tuned,
        "alignment": info.align or "none needed: saved vectors",
        "conditions": ", ".join(info.conditions),
        "settings": " ".join(f"{key}={value}" for key, value in info.settings.items()),
        "on disk": f"{info.bytes / 1e6:,.1f} MB, in format {info.format}",
    }
    return aligned([row for row in rows.items() if row[1]])


def _listing(heading: str, names: Sequence[str], most: int | None = MAX_LISTED) -> Iterator[str]:
    yield f"{heading}:"
    yield from (f"  {name}" for name in names[:most])
    if most and len(names) > most:
        yield f"  ... and {len(names) - most:,} more, which --json lists"
