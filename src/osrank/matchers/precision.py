"""Whether a faster way to run a network may stand in for float32."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache
from typing import Literal

import cv2
import numpy as np

from osrank.core.arrays import Pixels, Vectors
from osrank.core.hashing import generator
from osrank.files.notes import noted
from osrank.matchers.network import Engine

log = logging.getLogger(__name__)

Precision = Literal["auto", "float32"]

LEAST_COSINE = 0.999
# An error of this share of a vector's length gives that cosine at worst, and bounds its length too.
_GREATEST_ERROR = (1 - LEAST_COSINE**2) ** 0.5


def fastest_safe(
    key: object,
    choice: Precision,
    reference: Callable[[], Engine],
    compiled: Callable[[str], Engine],
) -> Engine:
    """The `compiled` engine in the fastest precision that agrees with `reference`, or else that.

    The two are compared once for each `key` and kind of processor.
    """
    from osrank.files.compiled import processor

    candidates, compiled = _precisions(choice), lru_cache(maxsize=1)(compiled)

    def examine() -> str | None:
        wanted = sample_vectors(reference())
        return next((each for each in candidates if _agrees(compiled, each, wanted)), None)

    safe = noted("verdict", [key, candidates, processor(), LEAST_COSINE], examine)
    return replace(compiled(safe), precision=safe) if safe else reference()


def _precisions(choice: Precision) -> list[str]:
    """Those to try on this processor, the fastest first."""
    from osrank.files.compiled import has_bfloat16

    return ["bfloat16", "float32"] if choice == "auto" and has_bfloat16() else ["float32"]


def _agrees(compiled: Callable[[str], Engine], precision: str, wanted: Vectors) -> bool:
    log.info("Checking the matcher's fast path in %s, once for this processor", precision)
    try:
        return is_close(sample_vectors(compiled(precision)), wanted)
    except Exception as error:  # an exporter or runtime that lacks an operator fails in its own way
        log.info("It does not run: %s", " ".join(str(error).split())[-200:])
        return False


def is_close(found: Vectors, wanted: Vectors) -> bool:
    errors = np.linalg.norm(found - wanted, axis=1)
    if not (close := (errors <= _GREATEST_ERROR * np.linalg.norm(wanted, axis=1)).all()):
        log.info("The matcher's fast path is too inexact, and is not used")
    return bool(close)


def sample_vectors(engine: Engine) -> Vectors:
    with ThreadPoolExecutor(1) as worker:  # an engine may limit its thread to one core for good
        inputs = engine.preprocessing(drawn_heads())[:, None]
        return np.concatenate(list(worker.map(engine.forward, inputs)))


def drawn_heads() -> Pixels:
    """Drawn heads on mottled grounds, from dark to bright and from sharp to blurred."""
    random, pictures = generator("precision"), []
    for light, blur in zip((1, 0.4, 1.2, 0.8, 1, 0.6), (0.5, 0.8, 1, 1.5, 3, 0.5), strict=True):
        picture = cv2.resize(random.uniform(0, 255, (6, 6, 3)), (112, 112))
        skin = np.array([225, 175, 150]) * random.uniform(0.5, 1)
        for x, y, width, height, shade in (
            (56, 40, 48, 48, 0.2),  # hair
            (56, 62, 40, 52, 1),
            *((x, 42, 10, 2, 0.35) for x in (38, 74)),  # brows
            *((x, 52, 7, 3, 0.25) for x in (38, 74)),
            (56, 74, 8, 3, 0.7),
            (56, 92, 15, 4, 0.55),
        ):
            axes = np.rint(np.multiply((width, height), random.uniform(0.85, 1.15, 2))).astype(int)
            cv2.ellipse(picture, (x, y), axes.tolist(), 0, 0, 360, (shade * skin).tolist(), -1)
        grainy = picture + random.normal(0, 8, picture.shape)
        pictures.append(light * cv2.GaussianBlur(grainy, (0, 0), blur))
    return np.asarray(np.clip(pictures, 0, 255), np.uint8)
