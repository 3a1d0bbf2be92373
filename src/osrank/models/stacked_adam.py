"""Adam for a stack of models that do not all take the same number of steps."""

import torch
from torch import Tensor

BETAS = (0.9, 0.999)
EPSILON = 1e-8


class StackedAdam(torch.optim.Optimizer):
    """Each row of `weights` moves as it would under a torch.optim.Adam of its own."""

    def __init__(self, weights: torch.nn.Parameter, learning_rate: float) -> None:
        super().__init__([weights], {"lr": learning_rate})
        self.weights, self.rate = weights, learning_rate
        self.first, self.second = torch.zeros_like(weights), torch.zeros_like(weights)
        # 1 - beta ** steps for each model: the moving averages of a constant 1.
        self.corrections = weights.new_zeros(len(weights), 2)
        self.one, self.speeds = weights.new_ones(1), 1 - weights.new_tensor(BETAS)
        self.first_correction, self.second_correction = self.corrections.split(1, dim=1)

    def update(self, gradient: Tensor, resting: Tensor | None = None) -> None:
        """Take one step, apart from the models that the mask `resting` marks."""
        state = (self.weights, self.first, self.second, self.corrections)
        kept = [] if resting is None else [(part, part[resting]) for part in state]
        self.corrections.lerp_(self.one, self.speeds)
        self.first.lerp_(gradient, 1 - BETAS[0])
        self.second.lerp_(gradient.square(), 1 - BETAS[1])
        spread = self.second.div(self.second_correction).sqrt_().add_(EPSILON)
        self.weights.addcdiv_(self.first, spread.mul_(self.first_correction), value=-self.rate)
        for part, rows in kept:
            part[resting] = rows
