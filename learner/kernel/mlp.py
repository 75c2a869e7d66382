"""Forward and backward passes of an MLP, on torch's own memory. Batches are in blocks."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np
from torch import Tensor, nn

from learner.kernel.blocks import empty, summed
from learner.kernel.lanes import compiled, lanes, total
from learner.kernel.products import outer_product, product, transposed_product

_NORM_EPSILON = 1e-5  # torch's
RELU, TANH, _ELU, _NONE = range(4)
_ACTIVATIONS = {nn.ReLU: RELU, nn.Tanh: TANH, nn.ELU: _ELU}
_ABSENT = np.empty(0, np.float32)

# A weight `[outputs, inputs]` and a bias, and then a norm's two vectors or two empty ones.
type Layer = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
# What a forward pass found: each hidden layer's input, standardised sums and scale, and then the
# last layer's input and outputs.
type Pass = tuple[np.ndarray, ...]
# The gradient of each layer's four arrays if those are wanted, and that at the first product.
type Backward = tuple[list[np.ndarray], np.ndarray]


def shared(tensor: Tensor | None) -> np.ndarray:
    assert tensor is not None, "the parameters need an optimiser first"
    return tensor.detach().numpy()


class CompiledMlp:
    """It keeps nothing between calls, so several threads can each pass some rows through it.

    A pass is one compiled call, since threads would wait for the GIL after each.
    """

    def __init__(
        self,
        layers: Sequence[Layer],
        gradients: Sequence[Sequence[np.ndarray | None]],
        halved: bool,
        activation: type = nn.ReLU,
    ) -> None:
        """`gradients` has those of each layer's arrays, as far as any is trained.

        With `halved`, the products between two hidden layers are in bfloat16. Those of the inputs
        and the outputs are small, and gain most from being exact.
        """
        self._network = tuple(layers), _ACTIVATIONS[activation], halved
        self._gradients = [
            (4 * depth + position, gradient.reshape(-1))
            for depth, own in enumerate(gradients)
            for position, gradient in enumerate(own)
            if gradient is not None
        ]

    @staticmethod
    def fits(module: nn.Module) -> bool:
        """Whether it is what `policies.mlp.mlp` builds, on a CPU, with a known activation."""
        kinds = [type(part) for part in module.children()]
        blocks = ([nn.Linear, *[nn.LayerNorm] * (nn.LayerNorm in kinds), f] for f in _ACTIVATIONS)
        known = any(kinds == [*block * (len(kinds) // len(block)), nn.Linear] for block in blocks)
        return type(module) is nn.Sequential and known and next(module.parameters()).is_cpu

    @classmethod
    def of(cls, module: nn.Sequential, halved: bool) -> Self:
        starts = [index for index, part in enumerate(module) if isinstance(part, nn.Linear)]
        blocks = [[*module[a:b].parameters()] for a, b in pairwise([*starts, len(module)])]
        layers: Any = [(*map(shared, block), _ABSENT, _ABSENT)[:4] for block in blocks]
        gradients = [[shared(p.grad) if p.requires_grad else None for p in b] for b in blocks]
        return cls(layers, gradients, halved, type(module[-2]) if layers[1:] else nn.ReLU)

    def forward(self, x: np.ndarray) -> Pass:
        return tuple(_forward(*self._network, x))

    def measure(self, x: np.ndarray, beside: np.ndarray, present: np.ndarray) -> Pass:
        """A forward pass in which a batch norm would take its moments, of both batches."""
        return self.forward(x)

    def gradients(self, made: Pass, delta: np.ndarray) -> list[np.ndarray]:
        """For `accumulate`, given the loss's at the outputs, which is 0 in filler rows."""
        return self._back(made, delta, of_parameters=True)[0]

    def accumulate(self, found: list[np.ndarray]) -> None:
        for index, gradient in self._gradients:
            gradient += found[index]

    def input_gradient(self, made: Pass, delta: np.ndarray, count: int) -> np.ndarray:
        """Of the last `count` inputs."""
        return self._at_inputs(self._back(made, delta, of_parameters=False)[1], count)

    def all_gradients(self, made: Pass, delta: np.ndarray, count: int) -> Backward:
        """Both of those, in one pass."""
        found, first = self._back(made, delta, of_parameters=True)
        return found, self._at_inputs(first, count)

    def _at_inputs(self, delta: np.ndarray, count: int) -> np.ndarray:
        return transposed_product(self._network[0][0][0][:, -count:].copy(), delta, False)

    def _back(self, made: Pass, delta: np.ndarray, of_parameters: bool) -> Backward:
        return _backward(*self._network, made, delta, of_parameters)


