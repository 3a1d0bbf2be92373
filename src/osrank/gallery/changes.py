"""The next state of a gallery after an enrolment or a removal. Nothing here commits."""

from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import PurePath

from osrank.core.errors import OsrankError
from osrank.core.records import Dataset, Drop
from osrank.deciders.vetting import find_unreadable
from osrank.files.names import as_key
from osrank.gallery.answers import Removal
from osrank.gallery.checking import refuse_if_inseparable
from osrank.gallery.intake import Intake, check_conditions
from osrank.gallery.lengths import with_lengths
from osrank.gallery.manifest import Manifest
from osrank.gallery.opened import Opened
from osrank.gallery.photos import FaceChoice
from osrank.gallery.references import without_faces
from osrank.gallery.segments import STRANGER, Record, appended, without
from osrank.gallery.snapshot import Snapshot
from osrank.gallery.tuning import untuned

UNREADABLE = "too damaged for the matcher to tell whose face it is"


def enrolled(
    opened: Opened,
    intake: Intake,
    labelled: Sequence[Dataset],
    strangers: Sequence[Dataset],
    face: FaceChoice,
    keep_crops: bool,
) -> tuple[Opened, Counter[str]]:
    """Also counts the images that each subject gains."""
    manifest, store = opened.manifest, opened.store
    check_conditions(manifest.recipe, [*labelled, *strangers])
    recipe = opened.embedder.recipe if manifest.recipe.align else manifest.recipe
    arrivals = opened.new_arrivals(intake, labelled, strangers)
    if not arrivals:
        return opened.changed(recipe=recipe), Counter()

    segments, owners = with_lengths(opened.snapshot, opened.lengths), dict[str, str]()
    for batch in opened.batches(intake, arrivals, face, keep_crops):
        segments = appended(store, segments, batch)
        owners |= {record.digest: record.subject for record in batch.records}

    def superseded(record: Record) -> bool:
        return owners.get(record.digest, record.subject) != record.subject

    if moved := list(filter(superseded, opened.snapshot.records + opened.snapshot.strangers)):
        segments = without(store, segments, superseded)
        intake.relabelled += [record.image for record in moved if record.subject != STRANGER]
    changed = opened.changed(recipe=recipe, segments=segments).with_references()

    if set(owners.values()) - {STRANGER}:
        refuse_if_inseparable(changed)
        _, _, rows = find_unreadable(changed.training.without_copies())
        records = (changed.snapshot.records[row] for row in rows)
        if unreadable := {each.digest: each.image for each in records if each.digest in owners}:
            intake.left_out += [Drop("image", name, UNREADABLE) for name in unreadable.values()]
            owners = {digest: name for digest, name in owners.items() if digest not in unreadable}
            kept = without(store, segments, lambda record: record.digest in unreadable)
            changed = changed.changed(segments=kept).with_references()
    return changed, Counter(owners.values())


def removed(
    snapshot: Snapshot, names: Collection[str], images: Collection[str], strangers: bool
) -> tuple[Manifest, Removal]:
    manifest = snapshot.manifest
    if unknown := [name for name in names if name not in snapshot.sizes]:
        raise NotEnrolledError(
            f"there is no subject {', '.join(map(repr, unknown))}, so nothing was removed; "
            "'osrank gallery list GALLERY' shows the names"
        )
    gone = {*names, STRANGER} if strangers else {*names}
    single = {_find_image(snapshot, image) for image in images}
    touched = gone | {record.subject for record in single}
    seen = bool(manifest.tuning and not touched.isdisjoint(manifest.tuning.subjects))
    if seen:
        manifest = untuned(manifest)
    kept = without(snapshot.store, manifest.segments, lambda r: r.subject in gone or r in single)
    count = sum(part.count for part in manifest.segments) - sum(part.count for part in kept)
    changed = manifest.changed(segments=kept, references=without_faces(manifest))
    return changed, Removal(count, tuning_undone=seen)


class NotEnrolledError(OsrankError):
    """The gallery does not hold what was to be removed."""


def _find_image(snapshot: Snapshot, text: str) -> Record:
    """By its id or name, or else by a path that ends as the name does, such as a file's name."""
    held, name = snapshot.records + snapshot.strangers, as_key(text)
    found = [record for record in held if name in (record.digest, record.image)]
    if not found and (given := PurePath(name).parts):
        alike = [record for record in held if record.image.endswith(given[-1])]
        found = [record for record in alike if _end_alike(PurePath(record.image).parts, given)]
    if not found:
        raise NotEnrolledError(
            f"there is no image {text!r}, so nothing was removed; give a name or an id as "
            "'osrank gallery check GALLERY --json' or 'osrank identify --json' shows it"
        )
    if len(found) > 1:
        some = ", ".join(f"{each.digest} ({each.subject or 'a stranger'})" for each in found[:5])
        raise OsrankError(
            f"{len(found)} images are called {text!r}, so nothing was removed; "
            f"give the id of one, such as {some}"
        )
    return found[0]


def _end_alike(one: Sequence[str], other: Sequence[str]) -> bool:
    return all(a == b for a, b in zip(reversed(one), reversed(other), strict=False))
