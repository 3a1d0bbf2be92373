"""`tune` on a generated MobileFaceNet and drawn pictures."""

import multiprocessing
import os
import signal
import stat
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import safetensors.numpy
import torch
from pydantic import ValidationError
from torch.nn.utils import get_total_norm

from osrank.conditions import condition_named
from osrank.core.errors import OsrankError
from osrank.matchers import Matcher
from osrank.matchers.settings import Onnx, Saved, Transface
from osrank.matchers.tuning import open_tunable
from osrank.metrics.clusters import cluster_metrics
from osrank.training import tuning
from osrank.training.fine_tuner import GalleryFineTuner
from osrank.training.settings import Adapter, BatchNorm, Full, NoTuning, Partial, TrainerSettings
from tests.goldens import GOLDENS, write_golden

SHORT = BatchNorm(epochs=3, batch_size=4, micro_batch=2)


class Recorder:
    """A tracker that can press Ctrl-C after an epoch."""

    def __init__(self, stop_after=None):
        self.steps, self.stop_after = [], stop_after

    def log_metrics(self, metrics, step=0):
        self.steps.append((step, dict(metrics)))
        if step == self.stop_after:
            raise KeyboardInterrupt


@pytest.fixture
def tune(mobile, faces, tmp_path):
    def call(settings=SHORT, **changes):
        usual = {"matcher": mobile, "crops": faces[0], "subjects": faces[1], "seed": 0}
        return tuning.tune(settings=settings, folder=tmp_path, device="cpu", **usual | changes)

    return call


@pytest.fixture(scope="module")
def undisturbed(mobile, faces, tmp_path_factory):
    tracker = Recorder()
    return tuning.tune(
        mobile, *faces, SHORT, 0, tmp_path_factory.mktemp("t"), "cpu", tracker
    ), tracker


@pytest.fixture
def epochs_trained(monkeypatch):
    """Filled with the number of each epoch that is really run."""
    epochs, finish = [], GalleryFineTuner.on_train_epoch_end

    def counting(tuner):
        epochs.append(tuner.current_epoch + 1)
        return finish(tuner)

    monkeypatch.setattr(GalleryFineTuner, "on_train_epoch_end", counting)
    return epochs


def assert_same(tuned, other):
    assert tuned.delta.read_bytes() == other.delta.read_bytes()
    assert tuned.curves == other.curves


def changed_by(settings, matcher, tune, monkeypatch, **changes):
    """The keys that training changed; checks that the saved file gives the trained network."""
    opened = []
    monkeypatch.setattr(
        tuning, "open_tunable", lambda m: opened.append(open_tunable(m)) or opened[0]
    )
    tuned = tune(settings, matcher=matcher, **changes)
    before, after = open_tunable(matcher).network.state_dict(), opened[0].network.state_dict()
    changed = {
        key
        for key, values in after.items()
        if not torch.equal(values, before.get(key, torch.zeros_like(values)))
    }
    crop = np.random.default_rng(0).integers(256, size=(1, 112, 112, 3), dtype=np.uint8)
    want = opened[0].network(torch.tensor(opened[0].preprocessing(crop))).detach().numpy()
    got = matcher.model_copy(update={"tuned": tuned.delta}).load("cpu").embed(crop)
    assert np.abs(got[:, :512] - want).max() < 1e-3 * np.abs(want).max()
    return changed, set(safetensors.numpy.load_file(tuned.delta))


def keys(network, layer=torch.nn.Module, under="", ends=("weight", "bias")):
    return {
        key
        for key in network.state_dict()
        for name, _, end in [key.rpartition(".")]
        if key.startswith(under) and end in ends and isinstance(network.get_submodule(name), layer)
    }


