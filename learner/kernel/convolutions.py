"""The passes of an `ImageEncoder`. To the products, each place in a picture is one more block."""

import math

import numpy as np
import torch
from torch import nn
from torch.nn.functional import unfold

from learner.kernel.blocks import empty, in_blocks, summed
from learner.kernel.lanes import BLOCK, byte_of, compiled, lanes
from learner.kernel.mlp import (
    RELU,
    TANH,
    activate,
    deactivate,
    denormalise,
    normalise,
    shared,
    summed_products,
)
from learner.kernel.products import outer_product, product, transposed_product
from policies.image_encoders import ImageEncoder

# A weight `[outputs, n]`, a bias, and for each place the n inputs that it reads, or -1 for a zero.
type Layer = tuple[np.ndarray, np.ndarray, np.ndarray]
# Each layer's patches and outputs, and before the last outputs, its standardised sums and scale.
type Pass = tuple[np.ndarray, ...]


class CompiledConvolutions:
    """As `CompiledMlp`. Features lie place by place, with a place's channels together."""

    @staticmethod
    def fits(module: nn.Module) -> bool:
        return type(module) is ImageEncoder and isinstance(module.layers[0], nn.Conv2d)

    def __init__(self, encoder: ImageEncoder, shape: tuple[int, ...], halved: bool) -> None:
        """`shape` is a picture's."""
        *convolutions, linear = (m for m in encoder.layers if isinstance(m, nn.Conv2d | nn.Linear))
        history = convolutions[0].weight.shape[1] // shape[-1]
        planes, layers = _numbered(history, *shape).movedim(-1, 1).flatten(0, 1), []
        for layer in convolutions:
            assert isinstance(layer, nn.Conv2d) and not isinstance(layer.padding, str)
            patches = unfold(planes[None], layer.kernel_size, 1, layer.padding, layer.stride)[0].T
            layers.append(_layer(layer, patches))
            sides = zip(
                planes.shape[1:], layer.padding, layer.kernel_size, layer.stride, strict=True
            )
            places = [(side + 2 * pad - size) // stride + 1 for side, pad, size, stride in sides]
            planes = _numbered(*places, layer.out_channels).movedim(-1, 0)
        gain, shift = map(shared, encoder.layers[-2].parameters())
        self._network = (*layers, _layer(linear, planes.reshape(1, -1))), gain, shift, halved
        self._gradients = [shared(p.grad).reshape(-1) for p in encoder.parameters()]

    def forward(self, pictures: np.ndarray, rows: np.ndarray) -> Pass:
        """Of those rows of `in_words`. The last array is the features."""
        return tuple(_forward(*self._network, pictures, rows))

    def gradients(self, made: Pass, delta: np.ndarray) -> list[np.ndarray]:
        return _backward(*self._network, made, delta)

    def accumulate(self, found: list[np.ndarray]) -> None:
        for gradient, more in zip(self._gradients, found, strict=True):
            gradient += more


def in_words(pictures: np.ndarray) -> np.ndarray:
    """uint8 `[N, values]` as four to a word, which are a quarter as many to turn into blocks."""
    spare = -pictures.shape[1] % 4
    return (np.pad(pictures, ((0, 0), (0, spare))) if spare else pictures).view(np.float32)


def _numbered(*shape: int) -> torch.Tensor:
    """From 1, so that padding shows as 0."""
    return torch.arange(1, math.prod(shape) + 1, dtype=torch.float64).reshape(shape)


def _layer(layer: nn.Conv2d | nn.Linear, patches: torch.Tensor) -> Layer:
    table = np.ascontiguousarray(patches.numpy() - 1, np.int32)
    return shared(layer.weight).reshape(len(layer.weight), -1), shared(layer.bias), table


@compiled
def _forward(
    layers: tuple[Layer, ...],
    gain: np.ndarray,
    shift: np.ndarray,
    halved: bool,
    pictures: np.ndarray,
    rows: np.ndarray,
) -> list[np.ndarray]:
    patches = _first_patches(pictures, rows, layers[0][2])
    made, blocks = [patches], -(-len(rows) // BLOCK)
    for depth in range(len(layers) - 1):
        x = product(layers[depth][0], patches, halved)
        activate(x, layers[depth][1], RELU)
        patches = _patches(x.reshape(blocks, -1, BLOCK), layers[depth + 1][2])
        made.extend((x, patches))
    standard = product(layers[-1][0], patches, halved)
    x, precisions = normalise(standard, layers[-1][1], gain)
    activate(x, shift, TANH)
    made.extend((standard, precisions, x))
    return made


@compiled
def _backward(
    layers: tuple[Layer, ...],
    gain: np.ndarray,
    shift: np.ndarray,
    halved: bool,
    made: Pass,
    delta: np.ndarray,
) -> list[np.ndarray]:
    blocks = len(delta)
    deactivate(delta, made[-1], TANH)
    found = [summed(delta), summed_products(delta, made[-3])]  # last to first
    denormalise(delta, made[-3], made[-2], gain)
    for depth in range(len(layers) - 1, -1, -1):
        weight, _, table = layers[depth]
        found.extend((summed(delta), outer_product(delta, made[2 * depth], halved).ravel()))
        if depth:
            before = made[2 * depth - 1]
            at_patches = transposed_product(weight, delta, halved)
            delta = _scattered(at_patches, table, blocks, before.size // (blocks * BLOCK))
            delta = delta.reshape(before.shape)
            deactivate(delta, before, RELU)
    return found[::-1]


@compiled
def _first_patches(pictures: np.ndarray, rows: np.ndarray, table: np.ndarray) -> np.ndarray:
    """They have no padding, and go from -1 to 1."""
    words, order = lanes(in_blocks(pictures, rows)), table.ravel()
    result = empty(len(words), len(order))
    y = lanes(result)
    for block in range(len(y)):
        for n in range(len(order)):
            y[block, n] = byte_of(words[block, order[n] >> 2], order[n] & 3) * (1 / 127.5) - 1
    return result.reshape(-1, table.shape[1], BLOCK)


@compiled
def _patches(features: np.ndarray, table: np.ndarray) -> np.ndarray:
    order = table.ravel()
    result = empty(len(features), len(order))
    x, y = lanes(features), lanes(result)
    for block in range(len(x)):
        for n in range(len(order)):
            y[block, n] = x[block, order[n]] if order[n] >= 0 else 0.0
    return result.reshape(-1, table.shape[1], BLOCK)


@compiled
def _scattered(at_patches: np.ndarray, table: np.ndarray, blocks: int, size: int) -> np.ndarray:
    """The gradient of what `_patches` read."""
    result, order = empty(blocks, size), table.ravel()
    result[:] = 0
    x, y = lanes(at_patches.reshape(blocks, -1, BLOCK)), lanes(result)
    for block in range(blocks):
        for n in range(len(order)):
            if order[n] >= 0:
                y[block, order[n]] += x[block, n]
    return result
