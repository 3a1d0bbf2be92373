"""Which way up a face is, judged by the detector alone.

YuNet gives nearly upright landmarks, and often a good score, to a face at any angle. Its score
falls off with tilt far more sharply when the face is small. So small looks at a face, turned this
way and that, find the top of the head, and a close look from there gives the landmarks.
"""

import math

from osrank.align.faces import Face
from osrank.align.warping import View, roll
from osrank.align.yunet import Network
from osrank.core.arrays import Pixels

# The height of the face, and the side of the window, in each kind of look.
_TINY, _SMALL, _CLOSE = (32, 64), (44, 64), (84, 128)
_STEP = 30  # degrees between looks
_PLAINLY_UPRIGHT = 0.9  # a tiny look at a face that is tilted by 30 degrees rarely scores this
_CLEAR = 0.88
_POSSIBLE = 0.75
_FRONTAL = 0.26  # the distance between the eyes as a share of the face's height
_TOLERANCE = 10  # degrees of roll that a matcher hardly notices
_GAIN = 0.02


class Looks:
    """One face at one size, scanned at any turn."""

    def __init__(self, network: Network, image: Pixels, face: Face, kind: tuple[int, int]) -> None:
        height, self._side = kind
        self._network, self._face = network, face
        scale = height / face.size
        self._view = View.around(image, face, self._side / scale / math.sqrt(2), scale)
        self._seen: dict[float, Face | None] = {}

    def at(self, turn: float) -> Face | None:
        turn = _signed(turn)
        if turn not in self._seen:
            window = self._view.turned(turn, self._face.centre, (self._side, self._side))
            self._seen[turn] = next(filter(self._same, self._network.scan(window)), None)
        return self._seen[turn]

    def score(self, turn: float) -> float:
        face = self.at(turn)
        return face.score if face else 0.0

    def _same(self, other: Face) -> bool:
        size = self._face.size
        return math.dist(other.centre, self._face.centre) < size / 2 and other.size > size / 2


def turn_upright(network: Network, image: Pixels, face: Face) -> Face | None:
    """The face as it is found once turned upright; None unless it clearly needs turning."""
    if not face.turn and Looks(network, image, face, _TINY).score(0) >= _PLAINLY_UPRIGHT:
        return None
    small = Looks(network, image, face, _SMALL)
    if small.score(0) >= _CLEAR and small.score(0) >= max(map(small.score, (-_STEP, _STEP))):
        return None
    turns = sorted(range(0, 360, _STEP), key=small.score, reverse=True)[:3]
    if small.score(turns[0]) < _POSSIBLE or turns[0] == 0:
        return None
    close = Looks(network, image, face, _CLOSE)
    turn = max(turns, key=lambda turn: small.score(turn) + close.score(turn))
    best = close.at(turn)
    if not turn or not best:
        return None
    for _ in range(2):
        best = Looks(network, image, best, _CLOSE).at(roll(best)) or best
    if best.score < _CLEAR or (
        abs(_signed(roll(best) - roll(face))) < _TOLERANCE and not face.turn
    ):
        return None
    if _is_frontal(best):
        return best if small.score(turn) + best.score > small.score(0) + close.score(0) else None
    upright = max(close.score(0), 0 if face.turn else face.score)
    return best if abs(best.turn) > 40 and best.score > upright + _GAIN else None


def _is_frontal(face: Face) -> bool:
    assert face.landmarks is not None
    return math.dist(face.landmarks[:2], face.landmarks[2:4]) >= _FRONTAL * face.size


def _signed(turn: float) -> float:
    """The same turn, from -180 up to 180 degrees."""
    return (turn + 180) % 360 - 180
