"""A distilled matcher: the teacher for sharp faces, and more of the student for poorer ones.

The student is worse than the teacher on sharp faces, above all on profiles. The gate therefore goes
by the pixels alone, since a profile's vector looks much like a damaged face's.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from threading import Lock

import numpy as np

from osrank.core.arrays import Floats, Ints, Vectors, lengths_of, unit
from osrank.matchers.network import Engine

BANDS = 8  # of spatial frequency, even on a log scale
FINE_BANDS = 3  # the highest, where the edges of blocks could pass for detail
LEAST_SHARE = 0.3  # below it the student is not run, and the vector is the teacher's to the bit


def blended(teacher: Engine, student: Callable[[], Engine], gate: Vectors, styles: int) -> Engine:
    """The `student` is built for the first face that needs it.

    A vector keeps the teacher's length, which tells how well the face could be read, and the
    teacher's last `styles` columns.
    """
    student, lock = cache(student), Lock()

    def forward(inputs: Vectors) -> Vectors:
        rows, shares = teacher.forward(inputs), student_shares(sharpness(inputs), gate)
        if (poor := shares >= LEAST_SHARE).any():
            with lock:
                engine = student()
            width, share = rows.shape[1] - styles, shares[poor, None]
            own, restored = rows[poor, :width], engine.forward(inputs[poor])[:, :width]
            blend = unit((1 - share) * unit(own) + share * unit(restored))
            rows[poor, :width] = blend * lengths_of(own)[:, None]
        return rows

    return replace(teacher, forward=forward)


def sharpness(inputs: Vectors) -> Floats:
    """The gate's features of (N, 3, H, W), in a row for each.

    They are a one, each band's log power over the lowest band's, and the log flatness of the fine
    bands: blocks put their power into few frequencies, and real detail spreads it.
    """
    window, band, sizes = _layout(*inputs.shape[2:])
    grey = inputs.mean(axis=1)
    grey -= grey.mean(axis=(1, 2), keepdims=True)
    powers = np.abs(np.fft.rfft2(grey * window)).reshape(len(grey), -1) ** 2 + 1e-12

    def means(rows: Floats) -> Floats:
        sums = np.array([np.bincount(band, row, BANDS + 2) for row in rows])
        return np.asarray(sums / sizes)[:, 1:-1]

    logs = np.log(means(powers) + 1e-12)
    flatness = (means(np.log(powers)) - logs)[:, -FINE_BANDS:]
    return np.column_stack([np.ones(len(logs)), logs[:, 1:] - logs[:, :1], flatness])


def student_shares(sharp: Floats, gate: Vectors | Floats) -> Floats:
    """A logistic function, summed row by row so that no bit depends on the batch."""
    shares: Floats = (1 + np.tanh((sharp * gate).sum(axis=1) / 2)) / 2
    return shares


def fit_gate(sharp: Floats, teacher: Vectors, student: Vectors, targets: Vectors) -> Vectors:
    """The gate that best predicts which blend of the two vectors lies nearest to the target."""
    step = unit(student) - unit(teacher)
    best = np.vecdot(targets - unit(teacher), step) / (np.vecdot(step, step) + 1e-12)
    gate = np.zeros(sharp.shape[1])
    ridge = np.diag([0.03, *[3.0] * (len(gate) - 1)])
    centred = np.column_stack([sharp[:, 0], sharp[:, 1:] - (means := sharp[:, 1:].mean(axis=0))])
    for _ in range(20):  # Newton's method
        shares = student_shares(centred, gate)
        slope = centred.T @ (best.clip(0, 1) - shares) - ridge @ gate
        gate += np.linalg.solve(centred.T * (shares * (1 - shares)) @ centred + ridge, slope)
    gate[0] -= means @ gate[1:]
    return gate.astype(np.float32)


@cache
def _layout(height: int, width: int) -> tuple[Vectors, Ints, Ints]:
    """A window on the middle of the face, each frequency's band from 1, and each band's size."""
    cycles = np.hypot(*np.meshgrid(np.fft.rfftfreq(width), np.fft.fftfreq(height))) * height
    band = np.digitize(cycles.ravel(), np.geomspace(2, height / 2, BANDS + 1))
    window = np.outer(np.hanning(height), np.hanning(width)).astype(np.float32)
    return window, band, np.bincount(band, minlength=BANDS + 2).clip(1)
