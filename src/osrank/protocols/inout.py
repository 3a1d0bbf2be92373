"""Bhatta et al.'s protocol: each subject's latest photo is searched for with and without them."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import Field

from osrank.core.arrays import Mask
from osrank.core.errors import OsrankError
from osrank.core.parts import IN_CONF, Rate
from osrank.core.records import ORIGINAL, Drop, Sample
from osrank.protocols.contract import Enrolling
from osrank.protocols.trial import (
    Listed,
    Population,
    Probe,
    Split,
    Trial,
    choose_subjects,
    require_subjects,
)


class InOut(Enrolling):
    title = "Bhatta et al.'s in-or-out protocol"
    labelled = True
    headline = "accuracy"
    deciders = (
        *("rank_mlp", "mean", "median", "max_score", "fusion", "caface"),
        *("max_score_tuned", "fusion_tuned", "caface_tuned", "nac_tuned", "adapted"),
    )

    kind: str = "inout"
    test_share: Rate = IN_CONF
    split: Literal["subject", "row"] = IN_CONF
    subject_share: float = Field(default=IN_CONF, gt=0, le=1)
    train_condition: str | None = IN_CONF
    train_group: str | None = IN_CONF

    @property
    def transfer(self) -> tuple[str | None, str | None]:
        return self.train_condition, self.train_group

    def draw(self, population: Population, seed: int) -> Split:
        """The gallery and the held-out subjects are the same under every probe condition."""
        subjects = population.subjects()
        splits = {name: self._probe_and_rest(population, own) for name, own in subjects.items()}
        eligible = {name: split for name, split in splits.items() if split}
        self.require_eligible(len(eligible))
        count = round(self.subject_share * len(eligible))
        require_subjects(count, "are left by protocol.subject_share", "raise it")
        names = choose_subjects(list(eligible), count, seed, "subjects")

        gallery = {name: self.choose_enrolled(eligible[name][1], seed) for name in names}
        others = {name: own for name, own in subjects.items() if name not in gallery}
        distractors, notes = self.choose_distractors(population, others, seed)
        gallery |= distractors

        too_few = f"fewer than {self.images_needed} usable images"
        not_drawn = "left out by protocol.subject_share"
        drops = [
            Drop("subject", name, not_drawn if name in eligible else too_few)
            for name in others
            if name not in distractors
        ]
        probes, noun = [], f"set of {self.probe_images}" if self.pools_probes else "photo"
        for name in names:
            photos = eligible[name][0]
            if population.probe_condition != ORIGINAL:
                photos = population.usable(population.searchable(subjects[name]))
            if len(photos) >= self.probe_images:
                probes.append(population.set_of(photos[-self.probe_images :]))
            else:
                reason = f"enrolled, but has no {population.probe_condition} {noun} to search with"
                drops.append(Drop("subject", name, reason))
        which = f"have a {noun} to search with under condition {population.probe_condition}"
        fix = "add such photos or choose another condition"
        if population.probe_condition == ORIGINAL:
            fix += ", or lower protocol.enrolled"
        require_subjects(len(probes), which, fix)

        trial = Trial(
            gallery=[gallery[name] for name in subjects if name in gallery],
            probes=probes,
            probe=np.repeat(np.arange(len(probes)), 2),
            mated=np.tile([True, False], len(probes)),
            is_test=self._held_out(names, probes, seed),
            splits_probes=self.split == "row",
        )
        require_subjects(1 + len(np.unique(trial.probe[~trial.is_test])), "take part in training")
        if not trial.is_test.any():
            raise OsrankError(f"none of the subjects who {which} is held out; {fix}")
        return Split([self.with_degraded(trial, seed)], drops, notes)

    def draw_listed(self, listed: Listed, seed: int) -> Split:
        """A mated list serves twice: as it is, and with the mate struck out.

        True strangers' lists are only tested on, so that training has as many of each kind.
        """
        self.require_defaults("subject_share")
        probes, known = listed.probes, listed.known
        answered = listed.mated & np.array([bool(probe.samples) for probe in probes])
        twice = answered & listed.can_strike
        fix = "check who is who with 'osrank inspect', or use protocol=openset"
        require_subjects(len(known), "have both a probe and an image in the gallery", fix)
        if 2 * twice.sum() < answered.sum():
            raise OsrankError(
                "the lists are too short to strike out the mates; give lists of at least twice "
                "a subject's images, or use protocol=openset"
            )
        searched = np.column_stack([listed.mated, twice | ~listed.mated]).ravel()
        strangers = np.repeat(~listed.mated, 2)
        trial = Trial(
            listed.gallery,
            probes,
            probe=np.repeat(np.arange(len(probes)), 2)[searched],
            mated=np.tile([True, False], len(probes))[searched],
            is_test=(self._held_out(known, probes, seed) | strangers)[searched],
            splits_probes=self.split == "row",
        )
        trained = {probes[at].subject for at in trial.probe[~trial.is_test & trial.has_face]}
        require_subjects(1 + len(trained), "take part in training", fix)
        if not trial.is_test.any():
            raise OsrankError("no subject with a list under this condition is held out; add lists")
        short = int(np.count_nonzero(answered & ~twice))
        note = f"Lists that their mate fills too far to be struck out, and serve once: {short}."
        return Split([trial], notes=[note] * bool(short))

    def _probe_and_rest(
        self, population: Population, samples: Sequence[Sample]
    ) -> tuple[list[Sample], list[Sample]] | None:
        """A subject's original probe, if one can be spared, and the images that may be enrolled.

        None if the subject has too few images.
        """
        clean = [sample for sample in population.usable(samples) if sample.condition == ORIGINAL]
        candidates = [s for s in clean if s.role == "probe"] or [s for s in clean if not s.role]
        # Where only photos of another condition are marked as probes, any clean one can stand in.
        latest = (candidates or clean)[-self.probe_images :]
        enrollable, searched = population.enrollable(clean), {sample.key for sample in latest}
        others = [sample for sample in enrollable if sample.key not in searched]
        if len(others) + self.probe_images >= self.images_needed:
            return latest, others
        has_other_probe = population.countable(samples) > len(clean)
        if has_other_probe and len(enrollable) + self.probe_images >= self.images_needed:
            return [], enrollable
        return None

    def _held_out(self, names: Sequence[str], probes: Sequence[Probe], seed: int) -> Mask:
        """Which searches are tested on: the same share of the mated and of the non-mated ones."""
        count = max(1, round(self.test_share * len(names)))
        purposes = ("test", "test") if self.split == "subject" else ("test in", "test out")
        tested = [set(choose_subjects(names, count, seed, purpose)) for purpose in purposes]
        return np.array([probe.subject in side for probe in probes for side in tested])
