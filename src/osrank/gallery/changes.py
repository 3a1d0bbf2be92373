"""The next state of a gallery after an enrolment or a removal. Nothing here commits."""

from collections import Counter
from collections.abc import Collection, Sequence

from osrank.core.errors import OsrankError
from osrank.core.records import Dataset
from osrank.gallery.answers import Removal
from osrank.gallery.intake import Intake, check_conditions
from osrank.gallery.manifest import Manifest
from osrank.gallery.opened import Opened
from osrank.gallery.photos import FaceChoice
from osrank.gallery.segments import STRANGER, appended, without
from osrank.gallery.snapshot import Snapshot
from osrank.gallery.tuning import untuned


def enrolled(
    opened: Opened,
    intake: Intake,
    labelled: Sequence[Dataset],
    strangers: Sequence[Dataset],
    face: FaceChoice,
    keep_crops: bool,
) -> tuple[Manifest, Counter[str]]:
    """Also counts the images that each subject gains."""
    manifest, store = opened.manifest, opened.snapshot.store
    check_conditions(manifest.recipe, [*labelled, *strangers])
    recipe = opened.embedder.recipe if manifest.recipe.align else manifest.recipe
    segments, gained, digests = list(manifest.segments), Counter[str](), set[str]()
    arrivals = opened.new_arrivals(intake, labelled, strangers)
    for batch in opened.batches(intake, arrivals, face, keep_crops):
        segments = appended(store, segments, batch)
        gained.update(record.subject for record in batch.records)
        digests.update(record.digest for record in batch.records)
    if named := digests & {record.digest for record in opened.snapshot.strangers}:
        segments = without(store, segments, lambda r: r.subject == STRANGER and r.digest in named)
    return manifest.changed(recipe=recipe, segments=segments), gained


def removed(
    snapshot: Snapshot, names: Collection[str], strangers: bool
) -> tuple[Manifest, Removal]:
    manifest = snapshot.manifest
    if unknown := [name for name in names if name not in snapshot.sizes]:
        raise OsrankError(
            f"there is no subject {', '.join(map(repr, unknown))}, so nothing was removed; "
            "'osrank gallery list GALLERY' shows the names"
        )
    gone = {*names, STRANGER} if strangers else {*names}
    seen = bool(manifest.tuning and not gone.isdisjoint(manifest.tuning.subjects))
    if seen:
        manifest = untuned(manifest)
    kept = without(snapshot.store, manifest.segments, lambda record: record.subject in gone)
    images = sum(part.count for part in manifest.segments) - sum(part.count for part in kept)
    return manifest.changed(segments=kept), Removal(images, tuning_undone=seen)
