"""Muon (Jordan et al., 2024): hidden layers step along their momentum, made orthogonal.

torch.optim.Muon computes in bfloat16, which most processors do far more slowly than float32.
"""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from learner.adam import Adam

_MOMENTUM = 0.95
_NARROWEST = 16  # a narrower matrix is a head, which does better with Adam
_QUINTIC = (3.4445, -4.775, 2.0315)
_ADAMS_STEP = 0.2  # in root mean square, at a rate of 1


class Muon(Adam):
    """Matrices take steps `gain` times as large as Adam's would be. The rest is left to Adam."""

    momentum: Tensor

    def __init__(self, parameters: Iterable[nn.Parameter], gain: float, **adam: Any) -> None:
        super().__init__(parameters, **adam)
        self._gain = gain
        self.register_buffer("momentum", torch.zeros_like(self.weights))

    def step(self, rate: float) -> None:
        self.gather()
        momenta = self.momentum.split([parameter.numel() for parameter in self.trained])
        for (_, weights, gradient), flat in zip(self._views, momenta, strict=True):
            if weights.dim() < 2 or min(shape := weights.flatten(1).shape) < _NARROWEST:
                continue
            momentum = flat.view_as(weights).lerp_(gradient, 1 - _MOMENTUM)
            direction = orthogonalised(gradient.lerp(momentum, _MOMENTUM).flatten(1))  # Nesterov's
            size = rate * self._gain * _ADAMS_STEP * math.sqrt(max(shape))
            weights.sub_(direction.reshape_as(weights), alpha=size)
            gradient.zero_()
        super().step(rate)


def orthogonalised(matrix: Tensor) -> Tensor:
    """With its singular values brought near 1, by Newton-Schulz iterations."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    (a, b, c), x = _QUINTIC, matrix / (matrix.norm() + 1e-7)
    for _ in range(4):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
