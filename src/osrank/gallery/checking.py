"""A gallery's check of itself: what it doubts, and how many of its own photos it recognises."""

from collections.abc import Iterator

import numpy as np

from osrank.core.arrays import Mask
from osrank.core.errors import OsrankError
from osrank.core.hashing import generator
from osrank.core.records import ORIGINAL
from osrank.deciders.calibration import Calibrated
from osrank.deciders.distortions import LISTED
from osrank.deciders.image_quality import POOR
from osrank.deciders.similarity_levels import SimilarityLevels
from osrank.deciders.vetting import Vetting
from osrank.gallery.answers import Check, SuspectPhoto, SuspectSubject
from osrank.gallery.opened import Opened
from osrank.gallery.snapshot import Snapshot
from osrank.search.enrolled import NOBODY
from osrank.search.searches import Probes, Searches

MOST_TESTED = 2000  # photos that are left out in turn
ALL_ALIKE = 0.6  # an impostor level that no sound face network gives
FEWEST_ALIKE = 4  # subjects


def check_gallery(opened: Opened) -> Check:
    fitted = opened.decider()
    if isinstance(fitted, str):
        return Check((), (), tested=0, recognised=None, unchecked=0, fault=None)
    return _report(opened, fitted.vetting, *_recognise_own(opened, fitted))


def check_subjects(opened: Opened, subjects: Mask) -> Check:
    """A quicker check, which compares only these subjects with the rest and does not calibrate."""
    return _report(opened, Vetting.of(opened.training.without_copies(), among=subjects), 0, None)


def refuse_if_inseparable(opened: Opened) -> None:
    training = opened.training
    if fault := find_fault(opened, SimilarityLevels.measured(training.gallery, training.subjects)):
        raise OsrankError(f"nothing was enrolled, as {fault}")


def find_fault(opened: Opened, levels: SimilarityLevels) -> str | None:
    """Why the matcher cannot tell the subjects apart, if that is so."""
    photos, subjects = opened.manifest.recipe.align, len(opened.snapshot.subjects)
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


def _recognise_own(opened: Opened, decider: Calibrated) -> tuple[int, float | None]:
    """How many photos were searched for, each while it was left out, and the share named rightly.

    A subject's only photo cannot be tested, and one that was set aside counts as a miss.
    """
    gallery = opened.training.gallery
    trusted = gallery.kept_without(decider.vetting.set_aside)
    others = np.bincount(gallery.subject_of[trusted])[gallery.subject_of] - trusted
    tested = generator("self-check").permutation(np.flatnonzero(others > 0))[:MOST_TESTED]
    if not len(tested) or not decider.supports(decider.fpir):
        return 0, None
    images = np.sort(tested[trusted[tested]])
    own, lengths = gallery.subject_of[images], gallery.lengths[ORIGINAL][images]
    probes = Probes(gallery, gallery.vectors[images], own, images, lengths)
    made = decider.decide(Searches(probes, np.arange(len(own)), np.ones(len(own), bool)))
    named = np.count_nonzero(made.accepted & (made.hits.subject == own))
    return len(tested), round(int(named) / len(tested), 4)


def _report(opened: Opened, vetting: Vetting, tested: int, recognised: float | None) -> Check:
    return Check(
        photos=tuple(_photos(opened.snapshot, vetting)),
        subjects=tuple(_subjects(opened.snapshot.subjects, vetting)),
        tested=tested,
        recognised=recognised,
        unchecked=int(np.count_nonzero(~vetting.checked)),
        fault=find_fault(opened, vetting.levels),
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


def _subjects(names: list[str], vetting: Vetting) -> Iterator[SuspectSubject]:
    labels = vetting.labels
    for pair in np.argsort(-labels.alias_scores, kind="stable"):
        one, other = (names[subject] for subject in labels.aliases[pair])
        yield SuspectSubject("two_names", one, other, round(float(labels.alias_scores[pair]), 4))
    for subject in labels.mixed.tolist():
        yield SuspectSubject("several_people", names[subject])
    poor = (vetting.damage > POOR) | (vetting.distortions.suspicion > LISTED)
    for subject in np.flatnonzero(poor).tolist():
        readable = np.isfinite(vetting.damage[subject])
        yield SuspectSubject("poor_photos" if readable else "no_readable_photo", names[subject])
