"""What is known about each matcher before its weights are opened."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from osrank.matchers.preprocessing import Preprocessing
from osrank.matchers.settings import MatcherSettings, Onnx

_RESEARCH = "MIT code; no separate terms for the weights, so treat them as research-only"
_PAPER_2 = "linked from the README of https://github.com/1ho0jin1/OSFI-by-FineTuning"


@dataclass(frozen=True)
class Release:
    """Weights that their authors publish on the Hugging Face hub."""

    repo: str
    filename: str = "model.safetensors"
    depth: int | None = None
    training_set: str = ""


@dataclass(frozen=True)
class Spec:
    """One matcher: its input, what it was trained on, and where its weights come from."""

    source: str
    licence: str
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    crop: Literal["template", "box"] = "template"
    training_set: str = ""  # empty where releases differ
    releases: tuple[Release, ...] = ()  # the first that fits the settings is used
    style_width: int = 0


def _cvlface(loss: str, depth: int, *training_sets: str) -> tuple[Release, ...]:
    return tuple(
        Release(f"minchul/cvlface_{loss}_ir{depth}_{name}", depth=depth, training_set=name)
        for name in training_sets
    )


SPECS: Mapping[str, Spec] = {
    "onnx": Spec(source="any ONNX face model", licence="the model's own"),
    "sface": Spec(
        source="face_recognition_sface_2021dec.onnx from "
        "https://huggingface.co/opencv/face_recognition_sface",
        licence="Apache-2.0",
        preprocessing=Preprocessing(mean=0, std=1),
        releases=(Release("opencv/face_recognition_sface", "face_recognition_sface_2021dec.onnx"),),
    ),
    "facenet": Spec(
        source="20180402-114759-vggface2.pt from release v2.2.9 of "
        "https://github.com/timesler/facenet-pytorch",
        licence=_RESEARCH,
        preprocessing=Preprocessing(size=160, std=128),
        crop="box",
        training_set="vggface2",
    ),
    "arcface": Spec(
        source="model.safetensors from "
        "https://huggingface.co/minchul/cvlface_arcface_ir101_webface4m, or a file linked from "
        "recognition/arcface_torch in https://github.com/deepinsight/insightface",
        licence="the training set's licence for CVLface; non-commercial research for InsightFace",
        releases=_cvlface("arcface", 101, "webface4m"),
    ),
    "adaface": Spec(
        source="model.safetensors from "
        "https://huggingface.co/minchul/cvlface_adaface_ir101_webface12m, or a .ckpt linked from "
        "the README of https://github.com/mk-minchul/AdaFace",
        licence="MIT code; the training set's licence for the weights",
        releases=_cvlface("adaface", 101, "webface12m", "webface4m", "ms1mv2", "ms1mv3")
        + _cvlface("adaface", 18, "webface4m", "vgg2", "casia"),
    ),
    "transface": Spec(
        source="a .pt file linked from the README of https://github.com/DanJun6737/TransFace",
        licence="none stated, so treat the weights as research-only",
    ),
    "resnet50": Spec(
        source=f"the ResNet-50 .chkpt file {_PAPER_2}",
        licence=_RESEARCH,
        crop="box",
        training_set="vggface2",
    ),
    "vgg19": Spec(
        source=f"the VGG19 .chkpt file {_PAPER_2}",
        licence=_RESEARCH,
        crop="box",
        training_set="vggface2",
    ),
    "mobilefacenet": Spec(
        source="model/best/068.ckpt from https://github.com/Xiaoccer/MobileFaceNet_Pytorch",
        licence="trained on research-only data",
        preprocessing=Preprocessing(std=128, width=96),
        training_set="casia",
    ),
    "caface": Spec(
        source="CAFace_AdaFaceWebFace4M.ckpt, linked from the README of "
        "https://github.com/mk-minchul/caface",
        licence=_RESEARCH,
        preprocessing=Preprocessing(channel_order="BGR"),
        training_set="webface4m",
        style_width=64,
    ),
}


def trained_crop(settings: MatcherSettings) -> Literal["template", "box"]:
    """The crop that a matcher was trained on, and is given unless another is chosen."""
    if isinstance(settings, Onnx):
        return settings.crop
    return SPECS[settings.kind].crop if settings.kind in SPECS else "template"
