"""Adam over one flat buffer.

For small networks this is several times as fast as torch.optim.Adam, whose first use also
imports torch's compiler. Being a module, it is saved and restored with its algorithm.
"""

import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from robots.errors import RunError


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
        given = dict.fromkeys(parameters)
        self.trained = [parameter for parameter in given if parameter.requires_grad]
        self._frozen = [parameter for parameter in given if not parameter.requires_grad]
        self.weights = torch.cat([parameter.detach().flatten() for parameter in self.trained])
        self.gradient = torch.zeros_like(self.weights)
        sizes = [parameter.numel() for parameter in self.trained]
        self._views = []
        for parameter, weights, gradient in zip(
            self.trained, self.weights.split(sizes), self.gradient.split(sizes), strict=True
        ):
            parameter.data = weights = weights.view_as(parameter)
            parameter.grad = gradient = gradient.view_as(parameter)
            self._views.append((parameter, weights, gradient))
        self.register_buffer("mean", torch.zeros_like(self.weights))
        self.register_buffer("square", torch.zeros_like(self.weights))
        self.register_buffer("steps", torch.zeros((), dtype=torch.int64))

    def step(self, rate: float) -> None:
        """Apply the gradient that has built up, then clear it."""
        self.gather()
        (beta1, beta2), steps = self.betas, int(self.steps.add_(1))
        correction = math.sqrt(1 - beta2**steps)
        size, kept = rate * correction / (1 - beta1**steps), 1 - rate * self.weight_decay
        self._move(size, self.epsilon * correction, kept)

    def _move(self, size: float, epsilon: float, kept: float) -> None:
        gradient, (beta1, beta2) = self.gradient, self.betas
        if self.max_norm is not None:
            norm = float(torch.linalg.vector_norm(gradient))
            if norm > self.max_norm:
                gradient.mul_(self.max_norm / norm)
        self.mean.lerp_(gradient, 1 - beta1)
        self.square.mul_(beta2).addcmul_(gradient, gradient, value=1 - beta2)
        if self.weight_decay:  # decoupled, as in AdamW
            self.weights.mul_(kept)
        self.weights.addcdiv_(self.mean, self.square.sqrt().add_(epsilon), value=-size)
        gradient.zero_()

    def discard(self) -> None:
        """Clear the gradient without applying it."""
        self.gather()
        self.gradient.zero_()

    def zero_grad(self, set_to_none: bool = True) -> None:
        self.discard()

    def gather(self) -> None:
        """Take back into the flat buffers whatever has been given other storage.

        A module's `zero_grad` does that to gradients, and cuDNN or a second optimiser to weights.
        """
        for parameter, weights, gradient in self._views:
            if parameter.data_ptr() != weights.data_ptr():
                if (parameter.device, parameter.dtype) != (weights.device, weights.dtype):
                    raise RunError(
                        f"a parameter went from {weights.dtype} on {weights.device} to "
                        f"{parameter.dtype} on {parameter.device}. Build its Adam after that."
                    )
                parameter.data = weights.copy_(parameter.data)
            if (grad := parameter.grad) is not gradient:
                parameter.grad = gradient.zero_() if grad is None else gradient.copy_(grad)
        if any(parameter.requires_grad for parameter in self._frozen):
            raise RunError(
                "a parameter was unfrozen, and its Adam cannot train it. Freeze it only after "
                "building the Adam, or use torch.optim."
            )
