"""What a matcher is, and how a user's own `nn.Module` becomes one."""

import copy
import logging
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import asdict
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from osrank.core.arrays import Pixels, Vectors
from osrank.core.errors import OsrankError
from osrank.core.hardware import Device, gpu_name
from osrank.core.hashing import digest
from osrank.core.options import Config
from osrank.core.parts import IN_CONF, Adopted, Part
from osrank.core.records import Holding
from osrank.matchers.blending import blended
from osrank.matchers.deltas import GATE, Changes, open_delta
from osrank.matchers.network import Crop, Engine, MatcherInfo, Network, Preprocessing, one_at_a_time
from osrank.matchers.precision import Precision
from osrank.matchers.weights import Weights

if TYPE_CHECKING:
    from torch import nn

log = logging.getLogger(__name__)

Name = Annotated[str, Field(min_length=1)]
Layers = Literal["full", "partial", "adapter", "bn", "distil"]  # those that fine-tuning trains

_VERSION = 1  # raise it when the same weights and settings come to give other vectors


class Matcher(Part):
    """Name an `nn.Module` as `_target_`, or subclass this and write `embed`."""

    config_group = common = "matcher"
    takes: ClassVar[Holding] = "photos"  # what a dataset must hold
    trained_crop: ClassVar[Crop] = "template"  # it is given this crop unless another is chosen

    name: Name | None = IN_CONF

    def embed(self, crops: Pixels) -> Vectors:
        """Vectors (N, D) of aligned uint8 RGB crops (N, S, S, 3). Calls never overlap."""
        raise NotImplementedError(f"{type(self).__name__} must define embed(crops)")

    def load(self, device: Device) -> Network:
        """Cheap, so that a fully cached run builds no network."""
        if self.takes != "photos":
            raise OsrankError(
                f"matcher {self.label} stands for {self.takes} and cannot embed photos; choose a "
                "network, such as matcher=adaface or matcher=onnx matcher.weights=FILE"
            )
        fingerprint = digest(type(self).__qualname__, self.file_contents({"kind", "name"}))
        info = MatcherInfo(self.label, fingerprint, crop=self.trained_crop, code=self.code)
        # The vectors are copied, since a library may write each result into the same buffer.
        forward = one_at_a_time(lambda crops: np.array(self.embed(crops), np.float32))
        return Network(info, lambda: Engine(np.copy, forward))

    def check_tunable(self, layers: Layers) -> None:
        """Refuse, before any long work, if fine-tuning cannot train these layers."""
        raise OsrankError(
            f"matcher {self.label} cannot be fine-tuned, as osrank cannot see its layers; use "
            "photos with a PyTorch or ONNX network, such as matcher=adaface or matcher=sface"
        )

    def tunable(self) -> tuple["nn.Module", Preprocessing]:
        """A new copy of its network, in eval mode on the CPU, and how that is fed."""
        raise NotImplementedError

    @classmethod
    def adopt(cls, target: Callable[..., Any], config: Config, key: str) -> "Matcher":
        return Module.around(target, config, key)


