"""Probe conditions: damage done to an aligned crop, or photos that were taken a certain way."""

from osrank.conditions.camera import Camera
from osrank.conditions.contract import (
    SIDE,
    Captured,
    Chain,
    Condition,
    Detect,
    Original,
    condition_named,
    full_size,
)
from osrank.conditions.damage import Blur, Downsample, Jpeg, Motion, Noise, Turbulence

__all__ = [
    "SIDE",
    "Blur",
    "Camera",
    "Captured",
    "Chain",
    "Condition",
    "Detect",
    "Downsample",
    "Jpeg",
    "Motion",
    "Noise",
    "Original",
    "Turbulence",
    "condition_named",
    "full_size",
]
