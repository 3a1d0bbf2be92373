"""Each step that takes `device`: on a GPU, on the same machine's CPU, and as a plain PyTorch loop.

Times are wall time, mostly the best of three runs after a first; in tuning, the second epoch.
IR-101's weights, the crops and the vectors are random, since speed does not depend on them.
"""

import argparse
import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch.nn import functional

from osrank import Gallery
from osrank.align import Yunet
from osrank.conditions import condition_named
from osrank.core.arrays import Pixels, Vectors, unit
from osrank.core.hardware import Device, gpu_name, thread_budget
from osrank.core.schema import MlpSettings
from osrank.matchers import Adaface, Matcher, Mobilefacenet, Onnx
from osrank.matchers.network import Preprocessing
from osrank.matchers.networks import ir
from osrank.matchers.tuning import select_layers
from osrank.search.enrolled import Enrolled
from osrank.search.ranks import rank_images
from osrank.training import RankDataModule, RankMLP
from osrank.training.datamodules import GalleryDataModule
from osrank.training.settings import BatchNorm, Distil, Finetuning, TrainerSettings
from osrank.training.trainer import fit, one_thread
from osrank.training.tuning import tune

SHARED = Path(__file__).resolve().parents[2] / "shared"
CASIA = Mobilefacenet(weights=SHARED / "models/mobilefacenet_casia.safetensors")
MS1M = Onnx(weights=SHARED / "models/mobilefacenet_ms1m.onnx")
YUNET = Yunet(weights=SHARED / "models/face_detection_yunet_2023mar.onnx")
RANDOM = np.random.default_rng(0)


def once(run: Callable[[], object]) -> float:
    started = time.perf_counter()
    run()
    return time.perf_counter() - started


def best(run: Callable[[], object]) -> float:
    run()
    return min(once(run) for _ in range(3))


def report(title: str, ours: float, **others: float) -> None:
    ratios = "; ".join(f"{name} {time:.3f} s, {time / ours:.2f}x" for name, time in others.items())
    print(f"{title}: {ours:.3f} s on the GPU; {ratios}", flush=True)


@torch.inference_mode()
def plain_loop(network: torch.nn.Module, feed: Preprocessing, half: bool, crops: Pixels) -> Vectors:
    """Batches of 256, scaled on the GPU. PyTorch's defaults use TF32."""
    layout, rows = torch.channels_last if half else torch.contiguous_format, []
    network.to("cuda", memory_format=layout)
    left = (feed.size - (feed.width or feed.size)) // 2
    for batch in torch.from_numpy(crops).split(256):
        pixels = batch.cuda()[:, :, left : feed.size - left].permute(0, 3, 1, 2)
        with torch.autocast("cuda", enabled=half):
            rows.append(network((pixels.contiguous(memory_format=layout) - feed.mean) / feed.std))
    return torch.cat(rows).float().cpu().numpy()


def embedding() -> None:
    torch.manual_seed(0)
    safetensors.torch.save_file(ir.adaface(101).state_dict(prefix="model.net."), "ir.safetensors")
    crops = RANDOM.integers(256, size=(4096, 112, 112, 3), dtype=np.uint8)
    matchers: dict[str, tuple[Matcher, int]] = {  # with the number of crops timed on the CPU
        "IR-101": (Adaface(weights=Path("ir.safetensors")), 256),
        "MobileFaceNet": (CASIA, 2048),
        "MobileFaceNet in ONNX": (MS1M, 2048),
    }
    for name, (matcher, few) in matchers.items():
        gpu, cpu, plain = matcher.load("cuda"), matcher.load("cpu"), matcher.tunable()
        exact = matcher.changed(precision="float32").load("cuda")
        report(
            f"4,096 crops, {name} in {gpu.precision} (CPU: {cpu.precision})",
            best(partial(gpu.embed, crops)),
            cpu=best(partial(cpu.embed, crops[:few])) * len(crops) / few,
            plain=best(partial(plain_loop, *plain, False, crops)),
            plain_autocast=best(partial(plain_loop, *plain, True, crops)),
            own_float32=best(partial(exact.embed, crops)),
        )


