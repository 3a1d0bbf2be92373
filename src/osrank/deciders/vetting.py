"""Which of a gallery's photos and names a calibrated decider may rely on."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import NamedTuple

import numpy as np

from osrank.core.arrays import Floats, Ints, Mask, Vectors, unit
from osrank.core.records import ORIGINAL
from osrank.deciders.average_face import Departures
from osrank.deciders.contract import FitData, State, prefixed, substate
from osrank.deciders.distortions import FACES, LISTED, ODDEST, Distortions
from osrank.deciders.image_quality import (
    POOR,
    UNREADABLE,
    ImageQuality,
    photo_damage,
    shared_damage,
    subject_damage,
)
from osrank.deciders.impostors import faces_wanted, occurrence, sample_subjects
from osrank.deciders.label_audit import APART, LabelAudit, find_enrolled
from osrank.deciders.oddness import Oddness
from osrank.deciders.pooling import PooledProbes
from osrank.deciders.similarity_levels import SimilarityLevels
from osrank.search import NOBODY, Searches

MAX_PAIRS = 10**9  # of subjects compared: all of them, up to 31,000 subjects
UNFORESEEN = 0.09  # is added to a subject's damage, since slight damage is easily missed
# The least that a match with a poor subject must lie above the impostor level: as a cosine, or in
# impostor spreads if that is less.
FLOOR, FLOOR_SPREADS = 0.35, 4.6
CEILING = 0.78  # the most that odd crops ask of a match, on the way from the impostor level to 1
# Undoing a probe's blur lifts a mate's cosine, but also brings out any damage that a stranger
# shares with the subject. So the lift counts less as that damage grows. It counts for nothing
# beyond this, or for a subject who plainly looks bent.
UNRESTORABLE = 0.5

POOR_MATCH = "the likeness may come from damage in both this photo and the enrolled ones"
UNREADABLE_SUBJECT = "the nearest subject has no photo that the matcher can read"
DOUBTFUL_NAME = "the nearest subject's name is in doubt; 'osrank gallery check' says why"
FEW_FRAMES = "too few of the frames resemble the nearest subject; they may show several people"
OBJECTIONS = ("", UNREADABLE_SUBJECT, DOUBTFUL_NAME, POOR_MATCH, FEW_FRAMES)


class Objections(NamedTuple):
    """Why each search must not be given its top subject."""

    reason: Ints  # an index into `OBJECTIONS`
    cosine: Floats  # the probe's mean cosine with a poor subject; NaN for a sound one
    limit: Floats  # the least that this must be


@dataclass(frozen=True, eq=False)
class Vetting:
    """Images and subjects are indices into the whole gallery."""

    levels: SimilarityLevels
    quality: ImageQuality
    distortions: Distortions
    oddness: Oddness
    departures: Departures
    labels: LabelAudit
    unreadable: Ints  # images
    damage: Floats  # of each subject's trusted images; infinite if none can be read
    checked: Mask  # subjects that were compared with all the others
    enrolled_strangers: Ints  # for each supposed stranger, the subject they show, or NOBODY

    @classmethod
    def of(cls, data: FitData, among: Mask | None = None) -> "Vetting":
        """A huge gallery's subjects are checked by a sample: `among` them, or to calibrate on."""
        whole, subjects = data.gallery, data.subjects
        quality, signs, unreadable = find_unreadable(data)
        readable = replace(whole, copies={}).without(unreadable)
        kept = np.flatnonzero(whole.kept_without(unreadable))
        damage = subject_damage(readable, signs[kept])
        levels = SimilarityLevels.measured(readable, subjects & (damage < UNREADABLE))

        most = max(MAX_PAIRS // len(whole.sizes), faces_wanted(data.fpir) * (among is None))
        checked = sample_subjects(data, among, max(most, 1))
        labels = LabelAudit.of(readable, levels, damage, checked, data.fpir)
        trusted = readable.without(labels.misfiled)
        trusted_signs = signs[np.delete(kept, labels.misfiled)]
        damage = subject_damage(trusted, trusted_signs)
        damage[whole.subject_of[np.intersect1d(kept, unreadable)]] = np.inf

        strangers = unit(data.strangers.get(ORIGINAL, whole.vectors[:0]))
        found = find_enrolled(trusted, strangers, levels, data.fpir)
        labels = replace(labels, misfiled=kept[labels.misfiled])
        distortions = Distortions.of(trusted, subjects, trusted_signs, data.distortions)
        in_crops = Oddness.of(trusted, subjects), Departures.of(trusted, subjects)
        return cls(
            levels, quality, distortions, *in_crops, labels, unreadable, damage, checked, found
        )

    def without_maps(self) -> "Vetting":
        """For strangers who come without maps, most of whom share nobody's bend or mark."""
        nobody = Oddness.of_nobody(len(self.damage))
        return replace(self, oddness=nobody, departures=Departures.of_nobody())

    @property
    def set_aside(self) -> Ints:
        """Images that shape no prototype. A subject with no others keeps them, and is not named."""
        return np.union1d(self.unreadable, self.labels.misfiled)

    @property
    def poor(self) -> Mask:
        """The subjects who should be enrolled from better photos."""
        return (self.damage > POOR) | (self.distortions.suspicion(self.oddness.bent) > LISTED)

    def applied(self, data: FitData) -> FitData:
        """With trusted images only, and nobody to calibrate on who may not be a stranger."""
        unseen = data.unseen & self.checked & np.isfinite(self.damage)
        unseen[np.union1d(self.labels.nameless, self.labels.aliases)] = False
        enrolled = np.flatnonzero(self.enrolled_strangers != NOBODY)
        strangers = {  # a degraded view may lack the last rows of the original
            name: np.delete(view, enrolled[enrolled < len(view)], axis=0)
            for name, view in data.strangers.items()
        }
        gallery = data.gallery.without(self.set_aside)
        return replace(data, gallery=gallery, unseen=unseen, strangers=strangers)

    def objections(self, searches: Searches, subject: Ints, restored: Floats) -> Objections:
        """`restored` is each probe's cosine with its top `subject` once its condition is undone.

        It is NaN unless the probe has a kind of damage that the decider has a threshold for.
        """
        cosine, limit = self._damage_limits(searches, subject, restored)
        probes, few = searches.probes, np.zeros(len(subject), bool)
        if isinstance(probes, PooledProbes):  # one frame of an enrolled person can carry a set
            means = self.trusted_means(searches, subject)
            few = ~probes.mostly_resemble(searches.probe, means, self.levels.between(APART))
        unreadable = np.isinf(self.damage[subject])
        nameless = np.isin(subject, self.labels.nameless)
        reason = np.select([unreadable, nameless, cosine < limit, few], [1, 2, 3, 4])
        return Objections(reason, cosine, limit)

    def _damage_limits(
        self, searches: Searches, subject: Ints, restored: Floats
    ) -> tuple[Floats, Floats]:
        probes, levels = searches.probes, self.levels
        vectors = probes.vectors[searches.probe]
        lengths = None if probes.lengths is None else probes.lengths[searches.probe]
        signs, unreadable = self.quality.signs(vectors, lengths), np.isinf(self.damage[subject])
        damage = np.where(unreadable, 0, self.damage[subject])
        damage += self.quality.caution + UNFORESEEN * np.isnan(restored)
        # A probe whose length is not known may be as poor as the subject.
        own = np.maximum(photo_damage(signs), np.isnan(signs[:, 1]) * damage)
        room = min(1, 1.2 * (1 - levels.impostor))  # less where all vectors are alike
        floor = levels.impostor + min(FLOOR, FLOOR_SPREADS * levels.impostor_spread)
        most = (levels.impostor + CEILING * (1 - levels.impostor) - floor) / max(room, 1e-6)
        share = self.distortions.joint_share(vectors, subject)
        beyond = self.distortions.beyond_ordinary(share)
        distortion = np.maximum.reduce(
            [
                self.distortions.shared(share, signs, subject, self.oddness.bent, most),
                most * self.oddness.shared_marks(searches, subject),
                np.minimum(self.departures.shared(searches, subject, beyond, signs), most),
            ]
        )
        shared = np.maximum(shared_damage(own, damage), distortion)

        poor = np.flatnonzero((damage > POOR) | (distortion > 0))
        cosines, lengths_of_means = np.full((2, len(subject)), np.nan)
        found = self.mean_cosines(searches.select(poor), subject[poor])
        cosines[poor], lengths_of_means[poor] = found
        lift = np.fmax(restored * lengths_of_means - cosines, 0)
        lift *= np.maximum(1 - shared / UNRESTORABLE, 0) * (self.oddness.bent[subject] < ODDEST)
        return cosines, (floor + room * shared) * lengths_of_means - lift

    def mean_cosines(self, searches: Searches, subject: Ints) -> tuple[Floats, Floats]:
        """Each probe's mean cosine with a subject's trusted images, and their mean's length."""
        means = self.trusted_means(searches, subject)
        vectors = searches.probes.vectors[searches.probe]
        return np.einsum("nd,nd->n", vectors, means), np.linalg.norm(means, axis=1)

    def trusted_means(self, searches: Searches, subject: Ints) -> Vectors:
        """The mean of each `subject`'s trusted images, less any that the search leaves out."""
        gallery, probes = searches.gallery, searches.probes
        if not len(subject):  # which spares a large gallery a pass over its images
            return gallery.vectors[:0]
        kept = gallery.kept_without(self.set_aside)
        subjects, place = np.unique(subject, return_inverse=True)
        means = gallery.means_without(subjects, ~kept)[place]
        if probes.left_out is not None:
            size = np.bincount(gallery.subject_of[kept])[subject, None]
            own = (probes.true_subject[searches.probe] == subject)[:, None]
            left_out = gallery.vectors[probes.left_out[searches.probe]]
            means = (size * means - own * left_out) / (size - own)
        return means

    def state(self) -> State:
        state: State = {}
        for name, value in asdict(self).items():
            state |= prefixed(name, value) if isinstance(value, dict) else {name: value}
        return {name: np.asarray(value) for name, value in state.items()}

    @classmethod
    def restored(cls, state: State) -> "Vetting":
        levels = {name: value.item() for name, value in substate("levels", state).items()}
        return cls(
            SimilarityLevels(**levels),
            ImageQuality(**substate("quality", state)),
            Distortions(**substate("distortions", state)),
            Oddness(**substate("oddness", state)),
            Departures(**substate("departures", state)),
            LabelAudit(**substate("labels", state)),
            **{name: value for name, value in state.items() if "." not in name},
        )


def find_unreadable(data: FitData) -> tuple[ImageQuality, Vectors, Ints]:
    """The measure of quality, each image's signs of damage, and the images that show nobody.

    Saved vectors are never taken for unreadable, since nothing says what their lengths mean.
    """
    gallery = data.gallery
    quality = ImageQuality.fitted(gallery, data.subjects, data.unrecognisable)
    signs = quality.enrolled_signs(gallery)
    unreadable = (photo_damage(signs) >= UNREADABLE) & (data.unrecognisable is not None)
    return quality, signs, np.flatnonzero(unreadable)


def distortion_sources(images: Iterable[tuple[str, str]]) -> list[str]:
    """Of (digest, subject) pairs, the images to learn distortions on.

    The lowest digests, taking turns between subjects, depend on no order and seldom change.
    """
    held = sorted(images)
    turns = occurrence(np.unique([subject for _, subject in held], return_inverse=True)[1])
    return [held[row][0] for row in np.argsort(turns, kind="stable")[:FACES]]
