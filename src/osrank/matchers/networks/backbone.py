"""What fine-tuning and freezing need from every network."""

from torch import Tensor, nn


class Backbone(nn.Module):
    """Maps preprocessed crops (N, 3, H, W) to raw vectors.

    A BatchNorm that is registered straight after a convolution must also run straight after it:
    `freezing` folds the two by that order.
    """

    def __init__(self) -> None:
        super().__init__()
        self.released_statistics: dict[str, Tensor] = {}  # kept to tell what tuning changed

    def trunk(self) -> list[nn.Module]:
        """The blocks whose 3 x 3 convolutions take adapters."""
        raise NotImplementedError

    def last_layers(self) -> list[nn.Module]:
        """What partial tuning trains."""
        return self.trunk()[-1:]
