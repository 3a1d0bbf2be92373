"""Damage to a photo before its face is sought, as in `condition=blur+detect`."""

import math
from collections.abc import Sequence

import numpy as np

from osrank.align import Aligner, Face
from osrank.align.geometry import CROP, View, resize, template_matrix
from osrank.conditions import Chain, Condition
from osrank.core.arrays import Pixels
from osrank.core.errors import OsrankError

REACH = 2 * CROP  # how far from the middle of the face the photo is kept, in the crop's pixels


def require_detector(aligner: Aligner, condition: Condition) -> None:
    if condition.detects and (aligner.reads_landmarks or not aligner.style):
        raise OsrankError(
            f"condition={condition.label} seeks each face again, and ready crops and given "
            "landmarks have no detector; use whole photos with align=yunet, or leave out detect"
        )


def redetected(
    aligner: Aligner, photo: Pixels, face: Face, chain: Condition, seed: int
) -> Pixels | None:
    """The crop under a chain that `detects`, or None if the clean photo's `face` is now missed.

    The photo is first brought to the crop's scale, so that a strength means what it does there.
    """
    assert isinstance(chain, Chain)
    scale = (
        math.hypot(*template_matrix(face.landmarks)[:, 0]) if face.landmarks else CROP / face.size
    )
    view = View.around(photo, face, REACH / scale, scale)
    x, y = (np.subtract(face.centre, view.to_photo[:, 2]) / view.to_photo.diagonal()).tolist()
    side = face.size * scale
    clean = Face((x - side / 2, y - side / 2, side, side))

    def nearest(faces: Sequence[Face]) -> Face:
        return min(faces, key=lambda each: math.dist(each.centre, clean.centre))

    random, (before, after) = np.random.default_rng(seed), chain.around_detection()
    pixels = view.pixels
    for step in before:
        damaged = step.apply_at_any_size(pixels, int(random.integers(2**63)))
        pixels = resize(damaged, *view.pixels.shape[1::-1])
    found = aligner.find_one(pixels, nearest)
    if not found or not found.overlaps(clean):  # a bystander does not stand in
        return None
    crop = aligner.crop(pixels, found)
    for step in after:
        crop = step.apply(crop, int(random.integers(2**63)))
    return crop
