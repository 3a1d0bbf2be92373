"""Whether thresholds from the gallery alone hold their FPIR on LFW's 5,326 strangers.

With --photos it counts instead the damaged faces that come out undecided. With --cost it times
fitting and one decision on random vectors, against one matrix-vector product.
"""

import argparse
import time
from collections.abc import Callable, Sequence

import numpy as np
from lfw_open_set import CONDITIONS, ENROLLED, MATCHER, Lfw, calibrate, print_row

from osrank.core.arrays import Floats, Ints, unit
from osrank.deciders.impostors import StrangerScores
from osrank.deciders.quality_gate import unrecognisable_pictures
from osrank.metrics.thresholds import allowed_errors, just_above
from osrank.search.searches import Searches

GALLERIES = {
    "25 x 4": [4] * 25,
    "25 x 12": [12] * 25,
    "50 x 2": [2] * 50,
    "100 x 1": [1] * 100,
    "100 x 4": [4] * 100,
    "300 x 4": [4] * 300,
    "50 each of 1, 2, 4, 12": [12, 4, 2, 1] * 50,
}
HEAVY_DAMAGE = (
    *("blur_10", "blur_15", "blur_30", "downsample_12", "downsample_8", "downsample_4"),
    *("noise_120", "noise_255", "motion_80", "jpeg_1"),
)


def counted_threshold(strangers: Floats, fpir: float) -> float:
    """The threshold from counting alone, with no fitted tail."""
    place = allowed_errors(fpir, len(strangers) + 1)
    return just_above(np.sort(strangers)[-place]) if place else np.nan


def draw(lfw: Lfw, sizes: Sequence[int], random: np.random.Generator) -> Ints:
    """The rows of a random gallery whose subjects have these sizes, which must not rise."""
    photos = np.bincount(lfw.subject)
    free, rows = photos > ENROLLED, []
    for size in sizes:
        subject = random.choice(np.flatnonzero(free & (photos >= size)))
        free[subject] = False
        rows.append(random.permutation(np.flatnonzero(lfw.subject == subject))[:size])
    return np.concatenate(rows)


def repeated(rounds: int, trial: Callable[[np.random.Generator], list[float]]) -> list[Floats]:
    """For each figure of a trial, its mean and 90th percentile, in per cent."""
    figures = 100 * np.array([trial(np.random.default_rng(seed)) for seed in range(rounds)])
    return list(np.column_stack([figures.mean(axis=0), np.percentile(figures, 90, axis=0)]))


def by_size(lfw: Lfw, rounds: int) -> None:
    strangers = lfw.views(lfw.strangers)
    print(f"\n| Gallery | {' | '.join(CONDITIONS)} | cosine | cosine, counting alone |")
    for label, sizes in GALLERIES.items():

        def trial(random: np.random.Generator, sizes: list[int] = sizes) -> list[float]:
            largest_first = sorted(sizes, reverse=True)
            views = lfw.views(draw(lfw, largest_first, random))
            adapted, gallery = calibrate("adapted", views, largest_first)
            searches = [Searches.non_mated(gallery, each) for each in strangers.values()]
            cosine, _ = calibrate("cosine", views, largest_first)
            made = [*map(adapted.decide, searches), cosine.decide(searches[0])]
            counted = made[-1].hits.score >= counted_threshold(cosine.trials.score, 0.01)
            return [*(each.accepted.mean() for each in made), counted.mean()]

        print_row(label, *repeated(rounds, trial))


def by_group(lfw: Lfw, rounds: int) -> None:
    """LFW has no groups, so take the fifth of subjects at one end of the vectors' main axis."""
    clean = lfw.vectors["original"]
    along = clean @ np.linalg.eigh(np.cov(clean.T))[1][:, -1]
    along = (np.bincount(lfw.subject, along) / np.bincount(lfw.subject))[lfw.subject]
    along *= np.sign(along.mean() - np.median(along))  # the long tail is the crowded end
    minority, sizes = along > np.quantile(along[lfw.strangers], 0.8), [ENROLLED] * 300
    print("\n| Groups | minority | majority |")
    for label, known in (("unknown", False), ("known", True)):

        def trial(random: np.random.Generator, known: bool = known) -> list[float]:
            rows = draw(lfw, sizes, random)
            groups = np.where(minority[rows[::ENROLLED]], "a", "b").tolist() if known else ()
            decider, gallery = calibrate("adapted", lfw.views(rows), sizes, groups)
            accepted = decider.decide(Searches.non_mated(gallery, clean[lfw.strangers])).accepted
            return [accepted[minority[lfw.strangers] == side].mean() for side in (True, False)]

        print_row(label, *repeated(rounds, trial))


