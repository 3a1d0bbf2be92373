"""The next state of a gallery after its matcher is tuned, and whether that is any better."""

import logging
import math
import shutil
from collections.abc import Sequence
from itertools import accumulate, compress
from pathlib import Path

import numpy as np

from osrank.conditions import Condition, full_size
from osrank.core.arrays import Ints, Mask, Pixels, lengths_of, unit
from osrank.core.errors import OsrankError
from osrank.core.hardware import in_threads
from osrank.core.hashing import generator
from osrank.deciders.calibration import check_copies
from osrank.deciders.decider import copy_conditions
from osrank.deciders.impostors import IMAGES_PER_SUBJECT
from osrank.deciders.label_audit import find_enrolled
from osrank.embedding.crop_maps import maps_on_call
from osrank.embedding.other_people import other_faces
from osrank.files.images import decode_image
from osrank.gallery.answers import TuningTest
from osrank.gallery.changes import embedded_again, require_crops, untuned
from osrank.gallery.checking import check_gallery, named_rightly
from osrank.gallery.segments import Record, Snapshot
from osrank.gallery.session import RATES, GallerySession
from osrank.gallery.store import GalleryManifest, TuningRecord
from osrank.search import NOBODY, Probes
from osrank.training.settings import (
    MAX_IMAGES,
    Distil,
    TrainerSettings,
    Tuning,
    subjects_to_tune_on,
)

log = logging.getLogger(__name__)

HOLD_OUT = 0.25  # of the subjects, unless enough strangers are stored
ENOUGH_STRANGERS = 200
ENOUGH_FACES = 120  # to measure an FPIR of 1%, with some to spare for those that are set aside
TESTS = 1000  # damaged photos that a student is tested on
CLEAN_LOSS = 0.005  # the share of the clean photos that a student may cost, and one photo more


def tuned(
    session: GallerySession,
    settings: Tuning | Distil,
    hold_out: float | None,
    seed: int,
    trainer: TrainerSettings,
) -> tuple[GalleryManifest, TuningTest | None]:
    """The untuned vectors stay, so that it can be undone. Only a distilled matcher is tested."""
    from osrank.training.tuning import tune

    store, requested = session.store, session.requested
    work = store.derived(session.manifest, "tuning")
    plain = GallerySession(store, untuned(session.manifest), requested)
    snapshot, models = plain.snapshot, plain.models
    require_crops(snapshot, "a tuned matcher cannot embed them")
    degraded = [
        *copy_conditions(settings.degraded, requested.options, "finetune.degraded").values()
    ]
    if isinstance(settings, Distil):
        check_copies(snapshot.conditions)
    trusted = snapshot.enrolled.kept_without(plain.vetting.set_aside)
    if isinstance(settings, Distil) and settings.photos:
        subjects, labels, crops = [], [], _other_people(plain, settings.photos)
    else:
        subjects = choose_subjects(snapshot, settings, hold_out, seed)
        chosen = set(subjects)
        records = [each for each in compress(snapshot.records, trusted) if each.subject in chosen]
        labels, crops = [record.subject for record in records], _crops(snapshot, records)
    result = tune(
        *(models.matcher, crops, labels, settings, seed, work, requested.device),
        degraded=degraded,
        trainer=trainer,
    )
    del crops
    delta = store.write(result.delta.read_bytes())
    manifest = plain.manifest.changed(
        recipe=plain.current_recipe,
        tuning=TuningRecord(delta=delta, mode=settings.layers, subjects=tuple(sorted(subjects))),
        segments=embedded_again(plain, models.with_tuning(store.path(delta))),
    )
    if not isinstance(settings, Distil):
        return manifest, None
    changed = GallerySession(store, manifest, requested).with_references()
    held_out = ~np.isin([record.subject for record in snapshot.records], subjects)
    test = _test(plain, changed, np.flatnonzero(trusted & held_out), degraded, seed)
    if not test.kept:
        shutil.rmtree(work)
        return session.manifest, test
    if settings.photos:
        log.info("Copy %s to use it in any gallery, as matcher.tuned=FILE", store.path(delta))
    return changed.manifest, test