@pytest.mark.parametrize("statistics", ["frozen", "batch"])
@pytest.mark.parametrize("mode", [Full, Partial, Adapter, BatchNorm])
def test_all_else_stays_bit_for_bit(mode, statistics, mobile, tune, monkeypatch):
    network = open_tunable(mobile).network
    scope = {Partial: {"under": "blocks.14."}, BatchNorm: {"layer": torch.nn.BatchNorm2d}}
    expected = keys(network, **scope.get(mode, {}))
    if mode is Adapter:
        expected = {f"blocks.{block}.conv.3.adapter" for block in range(15)}
    elif statistics == "batch":
        expected |= keys(network, **scope.get(mode, {}), ends=("running_mean", "running_var"))
    changed, saved = changed_by(mode(epochs=1, statistics=statistics), mobile, tune, monkeypatch)
    if statistics == "batch":
        changed = {key for key in changed if not key.endswith("num_batches_tracked")}
    assert changed == saved == expected


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("arcface_torch_iresnet18", BatchNorm(epochs=1, head_bn=True)),
        *(
            pytest.param(name, mode(epochs=1), marks=pytest.mark.slow)
            for name in ("osfi_resnet50", "osfi_vgg19", "cvlface_adaface_ir18")
            for mode in (Full, Partial, Adapter, BatchNorm)
        ),
        *(
            pytest.param(name, mode(epochs=1), marks=pytest.mark.slow)
            for name, mode in [
                ("facenet_vggface2", BatchNorm),
                ("transface_s", Partial),
                ("caface", Partial),
            ]
        ),
    ],
)
def test_other_networks(name, settings, shared, faces, tune, monkeypatch, tmp_path):
    weights = write_golden(shared, name, tmp_path)
    matcher = Matcher.option(GOLDENS[name][0], weights=weights)
    two = {"crops": faces[0][1:3], "subjects": faces[1][1:3]}
    changed, saved = changed_by(settings, matcher, tune, monkeypatch, **two)
    weights.unlink()
    assert changed and changed <= saved
    assert not any("running" in key or "tracked" in key for key in changed)
    if getattr(settings, "head_bn", False):
        assert {"features.weight", "features.bias", "bn1.weight"} <= changed


def test_curves_start_from_the_untuned_matcher(undisturbed, mobile, faces):
    tuned, tracker = undisturbed
    labels = np.unique(faces[1], return_inverse=True)[1]
    for epoch, delta in [(0, None), (3, tuned.delta)]:
        vectors = mobile.model_copy(update={"tuned": delta}).load("cpu").embed(faces[0])
        expected = cluster_metrics(vectors, labels)
        for name in ("inter_class", "intra_class"):
            assert tuned.curves[f"finetune/{name}"][epoch] == pytest.approx(
                expected[name], abs=0.01
            )
    assert tuned.curves["finetune/intra_class"][3] < tuned.curves["finetune/intra_class"][0]
    assert [step for step, _ in tracker.steps] == [0, 1, 2, 3]
    for name, curve in tuned.curves.items():
        assert [metrics[name] for _, metrics in tracker.steps if name in metrics] == curve


@pytest.mark.parametrize(("stop_after", "damaged"), [(1, False), (3, False), (1, True)])
def test_an_interrupted_run_resumes_to_the_same_result(
    stop_after, damaged, tune, undisturbed, epochs_trained, tmp_path, warnings
):
    with pytest.raises(KeyboardInterrupt):
        tune(tracker=Recorder(stop_after))
    (checkpoint,) = tmp_path.glob("*/checkpoint.safetensors")
    if damaged:
        checkpoint.write_bytes(checkpoint.read_bytes()[:-4] + b"oops")
    tracker = Recorder()
    assert_same(tune(tracker=tracker), undisturbed[0])
    assert tracker.steps == undisturbed[1].steps
    assert epochs_trained == ([1, 1, 2, 3] if damaged else [1, 2, 3])
    assert ("damaged" in warnings.text) == damaged
    assert not checkpoint.exists()


@pytest.mark.slow
def test_a_killed_process_frees_the_lock_and_resumes(tune, mobile, faces, tmp_path, epochs_trained):
    settings = BatchNorm(epochs=12)
    request = (mobile, *faces, settings, 0, tmp_path, "cpu")
    child = multiprocessing.get_context("spawn").Process(target=tuning.tune, args=request)
    child.start()
    while child.is_alive() and not list(tmp_path.glob("*/checkpoint.safetensors")):
        time.sleep(0.01)
    child.kill()
    child.join()
    assert child.exitcode == -signal.SIGKILL
    resumed = tune(settings)
    assert epochs_trained[0] > 1
    assert_same(resumed, tuning.tune(mobile, *faces, settings, 0, tmp_path / "whole", "cpu"))


def test_equal_requests_train_once_even_at_the_same_time(tune, undisturbed, epochs_trained):
    together = threading.Barrier(2)

    def cell(tracker):
        together.wait()
        return tune(tracker=tracker)

    trackers = [Recorder(), Recorder()]
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(cell, trackers)
    assert first == second and epochs_trained == [1, 2, 3]
    assert trackers[0].steps == trackers[1].steps == undisturbed[1].steps