def low_targets(lfw: Lfw, rounds: int) -> None:
    """At 0.1%: osrank's threshold, and the tail alone taken past what the gallery supports."""
    print("\n| Gallery, target 0.1% | osrank | counting alone | extrapolated |")
    for count in (50, 100, 400):

        def trial(
            random: np.random.Generator, sizes: list[int] = [ENROLLED] * count
        ) -> list[float]:
            views = {"original": lfw.vectors["original"][draw(lfw, sizes, random)]}
            decider, gallery = calibrate("adapted", views, sizes, fpir=0.001)
            strangers = Searches.non_mated(gallery, lfw.vectors["original"][lfw.strangers])
            made, own = decider.decide(strangers), decider.trials.score
            limits = made.threshold[0], counted_threshold(own, 0.001)
            limits += (StrangerScores(own).threshold(0.001),)
            return [np.nan if np.isnan(t) else np.mean(made.hits.score >= t) for t in limits]

        print_row(f"{count} x {ENROLLED}", *repeated(rounds, trial))


def rank_classifier(lfw: Lfw, rounds: int) -> None:
    print("\n| Gallery, rank_mlp | FPIR | FNIR |")
    galleries = {"100 x 4": [4] * 100, "100 each of 1, 2, 3, 6": [6, 3, 2, 1] * 100}
    for label, sizes in galleries.items():

        def trial(random: np.random.Generator, sizes: list[int] = sizes) -> list[float]:
            largest_first, clean = sorted(sizes, reverse=True), lfw.vectors["original"]
            rows = draw(lfw, largest_first, random)
            decider, gallery = calibrate("rank_mlp", {"original": clean[rows]}, largest_first)
            names = lfw.subject[rows][gallery.bounds[:-1]]
            mates = np.setdiff1d(np.flatnonzero(np.isin(lfw.subject, names)), rows)
            false, true = (
                decider.decide(Searches.non_mated(gallery, clean[probes]))
                for probes in (lfw.strangers, mates)
            )
            right = true.accepted & (names[true.hits.subject] == lfw.subject[mates])
            return [false.accepted.mean(), 1 - right.mean()]

        print_row(label, *repeated(rounds, trial))


def damaged_faces(lfw: Lfw) -> None:
    matcher = MATCHER.load("cpu")
    noise = np.random.default_rng(0).integers(0, 256, (60, 112, 112, 3), dtype=np.uint8)
    probes = lfw.views(lfw.probes) | lfw.embed(lfw.photo_probes[::16], HEAVY_DAMAGE)
    probes["random pixels"] = unit(matcher.embed(noise))
    probes["one colour"] = unit(matcher.embed(np.tile(noise[:, :1, :1], (1, 112, 112, 1))))
    views, sizes = lfw.views(lfw.gallery), [ENROLLED] * (len(lfw.gallery) // ENROLLED)
    fits = [
        calibrate("adapted", views, sizes, unrecognisable=w)
        for w in (unit(matcher.embed(unrecognisable_pictures())), None)
    ]
    print("| Probes | undecided / accepted | the same without drawn pictures |")
    for name, vectors in probes.items():
        made = [decider.decide(Searches.non_mated(gallery, vectors)) for decider, gallery in fits]
        shares = ([np.isnan(each.threshold).mean(), each.accepted.mean()] for each in made)
        print_row(name, *(100 * np.array(pair) for pair in shares))


def cost(images: int, width: int) -> None:
    def seconds(work: Callable[[], object]) -> float:
        start = time.process_time()
        work()
        return time.process_time() - start

    random = np.random.default_rng(0)
    views = dict.fromkeys(CONDITIONS, unit(random.standard_normal((images, width), np.float32)))
    start = time.process_time()
    decider, gallery = calibrate("adapted", views, [ENROLLED] * (images // ENROLLED))
    fitting, probe = time.process_time() - start, gallery.vectors[:1]
    one = min(seconds(lambda: decider.decide(Searches.non_mated(gallery, probe))) for _ in range(9))
    product = min(seconds(lambda: gallery.vectors @ probe[0]) for _ in range(9))
    print(
        f"{images} x {width}: fit {fitting:.2f} CPU s; a probe costs {one / product:.2f} products"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=40, help="random galleries of each kind")
    parser.add_argument("--photos", action="store_true")
    parser.add_argument("--cost", type=int, nargs=2, metavar=("IMAGES", "WIDTH"))
    arguments = parser.parse_args()
    if arguments.cost:
        cost(*arguments.cost)
    elif arguments.photos:
        damaged_faces(Lfw())
    else:
        faces = Lfw()
        print("FPIR in per cent, as mean / 90th percentile over random galleries")
        for table in (by_size, by_group, low_targets):
            table(faces, arguments.rounds)
        rank_classifier(faces, max(1, arguments.rounds // 4))
