"""Which of a gallery's photos and names a calibrated decider may rely on."""

from dataclasses import asdict, dataclass, replace

import numpy as np

from osrank.core.arrays import Floats, Ints, Mask, Vectors, unit
from osrank.core.records import ORIGINAL
from osrank.deciders.contract import State, Training, nested, part
from osrank.deciders.image_quality import (
    POOR,
    UNREADABLE,
    ImageQuality,
    photo_damage,
    shared_damage,
    subject_damage,
    usual_level,
)
from osrank.deciders.label_audit import LabelAudit, find_enrolled
from osrank.deciders.similarity_levels import SimilarityLevels
from osrank.deciders.stand_ins import faces_wanted, sample_subjects
from osrank.search.enrolled import NOBODY, Enrolled
from osrank.search.searches import Searches

MAX_PAIRS = 10**9  # of subjects compared: all of them, up to 31,000 subjects
DISTORTED = 0.26  # along a distortion; about one sound subject in fifty lies further
UNFORESEEN = 0.09  # is added to a subject's damage, since slight damage is easily missed
# The least that a match with a poor subject must lie above the impostor level: as a cosine, or in
# impostor spreads if that is less.
FLOOR, FLOOR_SPREADS = 0.35, 4.6

POOR_MATCH = "the likeness may come from damage in both this photo and the enrolled ones"
UNREADABLE_SUBJECT = "the nearest subject has no photo that the matcher can read"
DOUBTFUL_NAME = "the nearest subject's name is in doubt; 'osrank gallery check' says why"
OBJECTIONS = ("", UNREADABLE_SUBJECT, DOUBTFUL_NAME, POOR_MATCH)


