"""How often a face is found upright in a photo that has been turned.

python benchmarks/turned_faces.py ../shared
"""

import argparse
import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from osrank.align import Yunet, central
from osrank.align.aligners import Aligner
from osrank.align.geometry import resize, roll
from osrank.align.yunet import HUB_FILE
from osrank.core.arrays import Floats, Pixels
from osrank.files.images import decode_image

ANGLES = (-35, 60, 135, 180, 270)
PHOTOS = 100
TOLERANCE = 20  # degrees


def kinds(shared: Path) -> Iterator[tuple[str, list[Pixels]]]:
    def read(pattern: str) -> list[Pixels]:
        return [decode_image(path.read_bytes()) for path in sorted(shared.glob(pattern))[-PHOTOS:]]

    lfw = read("lfw/others/*/*.jpg")
    yield "LFW", lfw
    yield "LFW, blurred with sigma 5", [np.asarray(cv2.GaussianBlur(x, (0, 0), 5)) for x in lfw]
    yield "LFW, faces 33 pixels high", [resize(image, 70, 70) for image in lfw]
    yield "CFP, frontal", read("cfp/images/*/frontal*")
    yield "CFP, full profiles", read("cfp/images/*/profile*")


def turned(image: Pixels, angle: float) -> tuple[Pixels, Floats]:
    """The whole photo on a black ground that just holds it, and the matrix that put it there."""
    size = np.array(image.shape[1::-1])
    matrix = cv2.getRotationMatrix2D(((size - 1) / 2).tolist(), angle, 1)
    ground = np.rint(np.abs(matrix[:, :2]) @ size).astype(int)
    matrix[:, 2] += (ground - size) / 2
    return np.asarray(cv2.warpAffine(image, matrix, ground.tolist(), flags=cv2.INTER_CUBIC)), matrix


def share_upright(aligner: Aligner, images: list[Pixels], angle: float) -> float:
    """Of the faces found in the photos as they are, those found as upright after the turn."""
    outcomes = []
    for image in images:
        if face := aligner.find_one(image, partial(central, shape=image.shape)):
            photo, matrix = turned(image, angle)
            outcomes.append(
                any(
                    math.dist(other.centre, matrix @ (*face.centre, 1)) < face.size / 2
                    and abs((roll(other) + angle - roll(face) + 180) % 360 - 180) < TOLERANCE
                    for other in aligner.find(photo)
                )
            )
    return float(np.mean(outcomes))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    shared = parser.parse_args().shared
    aligner = Yunet(weights=shared / "models" / HUB_FILE)
    print("Photos", *ANGLES, sep=" | ")
    for name, images in kinds(shared):
        shares = (share_upright(aligner, images, angle) for angle in ANGLES)
        print(name, *(f"{100 * share:.0f}" for share in shares), sep=" | ", flush=True)


if __name__ == "__main__":
    main()
