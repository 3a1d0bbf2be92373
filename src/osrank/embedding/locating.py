"""Each photo's digest and face, found once and then remembered."""

import hashlib
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from osrank.align import Aligner, Face
from osrank.conditions import Condition
from osrank.core.arrays import Pixels
from osrank.core.errors import OsrankError, UnusableImageError
from osrank.core.hardware import batches, in_threads
from osrank.core.hashing import code_digest, digest
from osrank.core.records import Sample
from osrank.core.terminal import progress
from osrank.embedding.cache import CacheFile, Request, Task, get_or_compute
from osrank.embedding.embedder import find_faces
from osrank.embedding.redetection import redetected
from osrank.files.images import decode_image

_FACE, _FAILURE = b"+", b"-"  # the first byte of an outcome
_READ_AT_ONCE = 65_536  # each commit of their digests rewrites most of the store's index


def cache_key(*parts: bytes) -> bytes:
    return hashlib.blake2b(b"\0".join(parts), digest_size=16).digest()


@dataclass(frozen=True, slots=True)
class Located:
    """What looking at one photo gave."""

    content: bytes  # the SHA-256 of its encoded form; empty if it could not be read
    outcome: bytes  # a packed face, or why there is none

    @property
    def failure(self) -> str | None:
        return self.outcome[1:].decode() if self.outcome.startswith(_FAILURE) else None

    @property
    def face(self) -> Face:
        values = struct.unpack(f"<{len(self.outcome) // 8}d", self.outcome[1:])
        score, turn, x, y, width, height, *landmarks = values
        return Face((x, y, width, height), tuple(landmarks) or None, score, turn)


class Locator:
    """Finds the most central face in the photos of one dataset."""

    def __init__(self, aligner: Aligner) -> None:
        self._aligner = aligner
        self._by_landmarks = aligner.reads_landmarks or bool(aligner.code)  # a user's own may too
        self._digests = CacheFile("digests")
        name = digest(aligner.finding, code_digest("core", "files", "align", "embedding"))
        self._faces = CacheFile(f"faces-{name[:20]}")
        self._known: dict[Sample, Located] = {}

    def locate(self, samples: Sequence[Sample]) -> list[Located]:
        new = [sample for sample in samples if sample not in self._known]
        readable: list[tuple[Sample, bytes]] = []
        with progress("Reading", len(new)) as bar:
            for some in batches(new, _READ_AT_ONCE):
                for sample, content in zip(some, self._contents(some, bar), strict=True):
                    if isinstance(content, bytes):
                        readable.append((sample, content))
                    else:  # not cached, as the fault is not the content's
                        self._known[sample] = Located(b"", _FAILURE + content.reason.encode())

        def request(index: int) -> Request:
            sample, content = readable[index]
            landmarks = sample.landmarks if self._by_landmarks else None
            key = cache_key(content, repr(landmarks).encode())
            return Request(index, key, [key], {})

        def make(requests: list[Request]) -> None:
            for each in requests:
                each.values[each.identity] = self._outcome(*readable[each.index])

        task = Task("Finding faces", self._faces, request, self._aligner.check, make, batch=8)
        for done in get_or_compute(task, len(readable)):
            sample, content = readable[done.index]
            self._known[sample] = Located(content, done.values[done.identity])
        return [self._known[sample] for sample in samples]

    def crop(self, sample: Sample, located: Located) -> Pixels:
        return self._aligner.crop(self._photo(sample, located), located.face)

    def redetected(
        self, sample: Sample, located: Located, condition: Condition, seed: int
    ) -> Pixels | None:
        """The crop under a condition that `detects`; None if the face is missed."""
        photo = self._photo(sample, located)
        return redetected(self._aligner, photo, located.face, condition, seed)

    def _photo(self, sample: Sample, located: Located) -> Pixels:
        return decode_image(self._read(sample, located.content))

    def _contents(self, samples: list[Sample], bar: Any) -> list[bytes | UnusableImageError]:
        """Digests, reading only the photos whose stamps are new."""
        stamps = [_stamp_key(sample) for sample in samples]
        remembered = self._digests.get([stamp for stamp in stamps if stamp])
        unknown = [i for i, stamp in enumerate(stamps) if stamp not in remembered]
        groups = in_threads(lambda some: [_digest(samples[i]) for i in some], batches(unknown, 64))
        digests: list[bytes | UnusableImageError] = []
        bar.update(len(samples) - len(unknown))
        for group in groups:
            digests += group
            bar.update(len(group))
        read = dict(zip(unknown, digests, strict=True))
        self._digests.put(
            {stamps[i]: each for i, each in read.items() if stamps[i] and isinstance(each, bytes)}
        )
        return [read[i] if i in read else remembered[stamp] for i, stamp in enumerate(stamps)]

    def _outcome(self, sample: Sample, content: bytes) -> bytes:
        photo = self._read(sample, content)
        try:
            (face,) = find_faces(self._aligner, photo, sample, "central").faces
        except UnusableImageError as error:
            return _FAILURE + error.reason.encode()
        values = (face.score, face.turn, *face.box, *(face.landmarks or ()))
        return _FACE + struct.pack(f"<{len(values)}d", *values)

    def _read(self, sample: Sample, content: bytes) -> bytes:
        """The encoded photo, provided that it is the one that its results will be filed under."""
        assert sample.image is not None
        changed = f"{sample.key} changed while it was in use; run the command again"
        try:
            data = sample.image.read()
        except UnusableImageError as error:
            raise OsrankError(changed) from error
        if (now := hashlib.sha256(data).digest()) != content:
            if stamp := _stamp_key(sample):  # in case the stamp missed the change
                self._digests.put({stamp: now})
            raise OsrankError(changed)
        return data


def _stamp_key(sample: Sample) -> bytes:
    """Empty if the photo has no stamp."""
    stamp = sample.image and sample.image.stamp()
    return cache_key(stamp.encode(errors="surrogatepass")) if stamp else b""


def _digest(sample: Sample) -> bytes | UnusableImageError:
    if sample.image is None:
        return UnusableImageError("no image")
    try:
        return hashlib.sha256(sample.image.read()).digest()
    except UnusableImageError as error:
        return error
