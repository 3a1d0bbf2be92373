"""A black-box matcher's scores as a dataset: a ranked list for each probe, and who is who."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydantic import Field

from osrank.core.arrays import Ints, Mask, places_in_runs
from osrank.core.errors import OsrankError
from osrank.core.parts import IN_CONF
from osrank.core.records import (
    NOBODY,
    ORIGINAL,
    Dataset,
    Drop,
    Sample,
    ScoreLists,
    no_garbage_collection,
)
from osrank.datasets.samples import arrange, group_name
from osrank.datasets.saved import subjects_in
from osrank.datasets.score_files import OF_PROBES, Column, Comparisons, read_comparisons
from osrank.datasets.settings import Reader, SubjectRule
from osrank.datasets.subject_tables import SubjectTable, spelling_among
from osrank.files.cells import is_missing
from osrank.files.long_tables import Coded
from osrank.files.names import as_key, natural


class Scores(Reader):
    kind: str = "scores"
    path: Path
    name: str | None = IN_CONF
    distances: bool | None = IN_CONF
    images: int | None = Field(default=IN_CONF, ge=1, le=1000)
    subjects: Path | None = IN_CONF
    probes: Path | None = IN_CONF
    candidates: Path | None = IN_CONF
    subject_from: SubjectRule = IN_CONF
    columns: dict[Column, str | None] = IN_CONF

    @no_garbage_collection()
    def read(self) -> Dataset:
        """The samples are the probes, and each one's `row` is its list."""
        reading = _Reading(self, labelled=True)
        samples, drops = [], []
        for row, labels in enumerate(zip(*reading.probe_labels.values(), strict=True)):
            key, subject, group, condition = labels
            if subject:
                samples.append(Sample(key, subject, None, row, group, None, condition, "probe"))
            else:
                drops.append(Drop("row", key, "a probe with no subject"))
        lists = reading.lists()
        samples, repeats, notes = arrange(samples)
        notes = [*reading.notes, *notes]
        return Dataset(self.label, samples, drops + repeats, notes, lists=lists)

    @no_garbage_collection()
    def read_unlabelled(self, usually_distances: bool) -> tuple[list[str], ScoreLists]:
        """The name of each list, in the file's order, and the lists. Their truth is not read."""
        reading = _Reading(self, labelled=False)
        return reading.probe_labels["probe"], reading.lists(usually_distances)


