"""Every face in a photo of any size, near or far and any way up."""

import math

from osrank.align.faces import Face, background_size
from osrank.align.settings import Detecting
from osrank.align.turning import turn_upright
from osrank.align.warping import View
from osrank.align.yunet import Network
from osrank.core.arrays import Pixels
from osrank.core.hashing import digest

# Box heights in pixels, as YuNet sees them. Outside the first and the last it starts to miss faces.
_LEAST_FACE, _SMALL_FACE, _GOOD_FACE, _LARGE_FACE = 16, 80, 100, 300
_SURE = 0.8  # the score that a face needs if it took more than the usual search to find


class Detector:
    """Safe to use from several threads. The weights are fetched and opened on first use."""

    def __init__(self, settings: Detecting) -> None:
        self._settings, self._network = settings, Network(settings)
        self.fingerprint = digest(
            "yunet", self._network.sha256, settings.threshold, settings.max_side
        )

    def check(self) -> None:
        self._network.check()

    def detect(self, image: Pixels, background: bool) -> list[Face]:
        """Every face, once. Without `background`, those that `central` ignores may be missing."""
        return _Search(self._network, self._settings, image).run(background)


class _Search:
    """The faces of one photo, gathered over as few scans as it needs."""

    def __init__(self, network: Network, settings: Detecting, image: Pixels) -> None:
        self._network, self._threshold, self._image = network, settings.threshold, image
        self._longest = max(image.shape[:2])
        limit = settings.max_side
        self._usual, self._near, self._far = (
            min(1, side / self._longest) for side in (limit, limit // 2, limit * 2)
        )
        self._views: dict[float, View] = {}
        self._faces: list[Face] = []

    def run(self, background: bool) -> list[Face]:
        for scale in dict.fromkeys((self._usual, self._near, self._far)):
            if self._is_worth(scale, background):
                self._scan(scale, 0)
        # YuNet misses many turned faces outright, so the photo itself may have to be turned.
        turns = {round(face.turn / 90) % 4 for face in self._faces}
        if all(face.score < _SURE for face in self._faces):
            turns = {1, 2, 3}
        for quarters in sorted(turns - {0}):
            self._scan(self._usual, quarters)
        for quarters in sorted({round(face.turn / 90) % 4 for face in self._faces} - {0}):
            if self._is_worth(self._far, background):
                self._scan(self._far, quarters)
        return self._faces

    def _is_worth(self, scale: float, background: bool) -> bool:
        if not self._faces:
            return True
        if scale < self._usual:
            return False
        wanted = 0 if background else background_size(self._faces, self._image.shape)
        return scale > 1.25 * self._usual and wanted * self._usual < _LEAST_FACE - 1e-6

    def _scan(self, scale: float, quarters: int) -> None:
        if scale not in self._views:
            self._views[scale] = View.of(self._image, scale)
        view = self._views[scale]
        if quarters:
            height, width = self._image.shape[:2]
            size = view.pixels.shape[:2] if quarters % 2 else view.pixels.shape[1::-1]
            view = view.turned(90 * quarters, ((width - 1) / 2, (height - 1) / 2), size)
        first = not self._faces and not quarters
        for seen in self._network.scan(view):
            trusted = first and seen.score >= self._threshold
            if not trusted and (
                seen.size < _LEAST_FACE
                or any(seen.overlaps(face) and face.score >= _SURE for face in self._faces)
            ):
                continue
            face = self._refine(seen, scale) if seen.score >= self._threshold else seen
            turned = turn_upright(self._network, self._image, face)
            if turned and turned.score >= self._threshold:
                self._add(turned)
            elif trusted and not any(f.turn and f.overlaps(face) for f in self._faces):
                self._faces.append(face)
            elif not quarters and seen.score >= self._threshold and face.score >= _SURE:
                self._add(face)

    def _add(self, face: Face) -> None:
        rivals = [other for other in self._faces if other.overlaps(face)]
        if all(face.turn and face.score > rival.score for rival in rivals):
            self._faces = [*(other for other in self._faces if other not in rivals), face]

    def _refine(self, face: Face, scale: float) -> Face:
        """Look again, at a size that suits YuNet, at a face that it saw too small or too large."""
        shrunk_too_far = scale < 1 and face.size * scale < _SMALL_FACE
        if face.turn or (not shrunk_too_far and face.size * scale <= _LARGE_FACE):
            return face
        view = View.around(self._image, face, face.size, min(1, _GOOD_FACE / face.size))
        again = [other for other in self._network.scan(view) if other.score >= self._threshold]
        best = min(again, key=lambda other: math.dist(other.centre, face.centre), default=face)
        return best if math.dist(best.centre, face.centre) < face.size / 3 else face
