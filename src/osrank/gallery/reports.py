"""What a gallery says of itself, and of an enrolment."""

from collections import Counter

import numpy as np

from osrank.gallery.answers import Enrolment, Info
from osrank.gallery.calibrations import lowest_rate
from osrank.gallery.intake import Intake
from osrank.gallery.lookalikes import find_lookalikes
from osrank.gallery.manifest import FORMAT
from osrank.gallery.opened import Opened
from osrank.gallery.segments import STRANGER


def report_enrolment(opened: Opened, intake: Intake, gained: Counter[str]) -> Enrolment:
    snapshot = opened.snapshot
    changed = np.flatnonzero([name in gained for name in snapshot.subjects])
    lookalikes, unchecked = (
        find_lookalikes(snapshot.enrolled, snapshot.subjects, changed) if len(changed) else ([], 0)
    )
    return Enrolment(
        added=gained.total() - gained[STRANGER],
        subjects=len(gained.keys() - {STRANGER}),
        strangers=gained[STRANGER],
        already=intake.already,
        left_out=tuple(intake.left_out),
        dominant=tuple(intake.dominant),
        lookalikes=tuple(lookalikes),
        unchecked=unchecked,
    )


def describe(opened: Opened, verify: bool) -> Info:
    snapshot, manifest, recipe = opened.snapshot, opened.manifest, opened.manifest.recipe
    if verify:
        for blob in manifest.blobs():
            snapshot.store.read(blob)
    weights = getattr(recipe.matcher, "weights", None)
    return Info(
        format=FORMAT,
        subjects=len(snapshot.subjects),
        images=len(snapshot.records),
        crops=sum(record.crop_size > 0 for record in snapshot.records),
        strangers=len(snapshot.strangers),
        groups=dict(sorted(Counter(snapshot.groups.values()).items())),
        lowest_fpir=lowest_rate(snapshot),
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
