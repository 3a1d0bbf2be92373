"""The architectures. Module names are those of the released files, so that loading is strict."""

from torch import nn


class Backbone(nn.Module):
    """Maps preprocessed crops (N, 3, H, W) to raw vectors, and names its layers for fine-tuning.

    A BatchNorm that is registered straight after a convolution must also run straight after it:
    `for_inference` folds the two by that order.
    """

    def trunk(self) -> list[nn.Module]:
        """The blocks whose 3 x 3 convolutions take adapters."""
        raise NotImplementedError

    def last_layers(self) -> list[nn.Module]:
        """What partial tuning trains."""
        return self.trunk()[-1:]
