"""osrank's own matchers: the settings of each, and where its weights come from."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self, cast

from pydantic import BeforeValidator, Field, model_validator

from osrank.core.errors import OsrankError
from osrank.core.hardware import Device
from osrank.core.parts import IN_CONF
from osrank.matchers.contract import (
    Layers,
    Matcher,
    Name,
    TorchMatcher,
    WeightedMatcher,
    nothing_to_tune,
)
from osrank.matchers.deltas import Changes
from osrank.matchers.network import Crop, Engine, Preprocessing
from osrank.matchers.onnx_scaling import INSIGHTFACE, graph_scaling
from osrank.matchers.weights import (
    MODEL_YAML,
    Layout,
    Release,
    Weights,
    cvlface_order,
    digests_beside,
    expect_layout,
    weights_digest,
)

if TYPE_CHECKING:
    from torch import nn

_UPPER_CASE = BeforeValidator(lambda value: value.upper() if isinstance(value, str) else value)
ChannelOrder = Annotated[Literal["RGB", "BGR"], _UPPER_CASE]

_RESEARCH = "MIT code; no separate terms for the weights, so treat them as research-only"
_PARK_ET_AL = "linked from the README of https://github.com/1ho0jin1/OSFI-by-FineTuning"


class Saved(Matcher):
    """Whatever made a dataset's saved vectors."""

    takes = "saved vectors"
    kind: str = "saved"


class Simulated(Matcher):
    """How well the simulator's vectors tell subjects apart."""

    takes = "simulated vectors"
    kind: str = "simulated"
    quality: float = Field(default=IN_CONF, gt=0, le=1)

    @model_validator(mode="after")
    def _says_simulated(self) -> Self:
        if not self.label.startswith("sim"):
            raise ValueError("its name must start with 'sim', so that nobody takes it for real")
        return self


class Released(WeightedMatcher):
    """A published network, with the user's copy of its weights or else the authors' on the hub."""

    source: ClassVar[str]  # where to get the weights
    licence: ClassVar[str]
    releases: ClassVar[tuple[Release, ...]] = ()
    preprocessing: ClassVar[Preprocessing] = Preprocessing()
    trained_on: ClassVar[str] = ""  # empty where releases differ

    weights: Path | None = IN_CONF

    def find_weights(self) -> Weights:
        if self.weights:
            path, training_set = self.weights.expanduser().absolute(), self.trained_on
        else:
            path, training_set = self.download()
        sha256 = weights_digest(path, f"it should be {self.source}")
        return Weights(path, sha256, self.preprocessing, training_set, extra=digests_beside(path))

    def download(self) -> tuple[Path, str]:
        """The weights from the hub, and what they were trained on."""
        if not self.releases:
            raise OsrankError(
                f"matcher={self.kind} has no weights on the hub; get {self.source} "
                f"(licence: {self.licence}) and set matcher.weights=FILE"
            )
        return self.releases[0].download(self.kind), self.releases[0].training_set


class _InOnnxRuntime(Released):
    def engine(self, weights: Weights, changes: Changes, device: Device) -> Engine:
        from osrank.matchers.onnx_engine import build_onnx

        return build_onnx(weights.path, weights.preprocessing, device, changes, self.precision)

    def check_tunable(self, layers: Layers) -> None:
        super().check_tunable(layers)
        self._try_tuning(layers)

    def tunable(self) -> tuple["nn.Module", Preprocessing]:
        from osrank.matchers.onnx_network import OnnxNetwork

        weights = self.find_weights()
        exact = self.changed(precision="float32").engine(weights, {}, "cpu")
        network = OnnxNetwork(weights.path)
        network.check(exact)
        return network, cast(Preprocessing, exact.preprocessing)


class Onnx(_InOnnxRuntime):
    """Any ONNX face model. Without `mean` and `std`, its graph decides the scaling."""

    source, licence = "any ONNX face model", "the model's own"

    kind: str = "onnx"
    weights: Path
    channel_order: ChannelOrder = IN_CONF
    mean: float | None = IN_CONF
    std: float | None = Field(default=IN_CONF, gt=0)
    crop: Crop = IN_CONF
    training_set: Name | None = IN_CONF

    @property
    def trained_crop(self) -> Crop:  # type: ignore[override]
        return self.crop

    def find_weights(self) -> Weights:
        weights = super().find_weights()
        if self.mean is None and self.std is None:
            mean, std = graph_scaling(weights.path, weights.sha256)
        else:
            mean = INSIGHTFACE.mean if self.mean is None else self.mean
            std = self.std or INSIGHTFACE.std
        feed = Preprocessing(112, self.channel_order, mean, std)
        return replace(weights, preprocessing=feed, order_reason="from matcher.channel_order")