class WeightedMatcher(Matcher):
    """A matcher that can be tuned, and is known by the content of its weights wherever they lie."""

    common = "network"
    style_width: ClassVar[int] = 0  # CAFace: columns that follow each vector

    mirror: bool = IN_CONF
    precision: Precision = IN_CONF
    tuned: Path | None = IN_CONF

    @property
    def label(self) -> str:
        return super().label + ("+tuned" if self.tuned else "")

    def check_tunable(self, layers: Layers) -> None:
        if self.tuned:
            raise OsrankError(
                f"matcher {self.label} is already tuned; leave matcher.tuned unset to tune its "
                "base weights afresh"
            )

    def _try_tuning(self, layers: Layers) -> None:
        """Only the network itself shows whether one that osrank does not know can be tuned."""
        from osrank.matchers.tuning import select_layers

        select_layers(self.tunable()[0], layers)

    @abstractmethod
    def find_weights(self) -> Weights: ...

    @abstractmethod
    def engine(self, weights: Weights, changes: Changes, device: Device) -> Engine: ...

    def load(self, device: Device) -> Network:
        weights = self.find_weights()
        delta = open_delta(self.tuned, weights.sha256) if self.tuned else None
        info = MatcherInfo(
            name=self.label,
            fingerprint=digest(
                _VERSION,
                weights.sha256,
                weights.extra,
                asdict(weights.preprocessing),
                self.mirror,
                getattr(self, "half", False),
                delta and delta.content,
            ),
            weights_sha256=weights.sha256,
            channel_order=weights.preprocessing.channel_order,
            crop=self.trained_crop,
            training_set=(getattr(self, "training_set", None) or weights.training_set).lower(),
            style_width=self.style_width,
            code=self.code,
            tuned_subjects=delta.subjects if delta else frozenset(),
            distilled=bool(delta and delta.distilled),
        )

        def build() -> Engine:
            if self.find_weights() != weights:  # or vectors would go under the old fingerprint
                raise OsrankError(
                    f"{weights.path} changed while it was in use; run the command again"
                )
            feed = weights.preprocessing
            order = f"{feed.channel_order} ({weights.order_reason})"
            log.debug(
                "Matcher %s takes %s as (pixel - %g) / %g", self.label, order, feed.mean, feed.std
            )
            if device == "cpu" and getattr(self, "half", False):
                log.warning("matcher.half has no effect on the CPU; see matcher.precision")
            changes = delta.tensors() if delta else {}
            gate, changed = changes.pop(GATE, None), partial(self.engine, weights, changes, device)
            if gate is None:
                return changed()
            return blended(self.engine(weights, {}, device), changed, gate, self.style_width)

        card = gpu_name() if device == "cuda" else None
        return Network(info, build, self.mirror, asked=(self.precision, card))


class TorchMatcher(WeightedMatcher):
    """A matcher that runs in PyTorch."""

    common = "pytorch"

    weights: Path | None = IN_CONF
    training_set: Name | None = IN_CONF
    half: bool = IN_CONF

    def _running(
        self, network: "nn.Module", feed: Preprocessing, device: Device, known: bool = False
    ) -> Engine:
        """A network that is not `known` to osrank runs as it is written, and in float32."""
        from osrank.matchers.gpu_engine import build_gpu
        from osrank.matchers.torch_engine import build_torch

        if device == "cpu":
            return build_torch(network, feed)
        choice = self.precision if known else "float32"
        return build_gpu(network, feed, "float16" if self.half else choice, static=known)


class Module(Adopted, TorchMatcher):
    """Any `nn.Module` from (N, 3, 112, 112), RGB from -1 to 1, to (N, D).

    It loads its own weights, or `weights` names a state dict for it.
    """

    def find_weights(self) -> Weights:
        _, tensor_digest = self._built
        own_settings = type(self).model_fields.keys() - self.config.keys()
        arguments = digest(self.file_contents(without=own_settings))
        path = self.weights or Path(self.label)
        return Weights(path, tensor_digest, Preprocessing(), extra=[arguments])

    def engine(self, weights: Weights, changes: Changes, device: Device) -> Engine:
        from osrank.matchers.checkpoints import merge_changes

        network, preprocessing = self.tunable()
        if changes:
            network.load_state_dict(merge_changes(network.state_dict(), changes))
        return self._running(network, preprocessing, device)

    def check_tunable(self, layers: Layers) -> None:
        super().check_tunable(layers)
        self._try_tuning(layers)

    def tunable(self) -> tuple["nn.Module", Preprocessing]:
        return copy.deepcopy(self._built[0]), Preprocessing()

    @cached_property
    def _built(self) -> tuple["nn.Module", str]:
        from osrank.matchers.checkpoints import own_module

        return own_module(self.config, self.weights)


def nothing_to_tune(matcher: str, layers: Layers) -> OsrankError:
    lacking = {"bn": "BatchNorm2d layers", "adapter": "3 x 3 convolutions to adapt"}
    return OsrankError(
        f"{matcher} has no {lacking.get(layers, 'weights')}, so finetune={layers} would train "
        "nothing; use finetune=partial or finetune=full"
    )
