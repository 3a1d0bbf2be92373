"""What the adapted score gains from each idea, and which ideas did not win.

Prints FNIR at FPIR 1% on LFW as chosen half / other half / all. With --photos it embeds kinds
and strengths of damage that are not enrolled (about five CPU minutes with a cold cache).
With --second-matcher it repeats the main comparison on a network that no choice was made on.
"""

import argparse
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from lfw_open_set import CONDITIONS, ENROLLED, SECOND_MATCHER, Lfw, Test, calibrate, print_row
from scipy.special import softmax

from osrank.core.arrays import Floats, Vectors, unit
from osrank.deciders.adapted import linear_discriminant, restoring_map
from osrank.search import BlindSearches
from osrank.search.enrolled import Enrolled
from osrank.search.neighbours import Hits, nac

Views = Mapping[str, Vectors]
Compare = Callable[[Vectors], Floats]  # probes to scores, one for each subject

OTHER_DAMAGE = ("blur_3.5", "downsample_20", "jpeg", "noise", "motion")
MORE_STRENGTHS = ("blur_3", "blur_7", "downsample_20")
MORE_KINDS = ("jpeg", "noise", "motion")


def by_subject(rows: Vectors) -> Vectors:
    return rows.reshape(-1, ENROLLED, rows.shape[1]).mean(axis=1)


def posterior_of(views: Views) -> Compare:
    state = linear_discriminant(list(views.values()))
    return lambda probes: softmax(probes @ state["weights"] + state["bias"], axis=1)


def per_condition(views: Views, restore: bool = False, whiten: float = 0) -> Compare:
    """A centred prototype for each condition, mixed by the probe's likely condition."""
    means = [view.mean(axis=0) for view in views.values()]
    centred = [view - mean for view, mean in zip(views.values(), means, strict=True)]
    parts = []
    for mean, rows in zip(means, centred, strict=True):
        into = restoring_map(rows, centred[0]) if restore else np.eye(len(mean))
        spread = np.cov((rows - np.repeat(by_subject(rows), ENROLLED, axis=0)).T)
        values, axes = np.linalg.eigh(spread)
        white = axes * (whiten * values / values.mean() + 1 - whiten) ** -0.5
        parts.append((mean, into @ white, unit(by_subject(centred[0] + rows @ into) @ white)))
    posterior = posterior_of(views)

    def compare(probes: Vectors) -> Floats:
        shares = posterior(probes).T[:, :, None]
        each = (unit((probes - mean) @ into) @ prototypes.T for mean, into, prototypes in parts)
        return sum(share * scores for share, scores in zip(shares, each, strict=True))

    return compare


