"""Forward and backward passes of an MLP, on torch's own memory. Batches are in blocks."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from torch import Tensor, nn

from learner.kernel.blocks import empty, summed
from learner.kernel.lanes import compiled, lanes
from learner.kernel.products import outer_product, product, transposed_product

_NORM_EPSILON = 1e-5  # torch's
_RELU, _TANH, _ELU, _NONE = range(4)
_ACTIVATIONS = {nn.ReLU: _RELU, nn.Tanh: _TANH, nn.ELU: _ELU}

type Gradients = list[tuple[np.ndarray, np.ndarray]]  # a parameter's gradient, and what to add


def shared(tensor: Tensor | None) -> np.ndarray:
    assert tensor is not None, "the parameters need an optimiser first"
    return tensor.detach().numpy()


class Parameter(NamedTuple):
    value: np.ndarray
    gradient: np.ndarray | None = None

    @classmethod
    def of(cls, tensor: Tensor, index: tuple[int | slice, ...] = ()) -> Self:
        gradient = shared(tensor.grad)[index] if tensor.requires_grad else None
        return cls(shared(tensor)[index], gradient)


class Layer(NamedTuple):
    weight: Parameter  # [outputs, inputs]
    bias: Parameter
    gain: Parameter | None = None  # of a layer norm ahead of the activation
    shift: Parameter | None = None


class Pass(NamedTuple):
    """What a forward pass found."""

    outputs: np.ndarray
    inputs: list[np.ndarray]  # of each layer
    norms: list[tuple[np.ndarray, ...]]  # of each hidden one, for its backward pass


class CompiledMlp:
    """It keeps nothing between calls, so several threads can each pass some rows through it."""

    def __init__(self, layers: Sequence[Layer], halved: bool, activation: type = nn.ReLU) -> None:
        """With `halved`, the products between two hidden layers are in bfloat16.

        Those of the inputs and the outputs are small, and gain most from being exact.
        """
        self._layers, self._activation = layers, _ACTIVATIONS[activation]
        self._halved = [halved and 0 < depth < len(layers) - 1 for depth in range(len(layers))]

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
        blocks = (module[first:end] for first, end in pairwise([*starts, len(module)]))
        layers = [Layer(*map(Parameter.of, block.parameters())) for block in blocks]
        return cls(layers, halved, type(module[-2]) if layers[1:] else nn.ReLU)

    def forward(self, x: np.ndarray) -> Pass:
        inputs, norms = [x], list[tuple[np.ndarray, ...]]()
        for depth, (_, bias, gain, shift) in enumerate(self._layers[:-1]):
            x = self._product(depth, x)
            if gain and shift:
                standard, (x, precisions) = x, _normalise(x, bias.value, gain.value)
                norms.append((standard, precisions))
            activate(x, (shift or bias).value, self._activation)
            inputs.append(x)
        return self._end(inputs, norms)

    def measure(self, x: np.ndarray, beside: np.ndarray, present: np.ndarray) -> Pass:
        """A forward pass in which a batch norm would take its moments, of both batches."""
        return self.forward(x)

    def gradients(self, made: Pass, delta: np.ndarray) -> Gradients:
        """Of the parameters, given the loss's at the outputs, which is 0 in filler rows."""
        found: Gradients = []
        others = [summed(delta)]
        for depth, layer in reversed(list(enumerate(self._layers))):
            at_weight = outer_product(delta, made.inputs[depth], self._halved[depth])
            pairs = zip(layer, (at_weight, *others), strict=False)
            found += [(p.gradient, more) for p, more in pairs if p and p.gradient is not None]
            if depth:
                delta, others = self._through(depth, made, delta)
        return found

    def input_gradient(self, made: Pass, delta: np.ndarray, columns: slice) -> np.ndarray:
        for depth in range(len(self._layers) - 1, 0, -1):
            delta, _ = self._through(depth, made, delta)
        return transposed_product(self._layers[0].weight.value[:, columns].copy(), delta, False)

    def _product(self, depth: int, x: np.ndarray) -> np.ndarray:
        return product(self._layers[depth].weight.value, x, self._halved[depth])

    def _end(self, inputs: list[np.ndarray], norms: list[tuple[np.ndarray, ...]]) -> Pass:
        activate(outputs := self._product(-1, inputs[-1]), self._layers[-1].bias.value, _NONE)
        return Pass(outputs, inputs, norms)

    def _through(
        self, depth: int, made: Pass, delta: np.ndarray
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        weight, halved = self._layers[depth].weight.value, self._halved[depth]
        return self._back(depth - 1, made, transposed_product(weight, delta, halved))

    def _back(
        self, depth: int, made: Pass, delta: np.ndarray
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """From a hidden layer's output to its product; the gradients of bias, gain and shift."""
        deactivate(delta, made.inputs[depth + 1], self._activation)
        if not (gain := self._layers[depth].gain):
            return delta, [summed(delta)]
        others = []
        if gain.gradient is not None:
            others = [summed(delta * made.norms[depth][0]), summed(delta)]
        _denormalise(delta, *made.norms[depth], gain.value)
        return delta, [summed(delta), *others]


def accumulate(gradients: Gradients) -> None:
    for total, more in gradients:
        total += more


@compiled
def activate(sums: np.ndarray, bias: np.ndarray, activation: int) -> None:
    y = lanes(sums)
    for block in range(len(y)):
        for i in range(len(bias)):
            x = y[block, i] + bias[i]
            if activation == _RELU:
                x = max(x, 0.0)
            elif activation == _TANH:
                x = math.tanh(x)
            elif activation == _ELU:
                x = max(x, 0.0) + (math.exp(min(x, 0.0)) - 1)
            y[block, i] = x


@compiled
def deactivate(deltas: np.ndarray, outputs: np.ndarray, activation: int) -> None:
    delta, y = lanes(deltas), lanes(outputs)
    for block in range(len(y)):
        for i in range(y.shape[1]):
            if activation == _RELU:
                delta[block, i] *= y[block, i] > 0.0
            elif activation == _TANH:
                delta[block, i] *= 1 - y[block, i] * y[block, i]
            else:
                delta[block, i] *= min(y[block, i] + 1, 1.0)


@compiled
def _normalise(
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
def _denormalise(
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
