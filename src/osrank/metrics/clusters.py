"""How tightly a gallery's vectors gather by subject, and how far apart the subjects lie.

Park et al. report inter-class separation and intra-class variance; the definitions are osrank's.
"""

from collections.abc import Iterator

import numpy as np

from osrank.core.arrays import Floats, Ints, Vectors, unit

MAX_CENTRES = 4096  # compared with all the others; in a larger gallery, an evenly spaced sample
BLOCK_VALUES = 2**22  # of a centre-by-centre table held at once


def cluster_metrics(vectors: Vectors, subject_of: Ints) -> dict[str, float | None]:
    """Measured on unit vectors; the two that compare subjects are None when there is only one.

    - `intra_class`: the mean angle, in degrees, from a vector to its subject's prototype.
    - `inter_class`: the mean angle from a prototype to the nearest other one.
    - `davies_bouldin`: the Davies-Bouldin index, which is 0 for perfect clusters.
    """
    points = unit(vectors)
    _, subject_of, sizes = np.unique(subject_of, return_inverse=True, return_counts=True)
    centres = np.zeros((len(sizes), points.shape[1]))
    np.add.at(centres, subject_of, points)
    centres /= sizes[:, None]
    prototypes = unit(centres).astype(np.float64)
    spreads = np.bincount(subject_of, _distances(points, centres, subject_of)) / sizes
    several = len(sizes) > 1
    return {
        "inter_class": _mean_angle(_nearest_other(prototypes)) if several else None,
        "intra_class": _mean_angle(_distances(points, prototypes, subject_of)),
        "davies_bouldin": _davies_bouldin(centres, spreads) if several else None,
    }


def _mean_angle(chords: Floats) -> float:
    """From the distance between unit vectors, which unlike their cosine is exact near zero."""
    return float(np.degrees(2 * np.arcsin(np.minimum(chords / 2, 1))).mean())


def _distances(points: Vectors, centres: Floats, subject_of: Ints) -> Floats:
    step = max(1, BLOCK_VALUES // points.shape[1])
    blocks = (slice(at, at + step) for at in range(0, len(points), step))
    return np.concatenate(
        [np.linalg.norm(points[rows] - centres[subject_of[rows]], axis=1) for rows in blocks]
    )


def _nearest_other(prototypes: Floats) -> Floats:
    return np.concatenate([gaps.min(axis=1) for _, gaps in _gaps(prototypes)])


def _davies_bouldin(centres: Floats, spreads: Floats) -> float:
    worst = []
    for rows, gaps in _gaps(centres):
        gaps[gaps < 1e-7] = np.inf  # subjects with one and the same centre have no ratio
        worst.append(((spreads[rows, None] + spreads) / gaps).max(axis=1))
    return float(np.concatenate(worst).mean())


def _gaps(centres: Floats) -> Iterator[tuple[Ints, Floats]]:
    """Some centres at a time, with their distances to all centres; to itself, infinity."""
    chosen = np.arange(0, len(centres), -(-len(centres) // MAX_CENTRES))
    squares = np.einsum("cd,cd->c", centres, centres)
    step = max(1, BLOCK_VALUES // len(centres))
    for at in range(0, len(chosen), step):
        rows = chosen[at : at + step]
        gaps = np.sqrt(np.maximum(squares[rows, None] + squares - 2 * centres[rows] @ centres.T, 0))
        gaps[np.arange(len(rows)), rows] = np.inf
        yield rows, gaps
