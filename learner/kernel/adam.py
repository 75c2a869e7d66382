"""Adam's step on a CPU as one compiled pass, where torch makes seven."""

import numpy as np
import torch

from learner.adam import Adam
from learner.kernel.lanes import compiled

_NEGLIGIBLE = np.float32(1e-30)  # a dead unit's moments would end as subnormals, which are slow


class CompiledAdam(Adam):
    def _move(self, size: float, epsilon: float, kept: float) -> None:
        weights, gradient, mean, square = self.weights, self.gradient, self.mean, self.square
        rates = map(np.float32, (*(1 - beta for beta in self.betas), size, epsilon, kept))
        _move(weights.numpy(), gradient.numpy(), mean.numpy(), square.numpy(), *rates)


def adam_for(device: torch.device) -> type[Adam]:
    return CompiledAdam if device.type == "cpu" else Adam


@compiled
def _move(
    weights: np.ndarray,
    gradient: np.ndarray,
    mean: np.ndarray,
    square: np.ndarray,
    mean_share: np.float32,
    square_share: np.float32,
    size: np.float32,
    epsilon: np.float32,
    kept: np.float32,
) -> None:
    for i in range(len(weights)):
        first = mean[i] + mean_share * (gradient[i] - mean[i])
        second = square[i] + square_share * (gradient[i] * gradient[i] - square[i])
        weights[i] = kept * weights[i] - size * first / (np.sqrt(second) + epsilon)
        mean[i] = np.float32(0) if abs(first) < _NEGLIGIBLE else first
        square[i] = np.float32(0) if second < _NEGLIGIBLE else second
        gradient[i] = 0
