"""Adam over one flat buffer.

For small networks this is several times as fast as torch.optim.Adam, whose first use also
imports torch's compiler. Being a module, it is saved and restored with its algorithm.
"""

import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn


class Adam(nn.Module):
    """Takes over the parameters' storage, so build it once they are on their device."""

    mean: Tensor
    square: Tensor
    steps: Tensor

    def __init__(
        self,
        parameters: Iterable[nn.Parameter],
        max_norm: float | None = None,
        betas: tuple[float, float] = (0.9, 0.999),
        epsilon: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__()
        self.max_norm, self.betas = max_norm, betas
        self.epsilon, self.weight_decay = epsilon, weight_decay
        trained = [parameter for parameter in parameters if parameter.requires_grad]
        self.weights = torch.cat([parameter.detach().flatten() for parameter in trained])
        self.gradient = torch.zeros_like(self.weights)
        sizes = [parameter.numel() for parameter in trained]
        for parameter, weights, gradient in zip(
            trained, self.weights.split(sizes), self.gradient.split(sizes), strict=True
        ):
            parameter.data = weights.view_as(parameter)
            parameter.grad = gradient.view_as(parameter)
        self.register_buffer("mean", torch.zeros_like(self.weights))
        self.register_buffer("square", torch.zeros_like(self.weights))
        self.register_buffer("steps", torch.zeros((), dtype=torch.int64))

    def step(self, rate: float) -> None:
        """Apply the gradient that has built up, then clear it."""
        gradient, (beta1, beta2) = self.gradient, self.betas
        if self.max_norm is not None:
            norm = float(torch.linalg.vector_norm(gradient))
            if norm > self.max_norm:
                gradient.mul_(self.max_norm / norm)
        steps = int(self.steps.add_(1))
        self.mean.lerp_(gradient, 1 - beta1)
        self.square.mul_(beta2).addcmul_(gradient, gradient, value=1 - beta2)
        if self.weight_decay:  # decoupled, as in AdamW
            self.weights.mul_(1 - rate * self.weight_decay)
        correction = math.sqrt(1 - beta2**steps)
        spread = self.square.sqrt().add_(self.epsilon * correction)
        self.weights.addcdiv_(self.mean, spread, value=-rate * correction / (1 - beta1**steps))
        gradient.zero_()

    def discard(self) -> None:
        """Clear the gradient without applying it."""
        self.gradient.zero_()
