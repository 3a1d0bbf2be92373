"""The faces in a photo of any size, near or far and any way up.

YuNet gives nearly upright landmarks, and often a good score, to a face at any angle. But its score
falls off sharply with tilt when the face is small. So small looks at a face, turned this way and
that, find the top of the head, and a close look from there gives the landmarks.
"""

import math

from osrank.align.geometry import Choose, Face, View, roll
from osrank.align.yunet import Detector
from osrank.core.arrays import Pixels

# Box heights in pixels, as YuNet sees them. It starts to miss faces beyond the first and the last.
_LEAST_FACE, _SMALL_FACE, _GOOD_FACE, _LARGE_FACE, _GREATEST_FACE = 15, 80, 100, 300, 640
_SURE = 0.8  # a face that scores less than this may be false, or the wrong way up
_PLAIN = 0.87  # one that scores this is rarely either

# The height of the face and the side of the window, in pixels, for each kind of look.
_TINY, _SMALL, _CLOSE = (32, 64), (44, 64), (84, 128)
_STEP = 30  # degrees between looks
_LEAST_TURN = 18  # degrees; under this, YuNet's own landmarks serve
_SIDEWAYS = 75  # degrees; an upright profile can score well when turned by less than this
_FRONTAL = 0.27  # the least distance between the eyes, as a share of the face's height


