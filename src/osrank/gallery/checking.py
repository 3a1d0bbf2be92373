"""What a gallery says of itself: its doubts, how well it knows its own photos, and its size."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from osrank.core.arrays import Mask
from osrank.core.errors import OsrankError
from osrank.core.hashing import generator
from osrank.core.records import ORIGINAL
from osrank.deciders import Calibrated
from osrank.deciders.calibration import lowest_rate
from osrank.deciders.label_audit import people_in
from osrank.deciders.similarity_levels import SimilarityLevels
from osrank.deciders.vetting import Vetting
from osrank.gallery.answers import Check, Enrolment, Info, Lookalikes, SuspectPhoto, SuspectSubject
from osrank.gallery.intake import Intake
from osrank.gallery.models import matcher_label
from osrank.gallery.segments import STRANGER, Snapshot
from osrank.gallery.session import RATES, GallerySession, rounded_up
from osrank.search import NOBODY, Probes, Searches

MOST_TESTED = 2000  # photos that are left out in turn
ALL_ALIKE = 0.6  # an impostor level that no sound face network gives
FEWEST_ALIKE = 4  # subjects

SMALL_GALLERY = 20_000  # images. Beyond that, only an enrolment that adds a tenth calibrates.


def check_gallery(session: GallerySession) -> Check:
    fitted = session.decider()
    if isinstance(fitted, str):
        return Check((), (), tested=0, recognised=None, unchecked=0, fault=None)
    return _report(session, fitted.vetting, *_recognise_own(session, fitted))


def refuse_if_inseparable(session: GallerySession) -> None:
    data = session.data
    if fault := find_fault(session, SimilarityLevels.measured(data.gallery, data.subjects)):
        raise OsrankError(f"nothing was enrolled, as {fault}")


def find_fault(session: GallerySession, levels: SimilarityLevels) -> str | None:
    """Why the matcher cannot tell the subjects apart, if that is so."""
    photos, subjects = session.manifest.recipe.align, len(session.snapshot.subjects)
    if levels.separable and not (photos and levels.collapsed and subjects >= FEWEST_ALIKE):
        return None
    if not photos:
        cause = "check that each vector is under its own label, and that one matcher made them all"
    elif levels.observed > ALL_ALIKE:
        cause = (
            "the network is probably given pixels on the wrong scale; check matcher.mean, "
            "matcher.std and matcher.weights, or else that the photos show readable faces"
        )
    else:
        cause = (
            "check that each subject's photos show one person, that matcher.weights is a face "
            "model, and that align=none is used only for ready crops"
        )
    return (
        "the matcher cannot tell these people apart (different people score about "
        f"{levels.observed:.2f}): {cause}"
    )


def _recognise_own(session: GallerySession, decider: Calibrated) -> tuple[int, float | None]:
    """How many photos were searched for, each while it was left out, and the share named rightly.

    A subject's only photo cannot be tested, and one that was set aside counts as a miss.
    """
    gallery = session.data.gallery
    trusted = gallery.kept_without(decider.vetting.set_aside)
    others = np.bincount(gallery.subject_of[trusted])[gallery.subject_of] - trusted
    tested = generator("self-check").permutation(np.flatnonzero(others > 0))[:MOST_TESTED]
    if not len(tested) or not decider.supports(decider.fpir):
        return 0, None
    images = np.sort(tested[trusted[tested]])
    vectors, lengths = gallery.vectors[images], gallery.lengths[ORIGINAL][images]
    maps = None if gallery.maps is None else gallery.maps[images].__getitem__
    probes = Probes(gallery, vectors, gallery.subject_of[images], images, lengths, maps)
    return len(tested), round(int(named_rightly(decider, probes).sum()) / len(tested), 4)


def named_rightly(decider: Calibrated, probes: Probes) -> Mask:
    """Which of these probes of enrolled people are given their own subject's name."""
    count = len(probes.vectors)
    made = decider.decide(Searches(probes, np.arange(count), np.ones(count, bool)))
    named: Mask = made.accepted & (made.hits.subject == probes.true_subject)
    return named


def _report(
    session: GallerySession, vetting: Vetting, tested: int, recognised: float | None
) -> Check:
    return Check(
        photos=tuple(_photos(session.snapshot, vetting)),
        subjects=tuple(_subjects(session.snapshot, vetting)),
        tested=tested,
        recognised=recognised,
        unchecked=int(np.count_nonzero(~vetting.checked)),
        fault=find_fault(session, vetting.levels),
    )


