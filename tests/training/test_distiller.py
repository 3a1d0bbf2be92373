"""Distillation, on a tiny network and drawn pictures."""

import copy

import cv2
import numpy as np
import pytest
import torch
from torch import nn

from osrank.conditions import Blur, Camera
from osrank.core.arrays import lengths_of, unit
from osrank.matchers import Mobilefacenet, blending
from osrank.matchers.tuning import select_layers
from osrank.training import tuning
from osrank.training.distiller import Distiller
from osrank.training.fast_layers import Folded, speed_up
from osrank.training.settings import Distil
from osrank.training.tuner import LOSS
from tests.fixtures.drawn import write_mobilefacenet
from tests.training.students import LESSON, textures, write_matcher
from tests.training.test_tune import Recorder


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    return write_matcher(tmp_path_factory.mktemp("teacher"))


def distil(teacher, folder, tracker=None, settings=LESSON):
    crops = textures(range(40))
    return tuning.tune(teacher, crops, [], settings, 0, folder, "cpu", tracker, degraded=[Blur()])


@pytest.fixture(scope="module")
def student(teacher, tmp_path_factory):
    return distil(teacher, tmp_path_factory.mktemp("student"))


@pytest.fixture(scope="module")
def networks(teacher, student):
    return teacher.load("cpu"), teacher.changed(tuned=student.delta).load("cpu")


def blurred(crops):
    return np.stack([Blur().apply(crop, 0) for crop in crops])


def test_blurred_pictures_that_it_never_saw_come_nearer_to_their_clean_vectors(networks, student):
    crops = textures(range(100, 130))
    clean = unit(networks[0].embed(crops))
    before, after = (1 - np.vecdot(unit(each.embed(blurred(crops))), clean) for each in networks)
    assert after.mean() < 0.6 * before.mean()
    first, *_, last = student.curves["finetune/loss"]
    assert last < 0.6 * first


def test_sharp_pictures_keep_the_teachers_bits_and_never_build_the_student(
    teacher, student, monkeypatch
):
    built, engine = [], type(teacher).engine
    monkeypatch.setattr(
        type(teacher), "engine", lambda *given: built.append(bool(given[2])) or engine(*given)
    )
    crops, tuned = textures(range(100, 130)), teacher.changed(tuned=student.delta).load("cpu")
    assert np.array_equal(tuned.embed(crops), teacher.load("cpu").embed(crops))
    assert not any(built)
    tuned.embed(blurred(crops))
    assert sum(built) == 1


def test_a_restored_vector_keeps_the_length_that_shows_its_damage(networks):
    crops = blurred(textures(range(100, 105)))
    before, after = (each.embed(crops) for each in networks)
    assert not np.allclose(before, after, atol=1e-3)
    np.testing.assert_allclose(lengths_of(after), lengths_of(before), rtol=1e-5)


def test_an_interrupted_run_resumes_and_the_cores_change_no_bit(
    teacher, student, tmp_path, monkeypatch
):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    with pytest.raises(KeyboardInterrupt):
        distil(teacher, tmp_path, Recorder(stop_after=1))
    monkeypatch.setattr(Distiller, "measure_start", None)  # so it cannot start again
    resumed, whole = distil(teacher, tmp_path).curves[LOSS], student.curves[LOSS]
    assert resumed[:2] == whole[:2]
    assert resumed == pytest.approx(whole, rel=0.01)  # the optimiser's state then rounds otherwise


def test_a_pytorch_matcher_is_distilled_too(tmp_path):
    matcher = Mobilefacenet(weights=write_mobilefacenet(tmp_path / "m.safetensors"))
    brief = Distil(epochs=1, epoch_images=12, batch_size=4, degraded=("blur",))
    tuned = matcher.changed(tuned=distil(matcher, tmp_path, settings=brief).delta).load("cpu")
    assert tuned.info.distilled
    assert np.isfinite(tuned.embed(blurred(textures([0])))).all()


