"""Forward and backward passes of an MLP on torch's own memory, with no autograd and no GIL.

BLAS makes the products. All that lies between two of them is one compiled pass over the rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numba
import numpy as np
from torch import Tensor, nn

from learner.numpy_mlp import shared

_NORM_EPSILON = 1e-5  # torch's
_RELU, _TANH, _ELU = range(3)
_ACTIVATIONS = {nn.ReLU: _RELU, nn.Tanh: _TANH, nn.ELU: _ELU}

# Sums may be reordered, which lets them use vector instructions. NaN and infinity stay as they are.
compiled = numba.njit(
    cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"}
)

type Gradients = list[tuple[np.ndarray, np.ndarray]]  # a parameter's gradient, and what to add


class Parameter(NamedTuple):
    value: np.ndarray
    gradient: np.ndarray | None = None

    @classmethod
    def of(cls, tensor: Tensor, index: tuple[int | slice, ...] = ()) -> Self:
        gradient = shared(tensor.grad)[index] if tensor.requires_grad else None
        return cls(shared(tensor)[index], gradient)


_ABSENT = Parameter(np.empty(0, np.float32))


class Layer(NamedTuple):
    weight: Parameter  # [outputs, inputs]
    bias: Parameter
    gain: Parameter = _ABSENT  # of a layer norm ahead of the activation
    shift: Parameter = _ABSENT


@dataclass(frozen=True)
class Pass:
    """What a forward pass found. Arrays are `[N, features]`."""

    outputs: np.ndarray
    inputs: list[np.ndarray]  # of each layer
    norms: list[tuple[np.ndarray, np.ndarray]]  # of each hidden one: standardised, and 1 / spread


class CompiledMlp:
    """It keeps nothing between calls, so several threads can each pass some rows through it."""

    def __init__(self, layers: Sequence[Layer], activation: type = nn.ReLU) -> None:
        self._layers, self._activation = layers, _ACTIVATIONS[activation]

    @staticmethod
    def fits(module: nn.Module) -> bool:
        """Whether it is what `policies.mlp.mlp` builds, on a CPU, with a known activation."""
        kinds = [type(part) for part in module.children()]
        blocks = ([nn.Linear, *[nn.LayerNorm] * (nn.LayerNorm in kinds), f] for f in _ACTIVATIONS)
        known = any(kinds == [*block * (len(kinds) // len(block)), nn.Linear] for block in blocks)
        return type(module) is nn.Sequential and known and next(module.parameters()).is_cpu

    @classmethod
    def of(cls, module: nn.Sequential) -> Self:
        starts = [index for index, part in enumerate(module) if isinstance(part, nn.Linear)]
        blocks = (module[first:end] for first, end in pairwise([*starts, len(module)]))
        layers = [Layer(*map(Parameter.of, block.parameters())) for block in blocks]
        return cls(layers, type(module[-2]) if layers[1:] else nn.ReLU)

    def forward(self, x: np.ndarray, wanted: int | None = None) -> Pass:
        """Of the first `wanted` rows. Only a batch norm would read the others."""
        inputs, norms = [x := x[:wanted]], []
        for weight, bias, gain, shift in self._layers[:-1]:
            sums = x @ weight.value.T
            x, precisions = _activated(sums, bias.value, gain.value, shift.value, self._activation)
            inputs.append(x)
            norms.append((sums, precisions))
        last = self._layers[-1]
        return Pass(x @ last.weight.value.T + last.bias.value, inputs, norms)

    def gradients(self, made: Pass, delta: np.ndarray) -> Gradients:
        """Of the parameters, given the loss's gradient at the outputs."""
        found: Gradients = []
        sums = (np.ones(len(delta), np.float32) @ delta)[None]
        for depth, layer in reversed(list(enumerate(self._layers))):
            pairs = zip(layer, (delta.T @ made.inputs[depth], *sums), strict=False)
            found += [(own.gradient, more) for own, more in pairs if own.gradient is not None]
            if depth:
                delta, sums = self._through(depth, made, delta)
        return found

    def input_gradient(self, made: Pass, delta: np.ndarray, columns: slice) -> np.ndarray:
        for depth in range(len(self._layers) - 1, 0, -1):
            delta, _ = self._through(depth, made, delta)
        return delta @ self._layers[0].weight.value[:, columns]

    def _through(self, depth: int, made: Pass, delta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From the gradient at this layer's product to that at the product of the one before."""
        delta = np.dot(delta, self._layers[depth].weight.value)  # matmul skips BLAS for one output
        return delta, self._back(depth - 1, made, delta)

    def _back(self, depth: int, made: Pass, delta: np.ndarray) -> np.ndarray:
        gain, norm = self._layers[depth].gain.value, made.norms[depth]
        return _deactivate(delta, made.inputs[depth + 1], *norm, gain, self._activation)


def accumulate(gradients: Gradients) -> None:
    for total, more in gradients:
        total += more


@compiled
def _exp(x: np.float32) -> np.float32:
    """Within 3 parts in 10 million. Unlike a call to the C library's, it can be vectorised."""
    x = min(max(x, np.float32(-80)), np.float32(80))
    power = np.floor(x * np.float32(1.442695041) + np.float32(0.5))
    rest = np.float32(x - power * 0.6931471805599453)
    series = np.float32(1 / 720)
    for factor in (1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        series = series * rest + np.float32(factor)
    return series * np.int32((np.int32(power) + 127) << 23).view(np.float32)


@compiled
def _activated(
    sums: np.ndarray, bias: np.ndarray, gain: np.ndarray, shift: np.ndarray, activation: int
) -> tuple[np.ndarray, np.ndarray]:
    """The activations, and each row's 1 / spread. With a norm, `sums` are left standardised."""
    (rows, width), zero, one = sums.shape, np.float32(0), np.float32(1)
    y, precisions = np.empty_like(sums), np.ones(rows, np.float32)
    for n in range(rows):
        if len(gain):
            mean = variance = zero
            for i in range(width):
                mean += sums[n, i] + bias[i]
            mean /= np.float32(width)
            for i in range(width):
                sums[n, i] += bias[i] - mean
                variance += sums[n, i] * sums[n, i]
            precisions[n] = precision = np.float32((variance / width + _NORM_EPSILON) ** -0.5)
            for i in range(width):
                sums[n, i] *= precision
                y[n, i] = sums[n, i] * gain[i] + shift[i]
        else:
            for i in range(width):
                y[n, i] = sums[n, i] + bias[i]
        if activation == _RELU:
            for i in range(width):
                y[n, i] = zero if y[n, i] < 0 else y[n, i]
        elif activation == _TANH:
            for i in range(width):
                y[n, i] = one - (one + one) / (_exp(y[n, i] + y[n, i]) + one)
        else:
            for i in range(width):
                y[n, i] = _exp(y[n, i]) - one if y[n, i] < 0 else y[n, i]
    return y, precisions


@compiled
def _deactivate(
    delta: np.ndarray,
    y: np.ndarray,
    standard: np.ndarray,
    precisions: np.ndarray,
    gain: np.ndarray,
    activation: int,
) -> np.ndarray:
    """Take `delta` back through `_activated`. Returns the gradients of bias, gain and shift."""
    (rows, width), zero, one = delta.shape, np.float32(0), np.float32(1)
    sums = np.zeros((3, width), np.float32)
    for n in range(rows):
        if activation == _RELU:
            for i in range(width):
                delta[n, i] *= one if y[n, i] > 0 else zero
        elif activation == _TANH:
            for i in range(width):
                delta[n, i] *= one - y[n, i] * y[n, i]
        else:
            for i in range(width):
                delta[n, i] *= min(y[n, i] + one, one)
        if len(gain):
            mean = along = zero
            for i in range(width):
                sums[1, i] += delta[n, i] * standard[n, i]
            for i in range(width):
                sums[2, i] += delta[n, i]
                mean += delta[n, i] * gain[i]
                along += delta[n, i] * gain[i] * standard[n, i]
            mean, along = mean / np.float32(width), along / np.float32(width)
            precision = precisions[n]
            for i in range(width):
                delta[n, i] = (delta[n, i] * gain[i] - mean - standard[n, i] * along) * precision
        for i in range(width):
            sums[0, i] += delta[n, i]
    return sums