class Search:
    """The faces of one photo, gathered over as few scans as it needs."""

    def __init__(self, detector: Detector, threshold: float, max_side: int, image: Pixels) -> None:
        self._detector, self._threshold, self._image = detector, threshold, image
        self._middle = (image.shape[1] - 1) / 2, (image.shape[0] - 1) / 2
        longest = max(image.shape[:2])
        self._usual, self._near, self._far = (
            min(longest, side) / longest for side in (max_side, max_side // 2, max_side * 2)
        )
        self._views: dict[float, View] = {}
        self._scans: dict[tuple[float, int], list[Face]] = {}
        self._faces: list[Face] = []

    def every(self) -> list[Face]:
        self._gather(None)
        return self._faces

    def one(self, choose: Choose) -> Face | None:
        """The chosen face, without the work on faces that could not be chosen."""
        seen = [self._refine(face, self._usual) for face in self._scan(self._usual, 0)]
        if (
            seen
            and (face := choose(seen)).score >= max(_SURE, self._threshold)
            and not self._other_scales([face], choose)
            and not turn_upright(self._detector, self._image, face, accepted=True)
        ):
            return face
        self._gather(choose)
        return choose(self._faces) if self._faces else None

    def _gather(self, choose: Choose | None) -> None:
        self._collect(self._usual, 0)
        for scale in dict.fromkeys((self._near, self._far)):
            if scale in self._other_scales(self._faces, choose):
                self._collect(scale, 0)
        # YuNet misses many turned faces outright, so the whole photo may have to be turned.
        sure = any(face.score >= _SURE for face in self._faces)
        for quarters in self._quarters() if sure else (1, 2, 3):
            self._collect(self._usual, quarters)
        self._faces = self._faces or self._best_turned_scan()
        for quarters in self._quarters():
            for scale in self._other_scales(self._faces, choose):
                self._collect(scale, quarters)

    def _best_turned_scan(self) -> list[Face]:
        """The faces that the photo plainly shows once it is turned.

        Small looks can fail on a dark or tightly cropped face that a whole scan sees well.
        """
        scans = [self._scan(self._usual, quarters) for quarters in (1, 2, 3)]
        best = max(scans, key=lambda faces: faces[0].score if faces else 0)
        return [face for face in best if face.score >= max(_PLAIN, self._threshold)]

    def _quarters(self) -> list[int]:
        """The quarter turns, other than none, at which faces have been found."""
        return sorted({round(face.turn / 90) % 4 for face in self._faces} - {0})

    def _other_scales(self, found: list[Face], choose: Choose | None) -> list[float]:
        """Scales that may show a wanted face that is too large or too small for the usual one."""
        if not found:
            return [scale for scale in (self._near, self._far) if scale != self._usual]
        scales = []
        if min(self._views[self._usual].pixels.shape[:2]) > _GREATEST_FACE:
            scales.append(self._near)
        if self._far > 1.25 * self._usual and (not choose or self._may_lose(found, choose)):
            scales.append(self._far)
        return scales

    def _may_lose(self, found: list[Face], choose: Choose) -> bool:
        """Whether a face that the usual scan just missed, in the very middle, would be chosen."""
        (x, y), size = self._middle, _LEAST_FACE / self._usual
        missed = Face((x - size / 2, y - size / 2, size, size))
        return choose([*found, missed]) is missed and not any(map(missed.overlaps, found))

    def _collect(self, scale: float, quarters: int) -> None:
        """Add a scan's faces: above the threshold in the first upright scan, else sure ones."""
        first = not self._faces and not quarters
        for seen in self._scan(scale, quarters):
            accepted = first and seen.score >= self._threshold
            known = any(face.score >= _SURE and face.overlaps(seen) for face in self._faces)
            if not accepted and (known or seen.size < _LEAST_FACE):
                continue
            face = self._refine(seen, scale)
            faint = face.score < self._threshold
            if faint and not first and scale != self._usual:
                continue  # clutter gives too many of these to try turning each
            turned = turn_upright(self._detector, self._image, face, accepted)
            if turned and turned.score >= self._threshold:
                self._add(turned)
            elif accepted and not any(each.turn and each.overlaps(face) for each in self._faces):
                self._faces.append(face)
            elif not faint and not quarters and face.score >= _SURE:
                self._add(face)

    def _add(self, face: Face) -> None:
        """Of two sightings of one face the earlier stays, unless the later is turned and surer."""
        rivals = [other for other in self._faces if other.overlaps(face)]
        if all(face.turn and face.score > rival.score for rival in rivals):
            self._faces = [*(other for other in self._faces if other not in rivals), face]

    def _scan(self, scale: float, quarters: int) -> list[Face]:
        if scale not in self._views:
            self._views[scale] = View.of(self._image, scale)
        if (scale, quarters) not in self._scans:
            view = self._views[scale]
            if quarters:
                size = view.pixels.shape[:2] if quarters % 2 else view.pixels.shape[1::-1]
                view = view.turned(90 * quarters, self._middle, size)
            self._scans[scale, quarters] = self._detector.scan(view)
        return self._scans[scale, quarters]

    def _refine(self, face: Face, scale: float) -> Face:
        """Look again, at a size that suits YuNet, at a face that it saw too small or too large."""
        shrunk_too_far = scale < 1 and face.size * scale < _SMALL_FACE
        unsuited = shrunk_too_far or face.size * scale > _LARGE_FACE
        lowest = self._threshold / 2 if scale > self._usual else self._threshold
        if not unsuited or face.turn or face.score < lowest:
            return face
        view = View.around(self._image, face, face.size, min(1, _GOOD_FACE / face.size))
        again = [other for other in self._detector.scan(view) if other.score >= self._threshold]
        best = min(again, key=lambda other: math.dist(other.centre, face.centre), default=face)
        return best if math.dist(best.centre, face.centre) < face.size / 3 else face


class _Looks:
    """One face at one size, scanned at any turn."""

    def __init__(
        self, detector: Detector, image: Pixels, face: Face, kind: tuple[int, int]
    ) -> None:
        height, self._side = kind
        self._detector, self._face = detector, face
        scale = height / face.size
        self._view = View.around(image, face, self._side / scale / math.sqrt(2), scale)
        self._seen: dict[float, Face | None] = {}

    def at(self, turn: float) -> Face | None:
        turn = (turn + 180) % 360 - 180
        if turn not in self._seen:
            window = self._view.turned(turn, self._face.centre, (self._side, self._side))
            self._seen[turn] = next(filter(self._is_same, self._detector.scan(window)), None)
        return self._seen[turn]

    def score(self, turn: float) -> float:
        face = self.at(turn)
        return face.score if face else 0.0

    def _is_same(self, other: Face) -> bool:
        return other.overlaps(self._face) and other.size > self._face.size / 2


def turn_upright(detector: Detector, image: Pixels, face: Face, accepted: bool) -> Face | None:
    """The face as it is found once turned upright, or None unless it clearly needs turning.

    `accepted` says that it counts as a face even unturned. Anything else must prove to be one.
    The scores that are compared here were chosen on photos from LFW and CFP.
    """
    if not face.turn and _Looks(detector, image, face, _TINY).score(0) >= 0.9:
        return None  # this one look settles most upright faces
    small = _Looks(detector, image, face, _SMALL)
    if not (turns := _likely_turns(small)):
        return None
    close = _Looks(detector, image, face, _CLOSE)
    best = close.at(max(turns, key=lambda turn: small.score(turn) + close.score(turn)))
    if not best or not best.turn:
        return None
    best = _level(detector, image, best)
    if abs(best.turn) < _LEAST_TURN:
        return None
    before, after = small.score(0), _Looks(detector, image, best, _SMALL).score(best.turn)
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


def _level(detector: Detector, image: Pixels, face: Face) -> Face:
    """Follow the landmarks, which show only a part of the tilt that is left."""
    for _ in range(2):
        again = _Looks(detector, image, face, _CLOSE).at(roll(face))
        if not again or again.score < face.score - 0.02:
            break
        face = again
    return face


def _is_frontal(face: Face) -> bool:
    assert face.landmarks is not None
    return math.dist(face.landmarks[:2], face.landmarks[2:4]) >= _FRONTAL * face.size
