"""The faces in a photo of any size, near or far and any way up."""

import math

from osrank.align.faces import Choose, Face
from osrank.align.settings import Detecting
from osrank.align.turning import turn_upright
from osrank.align.warping import View
from osrank.align.yunet import Network
from osrank.core.arrays import Pixels

# Box heights in pixels, as YuNet sees them. It starts to miss faces beyond the first and the last.
_LEAST_FACE, _SMALL_FACE, _GOOD_FACE, _LARGE_FACE, _GREATEST_FACE = 15, 80, 100, 300, 640
_SURE = 0.8  # a face that scores less than this may be false, or the wrong way up
_PLAIN = 0.87  # one that scores this is rarely either


class Search:
    """The faces of one photo, gathered over as few scans as it needs."""

    def __init__(self, network: Network, settings: Detecting, image: Pixels) -> None:
        self._network, self._threshold, self._image = network, settings.threshold, image
        self._middle = (image.shape[1] - 1) / 2, (image.shape[0] - 1) / 2
        longest, limit = max(image.shape[:2]), settings.max_side
        self._usual, self._near, self._far = (
            min(longest, side) / longest for side in (limit, limit // 2, limit * 2)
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
            and not turn_upright(self._network, self._image, face, accepted=True)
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
        """Those that may show a wanted face that is too large or too small for the usual scale."""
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
        """The first upright scan to show faces is taken at its word. Any other must be sure."""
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
            turned = turn_upright(self._network, self._image, face, accepted)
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
            self._scans[scale, quarters] = self._network.scan(view)
        return self._scans[scale, quarters]

    def _refine(self, face: Face, scale: float) -> Face:
        """Look again, at a size that suits YuNet, at a face that it saw too small or too large."""
        shrunk_too_far = scale < 1 and face.size * scale < _SMALL_FACE
        unsuited = shrunk_too_far or face.size * scale > _LARGE_FACE
        lowest = self._threshold / 2 if scale > self._usual else self._threshold
        if not unsuited or face.turn or face.score < lowest:
            return face
        view = View.around(self._image, face, face.size, min(1, _GOOD_FACE / face.size))
        again = [other for other in self._network.scan(view) if other.score >= self._threshold]
        best = min(again, key=lambda other: math.dist(other.centre, face.centre), default=face)
        return best if math.dist(best.centre, face.centre) < face.size / 3 else face
