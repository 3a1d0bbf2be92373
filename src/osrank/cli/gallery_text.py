"""What the gallery commands print: text for a person, and JSON and CSV for a program."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from decimal import Decimal

from osrank.core.terminal import aligned, printable
from osrank.deciders.calibration import TOO_FEW
from osrank.embedding.embedder import AMBIGUOUS
from osrank.files.spreadsheet import csv_text
from osrank.gallery.answers import (
    Check,
    Enrolment,
    Identification,
    Info,
    Subject,
    SuspectPhoto,
    SuspectSubject,
    TuningTest,
)
from osrank.gallery.identification import rounded_apart
from osrank.gallery.intake import SHARED
from osrank.gallery.session import rounded_up

MAX_LISTED = 20  # names under one heading; --json has them all
MAX_SUSPECTS = 200  # the same, for what an enrolment doubts
MAX_RANKS = 6
NARROW, WIDE = 0.25, 1  # margins, within which a score is just past its threshold, and far past
LEAD = "A match is a lead, not proof. A score is a similarity, not a probability."
CONFLICT = "another face in this photo was given the same subject, so one of them may be wrong"
FIRST_FRAME = (
    "this file has several frames, and only its first frame was read; --together reads all"
)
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
_FACE_COLUMNS = ("probe", "face", "decision", "subject", "reason", "stranger_share", "condition")
_MORE_COLUMNS = ("conflict", "method", "fpir", "lowest_fpir")
_BOX_COLUMNS = ("x", "y", "width", "height")
_LAST_COLUMNS = ("extrapolated", "frames", "frames_used", "set_aside", "first_frame_only")
_FIGURES = ("deciding_score", "threshold", "lower_threshold", "typical_stranger")
_DECIDING_COLUMNS = (*_FIGURES, "rule", "nearest", "stranger_share_is_bound")
_CANDIDATE_COLUMNS = ("subject", "image", "score", "rank", "other_ranks")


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
        strength = "at an extrapolated rate, as the gallery is small"
    elif answer.stranger_share_is_bound:
        share = percent(rounded_up(answer.stranger_share) or 1)
        strength = f"at most {share} of strangers would score this high"
    else:
        share = percent(answer.stranger_share)
        strength = f"an estimated {share} of strangers would score this high"
    condition = f"; likely condition: {answer.condition}" if answer.condition else ""
    return strength + condition + (f"; by {answer.method}" if answer.method != "adapted" else "")


def figures(answer: Identification) -> dict[str, str]:
    """The deciding score and its thresholds, with enough decimals to tell them apart."""
    rounded = zip(_FIGURES, rounded_apart([getattr(answer, n) for n in _FIGURES], 3), strict=True)
    values = {name: Decimal(repr(value)) for name, value in rounded if value is not None}
    places = max([3, *(-int(value.as_tuple().exponent) for value in values.values())])
    return {name: f"{value:.{places}f}" for name, value in values.items()}


def is_narrow(answer: Identification) -> bool:
    return answer.margin is not None and abs(answer.margin) < NARROW


def standing(answer: Identification) -> str:
    """Where the deciding score lies from the threshold, such as `just below`."""
    wide = WIDE if answer.subject else WIDE - NARROW  # so that most strangers are far below
    degree = "just " if is_narrow(answer) else "far " * (abs(answer.margin or 0) >= wide)
    return degree + ("above" if answer.subject else "below")


def comparison(answer: Identification) -> str:
    """The figure that decided, beside its threshold. Empty where none did."""
    if answer.rule is None:
        return ""
    shown = figures(answer)
    said = f"deciding score {shown['deciding_score']}, {standing(answer)} the threshold of "
    said += shown["threshold"]
    if answer.rule == "extrapolated":
        return f"{said}; scores from {shown['lower_threshold']} up to that are undecided"
    return f"{said} for photos with this damage" if answer.rule == "damage" else said


def set_aside(answer: Identification) -> list[str]:
    """The frames that took no part, and why."""
    return [f"{frame.name} ({frame.reason})" for frame in answer.frames if frame.set_aside]


def frames_used(answer: Identification) -> str:
    used = len(answer.frames) - len(set_aside(answer))
    return f"{used:,} of {counted(len(answer.frames), 'frame')} used"


def unread(answers: Sequence[Identification]) -> list[str]:
    """The files and frames that could not be read, and why."""
    whole = [(a.probe, a.reason) for a in answers if a.decision == "unreadable" and not a.frames]
    parts = [(f.name, f.reason) for a in answers for f in a.frames if f.set_aside == "unreadable"]
    return [f"{name} ({reason})" for name, reason in whole + parts]


def closing(answers: Sequence[Identification], fpir: float) -> list[str]:
    tally = Counter[str](answer.decision for answer in answers)
    counts = ", ".join(f"{tally[key]:,} {words}" for key, words in HEADLINES.items() if tally[key])
    return [f"At a false-match rate of {percent(fpir)}: {counts}.", *advice(answers)]


def advice(answers: Sequence[Identification]) -> Iterator[str]:
    """What a reader should know of the search as a whole."""
    if len(answers) > 1 and all(len(answer.frames) == 1 for answer in answers):
        yield "--together pools the frames within each PATH; put one person's photos in a folder."
    if any(frame.reason == AMBIGUOUS for answer in answers for frame in answer.frames):
        yield f"Frames with several faces were set aside{FIXES[AMBIGUOUS]}."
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
        where = f" ({frames_used(answer)})" if answer.frames else ""
        if answer.box:
            where = " (face {} at {},{}, {}x{})".format(answer.face, *answer.box)
        named = f": {answer.subject}" if answer.subject else ""
        yield f"{answer.probe}{where}"
        yield f"  {HEADLINES[answer.decision].upper()}{named} ({evidence(answer)})"
        if compared := comparison(answer):
            yield f"  {answer.nearest}: {compared}"
        if answer.conflict:
            yield f"  WARNING: {CONFLICT}"
        if answer.first_frame_only:
            yield f"  WARNING: {FIRST_FRAME}"
        if aside := set_aside(answer):
            yield from (f"  {line}" for line in _listing("Set aside", aside))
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
        photos = counted(len(done.dominant), "photo")
        yield from _listing(f"Took the dominant one of several faces in {photos}", done.dominant)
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
    yield from self_test_lines(check)


def self_test_lines(check: Check) -> Iterator[str]:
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
    rows = [(each.name, str(each.images), each.group or "") for each in subjects]
    return aligned([row[:columns] for row in [("subject", "images", "group"), *rows]])


def tuning_lines(test: TuningTest) -> Iterator[str]:
    def change(before: float, after: float) -> str:
        return f"{before:.1%} without the student, {after:.1%} with it"

    damaged = change(test.damaged_before, test.damaged_after)
    yield f"Named rightly, of {test.tested:,} damaged photos of held-out people: {damaged}."
    if test.clean_before is not None:
        yield f"Of the clean photos: {change(test.clean_before, test.clean_after or 0)}."
    yield "The student is kept." if test.kept else "That is no clear gain, so nothing is changed."


def info_lines(info: Info) -> list[str]:
    lowest = f"{info.lowest_fpir:g}" if info.lowest_fpir else ""
    tuned = f"{info.tuning}, on {counted(info.tuned_subjects, 'subject')}" if info.tuning else ""
    rows = {
        "subjects": f"{info.subjects:,}",
        "images": f"{info.images:,}, of which {info.crops:,} have a crop",
        "strangers": f"{info.strangers:,}",
        "groups": ", ".join(f"{name} {count:,}" for name, count in info.groups.items()),
        "lowest measured --fpir": lowest or "none: enrol more people, or strangers",
        "matcher": f"{info.matcher}, {info.dimensions} dimensions",
        "weights": info.weights or "",
        "weights SHA-256": info.weights_sha256 or "",
        "tuning": tuned,
        "alignment": "none needed: saved vectors" if info.align is None else info.align,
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


def json_lines(answers: Sequence[Identification]) -> Iterator[str]:
    for answer in answers:
        fields = asdict(answer)
        for each in (fields, *fields["frames"]):
            del each["picture"]
        for each in fields["candidates"]:
            del each["images"]
        del fields["photo"]
        yield json.dumps(fields, allow_nan=False)


def as_csv(answers: Sequence[Identification]) -> str:
    """A row for each answer, with its candidates side by side."""
    most = max((len(answer.candidates) for answer in answers), default=0)
    header = [*_FACE_COLUMNS, *_MORE_COLUMNS, *_BOX_COLUMNS]
    header += [f"candidate_{n}_{name}" for n in range(1, most + 1) for name in _CANDIDATE_COLUMNS]
    rows = []
    for answer in answers:
        row = [getattr(answer, name) for name in (*_FACE_COLUMNS, *_MORE_COLUMNS)]
        row += answer.box or [None] * len(_BOX_COLUMNS)
        for each in answer.candidates:
            others = " ".join(map(str, each.other_ranks))
            row += [each.subject, each.image, each.score, each.rank, others]
        frames, aside = len(answer.frames), set_aside(answer)
        row += [*[None] * (len(header) - len(row)), answer.extrapolated]
        row += [frames, frames - len(aside), "; ".join(aside)] if frames else [None] * 3
        row += [answer.first_frame_only, *(getattr(answer, name) for name in _DECIDING_COLUMNS)]
        rows.append([printable(cell) if isinstance(cell, str) else cell for cell in row])
    return csv_text([*header, *_LAST_COLUMNS, *_DECIDING_COLUMNS], rows)
