"""A frozen convolution on a small map, most of whose products are with padding."""

import math

import torch
from torch import Tensor, nn


class DenseWhenSmall:
    """Takes the place of a layer's `forward`. A map with no more cells than the kernel, and than
    `cells`, goes through one matrix."""

    def __init__(self, layer: nn.Conv2d, cells: float = math.inf) -> None:
        self._layer, self._forward = layer, layer.forward
        self._cells = min(cells, math.prod(layer.kernel_size))
        self._dense: dict[torch.Size, tuple[Tensor, Tensor]] = {}
        vars(layer)["forward"] = self

    def __call__(self, x: Tensor) -> Tensor:
        if x.shape[2:].numel() > self._cells or self._layer.groups > 1:
            return self._forward(x)
        if (shape := x.shape[1:]) not in self._dense:
            with torch.no_grad(), torch.autocast(x.device.type, enabled=False):
                basis = torch.eye(shape.numel()).to(self._layer.weight).unflatten(1, shape)
                at_zero = self._forward(0 * basis[:1])
                self._dense[shape] = (self._forward(basis) - at_zero).flatten(1), at_zero
        matrix, at_zero = self._dense[shape]
        return (x.flatten(1) @ matrix).unflatten(1, at_zero.shape[1:]) + at_zero
