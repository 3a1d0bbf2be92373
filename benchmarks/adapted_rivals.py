"""`adapted` against LocalScore, adaptive S-norm and the Extreme Value Machine, on LFW.

Each cell is FNIR at FPIR 1% on the subjects that choices were made on / on the others, and then
FPIR / FNIR on all at the threshold that the gallery gives for 1%. With --settings it tries other
cohorts and tails, and the rivals' ideas on top of `adapted`.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from adapted_faces import SUBJECT_OF, Faces
from lfw_open_set import CONDITIONS, ENROLLED, Lfw, Test

from osrank.core.arrays import unit
from osrank.core.records import ORIGINAL
from osrank.deciders import Adapted, Decider, ExtremeValue, FitData, SNorm
from osrank.deciders.impostors import occurrence
from osrank.search import NOBODY, BlindSearches, Enrolled, Matches

NAMES = ("adapted", "cosine", "local_score", "s_norm", "evm")


class AdaptedLocal(Adapted):
    """With a share of LocalScore's second term."""

    share: float

    def score(self, searches: BlindSearches) -> Matches:
        nearest_image, matches = searches.by_image().score, super().score(searches)
        return matches.scored(matches.score + self.share * nearest_image)


class AdaptedCohort(Adapted):
    """Less a share of how crowded the subject is, which S-norm and the EVM both allow for."""

    share: float

    def score(self, searches: BlindSearches) -> Matches:
        matches, clean = super().score(searches), self.state["prototypes"][:, :128]
        crowd = searches.cohort(clean, np.arange(len(clean)), matches.subject, 15).mean(axis=1)
        return matches.scored(matches.score - self.share * crowd)


def saved() -> tuple[FitData, list[Test]]:
    lfw = Lfw()
    views, sizes = lfw.views(lfw.gallery), np.full(len(lfw.gallery) // ENROLLED, ENROLLED)
    gallery, everyone = Enrolled(views.pop(ORIGINAL), sizes, copies=views), sizes > 0
    return FitData(gallery, everyone, everyone, 0.01, 0), list(map(lfw.saved_test, CONDITIONS))


def embedded(faces: Faces) -> tuple[FitData, list[Test]]:
    mates, strangers = occurrence(SUBJECT_OF) >= ENROLLED, len(faces.strangers[ORIGINAL])
    own = np.concatenate([SUBJECT_OF[mates], np.full(strangers, NOBODY)])
    chosen = np.concatenate([SUBJECT_OF[mates], np.arange(strangers)]) % 2 == 0
    probes = (unit(np.vstack([faces.albums[c][mates], faces.strangers[c]])) for c in CONDITIONS)
    tests = [Test(each, own, np.arange(len(own)), own != NOBODY, chosen) for each in probes]
    # The probes come without lengths, so the gallery is judged without them too.
    data = faces.enrol(np.unique(SUBJECT_OF), ENROLLED)
    return replace(data, gallery=replace(data.gallery, lengths={}), unrecognisable=None), tests


def variants() -> Iterator[tuple[str, Decider]]:
    for k in (20, 100, 400):
        yield f"s_norm, k {k}", Decider(scorer=SNorm(k=k))
    for tail in (75, 1000):
        yield f"evm, tail {tail}", Decider(scorer=ExtremeValue(tail=tail))
    for kind in (AdaptedLocal, AdaptedCohort):
        for share in (0.2, 0.5):
            scorer = kind(conditions=CONDITIONS[1:], share=share)
            yield f"{kind.__name__}, {share}", Decider(scorer=scorer)


def row(decider: Decider, data: FitData, tests: list[Test]) -> Iterator[str]:
    fitted = decider.fit(data)
    for test in tests:
        made = fitted.decide(test.searches(data.gallery))
        right = made.accepted & (made.hits.mate_rank == 1)
        rates = 100 * made.accepted[~test.mated].mean(), 100 * (1 - right[test.mated].mean())
        yield "{:.1f} / {:.1f} ({:.1f} / {:.1f})".format(*test.fnir(made.hits)[:2], *rates)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="save the vectors here")
    parser.add_argument("--settings", action="store_true")
    arguments = parser.parse_args()
    deciders = dict(variants()) if arguments.settings else {n: Decider.option(n) for n in NAMES}
    for matcher, study in {
        "MS1M": saved(),
        "SFace": embedded(Faces("SFace", arguments.keep)),
    }.items():
        print(f"\n| {matcher} | {' | '.join(CONDITIONS)} |")
        for label, each in deciders.items():
            print(f"| {label} | {' | '.join(row(each, *study))} |", flush=True)
