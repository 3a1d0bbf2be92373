"""A tiny matcher that blur misleads, and drawn people for it to learn on."""

import cv2
import numpy as np

from osrank.matchers import Onnx
from osrank.training.settings import Distil
from tests.matchers.test_onnx_network import Graph

GRAIN = 0.3  # about its strength in a sharp picture
_SETTINGS = {"degraded": ["blur"], "epochs": 3, "epoch_images": 240, "batch_size": 8}
_SETTINGS |= {"learning_rate": 0.05}
LESSON = Distil(**_SETTINGS)
OVERRIDES = [f"finetune.{key}={value}" for key, value in _SETTINGS.items()]


def textures(people, photo=0):
    """Crops of 224 pixels: a symmetric pattern for each person, which varies with the photo."""

    def texture(person):
        own, today = (np.random.default_rng(seed) for seed in ([person], [person, 1, photo]))
        coarse = own.normal(size=(14, 7, 3)) + 0.5 * today.normal(size=(14, 7, 3))
        half = cv2.resize(coarse, (112, 224), interpolation=cv2.INTER_CUBIC) * 30
        half += cv2.resize(today.normal(0, 20, (112, 56, 1)), (112, 224))[..., None]
        return np.clip(128 + np.hstack([half, half[:, ::-1]]), 0, 255).astype(np.uint8)

    return np.stack([texture(person) for person in people])


def write_matcher(folder):
    """It reads the coarse pattern, and adds the fine grain's strength, which blur takes away."""
    g = Graph(("N", 3, 112, 112))
    kernels = np.zeros((4, 3, 3, 3))
    kernels[range(3), range(3)] = 1 / 9
    kernels[3] = np.outer([1, -2, 1], [1, -2, 1]) / 3
    x = g("Conv", "x", kernels, np.zeros(4), pads=[1] * 4)
    x = g("PRelu", x, np.reshape([1.0, 1, 1, -1], (4, 1, 1)))
    mixing = np.hstack([np.eye(3), np.ones((3, 1))]).reshape(3, 4, 1, 1)
    x = g("Conv", x, mixing, np.full(3, -GRAIN))
    x = g("Flatten", g("AveragePool", x, kernel_shape=[8, 8], strides=[8, 8]))
    g("MatMul", x, g.normal(588, 64))
    return Onnx(weights=g.save(folder / "tiny.onnx"), mean=127.5, precision="float32")


def write_people(folder, people, photos):
    for photo in range(photos):
        for person, crop in zip(people, textures(people, photo), strict=True):
            (folder / f"p{person}").mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(folder / f"p{person}/{photo}.bmp"), crop[::2, ::2, ::-1])
    return folder
