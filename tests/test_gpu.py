"""Each CUDA path against the CPU's. These run only where PyTorch finds a GPU."""

import gc
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import osrank
from osrank import Gallery, OsrankError
from osrank.align import Yunet
from osrank.conditions import condition_named
from osrank.core.arrays import unit
from osrank.files.images import decode_image
from osrank.matchers import Matcher, Mobilefacenet, Onnx, Sface
from osrank.matchers.contract import Module
from osrank.search import blocks
from osrank.search.enrolled import Enrolled
from osrank.search.ranks import rank_images
from osrank.training.settings import BatchNorm, Distil, Finetuning, TrainerSettings
from osrank.training.tuner import LOSS
from osrank.training.tuning import tune
from tests import commands
from tests.goldens import GOLDENS, write_golden
from tests.matchers import test_onnx_network as graphs
from tests.training import students
from tests.training.test_tune import Recorder

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

# The largest errors, as shares of a vector's length. TF32 would miss the first.
EXACT, HALF = 2e-5, 0.01
REAL = {
    "casia": (Mobilefacenet, "mobilefacenet_casia.safetensors"),
    "ms1m": (Onnx, "mobilefacenet_ms1m.onnx"),
    "sface": (Sface, "face_recognition_sface_2021dec.onnx"),
}
LARGE = [
    *("cvlface_adaface_ir101", "adaface_ckpt_ir101", "arcface_torch_iresnet100", "caface"),
    *("facenet_vggface2", "transface_s", "osfi_resnet50", "osfi_vgg19"),
]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def real(shared, name):
    kind, file = REAL[name]
    return kind(weights=shared / "models" / file)


@pytest.fixture(scope="module")
def networks(shared):
    yunet = Yunet(weights=shared / "models/face_detection_yunet_2023mar.onnx")
    return {"matcher": real(shared, "casia"), "align": yunet}


@pytest.fixture
def models(networks):
    return "matcher=mobilefacenet", *(f"{k}.weights={v.weights}" for k, v in networks.items())


@pytest.fixture(scope="module")
def faces(networks, few_photos):
    """72 real crops, and their subjects."""
    paths, aligner = sorted(few_photos.glob("*/*")), networks["align"]
    images = [decode_image(path.read_bytes()) for path in paths]
    crops = [aligner.crop(image, aligner.find(image, None)[0]) for image in images]
    return np.stack(crops), [path.parent.name for path in paths]


def error(found, wanted):
    assert found.shape == wanted.shape
    return (np.linalg.norm(found - wanted, axis=1) / np.linalg.norm(wanted, axis=1)).max()


def on_cpu(matcher, crops):
    return matcher.changed(precision="float32").load("cpu").embed(crops)


def in_float64(matcher, crops):
    network, feed = matcher.tunable()
    with torch.no_grad():
        return network.double()(torch.tensor(feed(crops)).double()).numpy()


def assert_agrees(matcher, crops, wanted):
    exact, fast = matcher.changed(precision="float32").load("cuda"), matcher.load("cuda")
    assert (exact.precision, fast.precision) == ("float32", "float16")
    assert error(exact.embed(crops), wanted) < EXACT
    assert error(fast.embed(crops), wanted) < HALF


@pytest.mark.parametrize("name", REAL)
def test_real_matchers(shared, faces, name):
    matcher = real(shared, name)
    reference = in_float64 if name == "casia" else on_cpu  # the others' own runtime
    assert_agrees(matcher, faces[0], reference(matcher, faces[0]))


@pytest.mark.parametrize(
    "name", ["cvlface_adaface_ir18", *(pytest.param(n, marks=pytest.mark.slow) for n in LARGE)]
)
def test_each_architecture(shared, faces, name, tmp_path):
    weights, crops = write_golden(shared, name, tmp_path), faces[0][:3]
    matcher = Matcher.option(GOLDENS[name][0], weights=weights)
    if name == "caface":  # its rows end in style codes, which are then fused
        cpu, gpu = matcher.load("cpu"), matcher.load("cuda")
        wanted = cpu.embed(crops)
        assert error(gpu.fuse(gpu.embed(crops))[None], cpu.fuse(wanted)[None]) < HALF
    else:
        wanted = in_float64(matcher, crops)
    assert_agrees(matcher, crops, wanted)
    weights.unlink()


