"""TransFace, a vision transformer that weighs each of its patches."""

from collections import OrderedDict

import torch
from torch import Tensor, nn

from osrank.matchers.networks.backbone import Backbone
from osrank.matchers.networks.transformer import Block

SIZES = {"S": (512, 12), "B": (512, 24), "L": (768, 24)}  # width, blocks
_TOKENS = 144
_EPSILON = 2e-5


class TransFace(Backbone):
    def __init__(self, size: str) -> None:
        super().__init__()
        width, depth = SIZES[size]
        self.pos_embed = nn.Parameter(torch.empty(1, _TOKENS, width))
        self.mask_token = nn.Parameter(torch.empty(1, 1, width))  # only pretraining uses it
        self.patch_embed = nn.Sequential(OrderedDict(proj=nn.Conv2d(3, width, 9, stride=9)))
        self.blocks = nn.Sequential(*(Block(width, nn.ReLU6, qkv_bias=False) for _ in range(depth)))
        self.norm = nn.LayerNorm(width)
        self.senet = nn.Sequential(
            nn.Linear(_TOKENS * width, _TOKENS, bias=False),
            nn.ReLU(),
            nn.Linear(_TOKENS, _TOKENS, bias=False),
            nn.Sigmoid(),
        )
        self.feature = nn.Sequential(
            nn.Linear(_TOKENS * width, width, bias=False),
            nn.BatchNorm1d(width, _EPSILON),
            nn.Linear(width, 512, bias=False),
            nn.BatchNorm1d(512, _EPSILON),
        )

    def forward(self, crops: Tensor) -> Tensor:
        patches = self.patch_embed(crops).flatten(2).transpose(1, 2)
        tokens = self.norm(self.blocks(patches + self.pos_embed))
        gates = self.senet(tokens.flatten(1))
        vectors: Tensor = self.feature((tokens * gates[:, :, None]).flatten(1))
        return vectors

    def trunk(self) -> list[nn.Module]:
        return list(self.blocks)