def test_threads_and_global_random_state_change_nothing(tune, undisturbed, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    torch.manual_seed(123)
    threads, state = torch.get_num_threads(), torch.get_rng_state()
    assert_same(tune(), undisturbed[0])
    assert torch.get_num_threads() == threads and torch.equal(torch.get_rng_state(), state)


def test_whatever_changes_the_result_gets_its_own_folder(tune, mobile, faces):
    crops, subjects, quick = faces[0][1:4], faces[1][1:4], Partial(epochs=1)
    retouched = crops.copy()
    retouched[2, 100, 100] ^= 1
    changes = [
        {},
        {"seed": 1},
        {"trainer": TrainerSettings(trainer={"max_epochs": 2})},
        *(
            {"settings": Partial(epochs=1, degraded=["x"]), "degraded": [condition_named(name)]}
            for name in ("blur", "noise")
        ),
        {"crops": retouched},
        {"subjects": subjects[::-1]},
        {"settings": Partial(epochs=1, loss="arcface")},
        {"matcher": mobile.model_copy(update={"mirror": True})},
    ]
    usual = {"settings": quick, "crops": crops, "subjects": subjects}
    assert len({tune(**usual | change).delta for change in changes}) == len(changes)


@pytest.mark.parametrize("name", ["tuned.safetensors", "finished.json"])
def test_a_damaged_result_is_made_again(name, tune, warnings):
    tuned = tune(Partial(epochs=1))
    saved, path = tuned.delta.read_bytes(), tuned.delta.with_name(name)
    os.truncate(path, path.stat().st_size - 1)
    assert tune(Partial(epochs=1)) == tuned and tuned.delta.read_bytes() == saved
    assert "damaged" in warnings.text


def test_the_files_are_private_and_hold_no_names(undisturbed, faces):
    folder = undisturbed[0].delta.parent
    for path in [folder, *folder.iterdir()]:
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0
        assert path.is_dir() or faces[1][0].encode() not in path.read_bytes()


@pytest.mark.parametrize(
    ("options", "epochs", "dtype"),
    [
        ({"max_steps": 3}, 2, torch.float32),
        ({"max_epochs": 1, "precision": "bf16-mixed"}, 1, torch.bfloat16),
        ({"max_epochs": 1, "precision": "64-true"}, 1, torch.float64),
        ({"max_epochs": 1, "gradient_clip_val": 1e-3}, 1, torch.float32),
    ],
)
def test_trainer_settings_take_effect(options, epochs, dtype, tune, mobile, faces, monkeypatch):
    norms, dtypes, step, forward = [], [], torch.optim.Adam.step, GalleryFineTuner.forward

    def stepping(adam, closure):
        step(adam, closure)
        norms.append(get_total_norm([p.grad for p in adam.param_groups[0]["params"]]))

    def watching(tuner, inputs):
        dtypes.append((features := forward(tuner, inputs)).dtype)
        return features

    monkeypatch.setattr(torch.optim.Adam, "step", stepping)
    monkeypatch.setattr(GalleryFineTuner, "forward", watching)
    tuned = tune(trainer=TrainerSettings(trainer=options))
    assert {len(curve) for curve in tuned.curves.values()} == {epochs + 1}
    assert len(norms) == options.get("max_steps", 2) and dtypes[-1] == dtype
    assert (max(norms) < 1.01e-3) == ("gradient_clip_val" in options)
    matcher = mobile.model_copy(update={"tuned": tuned.delta}).load("cpu")
    assert np.isfinite(matcher.embed(faces[0][:1])).all()


def test_running_out_of_memory_names_the_setting(tune, monkeypatch):
    def full(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(GalleryFineTuner, "training_step", full)
    with pytest.raises(OsrankError, match=r"lower finetune\.micro_batch"):
        tune()


def test_divergence_is_an_error_and_saves_nothing(tune, tmp_path):
    with pytest.raises(OsrankError, match=r"diverged.*lower finetune.learning_rate \(now 1e\+06"):
        tune(BatchNorm(learning_rate=1e6))
    assert not list(tmp_path.glob("*/*.safetensors"))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"matcher": Onnx(weights="absent.onnx", tuned="absent")}, "already tuned"),
        ({"matcher": Saved()}, "saved cannot be fine-tuned"),
        ({"matcher": Transface()}, "BatchNorm2d"),
        ({"settings": NoTuning()}, "tunes nothing"),
        ({"subjects": ["one"] * 6}, "two subjects"),
    ],
)
def test_refusals_come_before_any_work(change, words, tune, tmp_path):
    with pytest.raises(OsrankError, match=words):
        tune(**change)
    assert not list(tmp_path.iterdir())


def test_a_folder_that_cannot_be_made_is_named(mobile, faces, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OsrankError, match="cannot write"):
        tuning.tune(mobile, *faces, SHORT, 0, tmp_path / "file", "cpu")


def test_batch_statistics_cannot_be_accumulated():
    with pytest.raises(ValidationError, match="whole batches"):
        BatchNorm(statistics="batch", micro_batch=8)
