"""Which way up a face is, judged by the detector alone.

YuNet gives nearly upright landmarks, and often a good score, to a face at any angle. But its score
falls off sharply with tilt when the face is small. So small looks at a face, turned this way and
that, find the top of the head, and a close look from there gives the landmarks.
"""

import math

from osrank.align.faces import Face
from osrank.align.warping import View, roll
from osrank.align.yunet import Network
from osrank.core.arrays import Pixels

# The height of the face and the side of the window, in pixels, for each kind of look.
_TINY, _SMALL, _CLOSE = (32, 64), (44, 64), (84, 128)
_STEP = 30  # degrees between looks
_LEAST_TURN = 18  # degrees; under this, YuNet's own landmarks serve
_SIDEWAYS = 75  # degrees; an upright profile can score well when turned by less than this
_FRONTAL = 0.27  # the least distance between the eyes, as a share of the face's height


class _Looks:
    """One face at one size, scanned at any turn."""

    def __init__(self, network: Network, image: Pixels, face: Face, kind: tuple[int, int]) -> None:
        height, self._side = kind
        self._network, self._face = network, face
        scale = height / face.size
        self._view = View.around(image, face, self._side / scale / math.sqrt(2), scale)
        self._seen: dict[float, Face | None] = {}

    def at(self, turn: float) -> Face | None:
        turn = (turn + 180) % 360 - 180
        if turn not in self._seen:
            window = self._view.turned(turn, self._face.centre, (self._side, self._side))
            self._seen[turn] = next(filter(self._is_same, self._network.scan(window)), None)
        return self._seen[turn]

    def score(self, turn: float) -> float:
        face = self.at(turn)
        return face.score if face else 0.0

    def _is_same(self, other: Face) -> bool:
        return other.overlaps(self._face) and other.size > self._face.size / 2


def turn_upright(network: Network, image: Pixels, face: Face, accepted: bool) -> Face | None:
    """The face as it is found once turned upright, or None unless it clearly needs turning.

    `accepted` says that it counts as a face even unturned. Anything else must prove to be one.
    The scores that are compared here were chosen on photos from LFW and CFP.
    """
    if not face.turn and _Looks(network, image, face, _TINY).score(0) >= 0.9:
        return None  # this one look settles most upright faces
    small = _Looks(network, image, face, _SMALL)
    if not (turns := _likely_turns(small)):
        return None
    close = _Looks(network, image, face, _CLOSE)
    best = close.at(max(turns, key=lambda turn: small.score(turn) + close.score(turn)))
    if not best or not best.turn:
        return None
    best = _level(network, image, best)
    if abs(best.turn) < _LEAST_TURN:
        return None
    before, after = small.score(0), _Looks(network, image, best, _SMALL).score(best.turn)
    gain = after - before + best.score - max(close.score(0), 0 if face.turn else face.score)
    if abs(best.turn) >= _SIDEWAYS or not accepted:
        clear = gain > 0.02 and best.score >= 0.86 and after >= (0.7 if accepted else 0.82)
    elif _is_frontal(best) and after >= 0.88:
        clear = after > before + 0.01
    else:
        clear = gain > 0.15 and best.score >= 0.89 and after >= 0.85
    return best if clear else None


def _likely_turns(looks: _Looks) -> list[int]:
    """The three turns that score best; none if the face is upright, or is hardly a face."""
    upright = looks.score(0)
    if upright >= 0.85 and all(looks.score(turn) <= upright for turn in (-_STEP, _STEP, 180)):
        return []
    if max(map(looks.score, range(0, 360, 2 * _STEP))) < 0.55:
        return []
    turns = sorted(range(0, 360, _STEP), key=looks.score, reverse=True)[:3]
    return turns if turns[0] and looks.score(turns[0]) >= 0.7 else []


def _level(network: Network, image: Pixels, face: Face) -> Face:
    """Follow the landmarks, which show only a part of the tilt that is left."""
    for _ in range(2):
        again = _Looks(network, image, face, _CLOSE).at(roll(face))
        if not again or again.score < face.score - 0.02:
            break
        face = again
    return face


def _is_frontal(face: Face) -> bool:
    assert face.landmarks is not None
    return math.dist(face.landmarks[:2], face.landmarks[2:4]) >= _FRONTAL * face.size
