"""The page that shows what a gallery doubts, and how to repair it."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from osrank.cli.gallery_text import counted
from osrank.cli.pages import enrolled_pictures, write_page
from osrank.gallery.answers import Check, EnrolledImage, SuspectPhoto, SuspectSubject
from osrank.gallery.gallery import Gallery

# Each kind's heading, and what it means.
KINDS = {
    "misfiled": (
        "Misfiled photos",
        "These photos do not seem to show their subject, so searches do not use them. "
        "Erase each, and enrol it under the right name if you want to keep it.",
    ),
    "two_names": (
        "One person under two names",
        "Matches with them may be undecided. If they are one person, erase one name and enrol "
        "its photos under the other. Twins can be listed here too.",
    ),
    "several_people": (
        "Several people under one name",
        "Matches with them are undecided. Keep one person's photos, and enrol the others under "
        "their own names.",
    ),
    "not_a_stranger": (
        "Strangers who seem to be enrolled",
        "They were stored as faces of other people, and do not calibrate.",
    ),
    "unreadable": (
        "Unreadable photos",
        "They are too damaged for the matcher, so searches do not use them.",
    ),
    "no_readable_photo": (
        "Subjects with no readable photo",
        "Matches with them are undecided. Enrol better photos of them, or erase them.",
    ),
    "poor_photos": (
        "Subjects with poor photos",
        "A match with them must be closer. They need no repair, but better photos would help.",
    ),
}
MOST_BESIDE = 24  # photos of a subject that are shown for comparison
MOST_KEPT = 4  # of several people under one name, those whom a command is offered to keep

Albums = Mapping[str, Sequence[EnrolledImage]]


@dataclass(frozen=True)
class Row:
    """Photos under one heading."""

    heading: str
    subject: str
    images: Sequence[EnrolledImage]
    most: int | None = MOST_BESIDE


@dataclass(frozen=True)
class Finding:
    kind: str
    title: str
    suspect: Row  # which stays in view
    beside: list[Row]
    repairs: dict[str, list[str]]  # what each does, and the arguments of `gallery remove` for it


def write_check_page(path: Path, gallery: Gallery, check: Check) -> None:
    names = [name for each in check.photos for name in (each.subject, each.resembles)]
    names += [name for each in check.subjects for name in (each.subject, each.other)]
    doubted = {each.image_id for each in check.photos}
    albums = {
        name: [replace(image, set_aside=image.image_id in doubted) for image in images]
        for name, images in gallery.images(filter(None, names)).items()
    }
    findings = [_of_photo(each, albums) for each in check.photos]
    findings += [_of_subject(each, albums) for each in check.subjects]
    rows = [row for each in findings for row in (each.suspect, *each.beside)]
    shown = (image.image_id for row in rows for image in row.images[: row.most])
    remove = ["osrank", "gallery", "remove", str(gallery.folder)]
    write_page(
        path,
        "check.html",
        gallery,
        gallery.info(measure=False),
        check=check,
        kinds=KINDS,
        findings={kind: [each for each in findings if each.kind == kind] for kind in KINDS},
        pictures=enrolled_pictures(gallery, shown),
        command=lambda arguments: " ".join(map(quoted, [*remove, *arguments])),
    )


def quoted(word: str) -> str:
    """For a shell. What a page cannot show, and so cannot be copied from it, is spelt as bytes."""
    if word.isprintable():
        return shlex.quote(word)
    return "$'{}'".format("".join(f"\\x{byte:02x}" for byte in os.fsencode(word)))


def _of_photo(photo: SuspectPhoto, albums: Albums) -> Finding:
    beside = []
    if photo.subject:
        others = [image for image in albums[photo.subject] if image.image_id != photo.image_id]
        beside.append(Row("Filed under", photo.subject, others))
    if photo.resembles:
        beside.append(Row("Looks like", photo.resembles, albums[photo.resembles]))
    suspect = Row("The suspect photo", "", [EnrolledImage(photo.image, photo.image_id)])
    repairs = {"Erase this photo": ["--image", photo.image_id]}
    return Finding(photo.kind, photo.image, suspect, [row for row in beside if row.images], repairs)


def _of_subject(doubt: SuspectSubject, albums: Albums) -> Finding:
    name, album = doubt.subject, albums[doubt.subject]
    erase = _erasing(name, album)
    if other := doubt.other:
        rows = [Row("Enrolled as", each, albums[each]) for each in (name, other)]
        title = f"{name} and {other} (mean similarity {doubt.similarity:.2f})"
        erase |= _erasing(other, albums[other])
        return Finding(doubt.kind, title, rows[0], rows[1:], erase)
    if len(doubt.people) > 1:
        rows, repairs = [], {}
        for number, ids in enumerate(map(set, doubt.people), start=1):
            rows.append(
                Row(f"Person {number} under", name, [i for i in album if i.image_id in ids], None)
            )
            if number <= MOST_KEPT:
                others = [image for image in album if image.image_id not in ids]
                does = f"Keep person {number}, and erase the other {counted(len(others), 'photo')}"
                repairs[does] = _by_id(others)
        return Finding(doubt.kind, name, rows[0], rows[1:], repairs | erase)
    repairs = {} if doubt.kind == "poor_photos" else erase
    return Finding(doubt.kind, name, Row("Enrolled as", name, album), [], repairs)


def _erasing(name: str, album: Sequence[EnrolledImage]) -> dict[str, list[str]]:
    """A name that looks like an option, or cannot be typed, gives way to its images' ids."""
    plain = name.isprintable() and not name.startswith(("-", "="))  # zsh expands a leading =
    return {
        f"Erase {name}, with {counted(len(album), 'photo')}": [name] if plain else _by_id(album)
    }


def _by_id(images: Sequence[EnrolledImage]) -> list[str]:
    return [word for image in images for word in ("--image", image.image_id)]
