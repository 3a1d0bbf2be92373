"""Distillation: a student learns to give a damaged face the teacher's vector of the clean one.

Only the first layers learn. They can undo damage, and are too few to memorise who is who.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, Self

import cv2
import numpy as np
import torch
from lightning.pytorch import LightningDataModule
from pytorch_optimizer import SOAP
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset

from osrank.conditions import SIDE, Condition, full_size
from osrank.core.arrays import Pixels, Vectors, unit
from osrank.core.hardware import batches, shared_pool
from osrank.core.hashing import generator
from osrank.matchers.blending import fit_gate, sharpness
from osrank.training.datamodules import Batch, EpochSampler, loader
from osrank.training.settings import Distil
from osrank.training.tuner import LOSS, Tuner

WARM_UP = 0.1  # of the steps; the rate then falls in a straight line to zero
GATE_IMAGES = 1600  # at most, of which every fourth is clean
MOST_SHARPENING = 4  # the amount of an unsharp mask
START_BATCHES = 8  # that the loss before training is measured on


class CameraDataModule(LightningDataModule):
    """Batches of damaged crops, with the `teacher`'s unit vectors of the clean ones.

    `teacher` embeds crops (N, S, S, 3). Order and pixels depend only on the seed and the epoch.
    """

    parts = 1  # that a batch comes in

    def __init__(
        self,
        crops: Pixels,
        teacher: Callable[[Pixels], Vectors],
        preprocessing: Callable[[Pixels], Vectors],
        settings: Distil,
        degraded: Sequence[Condition],
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.crops, self.teacher, self.preprocessing = crops, teacher, preprocessing
        self.settings, self.degraded, self.seed = settings, degraded, seed

    @cached_property
    def targets(self) -> Vectors:
        """A crop and its mirror image together give a better vector than either."""
        return unit(self.teacher(self.crops) + self.teacher(self.crops[:, :, ::-1]))

    def train_dataloader(self) -> DataLoader[Batch]:
        """Network inputs (batch, 3, H, W) and targets (batch, D)."""
        return loader(_Draws(self), EpochSampler(self._numbers))

    def examples(self, draws: Sequence[int]) -> tuple[Pixels, Pixels, Vectors]:
        """The clean crops of these draws, the same damaged, and their targets."""
        images = list(map(self._image, draws))
        made = shared_pool().map(self._example, draws, images)
        clean, damaged, mixed = map(list, zip(*made, strict=True))
        crops, targets = np.stack(clean), self.targets[images]
        if any(mixed):
            targets[mixed] = unit(self.teacher(crops[mixed]))
        return crops, np.stack(damaged), targets

    def _example(self, draw: int, image: int) -> tuple[Pixels, Pixels, bool]:
        """A clean crop, the same damaged, and whether it is a new face."""
        random = generator(self.seed, "camera", draw)
        crop, other = (
            full_size(np.ascontiguousarray(self.crops[each][:, :: random.choice([1, -1])]))
            for each in (image, random.integers(len(self.crops)))
        )
        mixed = random.random() < self.settings.mixed
        clean = new_face(crop, other, random) if mixed else crop
        condition = self.degraded[int(random.integers(len(self.degraded)))]
        return clean, full_size(condition.apply(clean, int(random.integers(2**63)))), mixed

    def _image(self, draw: int) -> int:
        """Every crop comes up once before any comes up again."""
        rounds, place = divmod(draw, len(self.crops))
        return int(generator(self.seed, "camera order", rounds).permutation(len(self.crops))[place])

    def _numbers(self, epoch: int) -> list[list[int]]:
        count = self.settings.epoch_images
        return list(batches(range(epoch * count, (epoch + 1) * count), self.settings.batch_size))


class _Draws(Dataset[Batch]):
    """Indexed by the numbers of one batch's draws."""

    def __init__(self, data: CameraDataModule) -> None:
        self.data = data

    def __getitem__(self, draws: list[int]) -> Batch:
        _, damaged, targets = self.data.examples(draws)
        return torch.from_numpy(self.data.preprocessing(damaged)), torch.from_numpy(targets)


def new_face(one: Pixels, other: Pixels, random: np.random.Generator) -> Pixels:
    """Two aligned faces laid over each other, or the top of one above the rest of the other.

    The teacher gives it a vector like any other face, so a small gallery teaches many more people.
    """
    rows = np.arange(SIDE)[:, None].repeat(SIDE, axis=1)
    if random.random() < 0.5:
        share = np.full(rows.shape, random.uniform(0.3, 0.7), np.float32)
    else:
        share = np.clip(0.5 + (random.uniform(80, 175) - rows) / 30, 0, 1).astype(np.float32)
    return np.asarray(cv2.blendLinear(one, other, share, 1 - share), np.uint8)


