"""`CompiledMlp` with the batch norm of SAC's critics. `learner.batch_norm` is the reference."""

from collections.abc import Sequence

import numpy as np

from learner.batch_norm import EPSILON
from learner.compiled_mlp import CompiledMlp, Layer, Pass, compiled


class BatchNormMlp(CompiledMlp):
    """Each hidden layer adds its bias after the norm, and ends in a ReLU."""

    def __init__(self, layers: Sequence[Layer], moments: Sequence[np.ndarray]) -> None:
        super().__init__(layers)
        self._moments = moments

    def forward(self, x: np.ndarray, wanted: int | None = None) -> Pass:
        """With `wanted`, all rows set the moments, and only that many are in the result."""
        inputs, norms = [x[:wanted]], []
        for layer, moments in zip(self._layers[:-1], self._moments, strict=True):
            sums = x @ layer.weight.value.T
            if wanted:
                _measure(sums, moments)
            x = _activated(sums, moments, layer.bias.value)
            inputs.append(x[:wanted])
            norms.append((sums[: wanted or 0], moments[1]))
        last = self._layers[-1]
        return Pass(inputs[-1] @ last.weight.value.T + last.bias.value, inputs, norms)

    def _back(self, depth: int, made: Pass, delta: np.ndarray) -> np.ndarray:
        return _deactivate(delta, made.inputs[depth + 1], *made.norms[depth])


@compiled
def _measure(sums: np.ndarray, moments: np.ndarray) -> None:
    rows, width = sums.shape
    mean, variance = np.zeros(width, np.float32), np.zeros(width, np.float32)
    for n in range(rows):
        for i in range(width):
            mean[i] += sums[n, i]
    mean /= np.float32(rows)
    for n in range(rows):
        for i in range(width):
            variance[i] += (sums[n, i] - mean[i]) * (sums[n, i] - mean[i])
    for i in range(width):
        moments[0, i], moments[1, i] = mean[i], 1 / np.sqrt(variance[i] / rows + EPSILON)


@compiled
def _activated(sums: np.ndarray, moments: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """`sums` are left standardised."""
    (rows, width), y = sums.shape, np.empty_like(sums)
    for n in range(rows):
        for i in range(width):
            sums[n, i] = (sums[n, i] - moments[0, i]) * moments[1, i]
        for i in range(width):
            shifted = sums[n, i] + bias[i]
            y[n, i] = np.float32(0) if shifted < 0 else shifted
    return y


@compiled
def _deactivate(
    delta: np.ndarray, y: np.ndarray, standard: np.ndarray, precision: np.ndarray
) -> np.ndarray:
    """Take `delta` back through the layer; the bias's gradient. `standard` is empty if the
    moments were not these rows'."""
    (rows, width), zero, one = delta.shape, np.float32(0), np.float32(1)
    total, along = np.zeros(width, np.float32), np.zeros(width, np.float32)
    mean, square = np.zeros(width, np.float32), np.zeros(width, np.float32)
    for n in range(rows):
        for i in range(width):
            delta[n, i] *= precision[i] * (one if y[n, i] > 0 else zero)
    for n in range(len(standard)):
        for i in range(width):
            total[i] += delta[n, i]
            along[i] += delta[n, i] * standard[n, i]
        for i in range(width):
            mean[i] += standard[n, i]
            square[i] += standard[n, i] * standard[n, i]
    mean /= np.float32(rows)
    variance = square / np.float32(rows) - mean * mean + np.float32(EPSILON) * precision * precision
    slope = (along - mean * total) / (variance * np.float32(rows))
    offset = total / np.float32(rows) - slope * mean
    for n in range(len(standard)):
        for i in range(width):
            delta[n, i] -= offset[i] + slope[i] * standard[n, i]
    return (total / precision).reshape(1, width)
