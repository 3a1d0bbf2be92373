"""The transformer block that TransFace and CAFace share."""

from collections import OrderedDict

from torch import Tensor, nn
from torch.nn import functional

_HEADS = 8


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
