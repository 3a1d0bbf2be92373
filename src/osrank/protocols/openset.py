"""Protocols with true strangers: `openset`, and Park et al.'s `fewshot`."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np
from pydantic import Field

from osrank.core.errors import OsrankError
from osrank.core.hardware import batches
from osrank.core.hashing import derive_seed
from osrank.core.parts import IN_CONF, Rate
from osrank.core.records import ORIGINAL, Drop, Sample
from osrank.files.names import as_key
from osrank.files.tables import Table, read_table
from osrank.protocols.contract import Enrolling
from osrank.protocols.trial import (
    Listed,
    Population,
    Probe,
    Split,
    Trial,
    choose_subjects,
    lowest,
)

ROLES = ("gallery", "mated", "stranger")


class _KnownAndUnknown(Enrolling):
    known_share: float

    def draw(self, population: Population, seed: int) -> Split:
        """Enrol a share of the subjects, and search with all the photos that are left."""
        subjects = population.subjects()
        eligible = [name for name, own in subjects.items() if self._can_be_known(population, own)]
        self.require_eligible(len(eligible))
        wanted = round(self.known_share * len(subjects))
        known = set(choose_subjects(eligible, wanted, seed, "known"))
        unknown = {name: own for name, own in subjects.items() if name not in known}
        distractors, notes = self.choose_distractors(population, unknown, seed)

        gallery = []
        probes: list[Probe] = []
        drops = []
        for name, own in subjects.items():
            if name in distractors:
                gallery.append(distractors[name])
                continue
            enrolled = set()
            if name in known:
                gallery.append(self.choose_enrolled(population.enrollable(own), seed))
                enrolled = {sample.key for sample in gallery[-1]}
            others = [sample for sample in population.searchable(own) if sample.key not in enrolled]
            if not others and not enrolled:
                drops.append(
                    Drop("subject", name, "neither enrolled nor has a photo to search with")
                )
            for photos in batches(self._searched(others, seed), self.probe_images):
                if len(photos) == self.probe_images:
                    probes.append(population.set_of(photos))
                else:
                    drops += [Drop("image", s.key, "too few are left for a set") for s in photos]

        if len(known) < wanted:
            notes.append(
                f"Only {len(known)} of {len(subjects)} subjects have the {self.images_needed} "
                f"images needed to be enrolled, fewer than protocol.known_share asks for."
            )
        trial = Trial.searched_once(gallery, probes)
        if not trial.mated.any():
            raise OsrankError(
                "no enrolled subject has a photo left to search with under condition "
                f"{population.probe_condition}; add such photos or choose another condition"
            )
        if trial.mated.all() and any(population.searchable(unknown[name]) for name in distractors):
            raise OsrankError(
                f"protocol.distractors={self.distractors} leaves nobody to be a stranger; "
                f"give a number below {len(distractors)}"
            )
        return Split([self.with_degraded(trial, seed)], drops, notes)

    def _can_be_known(self, population: Population, own: list[Sample]) -> bool:
        return self.has_enough(population, own) and len(population.enrollable(own)) >= self.enrolled

    def _searched(self, samples: list[Sample], seed: int) -> list[Sample]:
        """Which of one subject's possible probes are used."""
        return samples


class OpenSet(_KnownAndUnknown):
    """A seeded draw, or the roles that a table gives."""

    title = "open-set search"

    kind: str = "openset"
    known_share: float = Field(default=IN_CONF, gt=0, le=1)
    roles: Path | None = IN_CONF

    def draw(self, population: Population, seed: int) -> Split:
        if not self.roles:
            return super().draw(population, seed)
        split = read_roles(self.roles, population)
        return replace(split, trials=[self.with_degraded(trial, seed) for trial in split.trials])

    def draw_listed(self, listed: Listed, seed: int) -> Split:
        """Every list is a test search."""
        self.require_defaults("known_share", "roles")
        probe = np.arange(len(listed.probes))
        return Split([Trial(listed.gallery, listed.probes, probe, listed.mated, probe >= 0)])

    def check(self, samples: Sequence[Sample]) -> None:
        if self.roles and (self.distractors or self.pools_probes):
            raise OsrankError(
                "protocol.roles says what is enrolled and searched with; use it without "
                "protocol.distractors and protocol.probe_images"
            )
        if self.roles:
            self.roles.open("rb").close()
        else:
            super().check(samples)

    @property
    def is_given(self) -> bool:
        return self.roles is not None


