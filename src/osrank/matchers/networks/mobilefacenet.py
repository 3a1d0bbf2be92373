"""MobileFaceNet for crops 112 high and 96 wide."""

from collections import OrderedDict

from torch import Tensor, nn

from osrank.matchers.networks import Backbone

# Widening factor, channels out, blocks, and the first block's stride.
_GROUPS = ((2, 64, 5, 2), (4, 128, 1, 2), (2, 128, 6, 1), (4, 128, 1, 2), (2, 128, 2, 1))


def _unit(conv: nn.Conv2d, linear: bool = False) -> nn.Sequential:
    unit = nn.Sequential(OrderedDict(conv=conv, bn=nn.BatchNorm2d(conv.out_channels)))
    if not linear:
        unit.add_module("prelu", nn.PReLU(conv.out_channels))
    return unit


def _pointwise(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 1, bias=False)


def _depthwise(channels: int, stride: int) -> nn.Conv2d:
    return nn.Conv2d(channels, channels, 3, stride, padding=1, groups=channels, bias=False)


class _Bottleneck(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, widening: int) -> None:
        super().__init__()
        wide = inputs * widening
        self.residual = stride == 1 and inputs == outputs
        self.conv = nn.Sequential(
            *_unit(_pointwise(inputs, wide)),
            *_unit(_depthwise(wide, stride)),
            *_unit(_pointwise(wide, outputs), linear=True),
        )

    def forward(self, maps: Tensor) -> Tensor:
        branch: Tensor = self.conv(maps)
        return branch.add_(maps) if self.residual else branch


class MobileFaceNet(Backbone):
    def __init__(self) -> None:
        super().__init__()
        self.conv1 = _unit(nn.Conv2d(3, 64, 3, 2, padding=1, bias=False))
        self.dw_conv1 = _unit(_depthwise(64, 1))
        self.blocks = nn.Sequential()
        before = 64
        for widening, width, count, stride in _GROUPS:
            for index in range(count):
                self.blocks.append(_Bottleneck(before, width, 1 if index else stride, widening))
                before = width
        self.conv2 = _unit(_pointwise(128, 512))
        self.linear7 = _unit(nn.Conv2d(512, 512, (7, 6), groups=512, bias=False), linear=True)
        self.linear1 = _unit(_pointwise(512, 128), linear=True)

    def forward(self, crops: Tensor) -> Tensor:
        maps = self.blocks(self.dw_conv1(self.conv1(crops)))
        vectors: Tensor = self.linear1(self.linear7(self.conv2(maps)))
        return vectors.flatten(1)

    def trunk(self) -> list[nn.Module]:
        return list(self.blocks)
