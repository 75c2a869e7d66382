"""`CompiledMlp` with the batch norm of SAC's critics. `learner.batch_norm` is the reference."""

import math

import numpy as np

from learner.batch_norm import EPSILON
from learner.kernel.blocks import empty, summed
from learner.kernel.lanes import compiled, lanes, total
from learner.kernel.mlp import Backward, CompiledMlp, Layer, Pass, deactivate, last_layer
from learner.kernel.products import outer_product, product, transposed_product


class BatchNormMlp(CompiledMlp):
    """A layer's norm is its mean and 1 / spread, and its bias comes after that."""

    def forward(self, x: np.ndarray) -> Pass:
        return tuple(_forward(*self._network, x, x[:0], x[:0]))

    def measure(self, x: np.ndarray, beside: np.ndarray, present: np.ndarray) -> Pass:
        """`present` is `[blocks, 1, BLOCK]`: 0 in the filler rows of either batch, and else 1."""
        return tuple(_forward(*self._network, x, beside, present))

    def _back(self, made: Pass, delta: np.ndarray, of_parameters: bool) -> Backward:
        """Parameters learn from a pass that measured, and inputs from one that did not."""
        return _backward(*self._network, made, delta, of_parameters)


@compiled
def _forward(
    layers: tuple[Layer, ...],
    relu: int,
    halved: bool,
    x: np.ndarray,
    beside: np.ndarray,
    present: np.ndarray,
) -> list[np.ndarray]:
    made = [x]
    for depth in range(len(layers) - 1):
        weight, bias, mean, precision = layers[depth]
        sums = product(weight, x, halved and depth > 0)
        if len(present):
            beside = product(weight, beside, halved and depth > 0)
            _measure(sums, beside, present, mean, precision)
            if depth < len(layers) - 2:
                beside = _activated(beside, mean, precision, bias)
        x = _activated(sums, mean, precision, bias)
        made.extend((sums, present, x))
    made.append(last_layer(layers[-1], x))
    return made


@compiled
def _backward(
    layers: tuple[Layer, ...],
    relu: int,
    halved: bool,
    made: Pass,
    delta: np.ndarray,
    measured: bool,
) -> Backward:
    found = [np.empty(0, np.float32)] * (4 * len(layers) * measured)
    for depth in range(len(layers) - 1, -1, -1):
        weight, _, _, precision = layers[depth]
        is_hidden = depth < len(layers) - 1
        if is_hidden:
            deactivate(delta, made[3 * depth + 3], relu)
        in_halves = halved and is_hidden and depth > 0
        if measured:
            at_bias = found[4 * depth + 1] = summed(delta)
            if is_hidden:
                _denormalise(delta, made[3 * depth + 1], made[3 * depth + 2], precision, at_bias)
            found[4 * depth] = outer_product(delta, made[3 * depth], in_halves).ravel()
        elif is_hidden:
            _scale(delta, precision)
        if depth:
            delta = transposed_product(weight, delta, in_halves)
    return found, delta


@compiled
def _scale(values: np.ndarray, factors: np.ndarray) -> None:
    x = lanes(values)
    for block in range(len(x)):
        for i in range(len(factors)):
            x[block, i] *= factors[i]


@compiled
def _measure(
    first: np.ndarray,
    second: np.ndarray,
    present: np.ndarray,
    means: np.ndarray,
    precisions: np.ndarray,
) -> None:
    a, b, real, rows = lanes(first), lanes(second), lanes(present), 2 * present.sum()
    for i in range(a.shape[1]):
        sums = squares = 0.0
        for block in range(len(a)):
            sums += (a[block, i] + b[block, i]) * real[block, 0]
        mean = total(sums) / rows
        for block in range(len(a)):
            one, other = a[block, i] - mean, b[block, i] - mean
            squares += (one * one + other * other) * real[block, 0]
        means[i], precisions[i] = mean, 1 / math.sqrt(total(squares) / rows + EPSILON)


@compiled
def _activated(
    sums: np.ndarray, mean: np.ndarray, precision: np.ndarray, bias: np.ndarray
) -> np.ndarray:
    """`sums` are left standardised."""
    result = empty(len(sums), len(bias))
    x, y = lanes(sums), lanes(result)
    for block in range(len(x)):
        for i in range(len(bias)):
            x[block, i] = (x[block, i] - mean[i]) * precision[i]
            y[block, i] = max(x[block, i] + bias[i], 0.0)
    return result


@compiled
def _denormalise(
    deltas: np.ndarray,
    standard: np.ndarray,
    present: np.ndarray,
    precision: np.ndarray,
    at_bias: np.ndarray,
) -> None:
    delta, x, real, rows = lanes(deltas), lanes(standard), lanes(present), present.sum()
    for i in range(len(precision)):
        sums = squares = along = 0.0
        for block in range(len(x)):
            sums += x[block, i] * real[block, 0]
            squares += x[block, i] * x[block, i] * real[block, 0]
            along += x[block, i] * delta[block, i]
        mean = total(sums) / rows
        variance = total(squares) / rows - mean * mean + EPSILON * precision[i] * precision[i]
        slope = (total(along) - mean * at_bias[i]) / (variance * rows)
        offset = at_bias[i] / rows - slope * mean
        for block in range(len(x)):
            centred = delta[block, i] - offset - slope * x[block, i]
            delta[block, i] = centred * precision[i] * real[block, 0]