def _photos(snapshot: Snapshot, vetting: Vetting) -> Iterator[SuspectPhoto]:
    names, labels = snapshot.subjects, vetting.labels
    for image, shown in zip(labels.misfiled.tolist(), labels.resembles.tolist(), strict=True):
        record, other = snapshot.records[image], None if shown == NOBODY else names[shown]
        yield SuspectPhoto("misfiled", record.image, record.digest, record.subject, other)
    for image in vetting.unreadable.tolist():
        record = snapshot.records[image]
        yield SuspectPhoto("unreadable", record.image, record.digest, record.subject, None)
    for record, shown in zip(snapshot.strangers, vetting.enrolled_strangers.tolist(), strict=True):
        if shown != NOBODY:
            yield SuspectPhoto("not_a_stranger", record.image, record.digest, None, names[shown])


def _subjects(snapshot: Snapshot, vetting: Vetting) -> Iterator[SuspectSubject]:
    names, labels = snapshot.subjects, vetting.labels
    for pair in np.argsort(-labels.alias_scores, kind="stable"):
        one, other = (names[subject] for subject in labels.aliases[pair])
        yield SuspectSubject("two_names", one, other, round(float(labels.alias_scores[pair]), 4))
    for subject in labels.mixed.tolist():
        images = snapshot.enrolled.images_of(subject)
        person = people_in(snapshot.enrolled.vectors[images], vetting.levels)
        ids = np.array([record.digest for record in snapshot.records[images]])
        people = (tuple(ids[person == each].tolist()) for each, _ in Counter(person).most_common())
        yield SuspectSubject("several_people", names[subject], people=tuple(people))
    for subject in np.flatnonzero(vetting.poor).tolist():
        readable = np.isfinite(vetting.damage[subject])
        yield SuspectSubject("poor_photos" if readable else "no_readable_photo", names[subject])


def report_enrolment(session: GallerySession, intake: Intake, gained: Counter[str]) -> Enrolment:
    snapshot, changed = session.snapshot, gained.keys() - {STRANGER}
    if len(snapshot.records) <= max(SMALL_GALLERY, 10 * gained.total()):
        check = check_gallery(session)
    else:  # compare only the changed subjects with the rest, and do not calibrate
        among = np.array([name in changed for name in snapshot.subjects])
        check = _report(session, Vetting.of(session.data.without_copies(), among=among), 0, None)
    return Enrolment(
        added=gained.total() - gained[STRANGER],
        subjects=len(changed),
        strangers=gained[STRANGER],
        already=intake.already,
        left_out=tuple(intake.left_out),
        dominant=tuple(intake.dominant),
        lookalikes=tuple(
            Lookalikes(each.subject, each.other, each.similarity)
            for each in check.subjects
            if each.other and each.similarity and not changed.isdisjoint({each.subject, each.other})
        ),
        unchecked=max(0, len(changed) - (len(snapshot.subjects) - check.unchecked)),
        relabelled=tuple(intake.relabelled),
        check=check,
    )


def describe(session: GallerySession, verify: bool, measure: bool) -> Info:
    snapshot, manifest, recipe = session.snapshot, session.manifest, session.manifest.recipe
    if verify:
        for blob in manifest.blobs():
            snapshot.store.read(blob)
    weights = recipe.matcher.get("weights")
    return Info(
        format=snapshot.store.stored_format(),
        subjects=len(snapshot.subjects),
        images=len(snapshot.records),
        crops=sum(record.crop_size > 0 for record in snapshot.records),
        strangers=len(snapshot.strangers),
        groups=dict(sorted(Counter(snapshot.groups.values()).items())),
        lowest_fpir=_lowest_rate(session) if measure else None,
        matcher=matcher_label(recipe, session.requested.options),
        weights=weights and str(weights),
        weights_sha256=recipe.weights_sha256 or None,
        align=recipe.align["kind"] if recipe.align else None,
        dimensions=recipe.width,
        conditions=tuple(recipe.conditions),
        tuning=manifest.tuning.mode if manifest.tuning else None,
        tuned_subjects=len(manifest.tuning.subjects) if manifest.tuning else 0,
        bytes=sum(blob.size for blob in manifest.blobs()),
        settings=manifest.settings,
    )


def _lowest_rate(session: GallerySession) -> float | None:
    """What the strictest calibration would measure, without making its searches."""
    if not session.snapshot.subjects:
        return None
    data = session.stored_data
    return rounded_up(lowest_rate(replace(data, fpir=RATES[-1]), Vetting.of(data)))
