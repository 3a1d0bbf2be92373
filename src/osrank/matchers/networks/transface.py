"""TransFace, a vision transformer that weighs each of its patches. CAFace uses its block too."""

from collections import OrderedDict

import torch
from torch import Tensor, nn
from torch.nn import functional

from osrank.matchers.networks import Backbone

SIZES = {"S": (512, 12), "B": (512, 24), "L": (768, 24)}  # width, blocks
_TOKENS = 144
_HEADS = 8
_EPSILON = 2e-5


def mlp(inputs: int, hidden: int, outputs: int, activation: type[nn.Module]) -> nn.Sequential:
    return nn.Sequential(
        OrderedDict(fc1=nn.Linear(inputs, hidden), act=activation(), fc2=nn.Linear(hidden, outputs))
    )


class _Attention(nn.Module):
    def __init__(self, width: int, qkv_bias: bool) -> None:
        super().__init__()
        self.qkv = nn.Linear(width, 3 * width, bias=qkv_bias)
        self.proj = nn.Linear(width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        query, key, value = self.qkv(tokens).unflatten(2, (3, _HEADS, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(query, key, value)
        mixed: Tensor = self.proj(attended.transpose(1, 2).flatten(2))
        return mixed


class Block(nn.Module):
    """Maps tokens (batch, count, width) to the same shape."""

    def __init__(self, width: int, activation: type[nn.Module], qkv_bias: bool) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(width)
        self.attn = _Attention(width, qkv_bias)
        self.norm2 = nn.LayerNorm(width)
        self.mlp = mlp(width, 4 * width, width, activation)

    def forward(self, tokens: Tensor) -> Tensor:
        attended: Tensor = self.attn(self.norm1(tokens))
        tokens = tokens + attended
        change: Tensor = self.mlp(self.norm2(tokens))
        return tokens + change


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
