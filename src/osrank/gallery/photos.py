"""Which faces of a photo count, and how their crops are kept."""

from functools import partial
from typing import Literal

import cv2
import numpy as np

from osrank.align.aligners import Aligner
from osrank.align.faces import Face, central, largest
from osrank.core.arrays import Pixels
from osrank.core.errors import OsrankError
from osrank.core.records import Sample
from osrank.files.images import decode_image

FaceChoice = Literal["central", "largest"] | None

MIN_FACE = 16  # pixels across; a face that is downsampled to 28 x 28 still has about 20
DOMINANCE = 2  # times the area of the next face
TINY = f"the face is under {MIN_FACE} pixels across"
_QUALITY = [cv2.IMWRITE_JPEG_QUALITY, 85]


def check_choice(face: FaceChoice) -> None:
    if face not in (None, "central", "largest"):
        raise OsrankError(f"face={face!r} is unknown; use 'central' or 'largest'")


def find_faces(sample: Sample, aligner: Aligner, choice: FaceChoice) -> tuple[Pixels, list[Face]]:
    """The photo and its faces from left to right, or the chosen one. Raises UnusableImageError."""
    assert sample.image is not None
    image = decode_image(sample.image.read())
    if not choice:
        return image, sorted(aligner.find(image, sample.landmarks), key=lambda face: face.box)
    choose = partial(central, shape=image.shape) if choice == "central" else largest
    face = aligner.find_one(image, choose, sample.landmarks)
    return image, [face] if face else []


def dominant(faces: list[Face], shape: tuple[int, ...]) -> Face | None:
    """The face that a photo is clearly of: much the largest, and the nearest to its middle."""
    face = largest(faces)
    clear = all(face.area >= DOMINANCE * other.area for other in faces if other is not face)
    return face if clear and face is central(faces, shape) else None


def is_tiny(face: Face) -> bool:
    return min(face.box[2:]) < MIN_FACE


def encode_png(pixels: Pixels) -> bytes:
    return cv2.imencode(".png", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[1].tobytes()


def thumbnail(crop: Pixels) -> bytes:
    """A JPEG to look at."""
    return cv2.imencode(".jpg", np.ascontiguousarray(crop[..., ::-1]), _QUALITY)[1].tobytes()
