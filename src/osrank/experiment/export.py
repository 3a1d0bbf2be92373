"""A cell's searches as score files, and its vectors as an .npz, for other tools."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from osrank.core.arrays import Floats, Ints, Vectors
from osrank.core.errors import OsrankError
from osrank.core.records import ORIGINAL
from osrank.files.atomic import replacing
from osrank.files.long_tables import MAX_ROWS
from osrank.files.spreadsheet import write_csv
from osrank.protocols import Trial
from osrank.search import Searches
from osrank.search.blocks import scan
from osrank.search.lists import ListedProbes

_BOB = ("probe_template_id", "probe_subject_id", "probe_group", "bio_ref_subject_id", "score")
_LISTS = ("probe", "probe_subject", "group", "rank", "candidate", "candidate_subject", "score")


def export_bob(trial: Trial, searches: Searches, out: Path, fused: bool) -> int:
    """Each test search against each subject, by their best image or else their mean vector.

    bob takes a probe for a stranger unless it has a row of its own subject, so a mate whom a search
    missed altogether scores -inf. Gives the number of searches.
    """
    tested, names = np.flatnonzero(trial.is_test), trial.subjects
    enrolled = set(names)
    probes, place = np.unique(trial.probe[tested], return_inverse=True)
    lists = _ranked(searches, probes, None, fused)
    subject_of = np.arange(len(names)) if fused else _subject_of(searches)

    def rows() -> Iterator[tuple[object, ...]]:
        for search, at in zip(tested.tolist(), place.tolist(), strict=True):
            probe, mated, (images, scores) = (
                trial.probes[probes[at]],
                trial.mated[search],
                lists[at],
            )
            subjects, first = np.unique(subject_of[images], return_index=True)
            pairs = zip(subjects.tolist(), scores[first].tolist(), strict=True)
            score_of = {names[s]: score for s, score in pairs} if trial.has_face[search] else {}
            own = score_of.pop(probe.subject, None)
            score_of = score_of or {next(n for n in names if n != probe.subject): -np.inf}
            score_of |= {probe.subject: -np.inf if own is None else own} if mated else {}
            key = probe.key + " (mate left out)" * (probe.subject in enrolled and not mated)
            yield from ((key, probe.subject, probe.group, *pair) for pair in score_of.items())

    _write(out, _BOB, rows())
    return len(tested)


def export_lists(trial: Trial, searches: Searches, out: Path, top: int | None) -> int:
    """Each probe's candidate list, as `dataset=scores` reads it. Gives the number of lists."""
    subjects, subject_of = trial.subjects, _subject_of(searches).tolist()
    keys = _image_keys(trial)
    if isinstance(searches.probes, ListedProbes):
        keys = list(searches.probes.lists.candidates)
    lists = _ranked(searches, np.arange(len(trial.probes)), top, fused=False)

    def rows() -> Iterator[tuple[object, ...]]:
        for probe, (images, scores) in zip(trial.probes, lists, strict=True):
            labels = probe.key, probe.subject, probe.group
            if not probe.samples:
                yield *labels, None, None, None, None
                continue
            for rank, pair in enumerate(zip(images.tolist(), scores.tolist(), strict=True), 1):
                yield *labels, rank, keys[pair[0]], subjects[subject_of[pair[0]]], pair[1]

    _write(out, _LISTS, rows())
    return len(lists)


def export_vectors(trial: Trial, searches: Searches, out: Path) -> int:
    """The enrolled vectors and the probes', as `dataset=embeddings` reads them. Gives how many."""
    gallery, probes = searches.gallery, searches.probes
    gallery.require_vectors()
    made = [at for at, probe in enumerate(trial.probes) if probe.samples]
    labels = [
        (key, gallery.names[subject], gallery.groups[subject], "gallery")
        for key, subject in zip(_image_keys(trial), gallery.subject_of.tolist(), strict=True)
    ]
    labels += [(p.key, p.subject, p.group, "probe") for p in trial.probes if p.samples]
    columns = dict(zip(("key", "subject", "group", "role"), np.array(labels).T, strict=True))
    enrolled = _as_embedded(gallery.vectors, gallery.lengths.get(ORIGINAL))
    vectors = np.concatenate([enrolled, _as_embedded(probes.vectors, probes.lengths)[made]])
    with replacing(out, private=True) as draft, draft.open("wb") as file:
        np.savez(file, allow_pickle=False, embedding=vectors, **columns)
    return len(vectors)


def _ranked(
    searches: Searches, probes: Ints, top: int | None, fused: bool
) -> list[tuple[Ints, Floats | Vectors]]:
    """For each of these probes, its `top` images or subjects and their scores, best first."""
    gallery, source = searches.gallery, searches.probes
    references = gallery.prototypes if fused else gallery.vectors
    if isinstance(source, ListedProbes):
        lists = source.lists
        spans = (slice(*lists.bounds[row : row + 2]) for row in source.rows[probes])
        return [(lists.candidate[span][:top], lists.score[span][:top]) for span in spans]
    top = min(top or len(references), len(references))
    if len(probes) * top > MAX_ROWS:
        raise OsrankError(
            f"the export would take {len(probes) * top:,} scores, and the limit is {MAX_ROWS:,}; "
            "use --format lists --top 50, or export the vectors"
        )
    images, scores = (
        np.empty((len(probes), top), np.int64),
        np.empty((len(probes), top), np.float32),
    )

    def visit(first: int, block: Vectors) -> None:
        for probe, row in enumerate(block, start=first):
            best = np.flatnonzero(row >= np.partition(row, -top)[-top])
            images[probe] = best[np.argsort(-row[best], kind="stable")[:top]]
            scores[probe] = row[images[probe]]

    scan(source.vectors[probes], references, visit, gallery.device)
    return list(zip(images, scores, strict=True))


def _subject_of(searches: Searches) -> np.ndarray:
    source = searches.probes
    return (source.lists if isinstance(source, ListedProbes) else source.gallery).subject_of


def _image_keys(trial: Trial) -> list[str]:
    """A pooled template goes by its first image."""
    return [sample.key for own in trial.gallery for sample in own[: 1 if trial.pooled else None]]


def _as_embedded(vectors: Vectors, lengths: Vectors | None) -> Vectors:
    return vectors if lengths is None else vectors * lengths[:, None]


def _write(out: Path, header: tuple[str, ...], rows: Iterator[tuple[object, ...]]) -> None:
    with (
        replacing(out, private=True) as draft,
        draft.open("w", encoding="utf-8", newline="") as file,
    ):
        write_csv(file, header, rows)