def test_the_fast_copy_has_the_same_gradients_and_is_written_back_whole():
    torch.manual_seed(0)
    network = nn.Sequential(
        *(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.PReLU(4)),
        *(nn.Conv2d(4, 4, 3, 2, 1, groups=4), nn.BatchNorm2d(4)),
        *(nn.Conv2d(4, 4, 1, bias=False), nn.BatchNorm2d(4), nn.Conv2d(4, 4, 1)),
    )
    network(torch.randn(9, 3, 9, 10) + 3)  # moves the statistics
    network[1].weight.data[0] = 0  # released networks have dead channels
    select_layers(network.eval(), "distil", max_weights=1000)
    plain, folded = copy.deepcopy(network), Folded(network)
    speed_up(folded.network)
    inputs = torch.randn(2, 3, 9, 10, requires_grad=True)
    found, expected = (
        torch.autograd.grad(each(inputs).square().sum(), inputs) for each in (folded.network, plain)
    )
    torch.testing.assert_close(found, expected)

    for parameter in folded.network.parameters():
        parameter.data += parameter.requires_grad * torch.randn_like(parameter)
    folded.write_back()
    changed = {key: value for key, value in network.named_parameters() if value.requires_grad}
    plain.load_state_dict(changed, strict=False)
    torch.testing.assert_close(plain(inputs), folded.network(inputs))


def test_only_the_first_layers_learn():
    layers = [nn.Conv2d(3, 4, 1), nn.Conv2d(4, 4, 3, groups=4), nn.Conv2d(4, 4, 1), nn.Linear(4, 1)]
    for most, expected in [(1, [0]), (27, [0]), (28, [0, 2]), (32, [0, 2, 3])]:
        select_layers(nn.Sequential(*layers), "distil", most)
        assert [at for at, layer in enumerate(layers) if layer.weight.requires_grad] == expected


def test_the_gate_learns_the_best_blend_and_ignores_brightness():
    crops = textures(range(60))
    sigmas = np.tile([0.1, 1, 3], 20)
    seen = [
        cv2.GaussianBlur(crop[::2, ::2], (0, 0), s) for crop, s in zip(crops, sigmas, strict=True)
    ]
    inputs = np.stack(seen).transpose(0, 3, 1, 2).astype(np.float32)
    best = np.tile([0, 0.5, 1], 20)
    teacher, student = np.eye(2, dtype=np.float32)[:, None].repeat(60, axis=1)
    targets = (1 - best[:, None]) * teacher + best[:, None] * student
    gate = blending.fit_gate(blending.sharpness(inputs), teacher, student, targets)
    for scaled in (inputs, inputs / 127.5 - 1):
        shares = blending.student_shares(blending.sharpness(scaled), gate)
        assert np.abs(shares - best).max() < 0.2
    assert np.isfinite(blending.sharpness(np.zeros((1, 3, 112, 96), np.float32))).all()


def test_the_gate_does_not_take_the_edges_of_blocks_for_detail():
    """The grain is given the blocks' power at each distance, and differs only in direction."""
    coarse = np.random.default_rng(0).normal(size=(40, 16, 16))
    blocks = coarse.repeat(7, axis=1).repeat(7, axis=2)
    ring = np.hypot(*np.meshgrid(*[np.fft.fftfreq(112, 1 / 112)] * 2)).round().astype(int)
    power = (np.abs(np.fft.fft2(blocks)) ** 2).mean(axis=0)
    even = (np.bincount(ring.ravel(), power.ravel()) / np.bincount(ring.ravel()))[ring]
    noise = np.fft.fft2(np.random.default_rng(1).normal(size=blocks.shape))
    grain = np.fft.ifft2(noise * np.sqrt(even)).real
    features = blending.sharpness(np.concatenate([grain, blocks])[:, None].repeat(3, axis=1))
    best = np.repeat([0.0, 1.0], 40)
    teacher, student = np.eye(2, dtype=np.float32)[:, None].repeat(80, axis=1)
    gate = blending.fit_gate(features, teacher, student, np.column_stack([1 - best, best]))
    assert np.abs(blending.student_shares(features, gate) - best).max() < blending.LEAST_SHARE


def test_the_camera_follows_its_seed_and_draws_mild_and_harsh_damage():
    (crop,) = textures([0])
    shots = [Camera().apply(crop, seed) for seed in range(40)]
    assert np.array_equal(shots[7], Camera().apply(crop, 7))
    detail = np.sort([cv2.Laplacian(shot[::2, ::2], cv2.CV_32F).std() for shot in shots])
    assert detail[-1] > 8 * detail[3]
