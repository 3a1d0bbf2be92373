"""What a gallery says of itself, and of an enrolment."""

from collections import Counter
from dataclasses import replace

import numpy as np

from osrank.deciders.calibration import lowest_rate
from osrank.deciders.vetting import Vetting
from osrank.gallery.answers import Enrolment, Info, Lookalikes
from osrank.gallery.calibrations import RATES, rounded_up
from osrank.gallery.checking import check_gallery, check_subjects
from osrank.gallery.intake import Intake
from osrank.gallery.opened import Opened
from osrank.gallery.segments import STRANGER

SMALL_GALLERY = 20_000  # images. Beyond that, only an enrolment that adds a tenth calibrates.


def report_enrolment(opened: Opened, intake: Intake, gained: Counter[str]) -> Enrolment:
    snapshot, changed = opened.snapshot, gained.keys() - {STRANGER}
    if len(snapshot.records) <= max(SMALL_GALLERY, 10 * gained.total()):
        check = check_gallery(opened)
    else:
        check = check_subjects(opened, np.array([name in changed for name in snapshot.subjects]))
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


def describe(opened: Opened, verify: bool) -> Info:
    snapshot, manifest, recipe = opened.snapshot, opened.manifest, opened.manifest.recipe
    if verify:
        for blob in manifest.blobs():
            snapshot.store.read(blob)
    weights = getattr(recipe.matcher, "weights", None)
    return Info(
        format=snapshot.store.stored_format(),
        subjects=len(snapshot.subjects),
        images=len(snapshot.records),
        crops=sum(record.crop_size > 0 for record in snapshot.records),
        strangers=len(snapshot.strangers),
        groups=dict(sorted(Counter(snapshot.groups.values()).items())),
        lowest_fpir=_lowest_rate(opened),
        matcher=recipe.matcher.label,
        weights=weights and str(weights),
        weights_sha256=recipe.weights_sha256 or None,
        align=recipe.align.kind if recipe.align else None,
        dimensions=recipe.width,
        conditions=tuple(recipe.conditions),
        tuning=manifest.tuning.mode if manifest.tuning else None,
        tuned_subjects=len(manifest.tuning.subjects) if manifest.tuning else 0,
        bytes=sum(blob.size for blob in manifest.blobs()),
    )


def _lowest_rate(opened: Opened) -> float | None:
    """What the strictest calibration would measure, without making its searches."""
    if not opened.snapshot.subjects:
        return None
    training = opened.stored_training
    return rounded_up(lowest_rate(replace(training, fpir=RATES[-1]), Vetting.of(training)))
