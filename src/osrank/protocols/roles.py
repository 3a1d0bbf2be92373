"""A trial that a table spells out, with a role for each image."""

from itertools import groupby
from pathlib import Path

from osrank.core.errors import OsrankError
from osrank.core.records import ORIGINAL, Drop, Sample
from osrank.files.names import as_key
from osrank.files.tables import Table, read_table
from osrank.protocols.trial import Draw, Population, Trial

ROLES = ("gallery", "mated", "stranger")


def read_roles(path: Path, population: Population) -> Draw:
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
    return Draw([Trial.searched_once(gallery, probes, failed=not_enrolled)], drops, notes)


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