class Sface(_InOnnxRuntime):
    releases = (
        Release(
            "opencv/face_recognition_sface",
            "face_recognition_sface_2021dec.onnx",
            revision="3d7082438a6e4551e840c9b2bb60b71e8da4b524",
            sha256="0ba9fbfa01b5270c96627c4ef784da859931e02f04419c829e83484087c34e79",
        ),
    )
    source = f"{releases[0].filename} from https://huggingface.co/{releases[0].repo}"
    licence = "Apache-2.0"
    preprocessing = Preprocessing(mean=0, std=1)

    kind: str = "sface"


class _InPytorch(TorchMatcher, Released):
    """One of the architectures in `networks/`, told from its checkpoint's keys."""

    @property
    def label(self) -> str:
        """Such as `adaface`, `adaface_18` or `adaface+tuned`. The largest size has no suffix."""
        size = getattr(self, "size", None)
        sized = self.kind if size in (None, 100, 101, "L") else f"{self.kind}_{size}".lower()
        return (self.name or sized) + ("+tuned" if self.tuned else "")

    def find_weights(self) -> Weights:
        weights = super().find_weights()
        self._layout(weights)  # refuses another network's file
        return weights

    def engine(self, weights: Weights, changes: Changes, device: Device) -> Engine:
        if device == "cuda" or changes or self.style_width:
            return self._in_torch(weights, changes, device)
        from osrank.matchers.exported import build_exported

        def network() -> "nn.Module":
            from osrank.matchers.torch_engine import for_inference

            return for_inference(self._networks(weights, {})[0])

        key = [weights.sha256, getattr(self, "size", None)]
        return build_exported(network, weights.preprocessing, self.precision, key)

    def _in_torch(self, weights: Weights, changes: Changes, device: Device) -> Engine:
        """A tuned network is not exported, as a kept copy would hold traces of its subjects."""
        from osrank.matchers.networks.caface import Styled
        from osrank.matchers.torch_engine import for_inference, on_cpu

        backbone, aggregator = self._networks(weights, changes)
        backbone = for_inference(backbone)
        network = Styled(backbone, aggregator.style_maker) if aggregator else backbone
        engine = self._running(network, weights.preprocessing, device, known=True)
        # CAFace's fusion is too small to gain from a GPU.
        return replace(engine, fuse=partial(on_cpu, aggregator) if aggregator else None)

    def tunable(self) -> tuple["nn.Module", Preprocessing]:
        """For CAFace this is the backbone alone."""
        weights = self.find_weights()
        return self._networks(weights, {})[0], weights.preprocessing

    def _layout(self, weights: Weights) -> Layout:
        return expect_layout(type(self).model_fields["kind"].default, weights.path, self.source)

    def _networks(self, weights: Weights, changes: Changes) -> tuple[Any, Any]:
        from osrank.matchers.checkpoints import build_networks

        size = getattr(self, "size", None)
        return build_networks(weights.path, self._layout(weights), size, changes)


class _Ir(_InPytorch):
    """Networks with releases of several depths, and in either channel order."""

    size: Literal[18, 34, 50, 100, 101] | None = IN_CONF  # 100 and 101 name one network
    channel_order: ChannelOrder | None = IN_CONF

    def download(self) -> tuple[Path, str]:
        depth, wanted = 101 if self.size in (None, 100) else self.size, self.training_set or ""
        for release in self.releases:
            if release.depth == depth and wanted.lower() in ("", release.training_set):
                beside = [] if self.channel_order else [MODEL_YAML]
                return release.download(self.kind, beside), release.training_set
        offered = ", ".join(f"{release.depth} {release.training_set}" for release in self.releases)
        raise OsrankError(
            f"no hub release of {self.kind} is known with that matcher.size and "
            f"matcher.training_set; choose from {offered}, or set matcher.weights=FILE"
        )

    def find_weights(self) -> Weights:
        """AdaFace's RGB and BGR releases have the same keys, under different prefixes."""
        weights = super().find_weights()
        layout = self._layout(weights)
        if self.channel_order:
            return weights.in_order(self.channel_order, "from matcher.channel_order")
        if layout.prefix in ("model.net.", "net."):
            return weights.in_order(*cvlface_order(weights.path))
        if layout.kind == "arcface":
            return weights.in_order("RGB", "as InsightFace trains")
        if layout.prefix == "model.":
            return weights.in_order("BGR", "as AdaFace's own checkpoints were trained")
        raise OsrankError(
            f"{weights.path} is in neither AdaFace's layout (BGR) nor CVLface's (RGB), so its "
            "channel order is unknown; set matcher.channel_order=BGR or RGB"
        )


