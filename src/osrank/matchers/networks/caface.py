"""CAFace: a style code for each image, and the network that fuses one subject's images."""

import torch
from torch import Tensor, nn

from osrank.matchers.networks.ir import IResNet, IrNetwork
from osrank.matchers.networks.transface import Block, mlp

_CHANNELS = 128 + 256  # of the two feature maps that give the style
_CODE = 64
_TOKEN = 2 * _CODE  # the style code, then the length code
_CLUSTERS = 4


class _StyleCode(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.cfc = nn.Parameter(torch.empty(_CHANNELS, 2))
        self.relu = nn.PReLU()
        self.linear = nn.Linear(_CHANNELS, _CODE)
        self.bn = nn.BatchNorm1d(_CODE)

    def forward(self, styles: Tensor) -> Tensor:
        """Codes from each channel's mean and standard deviation, (N, 384, 2)."""
        codes: Tensor = self.bn(self.linear(self.relu((styles * self.cfc).sum(2))))
        return codes


class _LengthCode(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.empty(()))
        self.pe = nn.Buffer(torch.empty(61, _CODE))
        self.norm_bn = nn.BatchNorm1d(1, affine=False)

    def forward(self, lengths: Tensor) -> Tensor:
        rows = (10 * self.norm_bn(lengths)[:, 0].clamp(-3, 3)).long() + 30  # rounds towards zero
        return self.pe[rows] * self.scale


class _Assignment(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm_tokens = nn.LayerNorm(_TOKEN)
        self.norm_x = nn.LayerNorm(_TOKEN)
        self.assign = nn.ModuleDict({n: nn.Linear(_TOKEN, _TOKEN) for n in ("q_proj", "k_proj")})

    def forward(self, groups: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Each cluster's share of each image (4, N), and each cluster's style."""
        tokens = self.norm_x(tokens)
        queries = self.assign["q_proj"](self.norm_tokens(groups))
        shares = (queries @ self.assign["k_proj"](tokens).T / _TOKEN**0.5).softmax(0)
        shares = shares / shares.sum(1, keepdim=True).clamp(min=1)
        return shares, shares @ tokens


class _Clustering(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.group_token = nn.Parameter(torch.empty(1, _CLUSTERS, _TOKEN))
        self.blocks = nn.Sequential(*(Block(_TOKEN, nn.GELU, qkv_bias=True) for _ in range(2)))
        self.cluster_block = _Assignment()

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """The shares, and a description of each cluster (4, 256)."""
        groups = self.group_token[0]
        in_context = self.blocks(torch.cat([tokens, groups])[None])[0, : len(tokens)]
        shares, styles = self.cluster_block(groups, in_context)
        return shares, torch.cat([groups, styles], dim=1)


class _Mixer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.skip_connect_gate = nn.Parameter(torch.empty(()))
        self.ln = nn.LayerNorm(2 * _TOKEN)
        self.tokens_mlp_block = mlp(_CLUSTERS, 2 * _CLUSTERS, _CLUSTERS, nn.GELU)
        self.channels_mlp_block = mlp(2 * _TOKEN, _TOKEN, 2 * _TOKEN, nn.GELU)

    def forward(self, clusters: Tensor) -> Tensor:
        across: Tensor = self.tokens_mlp_block(self.ln(clusters).T).T
        clusters = self.skip_connect_gate * clusters + across
        within: Tensor = self.channels_mlp_block(self.ln(clusters))
        return clusters + within


class Aggregator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.style_maker = _StyleCode()
        self.norm_emb = _LengthCode()
        confidence = nn.Sequential(_Mixer(), _Mixer(), mlp(2 * _TOKEN, 2 * _TOKEN, 512, nn.GELU))
        self.fusion_net = nn.ModuleDict({"clustering_layer": _Clustering(), "conf_mlp": confidence})

    def forward(self, features: Tensor) -> Tensor:
        """One raw vector from a subject's rows, each a raw vector and then its style code."""
        vectors, codes = features[:, :-_CODE], features[:, -_CODE:]
        lengths = vectors.norm(dim=1, keepdim=True)
        tokens = torch.cat([codes, self.norm_emb(lengths)], dim=1)
        shares, clusters = self.fusion_net["clustering_layer"](tokens)
        weights = self.fusion_net["conf_mlp"](clusters).softmax(0)
        fused: Tensor = (weights * (shares @ (vectors / (lengths + 1e-5)))).sum(0)
        return fused


class Styled(nn.Module):
    """A 101-layer backbone whose raw vectors are followed by their style codes."""

    def __init__(self, backbone: nn.Module, style_maker: nn.Module) -> None:
        super().__init__()
        self.to_stage_2, self.stage_3, self.rest = _split(backbone)
        self.style_maker = style_maker

    def forward(self, crops: Tensor) -> Tensor:
        early = self.to_stage_2(crops)
        late = self.stage_3(early)
        styles = [torch.stack([m.mean((2, 3)), m.std((2, 3))], dim=2) for m in (early, late)]
        return torch.cat([self.rest(late), self.style_maker(torch.cat(styles, dim=1))], dim=1)


def _split(net: nn.Module) -> tuple[nn.Module, nn.Module, nn.Module]:
    """The backbone cut after its second and third stages."""
    chain = nn.Sequential
    if isinstance(net, IResNet):
        return (
            chain(net.conv1, net.bn1, net.prelu, net.layer1, net.layer2),
            net.layer3,
            chain(net.layer4, net.bn2, nn.Flatten(), net.fc, net.features),
        )
    assert isinstance(net, IrNetwork)
    blocks = net.trunk()
    return (
        chain(net.input_layer, *blocks[:16]),
        chain(*blocks[16:46]),
        chain(*blocks[46:], net.output_layer),
    )