class Distiller(Tuner):
    """Trains `student` under one minus the cosine with the target, which it logs as `LOSS`."""

    settings: Distil

    def __init__(self, student: nn.Module, settings: Distil) -> None:
        super().__init__(student)
        self.settings = settings
        self.train()

    def train(self, mode: bool = True) -> Self:
        """The student keeps the teacher's statistics, and has no dropout."""
        super().train(mode)
        self.encoder.eval()
        return self

    def configure_optimizers(self) -> Any:
        # A released network's tensors differ in scale a hundredfold, so each has its own rate.
        rates = [p.detach().square().mean().sqrt().item() for p in self.learning]
        groups = [
            {"params": [parameter], "lr": self.settings.learning_rate * max(rate, 1e-3)}
            for parameter, rate in zip(self.learning, rates, strict=True)
        ]
        soap = SOAP(groups, betas=(0.9, 0.98), weight_decay=0, precondition_frequency=20)
        steps = self.trainer.estimated_stepping_batches

        def share(step: int) -> float:
            return min((step + 1) / (WARM_UP * steps), (steps - step) / ((1 - WARM_UP) * steps), 1)

        schedule = torch.optim.lr_scheduler.LambdaLR(soap, share)
        return [soap], [{"scheduler": schedule, "interval": "step"}]

    def forward(self, inputs: Tensor) -> Tensor:
        if not (self.settings.bfloat16 and _has_bfloat16(self.device)):
            return super().forward(inputs)
        with torch.autocast(self.device.type, torch.bfloat16):
            return super().forward(inputs).float()

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        def score(inputs: Tensor, targets: Tensor) -> tuple[Tensor]:
            return (_distance(self(inputs), targets).sum(),)

        on_cpu = self.device.type == "cpu"
        (total,) = self._summed_across_cores(score, *batch) if on_cpu else score(*batch)
        loss = total / len(batch[0])
        if not loss.isfinite():
            raise self._diverged()
        self.log(LOSS, loss, prog_bar=True, on_step=False, on_epoch=True, batch_size=len(batch[0]))
        return loss

    def measure_start(self, data: CameraDataModule) -> None:
        first = islice(data.train_dataloader(), START_BATCHES)
        losses = [_distance(self.embed(x.to(self.device)).cpu(), targets) for x, targets in first]
        self._record({LOSS: torch.cat(losses).mean().item()})

    def gate(self, data: CameraDataModule) -> Vectors:
        """When to trust the trained student, learnt from clean crops and from unused draws.

        A probe may be sharper than any enrolled photo, so sharpened crops go to the teacher.
        """
        count, size = min(GATE_IMAGES, self.settings.epoch_images), self.settings.batch_size
        random, parts = generator(data.seed, "gate"), []
        for draws in batches(range(-count, 0), size):
            clean, crops, targets = data.examples(draws)
            sharp = np.remainder(draws, 4) == 0
            crops[sharp] = clean[sharp]
            crops = np.stack([*crops, *(_sharpened(crop, random) for crop in clean[sharp])])
            inputs, teacher = data.preprocessing(crops), data.teacher(crops)
            student = self.embed(torch.from_numpy(inputs).to(self.device)).float().cpu().numpy()
            targets = np.vstack([targets, unit(teacher[len(targets) :])])
            parts.append((sharpness(inputs), teacher, student, targets))
        return fit_gate(*map(np.vstack, zip(*parts, strict=True)))


def _sharpened(crop: Pixels, random: np.random.Generator) -> Pixels:
    amount, soft = random.uniform(0, MOST_SHARPENING), cv2.GaussianBlur(crop, (0, 0), 1)
    return np.asarray(cv2.addWeighted(crop, 1 + amount, soft, -amount, 0), np.uint8)


def _distance(vectors: Tensor, targets: Tensor) -> Tensor:
    return 1 - functional.cosine_similarity(vectors, targets)


def _has_bfloat16(device: torch.device) -> bool:
    """Without instructions for it, it is slower than float32."""
    from osrank.files.compiled import has_bfloat16

    return has_bfloat16() if device.type == "cpu" else torch.cuda.is_bf16_supported(False)