def test_half_and_mirror(networks, faces):
    matcher = networks["matcher"].changed(mirror=True)
    half = matcher.changed(half=True, precision="float32").load("cuda")
    assert EXACT < error(half.embed(faces[0]), on_cpu(matcher, faces[0])) < HALF


@pytest.mark.parametrize("name", ["casia", "ms1m"])
def test_rows_do_not_depend_on_the_batch_or_callers(shared, faces, name):
    wanted, network = (
        real(shared, name).load("cuda").embed(faces[0]),
        real(shared, name).load("cuda"),
    )
    batches = [np.random.default_rng(size).integers(72, size=size) for size in range(1, 200, 9)]
    with ThreadPoolExecutor(8) as callers:
        found = list(callers.map(lambda rows: network.embed(faces[0][rows]), batches))
    assert np.array_equal(np.vstack(found), wanted[np.concatenate(batches)])


class Own(nn.Module):
    """It could not be recorded, nor take its channels last."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(3, 64, 7, 7), *(nn.Conv2d(64, 64, 3) for _ in "1234"))

    def forward(self, crops):
        assert not (crops.is_cuda and torch.backends.cudnn.allow_tf32)
        maps = self.layers(crops)
        return maps.view(len(maps), -1) * (1 if maps.isfinite().all() else 0)


def test_own_modules_stay_in_float32_beside_each_other(faces, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    matcher = Module.build({"_target_": f"{__name__}.Own", "kind": "own"})
    wanted, both = on_cpu(matcher, faces[0]), [matcher.load("cuda") for _ in range(2)]
    with ThreadPoolExecutor(4) as callers:
        found = list(callers.map(lambda network: network.embed(faces[0]), both * 30))
    assert error(np.vstack(found), np.vstack([wanted] * 60)) < EXACT
    assert torch.backends.cudnn.allow_tf32  # as the caller had it


@pytest.mark.parametrize("build", [graphs.residual, graphs.from_tensorflow, graphs.from_pytorch])
def test_onnx_graphs_run_in_pytorch(build, tmp_path):
    matcher = graphs.written(build, tmp_path).changed(precision="auto")
    assert_agrees(matcher, graphs.CROPS, on_cpu(matcher, graphs.CROPS))


def test_a_network_that_overflows_float16_runs_in_float32(tmp_path):
    def build(g):
        g("Flatten", g("Conv", "x", 1e6 * g.normal(4, 3, 4, 4), strides=[4, 4]))

    matcher = graphs.written(build, tmp_path).changed(precision="auto")
    network = matcher.load("cuda")
    assert network.precision == "float32"
    assert error(network.embed(graphs.CROPS), on_cpu(matcher, graphs.CROPS)) < EXACT


def test_a_full_gpu_is_named(networks):
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1e-5)
    try:
        with pytest.raises(OsrankError, match=r"too little free memory.*device=cpu"):
            networks["matcher"].load("cuda").check()
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


@pytest.fixture
def every_search_on_gpu(monkeypatch):
    monkeypatch.setattr(blocks, "GPU_PROBES", 1)
    monkeypatch.setattr(blocks, "GPU_PRODUCTS", 1)


@pytest.mark.parametrize("threads", ["1", "3", "16"])
def test_cosines_keep_float32_precision(threads, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", threads)
    monkeypatch.delattr(blocks, "_on_cpu")
    random = np.random.default_rng(0)
    probes, gallery = (unit(random.standard_normal((n, 512), "f4")) for n in (1700, 20_000))
    found = np.full((1700, 20_000), np.nan, np.float32)

    def keep(first, scores):
        found[first : first + len(scores)] = scores

    blocks.scan(probes, gallery, keep, "cuda")
    assert np.abs(found - probes.astype("f8") @ gallery.T).max() < 1e-6


def test_tied_ranks_are_the_cpus(every_search_on_gpu):
    random = np.random.default_rng(0)
    probes, vectors = (random.integers(-2, 3, (n, 8)).astype("f4") for n in (1200, 4000))
    own, sizes = random.integers(-1, 1000, 1200), np.full(1000, 4)
    cpu, gpu = (
        rank_images(probes, Enrolled(vectors, sizes, device=d), own) for d in ("cpu", "cuda")
    )
    np.testing.assert_equal(vars(gpu), vars(cpu))


@pytest.mark.parametrize("protocol", ["inout", "openset"])
def test_a_simulated_cell(protocol, every_search_on_gpu):
    cell = "group=cf", "condition=blur", f"protocol={protocol}"
    cpu, gpu = (osrank.run(*cell, f"device={d}", f"out={d}").table for d in ("cpu", "cuda"))
    learns = cpu.decider.str.startswith("rank_mlp")
    np.testing.assert_allclose(gpu.accuracy[~learns], cpu.accuracy[~learns], atol=0.003)
    np.testing.assert_allclose(gpu.auroc[learns], cpu.auroc[learns], atol=0.02)


def test_the_rank_mlp_in_float16():
    cell = "group=cf", "condition=blur", "decider=rank_mlp", "device=cuda"
    table = osrank.run(*cell, "trainer.precision=32-true,16-mixed").table
    assert table.auroc[1] == pytest.approx(table.auroc[0], abs=0.02)


def tuned(matcher, faces, settings, device, precision="32-true", **more):
    """The losses, and the tuned matcher."""
    trainer = TrainerSettings(trainer=TrainerSettings().trainer | {"precision": precision})
    exact, degraded = matcher.changed(precision="float32"), map(condition_named, settings.degraded)
    more |= {"trainer": trainer, "degraded": list(degraded)}
    done = tune(exact, *faces, settings, 0, Path("tuned"), device, **more)
    return np.array(done.curves[LOSS]), exact.changed(tuned=done.delta)


@pytest.mark.parametrize(
    ("name", "layers", "more"),
    [
        *(("casia", layers, {}) for layers in ("bn", "partial", "adapter", "full")),
        ("casia", "full", {"statistics": "batch"}),
        ("ms1m", "bn", {"micro_batch": 16}),
    ],
)
def test_fine_tuning_learns_what_the_cpu_learns(shared, faces, name, layers, more):
    matcher, settings = real(shared, name), Finetuning.option(layers, epochs=3, **more)
    faces = faces[0][:36], faces[1][:36]
    losses, on_the_cpu = tuned(matcher, faces, settings, "cpu")
    wanted = on_the_cpu.load("cpu").embed(faces[0])
    change = error(on_cpu(matcher, faces[0]), wanted)
    # Under float16, a step that the loss scaler skipped would show here.
    for precision, share in (("32-true", 0.1), ("16-mixed", 0.15), ("bf16-mixed", 0.4)):
        found, on_the_gpu = tuned(matcher, faces, settings, "cuda", precision)
        assert error(on_the_gpu.load("cuda").embed(faces[0]), wanted) < share * change
        assert np.abs(found - losses).max() < share * np.ptp(losses)


def test_a_matcher_outlives_an_earlier_one_and_a_tuning(tmp_path):
    matcher, crops = students.write_matcher(tmp_path), students.textures(range(8))
    earlier, network = matcher.load("cuda"), matcher.load("cuda")
    earlier.check()
    wanted = network.embed(crops)
    del earlier
    gc.collect()
    tuned(matcher, (crops, []), students.LESSON, "cuda")
    assert np.array_equal(network.embed(crops), wanted)


def test_a_stopped_tuning_is_resumed(networks, faces, tmp_path, monkeypatch):
    job = networks["matcher"], faces, BatchNorm(epochs=3), "cuda"
    wanted, _ = tuned(*job)
    (tmp_path / "again").mkdir()
    monkeypatch.chdir(tmp_path / "again")
    with pytest.raises(KeyboardInterrupt):
        tuned(*job, tracker=Recorder(stop_after=1))
    assert list(Path().rglob("checkpoint.safetensors"))
    np.testing.assert_allclose(tuned(*job)[0], wanted, rtol=0.01)


@pytest.mark.parametrize("name", ["casia", "ms1m"])
def test_a_student_learns_as_on_the_cpu_and_is_blended_alike(shared, faces, name):
    matcher, lesson = real(shared, name), Distil(epochs=3, epoch_images=160, degraded=["blur"])
    (wanted, _), (found, student) = (tuned(matcher, faces, lesson, d) for d in ("cpu", "cuda"))
    assert np.abs(found - wanted).max() < 0.2 * (wanted[0] - wanted[-1])

    blurred = [condition_named("blur").apply(crop, 0) for crop in faces[0]]
    crops = np.stack([*faces[0], *blurred])
    blended, teacher = on_cpu(student, crops), on_cpu(matcher, crops)
    assert set((blended == teacher).all(axis=1)) == {True, False}
    assert_agrees(student.changed(precision="auto"), crops, blended)


@pytest.mark.parametrize(("enrolled", "searched"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_a_gallery_moves_between_devices(networks, few_photos, enrolled, searched):
    gallery, probes = Gallery("g", device=enrolled, **networks), sorted(few_photos.glob("*/*"))
    gallery.enrol(few_photos, face="central")
    for _ in ("untuned", "tuned"):
        here = gallery.identify(*probes, face="central")
        there = Gallery("g", device=searched).identify(*probes, face="central")
        assert [each.subject for each in there] == [each.subject for each in here]
        assert sum(each.subject is not None for each in there) > 0 or gallery.info().tuning
        scores = [[each.candidates[0].score for each in answers] for answers in (here, there)]
        np.testing.assert_allclose(*scores, atol=2e-3)
        gallery.tune(BatchNorm(epochs=1))


def test_the_commands_enrol_and_identify(models, few_photos):
    done = commands.osrank("enrol", "g", few_photos, "--face", "central", *models, "device=cuda")
    assert done.returncode == 0, done.stderr
    done = commands.osrank(
        "identify", "g", few_photos, "--face", "central", "--json", "device=cuda"
    )
    named = [json.loads(line)["subject"] for line in done.stdout.splitlines()]
    assert named == [path.parent.name for path in sorted(few_photos.glob("*/*"))], done.stderr


def test_parallel_jobs_share_the_gpu_and_keep_its_vectors_apart(
    models, few_photos, empty_cache, tmp_path, monkeypatch
):
    sweep = "dataset=folders", f"dataset.root={few_photos}", *models, "condition=original,blur"
    sweep += "protocol=fewshot", "protocol.min_images=6", "decider=cosine"
    tables = [osrank.run(*sweep, f"device={d}", f"out={d}").table for d in ("auto", "cpu")]
    assert len(list(empty_cache.rglob("vectors-*.sqlite"))) == 2
    np.testing.assert_allclose(*(table.intra_class for table in tables), atol=0.1)

    monkeypatch.setenv("OSRANK_CACHE", str(tmp_path / "another"))
    jobs = "hydra/launcher=joblib", "hydra.launcher.n_jobs=2"
    done = commands.osrank("run", "-m", *sweep, *jobs, "out=parallel")
    assert done.returncode == 0, done.stderr
    assert Path("parallel/results.csv").read_bytes() == Path("auto/results.csv").read_bytes()
    assert all('"float16"' in path.read_text() for path in Path("parallel").rglob("result.json"))
