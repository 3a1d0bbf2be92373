"""FPIR / FNIR, in per cent at a target of 1%, when several frames are searched as one probe.

The strangers are CFP's subjects, and LFW's whom a random gallery leaves out, so nothing was fitted
on them.
The blur, the bursts and the intruders are synthetic.
"""

import argparse
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from adapted_faces import SUBJECT_OF, Faces
from imperfect_galleries import ALBUMS, SOUND

from osrank.core.arrays import Ints, Vectors
from osrank.core.records import ORIGINAL
from osrank.deciders import Calibrated, Decider, Pooling
from osrank.search import Searches

GALLERIES = ((250, 4), (250, 1), (30, 4), (8, 4))  # subjects, and photos of each
PHOTOS = np.bincount(SUBJECT_OF)
FIRST = np.searchsorted(SUBJECT_OF, np.arange(len(ALBUMS)))

Sets = Iterator[tuple[str, Ints, Vectors]]  # a label, some people, and (people, frames, D)


def photos(people: Ints, count: int, enrolled: Ints, random: np.random.Generator) -> Ints:
    """Different photos of each person, other than the first `enrolled` ones."""
    each = zip(FIRST[people] + enrolled[people], PHOTOS[people] - enrolled[people], strict=True)
    return np.array([first + random.permutation(left)[:count] for first, left in each], np.int64)


def sets(faces: Faces, enrolled: Ints, random: np.random.Generator) -> Sets:
    """`enrolled` counts each subject's enrolled photos."""
    everyone, free = np.array(SOUND), (PHOTOS - enrolled)[SOUND]
    people, members = everyone[free >= 4], everyone[enrolled[SOUND] > 0]
    for condition in (ORIGINAL, "blur"):
        vectors = faces.albums[condition]
        for size in (1, 2, 4, 8):
            who = everyone[free >= max(size, 4)]
            yield f"{condition}, {size}", who, vectors[photos(who, size, enrolled, random)]
        for size in (3, 5):  # one frame shows an enrolled person, who is not the set's
            intruder = random.choice(members, len(people))
            who, intruder = people[intruder != people], intruder[intruder != people]
            rows = photos(who, size - 1, enrolled, random), photos(intruder, 1, enrolled, random)
            yield f"{condition}, {size} with an intruder", who, vectors[np.hstack(rows)]
    rows = photos(people, 4, enrolled, random)
    mixed = faces.albums[ORIGINAL][rows[:, :1]], faces.albums["blur"][rows[:, 1:]]
    yield "1 clean and 3 blurred", people, np.hstack(mixed)
    for name, burst in (("sharp", faces.bursts(112, 3)), ("poor", faces.bursts(28, 6))):
        who = np.concatenate([everyone, np.arange(len(ALBUMS), len(burst))])
        for size in (1, 3, burst.shape[1]):
            yield f"{name} burst, {size}", who, burst[who, :size]
    for size in (1, 6):
        who = len(ALBUMS) + np.arange(len(faces.frontals))
        yield f"CFP frontals, {size}", who, faces.frontals[:, :size]


def measure(
    faces: Faces, name: str, shape: tuple[int, int], rounds: int, only: str
) -> dict[str, str]:
    counts: dict[str, list[np.ndarray]] = defaultdict(list)
    for seed in range(rounds):
        random = np.random.default_rng(seed)
        members = random.permutation(SOUND)[: shape[0]]
        data = faces.enrol(members, shape[1])
        decider = Decider.option(name).fit(data)
        assert isinstance(decider, Calibrated)
        pooling = Pooling.of(data.gallery, data.subjects, data.unrecognisable)
        enrolled = np.isin(np.arange(len(ALBUMS)), members) * shape[1]
        for label, who, frames in sets(faces, enrolled, random):
            if not re.search(only, label):
                continue
            count, size, width = frames.shape
            probes = pooling.probes(data.gallery, frames.reshape(-1, width), [size] * count)
            searches = Searches(probes, np.arange(count), np.zeros(count, bool))
            made, mated = decider.decide(searches), np.isin(who, members)
            missed = ~made.accepted | (members[made.hits.subject] != who)
            # The same sets, as if their mean were one photo.
            naive = decider.decide(replace(searches, probes=replace(probes, gain=0 * probes.gain)))
            errors = made.accepted[~mated], missed[mated], naive.accepted[~mated]
            aside = probes.someone_else.reshape(count, size)
            errors += (aside[:, -1] if "intruder" in label else aside.ravel(),)
            counts[label].append(np.array([(each.sum(), len(each)) for each in errors]))
    totals = {label: np.sum(each, axis=0) for label, each in counts.items()}
    rates = {
        label: 100 * total[:, 0] / np.maximum(total[:, 1], 1) for label, total in totals.items()
    }
    return {
        label: "{:.1f} / {:.1f} ({:.1f}; {:.1f})".format(*each) for label, each in rates.items()
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="save the vectors here")
    parser.add_argument("--decider", default="adapted")
    parser.add_argument("--rounds", type=int, default=20, help="random galleries of each kind")
    parser.add_argument("--only", default="", metavar="PATTERN", help="of the rows to measure")
    arguments = parser.parse_args()
    print(
        "In brackets: the FPIR at a single photo's threshold; and the frames set aside as\n"
        "someone else's, or with an intruder, the intruders who were."
    )
    for matcher in ("MS1M", "SFace"):
        vectors = Faces(matcher, arguments.keep)
        columns = [
            measure(vectors, arguments.decider, shape, arguments.rounds, arguments.only)
            for shape in GALLERIES
        ]
        print(f"\n| {matcher} | {' | '.join(f'{n} x {k}' for n, k in GALLERIES)} |")
        for row in columns[0]:
            print(f"| {row} | {' | '.join(column[row] for column in columns)} |", flush=True)