class FewShot(_KnownAndUnknown):
    title = "Park et al.'s few-shot protocol"
    headline = "dir"
    measures_geometry = True
    deciders = ("cosine", "nac", "rank_mlp", "caface", "adapted")

    kind: str = "fewshot"
    known_share: Rate = IN_CONF
    max_probes: int | None = Field(default=IN_CONF, ge=1)

    def _searched(self, samples: list[Sample], seed: int) -> list[Sample]:
        count = (self.max_probes or len(samples)) * self.probe_images
        return lowest(
            samples, count, lambda at: derive_seed(seed, "probe", samples[at].subject, at)
        )


def read_roles(path: Path, population: Population) -> Split:
    table = read_table(path, required=["key", "role"])
    row_of = _rows_by_key(table, population)
    role_of = {key: table["role"][row].lower() for key, row in row_of.items()}
    listed = [sample for sample in population.samples if sample.key in role_of]
    drops = [
        Drop("image", s.key, "has no role") for s in population.samples if s.key not in role_of
    ]

    to_enrol = [sample for sample in listed if role_of[sample.key] == "gallery"]
    known = {sample.subject for sample in to_enrol}
    for sample in listed:
        if problem := _contradiction(sample, role_of[sample.key], sample.subject in known):
            raise OsrankError(f"{table.where(row_of[sample.key])}: {problem}; correct its role")
    usable = population.usable(to_enrol)
    gallery = [list(own) for _, own in groupby(usable, lambda sample: sample.subject)]
    not_enrolled = known - {sample.subject for sample in usable}
    drops += [Drop("subject", name, "no usable gallery image") for name in sorted(not_enrolled)]

    probes = []
    for sample in listed:
        if role_of[sample.key] == "gallery":
            continue
        if sample.condition == population.probe_condition:
            probes.append(population.probe(sample.key, [sample]))
        else:
            drops.append(Drop("image", sample.key, "a probe under another condition"))
    absent = len(role_of) - len(listed)
    notes = [f"Images that the roles table lists and this cell lacks: {absent}."] if absent else []
    return Split([Trial.searched_once(gallery, probes, failed=not_enrolled)], drops, notes)


def _rows_by_key(table: Table, population: Population) -> dict[str, int]:
    row_of: dict[str, int] = {}
    known_keys = population.other_keys | {sample.key for sample in population.samples}
    for row, (text, role) in enumerate(zip(table["key"], table["role"], strict=True)):
        key = as_key(text)
        if role.lower() not in ROLES:
            raise OsrankError(f"{table.where(row)}: role {role!r} is not {' or '.join(ROLES)}")
        if key not in known_keys:
            raise OsrankError(
                f"{table.where(row)}: the dataset has no image {key!r}; "
                f"its keys look like {population.samples[0].key!r}"
            )
        if table["role"][row_of.setdefault(key, row)].lower() != role.lower():
            raise OsrankError(f"{table.where(row)}: {key!r} has two roles; keep one")
    return row_of


def _contradiction(sample: Sample, role: str, enrolled: bool) -> str | None:
    if role == "stranger" and enrolled:
        return f"{sample.key!r} is a stranger, but its subject is in the gallery"
    if role == "mated" and not enrolled:
        return f"{sample.key!r} is mated, but its subject has no gallery image"
    if role == "gallery" and sample.condition != ORIGINAL:
        return f"{sample.key!r} was taken with {sample.condition}, and such photos are only probes"
    return None
