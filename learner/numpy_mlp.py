"""Forward and backward passes of a torch MLP in numpy, on the module's own memory."""

from collections.abc import Callable

import numpy as np
from torch import Tensor, nn


def _elu(x: np.ndarray) -> np.ndarray:
    below = np.minimum(x, 0)
    np.exp(below, out=below)  # several times as fast as expm1
    below -= 1
    return np.maximum(x, below, out=x)


type _InPlace = Callable[[np.ndarray], np.ndarray]

# Each activation, and its slope from its output. Both may overwrite their argument.
_ACTIVATIONS: dict[type, tuple[_InPlace, _InPlace]] = {
    nn.Tanh: (lambda x: np.tanh(x, out=x), lambda y: np.subtract(1, np.square(y, out=y), out=y)),
    nn.ReLU: (lambda x: np.maximum(x, 0, out=x), lambda y: y > 0),
    nn.ELU: (_elu, lambda y: np.minimum(np.add(y, 1, out=y), 1, out=y)),
}


def shared(tensor: Tensor | None) -> np.ndarray:
    assert tensor is not None, "the parameters need an optimiser first"
    return tensor.detach().numpy()


class NumpyBackprop:
    """For layers as small as 64 x 64, torch spends most of its time on overhead and on tanh.

    Activations are `[features, N]`, so that adding a bias or summing over the batch runs along
    memory.
    """

    @staticmethod
    def fits(layers: nn.Module) -> bool:
        kinds = [type(layer) for layer in layers.children()]
        known = any(set(kinds[1::2]) <= {activation} for activation in _ACTIVATIONS)
        plain = type(layers) is nn.Sequential and len(kinds) % 2 and set(kinds[::2]) == {nn.Linear}
        return bool(plain and known) and next(layers.parameters()).is_cpu

    def __init__(self, layers: nn.Sequential) -> None:
        linear = [layer for layer in layers if isinstance(layer, nn.Linear)]
        self._activate, self._slope = _ACTIVATIONS[type(layers[1]) if linear[1:] else nn.Tanh]
        self._weights = [shared(layer.weight) for layer in linear]
        self._biases = [shared(layer.bias)[:, None] for layer in linear]
        self._gradients = [(shared(layer.weight.grad), shared(layer.bias.grad)) for layer in linear]
        self._inputs: list[np.ndarray] = []  # of each layer, in the last forward pass

    def forward(self, x: np.ndarray) -> np.ndarray:
        self._inputs = []
        for weight, bias in zip(self._weights, self._biases, strict=True):
            if self._inputs:
                x = self._activate(x)
            self._inputs.append(x)
            x = weight @ x
            x += bias
        return x

    def backward(self, delta: np.ndarray) -> None:
        """Add to the parameters' gradients, given the loss's gradient at the last outputs."""
        ones = np.ones(delta.shape[1], np.float32)
        for depth in reversed(range(len(self._weights))):
            x, weight = self._inputs[depth], self._weights[depth]
            weight_gradient, bias_gradient = self._gradients[depth]
            weight_gradient += delta @ x.T
            bias_gradient += delta @ ones
            if depth:
                delta = np.dot(weight.T, delta)  # matmul skips BLAS when there is one output
                delta *= self._slope(x)
