"""Adam's step on a CPU as one compiled pass, where torch makes seven."""

import math

import numba
import numpy as np
import torch

from learner.adam import Adam
from learner.kernel.lanes import compiled

_NEGLIGIBLE = np.float32(1e-30)  # a dead unit's moments would end as subnormals, which are slow


class CompiledAdam(Adam):
    def _move(self, size: float, epsilon: float, kept: float) -> None:
        weights, gradient, mean, square = self.weights, self.gradient, self.mean, self.square
        arrays = weights.numpy(), gradient.numpy(), mean.numpy(), square.numpy()
        _move(*arrays, *self.betas, self.max_norm or math.inf, size, epsilon, kept)


def adam_for(device: torch.device) -> type[Adam]:
    return CompiledAdam if device.type == "cpu" else Adam


@compiled
def _move(
    weights: np.ndarray,
    gradient: np.ndarray,
    mean: np.ndarray,
    square: np.ndarray,
    beta1: float,
    beta2: float,
    max_norm: float,
    size: float,
    epsilon: float,
    kept: float,
) -> None:
    norm = _norm(gradient) if max_norm < math.inf else 0.0
    scale = np.float32(max_norm / norm if norm > max_norm else 1)
    mean_share, square_share = np.float32(1 - beta1), np.float32(1 - beta2)
    step, floor, keep = np.float32(size), np.float32(epsilon), np.float32(kept)
    for i in range(len(weights)):
        clipped = scale * gradient[i]
        first = mean[i] + mean_share * (clipped - mean[i])
        second = square[i] + square_share * (clipped * clipped - square[i])
        weights[i] = keep * weights[i] - step * first / (np.sqrt(second) + floor)
        mean[i] = np.float32(0) if abs(first) < _NEGLIGIBLE else first
        square[i] = np.float32(0) if second < _NEGLIGIBLE else second
        gradient[i] = 0


@numba.njit(cache=True, fastmath={"reassoc"})  # so that the sum is taken in a register's lanes
def _norm(values: np.ndarray) -> float:
    squares = np.float32(0)
    for i in range(len(values)):
        squares += values[i] * values[i]
    return math.sqrt(squares)
