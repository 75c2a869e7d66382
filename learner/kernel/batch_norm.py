"""`CompiledMlp` with the batch norm of SAC's critics. `learner.batch_norm` is the reference."""

import math
from collections.abc import Sequence

import numpy as np

from learner.batch_norm import EPSILON
from learner.kernel.blocks import empty, summed
from learner.kernel.lanes import compiled, lanes, total
from learner.kernel.mlp import CompiledMlp, Layer, Pass, deactivate


class BatchNormMlp(CompiledMlp):
    """Each hidden layer adds its bias after the norm, and ends in a ReLU."""

    def __init__(
        self, layers: Sequence[Layer], halved: bool, moments: Sequence[np.ndarray]
    ) -> None:
        super().__init__(layers, halved)
        self._hidden = list(zip(layers[:-1], moments, strict=True))

    def forward(self, x: np.ndarray) -> Pass:
        inputs, norms = [x], list[tuple[np.ndarray, ...]]()
        for depth, (layer, moments) in enumerate(self._hidden):
            inputs.append(x := _activated(self._product(depth, x), moments, layer.bias.value))
            norms.append(())
        return self._end(inputs, norms)

    def measure(self, x: np.ndarray, beside: np.ndarray, present: np.ndarray) -> Pass:
        """`present` is `[blocks, 1, BLOCK]`: 0 in the filler rows of either batch, and else 1."""
        inputs, norms = [x], list[tuple[np.ndarray, ...]]()
        for depth, (layer, moments) in enumerate(self._hidden):
            sums, beside = self._product(depth, x), self._product(depth, beside)
            _measure(sums, beside, present, moments)
            inputs.append(x := _activated(sums, moments, layer.bias.value))
            norms.append((sums, present))
            if depth < len(self._hidden) - 1:
                beside = _activated(beside, moments, layer.bias.value)
        return self._end(inputs, norms)

    def _back(
        self, depth: int, made: Pass, delta: np.ndarray
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        deactivate(delta, made.inputs[depth + 1], self._activation)
        precision = self._hidden[depth][1][1]
        if not made.norms[depth]:  # the moments were not these rows'
            delta *= precision[:, None]
            return delta, []
        at_bias = summed(delta)
        _denormalise(delta, *made.norms[depth], precision, at_bias)
        return delta, [at_bias]


@compiled
def _measure(
    first: np.ndarray, second: np.ndarray, present: np.ndarray, moments: np.ndarray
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
        moments[0, i], moments[1, i] = mean, 1 / math.sqrt(total(squares) / rows + EPSILON)


@compiled
def _activated(sums: np.ndarray, moments: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """`sums` are left standardised."""
    result = empty(len(sums), len(bias))
    x, y = lanes(sums), lanes(result)
    for block in range(len(x)):
        for i in range(len(bias)):
            x[block, i] = (x[block, i] - moments[0, i]) * moments[1, i]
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