class _Reading:
    """The steps from a file's rows to its lists."""

    def __init__(self, reader: Scores, labelled: bool) -> None:
        self.reader, self.labelled = reader, labelled
        self.notes: list[str] = []
        paths = {"probe": labelled and (reader.probes or reader.subjects)}
        paths["candidate"] = reader.candidates or reader.subjects
        self.tables = {side: SubjectTable.read(path, side) for side, path in paths.items() if path}
        mapped = {str(ours): theirs for ours, theirs in reader.columns.items() if theirs}
        for name in () if labelled else OF_PROBES[1:]:  # new lists may lack these
            mapped.pop(name, None)
        self.rows = read_comparisons(reader.path, mapped, self._edge_names)
        self.owner, self.probe_labels = self._probes(self.rows)

    def lists(self, usually_distances: bool = False) -> ScoreLists:
        rows, count = self.rows, len(self.probe_labels["probe"])
        scored = np.isfinite(rows.score)
        if not scored.any():
            raise OsrankError(f"{self.reader.path} holds no score; check that it is the right file")
        if failed := np.count_nonzero(~scored):
            self.notes.append(f"Comparisons that failed or have no finite score: {failed:,}.")
        names, subjects, sizes, candidate = self._candidates(rows, scored)
        subject_of = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
        mate = self._mates(subjects, subject_of, candidate)
        distances = self.reader.distances
        if distances is None:
            is_mate = subject_of[candidate] == mate.astype(np.int32)[self.owner]
            distances = self._are_distances(scored, is_mate, usually_distances)
        score = np.negative(rows.score, out=rows.score) if distances else rows.score
        if itself := self._self_comparisons(names, subject_of, candidate, scored, mate):
            scored[itself] = False
            alone = sizes[mate[self.owner[itself]]] == 1
            mate[self.owner[itself][alone]] = NOBODY

        kept = self._ranked(np.flatnonzero(scored), candidate, len(names))
        bounds = np.searchsorted(self.owner[kept], np.arange(count + 1))
        usual = np.median(sizes[np.unique(mate[mate != NOBODY])]) if (mate >= 0).any() else 1
        images = self.reader.images or max(1, int(np.ceil(usual)) - bool(itself))
        return ScoreLists(
            names, subjects, sizes, bounds, candidate[kept], score[kept], mate, distances, images
        )

    def _edge_names(self, count: int, side: str) -> Sequence[str]:
        """A bare matrix's rows or columns, in the order of their table."""
        if side not in self.tables and side == "probe" and not self.labelled:
            return [str(row + 1) for row in range(count)]
        if side not in self.tables or len(self.tables[side].names) != count:
            raise OsrankError(
                f"{self.reader.path} does not name its {count:,} {side}s; list each as 'name "
                f"subject', in the matrix's order, and give that file as dataset.{side}s=FILE"
            )
        return self.tables[side].names

    def _probes(self, rows: Comparisons) -> tuple[np.ndarray, dict[str, list[str]]]:
        """The list of each row, and each list's name, subject, group and condition."""
        probe, given = rows.texts["probe"].mapped(as_key), self.tables.get("probe")
        for row in np.flatnonzero(~probe.filled())[:1]:
            raise OsrankError(f"{rows.where(row)} names no probe; fill that in")
        if rows.layout == "frte" and given:  # each face of a search has a list, named `<id>_<i>`
            probe = probe.mapped(
                lambda n: re.sub(r"_\d+$", "", n) if given.row_of(n) is None else n
            )
        owner, names, conditions = probe.codes, probe.values, [ORIGINAL] * len(probe.values)
        if "condition" in rows.texts:
            condition = rows.texts["condition"].mapped(_condition)
            pairs = owner.astype(np.int64) * len(condition.values) + condition.codes
            pairs, place = np.unique(pairs, return_inverse=True)
            owner = place.astype(np.int32)
            of_list = np.divmod(pairs, len(condition.values))
            names = Coded(names, of_list[0]).texts()
            conditions = Coded(condition.values, of_list[1]).texts()
        elif given:
            conditions = list(map(_condition, given.labels(names, "condition")))
        keys = names
        if len(names) > len(probe.values):
            both = zip(names, conditions, strict=True)
            keys = [name if each == ORIGINAL else f"{name} ({each})" for name, each in both]
        subjects = groups = [""] * len(names)
        if self.labelled:
            subjects = self._subjects("probe", names, owner)
            groups = given.labels(names, "group") if given else groups
            groups = list(map(_group, groups))
            if "group" in rows.texts:
                groups = self._one_each(rows.texts["group"].mapped(_group), owner, names, "groups")
        labels = {"probe": keys, "subject": subjects, "group": groups, "condition": conditions}
        return owner, labels

    def _subjects(self, side: str, names: Sequence[str], owner: np.ndarray) -> list[str]:
        """Of each of the `names`, which `owner` gives for each row; empty if it has none."""
        rows, given = self.rows, self.tables.get(side)
        if column := rows.texts.get(f"{side}_subject"):
            return self._one_each(column.mapped(_subject), owner, names, "subjects")
        if given and "subject" in given.table:
            return list(map(_subject, given.labels(names, "subject")))
        if rows.layout == "matrix":
            return subjects_in(list(names), self.reader.subject_from)
        raise OsrankError(
            f"{self.reader.path} does not give each {side}'s subject; add the column "
            f"'{side}_subject', or give a table of 'id' and 'subject' as dataset.subjects=FILE"
        )

    def _one_each(
        self, column: Coded, owner: np.ndarray, names: Sequence[str], kind: str
    ) -> list[str]:
        """The one value in each name's rows. A cell may be left empty."""
        filled, codes = column.filled(), np.full(len(names), -1, np.int32)
        codes[owner[filled][::-1]] = column.codes[filled][::-1]
        for row in np.flatnonzero(filled & (codes[owner] != column.codes))[:1]:
            both = (repr(column.values[code]) for code in (codes[owner[row]], column.codes[row]))
            raise OsrankError(
                f"{self.rows.where(row)}: {names[owner[row]]!r} has two {kind}, "
                f"{' and '.join(both)}; correct one"
            )
        return Coded([*column.values, ""], codes).texts()

    def _candidates(
        self, rows: Comparisons, scored: Mask
    ) -> tuple[list[str], list[str], Ints, np.ndarray]:
        """The gallery's images, subjects and sizes in a dataset's order, and each row's image."""
        column = rows.texts.get("candidate") or _numbered(
            rows.texts["candidate_subject"], self.owner
        )
        column = column.mapped(as_key)
        subjects = self._subjects("candidate", column.values, column.codes)
        known = np.array([bool(a and b) for a, b in zip(column.values, subjects, strict=True)])
        for row in np.flatnonzero(scored & ~known[column.codes])[:1]:
            raise OsrankError(
                f"{rows.where(row)}: the candidate {column.values[column.codes[row]]!r} has no "
                "name or no subject; fill that in, or add it to the table of subjects"
            )
        listed = np.flatnonzero(np.bincount(column.codes[scored], minlength=len(known)))
        subject_of = {column.values[code]: subjects[code] for code in listed.tolist()}
        if self.reader.candidates and "subject" in (given := self.tables["candidate"]).table:
            found = set(map(given.row_of, subject_of))
            others = enumerate(zip(given.names, given.table["subject"], strict=True))
            subject_of |= {n: _subject(s) for row, (n, s) in others if n and s and row not in found}
        images = defaultdict(list)
        for name, subject in subject_of.items():
            images[subject].append(name)
        order = sorted(images, key=natural)
        names = [name for subject in order for name in sorted(images[subject], key=natural)]
        place = dict(zip(names, range(len(names)), strict=True))
        places = np.array([place.get(name, 0) for name in column.values], np.int32)
        return names, order, np.array([len(images[each]) for each in order]), places[column.codes]

    def _mates(self, subjects: list[str], subject_of: np.ndarray, candidate: Ints) -> Ints:
        """Each list's own subject in the gallery. Probes take the gallery's spelling of it."""
        number, labels = dict(zip(subjects, range(len(subjects)), strict=True)), self.probe_labels
        labels["subject"] = list(map(spelling_among(number), labels["subject"]))
        mate = np.array([number.get(subject, NOBODY) for subject in labels["subject"]])
        if self.rows.layout == "bob" and self.labelled:  # a mated probe has a row for its mate
            texts = self.rows.texts["candidate_subject"].mapped(_subject)
            listed = np.array([number.get(each, NOBODY) for each in texts.values], np.int32)
            compared = self.owner[listed[texts.codes] == mate[self.owner]]
            mate[np.bincount(compared, minlength=len(mate)) == 0] = NOBODY
        return mate

    def _are_distances(self, scored: Mask, is_mate: Mask, usually: bool) -> bool:
        """By the heading, or else by whether earlier ranks or mates score lower in their lists."""
        rows, owner = self.rows, self.owner
        above = np.where(scored, rows.score, 0)
        above -= (np.bincount(owner, above) / np.maximum(np.bincount(owner, scored), 1))[owner]
        above[~scored] = 0
        noise = 1e-9 * np.abs(rows.score[scored]).sum()
        signs = {"their heading": np.inf if rows.says_distance else 0.0}
        if rows.rank is not None:
            signs["the ranks"] = float(np.nan_to_num(rows.rank) @ above)
        signs["the mates"] = -float(above[is_mate].sum())
        source = next((source for source, sign in signs.items() if abs(sign) > noise), None)
        if source and signs[source] > 0:
            self.notes.append(f"Going by {source}, the scores are distances; results negate them.")
        return signs[source] > 0 if source else usually

    def _self_comparisons(
        self, names: list[str], subject_of: np.ndarray, candidate: Ints, scored: Mask, mate: Ints
    ) -> list[int]:
        """The rows in which a probe meets itself, as on the diagonal of all against all."""
        probes, score = self.rows.texts["probe"].mapped(as_key), self.rows.score
        wanted = set(probes.values) - set(self.probe_labels["subject"])  # not just a subject's id
        place = {name: at for at, name in enumerate(names) if name in wanted}
        own = np.array([place.get(name, NOBODY) for name in probes.values], np.int32)
        rows = np.flatnonzero(scored & (own[probes.codes] == candidate))
        rows = rows[subject_of[candidate[rows]] == mate[self.owner[rows]]]
        highest = score[scored].max() - np.ptp(score[scored]) / 100
        if not len(rows) or np.median(score[rows]) < highest:
            return []
        self.notes.append(f"Comparisons of a probe with itself were left out: {len(rows):,}.")
        return list(rows.tolist())

    def _ranked(self, kept: Ints, candidate: Ints, images: int) -> Ints:
        """These rows by list, best first. Ties go by the file's ranks, or the gallery's order."""
        rows, owner, score = self.rows, self.owner, self.rows.score
        pair = owner[kept].astype(np.int64) * images + candidate[kept]
        kept = kept[np.argsort(pair)]
        pair.sort()
        if (again := np.flatnonzero(pair[1:] == pair[:-1])).size:
            for at in again[score[kept[again]] != score[kept[again + 1]]][: rows.layout != "frte"]:
                raise OsrankError(
                    f"{rows.where(max(kept[at : at + 2]))}: this probe and candidate already have "
                    "another score; keep one, or tell the searches apart by name or condition"
                )
            self.notes.append(f"Comparisons that are listed again count once: {len(again):,}.")
            kept = kept[np.lexsort((-score[kept], pair))][places_in_runs(pair) == 0]
        del pair
        if rows.rank is not None:
            kept = kept[np.argsort(rows.rank[kept], kind="stable")]
        kept = kept[np.argsort(-score[kept], kind="stable")]
        kept = kept[np.argsort(owner[kept], kind="stable")]
        if rows.layout == "frte" and rows.rank is not None:  # several faces' lists became one
            return kept[places_in_runs(owner[kept]) <= np.nanmax(rows.rank)]
        falls = rows.rank is not None and np.diff(rows.rank[kept]) < 0
        if np.any(falls & (np.diff(owner[kept]) == 0)):
            self.notes.append("Some ranks contradict their scores, and the scores were followed.")
        return kept


def _numbered(subjects: Coded, owner: np.ndarray) -> Coded:
    """Names for candidates that have none: a list's rows of one subject are their images."""
    pair = owner.astype(np.int64) * len(subjects.values) + subjects.codes
    order, turn = np.argsort(pair, kind="stable"), np.empty(len(pair), np.int64)
    turn[order] = places_in_runs(pair[order])
    distinct, codes = np.unique(turn * len(subjects.values) + subjects.codes, return_inverse=True)
    turns, own = (each.tolist() for each in np.divmod(distinct, len(subjects.values)))
    names = [subjects.values[s] + f" #{t + 1}" * bool(t) for t, s in zip(turns, own, strict=True)]
    return Coded(names, codes.astype(np.int32))


def _subject(cell: str) -> str:
    return unicodedata.normalize("NFC", " ".join(cell.split()))


def _group(cell: str) -> str:
    return "" if is_missing(cell) else group_name(cell)


def _condition(cell: str) -> str:
    return _group(cell) or ORIGINAL