def _cvlface(loss: str, depth: int, *training_sets: str) -> tuple[Release, ...]:
    return tuple(
        Release(f"minchul/cvlface_{loss}_ir{depth}_{name}", depth=depth, training_set=name)
        for name in training_sets
    )


class Arcface(_Ir):
    releases = _cvlface("arcface", 101, "webface4m")
    source = (
        f"model.safetensors from https://huggingface.co/{releases[0].repo}, or a file linked from "
        "recognition/arcface_torch in https://github.com/deepinsight/insightface"
    )
    licence = "the training set's licence for CVLface; non-commercial research for InsightFace"

    kind: str = "arcface"


class Adaface(_Ir):
    releases = (
        replace(
            _cvlface("adaface", 101, "webface12m")[0],
            revision="54f602a0737bd1ee4a4e7e9fd089a485f397fefd",
            sha256="2ea535a43877bd3de8091903935c783ce335be66a9f8917fae9a7a18ae4bbf56",
        ),
        *_cvlface("adaface", 101, "webface4m", "ms1mv2", "ms1mv3"),
        *_cvlface("adaface", 50, "webface4m", "casia", "ms1mv2"),
        *_cvlface("adaface", 18, "webface4m", "vgg2", "casia"),
    )
    source = (
        f"model.safetensors from https://huggingface.co/{releases[0].repo}, or a .ckpt linked from "
        "the README of https://github.com/mk-minchul/AdaFace"
    )
    licence = "MIT code; the training set's licence for the weights"

    kind: str = "adaface"


class Facenet(_InPytorch):
    source = (
        "20180402-114759-vggface2.pt from release v2.2.9 of "
        "https://github.com/timesler/facenet-pytorch"
    )
    licence, trained_crop, trained_on = _RESEARCH, "box", "vggface2"

    kind: str = "facenet"
    input_size: int = Field(default=IN_CONF, ge=75, le=512)  # below 75 its last map is empty

    def find_weights(self) -> Weights:
        feed = Preprocessing(size=self.input_size, std=128)
        return replace(super().find_weights(), preprocessing=feed)


class Transface(_InPytorch):
    source = "a .pt file linked from the README of https://github.com/DanJun6737/TransFace"
    licence = "none stated, so treat the weights as research-only"

    kind: str = "transface"
    size: Annotated[Literal["S", "B", "L"], _UPPER_CASE] | None = IN_CONF

    def check_tunable(self, layers: Layers) -> None:
        super().check_tunable(layers)
        if layers in ("bn", "adapter"):
            raise nothing_to_tune(self.label, layers)


class Resnet50(_InPytorch):
    source = f"the ResNet-50 .chkpt file {_PARK_ET_AL}"
    licence, trained_crop, trained_on = _RESEARCH, "box", "vggface2"

    kind: str = "resnet50"


class Vgg19(_InPytorch):
    source = f"the VGG19 .chkpt file {_PARK_ET_AL}"
    licence, trained_crop, trained_on = _RESEARCH, "box", "vggface2"

    kind: str = "vgg19"


class Mobilefacenet(_InPytorch):
    source = "model/best/068.ckpt from https://github.com/Xiaoccer/MobileFaceNet_Pytorch"
    licence, trained_on = "trained on research-only data", "casia"
    preprocessing = Preprocessing(std=128, width=96)

    kind: str = "mobilefacenet"


class Caface(_InPytorch):
    source = (
        "CAFace_AdaFaceWebFace4M.ckpt, linked from the README of "
        "https://github.com/mk-minchul/caface"
    )
    licence, trained_on, style_width = _RESEARCH, "webface4m", 64
    preprocessing = Preprocessing(channel_order="BGR")

    kind: str = "caface"

    def find_weights(self) -> Weights:
        weights = super().find_weights()
        if self._layout(weights).backbone == "arcface":
            return weights.in_order("RGB", "as its iresnet backbone was trained")
        return weights
