"""Protocols with true strangers: `openset`, and paper 2's `fewshot`."""

from osrank.core.errors import OsrankError
from osrank.core.hashing import derive_seed
from osrank.core.records import Drop, Sample
from osrank.protocols.settings import FewShot, OpenSet
from osrank.protocols.trial import (
    Draw,
    Population,
    Probe,
    Trial,
    choose_enrolled,
    choose_subjects,
    lowest,
    require_eligible,
)


def draw_known_and_unknown(settings: OpenSet | FewShot, population: Population, seed: int) -> Draw:
    """Enrol a share of the subjects. Their other photos, and everyone else's, are the probes."""
    subjects = population.subjects()
    eligible = [name for name, own in subjects.items() if _can_be_known(settings, population, own)]
    require_eligible(len(eligible), settings)
    wanted = round(settings.known_share * len(subjects))
    known = set(choose_subjects(eligible, wanted, seed, "known"))
    most_probes = settings.max_probes if isinstance(settings, FewShot) else None

    gallery = []
    probes: list[Probe] = []
    drops = []
    for name, own in subjects.items():
        enrolled = set()
        if name in known:
            gallery.append(choose_enrolled(population.enrollable(own), settings, seed))
            enrolled = {sample.key for sample in gallery[-1]}
        others = [sample for sample in population.searchable(own) if sample.key not in enrolled]
        if not others and not enrolled:
            drops.append(Drop("subject", name, "neither enrolled nor has a photo to search with"))
        probes += [population.probe(s.key, [s]) for s in _at_most(others, most_probes, seed)]

    notes = []
    if len(known) < wanted:
        notes.append(
            f"Only {len(known)} of {len(subjects)} subjects have the {settings.images_needed} "
            f"images needed to be enrolled, fewer than protocol.known_share asks for."
        )
    trial = Trial.searched_once(gallery, probes)
    if not trial.mated.any():
        raise OsrankError(
            "no enrolled subject has a photo left to search with under condition "
            f"{population.probe_condition}; add such photos or choose another condition"
        )
    return Draw([trial], drops, notes)


def _can_be_known(settings: OpenSet | FewShot, population: Population, own: list[Sample]) -> bool:
    enough = population.countable(own) >= settings.images_needed
    return enough and len(population.enrollable(own)) >= settings.enrolled


def _at_most(samples: list[Sample], count: int | None, seed: int) -> list[Sample]:
    if count is None:
        return samples
    return lowest(samples, count, lambda at: derive_seed(seed, "probe", samples[at].subject, at))
