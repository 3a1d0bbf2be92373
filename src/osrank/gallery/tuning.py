"""Fine-tunes a gallery's matcher on its crops. The untuned vectors stay, so it can be undone."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from osrank.core.arrays import Pixels
from osrank.core.errors import OsrankError
from osrank.core.hardware import Device
from osrank.core.hashing import derive_seed
from osrank.core.progress import progress
from osrank.degrade.apply import full_size
from osrank.embeddings.threads import in_threads
from osrank.files.images import decode_image
from osrank.finetune.settings import FinetuneSettings
from osrank.gallery.lengths import as_columns
from osrank.gallery.manifest import TUNED, Blob, Manifest, Segment, Tuning
from osrank.gallery.opened import Opened
from osrank.gallery.recipe import Embedder, embed_views, with_tuning
from osrank.gallery.segments import read_crops, read_records, vector_bytes
from osrank.gallery.snapshot import Snapshot
from osrank.gallery.store import Store
from osrank.matchers.contract import Matcher

HOLD_OUT = 0.25  # of the subjects, unless enough strangers are stored
ENOUGH_STRANGERS = 200
MAX_IMAGES = 20_000  # tuned on: 3 GB of crops. Any further subjects are held out.


def tuned(
    opened: Opened,
    settings: FinetuneSettings,
    hold_out: float | None,
    seed: int,
    device: Device,
) -> Manifest:
    """The gallery's next state, with all its files written."""
    from osrank.finetune.run import tune

    snapshot, embedder = opened.snapshot, opened.embedder
    store, manifest = snapshot.store, snapshot.manifest
    if lacking := sum(not record.crop_size for record in snapshot.records + snapshot.strangers):
        raise OsrankError(
            f"{lacking} images were enrolled without crops, so a tuned matcher cannot embed them; "
            "remove their subjects and enrol them again with crops"
        )
    subjects = choose_subjects(snapshot, hold_out, seed)
    chosen, kept = set(subjects), snapshot.enrolled.kept_without(opened.vetting.set_aside)
    records = [record for record in compress(snapshot.records, kept) if record.subject in chosen]
    pngs = snapshot.crops(record.digest for record in records)
    crops = np.stack([full_size(crop) for crop in _decoded([pngs[r.digest] for r in records])])
    labels, work = [record.subject for record in records], store.derived(manifest, "tuning")
    result = tune(embedder.recipe.matcher, crops, labels, settings, seed, work, device)
    delta = store.write(result.delta.read_bytes())
    matcher = with_tuning(embedder, store.path(delta), device)
    segments = []
    with progress("Embedding again", sum(part.count for part in manifest.segments)) as bar:
        for segment in manifest.segments:
            segments.append(_embedded_again(store, segment, embedder, matcher))
            bar.update(segment.count)
    tuning = Tuning(delta=delta, mode=settings.kind, subjects=tuple(sorted(subjects)))
    return untuned(manifest).changed(recipe=embedder.recipe, tuning=tuning, segments=segments)


def untuned(manifest: Manifest) -> Manifest:
    segments = [
        segment.model_copy(update={"vectors": _untuned(segment.vectors)})
        for segment in manifest.segments
    ]
    references = _untuned(manifest.references)
    return manifest.changed(tuning=None, segments=segments, references=references)


def _untuned(blobs: dict[str, Blob]) -> dict[str, Blob]:
    return {name: blob for name, blob in blobs.items() if not name.startswith(TUNED)}


def choose_subjects(snapshot: Snapshot, hold_out: float | None, seed: int) -> list[str]:
    """Whom to tune on. Only the others, and stored strangers, can calibrate afterwards."""
    if hold_out is None:
        hold_out = 0 if len(snapshot.strangers) >= ENOUGH_STRANGERS else HOLD_OUT
    if not 0 <= hold_out < 1:
        raise OsrankError(f"the share to hold out is {hold_out}; give one from 0 to below 1")
    order = sorted(snapshot.subjects, key=lambda name: derive_seed(seed, "hold out", name))
    images = np.cumsum([snapshot.sizes[name] for name in order])
    count = min(int(round(len(order) * (1 - hold_out), 6)), int((images <= MAX_IMAGES).sum()))
    if count < 2:
        raise OsrankError("tuning needs two subjects besides those held out; enrol more")
    if count == len(order) and not snapshot.strangers:
        raise OsrankError(
            "tuning on everyone would leave nobody to calibrate on; "
            "hold some subjects out, or store others with 'osrank enrol GALLERY --strangers PATH'"
        )
    return order[:count]


def _embedded_again(
    store: Store, segment: Segment, embedder: Embedder, matcher: Matcher
) -> Segment:
    digests = [record.digest for record in read_records(store, segment)]
    views = embed_views(matcher, embedder.recipe, _decoded(read_crops(store, segment)), digests)
    columns = {name: store.write(vector_bytes(v)) for name, v in as_columns(views, TUNED).items()}
    return segment.model_copy(update={"vectors": segment.vectors | columns})


def _decoded(pngs: Sequence[bytes]) -> list[Pixels]:
    return list(in_threads(decode_image, pngs))
