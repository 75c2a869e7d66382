"""A multilayer perceptron."""

import math
from collections.abc import Sequence
from itertools import pairwise

from torch import nn

_ACTIVATIONS = {"tanh": nn.Tanh, "relu": nn.ReLU, "elu": nn.ELU, "silu": nn.SiLU}


def mlp(
    sizes: Sequence[int], activation: str, output_gain: float, layer_norm: bool = False
) -> nn.Sequential:
    """Orthogonally initialised, as Engstrom et al. (2020) found to matter for PPO."""
    layers: list[nn.Module] = []
    for depth, (inputs, outputs) in enumerate(pairwise(sizes), start=2):
        layers.append(linear := nn.Linear(inputs, outputs))
        last = depth == len(sizes)
        nn.init.orthogonal_(linear.weight, output_gain if last else math.sqrt(2))
        nn.init.zeros_(linear.bias)
        if not last:
            layers += [nn.LayerNorm(outputs)] if layer_norm else []
            layers.append(_ACTIVATIONS[activation]())
    return nn.Sequential(*layers)
