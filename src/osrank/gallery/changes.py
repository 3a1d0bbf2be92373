"""The next state of a gallery after an enrolment or a removal. Nothing here commits."""

from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import PurePath

from osrank.core.errors import OsrankError
from osrank.core.hardware import in_threads
from osrank.core.options import Config
from osrank.core.records import Dataset, Drop
from osrank.core.terminal import progress
from osrank.deciders.vetting import find_unreadable
from osrank.embedding import Embedder, FacePolicy
from osrank.files.images import decode_image
from osrank.files.names import as_key
from osrank.gallery.answers import Removal
from osrank.gallery.checking import refuse_if_inseparable
from osrank.gallery.derived import without_faces
from osrank.gallery.intake import Intake, check_conditions
from osrank.gallery.measures import with_measures
from osrank.gallery.models import saved_conditions
from osrank.gallery.segments import (
    STRANGER,
    Record,
    Snapshot,
    appended,
    read_crops,
    read_records,
    vector_bytes,
    without,
)
from osrank.gallery.session import GallerySession
from osrank.gallery.store import MAPS, TUNED, Blob, GalleryManifest, Segment

UNREADABLE = "too damaged for the matcher to tell whose face it is"


def reconfigured(session: GallerySession, settings: Config) -> GallerySession:
    """With more decider settings to remember, and with the degraded copies that they ask for."""
    session = session.changed(settings=session.manifest.settings | settings)
    recipe, wanted = session.manifest.recipe, saved_conditions(session.remembered.copies())
    if list(wanted) == list(recipe.conditions):
        return session
    if not recipe.align:
        raise OsrankError(
            f"this gallery's saved vectors are for {', '.join(recipe.conditions)}, and cannot be "
            "degraded; leave out adapted.conditions, or enrol a <condition>.npz for each into a "
            "new gallery"
        )
    require_crops(session.snapshot, "they cannot be given other conditions")
    session = session.changed(recipe=recipe.model_copy(update={"conditions": wanted}))
    return session.changed(segments=embedded_again(session))


def enrolled(
    session: GallerySession,
    intake: Intake,
    labelled: Sequence[Dataset],
    strangers: Sequence[Dataset],
    face: FacePolicy,
    keep_crops: bool,
) -> tuple[GallerySession, Counter[str]]:
    """Also counts the images that each subject gains."""
    check_conditions(session.manifest.recipe, [*labelled, *strangers])
    store, recipe, tuning = session.store, session.current_recipe, session.manifest.tuning
    arrivals = session.new_arrivals(intake, labelled, strangers)
    if not arrivals:
        return session.changed(recipe=recipe), Counter()

    segments, owners = with_measures(session.snapshot, session.measures), dict[str, str]()
    for batch in session.batches(intake, arrivals, face, keep_crops):
        segments = appended(store, segments, batch)
        owners |= {record.digest: record.subject for record in batch.records}

    def superseded(record: Record) -> bool:
        return owners.get(record.digest, record.subject) != record.subject

    if moved := list(filter(superseded, session.snapshot.records + session.snapshot.strangers)):
        segments = without(store, segments, superseded)
        intake.relabelled += [record.image for record in moved if record.subject != STRANGER]
        if tuning:  # whoever takes over a photo that it may have seen counts as tuned on
            heirs = {owners[each.digest] for each in moved if each.subject in tuning.subjects}
            subjects = tuple(sorted({*tuning.subjects, *heirs}))
            tuning = tuning.model_copy(update={"subjects": subjects})
    changed = session.changed(recipe=recipe, tuning=tuning, segments=segments).with_references()

    if set(owners.values()) - {STRANGER}:
        refuse_if_inseparable(changed)
        _, _, rows = find_unreadable(changed.data.without_copies())
        records = (changed.snapshot.records[row] for row in rows)
        if unreadable := {each.digest: each.image for each in records if each.digest in owners}:
            intake.left_out += [Drop("image", name, UNREADABLE) for name in unreadable.values()]
            owners = {digest: name for digest, name in owners.items() if digest not in unreadable}
            kept = without(store, segments, lambda record: record.digest in unreadable)
            changed = changed.changed(segments=kept).with_references()
    return changed, Counter(owners.values())


def removed(
    snapshot: Snapshot, names: Collection[str], images: Collection[str], strangers: bool
) -> tuple[GalleryManifest, Removal]:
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
    """Whether the shorter of two paths is the end of the longer."""
    return all(a == b for a, b in zip(reversed(one), reversed(other), strict=False))


def untuned(manifest: GalleryManifest) -> GalleryManifest:
    segments = [segment.with_vectors(_untuned(segment.vectors)) for segment in manifest.segments]
    references = _untuned(manifest.references)
    return manifest.changed(tuning=None, segments=segments, references=references)


def _untuned(blobs: dict[str, Blob]) -> dict[str, Blob]:
    return {name: blob for name, blob in blobs.items() if not name.startswith(TUNED)}


def require_crops(snapshot: Snapshot, consequence: str) -> None:
    if lacking := sum(not record.crop_size for record in snapshot.records + snapshot.strangers):
        raise OsrankError(
            f"{lacking} images were enrolled without crops, so {consequence}; "
            "remove their subjects and enrol them again with crops"
        )


def embedded_again(session: GallerySession, tuning: Embedder | None = None) -> list[Segment]:
    """The segments with new columns from their crops: all of them, or a new tuning's."""
    store, segments = session.store, []
    with progress("Embedding again", sum(part.count for part in session.manifest.segments)) as bar:
        for segment in session.manifest.segments:
            crops = list(in_threads(decode_image, read_crops(store, segment)))
            columns = session.columns(crops, read_records(store, segment), tuning)
            written = {name: store.write(vector_bytes(values)) for name, values in columns.items()}
            kept = {name: blob for name, blob in segment.vectors.items() if tuning or name == MAPS}
            segments.append(segment.with_vectors(kept | written))
            bar.update(segment.count)
    return segments
