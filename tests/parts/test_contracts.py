"""osrank's parts and the example's pass the same checks, and faulty parts fail them."""

import numpy as np
import pytest

from osrank import testing
from osrank.align import Aligner
from osrank.conditions import Condition
from osrank.core.options import HOME
from osrank.datasets import Dataset, Reader, Sample
from osrank.deciders import BestAccuracy, Decider, Scorer
from osrank.files.images import decode_image
from osrank.matchers import Matcher, Mobilefacenet, Onnx
from osrank.protocols import OpenSet, Protocol, Split, Trial
from tests.datasets import layouts
from tests.fixtures import drawn
from tests.fixtures.drawn import write_mobilefacenet, write_onnx


def own(group):
    return sorted(path.stem for path in HOME.glob(f"conf/{group}/*.yaml"))


@pytest.mark.parametrize(
    "name", [*sorted(set(own("condition")) - {"captured", "detect"}), "blur+noise", "grey", "dim"]
)
def test_conditions(lab, name):
    testing.check_condition(Condition.option(name, lab))


@pytest.mark.parametrize("name", [*own("decider"), "gap", "gap_lenient"])
def test_deciders(lab, name):
    decider = Decider.option(name, lab, mlp={"folds": 2}, false_match_rate=0.001)
    if name == "rank_mlp_tuned":
        decider = decider.changed(scorer=decider.scorer.changed(steps=1))
    testing.check_decider(decider)


@pytest.mark.parametrize("name", ["inout", "openset", "fewshot", "earliest"])
def test_protocols(lab, name):
    testing.check_protocol(Protocol.option(name, lab))


def test_readers(lab, booth, tmp_path):
    testing.check_reader(Reader.option("booth", lab, root=booth))
    testing.check_reader(Reader.option("simulated_mfad", scale=0.1))
    for write in (layouts.folders, layouts.manifest, layouts.morph):
        (tmp_path / write.__name__).mkdir()
        testing.check_reader(write(tmp_path / write.__name__))


def test_matchers(lab, tmp_path):
    testing.check_matcher(Matcher.option("mine", lab))
    testing.check_matcher(Onnx(weights=write_onnx(tmp_path / "m.onnx")))
    testing.check_matcher(Mobilefacenet(weights=write_mobilefacenet(tmp_path / "m.safetensors")))


@pytest.mark.parametrize("name", ["landmarks", "none", "middle"])
def test_aligners(lab, name):
    picture, points = drawn.picture("Ada", 0), tuple(drawn.LANDMARKS.values())
    testing.check_aligner(
        Aligner.option(name, lab), np.pad(picture, [(0, 9), (0, 20), (0, 0)]), points
    )


@pytest.mark.parametrize("name", ["yunet", "box"])
def test_aligners_that_detect(lab, shared, name):
    weights = shared / "models/face_detection_yunet_2023mar.onnx"
    photo = decode_image(min(shared.glob("lfw/images/*/*.jpg")).read_bytes())
    points = (105, 112, 147, 112, 126, 135, 108, 158, 144, 158)
    testing.check_aligner(Aligner.option(name, lab, weights=weights), photo, points)


class Unseeded(Condition):
    def transform(self, crop, random):
        return np.random.default_rng().permutation(crop)


class SaysItIsNotRandom(Condition):
    is_random = property(lambda self: False)

    def transform(self, crop, random):
        return random.permutation(crop)


class Constant(Matcher):
    def embed(self, crops):
        return np.ones((len(crops), 16))


class ComparesSearches(Scorer):
    def score(self, searches):
        matches = searches.by_prototype()
        return matches.scored(matches.score - matches.score.mean())


class MultipliesForItself(Scorer):
    def score(self, searches):
        matches, scores = searches.by_prototype(), searches.vectors @ searches.gallery.prototypes.T
        return matches.scored(matches.score + scores.max(axis=1) / 10)


class SearchesWithTheGallery(OpenSet):
    def draw(self, population, seed):
        gallery = list(population.subjects().values())
        return Split([Trial.searched_once(gallery, [population.probe("p", gallery[0][:1])])])


class Imageless(Reader):
    def read(self):
        return Dataset("none", [Sample("a", "a")])


@pytest.mark.parametrize(
    ("check", "part", "fault"),
    [
        (testing.check_condition, Unseeded(), "different pixels"),
        (testing.check_condition, SaysItIsNotRandom(), "is_random"),
        (testing.check_matcher, Constant(), "one vector"),
        (testing.check_decider, Decider(scorer=ComparesSearches()), "the other searches"),
        (
            testing.check_decider,
            Decider(scorer=MultipliesForItself(), threshold=BestAccuracy()),
            "leaves out",
        ),
        (testing.check_protocol, SearchesWithTheGallery(), "an image that it enrols"),
        (testing.check_reader, Imageless(), "neither an image nor a vector"),
    ],
)
def test_a_faulty_part_fails(check, part, fault):
    with pytest.raises(AssertionError, match=fault):
        check(part)


def test_any_module_is_fed_rgb_from_minus_one_to_one():
    matcher = Matcher.build({"_target_": "torch.nn.Flatten", "kind": "flat"})
    crop = np.random.default_rng(0).integers(256, size=(1, 112, 112, 3), dtype=np.uint8)
    expected = crop.transpose(0, 3, 1, 2).reshape(1, -1) / 127.5 - 1
    np.testing.assert_allclose(matcher.load("cpu").embed(crop), expected, atol=1e-6)
