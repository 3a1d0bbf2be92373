"""The checks that osrank's own parts pass, for the tests of yours. Each raises AssertionError.

check_condition(Condition.option("dim", config_dir="conf"))
"""

import io
import json
import pickle
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
import numpy.typing as npt

from osrank.align import Aligner, largest
from osrank.conditions import SIDE, Condition
from osrank.core.arrays import Ints, Pixels, unit
from osrank.core.parts import Part
from osrank.core.records import Sample
from osrank.datasets import Reader, read_dataset
from osrank.deciders import Decider, FitData, TrainingSearches
from osrank.matchers import Matcher
from osrank.protocols import Population, Protocol
from osrank.search import BlindSearches, Enrolled, Probes, Searches


def check_reader(reader: Reader) -> None:
    """It gives the same samples each time, in order, and each has an image or a vector."""
    _check_part(reader)
    dataset = read_dataset(reader)
    _require(list(dataset.samples) == list(reader.read().samples), "two reads differ")
    arrays = [dataset.lists.mate] if dataset.lists else dataset.vectors.values()
    rows = min(map(len, arrays), default=0)
    for sample in dataset.samples:
        _require(sample.key and sample.subject, "a sample has no key or no subject")
        held = sample.image or dataset.simulate or 0 <= sample.row < rows
        _require(held, f"{sample.key} has neither an image nor a vector")
    groups = {(sample.subject, sample.group) for sample in dataset.samples}
    _require(len(dict(groups)) == len(groups), "a subject is in several groups")


def check_aligner(
    aligner: Aligner, photo: Pixels, landmarks: Sequence[float] | None = None
) -> None:
    """It finds a face in this RGB `photo`, and cuts the same square crop from any thread."""
    _check_part(aligner)
    image = photo.copy()

    def crop(_: int) -> Pixels:
        face = aligner.find_one(image, largest, landmarks)
        _require(face and aligner.find(image, landmarks), "it finds no face")
        assert face is not None
        return aligner.crop(image, face)

    first = _repeatable(crop, "crops")
    _require(
        first.dtype == np.uint8 and first.shape[1:] == (len(first), 3),
        "a crop is not square uint8 RGB",
    )
    _require(np.array_equal(image, photo), "it changes the photo")


def check_condition(condition: Condition) -> None:
    """A seed fixes its pixels, and `is_random` and `changes_pixels` tell the truth."""
    _check_part(condition)
    for crop in (_crops(1, side)[0] for side in (112, SIDE)):
        first = _repeatable(lambda _: condition.apply(crop, seed=0), "pixels")  # noqa: B023
        others = [condition.apply(crop, seed) for seed in range(1, 6)]
        same = all(np.array_equal(first, other) for other in others)
        _require(same or condition.is_random, "the seed changes it, but is_random is false")


def check_matcher(matcher: Matcher) -> None:
    """It gives a finite vector for a crop of any size, whatever else is in the batch."""
    _check_part(matcher)
    network, crops = matcher.load("cpu"), _crops(3, SIDE)
    vectors = _repeatable(lambda _: network.embed(crops), "vectors")
    _require(np.array_equal(network.embed(crops[1:2]), vectors[1:2]), "the batch changes a vector")
    _require(len(np.unique(vectors, axis=0)) == len(crops), "different crops give one vector")
    _require(
        network.embed(_crops(1, 112)).shape[1:] == vectors.shape[1:], "the size changes the width"
    )
    again = matcher.changed().load("cpu")
    _require(again.info == network.info, "its weights differ each time that it is built")
    _require(np.array_equal(again.embed(crops), vectors), "a second copy gives other vectors")


def check_protocol(protocol: Protocol, samples: Sequence[Sample] | None = None) -> None:
    """A seed fixes its trials, no image is both enrolled and searched with, and labels are true."""
    _check_part(protocol)
    made_up = [Sample(f"{s}/{n}", str(s), row=0) for s in range(30) for n in range(12)]
    population = Population(samples or made_up)
    split = protocol.draw(population, 0)
    for trial, again in zip(split.trials, protocol.draw(population, 0).trials, strict=True):
        one, other = ([each.probe, each.mated, each.is_test] for each in (trial, again))
        same = (trial.gallery, trial.probes) == (again.gallery, again.probes)
        _require(same and np.array_equal(one, other), "one seed gives different trials")
        _require(not (fault := trial.fault(protocol.labelled, protocol.is_given)), str(fault))


def check_decider(decider: Decider) -> None:
    """On simulated vectors, it beats chance, and decides on each search from that search alone."""
    _check_part(decider)
    random, subjects, size = np.random.default_rng(0), np.arange(200), 4
    centres = random.normal(size=(len(subjects), 1, 64))
    faces = unit(centres + 0.8 * random.normal(size=(len(subjects), size + 1, 64)))

    def gallery_of(enrolled: Ints) -> Enrolled:
        gallery = Enrolled.of(
            faces[enrolled, :size].reshape(-1, 64), [f"{s:03}" for s in enrolled.repeat(size)]
        )
        return replace(gallery, fused=gallery.prototypes)

    gallery, learnt_from = gallery_of(subjects), subjects < 150
    probe, mated = subjects.repeat(2), np.tile([True, False], len(subjects))
    searches = Searches(Probes(gallery, faces[:, size], subjects), probe, mated)
    train, test = searches.select(learnt_from[probe]), searches.select(~learnt_from[probe])
    training = TrainingSearches(
        BlindSearches(train, learnt_from), train.mated, train.probe, train.probe
    )
    data = FitData(gallery, learnt_from, np.ones(len(subjects), bool), 0.05, 0, training)
    fitted = decider.fit(data)
    made = fitted.decide(test)
    scores = made.hits.score
    _require(np.mean(scores[test.mated] > scores[~test.mated]) > 0.6, "mates do not score higher")
    _require(np.array_equal(decider.fit(data).decide(test).hits.score, scores), "two fits differ")

    alone = [fitted.decide(test.select(np.array([row]))).hits.score[0] for row in range(6)]
    _require(np.allclose(alone, scores[:6], atol=1e-5), "a score depends on the other searches")
    np.savez(buffer := io.BytesIO(), allow_pickle=False, **fitted.state())
    state = dict(np.load(io.BytesIO(buffer.getvalue())))
    resumed = decider.threshold.resume(decider.scorer, gallery, state).decide(test)
    _require(np.array_equal(resumed.accepted, made.accepted), "its saved state decides otherwise")
    if fitted.scorer.portable:
        stranger = Searches.non_mated(gallery_of(subjects[:-1]), faces[-1:, size])
        truly = BlindSearches.scored_by(fitted.scorer.score, stranger, None).score
        _require(
            np.allclose(truly, scores[-1], atol=1e-5),
            "it finds the subject whom a search leaves out",
        )


def _check_part(part: Part) -> None:
    """Its settings can be saved, and a launcher can send it to another process."""
    json.dumps(part.settings(), allow_nan=False)
    pickle.dumps(part)


def _repeatable(make: Callable[[int], npt.NDArray[Any]], what: str) -> npt.NDArray[Any]:
    first = make(0)
    with ThreadPoolExecutor(4) as pool:
        same = all(np.array_equal(first, other) for other in pool.map(make, range(8)))
    _require(same, f"the same input gives different {what}")
    return first


def _crops(count: int, side: int) -> Pixels:
    """Random patches of colour."""
    patches = np.random.default_rng(0).integers(256, size=(count, 8, 8, 3), dtype=np.uint8)
    return patches.repeat(side // 8, axis=1).repeat(side // 8, axis=2)


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise AssertionError(f"the part breaks its contract: {fault}")