def choose_subjects(
    snapshot: Snapshot, settings: Tuning | Distil, hold_out: float | None, seed: int
) -> list[str]:
    """Whom to tune on. Only the others, and stored strangers, can calibrate afterwards."""
    if hold_out is None and isinstance(settings, Distil):
        hold_out = settings.hold_out
    elif hold_out is None:
        hold_out = 0 if len(snapshot.strangers) >= ENOUGH_STRANGERS else HOLD_OUT
    if not 0 <= hold_out < 1:
        raise OsrankError(f"the share to hold out is {hold_out}; give one from 0 to below 1")
    chosen = subjects_to_tune_on(snapshot.sizes, hold_out, seed)
    if isinstance(settings, Distil):
        faces = {name: min(size, IMAGES_PER_SUBJECT) for name, size in snapshot.sizes.items()}
        spare = sum(faces.values()) + len(snapshot.strangers) - ENOUGH_FACES
        taken = accumulate(faces[name] for name in chosen)
        chosen = chosen[: min(sum(total <= spare for total in taken), len(faces) - 1)]
        if spare < 2 * IMAGES_PER_SUBJECT:
            raise OsrankError(
                f"a student needs {ENOUGH_FACES} faces that it never saw to calibrate on, which "
                "leaves too few to learn from; give other people's photos with "
                "finetune.photos=PATH, or store some with 'osrank enrol GALLERY --strangers PATH'"
            )
    if len(chosen) < 2:
        raise OsrankError("tuning needs two subjects besides those held out; enrol more")
    if len(chosen) == len(snapshot.subjects) and not snapshot.strangers:
        raise OsrankError(
            "tuning on everyone would leave nobody to calibrate on; "
            "hold some subjects out, or store others with 'osrank enrol GALLERY --strangers PATH'"
        )
    return chosen


def _crops(snapshot: Snapshot, records: Sequence[Record]) -> Pixels:
    pngs = snapshot.crops(record.digest for record in records)
    decoded = in_threads(decode_image, [pngs[record.digest] for record in records])
    return np.stack([full_size(crop) for crop in decoded])


def _other_people(session: GallerySession, photos: Path) -> Pixels:
    """No removal undoes what is learnt from these, so they must not show anyone enrolled."""
    snapshot = session.snapshot
    if not snapshot.subjects:
        raise OsrankError("the gallery has nobody to test a student on; enrol some people first")
    held = {record.digest for record in snapshot.records + snapshot.strangers}
    crops = other_faces(photos, session.embedder.aligner, held, MAX_IMAGES)
    vectors = unit(session.embedder.embed_clean(crops))
    others = find_enrolled(snapshot.enrolled, vectors, session.vetting.levels, RATES[0]) == NOBODY
    if not others.any():
        raise OsrankError(f"finetune.photos={photos} shows enrolled people only; give other people")
    if not others.all():
        log.info("Leaving out %d that seem to show enrolled people", np.count_nonzero(~others))
    return crops if others.all() else crops[others]


def _test(
    before: GallerySession,
    after: GallerySession,
    images: Ints,
    degraded: Sequence[Condition],
    seed: int,
) -> TuningTest:
    """Search for damaged `images`, as `identify` would, without and with a student.

    Each is left out of its own search, unless nobody has a second photo.
    """
    gallery, random = before.snapshot.enrolled, generator(seed, "tuning test")
    several = np.bincount(gallery.subject_of[images])[gallery.subject_of[images]] > 1
    images = random.permutation(images[several] if several.any() else images)[:TESTS]
    crops = _crops(before.snapshot, [before.snapshot.records[image] for image in images])
    # A small gallery's photos come round several times, with other damage.
    rounds = np.resize(np.arange(len(images)), min(TESTS, 4 * len(images)))
    draws = random.integers(2**63, size=len(rounds)).tolist()
    damaged = [
        degraded[draw % len(degraded)].apply(crops[row], draw)
        for row, draw in zip(rounds, draws, strict=True)
    ]

    def named(session: GallerySession) -> Mask:
        if isinstance(decider := session.decider(), str):
            return np.zeros(len(rounds), bool)
        embedded = session.embedder.embed_clean(damaged)
        own, left_out = (
            gallery.subject_of[images[rounds]],
            images[rounds] if several.any() else None,
        )
        vectors, lengths = unit(embedded), lengths_of(embedded)
        probes = Probes(
            session.data.gallery, vectors, own, left_out, lengths, maps_on_call(damaged)
        )
        return named_rightly(decider, probes)

    without, with_student = named(before), named(after)
    won, lost = int((with_student > without).sum()), int((with_student < without).sum())
    clean = check_gallery(before), check_gallery(after)
    clean_before, clean_after = (each.recognised for each in clean)
    loss = (clean_before or 0) - (clean_after or 0)
    harmless = loss <= CLEAN_LOSS + 1 / max(clean[0].tested, 1)
    return TuningTest(
        kept=harmless and won - lost > 2 * math.sqrt(won + lost),  # more than chance would give
        tested=len(rounds),
        damaged_before=round(float(without.mean()), 4),
        damaged_after=round(float(with_student.mean()), 4),
        clean_before=clean_before,
        clean_after=clean_after,
    )
