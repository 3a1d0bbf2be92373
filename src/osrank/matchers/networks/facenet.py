"""FaceNet's InceptionResnetV1."""

from collections import OrderedDict

import torch
from torch import Tensor, nn
from torch.nn import functional

from osrank.matchers.networks import Backbone

_EPSILON = 1e-3

Kernel = int | tuple[int, int]


def _unit(
    inputs: int, kernel: Kernel, outputs: int, stride: int = 1, padded: bool = True
) -> nn.Sequential:
    """Convolution, BatchNorm and ReLU. A unit with stride 2 is never padded."""
    shape = (kernel, kernel) if isinstance(kernel, int) else kernel
    padding = (shape[0] // 2, shape[1] // 2) if padded and stride == 1 else (0, 0)
    conv = nn.Conv2d(inputs, outputs, shape, stride, padding, bias=False)
    return nn.Sequential(
        OrderedDict(conv=conv, bn=nn.BatchNorm2d(outputs, _EPSILON), relu=nn.ReLU(inplace=True))
    )


def _branch(inputs: int, *steps: tuple[Kernel, int], last_stride: int = 1) -> nn.Module:
    """A unit for each (kernel, channels out). A lone unit has no index in its keys."""
    units = []
    for number, (kernel, outputs) in enumerate(steps, 1):
        units.append(_unit(inputs, kernel, outputs, last_stride if number == len(steps) else 1))
        inputs = outputs
    return nn.Sequential(*units) if len(units) > 1 else units[0]


class _Branches(nn.Module):
    def __init__(self, *branches: nn.Module) -> None:
        super().__init__()
        self.names = [f"branch{index}" for index in range(len(branches))]
        for name, branch in zip(self.names, branches, strict=True):
            self.add_module(name, branch)

    def forward(self, maps: Tensor) -> Tensor:
        return torch.cat([getattr(self, name)(maps) for name in self.names], dim=1)


class _Residual(_Branches):
    def __init__(
        self, width: int, inner: int, kernels: list[list[Kernel]], scale: float, relu: bool = True
    ) -> None:
        super().__init__(*(_branch(width, *((k, inner) for k in row)) for row in kernels))
        self.conv2d = nn.Conv2d(inner * len(kernels), width, 1)
        self.scale, self.relu = scale, relu

    def forward(self, maps: Tensor) -> Tensor:
        summed = maps.add(self.conv2d(super().forward(maps)), alpha=self.scale)
        return summed.relu_() if self.relu else summed


def _reduction(inputs: int, *branches: list[tuple[Kernel, int]]) -> _Branches:
    strided = (_branch(inputs, *steps, last_stride=2) for steps in branches)
    return _Branches(*strided, nn.MaxPool2d(3, 2))


class FaceNet(Backbone):
    """Gives the vector before the authors' final scaling to unit length."""

    def __init__(self) -> None:
        super().__init__()
        self.conv2d_1a = _unit(3, 3, 32, stride=2)
        self.conv2d_2a = _unit(32, 3, 32, padded=False)
        self.conv2d_2b = _unit(32, 3, 64)
        self.conv2d_3b = _unit(64, 1, 80)
        self.conv2d_4a = _unit(80, 3, 192, padded=False)
        self.conv2d_4b = _unit(192, 3, 256, stride=2)
        self.repeat_1 = nn.Sequential(
            *(_Residual(256, 32, [[1], [1, 3], [1, 3, 3]], 0.17) for _ in range(5))
        )
        self.mixed_6a = _reduction(256, [(3, 384)], [(1, 192), (3, 192), (3, 256)])
        self.repeat_2 = nn.Sequential(
            *(_Residual(896, 128, [[1], [1, (1, 7), (7, 1)]], 0.1) for _ in range(10))
        )
        self.mixed_7a = _reduction(
            896, [(1, 256), (3, 384)], [(1, 256), (3, 256)], [(1, 256), (3, 256), (3, 256)]
        )
        crossed: list[list[Kernel]] = [[1], [1, (1, 3), (3, 1)]]
        self.repeat_3 = nn.Sequential(*(_Residual(1792, 192, crossed, 0.2) for _ in range(5)))
        self.block8 = _Residual(1792, 192, crossed, 1.0, relu=False)
        self.dropout = nn.Dropout(0.6)
        self.last_linear = nn.Linear(1792, 512, bias=False)
        self.last_bn = nn.BatchNorm1d(512, _EPSILON)

    def forward(self, crops: Tensor) -> Tensor:
        maps = functional.max_pool2d(self.conv2d_2b(self.conv2d_2a(self.conv2d_1a(crops))), 3, 2)
        maps = self.conv2d_4b(self.conv2d_4a(self.conv2d_3b(maps)))
        for block in self.trunk():
            maps = block(maps)
        vectors: Tensor = self.last_bn(self.last_linear(self.dropout(maps.mean((2, 3)))))
        return vectors

    def trunk(self) -> list[nn.Module]:
        middle = [self.mixed_6a, self.repeat_2, self.mixed_7a]
        return [self.repeat_1, *middle, self.repeat_3, self.block8]