@compiled
def _forward(
    layers: tuple[Layer, ...], activation: int, halved: bool, x: np.ndarray
) -> list[np.ndarray]:
    made = [x]
    for depth in range(len(layers) - 1):
        weight, bias, gain, shift = layers[depth]
        x = standard = precisions = product(weight, x, halved and depth > 0)
        if len(gain):
            x, precisions = normalise(standard, bias, gain)
        activate(x, shift if len(gain) else bias, activation)
        made.extend((standard, precisions, x))
    made.append(last_layer(layers[-1], x))
    return made


@compiled
def _backward(
    layers: tuple[Layer, ...],
    activation: int,
    halved: bool,
    made: Pass,
    delta: np.ndarray,
    of_parameters: bool,
) -> Backward:
    found = [np.empty(0, np.float32)] * (4 * len(layers) * of_parameters)
    for depth in range(len(layers) - 1, -1, -1):
        (weight, _, gain, _), inputs = layers[depth], made[3 * depth]
        is_hidden = depth < len(layers) - 1
        if is_hidden:
            deactivate(delta, made[3 * depth + 3], activation)
        if is_hidden and len(gain):
            standard, precisions = made[3 * depth + 1], made[3 * depth + 2]
            if of_parameters:
                found[4 * depth + 2] = summed_products(delta, standard)
                found[4 * depth + 3] = summed(delta)
            denormalise(delta, standard, precisions, gain)
        in_halves = halved and is_hidden and depth > 0
        if of_parameters:
            found[4 * depth] = outer_product(delta, inputs, in_halves).ravel()
            found[4 * depth + 1] = summed(delta)
        if depth:
            delta = transposed_product(weight, delta, in_halves)
    return found, delta


@compiled
def last_layer(layer: Layer, x: np.ndarray) -> np.ndarray:
    outputs = product(layer[0], x, False)
    activate(outputs, layer[1], _NONE)
    return outputs


@compiled
def summed_products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    a, b, result = lanes(first), lanes(second), np.empty(first.shape[1], np.float32)
    for i in range(len(result)):
        partial = 0.0
        for block in range(len(a)):
            partial += a[block, i] * b[block, i]
        result[i] = total(partial)
    return result


@compiled
def activate(sums: np.ndarray, bias: np.ndarray, activation: int) -> None:
    y = lanes(sums)
    for block in range(len(y)):
        for i in range(len(bias)):
            x = y[block, i] + bias[i]
            if activation == RELU:
                x = max(x, 0.0)
            elif activation == TANH:
                x = math.tanh(x)
            elif activation == _ELU:
                x = max(x, 0.0) + (math.exp(min(x, 0.0)) - 1)
            y[block, i] = x


@compiled
def deactivate(deltas: np.ndarray, outputs: np.ndarray, activation: int) -> None:
    delta, y = lanes(deltas), lanes(outputs)
    for block in range(len(y)):
        for i in range(y.shape[1]):
            if activation == RELU:
                delta[block, i] *= y[block, i] > 0.0
            elif activation == TANH:
                delta[block, i] *= 1 - y[block, i] * y[block, i]
            else:
                delta[block, i] *= min(y[block, i] + 1, 1.0)


@compiled
def normalise(
    sums: np.ndarray, bias: np.ndarray, gain: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A layer norm up to its shift, and each row's 1 / spread. `sums` are left standardised."""
    result, precisions, width = empty(len(sums), len(bias)), empty(len(sums), 1), len(bias)
    x, y = lanes(sums), lanes(result)
    for block in range(len(x)):
        mean = variance = 0.0
        for i in range(width):
            mean += x[block, i] + bias[i]
        mean /= width
        for i in range(width):
            x[block, i] += bias[i] - mean
            variance += x[block, i] * x[block, i]
        lanes(precisions)[block, 0] = precision = 1 / math.sqrt(variance / width + _NORM_EPSILON)
        for i in range(width):
            x[block, i] *= precision
            y[block, i] = x[block, i] * gain[i]
    return result, precisions


@compiled
def denormalise(
    deltas: np.ndarray, standard: np.ndarray, precisions: np.ndarray, gain: np.ndarray
) -> None:
    delta, x, width = lanes(deltas), lanes(standard), len(gain)
    for block in range(len(x)):
        mean = along = 0.0
        for i in range(width):
            mean += delta[block, i] * gain[i]
            along += delta[block, i] * gain[i] * x[block, i]
        mean, along, precision = mean / width, along / width, lanes(precisions)[block, 0]
        for i in range(width):
            delta[block, i] = (delta[block, i] * gain[i] - mean - x[block, i] * along) * precision
