"""The three IR ResNets, and Park et al.'s VGG19, which shares their head."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from osrank.matchers.networks import Backbone

STAGES = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 14, 3), 101: (3, 13, 30, 3)}
_WIDTHS = (64, 128, 256, 512)
_FLAT = 512 * 7 * 7

BlockShape = tuple[int, int, int]  # channels in, channels out, stride


def _stages(depth: int) -> Iterator[list[BlockShape]]:
    for before, width, count in zip((64, *_WIDTHS[:-1]), _WIDTHS, STAGES[depth], strict=True):
        yield [(before, width, 2)] + [(width, width, 1)] * (count - 1)


def _conv(inputs: int, outputs: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)


def _projection(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 1, 2, bias=False), nn.BatchNorm2d(outputs))


def _head(dropout: float, affine: bool) -> nn.Sequential:
    return nn.Sequential(
        nn.BatchNorm2d(512),
        nn.Dropout(dropout),
        nn.Flatten(),
        nn.Linear(_FLAT, 512),
        nn.BatchNorm1d(512, affine=affine),
    )


class _BodyBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, middle_norm: bool) -> None:
        super().__init__()
        self.stride = stride
        self.shortcut_layer = _projection(inputs, outputs) if inputs != outputs else None
        self.res_layer = nn.Sequential(
            nn.BatchNorm2d(inputs),
            _conv(inputs, outputs),
            *([nn.BatchNorm2d(outputs)] if middle_norm else []),
            nn.PReLU(outputs),
            _conv(outputs, outputs, stride),
            nn.BatchNorm2d(outputs),
        )

    def forward(self, maps: Tensor) -> Tensor:
        branch: Tensor = self.res_layer(maps)
        if self.shortcut_layer is None:
            return branch.add_(maps[:, :, :: self.stride, :: self.stride])
        return branch.add_(self.shortcut_layer(maps))


class IrNetwork(Backbone):
    """A network whose blocks are counted straight through its stages."""

    def __init__(self, depth: int, middle_norm: bool, head: nn.Module) -> None:
        super().__init__()
        self.input_layer = nn.Sequential(_conv(3, 64), nn.BatchNorm2d(64), nn.PReLU(64))
        self.body = nn.Sequential(
            *(_BodyBlock(*shape, middle_norm) for stage in _stages(depth) for shape in stage)
        )
        self.output_layer = head

    def forward(self, crops: Tensor) -> Tensor:
        vectors: Tensor = self.output_layer(self.body(self.input_layer(crops)))
        return vectors

    def trunk(self) -> list[nn.Module]:
        return list(self.body)


def adaface(depth: int) -> IrNetwork:
    return IrNetwork(depth, middle_norm=True, head=_head(0.4, affine=False))


def resnet50() -> IrNetwork:
    return IrNetwork(50, middle_norm=False, head=_head(0.5, affine=True))


class _LayerBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.bn1 = nn.BatchNorm2d(inputs)
        self.conv1 = _conv(inputs, outputs)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.prelu = nn.PReLU(outputs)
        self.conv2 = _conv(outputs, outputs, stride)
        self.bn3 = nn.BatchNorm2d(outputs)
        self.downsample = _projection(inputs, outputs) if stride == 2 else nn.Identity()

    def forward(self, maps: Tensor) -> Tensor:
        branch: Tensor = self.bn3(self.conv2(self.prelu(self.bn2(self.conv1(self.bn1(maps))))))
        return branch.add_(self.downsample(maps))


class IResNet(Backbone):
    """InsightFace's network, which CVLface's ArcFace uses too."""

    def __init__(self, depth: int) -> None:
        super().__init__()
        self.conv1 = _conv(3, 64)
        self.bn1 = nn.BatchNorm2d(64)
        self.prelu = nn.PReLU(64)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(*(_LayerBlock(*shape) for shape in stage)) for stage in _stages(depth)
        )
        self.bn2 = nn.BatchNorm2d(512)
        self.fc = nn.Linear(_FLAT, 512)
        self.features = nn.BatchNorm1d(512)

    def forward(self, crops: Tensor) -> Tensor:
        maps = self.prelu(self.bn1(self.conv1(crops)))
        maps = self.layer4(self.layer3(self.layer2(self.layer1(maps))))
        flat = self.bn2(maps).flatten(1)
        with torch.autocast(flat.device.type, enabled=False):  # as in InsightFace's own network
            vectors: Tensor = self.features(self.fc(flat.to(self.fc.weight.dtype)))
        return vectors

    def trunk(self) -> list[nn.Module]:
        return [*self.layer1, *self.layer2, *self.layer3, *self.layer4]


class Vgg19(Backbone):
    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential()
        before = 3
        for group, (count, width) in enumerate([(2, 64), (2, 128), (4, 256), (4, 512), (4, 512)]):
            if group:
                self.features.append(nn.MaxPool2d(2))
            for _ in range(count):
                self.features.append(nn.Conv2d(before, width, 3, padding=1))
                self.features.append(nn.BatchNorm2d(width)).append(nn.ReLU(inplace=True))
                before = width
        self.output_layer = _head(0.5, affine=True)

    def forward(self, crops: Tensor) -> Tensor:
        vectors: Tensor = self.output_layer(self.features(crops))
        return vectors

    def trunk(self) -> list[nn.Module]:
        return [self.features]

    def last_layers(self) -> list[nn.Module]:
        return list(self.features)[-6:]  # two convolutions, each with its BatchNorm and ReLU