@dataclass(frozen=True, eq=False)
class Vetting:
    """Images and subjects are indices into the whole gallery."""

    levels: SimilarityLevels
    quality: ImageQuality
    labels: LabelAudit
    unreadable: Ints  # images
    damage: Floats  # of each subject's trusted images; infinite if none can be read
    distortions: Vectors  # (K, D): where each known distortion moves a vector
    distorted: Floats  # (subjects, K): how much further than usual each prototype lies that way
    checked: Mask  # subjects that were compared with all the others
    enrolled_strangers: Ints  # for each supposed stranger, the subject they show, or NOBODY

    @classmethod
    def of(cls, training: Training, among: Mask | None = None) -> "Vetting":
        """A huge gallery's subjects are checked by a sample: `among` them, or to calibrate on."""
        whole, subjects = training.gallery, training.subjects
        quality, signs, unreadable = find_unreadable(training)
        readable = replace(whole, copies={}).without(unreadable)
        kept = np.flatnonzero(whole.kept_without(unreadable))
        damage = subject_damage(readable, signs[kept])
        levels = SimilarityLevels.measured(readable, subjects & (damage < UNREADABLE))

        most = max(MAX_PAIRS // len(whole.sizes), faces_wanted(training.fpir) * (among is None))
        checked = sample_subjects(training, among, max(most, 1))
        labels = LabelAudit.of(readable, levels, damage, checked, training.fpir)
        trusted = readable.without(labels.misfiled)
        damage = subject_damage(trusted, signs[np.delete(kept, labels.misfiled)])
        damage[whole.subject_of[np.intersect1d(kept, unreadable)]] = np.inf

        strangers = unit(training.strangers.get(ORIGINAL, whole.vectors[:0]))
        found = find_enrolled(trusted, strangers, levels, training.fpir)
        labels = replace(labels, misfiled=kept[labels.misfiled])
        distortions = whole.vectors[:0] if training.distortions is None else training.distortions
        distorted = _along(trusted, distortions, subjects)
        return cls(
            levels, quality, labels, unreadable, damage, distortions, distorted, checked, found
        )

    @property
    def set_aside(self) -> Ints:
        """Images that shape no prototype. A subject with no others keeps them, and is not named."""
        return np.union1d(self.unreadable, self.labels.misfiled)

    def applied(self, training: Training) -> Training:
        """With trusted images only, and nobody to calibrate on who may not be a stranger."""
        unseen = training.unseen & self.checked & np.isfinite(self.damage)
        unseen[np.union1d(self.labels.nameless, self.labels.aliases)] = False
        enrolled = np.flatnonzero(self.enrolled_strangers != NOBODY)
        strangers = {  # a degraded view may lack the last rows of the original
            name: np.delete(view, enrolled[enrolled < len(view)], axis=0)
            for name, view in training.strangers.items()
        }
        gallery = training.gallery.without(self.set_aside)
        return replace(training, gallery=gallery, unseen=unseen, strangers=strangers)

    def is_distorted(self, subjects: Ints | slice) -> Mask:
        distorted: Mask = np.any(self.distorted[subjects] > DISTORTED, axis=1)
        return distorted

    def objections(self, searches: Searches, subject: Ints, foreseen: Mask) -> Ints:
        """Why each search must not be given its top `subject`: an index into `OBJECTIONS`.

        A `foreseen` probe has a kind of damage that the decider has a threshold for.
        """
        probes, levels = searches.probes, self.levels
        damage = self.damage[subject] + self.quality.caution + UNFORESEEN * ~foreseen
        poor = np.flatnonzero(((damage > POOR) | self.is_distorted(subject)) & np.isfinite(damage))
        probe = searches.probe[poor]
        lengths = None if probes.lengths is None else probes.lengths[probe]
        signs = self.quality.signs(probes.vectors[probe], lengths)
        # A probe whose length is not known may be as poor as the subject.
        own = np.maximum(photo_damage(signs), np.isnan(signs[:, 1]) * damage[poor])
        least = levels.impostor + min(FLOOR, FLOOR_SPREADS * levels.impostor_spread)
        room = min(1, 1.2 * (1 - levels.impostor))  # less where all vectors are alike
        distorted = np.einsum("nd,kd->nk", probes.vectors[probe], self.distortions)
        known = (np.maximum(distorted, 0) * self.distorted[subject[poor]]).max(axis=1, initial=0)
        floor = least + np.maximum(room * shared_damage(own, damage[poor]), known)
        cosine, length = self.mean_cosines(searches.select(poor), subject[poor])
        too_low = np.zeros(len(subject), bool)
        too_low[poor] = cosine / length < floor
        return np.select(
            [np.isinf(damage), np.isin(subject, self.labels.nameless), too_low], [1, 2, 3]
        )

    def mean_cosines(self, searches: Searches, subject: Ints) -> tuple[Floats, Floats]:
        """Each probe's mean cosine with a subject's trusted images, and their mean's length."""
        gallery, probes = searches.gallery, searches.probes
        kept = gallery.kept_without(self.set_aside) if len(subject) else np.zeros(0, bool)
        subjects, place = np.unique(subject, return_inverse=True)
        means, vectors = (
            gallery.means_without(subjects, ~kept)[place],
            probes.vectors[searches.probe],
        )
        if probes.left_out is not None:
            size = np.bincount(gallery.subject_of[kept], minlength=len(gallery.sizes))[
                subject, None
            ]
            own = (probes.own[searches.probe] == subject)[:, None]
            means = (size * means - own * vectors) / (size - own)
        return np.einsum("nd,nd->n", vectors, means), np.linalg.norm(means, axis=1)

    def state(self) -> State:
        state: State = {}
        for name, value in asdict(self).items():
            state |= nested(name, value) if isinstance(value, dict) else {name: value}
        return {name: np.asarray(value) for name, value in state.items()}

    @classmethod
    def restored(cls, state: State) -> "Vetting":
        levels = {name: value.item() for name, value in part("levels", state).items()}
        return cls(
            SimilarityLevels(**levels),
            ImageQuality(**part("quality", state)),
            LabelAudit(**part("labels", state)),
            **{name: value for name, value in state.items() if "." not in name},
        )


def _along(gallery: Enrolled, directions: Vectors, subjects: Mask) -> Floats:
    """Each prototype's cosine with each direction, less the usual one among `subjects`."""
    if not len(directions):
        return np.zeros((len(gallery.sizes), 0))
    cosines = np.einsum("sd,kd->sk", gallery.prototypes, directions)
    return np.asarray(cosines - [usual_level(each) for each in cosines[subjects].T], np.float64)


def find_unreadable(training: Training) -> tuple[ImageQuality, Vectors, Ints]:
    """The measure of quality, each image's signs of damage, and the images that show nobody.

    Saved vectors are never taken for unreadable, since nothing says what their lengths mean.
    """
    gallery = training.gallery
    quality = ImageQuality.fitted(gallery, training.subjects, training.wrecks)
    signs = quality.enrolled_signs(gallery)
    unreadable = (photo_damage(signs) >= UNREADABLE) & (training.wrecks is not None)
    return quality, signs, np.flatnonzero(unreadable)