def photos() -> None:
    paths = sorted((SHARED / "lfw/images").glob("*/*.jpg"))[:400]
    for subject in {path.parent for path in paths}:
        shutil.copytree(subject, Path("photos", subject.name))
    Gallery("staff", matcher=MS1M, align=YUNET).enrol("photos", face="central")

    def many(device: Device) -> float:
        return best(partial(Gallery("staff", device=device).identify, *paths, face="central"))

    def cold(device: Device) -> float:
        words = [sys.executable, "-m", "osrank.cli", "identify", "staff", str(paths[0])]
        run = partial(subprocess.run, [*words, f"device={device}"], check=True, capture_output=True)
        return min(once(run), once(run))

    report("identify on 400 photos, MobileFaceNet in ONNX", many("cuda"), cpu=many("cpu"))
    report("identify on one photo, from a cold start", cold("cuda"), cpu=cold("cpu"))


def search() -> None:
    own, sizes = RANDOM.integers(45_000, size=2000), np.full(45_000, 4)
    centres = RANDOM.standard_normal((45_000, 512), "f4")
    probes, vectors = (
        unit(rows + RANDOM.standard_normal(rows.shape, "f4"))
        for rows in (centres[own], centres.repeat(4, axis=0))
    )

    def ranks(device: Device) -> float:
        return best(partial(rank_images, probes, Enrolled(vectors, sizes, device=device), own))

    def top_100() -> object:
        scores = torch.from_numpy(probes).cuda() @ torch.from_numpy(vectors).cuda().T
        return scores.topk(100).indices.cpu()

    title = "Exact ranks of 2,000 probes among 180,000"
    report(title, ranks("cuda"), cpu=ranks("cpu"), plain_top_100=best(top_100))


def rank_mlp() -> None:
    ranks, mated = RANDOM.integers(2, 2000, (7200, 3)), np.arange(7200) % 2 == 0

    def train(device: Device, epochs: int) -> None:
        with one_thread():
            data = RankDataModule(ranks, mated, test_share=0)
            fit(RankMLP(seed=0), data, TrainerSettings(), device, epochs)

    train("cuda", 1)
    gpu, cpu = (once(partial(train, d, MlpSettings().epochs)) for d in ("cuda", "cpu"))
    report("The rank MLP on 7,200 rows", gpu, cpu=cpu)


class Clock:
    """A tracker that notes when each epoch ends."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def log_metrics(self, metrics: object, step: int = 0) -> None:
        self.times.append(time.perf_counter())


def tuning() -> None:
    crops = RANDOM.integers(256, size=(512, 56, 56, 3), dtype=np.uint8).repeat(4, 1).repeat(4, 2)
    labels = np.arange(512) // 4

    def ours(settings: Finetuning, device: Device) -> float:
        job = CASIA, crops, list(map(str, labels)), settings, 0, Path(device), device
        tune(*job, clock := Clock(), degraded=list(map(condition_named, settings.degraded)))
        return clock.times[-1] - clock.times[-2]

    def plain(settings: BatchNorm) -> float:
        """The same batches and loss, with no curves, checkpoints or saved file."""
        network, feed = CASIA.tunable()
        select_layers(network.cuda(), "bn")
        classifier = torch.randn(128, 128, device="cuda", requires_grad=True)
        adam = torch.optim.Adam([classifier, *(p for p in network.parameters() if p.requires_grad)])
        batches = GalleryDataModule(crops, labels, feed, settings).train_dataloader()

        def epoch() -> None:
            for inputs, truth in ((x.cuda(), y.cuda()) for x, y in batches):
                scores = functional.normalize(network(inputs)) @ functional.normalize(classifier).T
                scores = scores - settings.margin * functional.one_hot(truth, 128)
                adam.zero_grad()
                functional.cross_entropy(settings.scale * scores, truth).backward()
                adam.step()
            torch.cuda.synchronize()

        epoch()
        return once(epoch)

    park, distil = BatchNorm(epochs=2), Distil(epochs=2, epoch_images=320)
    title = "An epoch of finetune=bn on 512 crops"
    report(title, ours(park, "cuda"), cpu=ours(park, "cpu"), plain=plain(park))
    report("20 steps of finetune=distil", ours(distil, "cuda"), cpu=ours(distil, "cpu"))


def main() -> None:
    parts = {each.__name__: each for each in (embedding, photos, search, rank_mlp, tuning)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, nargs="+", default=list(parts))
    chosen = parser.parse_args().only
    print(f"{gpu_name()}, {thread_budget()} threads, PyTorch {torch.__version__}")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ["OSRANK_CACHE"] = str(Path(folder, "cache"))
        for name in chosen:
            parts[name]()


if __name__ == "__main__":
    main()