def subject_normalised(views: Views) -> Compare:
    """Lower the subjects who attract other subjects' images."""
    compare, offsets = per_condition(views), []
    for view in views.values():
        scores = compare(view)
        scores[np.arange(len(view)), np.arange(len(view)) // ENROLLED] = -1
        offsets.append(np.sort(scores, axis=0)[-40:].mean(axis=0))
    offsets = np.array(offsets) - np.mean(offsets, axis=1, keepdims=True)
    posterior = posterior_of(views)
    return lambda probes: compare(probes) - 0.5 * posterior(probes) @ offsets


def kernel_map(views: Views, share: float) -> Compare:
    """Kernel ridge regression from any condition to clean, fitted on a share of the subjects."""
    clean = views["original"] - views["original"].mean(axis=0)
    count = int(share * len(clean))
    known = np.concatenate([view[:count] for view in views.values()])
    mean = known.mean(axis=0)

    def kernel(rows: Vectors) -> Vectors:
        return np.exp(2 * (rows @ known.T - 1))

    ridge = 0.3 * np.eye(len(known), dtype=np.float32)
    change = np.tile(clean[:count], (len(views), 1)) - known + mean
    weights = np.linalg.solve(kernel(known) + ridge, change)

    def restored(rows: Vectors) -> Vectors:
        return rows - mean + kernel(rows) @ weights

    prototypes = unit(by_subject(clean + sum(map(restored, views.values()))))
    return lambda probes: unit(restored(probes)) @ prototypes.T


@dataclass(frozen=True)
class Ranked:
    hits: Hits
    top: Floats  # the 16 best subjects' scores, downwards

    def scored(self, score: Floats) -> Hits:
        return replace(self.hits, score=score)


def search(compare: Compare, test: Test) -> Ranked:
    scores, own = compare(test.vectors)[test.probe], test.true_subject[test.probe]
    left_out = np.flatnonzero(~test.mated & (own >= 0))
    scores[left_out, own[left_out]] = -np.inf
    subject, top = scores.argmax(axis=1), np.sort(scores, axis=1)[:, :-17:-1]
    return Ranked(Hits(subject, top[:, 0], np.where(subject == own, 1, 2)), top)


def product(name: str, views: Views, test: Test) -> Hits:
    decider, gallery = calibrate(name, views, [ENROLLED] * (len(views["original"]) // ENROLLED))
    return BlindSearches.scored_by(decider.scorer.score, test.searches(gallery), decider.fitted)


def ideas(lfw: Lfw) -> None:
    views, tests = lfw.views(lfw.gallery), [lfw.saved_test(name) for name in CONDITIONS]
    gallery = Enrolled(views["original"], np.full(len(lfw.gallery) // ENROLLED, ENROLLED))

    def show(label: str, hits: list[Hits]) -> None:
        print_row(label, *map(Test.fnir, tests, hits))

    def tried(label: str, compare: Compare) -> None:
        show(label, [search(compare, test).hits for test in tests])

    print(f"| Score | {' | '.join(CONDITIONS)} |")
    show("Prototype cosine", [product("cosine", views, test) for test in tests])
    start = [search(per_condition(views), test) for test in tests]
    show("Centred prototypes for each condition", [each.hits for each in start])
    show("adapted", [product("adapted", views, test) for test in tests])
    tried("+ restoring map", per_condition(views, restore=True))
    show("+ runners-up", [r.scored(r.top[:, 0] - 0.4 * r.top[:, 1:].mean(axis=1)) for r in start])
    show("+ NAC", [each.scored(nac(each.top)) for each in start])
    ranks = [np.log(test.searches(gallery).ranks).mean(axis=1) for test in tests]
    show("+ ranks", [r.scored(r.hits.score - 0.01 * x) for r, x in zip(start, ranks, strict=True)])
    lengths = [np.linalg.norm(lfw.raw[name][lfw.probes], axis=1) for name in CONDITIONS]
    for weight in (0.01, -0.01):
        pairs = zip(start, lengths, strict=True)
        show(f"+ {weight} x length", [r.scored(r.hits.score + weight * x) for r, x in pairs])
    tried("+ whitening within subjects", per_condition(views, whiten=0.3))
    tried("+ offset for each subject", subject_normalised(views))
    tried("Kernel map", kernel_map(views, share=1))
    tried("Kernel map from a third of the subjects", kernel_map(views, share=1 / 3))


def other_damage(lfw: Lfw) -> None:
    views = lfw.views(lfw.gallery)
    tests = [*map(lfw.saved_test, CONDITIONS), *map(lfw.photo_test, OTHER_DAMAGE)]
    sizes = [ENROLLED] * (len(lfw.gallery) // ENROLLED)

    def show(label: str, name: str, views: Views) -> None:
        decider, gallery = calibrate(name, views, sizes)
        made = [decider.decide(test.searches(gallery)) for test in tests]
        pairs = list(zip(tests, made, strict=True))
        print_row(label, *(test.fnir(each.hits) for test, each in pairs))
        print_row("  its own FPIR", *([100 * m.accepted[~test.mated].mean()] for test, m in pairs))

    print(f"| Score | {' | '.join(CONDITIONS + OTHER_DAMAGE)} |")
    show("Prototype cosine", "cosine", views)
    start = per_condition(views)
    print_row("Centred prototypes", *(test.fnir(search(start, test).hits) for test in tests))
    show("adapted", "adapted", views)
    for label, names in (("more strengths", MORE_STRENGTHS), ("more kinds", MORE_KINDS)):
        show(f"adapted, {label}", "adapted", views | lfw.embed(lfw.gallery, names))


def second_matcher() -> None:
    lfw = Lfw(SECOND_MATCHER)
    views, tests = lfw.embed(lfw.gallery, CONDITIONS), list(map(lfw.photo_test, CONDITIONS))
    start = per_condition(views)
    print(f"| Score | {' | '.join(CONDITIONS)} |")
    print_row("Centred prototypes", *(test.fnir(search(start, test).hits) for test in tests))
    for name in ("cosine", "adapted"):
        print_row(name, *(test.fnir(product(name, views, test)) for test in tests))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", action="store_true")
    parser.add_argument("--second-matcher", action="store_true")
    arguments = parser.parse_args()
    if arguments.second_matcher:
        second_matcher()
    else:
        (other_damage if arguments.photos else ideas)(Lfw())
