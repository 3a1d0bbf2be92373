"""Face networks: their settings, architectures and weights."""

from osrank.matchers.contract import Matcher
from osrank.matchers.network import MatcherInfo, Network
from osrank.matchers.settings import (
    Adaface,
    Arcface,
    Caface,
    Facenet,
    Mobilefacenet,
    Onnx,
    Resnet50,
    Saved,
    Sface,
    Simulated,
    Transface,
    Vgg19,
)

__all__ = [
    "Adaface",
    "Arcface",
    "Caface",
    "Facenet",
    "Matcher",
    "MatcherInfo",
    "Mobilefacenet",
    "Network",
    "Onnx",
    "Resnet50",
    "Saved",
    "Sface",
    "Simulated",
    "Transface",
    "Vgg19",
]
