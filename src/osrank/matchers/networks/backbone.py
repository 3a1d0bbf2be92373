"""What fine-tuning and inference need from every network."""

from torch import nn


class Backbone(nn.Module):
    """Maps preprocessed crops (N, 3, H, W) to raw vectors.

    A BatchNorm that is registered straight after a convolution must also run straight after it:
    `for_inference` folds the two by that order.
    """

    def trunk(self) -> list[nn.Module]:
        """The blocks whose 3 x 3 convolutions take adapters."""
        raise NotImplementedError

    def last_layers(self) -> list[nn.Module]:
        """What partial tuning trains."""
        return self.trunk()[-1:]
