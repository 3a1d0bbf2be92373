"""Checkpoints with stand-in weights, in the layouts that their authors released."""

import importlib.util
import json
from functools import cache

import numpy as np

# The matcher that loads each golden, and the released file's name.
GOLDENS = {
    "facenet_vggface2": ("facenet", "20180402-114759-vggface2.pt"),
    "cvlface_adaface_ir18": ("adaface", "model.safetensors"),
    "cvlface_adaface_ir101": ("adaface", "model.safetensors"),
    "cvlface_arcface_ir101": ("arcface", "model.safetensors"),
    "adaface_ckpt_ir101": ("adaface", "adaface_ir101.ckpt"),
    "arcface_torch_iresnet18": ("arcface", "backbone.pth"),
    "arcface_torch_iresnet100": ("arcface", "backbone.pth"),
    "transface_s": ("transface", "transface_s.pt"),
    "transface_b": ("transface", "transface_b.pt"),
    "transface_l": ("transface", "transface_l.pt"),
    "osfi_resnet50": ("resnet50", "resnet50.chkpt"),
    "osfi_vgg19": ("vgg19", "vgg19.chkpt"),
    "caface": ("caface", "CAFace_AdaFaceWebFace4M.ckpt"),
}


@cache
def filler(shared):
    """The reference module that makes stand-in weights and images."""
    spec = importlib.util.spec_from_file_location("fill", shared / "matchers" / "fill.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def read_golden(shared, name):
    return json.loads((shared / "matchers" / "golden" / f"{name}.json").read_text())


def write_golden(shared, name, folder):
    """Write a golden's checkpoint under `folder`, unless it is there, and return its path."""
    import safetensors.torch
    import torch

    path = folder / name / GOLDENS[name][1]
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        save = safetensors.torch.save_file if path.suffix == ".safetensors" else torch.save
        save(filler(shared).make_checkpoint(read_golden(shared, name)), path)
    return path


def assert_close(got, want, tolerance=1e-4):
    """The goldens' measure: the largest error against the largest value."""
    want = np.asarray(want)
    assert np.shape(got) == want.shape
    assert np.abs(got - want).max() <= tolerance * np.abs(want).max()
